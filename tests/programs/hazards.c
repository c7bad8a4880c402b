/* What programs do that a tracer must survive. usage: hazards CASE [FOLDER] */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tracemill/record.h>
#include <unistd.h>

TRACEMILL_EVENT(tick, (u32, seq))
TRACEMILL_EVENT(in_child, (u32, seq))
TRACEMILL_EVENT(in_handler, (u32, seq))
TRACEMILL_EVENT(bare)
TRACEMILL_SPAN(handling)
TRACEMILL_EVENT(all, (u8, a), (u16, b), (u64, c), (i8, d), (i16, e), (i32, f), (i64, g), (f32, h), (f64, i),
		(boolean, j), (str, k), (address, l))
/* These are passed in registers: 3, 7, 11 and 16 bytes. */
TRACEMILL_EVENT(three, (i8, a), (i16, b))
TRACEMILL_EVENT(seven, (i16, a), (f32, b), (boolean, c))
TRACEMILL_SPAN(eleven, (i8, a), (i64, b), (u16, c))
TRACEMILL_EVENT(sixteen, (address, a), (i32, b), (u32, c))

static volatile sig_atomic_t handled;
static int is_over;

static void handle(int signal)
{
	TRACEMILL_SCOPE(trace_handling());
	(void) signal;
	trace_in_handler(handled++);
}

/* The handler's first event interrupts the allocator, and later ones the thread's own events. Prints both counts. */
static void signals(void)
{
	struct itimerval often = {{0, 50}, {0, 50}}, never = {{0, 0}, {0, 0}};
	uint32_t seq = 0;

	signal(SIGALRM, handle);
	setitimer(ITIMER_REAL, &often, NULL);
	while (handled < 10) {
		void *volatile block = malloc(100000);
		free(block);
	}
	while (handled < 1000) {
		errno = EDOM;
		trace_tick(seq++);
		assert(errno == EDOM);
	}
	setitimer(ITIMER_REAL, &never, NULL);
	printf("%u %d\n", seq, handled);
}

static void *keep_busy(void *count)
{
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
		trace_tick((*(uint32_t *) count)++);
		if (*(uint32_t *) count % 64 == 0)
			usleep(20);
	}
	return NULL;
}

/* Twenty children record 2,000 events each, while another thread of the parent records. Prints that thread's count. */
static void forks(int finishes)
{
	pthread_t busy;
	uint32_t count = 0;

	trace_bare();
	pthread_create(&busy, NULL, keep_busy, &count);
	for (int child = 0; child < 20; child++) {
		int status;
		tracemill_span forking = trace_handling();
		pid_t pid = fork();

		tracemill_end(&forking);
		if (pid == 0) {
			alarm(15);
			for (uint32_t seq = 0; seq < 2000; seq++)
				trace_in_child(seq);
			_exit(finishes ? tracemill_finish(NULL) : 0);
		}
		wait(&status);
		assert(status == 0);
	}
	__atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
	pthread_join(busy, NULL);
	trace_bare();
	printf("%u\n", count);
}

static sigjmp_buf timeout;

static void jump(int signal)
{
	siglongjmp(timeout, signal);
}

/* Sooner or later a jump leaves an event. Then come 1,000 more. */
static void jumps(void)
{
	signal(SIGALRM, jump);
	for (volatile int round = 0; round < 30; round++) {
		if (!sigsetjmp(timeout, 1)) {
			ualarm(200, 0);
			for (;;)
				trace_bare();
		}
	}
	for (uint32_t seq = 0; seq < 1000; seq++)
		trace_tick(seq);
}

static void *outrun_cancellation(void *unused)
{
	pthread_cancel(pthread_self());
	for (uint32_t seq = 0; seq < 100000; seq++)
		trace_tick(seq);
	pthread_testcancel();
	return unused;
}

static void cancel(void)
{
	pthread_t thread;
	void *result;

	pthread_create(&thread, NULL, outrun_cancellation, NULL);
	pthread_join(thread, &result);
	assert(result == PTHREAD_CANCELED);
}

static void small_files(void)
{
	const struct rlimit limit = {1 << 20, 1 << 20};

	setrlimit(RLIMIT_FSIZE, &limit);
	for (uint32_t seq = 0; seq < 100000; seq++)
		trace_tick(seq);
}

