/* shared_submit.c: answers from memory what changes nothing, keeps the rest waiting for a batch,
 * and holds each answer back until every node knows what it tells. */
#include "broker/catalog/shared.h"

#include "lib/base/clock.h"

#define EXPIRY_CHECK_S 0.1

static uint64_t hash_key(const struct entry_key *key)
{
    return hash_keyed(key->name, hash_keyed(key->scope, hash_keyed(key->vhost, key->kind)));
}

static uint64_t hash_destination(const struct change *change, bool is_queue, struct slice name)
{
    return hash_key(&(struct entry_key){is_queue ? DEFINITION_QUEUE : DEFINITION_EXCHANGE,
                                        change->vhost, .name = name});
}

static bool is_of_binding(const struct change *change)
{
    return change->kind == CHANGE_BIND || change->kind == CHANGE_UNBIND;
}

/* Of what it would change. Bindings that differ only in their arguments count as one. */
static uint64_t hash_subject(const struct change *change)
{
    if (is_of_binding(change))
        return hash_keyed(change->routing_key,
                          hash_key(&(struct entry_key){DEFINITION_BINDING, change->vhost,
                                                       change->source, change->name}));
    if (change->kind == CHANGE_PUT_ENTRY || change->kind == CHANGE_DELETE_ENTRY) {
        const struct entry_key key = change_key(change);
        return hash_key(&key);
    }
    return hash_destination(
        change, change->kind == CHANGE_DECLARE_QUEUE || change->kind == CHANGE_DELETE_QUEUE,
        change->name);
}

static size_t holders(const struct sharing *sharing, uint64_t hash)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(sharing->held, GSIZE_TO_POINTER(hash)));
}

static void set_held(struct sharing *sharing, struct submission *submission, bool is_held)
{
    if (submission->holds_name == is_held)
        return;
    submission->holds_name = is_held;
    uint64_t hash = hash_subject(&submission->change);
    size_t count = is_held ? holders(sharing, hash) + 1 : holders(sharing, hash) - 1;
    if (count > 0)
        g_hash_table_insert(sharing->held, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(count));
    else
        g_hash_table_remove(sharing->held, GSIZE_TO_POINTER(hash));
}

void sharing_release(struct sharing *sharing, struct submission *submission)
{
    set_held(sharing, submission, false);
}

static bool follows_another(const struct sharing *sharing, const struct change *change)
{
    return holders(sharing, hash_subject(change)) ||
           (is_of_binding(change) &&
            (holders(sharing, hash_destination(change, false, change->source)) ||
             holders(sharing, hash_destination(change, !change->to_exchange, change->name))));
}

static bool awaits_owner(const struct sharing *sharing, const struct change *change)
{
    return holders(sharing,
                   hash_key(&(struct entry_key){DEFINITION_VHOST, .name = change->vhost})) ||
           holders(sharing, hash_key(&(struct entry_key){DEFINITION_USER, .name = change->scope}));
}

static void answer(struct catalog *catalog, struct submission *submission)
{
    const struct change *change = &submission->change;
    if (submission->subject_id && submission->waiter &&
        (change->kind == CHANGE_DECLARE_QUEUE || change->kind == CHANGE_DECLARE_EXCHANGE)) {
        struct destination *declared = catalog_find_by_id(catalog, submission->subject_id);
        if (!declared) { /* it has been deleted meanwhile */
            TAILQ_INSERT_TAIL(&catalog->fresh, submission, link);
            return;
        }
        submission->subject = &declared->definition;
    }
    submission_answer_when_done(catalog, submission);
}

void sharing_succeed(struct sharing *sharing, struct submission *submission, uint64_t revision)
{
    submission->revision = revision;
    if (submission->waiter && revision > sharing->settled && !sharing->is_stopped)
        TAILQ_INSERT_TAIL(&sharing->unsettled, submission, link);
    else
        answer(sharing->catalog, submission);
}

void sharing_conclude(struct sharing *sharing, struct submission *submission, enum plan plan,
                      const struct amqp_refusal *refusal)
{
    sharing_release(sharing, submission);
    if (plan == PLAN_REFUSE) {
        submission_answer(submission, refusal);
        return;
    }
    uint64_t revision = submission->subject ? submission->subject->revision : sharing->revision;
    sharing_succeed(sharing, submission, submission->change.passive ? 0 : revision);
}

/* A channel's error, so that the connection's messages keep flowing. */
static void refuse_unfinished(struct submission *submission, const char *what, const char *why)
{
    struct amqp_refusal refusal;
    amqp_refuse(&refusal, AMQP_RESOURCE_LOCKED, "%s: %s", what, why);
    refusal.is_transient = true;
    struct change_waiter *waiter = submission->waiter;
    if (waiter) {
        catalog_abandon(waiter);
        waiter->done(waiter, &refusal, NULL);
    }
}

static void drop(struct sharing *sharing, struct submission *submission, const char *why)
{
    sharing_release(sharing, submission);
    refuse_unfinished(submission, "definitions cannot be changed now", why);
    g_free(submission);
}

static uint64_t timeout_ns(const struct sharing *sharing)
{
    return (uint64_t)sharing->sharer->change_timeout_ms * 1000000;
}

static void keep_waiting(struct sharing *sharing, struct submission *submission)
{
    if (sharing->is_stopped) {
        drop(sharing, submission, "the node is stopping");
        return;
    }
    if (submission->waiter && !submission->deadline_ns)
        submission->deadline_ns = clock_monotonic_ns() + timeout_ns(sharing);
    set_held(sharing, submission, true);
    TAILQ_INSERT_TAIL(&sharing->waiting, submission, link);
    if (!ev_is_active(&sharing->expiry))
        ev_timer_again(sharing->catalog->options.loop->ev, &sharing->expiry);
}

