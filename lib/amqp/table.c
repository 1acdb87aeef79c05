#include "lib/amqp/table.h"

enum {
    HAS_LENGTH = -1
};

static const struct {
    const char *name; /* NULL for a letter that is no type */
    int width;
} types[256] = {
    [AMQP_BOOL] = {"bool", 1},
    [AMQP_I8] = {"byte", 1},
    [AMQP_U8] = {"unsignedbyte", 1},
    [AMQP_I16] = {"short", 2},
    [AMQP_U16] = {"unsignedshort", 2},
    [AMQP_I32] = {"signedint", 4},
    [AMQP_U32] = {"unsignedint", 4},
    [AMQP_I64] = {"long", 8},
    [AMQP_I64_ALIAS] = {"long", 8},
    [AMQP_FLOAT] = {"float", 4},
    [AMQP_DOUBLE] = {"double", 8},
    [AMQP_DECIMAL] = {"decimal", 5},
    [AMQP_TIME] = {"timestamp", 8},
    [AMQP_STRING] = {"longstr", HAS_LENGTH},
    [AMQP_BYTES] = {"binary", HAS_LENGTH},
    [AMQP_ARRAY] = {"array", HAS_LENGTH},
    [AMQP_TABLE] = {"table", HAS_LENGTH},
    [AMQP_VOID] = {"void", 0},
};

const char *amqp_type_name(enum amqp_type type)
{
    return types[type].name;
}

static bool read_value(struct reader *reader, struct amqp_value *value)
{
    value->type = read_u8(reader);
    int width = types[value->type].width;
    value->bytes = width == HAS_LENGTH ? read_long_string(reader) : read_bytes(reader, width);
    if (!types[value->type].name)
        reader->failed = true;
    return !reader->failed;
}

bool amqp_array_next(struct reader *array, struct amqp_value *value)
{
    return array->rest.len > 0 && read_value(array, value);
}

bool amqp_table_next(struct reader *table, struct amqp_field *field)
{
    if (table->rest.len == 0)
        return false;
    field->name = read_short_string(table);
    return read_value(table, &field->value);
}

/* NOLINTNEXTLINE(misc-no-recursion): AMQP_TABLE_MAX_DEPTH bounds it */
static bool container_is_valid(struct amqp_value container, int depth)
{
    if (depth > AMQP_TABLE_MAX_DEPTH)
        return false;
    struct reader reader = reader_of(container.bytes);
    struct amqp_field field;
    while (container.type == AMQP_TABLE ? amqp_table_next(&reader, &field)
                                        : amqp_array_next(&reader, &field.value)) {
        bool nests = field.value.type == AMQP_TABLE || field.value.type == AMQP_ARRAY;
        if (nests && !container_is_valid(field.value, depth + 1))
            return false;
    }
    return reader_finished(&reader);
}

bool amqp_table_is_valid(struct slice table)
{
    return container_is_valid((struct amqp_value){AMQP_TABLE, table}, 1);
}

struct slice amqp_read_table(struct reader *reader)
{
    struct slice table = read_long_string(reader);
    if (!amqp_table_is_valid(table))
        reader->failed = true;
    return table;
}

bool amqp_table_find(struct slice table, struct slice name, struct amqp_value *value)
{
    struct reader reader = reader_of(table);
    struct amqp_field field;
    while (amqp_table_next(&reader, &field)) {
        if (slice_equal(field.name, name)) {
            *value = field.value;
            return true;
        }
    }
    return false;
}

struct slice amqp_table_get(struct slice table, struct slice name, enum amqp_type type)
{
    struct amqp_value value;
    bool found = amqp_table_find(table, name, &value) && value.type == type;
    return found ? value.bytes : (struct slice){0};
}

bool amqp_table_get_bool(struct slice table, struct slice name)
{
    struct slice value = amqp_table_get(table, name, AMQP_BOOL);
    return value.len > 0 && value.data[0] != 0;
}

