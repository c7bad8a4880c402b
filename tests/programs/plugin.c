/* Built several times, with another name for WORK each time. */
static volatile int sink;

static void WORK(void) { sink++; }

void start(void) { WORK(); }
