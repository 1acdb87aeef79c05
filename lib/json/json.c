#include "lib/json/json.h"

#include <math.h>

#define SPELLING SLICE("Not UTF-8, base64 is: ")

/* NOLINTBEGIN(misc-no-recursion): documents and tables are limited in depth. */

static bool needs_spelling(struct slice bytes)
{
    return !slice_is_utf8(bytes) || slice_starts_with(bytes, SPELLING);
}

static char *spell(struct slice bytes)
{
    g_autofree char *base64 = g_base64_encode(bytes.data, bytes.len);
    return g_strconcat((const char *)SPELLING.data, base64, NULL);
}

static bool has_nul(struct slice bytes)
{
    return bytes.len && memchr(bytes.data, 0, bytes.len);
}

struct slice json_unspell(struct slice text, GStringChunk *storage)
{
    text = slice_store(text, storage);
    if (!slice_starts_with(text, SPELLING))
        return text;
    gsize len = 0;
    g_autofree guchar *data = g_base64_decode((const char *)text.data + SPELLING.len, &len);
    struct slice bytes = slice_of(data, len);
    g_autofree char *spelt = spell(bytes);
    bool is_ours =
        (needs_spelling(bytes) || has_nul(bytes)) && slice_equal(slice_of_string(spelt), text);
    return is_ours ? slice_store(bytes, storage) : text;
}

json_t *json_from_bytes(struct slice bytes)
{
    if (!needs_spelling(bytes))
        return json_stringn_nocheck(bytes.len ? (const char *)bytes.data : "", bytes.len);
    g_autofree char *spelt = spell(bytes);
    return json_string_nocheck(spelt);
}

json_t *json_from_text(const char *text)
{
    return text ? json_from_bytes(slice_of_string(text)) : NULL;
}

static json_t *from_real(double real)
{
    if (isfinite(real))
        return json_real(real);
    if (isnan(real))
        return json_string("NaN");
    return json_string(real > 0 ? "Infinity" : "-Infinity");
}

static json_t *from_unsigned(uint64_t number)
{
    return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

static json_t *from_array(struct slice elements)
{
    json_t *array = json_array();
    struct reader reader = reader_of(elements);
    for (struct amqp_value element; amqp_array_next(&reader, &element);)
        json_array_append_new(array, json_from_value(element));
    return array;
}

json_t *json_from_value(struct amqp_value value)
{
    int64_t integer = 0;
    double real = 0;
    if (amqp_value_to_integer(value, &integer))
        return json_integer(integer);
    if (amqp_value_to_real(value, &real))
        return from_real(real);
    switch (value.type) {
    case AMQP_BOOL:
        return json_boolean(value.bytes.data[0]);
    case AMQP_TIME:
        return from_unsigned(load_u64(value.bytes.data));
    case AMQP_DECIMAL:
        return from_real(load_u32(value.bytes.data + 1) / pow(10, value.bytes.data[0]));
    case AMQP_STRING:
    case AMQP_BYTES:
        return json_from_bytes(value.bytes);
    case AMQP_ARRAY:
        return from_array(value.bytes);
    case AMQP_TABLE:
        return json_from_table(value.bytes);
    default:
        return json_null();
    }
}

json_t *json_from_table(struct slice table)
{
    json_t *object = json_object();
    struct reader reader = reader_of(table);
    for (struct amqp_field field; amqp_table_next(&reader, &field);) {
        /* Parsers refuse NUL in a key. */
        g_autofree char *key = needs_spelling(field.name) || has_nul(field.name)
                                   ? spell(field.name)
                                   : g_strdup_printf("%.*s", SLICE_ARG(field.name));
        if (!json_object_get(object, key))
            json_object_set_new_nocheck(object, key, json_from_value(field.value));
    }
    return object;
}

struct encoder {
    GStringChunk *storage;
    struct error *error;
};

static bool encode(const struct encoder *encoder, json_t *json, struct buffer *out);

static bool encode_members(const struct encoder *encoder, json_t *object, struct buffer *out)
{
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (object, key, member) {
        struct slice name = json_unspell(slice_of_string(key), encoder->storage);
        if (name.len > UINT8_MAX)
            return error_set(encoder->error, "a key is longer than 255 bytes");
        buffer_append_short_string(out, name);
        if (!encode(encoder, member, out))
            return false;
    }
    return true;
}

static bool encode_nested(const struct encoder *encoder, json_t *json, struct buffer *out)
{
    buffer_append_u8(out, json_is_object(json) ? AMQP_TABLE : AMQP_ARRAY);
    size_t start = buffer_begin_long_string(out);
    bool is_valid = encode_members(encoder, json, out);
    for (size_t i = 0; is_valid && i < json_array_size(json); i++)
        is_valid = encode(encoder, json_array_get(json, i), out);
    buffer_end_long_string(out, start);
    return is_valid;
}

static bool encode(const struct encoder *encoder, json_t *json, struct buffer *out)
{
    if (json_is_object(json) || json_is_array(json))
        return encode_nested(encoder, json, out);
    if (json_is_string(json)) {
        buffer_append_u8(out, AMQP_STRING);
        buffer_append_long_string(out, json_unspell(json_slice(json), encoder->storage));
    } else if (json_is_integer(json)) {
        buffer_append_u8(out, AMQP_I64);
        buffer_append_u64(out, (uint64_t)json_integer_value(json));
    } else if (json_is_real(json)) {
        const union {
            double real;
            uint64_t bits;
        } number = {json_real_value(json)};
        buffer_append_u8(out, AMQP_DOUBLE);
        buffer_append_u64(out, number.bits);
    } else if (json_is_boolean(json)) {
        buffer_append_u8(out, AMQP_BOOL);
        buffer_append_u8(out, json_is_true(json));
    } else {
        buffer_append_u8(out, AMQP_VOID);
    }
    return true;
}

bool json_to_table(const json_t *object, struct buffer *table, struct error *error)
{
    g_autoptr(GStringChunk) storage = g_string_chunk_new(256);
    if (!encode_members(&(struct encoder){storage, error}, (json_t *)object, table))
        return false;
    return amqp_table_is_valid(buffer_slice(table)) ||
           error_set(error, "it is nested more than %d deep", AMQP_TABLE_MAX_DEPTH);
}

/* The most that escape() writes, with the NUL that sprintf() adds. */
static size_t escaped_bound(struct slice text)
{
    return text.len * strlen("\\u0000") + 1;
}

/* Text is written here, not by jansson, so that a long list needs no allocation per field. */
static uint8_t *escape(uint8_t *at, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c == '"' || c == '\\')
            at = store_u8(at, '\\');
        if (c >= ' ')
            at = store_u8(at, c);
        else if (c == '\n')
            at = slice_put(at, SLICE("\\n"));
        else
            at += sprintf((char *)at, "\\u%04x", c);
    }
    return at;
}

