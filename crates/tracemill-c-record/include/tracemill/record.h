/*
 * tracemill's tracer, for C99 and C++11 with GCC or Clang. docs/recording.md is its manual.
 *
 *     TRACEMILL_EVENT(cache_miss, (str, key), (u64, bytes))
 *     TRACEMILL_SPAN(request, (u32, id))
 *
 *     tracemill_start(TRACEMILL_TO_FOLDER, "trace", 0, 0);
 *     {
 *         TRACEMILL_SCOPE(trace_request(7));
 *         trace_cache_miss("user:7", 512);
 *     }
 *     tracemill_finish(NULL);
 *
 * Any thread may call any function. Recording an event or a span is also safe in a signal handler. Names that end in an
 * underscore are the macros' own.
 */
#ifndef TRACEMILL_RECORD_H
#define TRACEMILL_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a call gives. */
enum {
	TRACEMILL_OK = 0,
	/* A null pointer, an unknown number, or values that do not have the class's types. Nothing was done. */
	TRACEMILL_INVALID = -1,
	/* No session is recording. Nothing was done. */
	TRACEMILL_NOT_STARTED = -2,
	TRACEMILL_FAILED = -3
};

/* Why the thread's last call failed, for any call but those that record. It lasts until the next failure. */
const char *tracemill_record_error(void);

/* Sessions */

enum {
	/* The place is a new or empty folder. */
	TRACEMILL_TO_FOLDER = 1,
	/* The place is the tcp:// or udp:// URL of `tracemill collect`. */
	TRACEMILL_TO_COLLECTOR = 2,
	/* Keeps each thread's newest events: in memory if the place is null, and else in files that survive `kill -9`. */
	TRACEMILL_FLIGHT_RECORDER = 3
};

/* Flags. With none, the format is CTF 1.8, and a thread whose buffer is full drops events and counts them. */
enum { TRACEMILL_CTF2 = 1, TRACEMILL_HEPH = 2, TRACEMILL_BLOCK = 4 };

/* Starts the process's one session. Each thread's buffer has 4 KiB to 1 GiB, and 4 MiB if buffer_bytes is 0. */
int tracemill_start(int destination, const char *place, unsigned flags, size_t buffer_bytes);

/* Writes or sends all events so far. They are otherwise written within 50 ms. */
int tracemill_flush(void);

/* Writes a flight recorder's events to a new or empty folder. */
int tracemill_snapshot(const char *folder);

/* Ends the session, as `exit` does too. Unless `dropped` is null, it gets the count of the events that were lost. */
int tracemill_finish(uint64_t *dropped);

/* Classes that are made at run time. The macros below are built on these. */

enum { TRACEMILL_KIND_EVENT = 1, TRACEMILL_KIND_SPAN = 2, TRACEMILL_KIND_COUNTER = 3 };

enum {
	TRACEMILL_U8 = 1,
	TRACEMILL_U16 = 2,
	TRACEMILL_U32 = 3,
	TRACEMILL_U64 = 4,
	TRACEMILL_I8 = 5,
	TRACEMILL_I16 = 6,
	TRACEMILL_I32 = 7,
	TRACEMILL_I64 = 8,
	TRACEMILL_F32 = 9,
	TRACEMILL_F64 = 10,
	TRACEMILL_BOOLEAN = 11,
	TRACEMILL_STR = 12,
	TRACEMILL_ADDRESS = 13,
};

typedef struct tracemill_class tracemill_class;

typedef struct {
	const char *name;
	int type;
} tracemill_field;

/* Make one with tracemill_u32() and its like. */
typedef struct {
	int type;
	uint64_t bits;
} tracemill_value;

/* An open span. One that is all zeros, or that has ended, may be ended again to no effect. */
typedef struct {
	const tracemill_class *class_;
	uint64_t began_;
	uint64_t outer_;
} tracemill_span;

/* A class of at most 128 fields, which lasts as long as the process; or null. It needs no session. */
const tracemill_class *tracemill_declare(int kind, const char *name, const tracemill_field *fields, size_t count);

/* Records an event or a counter's values. */
int tracemill_record(const tracemill_class *of, const tracemill_value *values, size_t count);

/* Begins a span. Spans may end in any order, but each on the thread that began it. */
int tracemill_begin(tracemill_span *span, const tracemill_class *of, const tracemill_value *values, size_t count);
void tracemill_end(tracemill_span *span);

extern const uint64_t *const tracemill_generation_;
void tracemill_record_packed_(const tracemill_class *of, uint64_t low, uint64_t high);
void tracemill_begin_packed_(tracemill_span *span, const tracemill_class *of, uint64_t low, uint64_t high);

