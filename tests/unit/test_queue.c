/* Queues: when they confirm, their order, their dead letters and their duplicates. */
#include "node_rig.h"

#include <errno.h>

#define TO_TARGET "x-dead-letter-exchange= x-dead-letter-routing-key=target"

static void finish_turn(const struct node *node)
{
    loop_finish_turn(node->rig->options.loop);
}

static void page_out(struct node *node)
{
    store_set_memory_limit(node->rig->store, 1);
    rig_run_until_idle(node->rig);
}

/* Takes all that the queue has, and returns a bit for each id. */
static uint64_t ids_in(struct node *node, const char *queue)
{
    struct taker *taker = taker_new(node, queue, SIZE_MAX);
    rig_run_until_idle(node->rig);
    uint64_t ids = 0;
    for (size_t i = 0; i < taker_count(taker); i++)
        ids |= (uint64_t)1 << taker_at(taker, i).id;
    taker_free(taker);
    return ids;
}

static void commit(struct node *node, struct queue_handle *queue)
{
    confirms_begin(node->confirms);
    confirms_count(node->confirms,
                   queue->operations->sync(queue, confirms_confirmer(node->confirms),
                                           confirms_newest_tag(node->confirms)));
}

static void step_until_accepted(struct node *node, uint64_t count)
{
    while (node_accepted(node) < count)
        assert_true(rig_step(node->rig));
}

static void test_confirm_is_withheld_until_the_sync(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "q", "");
    node_publish(node, (struct letter){0, .key = "q", .transient = true});
    node_publish(node, (struct letter){1, .key = "q"});
    finish_turn(node);
    assert_int_equal(node_accepted(node), 1);

    step_until_accepted(node, 2);
    node_cut_power(node);
    node_start(node);
    assert_int_equal(ids_in(node, "q"), 2);
}

static void test_acknowledgement_confirms_without_the_sync(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "q", "");
    struct taker *taker = taker_new(node, "q", 3);
    for (uint64_t id = 0; id < 3; id++)
        node_publish(node, (struct letter){id, .key = "q"});
    finish_turn(node);
    taker_settle(taker, 1, SETTLE_ACK);
    assert_int_equal(node_accepted(node), 0);
    taker_settle(taker, 2, SETTLE_REQUEUE);
    taker_settle(taker, 0, SETTLE_ACK);
    assert_int_equal(node_accepted(node), 2);
    taker_free(taker);
}

static void test_message_that_lives_on_is_not_confirmed_early(void **state)
{
    static const struct {
        const char *queue, *arguments;
        enum settlement settlement;
    } cases[] = {
        {"rejects", TO_TARGET, SETTLE_REJECT},
        {"limits", TO_TARGET " x-queue-type=quorum x-delivery-limit=0", SETTLE_REQUEUE},
        {"deduplicates", "x-deduplication-window=5", SETTLE_ACK},
    };
    struct node *node = *state;
    node_declare_queue(node, "target", "");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        node_declare_queue(node, cases[i].queue, cases[i].arguments);
        struct taker *taker = taker_new(node, cases[i].queue, 1);
        node_publish(node, (struct letter){i, .key = cases[i].queue, .message_id = "id"});
        finish_turn(node);
        taker_settle(taker, 0, cases[i].settlement);
        finish_turn(node);
        assert_int_equal(node_accepted(node), i);
        step_until_accepted(node, i + 1);
        taker_free(taker);
    }
}

static void test_everything_is_refused_after_a_failed_sync(void **state)
{
    struct node *node = *state;
    struct queue_handle *queue = node_declare_queue(node, "q", "x-deduplication-window=5");
    node->rig->disk->sync_error = EIO;
    node_publish(node, (struct letter){0, .key = "q", .message_id = "id"});
    rig_run_until_idle(node->rig);
    node->rig->disk->sync_error = 0;
    node_publish(node, (struct letter){0, .key = "q", .message_id = "id"});
    node_publish(node, (struct letter){1, .key = "q"});
    commit(node, queue);
    rig_run_until_idle(node->rig);
    assert_int_equal(node_accepted(node), 0);
    assert_int_equal(node->refused, 4);
}

static void test_closing_confirms_nothing_but_deleting_does(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "deleted", "");
    node_declare_queue(node, "closed", "");
    node_declare_delays(node, "delays");
    node_publish(node, (struct letter){0, .key = "deleted"});
    node_publish(node, (struct letter){1, .key = "closed"});
    node_publish(node, (struct letter){2, "delays", "closed", .delay_ms = 100});
    node_delete_queue(node, "deleted");
    node_cut_power(node);
    uint64_t accepted = node->accepted;
    node_start(node);
    assert_int_equal(accepted, 1);
}

