/* bytes.h: big-endian integers at any alignment, and the one checked reader of outside data. */
#pragma once

#include "lib/base/slice.h"

#include <endian.h>

static inline uint16_t load_u16(const uint8_t *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof(value));
    return be16toh(value);
}

static inline uint32_t load_u32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof(value));
    return be32toh(value);
}

static inline uint64_t load_u64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof(value));
    return be64toh(value);
}

/* Each store returns the position after what it wrote. */
static inline uint8_t *store_u8(uint8_t *at, uint8_t value)
{
    *at = value;
    return at + 1;
}

static inline uint8_t *store_u16(uint8_t *at, uint16_t value)
{
    value = htobe16(value);
    return mempcpy(at, &value, sizeof(value));
}

static inline uint8_t *store_u32(uint8_t *at, uint32_t value)
{
    value = htobe32(value);
    return mempcpy(at, &value, sizeof(value));
}

static inline uint8_t *store_u64(uint8_t *at, uint64_t value)
{
    value = htobe64(value);
    return mempcpy(at, &value, sizeof(value));
}

/* Reading past the end yields zero or an empty slice and sets `failed`, which stays set, so a
 * caller reads everything and checks once. */
struct reader {
    struct slice rest;
    bool failed;
};

static inline struct reader reader_of(struct slice input)
{
    return (struct reader){.rest = input};
}

/* True if everything was read, and nothing more. */
static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->rest.len == 0;
}

static inline struct slice read_bytes(struct reader *reader, size_t len)
{
    if (__builtin_expect(len > reader->rest.len, 0)) {
        *reader = (struct reader){.failed = true};
        return (struct slice){0};
    }
    struct slice bytes = slice_of(reader->rest.data, len);
    reader->rest = slice_from(reader->rest, len);
    return bytes;
}

static inline uint8_t read_u8(struct reader *reader)
{
    struct slice bytes = read_bytes(reader, 1);
    return bytes.len ? bytes.data[0] : 0;
}

static inline uint16_t read_u16(struct reader *reader)
{
    struct slice bytes = read_bytes(reader, 2);
    return bytes.len ? load_u16(bytes.data) : 0;
}

static inline uint32_t read_u32(struct reader *reader)
{
    struct slice bytes = read_bytes(reader, 4);
    return bytes.len ? load_u32(bytes.data) : 0;
}

static inline uint64_t read_u64(struct reader *reader)
{
    struct slice bytes = read_bytes(reader, 8);
    return bytes.len ? load_u64(bytes.data) : 0;
}

/* Bytes that follow their one-byte length. */
static inline struct slice read_short_string(struct reader *reader)
{
    return read_bytes(reader, read_u8(reader));
}

/* Bytes that follow their four-byte length. */
static inline struct slice read_long_string(struct reader *reader)
{
    return read_bytes(reader, read_u32(reader));
}
