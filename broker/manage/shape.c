#include "broker/manage/shape.h"

#include "broker/manage/shares.h"

enum {
    MAX_COLUMN_DEPTH = 8
};

struct chosen_field {
    const struct field *field;
    struct slice name;
    json_t *columns; /* within its value */
};

static json_t *itself(const struct row *row)
{
    return json_incref(row->object);
}

const struct shape json_shape = {.more = itself};

/* "a,b.c" becomes {"a": true, "b": {"c": true}}. */
static json_t *parse_columns(const char *text)
{
    json_t *tree = json_object();
    g_auto(GStrv) columns = g_strsplit(text, ",", -1);
    for (char **column = columns; *column; column++) {
        g_auto(GStrv) names = g_strsplit(*column, ".", MAX_COLUMN_DEPTH);
        json_t *branch = tree;
        for (char **name = names; *name && json_is_object(branch); name++) {
            if (!name[1] || !json_object_get(branch, *name))
                json_object_set_new(branch, *name, name[1] ? json_object() : json_true());
            branch = json_object_get(branch, *name);
        }
    }
    return tree;
}

static bool is_wanted(json_t *columns, const char *name)
{
    return !json_is_object(columns) || json_object_get(columns, name);
}

/* NOLINTBEGIN(misc-no-recursion): values are limited in depth. */
static void put_narrowed(struct buffer *out, json_t *value, json_t *columns);

static void put_members(struct buffer *out, json_t *object, json_t *columns)
{
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (object, key, member) {
        if (!is_wanted(columns, key))
            continue;
        json_put_key(out, slice_of_string(key));
        put_narrowed(out, member, json_object_get(columns, key));
    }
}

static void put_narrowed(struct buffer *out, json_t *value, json_t *columns)
{
    if (json_is_object(columns) && json_is_object(value)) {
        buffer_append_u8(out, '{');
        put_members(out, value, columns);
        buffer_append_u8(out, '}');
    } else if (json_is_object(columns) && json_is_array(value)) {
        buffer_append_u8(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i)
                buffer_append_u8(out, ',');
            put_narrowed(out, json_array_get(value, i), columns);
        }
        buffer_append_u8(out, ']');
    } else {
        json_put(out, value);
    }
}
/* NOLINTEND(misc-no-recursion) */

#define FOR_EACH_FIELD(field, shape)                                                               \
    for (size_t table = 0; table < SHAPE_MAX_TABLES && (shape)->fields[table]; table++)            \
        for (const struct field *(field) = (shape)->fields[table]; (field)->name; (field)++)

const struct field *shape_find_field(const struct shape *shape, const char *name)
{
    FOR_EACH_FIELD (field, shape) {
        if (g_str_equal(field->name, name))
            return field;
    }
    return NULL;
}

static json_t *get_json(const struct field *field, const struct row *row)
{
    json_t *own = field->json(row);
    return field->flags & FIELD_POOLED
               ? shares_pool(shares_first(row->call, SUBJECT_QUEUE, row->object), field->name, own)
               : own;
}

json_t *field_to_json(const struct field *field, struct call *call, void *object)
{
    const struct row row = {call, object, .variant = field->variant};
    if (field->text)
        return json_from_bytes(field->text(&row));
    if (field->count)
        return json_integer(field->count(&row));
    return field->flag ? json_boolean(field->flag(&row)) : get_json(field, &row);
}

void view_init(struct view *view, const struct call *call, const struct shape *shape,
               const char *columns, bool has_details)
{
    *view = (struct view){.shape = shape, .columns = columns ? parse_columns(columns) : NULL};
    bool has_stats = !call_query_is_true(call, "disable_stats");
    bool has_totals = has_stats || call_query_is_true(call, "enable_queue_totals");
    FOR_EACH_FIELD (field, shape) {
        if (!is_wanted(view->columns, field->name) ||
            (field->flags & FIELD_DETAIL && !has_details && !columns) ||
            (field->flags & FIELD_STAT && !(field->flags & FIELD_TOTAL ? has_totals : has_stats)))
            continue;
        *BUFFER_PUSH(&view->fields, struct chosen_field) = (struct chosen_field){
            field, slice_of_string(field->name), json_object_get(view->columns, field->name)};
    }
}

void view_free(struct view *view)
{
    json_decref(view->columns);
    buffer_free(&view->fields);
}

static void put_field(const struct chosen_field *chosen, const struct row *row, struct buffer *out)
{
    const struct field *field = chosen->field;
    json_auto_t *value = field->json ? get_json(field, row) : NULL;
    if (field->json && !value)
        return;
    json_put_key(out, chosen->name);
    if (field->text)
        json_put_bytes(out, field->text(row));
    else if (field->count)
        json_put_integer(out, field->count(row));
    else if (field->flag)
        json_put(out, json_boolean(field->flag(row)));
    else
        put_narrowed(out, value, chosen->columns);
}

void view_put(const struct view *view, struct call *call, void *object, struct buffer *out)
{
    const struct row whole = {.call = call, .object = object};
    bool lacks_figures = view->shape->lacks_figures && view->shape->lacks_figures(&whole);
    buffer_append_u8(out, '{');
    for (size_t i = 0; i < BUFFER_COUNT(&view->fields, struct chosen_field); i++) {
        const struct chosen_field *chosen = BUFFER_ITEM(&view->fields, struct chosen_field, i);
        if (lacks_figures && chosen->field->flags & FIELD_STAT)
            continue;
        put_field(chosen, &(struct row){call, object, .variant = chosen->field->variant}, out);
    }
    if (view->shape->more) {
        json_auto_t *more = view->shape->more(&whole);
        put_members(out, more, view->columns);
    }
    buffer_append_u8(out, '}');
}

json_t *view_pooled(const struct view *view, struct call *call, void *object)
{
    json_t *pooled = NULL;
    for (size_t i = 0; i < BUFFER_COUNT(&view->fields, struct chosen_field); i++) {
        const struct field *field = BUFFER_ITEM(&view->fields, struct chosen_field, i)->field;
        json_auto_t *value =
            field->flags & FIELD_POOLED ? field_to_json(field, call, object) : NULL;
        if (!value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)))
            continue;
        pooled = pooled ? pooled : json_object();
        json_object_set(pooled, field->name, value);
    }
    return pooled;
}

void shape_reply(struct call *call, const struct shape *shape, void *object)
{
    struct view view;
    struct buffer body = {0};
    view_init(&view, call, shape, (const char *)call_query(call, "columns").data, true);
    view_put(&view, call, object, &body);
    view_free(&view);
    call_reply_buffer(call, JSON_TYPE, &body);
}

void shape_reply_json(struct call *call, json_t *object)
{
    shape_reply(call, &json_shape, object);
    json_decref(object);
}

json_t *shape_to_json(struct call *call, const struct shape *shape, void *object)
{
    json_t *json = json_object();
    FOR_EACH_FIELD (field, shape) {
        if (!(field->flags & FIELD_DETAIL))
            json_object_set_new(json, field->name, field_to_json(field, call, object));
    }
    if (shape->more)
        json_object_update_new(json, shape->more(&(struct row){.call = call, .object = object}));
    return json;
}