/* A rejection cannot be recorded before its message has been read back. */
static void check_that_commit_waits_for(struct node *node, enum settlement settlement)
{
    struct queue_handle *queue = node_declare_queue(node, "q", TO_TARGET);
    node_declare_queue(node, "target", "");
    struct taker *taker = taker_new(node, "q", 1);
    node_publish(node, (struct letter){0, .key = "q"});
    page_out(node);
    taker_settle(taker, 0, settlement);
    commit(node, queue);
    assert_int_equal(node_accepted(node), 1);
    step_until_accepted(node, 2);
    taker_free(taker);

    node_cut_power(node);
    node_start(node);
    assert_int_equal(ids_in(node, "q"), 0);
    assert_int_equal(ids_in(node, "target"), settlement == SETTLE_REJECT);
}

static void test_commit_waits_for_its_acknowledgements(void **state)
{
    check_that_commit_waits_for(*state, SETTLE_ACK);
}

static void test_commit_waits_for_its_rejections(void **state)
{
    check_that_commit_waits_for(*state, SETTLE_REJECT);
}

static void test_commit_is_answered_when_its_queue_is_deleted(void **state)
{
    struct node *node = *state;
    struct queue_handle *queue = node_declare_queue(node, "q", TO_TARGET);
    struct taker *taker = taker_new(node, "q", 1);
    node_publish(node, (struct letter){0, .key = "q"});
    page_out(node);
    taker_settle(taker, 0, SETTLE_REJECT);
    commit(node, queue);
    node_delete_queue(node, "q");
    assert_int_equal(node_accepted(node), 2);
    taker_free(taker);
}

static void test_mixed_backlog_keeps_its_order_with_no_memory_to_spare(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "q", "");
    for (uint64_t id = 0; id < 200; id++)
        node_publish(node,
                     (struct letter){id, .key = "q", .transient = g_rand_boolean(node->rig->rand)});
    page_out(node);
    struct taker *taker = taker_new(node, "q", SIZE_MAX);
    rig_run_until_idle(node->rig);
    for (uint64_t id = 0; id < 200; id++)
        assert_int_equal(taker_at(taker, id).id, id);
    taker_free(taker);
}

/* Ten messages die, in all three ways, and their target takes four. False if it was all over before
 * the disk had done that many operations. */
static bool cut_power_among_dead_letters(struct node *node, uint64_t operations)
{
    node_declare_queue(node, "source", TO_TARGET " x-message-ttl=100 x-max-length=5");
    node_declare_queue(node, "target", "x-max-length=4 x-overflow=reject-publish");
    struct taker *taker = taker_new(node, "source", 3);
    node->rig->disk->operations_left = operations;
    if (g_rand_boolean(node->rig->rand))
        store_set_memory_limit(node->rig->store, 1);
    for (uint64_t id = 0; id < 10; id++) {
        node_publish(node, (struct letter){id, .key = "source"});
        rig_step(node->rig);
    }
    node_advance(node, 10);
    for (size_t i = 0; i < taker_count(taker); i++)
        taker_settle(taker, i, SETTLE_REJECT);
    node_advance(node, 200);
    rig_tick(node->rig, 2);
    taker_free(taker);
    uint64_t confirmed = ((uint64_t)1 << node_accepted(node)) - 1;
    bool was_cut_short = node->rig->disk->operations_left == 0;

    node_cut_power(node);
    node_start(node);
    uint64_t found = ids_in(node, "source");
    for (int round = 0; round < 10; round++) {
        found |= ids_in(node, "target");
        node_advance(node, 100);
    }
    assert_int_equal(found & confirmed, confirmed);
    return was_cut_short;
}

static void test_dead_letter_is_in_its_source_or_its_target_after_any_power_cut(void **state)
{
    const struct node *seeder = *state;
    for (int round = 0; round < 4; round++) {
        guint32 seed = g_rand_int(seeder->rig->rand);
        bool was_cut_short = true;
        for (uint64_t operations = 0; was_cut_short; operations++) {
            struct node *node = node_new(seed);
            was_cut_short = cut_power_among_dead_letters(node, operations);
            node_free(node);
        }
    }
}

static void test_deleted_queue_still_sends_its_dead_letters(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "source", TO_TARGET " x-max-length=0");
    node_declare_queue(node, "target", "");
    node_publish(node, (struct letter){0, .key = "source"});
    taker_free(taker_new(node, "source", 0));
    node_delete_queue(node, "source");
    assert_int_equal(ids_in(node, "target"), 1);
}

