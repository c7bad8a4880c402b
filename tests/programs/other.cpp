// A static function with the same name as one in main.cpp.
extern volatile int sink;

static __attribute__((noinline)) void helper() { sink = 2; }

void other_unit() {
  helper();
  helper();
  sink = 3;
}
