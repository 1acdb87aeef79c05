/* column.h: a value that a list is sorted or filtered by, and a key of bytes that sorts like it. */
#pragma once

#include "broker/manage/shape.h"

/* Such as "message_stats.publish", looked up once. */
struct column {
    GStrv names;
    const struct field *field; /* for the first name; NULL if it is among the shape's `more` */
};

void column_init(struct column *column, const struct shape *shape, const char *path);
void column_free(struct column *column);

/* Returns a reference, or NULL if the object has nothing there. */
json_t *column_value(const struct column *column, const struct shape *shape, const struct row *row);

/* Appends at least one byte. As in RabbitMQ, numbers come first and a missing value counts as 0. */
void column_put_key(const struct column *column, const struct shape *shape, const struct row *row,
                    struct buffer *key);
