/* Adds up a field over the events of one name. usage: sum TRACE EVENT FIELD */
#include <inttypes.h>
#include <stdio.h>
#include <tracemill/read.h>

int main(int argc, char **argv)
{
	tracemill_trace *whole = NULL, *selected = NULL;
	tracemill_cursor *cursor = NULL;
	tracemill_outcome outcome = {0};
	int64_t sum = 0;
	int status;

	if (argc != 4) {
		fputs("usage: sum TRACE EVENT FIELD\n", stderr);
		return 2;
	}
	status = tracemill_open((const char *const *) &argv[1], 1, NULL, &whole);
	if (status == TRACEMILL_READ_OK)
		status = tracemill_select(whole, NULL, NULL, argv[2], NULL, &selected);
	if (status == TRACEMILL_READ_OK)
		status = tracemill_events(selected, &cursor);
	while (status >= 0 && (status = tracemill_next(cursor)) == TRACEMILL_READ_EVENT) {
		tracemill_datum datum;

		status = tracemill_get(cursor, argv[3], &datum);
		if (status == TRACEMILL_READ_OK)
			sum += datum.as_signed;
		else if (status == TRACEMILL_READ_ABSENT)
			status = TRACEMILL_READ_OK;
	}
	if (status == TRACEMILL_READ_OK && tracemill_outcome_of(cursor, &outcome) == TRACEMILL_READ_OK)
		printf("%" PRId64 " in %" PRIu64 " events\n", sum, outcome.events);
	else
		fprintf(stderr, "%s\n", tracemill_read_error());

	tracemill_close_cursor(cursor);
	tracemill_close(selected);
	tracemill_close(whole);
	return status != TRACEMILL_READ_OK ? 1 : outcome.gaps ? 3 : 0;
}
