/* The store on a disk that works, or that fails without losing anything. */
#include "store_rig.h"

#include <errno.h>

enum {
    BODY = 1000,
    TICKS_TO_TIDY = 25
};

static void test_sync_is_reported_only_after_the_disk_has_synced(void **state)
{
    struct rig *rig = *state;
    struct flag synced = flag_make();
    rig_publish(rig, rig_spool(rig, 0), 0, 1, BODY);
    uint64_t first = store_request_sync(rig->store);
    store_await_sync(rig->store, &synced.task);
    loop_finish_turn(rig->options.loop);
    assert_int_equal(store_sync_state(rig->store, first), STORE_SYNC_PENDING);
    assert_false(synced.raised);

    rig_publish(rig, rig_spool(rig, 0), 1, 2, BODY);
    uint64_t second = store_request_sync(rig->store);
    assert_true(manual_worker_run_one(&rig->journal_worker));
    assert_true(manual_worker_finish_one(&rig->journal_worker));
    loop_finish_turn(rig->options.loop);
    assert_true(synced.raised);
    assert_int_equal(store_sync_state(rig->store, first), STORE_SYNC_DONE);
    assert_int_equal(store_sync_state(rig->store, second), STORE_SYNC_PENDING);

    rig_restart(rig, rig_cut_power);
    assert_int_equal(spool_ready_count(rig_spool(rig, 0)), 1);
    rig_consume(rig, rig_spool(rig, 0), 0, 1, BODY);
}

static void test_nothing_is_confirmed_after_a_failed_sync(void **state)
{
    struct rig *rig = *state;
    struct flag woken = flag_make();
    rig_publish(rig, rig_spool(rig, 0), 0, 1, BODY);
    store_await_sync(rig->store, &woken.task);
    rig->disk->sync_error = EIO;
    assert_int_equal(rig_sync(rig), STORE_SYNC_FAILED);
    assert_true(woken.raised);
    assert_contains(rig->log->str, "no persistent message will be confirmed");

    rig->disk->sync_error = 0;
    rig_publish(rig, rig_spool(rig, 0), 1, 1000, BODY);
    rig_tick(rig, TICKS_TO_TIDY);
    assert_int_equal(rig_sync(rig), STORE_SYNC_FAILED);
    rig_consume(rig, rig_spool(rig, 0), 0, 1000, BODY);
}

static void test_failed_sync_of_a_segment_stops_confirms_and_loses_nothing(void **state)
{
    struct rig *rig = *state;
    rig->disk->failing_prefix = "spool/";
    rig->disk->sync_error = ENOSPC;
    uint64_t confirmed = 0;
    do {
        assert_true(confirmed < 2000);
        rig_publish(rig, rig_spool(rig, 0), confirmed, confirmed + 10, BODY);
    } while (rig_sync(rig) == STORE_SYNC_DONE && (confirmed += 10));

    rig->disk->sync_error = 0;
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 0, confirmed, BODY);
}

static void check_that_confirms_only_wait(struct rig *rig)
{
    rig_publish(rig, rig_spool(rig, 0), 0, 100, BODY);
    assert_int_equal(rig_sync(rig), STORE_SYNC_PENDING);
    rig_tick(rig, TICKS_TO_TIDY);
    assert_int_equal(rig_sync(rig), STORE_SYNC_PENDING);
    assert_contains(rig->log->str, "confirms wait");

    rig->disk->capacity_bytes = FAKE_DISK_UNLIMITED;
    rig->disk->open_error = 0;
    rig_tick(rig, 1);
    assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 0, 100, BODY);
}

static void test_full_disk_delays_confirms_until_there_is_room(void **state)
{
    struct rig *rig = *state;
    rig->disk->capacity_bytes = 64 * KIB;
    check_that_confirms_only_wait(rig);
}

/* Leaves a backlog in two segments, and not one byte free. */
static void fill_disk(struct rig *rig, uint64_t reserve_bytes)
{
    rig->options.reserve_bytes = reserve_bytes;
    rig->options.journal_file_bytes = GIB; /* so that no file is there to be reused */
    rig_restart(rig, rig_stop);
    rig_tick(rig, 1);
    rig_publish(rig, rig_spool(rig, 0), 0, 1000, 10 * KIB);
    rig_sync(rig);
    rig->disk->capacity_bytes = fake_disk_used_bytes(rig->disk, "");
}

