/* How the macros of record.h are made. Include that one. */

#define TRACEMILL_JOIN_(a, b) TRACEMILL_PASTE_(a, b)
#define TRACEMILL_PASTE_(a, b) a##b
#define TRACEMILL_QUOTE_(name) #name
#define TRACEMILL_NAME_(name, ...) name

/* In all that follows, `...` is the name and then the fields, so that it is never empty. */
#define TRACEMILL_PICK_(name, a, b, c, d, e, f, g, h, i, j, k, l, picked, ...) picked
#define TRACEMILL_COUNT_(...) TRACEMILL_PICK_(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)

/* f(type, field) for each field, with commas between; or f##NONE if there is none. */
#define TRACEMILL_EACH_(f, ...) TRACEMILL_JOIN_(TRACEMILL_JOIN_(TRACEMILL_EACH_, TRACEMILL_COUNT_(__VA_ARGS__)), _)(f, __VA_ARGS__)
#define TRACEMILL_EACH_0_(f, name) f##NONE
#define TRACEMILL_EACH_1_(f, name, a) f a
#define TRACEMILL_EACH_2_(f, name, a, ...) f a, TRACEMILL_EACH_1_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_3_(f, name, a, ...) f a, TRACEMILL_EACH_2_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_4_(f, name, a, ...) f a, TRACEMILL_EACH_3_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_5_(f, name, a, ...) f a, TRACEMILL_EACH_4_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_6_(f, name, a, ...) f a, TRACEMILL_EACH_5_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_7_(f, name, a, ...) f a, TRACEMILL_EACH_6_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_8_(f, name, a, ...) f a, TRACEMILL_EACH_7_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_9_(f, name, a, ...) f a, TRACEMILL_EACH_8_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_10_(f, name, a, ...) f a, TRACEMILL_EACH_9_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_11_(f, name, a, ...) f a, TRACEMILL_EACH_10_(f, name, __VA_ARGS__)
#define TRACEMILL_EACH_12_(f, name, a, ...) f a, TRACEMILL_EACH_11_(f, name, __VA_ARGS__)

#define TRACEMILL_PARAMETER_(type, field) TRACEMILL_C_TYPE_##type field
#define TRACEMILL_PARAMETER_NONE void
#define TRACEMILL_FIELD_(type, field) {#field, TRACEMILL_TYPE_##type}
#define TRACEMILL_FIELD_NONE {"", 0}
#define TRACEMILL_VALUE_(type, field) tracemill_##type(field)
#define TRACEMILL_VALUE_NONE {0, 0}
#define TRACEMILL_PACK_(type, field) tracemill_pack_(&packed_, tracemill_##type(field), sizeof(field))
#define TRACEMILL_PACK_NONE (void) 0

/* Numbers of 16 bytes or fewer in all are passed in two registers. The compiler works out where each goes. */
typedef struct {
	uint64_t low, high;
	size_t size;
	bool fits;
} tracemill_packed_;

TRACEMILL_INLINE_ __attribute__((always_inline)) void tracemill_pack_(tracemill_packed_ *to, tracemill_value value, size_t size)
{
	uint64_t bits = value.bits & ~UINT64_C(0) >> (64 - 8 * size);
	size_t start = to->size;

	to->size += value.type == TRACEMILL_ADDRESS ? 8 : size;
	to->fits = to->fits && value.type != TRACEMILL_STR && to->size <= 16;
	if (start >= 8) {
		to->high |= bits << 8 * (start % 8);
		return;
	}
	to->low |= bits << 8 * start;
	if (start > 0)
		to->high |= bits >> (64 - 8 * start);
}

/* The class is declared when its binary is loaded, before ordinary constructors run. */
#define TRACEMILL_CLASS_(kind, name, ...) \
	static const tracemill_class *TRACEMILL_JOIN_(tracemill_class_of_, name); \
	__attribute__((constructor(101), no_instrument_function)) static void TRACEMILL_JOIN_(tracemill_declare_, name)(void) \
	{ \
		const tracemill_field fields_[] = {TRACEMILL_EACH_(TRACEMILL_FIELD_, __VA_ARGS__)}; \
		TRACEMILL_JOIN_(tracemill_class_of_, name) = \
			tracemill_declare(kind, TRACEMILL_QUOTE_(name), fields_, TRACEMILL_COUNT_(__VA_ARGS__)); \
	}