static void examine(struct sharing *sharing, struct submission *submission)
{
    struct catalog *catalog = sharing->catalog;
    if (follows_another(sharing, &submission->change)) {
        keep_waiting(sharing, submission);
        return;
    }
    const struct catalog_counts counts = catalog->counts;
    struct amqp_refusal refusal;
    enum plan plan = submission_plan(catalog, submission, &refusal);
    bool rests_on_absence = plan == PLAN_REFUSE || (plan == PLAN_NOTHING && !submission->subject);
    if (rests_on_absence ? !awaits_owner(sharing, &submission->change) : plan == PLAN_NOTHING) {
        sharing_conclude(sharing, submission, plan, &refusal);
        return;
    }
    if (plan == PLAN_CREATE || plan == PLAN_UPDATE)
        effects_undo(catalog, submission->subject);
    catalog->counts = counts;
    keep_waiting(sharing, submission);
}

void sharing_examine(struct catalog *catalog)
{
    struct sharing *sharing = catalog->sharing;
    catalog->planning = true;
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&catalog->fresh))) {
        TAILQ_REMOVE(&catalog->fresh, submission, link);
        examine(sharing, submission);
    }
    catalog->planning = false;
    if (!TAILQ_EMPTY(&sharing->waiting) && sharing->batch.count == 0)
        sharing->sharer->wake(sharing->sharer);
}

void sharing_reconsider(struct sharing *sharing)
{
    struct submission *submission;
    TAILQ_FOREACH (submission, &sharing->waiting, link)
        sharing_release(sharing, submission);
    submissions_prepend(&sharing->catalog->fresh, &sharing->waiting);
}

void catalog_settle(struct catalog *catalog, uint64_t revision)
{
    struct sharing *sharing = catalog->sharing;
    if (revision <= sharing->settled)
        return;
    sharing->settled = revision;
    catalog->planning = true;
    struct submission *next;
    for (struct submission *each = TAILQ_FIRST(&sharing->unsettled); each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->revision <= revision) {
            TAILQ_REMOVE(&sharing->unsettled, each, link);
            answer(catalog, each);
        }
    }
    sharing_examine(catalog);
}

static bool is_overdue(const struct submission *submission, uint64_t now_ns)
{
    return submission->deadline_ns && submission->deadline_ns <= now_ns;
}

/* The broker's own changes, for which nobody waits, have no deadline; nor has any while others go
 * through, since its turn will come. */
static void on_expiry(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct sharing *sharing = CONTAINER_OF(timer, struct sharing, expiry);
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns - sharing->won_ns < timeout_ns(sharing) / 2)
        return;
    const char *why = sharing->sharer->explain(sharing->sharer);
    sharing->catalog->planning = true;
    struct submission *each;
    TAILQ_FOREACH (each, &sharing->sent, link) {
        each->has_expired = is_overdue(each, now_ns);
        if (each->has_expired && each->waiter)
            refuse_unfinished(each, "the change was not confirmed, and may yet be made", why);
    }

    struct submission_list overdue = TAILQ_HEAD_INITIALIZER(overdue);
    struct submission *next;
    for (each = TAILQ_FIRST(&sharing->waiting); each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (is_overdue(each, now_ns)) {
            TAILQ_REMOVE(&sharing->waiting, each, link);
            TAILQ_INSERT_TAIL(&overdue, each, link);
        }
    }
    if (!TAILQ_EMPTY(&overdue))
        sharing_reconsider(sharing); /* some may have waited only for those */
    for (each = TAILQ_FIRST(&overdue); each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(sharing, each, why);
    }
    sharing_examine(sharing->catalog);
    if (TAILQ_EMPTY(&sharing->waiting) && TAILQ_EMPTY(&sharing->sent))
        ev_timer_stop(ev, timer);
}

struct catalog *catalog_new_shared(const struct catalog_options *options,
                                   struct catalog_sharer *sharer)
{
    struct catalog *catalog = catalog_new_scratch(options);
    struct sharing *sharing = catalog->sharing = g_new0(struct sharing, 1);
    sharing->catalog = catalog;
    sharing->sharer = sharer;
    sharing->held = g_hash_table_new(NULL, NULL);
    TAILQ_INIT(&sharing->waiting);
    TAILQ_INIT(&sharing->sent);
    TAILQ_INIT(&sharing->unsettled);
    ev_timer_init(&sharing->expiry, on_expiry, 0, EXPIRY_CHECK_S);
    return catalog;
}

void catalog_stop_sharing(struct catalog *catalog)
{
    struct sharing *sharing = catalog->sharing;
    sharing->is_stopped = true;
    ev_timer_stop(catalog->options.loop->ev, &sharing->expiry);
    ev_timer_stop(catalog->options.loop->ev, &sharing->courtesy);
    batch_clear(sharing);

    catalog->planning = true;
    sharing_reconsider(sharing);
    TAILQ_CONCAT(&sharing->sent, &sharing->unsettled, link);
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&sharing->sent))) {
        TAILQ_REMOVE(&sharing->sent, submission, link);
        sharing_release(sharing, submission);
        refuse_unfinished(submission, "the change was not confirmed, and may yet be made",
                          "the node is stopping");
        g_free(submission);
    }
    sharing_examine(catalog);
}

void sharing_free(struct sharing *sharing)
{
    WR_ASSERT(sharing->is_stopped);
    g_hash_table_destroy(sharing->held);
    buffer_free(&sharing->highest_ids);
    slice_free(&sharing->users);
    g_free(sharing);
}