static void test_full_disk_is_freed_by_even_a_slow_consumer(void **state)
{
    struct rig *rig = *state;
    fill_disk(rig, 4 * MIB);
    for (uint64_t id = 0; id < 1000; id++) {
        rig_consume(rig, rig_spool(rig, 0), id, id + 1, 10 * KIB);
        rig_tick(rig, 1);
    }
    assert_contains(rig->log->str, "confirms wait");
    rig_tick(rig, TICKS_TO_TIDY);
    assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "spool"), 0);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "reserve"), 4 * MIB);
}

static void test_node_stops_and_starts_on_a_full_disk(void **state)
{
    struct rig *rig = *state;
    fill_disk(rig, 16 * MIB);
    rig_consume(rig, rig_spool(rig, 0), 0, 10, 10 * KIB);
    rig_stop(rig);
    /* The start removes segments that the journal makes redundant; something else takes that. */
    g_auto(GStrv) segments = fake_disk_paths(rig->disk, "spool");
    for (char **path = segments; *path; path++)
        g_byte_array_set_size(fake_disk_contents(rig->disk, *path), 0);
    rig->disk->capacity_bytes = fake_disk_used_bytes(rig->disk, "");
    assert_true(rig_open(rig));
    rig_consume(rig, rig_spool(rig, 0), 10, 1000, 10 * KIB);
}

static void test_lack_of_descriptors_delays_confirms_until_one_is_free(void **state)
{
    struct rig *rig = *state;
    rig->disk->open_error = EMFILE;
    check_that_confirms_only_wait(rig);
}

static void test_publisher_waits_while_nothing_can_be_paged_out(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    rig->disk->failing_prefix = "spool/";
    rig->disk->write_error = ENOSPC;
    rig->disk->remove_error = EIO;
    struct flag room = flag_make();
    uint64_t count = 0;
    for (; !spool_await_room(spool, &room.task); count++) {
        struct message *message = rig_message(count, BODY);
        spool_append(spool, message);
        message_unref(message);
    }
    rig_tick(rig, 5);
    assert_false(room.raised);

    rig->disk->write_error = 0;
    rig_tick(rig, 2);
    assert_true(room.raised);

    /* The files of the failed attempts are still there, and must not hide the good one. */
    rig_churn(rig, 4);
    rig->disk->remove_error = 0;
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 0, count, BODY);
}

static void test_failed_read_is_retried_and_loses_nothing(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    struct flag loaded = flag_make();
    rig_publish(rig, spool, 0, 1000, BODY);
    spool_watch(spool, &loaded.task);
    rig->disk->read_error = EIO;
    assert_null(spool_get(spool, 0));
    rig_run_until_idle(rig);
    assert_false(loaded.raised);

    rig->disk->read_error = 0;
    rig_tick(rig, 1);
    assert_true(loaded.raised);
    rig_consume(rig, spool, 0, 1000, BODY);
}

static void test_stopped_store_leaves_its_watchers_alone(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    struct flag loaded = flag_make();
    rig_publish(rig, spool, 0, 1000, BODY);
    spool_watch(spool, &loaded.task);
    rig->disk->read_error = EIO;
    assert_null(spool_get(spool, 0));
    rig_run_until_idle(rig);

    store_tick(rig->store);
    rig_stop(rig);
    assert_false(loaded.raised);
}

static void test_one_record_serves_a_message_in_many_spools(void **state)
{
    struct rig *rig = *state;
    const size_t size = 50 * KIB;
    struct message *message = rig_message(7, size);
    uint64_t before = rig->disk->written_bytes;
    for (uint64_t owner = 0; owner < RIG_SPOOLS; owner++)
        spool_append(rig_spool(rig, owner), message);
    message_unref(message);
    assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    assert_in_range(rig->disk->written_bytes - before, size, size + 8 * KIB);

    rig_restart(rig, rig_cut_power);
    assert_in_range(store_resident_bytes(rig->store), size, size + KIB);
    for (uint64_t owner = 0; owner < RIG_SPOOLS; owner++)
        rig_consume(rig, rig_spool(rig, owner), 7, 8, size);
    assert_int_equal(store_resident_bytes(rig->store), 0);
}

