/* listing.h: answers with a list of objects: filtered, sorted, paged and narrowed as the query's
 * `name`, `name_in`, `use_regex`, `sort`, `sort_reverse`, `page`, `page_size` and `columns` ask.
 *
 * It works in slices and writes a row only when the client is ready for it. The objects are a
 * snapshot, so their owner must report each one's end to snapshots_forget().
 *
 * With ROUTE_EVERYWHERE, each deputy filters and sorts its own rows, and sends those that could be
 * on the page, written out and with their keys. */
#pragma once

#include "broker/manage/shape.h"

struct listing_kind {
    const struct shape *shape;
    const char *order; /* fields to sort by, such as "vhost,name", which NULL also means */
    /* Unless NULL, what the handler adds are parents, and this adds the rows of one. */
    void (*expand)(struct call *call, void *parent, struct snapshot *rows);
    /* Unless NULL, it passes over the objects that are not this caller's, or not ready. */
    bool (*shows)(const struct row *row);
    void *context;
    /* Unless NULL, it is given several objects before any is read, so their cache misses overlap.
     */
    void (*prefetch)(const void *object);
    bool has_details; /* shows FIELD_DETAIL too */
};

/* Add the objects to the result before the handler returns. */
struct snapshot *listing_reply(struct call *call, const struct listing_kind *kind);

/* The same for an array of JSON objects, which it takes. */
void listing_reply_json(struct call *call, json_t *array, const char *order);

/* A whole list as part of a larger answer, whatever the query says. */
struct listing *listing_new(struct call *call, const struct listing_kind *kind,
                            const char *columns);
struct snapshot *listing_objects(struct listing *listing);
call_producer listing_produce;
void listing_free(struct listing *listing);
