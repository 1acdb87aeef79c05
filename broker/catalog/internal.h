/* internal.h: what the catalog's own files share. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/catalog/database.h"

/* Format 2 brought permissions, and 3 the database's seal and spare. */
enum {
    CATALOG_FORMAT_VERSION = 3
};

/* How long a sweep or an import may hold the loop. */
enum {
    CATALOG_SLICE_NS = 1000 * 1000
};

struct submission {
    struct change change; /* its slices point into `bytes` */
    struct change_waiter *waiter;
    bool abandoned, existed;
    struct definition *subject; /* what it creates or deletes, or the existing one it declares */
    TAILQ_ENTRY(submission) link;

    /* In a cluster, where the subject may go while the submission waits. */
    uint64_t subject_id, revision, deadline_ns;
    unsigned losses;
    bool holds_name, has_expired;

    uint8_t bytes[];
};
TAILQ_HEAD(submission_list, submission);

static inline void submissions_prepend(struct submission_list *list, struct submission_list *first)
{
    TAILQ_CONCAT(first, list, link);
    TAILQ_CONCAT(list, first, link);
}

struct write_group {
    struct buffer writes;
    struct submission_list submissions;
};

/* A vhost that has been deleted, and still has queues or exchanges. */
struct demolition {
    struct catalog *catalog;
    struct vhost *vhost;
    struct slice acting_user;
    bool echoes;
    struct task task;
    struct submission_list waiting;
    LIST_ENTRY(demolition) link;
};

struct catalog {
    struct catalog_options options;
    /* A scratch catalog has neither, and nothing waits there. */
    struct database *database;
    struct sharing *sharing;
    TAILQ_HEAD(, catalog_observer) observers;
    struct slice acting_user;
    bool echoes;
    home_chooser *choose_home;
    void *chooser_context;
    struct catalog_counts counts;