static void test_each_place_of_a_shared_message_counts_as_memory(void **state)
{
    struct rig *rig = *state;
    struct message *message = rig_message(0, 0);
    for (uint64_t owner = 0; owner < RIG_SPOOLS; owner++)
        spool_append(rig_spool(rig, owner), message);
    assert_true(store_resident_bytes(rig->store) > RIG_SPOOLS * sizeof(void *));
    message_unref(message);
}

static void test_message_consumed_in_time_is_written_once(void **state)
{
    struct rig *rig = *state;
    rig_churn(rig, 20);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "spool"), 0);
    assert_in_range(rig->disk->written_bytes, 0, 30 * rig->options.journal_file_bytes);
}

static void test_requeued_message_keeps_its_place_even_from_disk(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    rig_publish(rig, spool, 0, 2000, BODY);
    struct spool_receipt first = rig_take(rig, spool, 0, BODY);
    rig_consume(rig, spool, 1, 500, BODY);
    struct spool_receipt second = rig_take(rig, spool, 500, BODY);
    rig_consume(rig, spool, 501, 1500, BODY);
    store_set_memory_limit(rig->store, 1);
    rig_tick(rig, TICKS_TO_TIDY);

    spool_requeue(spool, second);
    spool_requeue(spool, first);
    assert_null(spool_get(spool, first.seq));
    assert_int_equal(spool_ready_bytes(spool), 502 * BODY);
    rig_consume(rig, spool, 0, 1, BODY);
    rig_consume(rig, spool, 500, 501, BODY);
    rig_consume(rig, spool, 1500, 2000, BODY);
}

static void test_memory_is_bounded_under_a_backlog_and_with_all_of_it_taken(void **state)
{
    struct rig *rig = *state;
    const uint64_t count = 20000;
    const uint64_t limit = rig->options.memory_bytes + 2 * BODY;
    struct spool *spool = rig_spool(rig, 0);
    for (uint64_t id = 0; id < count; id++) {
        rig_publish(rig, spool, id, id + 1, BODY);
        assert_in_range(store_resident_bytes(rig->store), 0, limit);
    }
    for (uint64_t id = 0; id < count; id++) {
        rig_take(rig, spool, id, BODY);
        assert_in_range(store_resident_bytes(rig->store), 0, limit);
    }
    assert_int_equal(spool_live_count(spool), count);
}

static void test_backlog_goes_to_disk_even_with_memory_to_spare(void **state)
{
    struct rig *rig = *state;
    store_set_memory_limit(rig->store, GIB);
    struct spool *spool = spool_new(rig->store, (struct spool_key){0}, false);
    rig_publish(rig, spool, 0, 1000, 40 * KIB);
    rig_run_until_idle(rig);
    assert_in_range(store_resident_bytes(rig->store), 0, 2 * MIB);
    for (uint64_t id = 0; id < 1000; id++) {
        rig_take(rig, spool, id, 40 * KIB);
        assert_in_range(store_resident_bytes(rig->store), 0, 8 * MIB);
    }
}

static void test_message_larger_than_the_memory_limit_gets_through(void **state)
{
    struct rig *rig = *state;
    rig_publish(rig, rig_spool(rig, 0), 0, 3, 3 * MIB);
    rig_consume(rig, rig_spool(rig, 0), 0, 1, 3 * MIB);
    rig_restart(rig, rig_stop);
    rig_consume(rig, rig_spool(rig, 0), 1, 3, 3 * MIB);
}

static void test_disk_is_bounded_with_one_ancient_taken_message(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, RIG_SPOOLS - 1);
    rig_publish(rig, spool, 1, 2, BODY);
    rig_take(rig, spool, 1, BODY);
    rig_churn(rig, 60);
    assert_in_range(fake_disk_used_bytes(rig->disk, ""), 0, 6 * rig->options.journal_file_bytes);
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, RIG_SPOOLS - 1), 1, 2, BODY);
}

