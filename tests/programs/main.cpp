// Calls whose counts are known: of namespaces, templates, namesakes, inlined functions and libraries loaded in turn.
#include <dlfcn.h>

#define TRACED __attribute__((noinline))

volatile int sink;
void other_unit();

static inline __attribute__((always_inline)) void touch(int value) { sink = value; }

static TRACED void helper() { touch(1); }

namespace db {
template <class Cell> struct Column {
  TRACED void fill(Cell cell) { touch(static_cast<int>(cell)); }
};

TRACED void hash(int key) { touch(key); }
TRACED void hash(const char *key) { touch(key[0]); }

TRACED void descend(int depth) {
  if (depth > 0) {
    descend(depth - 1);
  }
  touch(depth);
}

TRACED void handle(int query) {
  Column<int>().fill(query);
  hash(query);
  if (query % 2 == 0) {
    hash(query % 4 == 0 ? "four" : "two");
  }
  descend(3);
  touch(query);
}
}  // namespace db

static TRACED void run_plugin(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  reinterpret_cast<void (*)()>(dlsym(library, "start"))();
  dlclose(library);
}

int main(int count, char **plugins) {
  for (int query = 0; query < 10; query++) {
    db::handle(query);
  }
  helper();
  other_unit();
  for (int index = 1; index < count; index++) {
    run_plugin(plugins[index]);
  }
  return 0;
}
