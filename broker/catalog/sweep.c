/* sweep.c: gives queues and exchanges their policies: one as it appears, or after a change of
 * policy, all those of a vhost, a slice at a time. */
#include "broker/catalog/internal.h"

#include "broker/catalog/policy.h"
#include "lib/base/clock.h"

struct sweep {
    struct catalog *catalog;
    struct vhost *vhost;
    struct task task;
    enum definition_kind kind;
    struct slice last_name; /* its data is NULL at the start of a kind */
    struct submission_list waiting;
    bool echoes; /* the latest change of policy was another node's */
};

static struct entry_value *best_match(const struct catalog *catalog, enum definition_kind kind,
                                      const struct destination *destination)
{
    struct entry_value *best = NULL;
    CATALOG_EACH_ENTRY (entry, catalog, kind, destination->vhost->name) {
        if ((!best || policy_outranks(entry->value, best)) &&
            policy_matches(entry->value, destination))
            best = entry->value;
    }
    return best;
}

static bool replace(struct entry_value **held, struct entry_value *policy)
{
    if (*held == policy)
        return false;
    entry_value_unref(*held);
    *held = entry_value_ref(policy);
    return true;
}

bool sweep_one(const struct catalog *catalog, struct destination *destination)
{
    bool is_new =
        replace(&destination->policy, best_match(catalog, DEFINITION_POLICY, destination));
    if (destination_is_queue(destination))
        is_new |= replace(&destination->operator_policy,
                          best_match(catalog, DEFINITION_OPERATOR_POLICY, destination));
    if (is_new)
        policy_update_settings(destination);
    return is_new;
}

void sweep_finish(struct vhost *vhost)
{
    struct sweep *sweep = g_steal_pointer(&vhost->sweep);
    if (!sweep)
        return;
    task_cancel(&sweep->task);
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&sweep->waiting))) {
        TAILQ_REMOVE(&sweep->waiting, submission, link);
        submission_answer(submission, NULL);
    }
    slice_free(&sweep->last_name);
    g_free(sweep);
}

/* False at the end of the vhost. */
static bool step(struct sweep *sweep)
{
    struct destination *next = vhost_next_destination(
        sweep->vhost, sweep->kind, sweep->last_name.data ? &sweep->last_name : NULL);
    slice_free(&sweep->last_name);
    if (!next && sweep->kind == DEFINITION_QUEUE)
        return false;
    if (!next) {
        sweep->kind = DEFINITION_QUEUE;
        return true;
    }
    sweep->last_name = slice_copy(next->name);
    sweep->catalog->echoes = sweep->echoes;
    if (sweep_one(sweep->catalog, next))
        catalog_tell_changed(sweep->catalog, &next->definition);
    sweep->catalog->echoes = false;
    return true;
}

static void run(struct task *task)
{
    struct sweep *sweep = CONTAINER_OF(task, struct sweep, task);
    uint64_t deadline_ns = clock_monotonic_ns() + CATALOG_SLICE_NS;
    while (step(sweep)) {
        if (clock_monotonic_ns() > deadline_ns) {
            loop_yield(sweep->catalog->options.loop, task);
            return;
        }
    }
    CATALOG_TELL(sweep->catalog, policies_applied, sweep->vhost);
    sweep_finish(sweep->vhost);
}

void sweep_start(struct catalog *catalog, struct vhost *vhost)
{
    if (!vhost->sweep) {
        vhost->sweep = g_new(struct sweep, 1);
        *vhost->sweep = (struct sweep){.catalog = catalog, .vhost = vhost, .task.run = run};
        TAILQ_INIT(&vhost->sweep->waiting);
    }
    struct sweep *sweep = vhost->sweep;
    sweep->kind = DEFINITION_EXCHANGE;
    sweep->echoes = catalog->echoes;
    slice_free(&sweep->last_name);
    loop_defer(catalog->options.loop, &sweep->task);
}

void sweep_await(struct sweep *sweep, struct submission *submission)
{
    TAILQ_INSERT_TAIL(&sweep->waiting, submission, link);
}