static void test_disk_is_bounded_with_a_straggler_in_every_segment(void **state)
{
    struct rig *rig = *state;
    const size_t size = 10 * KIB;
    struct spool *spool = rig_spool(rig, 0);
    rig_publish(rig, spool, 0, 3000, size);
    for (uint64_t id = 0; id < 3000; id += 500) {
        rig_take(rig, spool, id, size);
        rig_consume(rig, spool, id + 1, id + 500, size);
    }
    /* Even if the first attempts to compact fail. */
    rig->disk->failing_prefix = "spool/";
    rig->disk->write_error = ENOSPC;
    rig_tick(rig, 2 * TICKS_TO_TIDY);
    rig->disk->write_error = 0;
    rig_tick(rig, 2 * TICKS_TO_TIDY);
    assert_in_range(fake_disk_used_bytes(rig->disk, "spool"), 6 * size, 7 * size);

    rig_restart(rig, rig_cut_power);
    for (uint64_t id = 0; id < 3000; id += 500)
        rig_consume(rig, rig_spool(rig, 0), id, id + 1, size);
}

static void test_many_restarts_do_not_pile_up_journal_files(void **state)
{
    struct rig *rig = *state;
    rig_publish(rig, rig_spool(rig, 0), 0, 1, BODY);
    for (int i = 0; i < 300; i++) {
        rig_tick(rig, 1);
        rig_restart(rig, rig_stop);
    }
    assert_in_range(fake_disk_used_bytes(rig->disk, ""), 0, 4 * rig->options.journal_file_bytes);
    rig_consume(rig, rig_spool(rig, 0), 0, 1, BODY);
}

static void test_clean_stop_repeats_nothing_and_keeps_marks_and_returns(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    rig_publish(rig, spool, 0, 1000, BODY);
    rig_consume(rig, spool, 0, 10, BODY);
    spool_set_returns(spool, rig_take(rig, spool, 10, BODY).seq, 3);
    rig_churn(rig, 4);
    rig_consume(rig, spool, 11, 12, BODY);

    rig_restart(rig, rig_stop);
    rig_restart(rig, rig_stop);
    spool = rig_spool(rig, 0);
    assert_int_equal(spool_ready_count(spool), 989);
    assert_int_equal(spool_ready_bytes(spool), 989 * BODY);
    assert_true(spool_was_delivered(spool, 10));
    assert_false(spool_was_delivered(spool, 12));
    assert_int_equal(spool_returns(spool, 10), 3);
    assert_int_equal(spool_returns(spool, 12), 0);
    rig_consume(rig, spool, 10, 11, BODY);
    rig_consume(rig, spool, 12, 1000, BODY);
    assert_string_equal(rig->log->str, "");
}

static void test_unclean_start_marks_everything_delivered(void **state)
{
    struct rig *rig = *state;
    rig_publish(rig, rig_spool(rig, 0), 0, 3, BODY);
    rig_restart(rig, rig_stop);
    rig_restart(rig, rig_kill);
    rig_publish(rig, rig_spool(rig, 0), 3, 4, BODY);
    assert_true(spool_was_recovered(rig_spool(rig, 0), 2));
    assert_false(spool_was_recovered(rig_spool(rig, 0), 3));
    rig_restart(rig, rig_stop);
    assert_true(spool_was_delivered(rig_spool(rig, 0), 2));
    assert_false(spool_was_delivered(rig_spool(rig, 0), 3));
}

static void test_deleted_key_can_be_used_again(void **state)
{
    struct rig *rig = *state;
    rig_publish(rig, rig_spool(rig, 0), 0, 1000, BODY);
    rig_churn(rig, 4);
    assert_null(spool_get(rig_spool(rig, 0), 0));
    loop_finish_turn(rig->options.loop);
    g_clear_pointer(&rig->spools[0], spool_delete);

    rig_publish(rig, rig_spool(rig, 0), 5000, 6000, BODY);
    rig_churn(rig, 4);
    rig_restart(rig, rig_cut_power);
    assert_int_equal(spool_ready_count(rig_spool(rig, 0)), 1000);
    rig_consume(rig, rig_spool(rig, 0), 5000, 6000, BODY);
    rig_tick(rig, TICKS_TO_TIDY);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "spool"), 0);
}