static void last_words(void)
{
	trace_tick(1);
}

static void wrong_calls(const char *folder)
{
	const tracemill_field fields[] = {{"n", TRACEMILL_U32}, {NULL, TRACEMILL_U32}, {"n", 99}};
	const tracemill_class *event = tracemill_declare(TRACEMILL_KIND_EVENT, "event", fields, 1);
	const tracemill_value right = tracemill_u32(7), wrong = tracemill_str("seven");
	tracemill_span span;

	assert(!tracemill_declare(0, "event", fields, 1) && !tracemill_declare(TRACEMILL_KIND_EVENT, NULL, fields, 1));
	assert(!tracemill_declare(1, "e", NULL, 1) && !tracemill_declare(1, "e", fields + 1, 1));
	assert(!tracemill_declare(1, "e", fields + 2, 1) && strstr(tracemill_record_error(), "99 is no type"));
	trace_tick(1);
	assert(tracemill_record(event, &right, 1) == TRACEMILL_NOT_STARTED);
	assert(tracemill_flush() == TRACEMILL_NOT_STARTED && tracemill_finish(NULL) == TRACEMILL_NOT_STARTED);
	assert(tracemill_start(TRACEMILL_TO_FOLDER, NULL, 0, 0) == TRACEMILL_INVALID);
	assert(tracemill_start(7, folder, 0, 0) == TRACEMILL_INVALID && tracemill_start(1, folder, 3, 0) == TRACEMILL_INVALID);

	assert(tracemill_start(TRACEMILL_TO_FOLDER, folder, TRACEMILL_CTF2, 0) == TRACEMILL_OK);
	assert(tracemill_start(TRACEMILL_FLIGHT_RECORDER, NULL, 0, 0) == TRACEMILL_FAILED);
	assert(tracemill_snapshot(NULL) == TRACEMILL_INVALID && tracemill_snapshot(folder) == TRACEMILL_FAILED);
	assert(tracemill_record(NULL, &right, 1) == TRACEMILL_INVALID && tracemill_record(event, NULL, 1) == TRACEMILL_INVALID);
	assert(tracemill_record(event, &wrong, 1) == TRACEMILL_INVALID && tracemill_record(event, &right, 0) == TRACEMILL_INVALID);
	assert(tracemill_begin(&span, event, &right, 1) == TRACEMILL_INVALID);
	assert(tracemill_begin(NULL, event, &right, 1) == TRACEMILL_INVALID);
	tracemill_end(&span);
	tracemill_end(NULL);
	assert(tracemill_record(event, &right, 1) == TRACEMILL_OK);
	trace_all(255, 65535, UINT64_MAX, -1, -2, -3, INT64_MIN, 0.5f, -0.25, true, NULL, (void *) 16);
	trace_three(-1, 258);
	trace_seven(-2, 0.5f, false);
	TRACEMILL_SCOPE(trace_eleven(-3, INT64_MIN + 5, 9));
	trace_sixteen((void *) 32, -4, 1);
}

int main(int argc, char **argv)
{
	const char *what = argv[1], *place = argc > 2 ? argv[2] : NULL;
	int is_ring = strcmp(what, "fork-ring") == 0;

	if (strcmp(what, "wrong") == 0) {
		wrong_calls(place);
		return 0;
	}
	if (strcmp(what, "thread-exit") == 0)
		atexit(last_words);
	if (place) {
		int destination = is_ring ? TRACEMILL_FLIGHT_RECORDER : strstr(place, "://") ? TRACEMILL_TO_COLLECTOR : TRACEMILL_TO_FOLDER;
		assert(tracemill_start(destination, place, TRACEMILL_BLOCK, is_ring ? 1 << 20 : 32 << 10) == TRACEMILL_OK);
	}
	if (strcmp(what, "signals") == 0)
		signals();
	else if (strcmp(what, "jumps") == 0)
		jumps();
	else if (strcmp(what, "cancel") == 0)
		cancel();
	else if (strcmp(what, "small-files") == 0)
		small_files();
	else if (strcmp(what, "thread-exit") == 0)
		pthread_exit(NULL);
	else
		forks(place && strstr(place, "://"));
	/* It does not finish. */
	exit(0);
}