#define TRACEMILL_INLINE_ static inline __attribute__((no_instrument_function, unused))

/* Whether a session is recording. Test it to spare working out an event's fields. */
TRACEMILL_INLINE_ bool tracemill_is_enabled(void)
{
	return __builtin_expect(__atomic_load_n(tracemill_generation_, __ATOMIC_RELAXED) != 0, 0);
}

TRACEMILL_INLINE_ tracemill_value tracemill_value_(int type, uint64_t bits)
{
	tracemill_value value;

	value.type = type;
	value.bits = bits;
	return value;
}

/* A text is copied when it is recorded, and a null one is empty. An address is shown in hexadecimal. */
TRACEMILL_INLINE_ tracemill_value tracemill_u8(uint8_t value) { return tracemill_value_(TRACEMILL_U8, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_u16(uint16_t value) { return tracemill_value_(TRACEMILL_U16, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_u32(uint32_t value) { return tracemill_value_(TRACEMILL_U32, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_u64(uint64_t value) { return tracemill_value_(TRACEMILL_U64, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_i8(int8_t value) { return tracemill_value_(TRACEMILL_I8, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_i16(int16_t value) { return tracemill_value_(TRACEMILL_I16, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_i32(int32_t value) { return tracemill_value_(TRACEMILL_I32, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_i64(int64_t value) { return tracemill_value_(TRACEMILL_I64, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_boolean(bool value) { return tracemill_value_(TRACEMILL_BOOLEAN, (uint64_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_str(const char *value) { return tracemill_value_(TRACEMILL_STR, (uintptr_t) value); }
TRACEMILL_INLINE_ tracemill_value tracemill_address(const void *value) { return tracemill_value_(TRACEMILL_ADDRESS, (uintptr_t) value); }

TRACEMILL_INLINE_ tracemill_value tracemill_f32(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof bits);
	return tracemill_value_(TRACEMILL_F32, bits);
}

TRACEMILL_INLINE_ tracemill_value tracemill_f64(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof bits);
	return tracemill_value_(TRACEMILL_F64, bits);
}

TRACEMILL_INLINE_ void tracemill_leave_(tracemill_span *span)
{
	if (span->class_)
		tracemill_end(span);
}

#ifdef __cplusplus
}
#endif

/*
 * Typed events. Each of these defines the function trace_NAME, in a source file or a header, outside any function.
 *
 *     TRACEMILL_EVENT(name, (type, field), ...)      void trace_name(...)
 *     TRACEMILL_COUNTER(name, (type, field), ...)    the same, and timelines plot its numbers
 *     TRACEMILL_SPAN(name, (type, field), ...)       tracemill_span trace_name(...)
 *
 * There are up to 12 fields. The types are u8 to u64, i8 to i64, f32, f64, boolean, str and address.
 */
#define TRACEMILL_EVENT(...) TRACEMILL_MOMENT_(TRACEMILL_KIND_EVENT, TRACEMILL_NAME_(__VA_ARGS__, ~), __VA_ARGS__)
#define TRACEMILL_COUNTER(...) TRACEMILL_MOMENT_(TRACEMILL_KIND_COUNTER, TRACEMILL_NAME_(__VA_ARGS__, ~), __VA_ARGS__)
#define TRACEMILL_SPAN(...) TRACEMILL_SPAN_(TRACEMILL_NAME_(__VA_ARGS__, ~), __VA_ARGS__)

/* Ends a span where the enclosing block is left: TRACEMILL_SCOPE(trace_request(7)); */
#define TRACEMILL_SCOPE(span) \
	tracemill_span TRACEMILL_JOIN_(tracemill_scope_, __COUNTER__) __attribute__((cleanup(tracemill_leave_), unused)) = (span)

#ifdef __cplusplus
namespace tracemill {

/* Ends a span when it is destroyed. Unlike TRACEMILL_SCOPE, it can be a member, and be moved. */
class Span {
public:
	__attribute__((no_instrument_function)) explicit Span(tracemill_span span) noexcept : span_(span) {}
	__attribute__((no_instrument_function)) Span(Span &&other) noexcept : span_(other.span_) { other.span_.class_ = nullptr; }
	Span(const Span &) = delete;
	Span &operator=(const Span &) = delete;
	__attribute__((no_instrument_function)) ~Span() { tracemill_leave_(&span_); }

	__attribute__((no_instrument_function)) void end() noexcept { tracemill_leave_(&span_); }

private:
	tracemill_span span_;
};

}
#endif

#include "record_macros.h"

#endif
