#include "broker/replica/marks.h"

static size_t mark_count(const struct buffer *marks)
{
    return BUFFER_COUNT(marks, struct mark);
}

struct mark *marks_open(struct buffer *marks, uint64_t origin, uint64_t boot)
{
    size_t index = 0;
    while (index < mark_count(marks) && BUFFER_ITEM(marks, struct mark, index)->origin != origin)
        index++;
    bool is_new = index == mark_count(marks);
    struct mark *mark =
        is_new ? BUFFER_PUSH(marks, struct mark) : BUFFER_ITEM(marks, struct mark, index);
    if (is_new || mark->boot != boot)
        *mark = (struct mark){.origin = origin, .boot = boot};
    return mark;
}

void marks_encode(struct buffer *out, const struct buffer *marks)
{
    buffer_append_u32(out, (uint32_t)buffer_len(marks));
    for (size_t i = 0; i < mark_count(marks); i++) {
        const struct mark *mark = BUFFER_ITEM(marks, struct mark, i);
        buffer_append_u64(out, mark->origin);
        buffer_append_u64(out, mark->boot);
        buffer_append_u64(out, mark->seen);
        buffer_append_u64(out, mark->last_refused);
    }
}

void marks_replace(struct buffer *marks, struct slice encoded)
{
    buffer_truncate(marks, 0);
    for (struct reader reader = reader_of(encoded); reader.rest.len >= sizeof(struct mark);) {
        struct mark *mark = BUFFER_PUSH(marks, struct mark);
        mark->origin = read_u64(&reader);
        mark->boot = read_u64(&reader);
        mark->seen = read_u64(&reader);
        mark->last_refused = read_u64(&reader);
    }
}

void marks_intersect(struct buffer *marks, struct slice encoded)
{
    struct buffer others = {0};
    marks_replace(&others, encoded);
    for (size_t i = 0; i < mark_count(marks); i++) {
        struct mark *mark = BUFFER_ITEM(marks, struct mark, i);
        const struct mark *other = marks_open(&others, mark->origin, mark->boot);
        if (other->seen < mark->seen)
            *mark = *other;
    }
    buffer_free(&others);
}
