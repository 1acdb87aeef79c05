#include "broker/catalog/import.h"

#include "broker/catalog/internal.h"
#include "lib/base/clock.h"

/* They take effect together, so this bounds how long that holds the loop. */
enum {
    MOST_UNANSWERED = 1024
};

struct step {
    struct change_waiter waiter;
    struct import *import;
    struct submission *submission; /* NULL once submitted */
};

struct import {
    struct catalog *catalog;
    struct catalog
        *scratch;           /* holds the changes so far, and what they have named of the real one */
    GHashTable *new_queues; /* from a scratch vhost to how many the import adds to it */
    struct buffer steps;
    size_t rehearsed, submitted, unanswered;
    bool only_rehearses;
    struct task task;

    struct amqp_refusal refusal; /* its code is 0 while all is well */
    size_t refused_index;
    import_done *done;
    void *context;
};

static size_t step_count(const struct import *import)
{
    return BUFFER_COUNT(&import->steps, struct step);
}

static struct step *step_at(const struct import *import, size_t index)
{
    return BUFFER_ITEM(&import->steps, struct step, index);
}

static void note_refusal(struct step *step, const struct amqp_refusal *refusal)
{
    struct import *import = step->import;
    if (!refusal || import->refusal.code)
        return;
    import->refusal = *refusal;
    import->refused_index = (size_t)(step - step_at(import, 0));
}

static struct entry *borrow_entry(struct import *import, const struct entry_key *key)
{
    struct entry *held = registry_find_entry(import->scratch, key);
    const struct entry *real = held ? NULL : catalog_find_entry(import->catalog, key);
    if (real) {
        import->scratch->vhost_count -= key->kind == DEFINITION_VHOST; /* it is counted already */
        held = registry_add_entry(import->scratch, 0, key, entry_value_ref(real->value));
        held->definition.state = DEFINITION_ACTIVE;
    }
    return held;
}

static void borrow_destination(struct import *import, const struct vhost *vhost, bool is_queue,
                               struct slice name)
{
    const struct vhost *real_vhost = catalog_find_vhost(import->catalog, vhost->name);
    if (!real_vhost || slice_table_get(is_queue ? vhost->queues : vhost->exchanges, name))
        return;
    const struct destination *real =
        slice_table_get(is_queue ? real_vhost->queues : real_vhost->exchanges, name);
    if (!destination_is_active(real))
        return;
    const struct change change = stored_form_declaration(real);
    struct amqp_refusal unused;
    (is_queue ? registry_add_queue : registry_add_exchange)(import->scratch, 0,
                                                            (struct vhost *)vhost, &change, &unused)
        ->definition.state = DEFINITION_ACTIVE;
}

static void borrow_what_it_names(struct import *import, const struct change *change)
{
    const struct entry *vhost =
        borrow_entry(import, &(struct entry_key){DEFINITION_VHOST, .name = change->vhost});
    if (change->kind == CHANGE_PUT_ENTRY) {
        const struct entry_key key = change_key(change);
        borrow_entry(import, &(struct entry_key){DEFINITION_USER, .name = change->scope});
        borrow_entry(import, &key);
    } else if (vhost) {
        bool names_queue = change->kind != CHANGE_DECLARE_EXCHANGE && !change->to_exchange;
        borrow_destination(import, AS_VHOST(vhost), names_queue, change->name);
        borrow_destination(import, AS_VHOST(vhost), false, change->source);
    }
}

/* The limit that was in force before the import counts: a file may hold a lower one together with
 * the queues that were declared before it was set. */
static bool check_room_for_queue(struct import *import, const struct destination *queue,
                                 struct amqp_refusal *refusal)
{
    const struct vhost *real = catalog_find_vhost(import->catalog, queue->vhost->name);
    size_t added = GPOINTER_TO_SIZE(g_hash_table_lookup(import->new_queues, queue->vhost));
    g_hash_table_insert(import->new_queues, queue->vhost, GSIZE_TO_POINTER(added + 1));
    return !real || plan_check_queue_limit(import->catalog, real, added, queue->name, refusal);
}

static void on_rehearsed(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                         struct destination *declared)
{
    struct step *step = CONTAINER_OF(waiter, struct step, waiter);
    struct amqp_refusal no_room;
    if (declared && !waiter->existed && destination_is_queue(declared) &&
        !check_room_for_queue(step->import, declared, &no_room))
        refusal = &no_room;
    note_refusal(step, refusal);
}

static void on_made(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                    struct destination *declared G_GNUC_UNUSED)
{
    struct step *step = CONTAINER_OF(waiter, struct step, waiter);
    note_refusal(step, refusal);
    step->import->unanswered--;
    loop_yield(step->import->catalog->options.loop, &step->import->task);
}

/* False if there is nothing to do for now. */
static bool advance(struct import *import)
{
    if (import->rehearsed < step_count(import) && !import->refusal.code) {
        struct step *step = step_at(import, import->rehearsed++);
        borrow_what_it_names(import, &step->submission->change);
        step->waiter.done = on_rehearsed;
        catalog_submit(import->scratch, &step->submission->change, &step->waiter);
        return true;
    }
    if (registry_shrink(import->scratch))
        return true;
    size_t left = step_count(import) - import->submitted;
    if (left == 0 || import->unanswered >= (left == 1 ? 1 : MOST_UNANSWERED))
        return false;

    struct step *step = step_at(import, import->submitted++);
    if (import->refusal.code || import->only_rehearses) {
        g_clear_pointer(&step->submission, g_free);
        return true;
    }
    step->waiter.done = on_made;
    import->unanswered++;
    submission_enqueue(import->catalog, g_steal_pointer(&step->submission), &step->waiter);
    return true;
}

static void run(struct task *task)
{
    struct import *import = CONTAINER_OF(task, struct import, task);
    uint64_t deadline_ns = clock_monotonic_ns() + CATALOG_SLICE_NS;
    while (advance(import)) {
        if (clock_monotonic_ns() > deadline_ns) {
            loop_yield(import->catalog->options.loop, task);
            return;
        }
    }
    if (import->unanswered > 0)
        return;
    task_cancel(task);
    if (import->done)
        import->done(import->context, import->refusal.code ? &import->refusal : NULL,
                     import->refused_index);
    catalog_free(import->scratch);
    g_hash_table_destroy(import->new_queues);
    buffer_free(&import->steps);
    g_free(import);
}

struct import *import_new(struct catalog *catalog)
{
    struct import *import = g_new(struct import, 1);
    *import = (struct import){.catalog = catalog,
                              .scratch = catalog_new_scratch(&catalog->options),
                              .new_queues = g_hash_table_new(NULL, NULL),
                              .task.run = run};
    import->scratch->options.vhost_defaults = NULL; /* they come too late for it to rely on */
    return import;
}

void import_add(struct import *import, const struct change *change)
{
    struct submission *submission = submission_new(change);
    submission->change.keeps_existing = true;
    *BUFFER_PUSH(&import->steps, struct step) =
        (struct step){.import = import, .submission = submission};
}

void import_only_rehearse(struct import *import)
{
    import->only_rehearses = true;
}

void import_start(struct import *import, import_done *done, void *context)
{
    import->done = done;
    import->context = context;
    import->scratch->vhost_count = import->catalog->vhost_count;
    loop_yield(import->catalog->options.loop, &import->task);
}

void import_abandon(struct import *import)
{
    import->done = NULL;
    if (import->submitted == 0)
        import->refusal.code = AMQP_CONNECTION_FORCED; /* so that nothing is submitted */
    loop_yield(import->catalog->options.loop, &import->task);
}