static void test_expiring_queue_stays_until_its_dead_letters_are_safe(void **state)
{
    const uint64_t count = 5000;
    struct node *node = *state;
    node_declare_queue(node, "source", TO_TARGET " x-message-ttl=100 x-expires=101");
    node_declare_queue(node, "target", "");
    for (uint64_t id = 0; id < count; id++)
        node_publish(node, (struct letter){id, .key = "source"});
    page_out(node);
    store_set_memory_limit(node->rig->store, GIB);
    const struct vhost *vhost = catalog_find_vhost(node->catalog, SLICE("/"));
    for (int steps = 0; vhost_find_queue(vhost, SLICE("source")); steps++) {
        assert_true(steps < 50000);
        node->now_ms++;
        timetable_fire(node->timetable);
        rig_step(node->rig);
    }
    while (manual_worker_step(&node->catalog_worker))
        continue;
    node_cut_power(node);
    node_start(node);

    struct taker *taker = taker_new(node, "target", SIZE_MAX);
    rig_run_until_idle(node->rig);
    size_t arrived = taker_count(taker);
    taker_free(taker);
    assert_int_equal(arrived, count);
}

static void test_duplicates_are_dropped_as_a_model_of_the_window_says(void **state)
{
    enum {
        WINDOW = 7
    };
    struct node *node = *state;
    GRand *rand = node->rig->rand;
    node_declare_queue(node, "q", "x-deduplication-window=7");
    uint64_t window[WINDOW] = {0};
    size_t added = 0;
    for (int round = 0; round < 20; round++) {
        struct taker *taker = taker_new(node, "q", SIZE_MAX);
        for (size_t left = unit_rand_below(rand, 40); left > 0; left--) {
            uint64_t id = 1 + unit_rand_below(rand, (size_t)2 * WINDOW);
            bool is_new = true;
            for (size_t i = 0; i < WINDOW; i++)
                is_new &= window[i] != id;
            size_t before = taker_count(taker);
            node_publish(
                node, (struct letter){id, .key = "q", .message_id = (char[]){(char)('a' + id), 0}});
            rig_run_until_idle(node->rig);
            assert_int_equal(taker_count(taker), before + is_new);
            if (is_new) {
                window[added++ % WINDOW] = id;
                taker_settle(taker, before, SETTLE_ACK);
            }
        }
        taker_free(taker);
        page_out(node);
        rig_churn(node->rig, unit_rand_below(rand, 4));
        rig_sync(node->rig);
        node_cut_power(node);
        node_start(node);
        rig_run_until_idle(node->rig);
        assert_false(dispatch_is_recovering(node->dispatch));
    }
}

static void test_delayed_duplicate_waits_until_the_window_has_been_read(void **state)
{
    struct node *node = *state;
    node_declare_queue(node, "q", "x-deduplication-window=5");
    node_declare_delays(node, "delays");
    node_bind(node, "delays", "q");
    node_publish(node, (struct letter){0, .key = "q", .message_id = "id"});
    page_out(node);
    store_set_memory_limit(node->rig->store, GIB);
    rig_churn(node->rig, 4);
    node_publish(node, (struct letter){1, "delays", "q", "id", .delay_ms = 10});
    node_stop(node);
    node_start(node);
    assert_true(dispatch_is_recovering(node->dispatch));
    node_advance(node, 100);
    node_advance(node, 100);
    assert_int_equal(ids_in(node, "q"), 1);
}

static void ignore_answer(struct queue_request *request G_GNUC_UNUSED)
{
}

static void test_flood_does_not_outrun_the_length_limit(void **state)
{
    struct node *node = *state;
    struct queue_handle *queue = node_declare_queue(node, "q", "x-max-length=1");
    for (int i = 0; i < 8000; i++)
        node_publish(node, (struct letter){1, "", "q", .transient = true});
    finish_turn(node);

    struct queue_request count = {.kind = REQUEST_COUNT, .done = ignore_answer};
    queue->operations->request(queue, &count);
    assert_int_equal(count.message_count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        node_test(test_confirm_is_withheld_until_the_sync),
        node_test(test_acknowledgement_confirms_without_the_sync),
        node_test(test_message_that_lives_on_is_not_confirmed_early),
        node_test(test_everything_is_refused_after_a_failed_sync),
        node_test(test_closing_confirms_nothing_but_deleting_does),
        node_test(test_commit_waits_for_its_acknowledgements),
        node_test(test_commit_waits_for_its_rejections),
        node_test(test_commit_is_answered_when_its_queue_is_deleted),
        node_test(test_mixed_backlog_keeps_its_order_with_no_memory_to_spare),
        node_test(test_dead_letter_is_in_its_source_or_its_target_after_any_power_cut),
        node_test(test_flood_does_not_outrun_the_length_limit),
        node_test(test_deleted_queue_still_sends_its_dead_letters),
        node_test(test_expiring_queue_stays_until_its_dead_letters_are_safe),
        node_test(test_duplicates_are_dropped_as_a_model_of_the_window_says),
        node_test(test_delayed_duplicate_waits_until_the_window_has_been_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
