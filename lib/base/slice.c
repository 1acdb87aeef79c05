#include "lib/base/slice.h"

#include "lib/base/order.h"

#include <glib.h>

int slice_compare(struct slice a, struct slice b)
{
    size_t shared = MIN(a.len, b.len);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : order_u64(a.len, b.len);
}

bool slice_find_among(struct slice slice, const char *const *names, unsigned *index)
{
    for (unsigned i = 0; names[i]; i++) {
        if (slice_equal(slice, slice_of_string(names[i]))) {
            *index = i;
            return true;
        }
    }
    return false;
}

struct slice slice_copy(struct slice slice)
{
    uint8_t *copy = g_malloc(slice.len + 1);
    *slice_put(copy, slice) = '\0';
    return slice_of(copy, slice.len);
}

void slice_free(struct slice *slice)
{
    g_free((void *)slice->data);
    *slice = (struct slice){0};
}

/* GLib takes NUL for an error, but it is a character like any other. */
bool slice_is_utf8(struct slice text)
{
    const char *at = text.len ? (const char *)text.data : "";
    const char *end = at + text.len;
    while (!g_utf8_validate_len(at, (size_t)(end - at), &at)) {
        if (*at++ != '\0')
            return false;
    }
    return true;
}
