/* shared_batch.c: plans the changes that wait into a batch, and learns what became of it.
 *
 * What a plan adds to the tables stays there only while the batch is put together, so that a change
 * which depends on an earlier one waits for the next batch. */
#include "broker/catalog/shared.h"

#include "broker/catalog/access.h"
#include "lib/amqp/table.h"
#include "lib/base/clock.h"

#define LARGEST_RECORD_BYTES (512 * KIB)
#define COURTESY_S 0.05

enum {
    MOST_PLANNED = 512,
    LOSSES_THAT_EARN_A_TURN = 2,
};

struct round {
    struct buffer users;
    size_t bytes;
    bool changes_policy;
    struct record_name neediest;
    const struct entry *limits[MOST_PROPOSALS];
    size_t limit_count;
};

/* New queues that count against one limit are rivals. So each depends on the limit's record, and
 * their batch writes that again. */
static void depend_on_limit(struct catalog *catalog, struct round *round, const struct vhost *vhost,
                            struct proposal *proposal)
{
    const struct entry *limits = access_vhost_limits(catalog, vhost);
    if (!limits || limits->value->limits[LIMIT_QUEUES] == NO_LIMIT)
        return;
    proposal->parents[1] = catalog_record_name(&limits->definition);
    for (size_t i = 0; i < round->limit_count; i++) {
        if (round->limits[i] == limits)
            return;
    }
    round->limits[round->limit_count++] = limits;
}

static void rewrite_limit(struct sharing *sharing, const struct entry *limits)
{
    if (limits->definition.state != DEFINITION_ACTIVE || limits->next_value)
        return; /* the batch writes it anyway */
    struct buffer record = {0};
    record_write(sharing->catalog, &record, &limits->definition);
    sharing->batch.proposals[sharing->batch.count++] =
        (struct proposal){.name = catalog_record_name(&limits->definition),
                          .value = slice_copy(buffer_slice(&record))};
    buffer_free(&record);
}

/* False if the record is too large. */
static bool describe(struct catalog *catalog, const struct submission *submission, enum plan plan,
                     struct proposal *proposal)
{
    struct definition *subject = submission->subject;
    struct buffer record = {0};
    if (plan == PLAN_CREATE)
        effects_give_home(catalog, subject);
    record_write(catalog, &record, subject);
    *proposal = (struct proposal){.name = catalog_record_name(subject)};

    struct definition *parents[3];
    for (size_t i = record_parents(catalog, buffer_slice(&record), parents); i-- > 0;) {
        if (parents[i]->id)
            proposal->parents[i] = catalog_record_name(parents[i]);
    }
    if (submission->change.kind == CHANGE_DELETE_EXCHANGE && submission->change.if_unused)
        proposal->unused = record_binding_prefix(AS_DESTINATION(subject));
    bool fits = plan == PLAN_DELETE || buffer_len(&record) <= LARGEST_RECORD_BYTES;
    if (fits && plan != PLAN_DELETE)
        proposal->value = slice_copy(buffer_slice(&record));
    buffer_free(&record);
    return fits;
}

static void propose(struct sharing *sharing, struct round *round, struct submission *submission,
                    enum plan plan)
{
    struct proposal *proposal = &sharing->batch.proposals[sharing->batch.count];
    if (!describe(sharing->catalog, submission, plan, proposal)) {
        struct amqp_refusal refusal;
        amqp_refuse(&refusal, AMQP_PRECONDITION_FAILED,
                    "a definition in a cluster cannot be larger than %zu bytes",
                    LARGEST_RECORD_BYTES);
        effects_undo(sharing->catalog, submission->subject);
        sharing_conclude(sharing, submission, PLAN_REFUSE, &refusal);
        return;
    }
    if (plan == PLAN_DELETE)
        submission->subject->state = DEFINITION_DELETING;
    if (plan == PLAN_CREATE && submission->subject->kind == DEFINITION_QUEUE)
        depend_on_limit(sharing->catalog, round, AS_DESTINATION(submission->subject)->vhost,
                        proposal);
    if (submission->losses > sharing->losses) {
        sharing->losses = submission->losses;
        round->neediest = proposal->name;
    }
    if (submission->change.user.len > 0)
        amqp_table_put_string(&round->users, proposal->name.text, submission->change.user);
    round->bytes += proposal->value.len;
    round->changes_policy |= definition_is_policy(submission->subject->kind);
    sharing->written_at[sharing->batch.count++] = 0;
    TAILQ_INSERT_TAIL(&sharing->sent, submission, link);
}

/* A home is chosen by the policies, so those take effect first. */
static bool has_room(const struct sharing *sharing, const struct round *round,
                     const struct submission *next)
{
    return sharing->batch.count + round->limit_count + 2 <= MOST_PROPOSALS &&
           round->bytes < LARGEST_RECORD_BYTES &&
           (!round->changes_policy || next->change.entry_kind);
}

