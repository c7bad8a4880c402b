/* It knows of no tracer. It calls into each library that it is given, forks, and crashes. With -DLIBRARY=NAME it is one. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBRARY
static void LIBRARY(void) {}

void enter(void)
{
	LIBRARY();
}
#else
static int fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

static void in_child(void) {}

static void crash(void)
{
	abort();
}

int main(int argc, char **argv)
{
	fib(20);
	for (int index = 1; index < argc; index++) {
		void *library = dlopen(argv[index], RTLD_NOW);
		void (*enter)(void);

		*(void **) &enter = dlsym(library, "enter");
		enter();
		dlclose(library);
	}
	if (fork() == 0) {
		in_child();
		_exit(0);
	}
	wait(NULL);
	crash();
}
#endif
