/* buffer.h: a contiguous first-in, first-out run of bytes, or of items of one type.
 * A zeroed buffer is empty. Appending may move the contents; offsets stay valid. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/macros.h"

struct buffer {
    uint8_t *memory;
    size_t start, end, capacity;
};

void buffer_free(struct buffer *buffer);
COLD void buffer_make_room(struct buffer *buffer, size_t len);

static inline size_t buffer_len(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline uint8_t *buffer_at(const struct buffer *buffer, size_t offset)
{
    return buffer->memory + buffer->start + offset;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return buffer->memory ? slice_of(buffer_at(buffer, 0), buffer_len(buffer)) : (struct slice){0};
}

/* Returns room for len bytes after the contents; buffer_commit() then says how much was used. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t len)
{
    if (G_UNLIKELY(!buffer->memory || buffer->capacity - buffer->end < len))
        buffer_make_room(buffer, len);
    return buffer->memory + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, const uint8_t *end)
{
    buffer->end = (size_t)(end - buffer->memory);
}

/* Appends len bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t len)
{
    uint8_t *room = buffer_reserve(buffer, len);
    buffer->end += len;
    return room;
}

/* Drops len bytes from the front. */
static inline void buffer_consume(struct buffer *buffer, size_t len)
{
    buffer->start += len;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

/* Keeps only the first len bytes. */
static inline void buffer_truncate(struct buffer *buffer, size_t len)
{
    buffer->end = buffer->start + len;
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    slice_put(buffer_extend(buffer, bytes.len), bytes);
}

static inline void buffer_append_u8(struct buffer *buffer, uint8_t value)
{
    store_u8(buffer_extend(buffer, sizeof(value)), value);
}

static inline void buffer_append_u16(struct buffer *buffer, uint16_t value)
{
    store_u16(buffer_extend(buffer, sizeof(value)), value);
}

static inline void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    store_u32(buffer_extend(buffer, sizeof(value)), value);
}

static inline void buffer_append_u64(struct buffer *buffer, uint64_t value)
{
    store_u64(buffer_extend(buffer, sizeof(value)), value);
}

static inline void buffer_append_short_string(struct buffer *buffer, struct slice string)
{
    WR_ASSERT(string.len <= UINT8_MAX);
    slice_put(store_u8(buffer_extend(buffer, 1 + string.len), (uint8_t)string.len), string);
}

/* Append a long string's bytes between these two. */
static inline size_t buffer_begin_long_string(struct buffer *buffer)
{
    buffer_append_u32(buffer, 0);
    return buffer_len(buffer);
}

static inline void buffer_end_long_string(struct buffer *buffer, size_t start)
{
    store_u32(buffer_at(buffer, start - sizeof(uint32_t)), (uint32_t)(buffer_len(buffer) - start));
}

static inline void buffer_append_long_string(struct buffer *buffer, struct slice string)
{
    slice_put(store_u32(buffer_extend(buffer, 4 + string.len), (uint32_t)string.len), string);
}

/* A buffer that only ever holds items of one type. */
#define BUFFER_COUNT(buffer, type) (buffer_len(buffer) / sizeof(type))
#define BUFFER_ITEM(buffer, type, index) ((type *)(void *)buffer_at(buffer, (index) * sizeof(type)))
#define BUFFER_PUSH(buffer, type) ((type *)(void *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_SHIFT(buffer, type) buffer_consume(buffer, sizeof(type))
