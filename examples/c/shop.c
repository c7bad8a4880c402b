/* Two tills price orders, and record it. usage: shop FOLDER */
#include <pthread.h>
#include <stdio.h>
#include <tracemill/record.h>

TRACEMILL_SPAN(order, (u32, id), (str, till))
TRACEMILL_SPAN(add_tax, (u64, cents))
TRACEMILL_EVENT(paid, (u64, cents), (boolean, by_card))
TRACEMILL_COUNTER(queue, (u32, waiting))

enum { ORDERS = 10 };

static uint64_t with_tax(uint64_t cents)
{
	TRACEMILL_SCOPE(trace_add_tax(cents));
	return cents * 120 / 100;
}

static void *serve(void *till)
{
	for (uint32_t id = 0; id < ORDERS; id++) {
		TRACEMILL_SCOPE(trace_order(id, till));
		trace_queue(ORDERS - 1 - id);
		trace_paid(with_tax(100 * id), id % 2);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t north;

	if (argc != 2) {
		fputs("usage: shop FOLDER\n", stderr);
		return 2;
	}
	if (tracemill_start(TRACEMILL_TO_FOLDER, argv[1], 0, 0) != TRACEMILL_OK) {
		fprintf(stderr, "%s\n", tracemill_record_error());
		return 1;
	}
	if (pthread_create(&north, NULL, serve, "north") != 0)
		return 1;
	serve("south");
	pthread_join(north, NULL);
	return tracemill_finish(NULL) != TRACEMILL_OK;
}