#define TRACEMILL_MOMENT_(kind, name, ...) \
	TRACEMILL_CLASS_(kind, name, __VA_ARGS__) \
	TRACEMILL_INLINE_ void TRACEMILL_JOIN_(trace_, name)(TRACEMILL_EACH_(TRACEMILL_PARAMETER_, __VA_ARGS__)) \
	{ \
		if (tracemill_is_enabled()) { \
			const tracemill_value values_[] = {TRACEMILL_EACH_(TRACEMILL_VALUE_, __VA_ARGS__)}; \
			tracemill_packed_ packed_ = {0, 0, 0, true}; \
			TRACEMILL_EACH_(TRACEMILL_PACK_, __VA_ARGS__); \
			if (packed_.fits) \
				tracemill_record_packed_(TRACEMILL_JOIN_(tracemill_class_of_, name), packed_.low, packed_.high); \
			else \
				tracemill_record(TRACEMILL_JOIN_(tracemill_class_of_, name), values_, TRACEMILL_COUNT_(__VA_ARGS__)); \
		} \
	}

#define TRACEMILL_SPAN_(name, ...) \
	TRACEMILL_CLASS_(TRACEMILL_KIND_SPAN, name, __VA_ARGS__) \
	__attribute__((warn_unused_result)) TRACEMILL_INLINE_ tracemill_span \
	TRACEMILL_JOIN_(trace_, name)(TRACEMILL_EACH_(TRACEMILL_PARAMETER_, __VA_ARGS__)) \
	{ \
		tracemill_span span_ = {NULL, 0, 0}; \
		if (tracemill_is_enabled()) { \
			const tracemill_value values_[] = {TRACEMILL_EACH_(TRACEMILL_VALUE_, __VA_ARGS__)}; \
			tracemill_packed_ packed_ = {0, 0, 0, true}; \
			TRACEMILL_EACH_(TRACEMILL_PACK_, __VA_ARGS__); \
			if (packed_.fits) \
				tracemill_begin_packed_(&span_, TRACEMILL_JOIN_(tracemill_class_of_, name), packed_.low, packed_.high); \
			else \
				tracemill_begin(&span_, TRACEMILL_JOIN_(tracemill_class_of_, name), values_, TRACEMILL_COUNT_(__VA_ARGS__)); \
		} \
		return span_; \
	}

#define TRACEMILL_C_TYPE_u8 uint8_t
#define TRACEMILL_C_TYPE_u16 uint16_t
#define TRACEMILL_C_TYPE_u32 uint32_t
#define TRACEMILL_C_TYPE_u64 uint64_t
#define TRACEMILL_C_TYPE_i8 int8_t
#define TRACEMILL_C_TYPE_i16 int16_t
#define TRACEMILL_C_TYPE_i32 int32_t
#define TRACEMILL_C_TYPE_i64 int64_t
#define TRACEMILL_C_TYPE_f32 float
#define TRACEMILL_C_TYPE_f64 double
#define TRACEMILL_C_TYPE_boolean bool
#define TRACEMILL_C_TYPE_str const char *
#define TRACEMILL_C_TYPE_address const void *

#define TRACEMILL_TYPE_u8 TRACEMILL_U8
#define TRACEMILL_TYPE_u16 TRACEMILL_U16
#define TRACEMILL_TYPE_u32 TRACEMILL_U32
#define TRACEMILL_TYPE_u64 TRACEMILL_U64
#define TRACEMILL_TYPE_i8 TRACEMILL_I8
#define TRACEMILL_TYPE_i16 TRACEMILL_I16
#define TRACEMILL_TYPE_i32 TRACEMILL_I32
#define TRACEMILL_TYPE_i64 TRACEMILL_I64
#define TRACEMILL_TYPE_f32 TRACEMILL_F32
#define TRACEMILL_TYPE_f64 TRACEMILL_F64
#define TRACEMILL_TYPE_boolean TRACEMILL_BOOLEAN
#define TRACEMILL_TYPE_str TRACEMILL_STR
#define TRACEMILL_TYPE_address TRACEMILL_ADDRESS