static void test_transient_spool_leaves_nothing_after_a_restart(void **state)
{
    struct rig *rig = *state;
    uint64_t journal_bytes = fake_disk_used_bytes(rig->disk, "journal");
    rig_publish(rig, spool_new(rig->store, (struct spool_key){0}, false), 0, 1000, BODY);
    rig_run_until_idle(rig);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "journal"), journal_bytes);
    assert_true(fake_disk_used_bytes(rig->disk, "spool") > 0);

    rig_restart(rig, rig_kill);
    rig_run_until_idle(rig);
    assert_null(rig->spools[0]);
    assert_int_equal(fake_disk_used_bytes(rig->disk, "spool"), 0);
}

static void test_checkpoint_writes_no_faster_than_the_journal_syncs(void **state)
{
    struct rig *rig = *state;
    store_set_memory_limit(rig->store, GIB);
    struct message *message = rig_message(0, 60 * KIB);
    for (uint64_t lane = 0; lane < 200; lane++)
        spool_append(spool_new(rig->store, (struct spool_key){0, lane}, true), message);
    message_unref(message);

    uint64_t largest_batch = 0;
    for (int i = 0; i < 50; i++) {
        rig_publish(rig, rig_spool(rig, 1), 0, 1, 16 * KIB);
        store_request_sync(rig->store);
        for (int turn = 0; turn < 20; turn++)
            loop_finish_turn(rig->options.loop);
        uint64_t before = rig->disk->written_bytes;
        manual_worker_run_one(&rig->journal_worker);
        manual_worker_finish_one(&rig->journal_worker);
        largest_batch = MAX(largest_batch, rig->disk->written_bytes - before);
    }
    assert_in_range(largest_batch, MIB, 3 * MIB);
}

static void test_waiters_may_outlive_the_store(void **state)
{
    struct rig *rig = *state;
    struct flag room = flag_make();
    struct flag synced = flag_make();
    rig_publish(rig, rig_spool(rig, 0), 0, 1, BODY);
    store_stop(rig->store);
    store_set_memory_limit(rig->store, 1);
    rig_run_until_idle(rig);
    assert_true(spool_await_room(rig_spool(rig, 0), &room.task));
    store_await_sync(rig->store, &synced.task);
    rig_kill(rig);
    assert_null(room.task.list);
    assert_null(synced.task.list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_sync_is_reported_only_after_the_disk_has_synced),
        rig_test(test_nothing_is_confirmed_after_a_failed_sync),
        rig_test(test_failed_sync_of_a_segment_stops_confirms_and_loses_nothing),
        rig_test(test_full_disk_delays_confirms_until_there_is_room),
        rig_test(test_full_disk_is_freed_by_even_a_slow_consumer),
        rig_test(test_node_stops_and_starts_on_a_full_disk),
        rig_test(test_lack_of_descriptors_delays_confirms_until_one_is_free),
        rig_test(test_publisher_waits_while_nothing_can_be_paged_out),
        rig_test(test_failed_read_is_retried_and_loses_nothing),
        rig_test(test_stopped_store_leaves_its_watchers_alone),
        rig_test(test_one_record_serves_a_message_in_many_spools),
        rig_test(test_each_place_of_a_shared_message_counts_as_memory),
        rig_test(test_message_consumed_in_time_is_written_once),
        rig_test(test_requeued_message_keeps_its_place_even_from_disk),
        rig_test(test_memory_is_bounded_under_a_backlog_and_with_all_of_it_taken),
        rig_test(test_backlog_goes_to_disk_even_with_memory_to_spare),
        rig_test(test_message_larger_than_the_memory_limit_gets_through),
        rig_test(test_disk_is_bounded_with_one_ancient_taken_message),
        rig_test(test_disk_is_bounded_with_a_straggler_in_every_segment),
        rig_test(test_many_restarts_do_not_pile_up_journal_files),
        rig_test(test_clean_stop_repeats_nothing_and_keeps_marks_and_returns),
        rig_test(test_unclean_start_marks_everything_delivered),
        rig_test(test_deleted_key_can_be_used_again),
        rig_test(test_transient_spool_leaves_nothing_after_a_restart),
        rig_test(test_checkpoint_writes_no_faster_than_the_journal_syncs),
        rig_test(test_waiters_may_outlive_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