bool amqp_value_to_integer(struct amqp_value value, int64_t *integer)
{
    struct reader reader = reader_of(value.bytes);
    switch (value.type) {
    case AMQP_I8:
        *integer = (int64_t)(int8_t)read_u8(&reader);
        return true;
    case AMQP_U8:
        *integer = read_u8(&reader);
        return true;
    case AMQP_I16:
        *integer = (int16_t)read_u16(&reader);
        return true;
    case AMQP_U16:
        *integer = read_u16(&reader);
        return true;
    case AMQP_I32:
        *integer = (int32_t)read_u32(&reader);
        return true;
    case AMQP_U32:
        *integer = read_u32(&reader);
        return true;
    case AMQP_I64:
    case AMQP_I64_ALIAS:
        *integer = (int64_t)read_u64(&reader);
        return true;
    default:
        return false;
    }
}

bool amqp_value_to_real(struct amqp_value value, double *real)
{
    if (value.type == AMQP_FLOAT) {
        uint32_t bits = load_u32(value.bytes.data);
        float narrow;
        memcpy(&narrow, &bits, sizeof(narrow));
        *real = narrow;
    } else if (value.type == AMQP_DOUBLE) {
        uint64_t bits = load_u64(value.bytes.data);
        memcpy(real, &bits, sizeof(*real));
    }
    return value.type == AMQP_FLOAT || value.type == AMQP_DOUBLE;
}

bool amqp_value_equal(struct amqp_value a, struct amqp_value b)
{
    int64_t left;
    int64_t right;
    if (amqp_value_to_integer(a, &left) && amqp_value_to_integer(b, &right))
        return left == right;
    return a.type == b.type && slice_equal(a.bytes, b.bytes);
}

void amqp_array_put(struct buffer *array, struct amqp_value value)
{
    buffer_append_u8(array, value.type);
    if (types[value.type].width == HAS_LENGTH)
        buffer_append_long_string(array, value.bytes);
    else
        buffer_append(array, value.bytes);
}

void amqp_table_put(struct buffer *table, struct slice name, struct amqp_value value)
{
    buffer_append_short_string(table, name);
    amqp_array_put(table, value);
}

void amqp_table_put_string(struct buffer *table, const char *name, struct slice string)
{
    amqp_table_put(table, slice_of_string(name), (struct amqp_value){AMQP_STRING, string});
}

void amqp_table_put_table(struct buffer *table, const char *name, struct slice entries)
{
    amqp_table_put(table, slice_of_string(name), (struct amqp_value){AMQP_TABLE, entries});
}

void amqp_table_put_number(struct buffer *table, const char *name, enum amqp_type type,
                           int64_t value)
{
    WR_ASSERT(types[type].width > 0);
    uint8_t bytes[sizeof(value)];
    const uint8_t *end = store_u64(bytes, (uint64_t)value);
    size_t width = (size_t)types[type].width;
    amqp_table_put(table, slice_of_string(name), (struct amqp_value){type, {end - width, width}});
}

void amqp_table_put_bool(struct buffer *table, const char *name, bool value)
{
    amqp_table_put_number(table, name, AMQP_BOOL, value);
}

void amqp_table_put_integer(struct buffer *table, const char *name, int64_t value)
{
    amqp_table_put_number(table, name, AMQP_I64, value);
}

void amqp_table_copy_except(struct buffer *out, struct slice table, const char *const *names)
{
    struct reader reader = reader_of(table);
    struct amqp_field field;
    while (amqp_table_next(&reader, &field)) {
        const char *const *name = names;
        while (*name && !slice_equal(field.name, slice_of_string(*name)))
            name++;
        if (!*name)
            amqp_table_put(out, field.name, field.value);
    }
}

static int compare_names(gconstpointer a, gconstpointer b)
{
    return slice_compare(((const struct amqp_field *)a)->name,
                         ((const struct amqp_field *)b)->name);
}

void amqp_table_sort(struct buffer *out, struct slice table)
{
    if (table.len == 0)
        return;
    g_autoptr(GArray) fields = g_array_new(FALSE, FALSE, sizeof(struct amqp_field));
    struct reader reader = reader_of(table);
    struct amqp_field field;
    while (amqp_table_next(&reader, &field))
        g_array_append_val(fields, field);
    g_array_sort(fields, compare_names);
    for (guint i = 0; i < fields->len; i++) {
        field = g_array_index(fields, struct amqp_field, i);
        amqp_table_put(out, field.name, field.value);
    }
}
