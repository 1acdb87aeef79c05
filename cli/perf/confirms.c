#include "cli/perf/confirms.h"

#include <inttypes.h>

void confirms_expect(struct confirms *confirms, size_t count)
{
    memset(buffer_extend(&confirms->waiting, count), 1, count);
    confirms->outstanding += count;
}

bool confirms_settle(struct confirms *confirms, uint64_t tag, bool multiple, struct error *error)
{
    struct buffer *waiting = &confirms->waiting;
    uint64_t published = confirms->settled_through + buffer_len(waiting);
    if (multiple && tag == 0)
        tag = published;
    else if (tag == 0 || tag > published)
        return error_set(error, "the broker confirmed tag %" PRIu64 ", which was never published",
                         tag);

    size_t end = tag - MIN(tag, confirms->settled_through);
    if (!multiple && (end == 0 || !*buffer_at(waiting, end - 1)))
        return error_set(error, "the broker confirmed tag %" PRIu64 " twice", tag);
    for (size_t i = multiple ? 0 : end - 1; i < end; i++) {
        confirms->outstanding -= *buffer_at(waiting, i);
        *buffer_at(waiting, i) = 0;
    }

    size_t settled = 0;
    while (settled < buffer_len(waiting) && !*buffer_at(waiting, settled))
        settled++;
    buffer_consume(waiting, settled);
    confirms->settled_through += settled;
    return true;
}

void confirms_free(struct confirms *confirms)
{
    buffer_free(&confirms->waiting);
}
