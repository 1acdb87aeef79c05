/* ledger_internal.h: what the ledger's own files share.
 *
 * Under the prefix, "cluster" says whose keys these are, and "keys/<family>/<name>" are the rest.
 * Every transaction also writes its member's witness key, and names that member in the head key. So
 * the latest write that a node has seen can be looked for: etcd still has that history exactly if
 * the writer's witness is at least as new. Every transaction makes that a condition. */
#pragma once

#include "broker/catalog/database.h"
#include "broker/catalog/sharing.h"
#include "broker/cluster/ledger.h"

/* A revision of the ledger is a generation, which each reseeding advances, and one of etcd's. */
enum {
    GENERATION_SHIFT = 40,
    FAMILY_HEAD = 'h',
    FAMILY_WITNESS = 'w',
    FAMILY_COUNT = 'z' - 'a' + 1,
};

static inline uint64_t revision_in(uint64_t generation, uint64_t of_etcd)
{
    return of_etcd ? generation << GENERATION_SHIFT | of_etcd : 0;
}

static inline uint64_t revision_of_etcd(uint64_t revision)
{
    return revision & (((uint64_t)1 << GENERATION_SHIFT) - 1);
}

struct anchor {
    uint64_t member, revision;
};

/* What the "cluster" key says. */
struct charter {
    uint64_t format;
    uint64_t id; /* the founding member's; 0 if the key is absent */
    uint64_t generation;
    bool is_being_seeded;
    uint64_t revision; /* etcd's, of the key */
};

struct ledger {
    struct loop *loop;
    struct ledger_options options; /* only its numbers and functions stay valid */
    struct etcd *etcd;
    char *prefix;
    TAILQ_HEAD(, ledger_observer) observers;
    struct task announce, settle;
    enum ledger_state state;
    struct error reason;
    struct error write_failure; /* empty if the last write was answered */
    bool is_stopped;

    /* What the node remembers. */
    uint64_t cluster_id, generation;
    struct anchor anchor;
    bool has_copy;

    GHashTable *families[FAMILY_COUNT];
    struct buffer tombstones;
    uint64_t applied, settled, current_as_of_ns, listing;

    struct catalog *catalog;
    struct ledger_sync *sync;
    struct ledger_swaps *swaps;
    struct ledger_definitions *definitions;
    struct ledger_upkeep *upkeep;
    struct ledger_copy *copy;
    struct ledger_seed *seed; /* before the node has joined, and while it reseeds */
};

/* ledger.c */
void ledger_set_state(struct ledger *ledger, enum ledger_state state, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void ledger_announce(struct ledger *ledger);

/* ledger_keys.c: etcd's keys. Each key is the caller's to free. */
struct key {
    char *text;
    struct slice slice;
};
void key_clear(struct key *key);
#define AUTO_KEY __attribute__((cleanup(key_clear))) struct key
struct key key_of(const struct ledger *ledger, int family, struct slice name);
struct key key_of_charter(const struct ledger *ledger);
struct key key_of_all(const struct ledger *ledger); /* the prefix of every family's */
struct key key_of_witness(const struct ledger *ledger, uint64_t member, uint64_t generation);
/* Returns the family, or 0 if it is not a family's key. */
int key_parse(const struct ledger *ledger, struct slice key, struct slice *name);
bool key_is_charter(const struct ledger *ledger, struct slice key);
struct charter charter_read(const struct etcd_pair *pair);
void charter_put(const struct ledger *ledger, struct etcd_transaction *transaction,
                 const struct charter *charter);
/* These two add WITNESS_OPERATIONS operations; the second also the condition on the anchor. */
enum {
    WITNESS_OPERATIONS = 2,
    LEDGER_FORMAT = 1,
};
void ledger_sign(const struct ledger *ledger, struct etcd_transaction *transaction,
                 uint64_t generation);
void ledger_begin_write(const struct ledger *ledger, struct etcd_transaction *transaction);
void ledger_require_unchanged(const struct ledger *ledger, struct etcd_transaction *transaction,
                              int family, struct slice name);

/* ledger_view.c */
void ledger_view_init(struct ledger *ledger);
void ledger_view_free(struct ledger *ledger);
/* From the copy, before anything else. */
void view_load(struct ledger *ledger, int family, struct slice name, struct slice value,
               uint64_t revision);
/* Does nothing if the view knows better. An empty value says the key was absent at the revision. */
void view_update(struct ledger *ledger, int family, struct slice name, struct slice value,
                 uint64_t revision);
/* After a listing, deletes what it lacked. */
void view_drop_unlisted(struct ledger *ledger, uint64_t revision);
void view_end_update(struct ledger *ledger, uint64_t revision);

/* ledger_sync.c: checks etcd, and keeps the view up to date */
void sync_start(struct ledger *ledger);
void sync_stop(struct ledger *ledger);
void sync_check_now(struct ledger *ledger);
bool sync_may_write(const struct ledger *ledger);
/* False while the view is part of the way through a listing. */
bool sync_is_consistent(const struct ledger *ledger);
/* Takes note of the reply to a write of this generation. False unless its conditions held. */
bool sync_note_write(struct ledger *ledger, const struct etcd_reply *reply, uint64_t generation);
const struct charter *sync_charter(const struct ledger *ledger); /* as last seen */

/* ledger_swaps.c */
void swaps_start(struct ledger *ledger);
void swaps_stop(struct ledger *ledger);
void swaps_resume(struct ledger *ledger);

/* ledger_definitions.c: writes the catalog's batches */
void definitions_start(struct ledger *ledger);
void definitions_stop(struct ledger *ledger);
void definitions_resume(struct ledger *ledger);

/* ledger_upkeep.c: clears away orphans and history */
void upkeep_start(struct ledger *ledger);
void upkeep_stop(struct ledger *ledger);
void upkeep_suspect(struct ledger *ledger, int family, struct slice name);

/* ledger_copy.c: the memory and the copy on disk */
bool copy_open(struct ledger *ledger, const char *data_dir, struct error *error);
void copy_note(struct ledger *ledger, int family, struct slice name);
void copy_save_soon(struct ledger *ledger);
void copy_stop(struct ledger *ledger);
void copy_close(struct ledger *ledger);
const char *copy_standalone_catalog(const struct ledger *ledger);

/* ledger_seed.c: writes a whole cluster to etcd */
bool seed_prepare(struct ledger *ledger, struct error *error);
bool seed_brings_definitions(const struct ledger *ledger);
bool seed_is_running(const struct ledger *ledger);
void seed_found_cluster(struct ledger *ledger);
void seed_free(struct ledger *ledger);
