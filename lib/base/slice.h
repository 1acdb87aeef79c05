/* slice.h: bytes that belong to someone else, as pointer and length. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const uint8_t *data; /* may be NULL when len is 0 */
    size_t len;
};

#define SLICE(literal) ((struct slice){(const uint8_t *)("" literal), sizeof(literal) - 1})

/* The arguments for a "%.*s" conversion. */
#define SLICE_ARG(slice) (int)(slice).len, ((slice).len ? (const char *)(slice).data : "")

static inline struct slice slice_of(const void *data, size_t len)
{
    return (struct slice){data, len};
}

static inline struct slice slice_of_string(const char *string)
{
    return slice_of(string, strlen(string));
}

/* The bytes from offset on; offset must be within the slice or at its end. */
static inline struct slice slice_from(struct slice slice, size_t offset)
{
    return offset ? slice_of(slice.data + offset, slice.len - offset) : slice;
}

static inline bool slice_starts_with(struct slice slice, struct slice prefix)
{
    return slice.len >= prefix.len &&
           (prefix.len == 0 || memcmp(slice.data, prefix.data, prefix.len) == 0);
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && slice_starts_with(a, b);
}

/* Copies the bytes to destination and returns the position after them. */
static inline uint8_t *slice_put(uint8_t *destination, struct slice slice)
{
    if (slice.len)
        memcpy(destination, slice.data, slice.len);
    return destination + slice.len;
}

bool slice_is_utf8(struct slice text);

/* Orders bytewise, like strcmp(). */
int slice_compare(struct slice a, struct slice b);

/* Finds the slice among names, which end with NULL. Leaves *index alone if it is not there. */
bool slice_find_among(struct slice slice, const char *const *names, unsigned *index);

/* Returns a copy, followed by a NUL that len does not count. Release it with slice_free(). */
struct slice slice_copy(struct slice slice);
void slice_free(struct slice *slice);
