/* catalog.h: the definitions, and the only way to change them.
 *
 * A change to a durable definition takes effect once it is on disk; changes that arrive meanwhile
 * share the next transaction. Other changes, and those that change nothing, wait for no disk. Runs
 * on the loop. In a cluster, sharing.h takes the place of the disk. */
#pragma once

#include "broker/catalog/change.h"
#include "broker/catalog/definitions.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/worker.h"

struct catalog;

/* It borrows all of these; the seed only while it opens. */
struct catalog_options {
    struct loop *loop;
    struct worker *worker;
    const char *default_vhost;
    struct slice cluster_name; /* until a global parameter gives another */
    enum queue_type default_queue_type;
    enum password_algorithm password_algorithm;
    uint64_t most_vhosts;

    /* NULL, or a list of the entries for a new vhost. Each has a pattern "vhosts", a "kind" of
     * limits, operator_policy, user or permission, a "name" and a "document". */
    const json_t *vhost_defaults;

    /* Unless `user` is NULL, a new catalog starts with it, and with the default vhost. */
    struct {
        const char *user, *password;
        const char *tags; /* with commas between */
        const char *permitted[PERMISSION_KINDS];
    } seed;
};

/* Blocks. The caller makes sure that no other process uses the directory. */
struct catalog *catalog_open(const char *directory, const struct catalog_options *options,
                             struct error *error);

/* Loads it only to be looked at, and changes no file. */
struct catalog *catalog_inspect(const char *directory, const struct catalog_options *options,
                                struct error *error);

/* Run the loop until it is idle first. Observers are not told. */
void catalog_free(struct catalog *catalog);

/* Any of the callbacks may be NULL. What they submit is planned after they have returned. */
struct catalog_observer {
    void (*added)(struct catalog_observer *observer, struct definition *definition);
    /* An entry has a new value, or a queue or exchange new policies. */
    void (*changed)(struct catalog_observer *observer, struct definition *definition);
    /* It is about to be freed. Whatever belonged to it has been removed before. */
    void (*removed)(struct catalog_observer *observer, struct definition *definition);
    /* It has been deleted, and is no longer found. Emptying it may take some turns more. */
    void (*vhost_closed)(struct catalog_observer *observer, struct vhost *vhost);
    /* It is about to be freed without having been added, since it could not be stored. */
    void (*discarded)(struct catalog_observer *observer, struct definition *definition);
    /* Every queue and exchange of the vhost now obeys its latest policies. */
    void (*policies_applied)(struct catalog_observer *observer, struct vhost *vhost);
    TAILQ_ENTRY(catalog_observer) link;
};

/* Observers hear of each change from now on, in the order in which they began. */
void catalog_observe(struct catalog *catalog, struct catalog_observer *observer);
void catalog_stop_observing(struct catalog *catalog, struct catalog_observer *observer);

/* For an observer: the user who asked for the change. Empty if it was the broker or its operator.
 */
struct slice catalog_acting_user(const struct catalog *catalog);

/* For an observer: the change was made through another node of the cluster. */
bool catalog_is_echoing(const struct catalog *catalog);

/* Visits every exchange and queue, and then every binding. */
typedef void definition_visitor(struct catalog_observer *context, struct definition *definition);
void catalog_each(struct catalog *catalog, definition_visitor *visit,
                  struct catalog_observer *context);

/* Appends the home of a queue or delayed-message exchange that this node is about to create. Its
 * policies are known. The creation may yet lose to another node's, and be planned again. */
typedef void home_chooser(void *context, const struct destination *destination,
                          struct buffer *home);

/* Without a chooser, homes are empty. */
void catalog_choose_homes(struct catalog *catalog, home_chooser *choose, void *context);

/* Embedded in whoever waits for a change. */
struct change_waiter {
    /* refusal is NULL on success, and `declared` then borrows what a declaration named. */
    void (*done)(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                 struct destination *declared);
    bool existed; /* set for done(): what the change names was there before it */
    struct submission *submission;
};

/* Copies the change. The waiter, which may be NULL, can be called before this returns. */
void catalog_submit(struct catalog *catalog, const struct change *change,
                    struct change_waiter *waiter);

/* The waiter will not be called; its change may still happen. Does nothing if it is not waiting. */
void catalog_abandon(struct change_waiter *waiter);

/* Submits the deletion of this very queue or exchange. */
void catalog_submit_deletion(struct catalog *catalog, const struct destination *destination);

/* Deletes the exclusive queues of a connection that has ended. */
void catalog_release_connection(struct catalog *catalog, uint64_t connection);

/* An entry is found from when its creation is on disk until its deletion is. */
struct entry *catalog_find_entry(const struct catalog *catalog, const struct entry_key *key);
struct vhost *catalog_find_vhost(const struct catalog *catalog, struct slice name);
struct user *catalog_find_user(const struct catalog *catalog, struct slice name);

/* Entries of one kind are in order of vhost, scope and name. The first is that of the given vhost,
 * or of any if the name is empty. A walk that keeps only the last key can be resumed, whatever has
 * been deleted meanwhile. Both return NULL at the end of the kind. */
struct entry *catalog_first_entry(const struct catalog *catalog, enum definition_kind kind,
                                  struct slice vhost);
struct entry *catalog_next_entry(const struct catalog *catalog, const struct entry_key *after);

/* Appends a pointer to each of them at once, which is much faster than a walk. */
void catalog_collect_entries(const struct catalog *catalog, enum definition_kind kind,
                             struct slice vhost, struct buffer *entries);

/* Declares `each`, and runs it over one kind in one vhost, or in all if the name is empty. */
#define CATALOG_EACH_ENTRY(each, catalog, kind, vhost_name)                                        \
    for (struct entry * (each) = catalog_first_entry(catalog, kind, vhost_name);                   \
         (each) && ((vhost_name).len == 0 || slice_equal((each)->key.vhost, vhost_name));          \
         (each) = catalog_next_entry(catalog, &(each)->key))

/* NULL unless the user exists and the password is right. */
struct user *catalog_authenticate(const struct catalog *catalog, struct slice name,
                                  struct slice password);

/* The type of a queue that is declared there without one. */
enum queue_type catalog_default_queue_type(const struct catalog *catalog,
                                           const struct vhost *vhost);

struct catalog_counts {
    uint64_t queues_declared, queues_created, queues_deleted; /* since it was opened */
};
const struct catalog_counts *catalog_get_counts(const struct catalog *catalog);

/* An id that no definition has had or will have. */
uint64_t catalog_new_id(struct catalog *catalog);

/* Tells the definitions that exist now from those that come later. */
struct catalog_moment {
    uint64_t id, revision;
};
struct catalog_moment catalog_now(struct catalog *catalog);
bool definition_is_later(const struct definition *definition, const struct catalog_moment *moment);

/* In a cluster, the revision of the latest change; otherwise 0. */
uint64_t catalog_revision(const struct catalog *catalog);

/* A queue or exchange, other than a built-in one. */
struct destination *catalog_find_by_id(const struct catalog *catalog, uint64_t id);

/* Its kind, name and vhost, to g_free(); NULL if there is no such one, or no catalog. */
char *catalog_describe_id(const struct catalog *catalog, uint64_t id);

/* True only if this very catalog once stored the id and has since deleted it. A new or restored
 * catalog proves nothing about data that it never knew. */
bool catalog_proves_deleted(const struct catalog *catalog, uint64_t id);

/* A prefix of at most 40 bytes, followed by 22 random characters. */
struct generated_name {
    char text[64];
};
struct generated_name generate_name(const char *prefix);
