/* internal.h: what the catalog's own files share. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/catalog/database.h"

struct submission {
    struct change change; /* its slices point into `bytes` */
    struct change_waiter *waiter;
    bool abandoned;
    struct definition *subject; /* what it creates or deletes, or the existing one it declares */
    TAILQ_ENTRY(submission) link;
    uint8_t bytes[];
};
TAILQ_HEAD(submission_list, submission);

struct write_group {
    struct buffer writes;
    struct submission_list submissions;
};

struct catalog {
    struct database *database;
    struct worker *worker;
    struct catalog_observer *observer;

    GHashTable *vhosts, *users, *bindings;
    GHashTable *by_id;  /* stored queues and exchanges */
    GHashTable *owners; /* from a connection to its struct owned_queues */

    /* An id is a random number for this run of the node, then a counter. */
    uint64_t last_id;
    GHashTable *runs; /* from a run to the highest counter that it has stored */

    struct submission_list fresh, blocked;
    bool planning;
    struct write_group next, committing;
    struct job commit;
    bool is_committing, committed;
    struct error commit_error;
};

LIST_HEAD(owned_queues, queue_definition);

static inline gpointer id_run(uint64_t id)
{
    return GUINT_TO_POINTER((guint)(id >> 32));
}

/* registry.c: adds definitions to the tables, in the state CREATING, and takes them out again */
void registry_init(struct catalog *catalog);
void registry_free(struct catalog *catalog);
struct vhost *registry_add_vhost(struct catalog *catalog, uint64_t id, struct slice name);
struct user *registry_add_user(struct catalog *catalog, uint64_t id, struct slice name,
                               struct slice password_hash);
/* Both fail if the arguments are not valid. */
struct destination *registry_add_exchange(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                          const struct change *change,
                                          struct amqp_refusal *refusal);
struct destination *registry_add_queue(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                       const struct change *change, struct amqp_refusal *refusal);
struct binding *registry_add_binding(struct catalog *catalog, uint64_t id,
                                     const struct binding *model);
struct binding *registry_find_binding(const struct catalog *catalog, const struct binding *model);
void registry_remove_binding(struct catalog *catalog, struct binding *binding);
/* It must have no bindings left. */
void registry_remove_destination(struct catalog *catalog, struct destination *destination);

/* plan.c: the rules */
enum plan {
    PLAN_REFUSE,
    PLAN_WAIT,    /* for a change that is being stored */
    PLAN_NOTHING, /* it is so already */
    PLAN_CREATE,  /* the subject has been added */
    PLAN_DELETE,
};
enum plan plan_change(struct catalog *catalog, const struct change *change,
                      struct definition **subject, struct amqp_refusal *refusal);

/* stored_form.c: definitions as the database holds them */
void stored_form_put(struct catalog *catalog, struct buffer *writes,
                     const struct definition *definition);
void stored_form_delete(struct buffer *writes, const struct definition *definition);
bool stored_form_load(struct catalog *catalog, struct error *error);
