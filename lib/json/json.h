/* json.h: AMQP's strings and field tables as JSON, and JSON as text. For any thread.
 *
 * JSON cannot hold bytes that are not UTF-8. They are spelt "Not UTF-8, base64 is: ...", as
 * RabbitMQ does in tables, and that spelling is read back as the bytes. */
#pragma once

#include "lib/amqp/table.h"
#include "lib/base/error.h"

#include <jansson.h>

enum {
    JSON_MAX_DEPTH = 48
};

/* Reads a document, which may begin with a byte order mark. An integer that 64 signed bits cannot
 * hold becomes a real. */
json_t *json_parse(struct slice text, size_t max_values, struct error *error);

/* A copy, followed by a NUL, that lasts as long as the storage. */
static inline struct slice slice_store(struct slice bytes, GStringChunk *storage)
{
    const char *data = bytes.len ? (const char *)bytes.data : "";
    return slice_of(g_string_chunk_insert_len(storage, data, (gssize)bytes.len), bytes.len);
}

json_t *json_from_bytes(struct slice bytes);

/* NULL for NULL, which json_pack() leaves out with "o*". */
json_t *json_from_text(const char *text);

/* The bytes that a string spells, followed by a NUL: a copy in `storage`. */
struct slice json_unspell(struct slice text, GStringChunk *storage);

static inline struct slice json_slice(const json_t *string)
{
    return slice_of(json_string_value(string), json_string_length(string));
}

/* Timestamps and decimals become numbers, and byte arrays strings. */
json_t *json_from_table(struct slice table);
json_t *json_from_value(struct amqp_value value);

/* Appends the object's members. Numbers become 64-bit integers or doubles. */
bool json_to_table(const json_t *object, struct buffer *table, struct error *error);

/* Each appends compact JSON text. */
void json_put(struct buffer *out, const json_t *json);
void json_put_bytes(struct buffer *out, struct slice bytes);
void json_put_integer(struct buffer *out, int64_t integer);

/* Appends part of a string, without quotes. It must be UTF-8. */
void json_put_piece(struct buffer *out, struct slice text);

/* Appends `"name":`, after a comma unless the object has just been opened. */
void json_put_key(struct buffer *out, struct slice name);