static void plan_round(struct sharing *sharing, struct round *round)
{
    struct submission_list later = TAILQ_HEAD_INITIALIZER(later);
    for (int i = 0; i < MOST_PLANNED; i++) {
        struct submission *submission = TAILQ_FIRST(&sharing->waiting);
        if (!submission || !has_room(sharing, round, submission))
            break;
        TAILQ_REMOVE(&sharing->waiting, submission, link);
        struct amqp_refusal refusal;
        enum plan plan = submission_plan(sharing->catalog, submission, &refusal);
        if (plan == PLAN_WAIT)
            TAILQ_INSERT_TAIL(&later, submission, link);
        else if (plan == PLAN_REFUSE || plan == PLAN_NOTHING)
            sharing_conclude(sharing, submission, plan, &refusal);
        else
            propose(sharing, round, submission, plan);
    }
    submissions_prepend(&sharing->waiting, &later);
}

/* Every id so far is in this batch or will never be written, so the highest proves deletions. */
static void announce(struct sharing *sharing, const struct round *round)
{
    struct batch *batch = &sharing->batch;
    uint64_t highest_id = catalog_new_id(sharing->catalog);
    struct buffer record = {0};
    amqp_table_put_integer(&record, "highest_id", (int64_t)highest_id);
    batch->run = record_run_name(highest_id);
    batch->retraction = slice_copy(buffer_slice(&record));
    amqp_table_put_integer(&record, "losses", sharing->losses);
    amqp_table_put_string(&record, "neediest", slice_of_string(round->neediest.text));
    amqp_table_put_table(&record, "users", buffer_slice(&round->users));
    batch->announcement = slice_copy(buffer_slice(&record));
    buffer_free(&record);
}

void catalog_propose(struct catalog *catalog)
{
    struct sharing *sharing = catalog->sharing;
    if (sharing->batch.count > 0 || TAILQ_EMPTY(&sharing->waiting) ||
        ev_is_active(&sharing->courtesy))
        return;
    catalog->planning = true;
    sharing->losses = 0;
    struct round round = {0};
    plan_round(sharing, &round);
    for (size_t i = 0; i < round.limit_count; i++)
        rewrite_limit(sharing, round.limits[i]);
    struct submission *submission;
    TAILQ_FOREACH_REVERSE (submission, &sharing->sent, submission_list, link)
        effects_undo(catalog, g_steal_pointer(&submission->subject));
    if (sharing->batch.count > 0)
        announce(sharing, &round);
    buffer_free(&round.users);
    sharing_examine(catalog);
}

const struct batch *catalog_batch(const struct catalog *catalog)
{
    return catalog->sharing->batch.count > 0 ? &catalog->sharing->batch : NULL;
}

void batch_clear(struct sharing *sharing)
{
    for (size_t i = 0; i < sharing->batch.count; i++)
        slice_free(&sharing->batch.proposals[i].value);
    slice_free(&sharing->batch.announcement);
    slice_free(&sharing->batch.retraction);
    sharing->batch.count = 0;
    sharing->batch_revision = 0;
}

static void win(struct sharing *sharing, struct submission *submission, uint64_t revision)
{
    struct catalog *catalog = sharing->catalog;
    const struct destination *created = submission->change.exclusive && submission->abandoned
                                            ? catalog_find_by_id(catalog, submission->subject_id)
                                            : NULL;
    if (created) { /* nobody is left to own it, and it goes before anyone redeclares it */
        struct submission_list redeclaring = TAILQ_HEAD_INITIALIZER(redeclaring);
        sharing_reconsider(sharing);
        TAILQ_CONCAT(&redeclaring, &catalog->fresh, link);
        submission_add_deletion(catalog, created);
        TAILQ_CONCAT(&catalog->fresh, &redeclaring, link);
    }
    sharing->won_ns = clock_monotonic_ns();
    sharing_release(sharing, submission);
    sharing_succeed(sharing, submission, revision);
}

void batch_end(struct sharing *sharing)
{
    struct submission_list again = TAILQ_HEAD_INITIALIZER(again);
    sharing->losses = 0;
    for (size_t i = 0; !TAILQ_EMPTY(&sharing->sent); i++) {
        struct submission *submission = TAILQ_FIRST(&sharing->sent);
        TAILQ_REMOVE(&sharing->sent, submission, link);
        if (sharing->batch_was_written && sharing->written_at[i] >= sharing->batch_revision) {
            win(sharing, submission, sharing->batch_revision);
        } else if (submission->has_expired) {
            sharing_release(sharing, submission);
            g_free(submission);
        } else {
            submission->losses += sharing->batch_was_written;
            sharing->losses = MAX(sharing->losses, submission->losses);
            sharing->catalog->counts.queues_declared -=
                submission->change.kind == CHANGE_DECLARE_QUEUE;
            TAILQ_INSERT_TAIL(&again, submission, link);
        }
    }
    submissions_prepend(&sharing->waiting, &again);
    batch_clear(sharing);
}

static void on_courtesy_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                             int events G_GNUC_UNUSED)
{
    struct catalog_sharer *sharer = CONTAINER_OF(timer, struct sharing, courtesy)->sharer;
    sharer->wake(sharer);
}

/* A node that keeps losing says so, and those that have lost less stand back until it wins, or for
 * a moment. */
void batch_give_way(struct sharing *sharing, unsigned rival_losses)
{
    if (rival_losses < LOSSES_THAT_EARN_A_TURN || rival_losses <= sharing->losses ||
        ev_is_active(&sharing->courtesy))
        return;
    ev_timer_init(&sharing->courtesy, on_courtesy_over, COURTESY_S, 0);
    ev_timer_start(sharing->catalog->options.loop->ev, &sharing->courtesy);
}
