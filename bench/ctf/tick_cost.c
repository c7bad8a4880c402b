/* Prints the nanoseconds that an LTTng-UST event of two integers takes. usage: tick_cost THREADS EVENTS [PAUSE_US] */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "bench_tp.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static unsigned events, pause_us;

static void *work(void *unused)
{
	for (unsigned seq = 0; seq < events; seq++) {
		lttng_ust_tracepoint(bench, tick, seq, (int32_t) (seq * -7u));
		if (pause_us)
			usleep(pause_us);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[16];
	struct timespec start, end;
	int count = argc < 3 ? 0 : atoi(argv[1]);

	if (count < 1 || count > 16)
		return 2;
	events = atoi(argv[2]);
	pause_us = argc > 3 ? atoi(argv[3]) : 0;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%.2f\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / events);
	return 0;
}
