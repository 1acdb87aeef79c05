#include "broker/manage/column.h"

enum {
    MAX_TEXT_BYTES = 300 /* more than any name; the rest of a longer text does not count */
};

enum rank {
    RANK_NUMBER = 1,
    RANK_FALSE,
    RANK_NULL,
    RANK_TRUE,
    RANK_NESTED,
    RANK_TEXT,
};

void column_init(struct column *column, const struct shape *shape, const char *path)
{
    column->names = g_strsplit(path, ".", JSON_MAX_DEPTH);
    column->field = shape_find_field(shape, column->names[0]);
}

void column_free(struct column *column)
{
    g_strfreev(column->names);
}

json_t *column_value(const struct column *column, const struct shape *shape, const struct row *row)
{
    json_auto_t *whole = NULL;
    if (column->field)
        whole = field_to_json(column->field, row->call, row->object);
    else if (shape->more)
        whole = shape->more(row);
    json_t *value = whole;
    for (char **name = column->names + (column->field ? 1 : 0); *name; name++)
        value = json_object_get(value, *name);
    return json_incref(value);
}

static void put_text(struct buffer *key, struct slice text)
{
    text.len = MIN(text.len, MAX_TEXT_BYTES);
    store_u8(slice_put(store_u8(buffer_extend(key, text.len + 2), RANK_TEXT), text), 0);
}

/* The bits of a double sort like its value once the sign is flipped, or all if it is negative. */
static void put_number(struct buffer *key, double value)
{
    const union {
        double real;
        uint64_t bits;
    } number = {value};
    buffer_append_u8(key, RANK_NUMBER);
    buffer_append_u64(key, value < 0 ? ~number.bits : number.bits | (uint64_t)1 << 63);
}

static void put_json(struct buffer *key, const json_t *value)
{
    if (!value || json_is_number(value))
        put_number(key, json_number_value(value));
    else if (json_is_string(value))
        put_text(key, json_slice(value));
    else if (json_is_boolean(value))
        buffer_append_u8(key, json_is_true(value) ? RANK_TRUE : RANK_FALSE);
    else
        buffer_append_u8(key, json_is_null(value) ? RANK_NULL : RANK_NESTED);
}

void column_put_key(const struct column *column, const struct shape *shape, const struct row *row,
                    struct buffer *key)
{
    const struct field *field = column->names[1] ? NULL : column->field;
    if (field && field->text) {
        put_text(key,
                 field->text(&(struct row){row->call, row->object, .variant = field->variant}));
    } else if (field && field->count) {
        put_number(key, (double)field->count(
                            &(struct row){row->call, row->object, .variant = field->variant}));
    } else {
        json_auto_t *value = column_value(column, shape, row);
        put_json(key, value);
    }
}
