/* Two replicas of a priority queue have crashed, and one has lost the end of its journal. Whichever
 * leads first, and whatever the queue had done, comparing them must cost no message. */
#include "broker/replica/internal.h"
#include "store_rig.h"

enum {
    PRIORITIES = 3,
    LONGEST_HISTORY = 5
};

/* In a history, A, B and C publish with a priority each, and a, b and c settle its oldest. */
static const char steps[] = "ABCabc";

struct trial {
    struct slice history;
    size_t kept; /* how many of its steps the stale replica has */
    bool stale_leads, stale_forgets, whole_forgets;
};

struct replica {
    struct home home;
    struct leader leader;
    struct follower follower;
};

static void ignore_record(struct group_observer *observer G_GNUC_UNUSED,
                          uint64_t lane G_GNUC_UNUSED, const struct record *record G_GNUC_UNUSED)
{
}

static void ignore(struct group_observer *observer G_GNUC_UNUSED)
{
}

static void take_step(struct spool_group *group, char step)
{
    uint64_t lane = (uint64_t)(g_ascii_tolower(step) - 'a');
    struct spool *spool = group_find(group, lane);
    if (g_ascii_isupper(step)) {
        struct message *message = rig_message(1, 8);
        spool_append(spool ? spool : group_open_spool(group, lane), message);
        message_unref(message);
    } else {
        struct range run;
        assert_true(range_set_next(spool_live_seqs(spool), &(struct range){0, UINT64_MAX}, &run));
        spool_discard(spool, range_of_one(run.first));
    }
    group_commit(group, group_close_batch(group));
}

/* A restart may or may not bring back a lane that is empty. */
static void replica_open(struct replica *replica, struct rig *rig, struct slice history,
                         bool forgets_empty_lanes)
{
    static struct group_observer nobody = {.on_record = ignore_record, .on_commit_wanted = ignore};
    static uint64_t last_owner;
    struct spool_group *group = group_new(rig->store, ++last_owner, &nobody);
    *replica = (struct replica){
        .home.group = group, .leader.home = &replica->home, .follower.leader = &replica->leader};
    group_lead(group);
    group_number_from(group, (uint64_t)1 << EPOCH_SHIFT);
    for (size_t i = 0; i < history.len; i++)
        take_step(group, (char)history.data[i]);
    group_follow(group);
    GROUP_EACH_SPOOL (spool, group) {
        if (forgets_empty_lanes && spool_live_count(spool) == 0)
            spool_delete(spool);
    }
}

/* True if the leader makes way instead of levelling. */
static bool compare(struct replica *leader, const struct replica *mirror, bool may_yield)
{
    static struct peer peer;
    leader->follower.peer = &peer;
    struct copy *copy = copy_new(&leader->follower);
    struct buffer summary = {0};
    GROUP_EACH_SPOOL (spool, mirror->home.group)
        mirror_summarize_lane(&summary, spool);
    for (struct reader reader = reader_of(buffer_slice(&summary)); reader.rest.len > 0;)
        assert_true(copy_read_lane(copy, &reader));
    bool yields = may_yield && copy_is_ahead(copy, true);
    if (!yields)
        copy_level_leader(copy, true);
    buffer_free(&summary);
    copy_free(copy);
    return yields;
}

static bool holds_all_of(const struct replica *replica, const struct replica *other)
{
    GROUP_EACH_SPOOL (wanted, other->home.group) {
        const struct spool *spool = group_find(replica->home.group, spool_lane(wanted));
        struct range missing;
        if (range_set_next_not_in(spool_live_seqs(wanted),
                                  spool ? spool_live_seqs(spool) : &(struct range_set){0},
                                  &(struct range){0, UINT64_MAX}, &missing))
            return false;
    }
    return true;
}

static void run_trial(struct rig *rig, struct trial trial)
{
    struct replica replicas[3];
    struct replica *stale = &replicas[0];
    struct replica *whole = &replicas[1];
    struct replica *truth = &replicas[2];
    replica_open(stale, rig, slice_of(trial.history.data, trial.kept), trial.stale_forgets);
    replica_open(whole, rig, trial.history, trial.whole_forgets);
    replica_open(truth, rig, trial.history, false);

    /* Each makes way once at most. */
    size_t leader = trial.stale_leads ? 0 : 1;
    for (size_t yields = 0; compare(&replicas[leader], &replicas[1 - leader], yields < 2); yields++)
        leader = 1 - leader;
    if (!holds_all_of(&replicas[leader], truth))
        fail_msg("%.*s cut after %zu loses a message: stale leads %d, stale forgets %d, whole "
                 "forgets %d",
                 (int)trial.history.len, (const char *)trial.history.data, trial.kept,
                 trial.stale_leads, trial.stale_forgets, trial.whole_forgets);

    for (size_t i = 0; i < G_N_ELEMENTS(replicas); i++)
        group_free(replicas[i].home.group, true);
}

/* False if it settles a message that is not there. */
static bool spell_history(size_t number, char *history, size_t len)
{
    int waiting[PRIORITIES] = {0};
    for (size_t i = 0; i < len; i++, number /= strlen(steps)) {
        history[i] = steps[number % strlen(steps)];
        int *count = &waiting[g_ascii_tolower(history[i]) - 'a'];
        *count += g_ascii_isupper(history[i]) ? 1 : -1;
        if (*count < 0)
            return false;
    }
    return true;
}

static void test_no_lost_tail_costs_a_priority_queue_a_message(void **state)
{
    char history[LONGEST_HISTORY];
    for (size_t len = 1, count = strlen(steps); len <= LONGEST_HISTORY;
         len++, count *= strlen(steps)) {
        for (size_t number = 0; number < count; number++) {
            if (!spell_history(number, history, len))
                continue;
            for (size_t i = 0; i < len * 8; i++)
                run_trial(*state,
                          (struct trial){slice_of(history, len), i / 8, i & 1, i & 2, i & 4});
            rig_run_until_idle(*state);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_no_lost_tail_costs_a_priority_queue_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
