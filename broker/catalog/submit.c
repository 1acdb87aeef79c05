/* submit.c: takes changes through planning, the database and the tables, in that order. */
#include "broker/catalog/internal.h"

#include "lib/base/log.h"

static struct submission *submission_new(const struct change *change)
{
    struct change copy = *change;
    struct slice *slices[] = {&copy.vhost,         &copy.name,   &copy.arguments,
                              &copy.exchange_type, &copy.source, &copy.routing_key};
    size_t size = sizeof(struct submission);
    for (size_t i = 0; i < G_N_ELEMENTS(slices); i++)
        size += slices[i]->len;

    struct submission *submission = g_malloc0(size);
    uint8_t *at = submission->bytes;
    for (size_t i = 0; i < G_N_ELEMENTS(slices); i++) {
        uint8_t *end = slice_put(at, *slices[i]);
        slices[i]->data = at;
        at = end;
    }
    submission->change = copy;
    return submission;
}

static void answer(struct submission *submission, const struct amqp_refusal *refusal)
{
    enum change_kind kind = submission->change.kind;
    bool declares = !refusal && (kind == CHANGE_DECLARE_QUEUE || kind == CHANGE_DECLARE_EXCHANGE);
    struct change_waiter *waiter = submission->waiter;
    if (waiter) {
        waiter->submission = NULL;
        waiter->done(waiter, refusal, declares ? AS_DESTINATION(submission->subject) : NULL);
    }
    g_free(submission);
}

/* It waits for the next round of planning, or for its turn in this one. */
static void add_deletion(struct catalog *catalog, const struct destination *destination)
{
    bool is_queue = destination_is_queue(destination);
    const struct change change = {.kind = is_queue ? CHANGE_DELETE_QUEUE : CHANGE_DELETE_EXCHANGE,
                                  .connection = is_queue ? AS_QUEUE(destination)->owner : 0,
                                  .vhost = destination->vhost->name,
                                  .name = destination->name,
                                  .if_unused = !is_queue,
                                  .only_id = destination->definition.id};
    struct submission *submission = submission_new(&change);
    TAILQ_INSERT_TAIL(&catalog->fresh, submission, link);
}

static void delete_if_abandoned(struct catalog *catalog, const struct exchange *exchange)
{
    if (exchange->base.auto_delete && TAILQ_EMPTY(&exchange->outbound))
        add_deletion(catalog, &exchange->base);
}

static void remove_binding(struct catalog *catalog, struct binding *binding)
{
    const struct exchange *source = binding->source;
    catalog->observer->removed(catalog->observer, &binding->definition);
    registry_remove_binding(catalog, binding);
    delete_if_abandoned(catalog, source);
}

static void remove_destination(struct catalog *catalog, struct destination *destination)
{
    while (!TAILQ_EMPTY(&destination->inbound))
        remove_binding(catalog, TAILQ_FIRST(&destination->inbound));
    if (!destination_is_queue(destination)) {
        struct binding_list *outbound = &AS_EXCHANGE(destination)->outbound;
        while (!TAILQ_EMPTY(outbound))
            remove_binding(catalog, TAILQ_FIRST(outbound));
    }
    catalog->observer->removed(catalog->observer, &destination->definition);
    registry_remove_destination(catalog, destination);
}

static void take_effect(struct catalog *catalog, struct definition *subject)
{
    if (subject->state == DEFINITION_CREATING) {
        subject->state = DEFINITION_ACTIVE;
        catalog->observer->added(catalog->observer, subject);
    } else if (subject->kind == DEFINITION_BINDING) {
        remove_binding(catalog, AS_BINDING(subject));
    } else {
        remove_destination(catalog, AS_DESTINATION(subject));
    }
}

static void undo(struct catalog *catalog, struct definition *subject)
{
    if (subject->state == DEFINITION_DELETING)
        subject->state = DEFINITION_ACTIVE;
    else if (subject->kind == DEFINITION_BINDING)
        registry_remove_binding(catalog, AS_BINDING(subject));
    else
        registry_remove_destination(catalog, AS_DESTINATION(subject));
}

static void write_deletion(struct buffer *writes, struct definition *subject)
{
    stored_form_delete(writes, subject);
    if (subject->kind == DEFINITION_BINDING)
        return;
    struct destination *destination = AS_DESTINATION(subject);
    const struct binding *binding;
    TAILQ_FOREACH (binding, &destination->inbound, among_inbound)
        stored_form_delete(writes, &binding->definition);
    if (destination_is_queue(destination))
        return;
    TAILQ_FOREACH (binding, &AS_EXCHANGE(destination)->outbound, among_outbound)
        stored_form_delete(writes, &binding->definition);
}

