/* shape.h: how an object appears in JSON, as a table of fields. The one table serves single
 * objects, lists, `columns` and `sort`, and only the fields that are asked for are computed. */
#pragma once

#include "broker/manage/call.h"

struct row {
    struct call *call;
    void *object;
    unsigned variant; /* the field's */
    void *context;    /* for a listing's `shows` */
};

enum field_flag {
    FIELD_STAT = 1 << 0,   /* left out by disable_stats=true */
    FIELD_TOTAL = 1 << 1,  /* but brought back by enable_queue_totals=true */
    FIELD_DETAIL = 1 << 2, /* left out of lists, unless `columns` names it */
    FIELD_POOLED = 1 << 3, /* a queue's: `json` gives this node's part, for shares_pool() */
};

/* It has one of the four getters. The first three allocate nothing, so they sort fastest. */
struct field {
    const char *name;
    struct slice (*text)(const struct row *row);
    int64_t (*count)(const struct row *row);
    bool (*flag)(const struct row *row);
    json_t *(*json)(const struct row *row); /* returns a reference, or NULL to leave it out */
    unsigned flags;
    unsigned variant; /* for a getter that serves several fields */
};

enum {
    SHAPE_MAX_TABLES = 4
};

struct shape {
    const struct field *fields[SHAPE_MAX_TABLES]; /* each ends with a field without a name */
    json_t *(*more)(const struct row *row);       /* returns a reference to further members */
    bool (*lacks_figures)(const struct row *row); /* so that FIELD_STAT is left out */
};

/* For objects that are JSON already. */
extern const struct shape json_shape;

/* Answers with the object, as the query's `columns` and `disable_stats` ask. */
void shape_reply(struct call *call, const struct shape *shape, void *object);

/* The same for a JSON object, which it takes. */
void shape_reply_json(struct call *call, json_t *object);

/* The object as a list would show it, to nest in another. Returns a reference. */
json_t *shape_to_json(struct call *call, const struct shape *shape, void *object);

/* NULL if only `more` could have a member of that name. */
const struct field *shape_find_field(const struct shape *shape, const char *name);

/* Returns a reference, or NULL if the object has no such field. */
json_t *field_to_json(const struct field *field, struct call *call, void *object);

/* A shape's fields, narrowed once to those that are wanted. */
struct view {
    const struct shape *shape;
    json_t *columns; /* a tree of the names that are wanted, or NULL for all */
    struct buffer fields;
};

/* `columns` is such as "name,message_stats.publish", or NULL. */
void view_init(struct view *view, const struct call *call, const struct shape *shape,
               const char *columns, bool has_details);
void view_free(struct view *view);
void view_put(const struct view *view, struct call *call, void *object, struct buffer *out);

/* This node's part in the pooled fields. Returns a reference, or NULL if it has none. */
json_t *view_pooled(const struct view *view, struct call *call, void *object);
