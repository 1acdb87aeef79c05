/* Delayed messages: on time, in order, and in bounded room. */
#include "node_rig.h"

#include "broker/store/internal.h"

enum {
    MOST_LATE_MS = 10
};

static void declare(struct node *node, const char *queue, const char *arguments)
{
    node_declare_delays(node, "delays");
    node_declare_queue(node, queue, arguments);
    node_bind(node, "delays", queue);
}

/* Wakes only when a timer asks to, so that a forgotten one shows as lateness. */
static void sleep_until(struct node *node, uint64_t end_ms)
{
    node_advance(node, 0);
    while (node->now_ms < end_ms) {
        GSequenceIter *first = g_sequence_get_begin_iter(node->timetable->timers);
        const struct timer *timer = g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
        uint64_t next_ms = timer ? CLAMP(timer->due_ms, node->now_ms, end_ms) : end_ms;
        node_advance(node, next_ms - node->now_ms);
    }
}

struct plan {
    uint64_t due_ms[600];
    bool arrived[600];
    uint64_t count;
};

static void check_arrivals(struct plan *plan, const struct taker *taker)
{
    for (size_t i = 0; i < taker_count(taker); i++) {
        struct taken taken = taker_at(taker, i);
        uint64_t due_ms = plan->due_ms[taken.id];
        assert_in_range(taken.at_ms, due_ms + 1, due_ms + MOST_LATE_MS);
        assert_false(plan->arrived[taken.id]);
        plan->arrived[taken.id] = true;
        for (uint64_t earlier = 0; earlier < taken.id; earlier++)
            assert_true(plan->arrived[earlier] || plan->due_ms[earlier] > due_ms);
        taker_settle(taker, i, SETTLE_ACK);
    }
}

static uint64_t any_span_ms(GRand *rand)
{
    return 1 + unit_rand_below(rand, (size_t)1 << unit_rand_below(rand, 30));
}

static void test_messages_are_on_time_and_in_order_across_levels_and_restarts(void **state)
{
    struct node *node = *state;
    GRand *rand = node->rig->rand;
    struct plan plan = {0};
    declare(node, "q", "");
    while (plan.count < G_N_ELEMENTS(plan.due_ms)) {
        struct taker *taker = taker_new(node, "q", SIZE_MAX);
        if (g_rand_boolean(rand))
            store_set_memory_limit(node->rig->store, 1);
        for (int i = 0; i < 30; i++, plan.count++) {
            /* Often at the same time as an earlier one, which waits on another level. */
            uint64_t due_ms = plan.due_ms[unit_rand_below(rand, plan.count + 1)];
            if (due_ms <= node->now_ms)
                due_ms = node->now_ms + any_span_ms(rand);
            plan.due_ms[plan.count] = due_ms;
            node_publish(node, (struct letter){plan.count, "delays", "q",
                                               .delay_ms = due_ms - node->now_ms});
            sleep_until(node, node->now_ms + any_span_ms(rand) / 16);
        }
        if (plan.count == G_N_ELEMENTS(plan.due_ms))
            sleep_until(node, node->now_ms + GIB);
        check_arrivals(&plan, taker);
        taker_free(taker);
        rig_sync(node->rig);
        node_cut_power(node);
        node_start(node);
    }
    for (uint64_t id = 0; id < plan.count; id++)
        assert_true(plan.arrived[id]);
}

static void test_catching_up_after_a_long_stop_takes_few_spools(void **state)
{
    const uint64_t count = 3000;
    struct node *node = *state;
    declare(node, "q", "");
    for (uint64_t id = 0; id < count; id++)
        node_publish(node,
                     (struct letter){count - 1 - id, "delays", "q", .delay_ms = GIB - 1000 * id});
    node_stop(node);
    node->now_ms += 2 * GIB;
    node_start(node);

    struct taker *taker = taker_new(node, "q", SIZE_MAX);
    timetable_fire(node->timetable);
    guint most_spools = 0;
    while (rig_step(node->rig))
        most_spools = MAX(most_spools, g_hash_table_size(node->rig->store->spools));
    for (uint64_t id = 0; id < count; id++)
        assert_int_equal(taker_at(taker, id).id, id);
    taker_free(taker);
    assert_in_range(most_spools, 0, 500);
}

static void test_full_queue_holds_up_no_other_and_gets_all_of_its_own(void **state)
{
    const uint64_t count = 5000;
    struct node *node = *state;
    declare(node, "full", "x-max-length=100 x-overflow=reject-publish");
    declare(node, "other", "");
    for (uint64_t id = 0; id < count; id++)
        node_publish(node, (struct letter){id, "delays", "full", .delay_ms = 10});
    node_publish(node, (struct letter){0, "delays", "other", .delay_ms = 50});
    struct taker *taker = taker_new(node, "other", 1);
    sleep_until(node, node->now_ms + 50 + MOST_LATE_MS);
    size_t on_time = taker_count(taker);
    taker_free(taker);
    assert_int_equal(on_time, 1);

    rig_sync(node->rig);
    node_cut_power(node);
    node_start(node);
    taker = taker_new(node, "full", SIZE_MAX);
    sleep_until(node, node->now_ms + 5000);
    assert_int_equal(taker_count(taker), count);
    for (uint64_t id = 0; id < count; id++)
        assert_int_equal(taker_at(taker, id).id, id);
    taker_free(taker);
}

static void test_deleting_a_full_queue_drops_what_waits_for_it(void **state)
{
    struct node *node = *state;
    declare(node, "full", "x-max-length=0 x-overflow=reject-publish");
    node_publish(node, (struct letter){0, "delays", "full", .delay_ms = 10});
    sleep_until(node, node->now_ms + 100);
    node_delete_queue(node, "full");
    sleep_until(node, node->now_ms + 100);
    assert_int_equal(g_hash_table_size(node->rig->store->spools), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        node_test(test_messages_are_on_time_and_in_order_across_levels_and_restarts),
        node_test(test_catching_up_after_a_long_stop_takes_few_spools),
        node_test(test_full_queue_holds_up_no_other_and_gets_all_of_its_own),
        node_test(test_deleting_a_full_queue_drops_what_waits_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
