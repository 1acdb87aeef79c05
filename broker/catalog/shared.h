/* shared.h: what the files of a shared catalog have in common. */
#pragma once

#include "broker/catalog/internal.h"
#include "broker/catalog/sharing.h"

struct sharing {
    struct catalog *catalog;
    struct catalog_sharer *sharer;
    bool is_loaded, is_stopped;
    uint64_t revision, settled;

    /* A submission waits for a batch, is sent in one, and then waits for the other nodes. */
    struct submission_list waiting, sent, unsettled;
    GHashTable *held; /* from a hash of a name to how many that wait or are sent would change it */
    ev_timer expiry, courtesy;

    struct batch batch;
    uint64_t written_at[MOST_PROPOSALS]; /* when each record became as proposed, or 0 */
    uint64_t batch_revision;             /* once its run's record has been applied */
    bool batch_was_written;
    unsigned losses; /* the most that one of its changes has had */

    uint64_t won_ns; /* when a change of this node last went through */

    /* Of the update that is being applied. */
    struct buffer highest_ids;
    struct slice users;
    uint64_t users_revision, update_revision;
    unsigned rival_losses;     /* of another node's change, unless it has now won */
    struct record_name wanted; /* by that change */
};

/* shared_record.c */
struct record_name record_run_name(uint64_t id);
struct record_name record_binding_prefix(const struct destination *source);
uint64_t record_kind(struct slice record); /* 0 for a run's */
void record_write(const struct catalog *catalog, struct buffer *record,
                  const struct definition *definition);
/* Both go by the names in the record, and give NULL for what is missing. */
struct definition *record_find(const struct catalog *catalog, struct slice record);
size_t record_parents(const struct catalog *catalog, struct slice record,
                      struct definition *parents[3]);

/* shared_submit.c */
/* Makes the submissions that wait fresh again. */
void sharing_reconsider(struct sharing *sharing);
void sharing_release(struct sharing *sharing, struct submission *submission);
/* Answers once every node has the revision. */
void sharing_succeed(struct sharing *sharing, struct submission *submission, uint64_t revision);
/* Deals with a plan that refuses or changes nothing. */
void sharing_conclude(struct sharing *sharing, struct submission *submission, enum plan plan,
                      const struct amqp_refusal *refusal);

/* shared_batch.c */
void batch_end(struct sharing *sharing);
void batch_clear(struct sharing *sharing);
void batch_give_way(struct sharing *sharing, unsigned rival_losses);
