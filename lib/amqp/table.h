/* table.h: AMQP field tables, with RabbitMQ's type letters, read in place from their wire bytes.
 * A table is a slice of entries, without the length before them. */
#pragma once

#include "lib/base/buffer.h"

/* Tables and arrays inside one another, counting the outermost. */
enum {
    AMQP_TABLE_MAX_DEPTH = 32
};

enum amqp_type {
    AMQP_BOOL = 't',
    AMQP_I8 = 'b',
    AMQP_U8 = 'B',
    AMQP_I16 = 's',
    AMQP_U16 = 'u',
    AMQP_I32 = 'I',
    AMQP_U32 = 'i',
    AMQP_I64 = 'l',
    AMQP_I64_ALIAS = 'L', /* the letter in the specification, which RabbitMQ also reads */
    AMQP_FLOAT = 'f',
    AMQP_DOUBLE = 'd',
    AMQP_DECIMAL = 'D',
    AMQP_TIME = 'T',
    AMQP_STRING = 'S',
    AMQP_BYTES = 'x',
    AMQP_ARRAY = 'A',
    AMQP_TABLE = 'F',
    AMQP_VOID = 'V',
};

struct amqp_value {
    enum amqp_type type;
    struct slice bytes; /* without the length, for the types that have one */
};

struct amqp_field {
    struct slice name;
    struct amqp_value value;
};

/* Reads a length and a table, and fails the reader if the table is malformed or too deep. */
struct slice amqp_read_table(struct reader *reader);
G_NO_INLINE bool amqp_table_is_valid(struct slice table);

/* Step through a reader_of() a table or an array. False at the end, or at malformed bytes. */
bool amqp_table_next(struct reader *table, struct amqp_field *field);
bool amqp_array_next(struct reader *array, struct amqp_value *value);

/* Each finds the first entry with this name. */
bool amqp_table_find(struct slice table, struct slice name, struct amqp_value *value);
/* Empty unless the entry has the given type. */
struct slice amqp_table_get(struct slice table, struct slice name, enum amqp_type type);
static inline struct slice amqp_table_get_string(struct slice table, const char *name)
{
    return amqp_table_get(table, slice_of_string(name), AMQP_STRING);
}
/* False unless the entry is a true boolean. */
bool amqp_table_get_bool(struct slice table, struct slice name);

/* False unless the value has one of the integer types. */
bool amqp_value_to_integer(struct amqp_value value, int64_t *integer);
/* False unless the value is a float or a double. */
bool amqp_value_to_real(struct amqp_value value, double *real);

/* Integers are equal whatever their widths; other values need the same type and bytes. */
bool amqp_value_equal(struct amqp_value a, struct amqp_value b);

/* RabbitMQ's name for the type in error texts, such as "longstr". */
const char *amqp_type_name(enum amqp_type type);

/* Each appends one entry to a table, or one element to an array, under construction. */
void amqp_array_put(struct buffer *array, struct amqp_value value);
void amqp_table_put(struct buffer *table, struct slice name, struct amqp_value value);
void amqp_table_put_string(struct buffer *table, const char *name, struct slice string);
void amqp_table_put_table(struct buffer *table, const char *name, struct slice entries);
void amqp_table_put_bool(struct buffer *table, const char *name, bool value);
void amqp_table_put_integer(struct buffer *table, const char *name, int64_t value);
/* As an integer type or a timestamp, which the value must fit. */
void amqp_table_put_number(struct buffer *table, const char *name, enum amqp_type type,
                           int64_t value);

/* Appends all entries but those in `names`, which end with NULL. */
void amqp_table_copy_except(struct buffer *out, struct slice table, const char *const *names);

/* Appends the entries in order of name, so that tables can be compared as bytes. */
void amqp_table_sort(struct buffer *out, struct slice table);
