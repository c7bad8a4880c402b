/* calls EVENTS: makes that many entries and exits of 256 functions, when built with -finstrument-functions. */
#include <stdlib.h>

static volatile unsigned sink;

#define FOUR(make, name) make(name##0) make(name##1) make(name##2) make(name##3)
#define SIXTEEN(make, name) FOUR(make, name##0) FOUR(make, name##1) FOUR(make, name##2) FOUR(make, name##3)
#define MANY(make, name) SIXTEEN(make, name##0) SIXTEEN(make, name##1) SIXTEEN(make, name##2) SIXTEEN(make, name##3)
#define ALL(make) MANY(make, parse_) MANY(make, plan_) MANY(make, fetch_) MANY(make, reply_)

#define DEFINE(name) static void name(void) { sink += sizeof #name; }
#define LIST(name) name,

ALL(DEFINE)
static void (*const steps[])(void) = {ALL(LIST)};

/* With its four steps, ten events. */
static void serve(unsigned *seed)
{
	for (int step = 0; step < 4; step++) {
		*seed = *seed * 1664525 + 1013904223;
		steps[64 * step + (*seed >> 26)]();
	}
}

int main(int count, char **arguments)
{
	unsigned seed = 1;

	for (long left = count > 1 ? atol(arguments[1]) : 0; left > 0; left -= 10)
		serve(&seed);
	return 0;
}