static void carry_out(struct catalog *catalog, struct submission *submission, enum plan plan)
{
    struct definition *subject = submission->subject;
    if (plan == PLAN_DELETE)
        subject->state = DEFINITION_DELETING;
    if (!subject->stored) {
        take_effect(catalog, subject);
        answer(submission, NULL);
        return;
    }
    if (plan == PLAN_DELETE)
        write_deletion(&catalog->next.writes, subject);
    else
        stored_form_put(catalog, &catalog->next.writes, subject);
    TAILQ_INSERT_TAIL(&catalog->next.submissions, submission, link);
}

static void plan_one(struct catalog *catalog, struct submission *submission)
{
    /* Nobody would be left to own it. */
    if (submission->abandoned && submission->change.exclusive) {
        g_free(submission);
        return;
    }
    struct amqp_refusal refusal;
    enum plan plan = plan_change(catalog, &submission->change, &submission->subject, &refusal);
    if (plan == PLAN_WAIT)
        TAILQ_INSERT_TAIL(&catalog->blocked, submission, link);
    else if (plan == PLAN_REFUSE || plan == PLAN_NOTHING)
        answer(submission, plan == PLAN_REFUSE ? &refusal : NULL);
    else
        carry_out(catalog, submission, plan);
}

static void run_commit(struct job *job)
{
    struct catalog *catalog = CONTAINER_OF(job, struct catalog, commit);
    catalog->committed = database_commit(
        catalog->database, buffer_slice(&catalog->committing.writes), &catalog->commit_error);
}

static void finish_commit(struct job *job);

static void plan_all(struct catalog *catalog)
{
    catalog->planning = true;
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&catalog->fresh))) {
        TAILQ_REMOVE(&catalog->fresh, submission, link);
        plan_one(catalog, submission);
    }
    catalog->planning = false;

    if (catalog->is_committing || TAILQ_EMPTY(&catalog->next.submissions))
        return;
    catalog->is_committing = true;
    catalog->committing.writes = catalog->next.writes;
    catalog->next.writes = (struct buffer){0};
    TAILQ_CONCAT(&catalog->committing.submissions, &catalog->next.submissions, link);
    catalog->commit = (struct job){run_commit, finish_commit};
    worker_submit(catalog->worker, &catalog->commit);
}

static void finish_commit(struct job *job)
{
    struct catalog *catalog = CONTAINER_OF(job, struct catalog, commit);
    struct amqp_refusal refusal;
    if (!catalog->committed) {
        log_error("%s", catalog->commit_error.text);
        amqp_refuse(&refusal, AMQP_INTERNAL_ERROR, "%s", catalog->commit_error.text);
    }

    catalog->planning = true;
    TAILQ_CONCAT(&catalog->fresh, &catalog->blocked, link);
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&catalog->committing.submissions))) {
        TAILQ_REMOVE(&catalog->committing.submissions, submission, link);
        if (catalog->committed)
            take_effect(catalog, submission->subject);
        else
            undo(catalog, submission->subject);
        answer(submission, catalog->committed ? NULL : &refusal);
    }
    buffer_free(&catalog->committing.writes);
    catalog->is_committing = false;
    plan_all(catalog);
}

void catalog_submit(struct catalog *catalog, const struct change *change,
                    struct change_waiter *waiter)
{
    struct submission *submission = submission_new(change);
    submission->waiter = waiter;
    if (waiter)
        waiter->submission = submission;
    TAILQ_INSERT_TAIL(&catalog->fresh, submission, link);
    if (!catalog->planning)
        plan_all(catalog);
}

void catalog_abandon(struct change_waiter *waiter)
{
    if (!waiter->submission)
        return;
    waiter->submission->waiter = NULL;
    waiter->submission->abandoned = true;
    waiter->submission = NULL;
}

void catalog_submit_deletion(struct catalog *catalog, const struct destination *destination)
{
    add_deletion(catalog, destination);
    if (!catalog->planning)
        plan_all(catalog);
}

void catalog_release_connection(struct catalog *catalog, uint64_t connection)
{
    struct owned_queues *owned = g_hash_table_lookup(catalog->owners, GSIZE_TO_POINTER(connection));
    if (!owned)
        return;
    const struct queue_definition *queue;
    LIST_FOREACH (queue, owned, among_owned)
        add_deletion(catalog, &queue->base);
    if (!catalog->planning)
        plan_all(catalog);
}