    GTree *entries; /* by key */
    size_t vhost_count;
    GHashTable *bindings;
    GHashTable *by_id;  /* queues and exchanges */
    GHashTable *owners; /* from a connection to its struct owned_queues */
    LIST_HEAD(, demolition) demolitions;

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

static inline struct entry_key change_key(const struct change *change)
{
    return (struct entry_key){change->entry_kind, change->vhost, change->scope, change->name};
}

static inline bool definition_is_policy(enum definition_kind kind)
{
    return kind == DEFINITION_POLICY || kind == DEFINITION_OPERATOR_POLICY;
}

#define CATALOG_TELL(catalog, callback, subject)                                                   \
    for (struct catalog_observer *told = TAILQ_FIRST(&(catalog)->observers); told;                 \
         told = TAILQ_NEXT(told, link))                                                            \
        if (told->callback)                                                                        \
    told->callback(told, subject)

/* catalog.c */
struct catalog *catalog_new_scratch(const struct catalog_options *options);

/* registry.c: adds definitions to the tables, in the state CREATING, and takes them out again */
void registry_init(struct catalog *catalog);
void registry_free(struct catalog *catalog);
/* Takes the reference to the value. */
struct entry *registry_add_entry(struct catalog *catalog, uint64_t id, const struct entry_key *key,
                                 struct entry_value *value);
struct entry *registry_find_entry(const struct catalog *catalog, const struct entry_key *key);
/* Returns the entries, in any state, that go with a vhost or a user. */
GPtrArray *registry_dependants(const struct catalog *catalog, const struct entry *owner);
/* Does nothing unless the name is that of a built-in exchange which the vhost lacks. */
void registry_add_built_in(struct catalog *catalog, struct vhost *vhost, struct slice name);
/* Both fail if the arguments are not valid. */
struct destination *registry_add_exchange(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                          const struct change *change,
                                          struct amqp_refusal *refusal);
struct destination *registry_add_queue(struct catalog *catalog, uint64_t id, struct vhost *vhost,
                                       const struct change *change, struct amqp_refusal *refusal);
struct binding *registry_add_binding(struct catalog *catalog, uint64_t id,
                                     const struct binding *model);
struct binding *registry_find_binding(const struct catalog *catalog, const struct binding *model);
/* Nothing may be left that belongs to it, apart from a vhost's built-in exchanges. */
void registry_remove(struct catalog *catalog, struct definition *definition);

/* Takes it out of the tables, but leaves what is in it. */
void registry_detach(struct catalog *catalog, struct vhost *vhost);
void registry_free_detached(struct vhost *vhost);
/* A binding, queue or exchange that nothing else there depends on; NULL if it is empty. */
struct definition *registry_last_in_vhost(const struct vhost *vhost);
/* Frees one definition, so that a large scratch catalog can go in slices. False if it is empty. */
bool registry_shrink(struct catalog *catalog);

/* plan.c and plan_entries.c: the rules */
enum plan {
    PLAN_REFUSE,
    PLAN_WAIT,    /* for a change that is being stored */
    PLAN_NOTHING, /* it is so already */
    PLAN_CREATE,  /* the subject has been added */
    PLAN_UPDATE,  /* the subject is an entry, and has its next value */
    PLAN_DELETE,
};
enum plan plan_change(struct catalog *catalog, const struct change *change,
                      struct definition **subject, struct amqp_refusal *refusal);
enum plan plan_entry(struct catalog *catalog, const struct change *change,
                     struct definition **subject, struct amqp_refusal *refusal);
/* Refuses a new queue if the vhost, with `pending` more than it has, is at its limit. */
bool plan_check_queue_limit(const struct catalog *catalog, const struct vhost *vhost,
                            size_t pending, struct slice name, struct amqp_refusal *refusal);
/* Finds a vhost or a user that a change needs: PLAN_NOTHING if it is ready for that. */
enum plan plan_owner(const struct catalog *catalog, enum definition_kind kind, struct slice name,
                     struct entry **owner, struct amqp_refusal *refusal);

/* effects.c: what a planned change does to the database and to the tables */
/* Does nothing unless the subject holds messages. */
void effects_give_home(struct catalog *catalog, struct definition *subject);
void effects_write(struct catalog *catalog, struct buffer *writes, struct definition *subject);
void effects_apply(struct catalog *catalog, struct definition *subject);
/* Of one definition, to which nothing belongs any more. */
void effects_remove(struct catalog *catalog, struct definition *definition);
void effects_undo(struct catalog *catalog, struct definition *subject);

/* submit.c */
struct submission *submission_new(const struct change *change);
void submission_enqueue(struct catalog *catalog, struct submission *submission,
                        struct change_waiter *waiter);
void submission_answer(struct submission *submission, const struct amqp_refusal *refusal);
/* With success, once all that follows from it is done: a policy is obeyed, for instance. */
void submission_answer_when_done(struct catalog *catalog, struct submission *submission);
enum plan submission_plan(struct catalog *catalog, struct submission *submission,
                          struct amqp_refusal *refusal);
/* Plans the fresh submissions, which ends a round of planning. */
void submissions_plan(struct catalog *catalog);
/* From outside a round of planning. */
void catalog_tell_changed(struct catalog *catalog, struct definition *definition);
/* It waits for the next round of planning, or for its turn in this one. */
void submission_add_deletion(struct catalog *catalog, const struct destination *destination);

/* sweep.c: gives queues and exchanges their policies */
bool sweep_one(const struct catalog *catalog, struct destination *destination); /* true if new */
void sweep_start(struct catalog *catalog, struct vhost *vhost);
void sweep_await(struct sweep *sweep, struct submission *submission);
void sweep_finish(struct vhost *vhost);

/* furnishing.c */
/* Borrows the document of one of the vhost defaults, or gives NULL if it is not for this vhost. */
json_t *furnishing_get(const struct catalog *catalog, size_t index, struct slice vhost,
                       struct entry_key *key);
void furnishing_start(struct catalog *catalog, struct submission *creation); /* and answers it */

/* demolition.c */
void demolition_start(struct catalog *catalog, struct vhost *vhost);
struct demolition *demolition_find(const struct catalog *catalog, struct slice vhost);

/* stored_form.c: definitions as the database holds them */
void stored_form_put(struct catalog *catalog, struct buffer *writes,
                     const struct definition *definition);
void stored_form_delete(struct buffer *writes, const struct definition *definition);
void stored_form_put_version(struct buffer *writes);
struct loading {
    struct catalog *catalog;
    uint64_t format; /* stays 0 if the catalog is new */
};
database_visitor stored_form_load; /* its context is a struct loading */
/* The change that would declare this exchange or queue; it borrows from it. */
struct change stored_form_declaration(const struct destination *destination);
/* Appends what the database holds of it. */
void stored_form_describe(struct buffer *table, const struct definition *definition);
/* The reverse; both return NULL if the table is damaged. */
struct definition *stored_form_add(struct catalog *catalog, unsigned kind, uint64_t id,
                                   struct slice table);
struct entry_value *stored_form_value(const struct catalog *catalog, const struct entry_key *key,
                                      struct slice table);
uint64_t stored_form_number(struct slice table, const char *name);
/* Notes that the id has been stored. False if a higher one of its run is known. */
bool stored_form_note_id(struct catalog *catalog, uint64_t id);

/* shared_submit.c: takes the place of the database in a cluster */
void sharing_examine(struct catalog *catalog); /* the fresh submissions */
void sharing_free(struct sharing *sharing);

/* opening.c */
void catalog_apply_policies(const struct catalog *catalog);
bool catalog_load(struct catalog *catalog, const char *directory, struct error *error);
