/* sharing.h: a catalog that is shared by a cluster, as a set of records that every node applies in
 * the same order.
 *
 * A change is planned on the node where it is submitted, and proposed as a write of one record, on
 * condition that neither that record nor its parents' have changed. It takes effect when the record
 * comes back, like any other node's. A proposal that loses is planned again.
 *
 * A record is named after what it defines, so rival declarations meet. Deleting a definition
 * deletes one record, however much belongs to it: the others no longer fit their parents' ids,
 * count for nothing, and can be cleared away at leisure. */
#pragma once

#include "broker/catalog/catalog.h"

enum {
    MOST_PROPOSALS = 118
};

struct record_name {
    char text[52]; /* in order of name, parents come first */
};

struct proposal {
    struct record_name name;
    struct slice value;            /* empty deletes the record */
    struct record_name parents[3]; /* the unused ones are empty */
    struct record_name unused; /* unless empty, no record with this prefix may have been written */
};

/* It is written in one revision, along with the record of this run of the node, and on condition
 * that this record has not changed. So if the outcome is in doubt, writing `retraction` there on
 * the same condition settles it. Either way, the batch ends when that record is applied. */
struct batch {
    struct record_name run;
    struct slice announcement, retraction;
    struct proposal proposals[MOST_PROPOSALS];
    size_t count;
};

struct catalog_sharer {
    unsigned change_timeout_ms;
    /* There may be something for catalog_propose(), which is not to be called from here. */
    void (*wake)(struct catalog_sharer *sharer);
    /* Why a change has waited so long. */
    const char *(*explain)(struct catalog_sharer *sharer);
};

/* It starts empty, and borrows the sharer. */
struct catalog *catalog_new_shared(const struct catalog_options *options,
                                   struct catalog_sharer *sharer);

/* Refuses what waits, and whatever would have to from now on. */
void catalog_stop_sharing(struct catalog *catalog);

/* Plans the changes that wait, unless a batch is out already. Call it only between updates. */
void catalog_propose(struct catalog *catalog);

/* Borrows the batch that is out, or returns NULL. */
const struct batch *catalog_batch(const struct catalog *catalog);

/* An update is the records of one revision in their order, or all that differ in order of name, and
 * then its end. An empty value is a deletion. False if the record counts for nothing. */
bool catalog_apply(struct catalog *catalog, struct slice name, struct slice value,
                   struct slice previous_value, uint64_t revision);
void catalog_end_update(struct catalog *catalog);

/* Every node has applied this revision, so changes up to it can be answered. */
void catalog_settle(struct catalog *catalog, uint64_t revision);

struct record_name catalog_record_name(const struct definition *definition);

/* Whether what it belonged to has been deleted. */
bool catalog_record_is_orphan(const struct catalog *catalog, struct slice value);

/* Empty unless the record is of something durable that has a home. */
struct slice catalog_record_home(struct slice value, uint64_t *id);

/* Gives the records that make a shared catalog equal to this standalone one, choosing homes. */
typedef void export_visitor(void *context, struct slice name, struct slice value);
void catalog_export_records(struct catalog *catalog, export_visitor *visit, void *context);

/* Whether it holds no more than a new catalog is seeded with. Call it while the seed is valid. */
bool catalog_is_pristine(const struct catalog *catalog);
