/* rows.h: takes a JSON array of objects in pieces, and hands on each object once it is whole. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <jansson.h>

/* Borrows row. */
typedef void row_visitor(void *context, json_t *row);

/* Set the first two and zero the rest. */
struct rows {
    row_visitor *visit;
    void *context;

    struct buffer row;
    unsigned depth;
    bool is_in_string, is_escaped, is_complete;
};

/* An http_sink whose context is a struct rows. */
bool rows_feed(void *context, struct slice bytes, struct error *error);

/* Frees what it holds. True if the array has ended. */
bool rows_finish(struct rows *rows);
