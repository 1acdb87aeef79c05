/* catalog.h: the definitions, and the only way to change them.
 *
 * A change to a durable definition takes effect once it is on disk; changes that arrive meanwhile
 * share the next transaction. Other changes, and those that change nothing, wait for no disk. Runs
 * on the loop. */
#pragma once

#include "broker/catalog/change.h"
#include "broker/catalog/definitions.h"
#include "lib/base/error.h"
#include "lib/base/worker.h"

struct catalog;

/* Hears of each exchange, queue and binding when it takes effect and just before it is freed. */
struct catalog_observer {
    void (*added)(struct catalog_observer *observer, struct definition *definition);
    void (*removed)(struct catalog_observer *observer, struct definition *definition);
};

/* What a new catalog starts with. */
struct catalog_seed {
    const char *vhost, *user, *password;
};

/* Blocks. The caller makes sure that no other process uses the directory. */
struct catalog *catalog_open(const char *directory, const struct catalog_seed *seed,
                             struct worker *worker, struct error *error);

/* No transaction may be in flight. The observer is not told. */
void catalog_free(struct catalog *catalog);

/* Visits every exchange and queue, and then every binding. */
typedef void definition_visitor(struct catalog_observer *context, struct definition *definition);
void catalog_each(struct catalog *catalog, definition_visitor *visit,
                  struct catalog_observer *context);

/* Tells the observer of all that exists now, and of each change from now on. */
void catalog_observe(struct catalog *catalog, struct catalog_observer *observer);

/* Embedded in whoever waits for a change. */
struct change_waiter {
    /* refusal is NULL on success, and `declared` then borrows what a declaration named. */
    void (*done)(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                 struct destination *declared);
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

struct vhost *catalog_find_vhost(const struct catalog *catalog, struct slice name);

const struct user *catalog_find_user(const struct catalog *catalog, struct slice name);

/* NULL unless the user exists and the password is right. */
const struct user *catalog_authenticate(const struct catalog *catalog, struct slice name,
                                        struct slice password);

/* An id that no definition has had or will have. */
uint64_t catalog_new_id(struct catalog *catalog);

/* A stored queue or exchange. */
struct destination *catalog_find_by_id(const struct catalog *catalog, uint64_t id);

/* True only if this very catalog once stored the id and has since deleted it. A new or restored
 * catalog proves nothing about data that it never knew. */
bool catalog_proves_deleted(const struct catalog *catalog, uint64_t id);

/* A prefix of at most 40 bytes, followed by 22 random characters. */
struct generated_name {
    char text[64];
};
struct generated_name generate_name(const char *prefix);
