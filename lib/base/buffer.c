#include "lib/base/buffer.h"

enum {
    SMALLEST_CAPACITY = 64
};

void buffer_free(struct buffer *buffer)
{
    g_free(buffer->memory);
    *buffer = (struct buffer){0};
}

void buffer_make_room(struct buffer *buffer, size_t len)
{
    size_t held = buffer_len(buffer);
    /* Moving no more than has been consumed keeps appends amortised constant. */
    if (buffer->memory && buffer->start >= held) {
        memmove(buffer->memory, buffer_at(buffer, 0), held);
        buffer->start = 0;
        buffer->end = held;
        if (buffer->capacity - held >= len)
            return;
    }
    /* Or the few bytes that follow a huge append would have it all moved again. */
    size_t slack = SMALLEST_CAPACITY + len / 16;
    buffer->capacity = MAX(buffer->capacity * 2, buffer->end + len + slack);
    buffer->memory = g_realloc(buffer->memory, buffer->capacity);
}
