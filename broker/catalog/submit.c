/* submit.c: takes changes through planning, the database and the tables, in that order. */
#include "broker/catalog/internal.h"

#include "lib/base/log.h"

struct submission *submission_new(const struct change *change)
{
    struct change copy = *change;
    struct slice *slices[] = {&copy.user,        &copy.vhost,         &copy.name,
                              &copy.arguments,   &copy.exchange_type, &copy.source,
                              &copy.routing_key, &copy.scope,         &copy.document};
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

void submission_answer(struct submission *submission, const struct amqp_refusal *refusal)
{
    enum change_kind kind = submission->change.kind;
    bool declares = !refusal && (kind == CHANGE_DECLARE_QUEUE || kind == CHANGE_DECLARE_EXCHANGE);
    struct change_waiter *waiter = submission->waiter;
    if (waiter) {
        waiter->submission = NULL;
        waiter->existed = submission->existed;
        waiter->done(waiter, refusal, declares ? AS_DESTINATION(submission->subject) : NULL);
    }
    g_free(submission);
}

void submission_add_deletion(struct catalog *catalog, const struct destination *destination)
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

void submission_answer_when_done(struct catalog *catalog, struct submission *submission)
{
    const struct change *change = &submission->change;
    const struct vhost *vhost = definition_is_policy(change->entry_kind)
                                    ? catalog_find_vhost(catalog, change->vhost)
                                    : NULL;
    bool is_of_vhost = change->entry_kind == DEFINITION_VHOST;
    struct demolition *demolition = is_of_vhost && change->kind == CHANGE_DELETE_ENTRY
                                        ? demolition_find(catalog, change->name)
                                        : NULL;
    if (vhost && vhost->sweep)
        sweep_await(vhost->sweep, submission);
    else if (demolition)
        TAILQ_INSERT_TAIL(&demolition->waiting, submission, link);
    else if (is_of_vhost && !submission->existed)
        furnishing_start(catalog, submission);
    else
        submission_answer(submission, NULL);
}

static void take_effect(struct catalog *catalog, struct submission *submission)
{
    const struct change *change = &submission->change;
    catalog->acting_user = change->user;
    effects_apply(catalog, submission->subject);
    catalog->acting_user = (struct slice){0};
    if (definition_is_policy(change->entry_kind) && catalog->database)
        sweep_start(catalog, catalog_find_vhost(catalog, change->vhost));
    submission_answer_when_done(catalog, submission);
}

static void carry_out(struct catalog *catalog, struct submission *submission, enum plan plan)
{
    struct definition *subject = submission->subject;
    if (plan == PLAN_DELETE)
        subject->state = DEFINITION_DELETING;
    if (plan == PLAN_CREATE)
        effects_give_home(catalog, subject);
    if (!subject->stored || !catalog->database) {
        take_effect(catalog, submission);
        return;
    }
    effects_write(catalog, &catalog->next.writes, subject);
    TAILQ_INSERT_TAIL(&catalog->next.submissions, submission, link);
}

enum plan submission_plan(struct catalog *catalog, struct submission *submission,
                          struct amqp_refusal *refusal)
{
    if (submission->abandoned && submission->change.exclusive) {
        amqp_refuse(refusal, AMQP_RESOURCE_LOCKED, "nobody is left to own the queue");
        return PLAN_REFUSE;
    }
    enum plan plan = plan_change(catalog, &submission->change, &submission->subject, refusal);
    submission->existed = submission->subject && plan != PLAN_CREATE;
    submission->subject_id = submission->subject ? submission->subject->id : 0;
    return plan;
}

static void plan_one(struct catalog *catalog, struct submission *submission)
{
    struct amqp_refusal refusal;
    enum plan plan = submission_plan(catalog, submission, &refusal);
    if (plan == PLAN_WAIT)
        TAILQ_INSERT_TAIL(&catalog->blocked, submission, link);
    else if (plan == PLAN_REFUSE || plan == PLAN_NOTHING)
        submission_answer(submission, plan == PLAN_REFUSE ? &refusal : NULL);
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

void submissions_plan(struct catalog *catalog)
{
    if (catalog->sharing) {
        sharing_examine(catalog);
        return;
    }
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
    worker_submit(catalog->options.worker, &catalog->commit);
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
        if (catalog->committed) {
            take_effect(catalog, submission);
        } else {
            effects_undo(catalog, submission->subject);
            submission_answer(submission, &refusal);
        }
    }
    buffer_free(&catalog->committing.writes);
    catalog->is_committing = false;
    submissions_plan(catalog);
}

void catalog_tell_changed(struct catalog *catalog, struct definition *definition)
{
    catalog->planning = true;
    CATALOG_TELL(catalog, changed, definition);
    submissions_plan(catalog);
}

void catalog_submit(struct catalog *catalog, const struct change *change,
                    struct change_waiter *waiter)
{
    submission_enqueue(catalog, submission_new(change), waiter);
}

void submission_enqueue(struct catalog *catalog, struct submission *submission,
                        struct change_waiter *waiter)
{
    submission->waiter = waiter;
    if (waiter)
        waiter->submission = submission;
    TAILQ_INSERT_TAIL(&catalog->fresh, submission, link);
    if (!catalog->planning)
        submissions_plan(catalog);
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
    submission_add_deletion(catalog, destination);
    if (!catalog->planning)
        submissions_plan(catalog);
}

void catalog_release_connection(struct catalog *catalog, uint64_t connection)
{
    struct owned_queues *owned = g_hash_table_lookup(catalog->owners, GSIZE_TO_POINTER(connection));
    if (!owned)
        return;
    const struct queue_definition *queue;
    LIST_FOREACH (queue, owned, among_owned)
        submission_add_deletion(catalog, &queue->base);
    if (!catalog->planning)
        submissions_plan(catalog);
}
