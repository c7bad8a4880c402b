/*
 * tick_cost.c for our own tracer. usage: our_tick_cost MODE THREADS EVENTS [FOLDER]
 *
 * `off`, `memory` and `block` print the nanoseconds that an event took, and how many were dropped; `counter` the same for
 * a bare read of the cycle counter. `drift` records, each millisecond, CLOCK_MONOTONIC's times around an event.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <tracemill/record.h>
#include <unistd.h>

TRACEMILL_EVENT(tick, (u32, seq), (i32, value))
TRACEMILL_EVENT(around, (u64, before), (u64, after))

static unsigned events;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void *record(void *unused)
{
	for (unsigned seq = 0, count = events; seq < count; seq++)
		trace_tick(seq, (int32_t) (seq * -7u));
	return unused;
}

static void *read_counter(void *unused)
{
	for (unsigned seq = 0, count = events; seq < count; seq++) {
#ifdef __x86_64__
		uint64_t ticks = __builtin_ia32_rdtsc();
#else
		uint64_t ticks = now();
#endif
		__asm__ volatile("" : : "r"(ticks));
	}
	return unused;
}

static void *compare_clocks(void *unused)
{
	for (unsigned seq = 0; seq < events; seq++) {
		uint64_t before = now();

		trace_tick(seq, 0);
		trace_around(before, now());
		usleep(seq % 2 ? 1600 : 400);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[16];
	int count = argc < 4 ? 0 : atoi(argv[2]);
	uint64_t start, elapsed, dropped = 0;
	void *(*work)(void *) = record;
	int status = TRACEMILL_OK;

	if (count < 1 || count > 16)
		return 2;
	events = atoi(argv[3]);
	if (strcmp(argv[1], "counter") == 0)
		work = read_counter;
	else if (strcmp(argv[1], "memory") == 0)
		status = tracemill_start(TRACEMILL_FLIGHT_RECORDER, NULL, 0, 0);
	else if (strcmp(argv[1], "off") != 0)
		status = tracemill_start(TRACEMILL_TO_FOLDER, argv[4], TRACEMILL_BLOCK, 0);
	if (strcmp(argv[1], "drift") == 0)
		work = compare_clocks;
	if (status != TRACEMILL_OK)
		return 1;

	start = now();
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	elapsed = now() - start;
	tracemill_finish(&dropped);
	printf("%.2f %" PRIu64 "\n", (double) elapsed / events, dropped);
	return 0;
}
