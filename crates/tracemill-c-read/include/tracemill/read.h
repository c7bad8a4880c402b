/*
 * Reading traces from C and C++. docs/c.md has a whole program.
 *
 * A trace may be used by several threads at once, and a cursor by one at a time. Cursors and streams keep their trace
 * open. A null pointer where none is allowed gives TRACEMILL_READ_INVALID.
 */
#ifndef TRACEMILL_READ_H
#define TRACEMILL_READ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a call gives. */
enum {
	TRACEMILL_READ_OK = 0,
	/* Of tracemill_next(): there is a further event. */
	TRACEMILL_READ_EVENT = 1,
	/* A null pointer, a malformed selection, or a cursor that is at no event. */
	TRACEMILL_READ_INVALID = -1,
	/* The input is unusable, or reading failed. */
	TRACEMILL_READ_FAILED = -3,
	/* The event has no such value. */
	TRACEMILL_READ_ABSENT = -4
};

/* Why the thread's last call failed. It lasts until the next failure. */
const char *tracemill_read_error(void);

typedef struct tracemill_trace tracemill_trace;
typedef struct tracemill_cursor tracemill_cursor;

/*
 * Opens traces, folders and archives as one timeline. `settings` is null, or names and values in turn and then a null:
 * the formats' options as the command spells them, such as {"instr-map", "app", NULL}.
 */
int tracemill_open(const char *const *paths, size_t count, const char *const *settings, tracemill_trace **trace);

/* The same traces with only some events, by --begin, --end, --event and --where. Each may be null. */
int tracemill_select(const tracemill_trace *trace, const char *begin, const char *end, const char *event,
		     const char *where, tracemill_trace **selected);

void tracemill_close(tracemill_trace *trace);

/* A cursor before the first event. */
int tracemill_events(const tracemill_trace *trace, tracemill_cursor **cursor);

/* Gives TRACEMILL_READ_EVENT, TRACEMILL_READ_OK at the end, or a failure. */
int tracemill_next(tracemill_cursor *cursor);

void tracemill_close_cursor(tracemill_cursor *cursor);

enum {
	TRACEMILL_DATUM_UNSIGNED = 1, /* Also a boolean, and an enumeration's value unless that is negative. */
	TRACEMILL_DATUM_SIGNED = 2,
	TRACEMILL_DATUM_REAL = 3,
	TRACEMILL_DATUM_TEXT = 4,
	TRACEMILL_DATUM_BLOB = 5,
	TRACEMILL_DATUM_OTHER = 6 /* An array, a structure or a wider integer, as text for people. */
};

typedef struct {
	int type;
	/* A number is in all three, converted as C would. */
	uint64_t as_unsigned;
	int64_t as_signed;
	double as_real;
	/* Of any other: `size` bytes and then a NUL, which last until the cursor moves or is closed. */
	const char *bytes;
	size_t size;
} tracemill_datum;

/* A value of the cursor's event, named as in --where: "ts", "name", "tid", "order", "peer.port" or "args[0]". */
int tracemill_get(tracemill_cursor *cursor, const char *name, tracemill_datum *datum);

/* All its fields, as a JSON object that lasts until the cursor moves or is closed. */
int tracemill_fields_json(tracemill_cursor *cursor, const char **json);

typedef struct {
	uint64_t events;
	/* What the tracer says it dropped. */
	uint64_t lost_events;
	uint64_t lost_packets;
	/* The places that could not be read, and their bytes. */
	uint64_t gaps;
	uint64_t skipped_bytes;
} tracemill_outcome;

/* What the cursor has met so far; all of it once it is at the end. */
int tracemill_outcome_of(const tracemill_cursor *cursor, tracemill_outcome *outcome);

/* Arrow's C stream interface, which Arrow's own headers and nanoarrow define. */
struct ArrowArrayStream;

/*
 * A table as docs/tables.md has it: "events", "spans", or an event's name. Release the stream as Arrow says.
 *
 * A stream has no place for warnings. So of a damaged trace it gives every row that survives, and then an error that
 * names the damage in place of its end.
 */
int tracemill_table(const tracemill_trace *trace, const char *name, struct ArrowArrayStream *stream);

#ifdef __cplusplus
}
#endif

#endif
