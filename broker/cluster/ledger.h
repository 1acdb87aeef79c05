/* ledger.h: this node's view of the cluster's keys in etcd, and the catalog that is made of them.
 *
 * The view follows etcd in order of revision. The node remembers which cluster it belongs to and
 * how far it has read; an etcd that contradicts either is neither believed nor written to.
 * Revisions here never go back, not even when etcd is reseeded. Runs on the loop, and no function
 * but ledger_stop() calls back before it returns. */
#pragma once

#include "broker/catalog/catalog.h"
#include "lib/etcd/etcd.h"

struct ledger;

enum {
    LEDGER_LONGEST_NAME = 200
};

/* A key is a family and a name, which is text. The values are stored; 'h' and 'w' are taken. */
enum ledger_family {
    LEDGER_DEFINITIONS = 'd',
    LEDGER_MEMBERS = 'm',
    LEDGER_PLACEMENTS = 'q', /* one goes when its queue has been deleted */
};

/* It borrows the workers and the loop, and what the catalog does; the rest only while it opens. */
struct ledger_options {
    struct etcd_options etcd;
    const char *prefix; /* of every key, such as "/warren/default/" */
    const char *data_dir;
    uint64_t member;
    bool keeps_copy;   /* a disc node */
    bool is_applicant; /* nothing of the cluster reaches its disk before ledger_admit() */
    struct catalog_options catalog;

    /* replication_home_alone() and replication_advance_placement() */
    void (*home_alone)(uint64_t member, struct buffer *home);
    void (*advance_placement)(struct slice placement, struct buffer *advanced);

    unsigned change_timeout_ms, history_ms; /* 0 for the defaults */
};

/* Blocks for the disk, but not for etcd. A node that has never been a member brings along the
 * catalog in <data_dir>/catalog: it founds the cluster with it if etcd is empty. */
struct ledger *ledger_open(const struct ledger_options *options, struct error *error);

/* Reads what ledger_open() would, logs any damage, and changes nothing. */
bool ledger_check_copy(const char *data_dir, struct error *error);

void ledger_admit(struct ledger *ledger);

/* Refuses the changes that still wait and ends all calls, unheard. Run the loop until the workers
 * are idle, and then free it, which frees the catalog. */
void ledger_stop(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

enum ledger_state {
    LEDGER_DOWN,         /* etcd does not answer, or is still being read or seeded */
    LEDGER_UP,           /* from the first time, the view and the catalog can be used */
    LEDGER_CONTRADICTED, /* counts as down, until etcd is repaired or reseeded */
    LEDGER_REFUSED,      /* this node can never join: give up starting */
};
enum ledger_state ledger_state(const struct ledger *ledger);

/* Why it is not up, for an operator. The ledger logs each change of state itself. */
const char *ledger_reason(const struct ledger *ledger);

/* 0 until this node has joined. */
uint64_t ledger_cluster_id(const struct ledger *ledger);

struct catalog *ledger_catalog(const struct ledger *ledger);

struct ledger_record {
    struct slice name, value;
    uint64_t revision; /* 0, with an empty value, if the key is absent */
};

/* Any of the callbacks may be NULL. */
struct ledger_observer {
    enum ledger_family family;
    /* A key of the family has been written or deleted, as the watch or a swap's reply tells. */
    void (*changed)(struct ledger_observer *observer, const struct ledger_record *record,
                    struct slice previous_value);
    /* The state, the reason, or one of the three figures below is new. At most once a turn. */
    void (*progressed)(struct ledger_observer *observer);
    TAILQ_ENTRY(ledger_observer) link;
};
void ledger_observe(struct ledger *ledger, struct ledger_observer *observer);
void ledger_stop_observing(struct ledger *ledger, struct ledger_observer *observer);

/* The view and the catalog hold every change up to this revision. */
uint64_t ledger_applied(const struct ledger *ledger);

/* The highest that this node has ever seen, which tells the best node to reseed from. */
uint64_t ledger_remembered(const struct ledger *ledger);

/* The latest applied revision that changed a definition. */
uint64_t ledger_definitions_revision(const struct ledger *ledger);

/* Every change that etcd had made by this time of clock_monotonic_ns() has been applied; 0 at
 * first. The ledger asks four times a second, so a lease from etcd can be counted from here. */
uint64_t ledger_current_as_of_ns(const struct ledger *ledger);

/* Says that every other member has applied this revision, or has had its lease waited out. Changes
 * to definitions are answered only then. Lower revisions than before are ignored. */
void ledger_settle(struct ledger *ledger, uint64_t revision);

/* Both borrow from the view for this turn. The visitor may swap. */
struct ledger_record ledger_read(const struct ledger *ledger, enum ledger_family family,
                                 struct slice name);
typedef void ledger_visitor(void *context, const struct ledger_record *record);
void ledger_each(const struct ledger *ledger, enum ledger_family family, ledger_visitor *visit,
                 void *context);

enum swap_outcome {
    SWAP_WON,
    SWAP_LOST,    /* the key had another revision */
    SWAP_UNKNOWN, /* etcd is down or slow: it may have landed, or may yet */
};

struct ledger_swap {
    enum ledger_family family;
    struct slice name;
    uint64_t revision;
    struct slice value;       /* empty deletes the key */
    uint64_t family_revision; /* unless 0, it also loses to any later write in the family */
    /* May be NULL. By now the view holds whatever the reply told. */
    void (*ended)(void *context, struct slice name, enum swap_outcome outcome);
    void *context;
};

/* Copies the swap, and writes the value if the key's revision is still the given one. Swaps leave
 * in order, at the end of the turn, many to a transaction. While etcd is down one ends as unknown
 * after a short wait, so it can be repeated at once. */
void ledger_swap(struct ledger *ledger, const struct ledger_swap *swap);

/* The name of a queue's placement or of a member's record, and back; 0 if it is no such name. */
struct id_name {
    char text[17];
};
struct id_name ledger_name_of_id(uint64_t id);
uint64_t ledger_id_of_name(struct slice name);

/* failure is NULL on success. */
typedef void ledger_reseeded(void *context, const char *failure);

/* Replaces the cluster's keys in a contradicting etcd with this disc node's copy. It refuses at
 * once if that cannot or need not be done, or if etcd holds another cluster, unless `forces`. */
bool ledger_reseed(struct ledger *ledger, bool forces, ledger_reseeded *done, void *context,
                   struct error *error);
