/* sorter.h: sorts objects by keys of bytes, a little at a time, and no more than one page needs.
 * It never looks at an object. A zeroed sorter is empty. */
#pragma once

#include "lib/base/buffer.h"

struct sorter {
    struct buffer keys; /* append the next object's key here */
    struct buffer items, ranges;
    size_t key_start;
    size_t first, end; /* the positions that are wanted */
    bool is_reversed;
};

/* Gives the object what has been appended to `keys` since the last one. */
void sorter_add(struct sorter *sorter, void *object);
size_t sorter_count(const struct sorter *sorter);

/* Once all are added. */
void sorter_start(struct sorter *sorter, size_t first, size_t end, bool is_reversed);

/* Works for some microseconds. True once the wanted positions hold the right objects. */
bool sorter_step(struct sorter *sorter);

void *sorter_object(const struct sorter *sorter, size_t position);
void sorter_free(struct sorter *sorter);