static void put_string(struct buffer *out, struct slice text)
{
    uint8_t *at = store_u8(buffer_reserve(out, escaped_bound(text) + 2), '"');
    buffer_commit(out, store_u8(escape(at, text), '"'));
}

void json_put_piece(struct buffer *out, struct slice text)
{
    buffer_commit(out, escape(buffer_reserve(out, escaped_bound(text)), text));
}

void json_put_bytes(struct buffer *out, struct slice bytes)
{
    g_autofree char *spelt = needs_spelling(bytes) ? spell(bytes) : NULL;
    put_string(out, spelt ? slice_of_string(spelt) : bytes);
}

void json_put_integer(struct buffer *out, int64_t integer)
{
    uint8_t digits[sizeof("-9223372036854775808")];
    size_t start = sizeof(digits);
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do {
        digits[--start] = (uint8_t)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (integer < 0)
        digits[--start] = '-';
    buffer_append(out, slice_of(digits + start, sizeof(digits) - start));
}

/* As 0.1 rather than 0.10000000000000001, but always so that it reads back the same. */
static void put_real(struct buffer *out, double real)
{
    if (real == 0) {
        buffer_append(out, SLICE("0.0"));
        return;
    }
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    if (g_ascii_strtod(g_ascii_formatd(text, sizeof(text), "%.15g", real), NULL) != real)
        g_ascii_dtostr(text, sizeof(text), real);
    buffer_append(out, slice_of_string(text));
    if (!strpbrk(text, ".e"))
        buffer_append(out, SLICE(".0"));
}

void json_put_key(struct buffer *out, struct slice name)
{
    if (*buffer_at(out, buffer_len(out) - 1) != '{')
        buffer_append_u8(out, ',');
    put_string(out, name);
    buffer_append_u8(out, ':');
}

static void put_object(struct buffer *out, json_t *object)
{
    const char *key = NULL;
    json_t *member = NULL;
    buffer_append_u8(out, '{');
    json_object_foreach (object, key, member) {
        json_put_key(out, slice_of_string(key));
        json_put(out, member);
    }
    buffer_append_u8(out, '}');
}

static void put_array(struct buffer *out, const json_t *array)
{
    buffer_append_u8(out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i)
            buffer_append_u8(out, ',');
        json_put(out, json_array_get(array, i));
    }
    buffer_append_u8(out, ']');
}

void json_put(struct buffer *out, const json_t *json)
{
    if (json_is_object(json))
        put_object(out, (json_t *)json);
    else if (json_is_array(json))
        put_array(out, json);
    else if (json_is_string(json))
        put_string(out, json_slice(json));
    else if (json_is_integer(json))
        json_put_integer(out, json_integer_value(json));
    else if (json_is_real(json))
        put_real(out, json_real_value(json));
    else if (json_is_boolean(json))
        buffer_append(out, json_is_true(json) ? SLICE("true") : SLICE("false"));
    else
        buffer_append(out, SLICE("null"));
}

/* NOLINTEND(misc-no-recursion) */
