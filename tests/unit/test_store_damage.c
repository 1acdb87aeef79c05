/* The store on a disk that has torn, damaged or lost some of what it was given. */
#include "store_rig.h"

#include "broker/store/envelope.h"
#include "broker/store/sync_mark.h"

#include <errno.h>

enum {
    BODY = 1000
};

static struct disk *disk_of(struct rig *rig)
{
    return &rig->disk->disk;
}

/* Counts from the last if index is negative. The caller frees it. */
static char *path_at(struct rig *rig, const char *directory, int index)
{
    g_auto(GStrv) paths = fake_disk_paths(rig->disk, directory);
    int count = (int)g_strv_length(paths);
    assert_true(index < count && -index <= count);
    return g_strdup(paths[index < 0 ? count + index : index]);
}

static GByteArray *contents_at(struct rig *rig, const char *directory, int index)
{
    g_autofree char *path = path_at(rig, directory, index);
    return fake_disk_contents(rig->disk, path);
}

static void remove_at(struct rig *rig, const char *directory, int index)
{
    g_autofree char *path = path_at(rig, directory, index);
    assert_true(disk_of(rig)->remove(disk_of(rig), path, &rig->error));
    assert_true(disk_of(rig)->sync(disk_of(rig), JOURNAL_DIRECTORY, &rig->error));
}

static void remove_all(struct rig *rig, const char *directory)
{
    g_auto(GStrv) paths = fake_disk_paths(rig->disk, directory);
    for (guint left = g_strv_length(paths); left > 0; left--)
        remove_at(rig, directory, 0);
}

static uint8_t *find_body(const GByteArray *bytes, unsigned id)
{
    g_autofree char *text = g_strdup_printf("<message %u>", id);
    uint8_t *body = memmem(bytes->data, bytes->len, text, strlen(text));
    WR_ASSERT(body);
    return body;
}

/* The payload of the last STATE record in any journal file. */
static uint8_t *find_last_state(struct rig *rig)
{
    g_auto(GStrv) paths = fake_disk_paths(rig->disk, JOURNAL_DIRECTORY);
    uint8_t *found = NULL;
    for (char **path = paths; *path; path++) {
        uint64_t numbers[2];
        assert_true(file_name_parse(strchr(*path, '/') + 1, JOURNAL_FILE_KIND, numbers, 2));
        GByteArray *bytes = fake_disk_contents(rig->disk, *path);
        struct slice payload;
        for (size_t at = 0;
             envelope_open(slice_of(bytes->data + at, bytes->len - at), numbers[1], &payload);
             at += ENVELOPE_HEADER_BYTES + payload.len) {
            if (payload.data[0] == RECORD_STATE)
                found = bytes->data + at + ENVELOPE_HEADER_BYTES;
        }
    }
    WR_ASSERT(found);
    return found;
}

/* Each message in a batch of its own, then the empty batch that vouches for the last. */
static void publish_singly(struct rig *rig, uint64_t first_id, uint64_t end_id)
{
    for (uint64_t id = first_id; id < end_id; id++) {
        rig_publish(rig, rig_spool(rig, 0), id, id + 1, BODY);
        assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    }
    rig_tick(rig, 1);
}

/* Leaves the messages in a segment, and nothing but a STATE record in the journal. */
static void publish_to_segment(struct rig *rig, uint64_t first_id, uint64_t end_id)
{
    rig_publish(rig, rig_spool(rig, 0), first_id, end_id, BODY);
    store_set_memory_limit(rig->store, 1);
    rig_run_until_idle(rig);
    store_set_memory_limit(rig->store, rig->options.memory_bytes);
    rig_churn(rig, 6);
    rig_tick(rig, 1);
}

static void test_torn_tail_is_dropped_quietly(void **state)
{
    struct rig *rig = *state;
    publish_singly(rig, 0, 3);
    rig_publish(rig, rig_spool(rig, 0), 3, 6, BODY);
    rig_sync(rig);
    rig_kill(rig);
    memset(find_body(contents_at(rig, "journal", -1), 4), 0, 512);

    /* What lies past the tear stays out, also once later batches follow it. */
    assert_true(rig_open(rig));
    publish_singly(rig, 10, 12);
    rig_restart(rig, rig_kill);
    rig_consume(rig, rig_spool(rig, 0), 0, 4, BODY);
    rig_consume(rig, rig_spool(rig, 0), 10, 12, BODY);
    assert_string_equal(rig->log->str, "");
}

static void test_any_flipped_bit_in_the_journal_costs_one_message_at_most(void **state)
{
    const struct rig *seeder = *state;
    for (int round = 0; round < 300; round++) {
        struct rig *rig = rig_new(g_rand_int(seeder->rand));
        assert_true(rig_open(rig));
        rig_publish(rig, rig_spool(rig, 0), 0, 10, BODY);
        publish_singly(rig, 10, 13);
        rig_kill(rig);
        GByteArray *bytes = contents_at(rig, "journal", 0);
        size_t at = unit_rand_below(rig->rand, bytes->len - DISK_BLOCK_BYTES);
        if (g_rand_boolean(rig->rand))
            at = at - at % DISK_BLOCK_BYTES + at % 128; /* where the headers are */
        bytes->data[at] ^= 1 << unit_rand_below(rig->rand, 8);

        assert_true(rig_open(rig));
        assert_contains(rig->log->str, "is damaged");
        struct spool *spool = rig_spool(rig, 0);
        assert_in_range(spool_ready_count(spool), 12, 13);
        while (spool_ready_count(spool) > 0)
            rig_take(rig, spool, spool_head(spool), BODY);
        rig_free(rig);
    }
}

static void test_damage_in_a_segment_costs_only_the_damaged_messages(void **state)
{
    struct rig *rig = *state;
    publish_to_segment(rig, 0, 1000);
    rig_stop(rig);
    GByteArray *bytes = contents_at(rig, "spool", 0);
    *find_body(bytes, 0) ^= 1;
    memset(find_body(bytes, 500), 0xff, 40 * BODY);

    assert_true(rig_open(rig));
    rig_consume(rig, rig_spool(rig, 0), 1, 500, BODY);
    rig_consume(rig, rig_spool(rig, 0), 538, 1000, BODY);
    assert_contains(rig->log->str, "lost 1 message(s)");
    assert_int_equal(spool_live_count(rig_spool(rig, 0)), 0);
    assert_int_equal(spool_ready_bytes(rig_spool(rig, 0)), 0);
}

/* Takes the messages from 0 on, and returns how many are missing. */
static uint64_t count_missing(struct rig *rig, uint64_t published)
{
    struct spool *spool = rig_spool(rig, 0);
    uint64_t found = 0;
    while (spool_ready_count(spool) > 0) {
        struct message *message = rig_get(rig, spool, spool_head(spool));
        if (!message)
            continue;
        rig_check_message(message, spool_take(spool, message).seq, BODY);
        message_unref(message);
        found++;
    }
    return published - found;
}

static void test_unreadable_block_in_a_segment_costs_only_its_messages(void **state)
{
    struct rig *rig = *state;
    publish_to_segment(rig, 0, 1000);
    rig->disk->failing_prefix = "spool";
    rig->disk->bad_block = 50;
    assert_in_range(count_missing(rig, 1000), 4, 5);
    assert_contains(rig->log->str, "is unreadable");
}

static void test_unreadable_block_in_the_journal_costs_only_its_messages(void **state)
{
    struct rig *rig = *state;
    rig_publish(rig, rig_spool(rig, 0), 0, 100, BODY);
    rig_sync(rig); /* no later batch vouches for it, yet this is no torn tail */
    rig_kill(rig);
    rig->disk->bad_block = 5;
    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "is damaged");
    assert_in_range(count_missing(rig, 100), 4, 5);
}

static void test_journal_with_no_readable_block_is_left_for_a_later_start(void **state)
{
    struct rig *rig = *state;
    publish_singly(rig, 0, 10);
    rig_kill(rig);
    rig->disk->read_error = EIO;
    assert_false(rig_open(rig));
    rig->disk->read_error = 0;
    assert_true(rig_open(rig));
    assert_int_equal(count_missing(rig, 10), 0);
}

static void test_ready_bytes_recover_from_a_loss_without_running_empty(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    publish_to_segment(rig, 0, 500);
    remove_at(rig, "spool", 0);
    rig_publish(rig, spool, 500, 510, 10);
    assert_null(rig_get(rig, spool, 0));
    assert_in_range(spool_ready_bytes(spool), 0, 11 * BODY);

    rig_publish(rig, spool, 510, 520, 20);
    spool_requeue(spool, rig_take(rig, spool, 500, 10));
    rig_consume(rig, spool, 500, 510, 10);
    assert_int_equal(spool_ready_bytes(spool), 10 * 20);
}

static void test_ready_bytes_recover_from_a_torn_purge_without_running_empty(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    rig_publish(rig, spool, 0, 10, BODY);
    struct spool_receipt first = rig_take(rig, spool, 0, BODY);
    rig_consume(rig, spool, 1, 2, BODY);
    spool_requeue(spool, first);
    rig_sync(rig);
    spool_purge(spool);
    rig_sync(rig);
    rig_kill(rig);
    GByteArray *bytes = contents_at(rig, "journal", -1);
    uint8_t *record = bytes->data + bytes->len - DISK_BLOCK_BYTES;
    for (int skipped = 0; skipped < 2; skipped++) /* the batch's header and its first settle */
        record += ENVELOPE_HEADER_BYTES + load_u32(record);
    *record ^= 1;

    assert_true(rig_open(rig));
    spool = rig_spool(rig, 0);
    rig_publish(rig, spool, 10, 20, BODY);
    rig_consume(rig, spool, 2, 10, BODY);
    assert_int_equal(spool_ready_bytes(spool), 10 * BODY);
}

static void spread_over_three_segments(struct rig *rig)
{
    for (uint64_t id = 0; id < 1500; id += 500) {
        publish_to_segment(rig, id, id + 500);
        rig_restart(rig, rig_stop);
    }
    rig_stop(rig);
}

static void test_missing_segment_costs_only_its_messages(void **state)
{
    struct rig *rig = *state;
    spread_over_three_segments(rig);
    remove_at(rig, "spool", 1);

    assert_true(rig_open(rig));
    rig_consume(rig, rig_spool(rig, 0), 0, 500, BODY);
    rig_consume(rig, rig_spool(rig, 0), 1000, 1500, BODY);
    assert_contains(rig->log->str, "lost 500 message(s)");
}

static void test_segment_that_vanishes_while_running_costs_only_its_messages(void **state)
{
    struct rig *rig = *state;
    publish_to_segment(rig, 0, 500);
    remove_at(rig, "spool", 0);
    rig_publish(rig, rig_spool(rig, 0), 500, 1500, BODY);
    rig_consume(rig, rig_spool(rig, 0), 500, 1500, BODY);
    assert_contains(rig->log->str, "lost 500 message(s)");
}

static void test_node_with_replicas_finds_damage_in_segments_that_nobody_reads(void **state)
{
    struct rig *rig = *state;
    spread_over_three_segments(rig);
    *find_body(contents_at(rig, "spool", 2), 1200) ^= 1;
    remove_at(rig, "spool", 0);

    rig->options.holds_replicas = true;
    assert_true(rig_open(rig));
    rig_tick(rig, 20);
    assert_int_equal(spool_live_count(rig_spool(rig, 0)), 999);
    assert_contains(rig->log->str, "between numbers 0 and 499");
    assert_contains(rig->log->str, "between numbers 1200 and 1200");
}

static void test_damaged_state_record_costs_no_message(void **state)
{
    struct rig *rig = *state;
    publish_to_segment(rig, 0, 1000);
    rig_consume(rig, rig_spool(rig, 0), 0, 10, BODY);
    publish_singly(rig, 1000, 1001);
    rig_kill(rig);
    *find_last_state(rig) ^= 1;

    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "is damaged");
    assert_int_equal(spool_ready_bytes(rig_spool(rig, 0)), 991 * BODY);
    rig_churn(rig, 6);
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 10, 1001, BODY);
}

/* A checkpoint that finishes late leaves its STATE record in a file that the next one keeps. */
static void test_damaged_state_record_costs_no_message_when_an_older_one_remains(void **state)
{
    struct rig *rig = *state;
    store_set_memory_limit(rig->store, GIB);
    for (uint64_t id = 0; id < 1000; id += 100) {
        rig_publish(rig, rig_spool(rig, 0), id, id + 100, BODY);
        store_request_sync(rig->store);
        do
            loop_finish_turn(rig->options.loop);
        while (manual_worker_step(&rig->journal_worker));
    }
    rig_tick(rig, 3);
    rig_kill(rig);
    *find_last_state(rig) ^= 1;

    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "is damaged");
    rig_consume(rig, rig_spool(rig, 0), 0, 1000, BODY);
}

static void spread_over_three_journal_files(struct rig *rig)
{
    for (uint64_t id = 0; id < 15; id += 5) {
        publish_singly(rig, id, id + 5);
        rig_restart(rig, rig_kill);
    }
    rig_kill(rig);
}

static void test_missing_journal_file_costs_only_its_records(void **state)
{
    struct rig *rig = *state;
    spread_over_three_journal_files(rig);
    remove_at(rig, "journal", 1);
    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "are missing");
    rig_consume(rig, rig_spool(rig, 0), 0, 5, BODY);
    rig_consume(rig, rig_spool(rig, 0), 10, 15, BODY);
}

static void test_truncated_journal_file_costs_only_what_was_cut(void **state)
{
    struct rig *rig = *state;
    spread_over_three_journal_files(rig);
    GByteArray *bytes = contents_at(rig, "journal", 1);
    g_byte_array_set_size(bytes, (guint)(find_body(bytes, 7) - bytes->data));
    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "is damaged");
    rig_consume(rig, rig_spool(rig, 0), 0, 7, BODY);
    rig_consume(rig, rig_spool(rig, 0), 10, 15, BODY);
}

static void test_missing_newest_journal_file_is_reported_until_it_is_made_up_for(void **state)
{
    struct rig *rig = *state;
    publish_singly(rig, 0, 5);
    rig_restart(rig, rig_stop);
    rig_publish(rig, rig_spool(rig, 0), 5, 10, BODY);
    rig_sync(rig);
    rig_cut_power(rig);
    remove_at(rig, "journal", -1);

    for (int starts = 0; starts < 2; starts++) {
        rig_restart(rig, rig_cut_power);
        assert_contains(rig->log->str, "journal files 1 to 1 are missing");
        g_string_truncate(rig->log, 0);
    }
    rig_tick(rig, 3);
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 0, 5, BODY);
    assert_string_equal(rig->log->str, "");
}

static void stop_and_cut_power(struct rig *rig)
{
    rig_stop(rig);
    fake_disk_cut_power(rig->disk);
}

static void test_journal_that_is_cut_short_does_not_pass_for_a_torn_one(void **state)
{
    static void (*const endings[])(struct rig *) = {stop_and_cut_power, rig_kill};
    const struct rig *seeder = *state;
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        struct rig *rig = rig_new(g_rand_int(seeder->rand));
        assert_true(rig_open(rig));
        publish_singly(rig, 0, 5);
        endings[i](rig);
        GByteArray *bytes = contents_at(rig, "journal", -1);
        g_byte_array_set_size(bytes, (guint)(find_body(bytes, 4) - bytes->data));
        assert_true(rig_open(rig));
        assert_contains(rig->log->str, "is damaged");
        assert_int_equal(count_missing(rig, 5), 1);
        rig_free(rig);
    }
}

static void test_messages_that_fell_into_damage_are_counted_unless_settled(void **state)
{
    struct rig *rig = *state;
    struct spool *spool = rig_spool(rig, 0);
    publish_singly(rig, 0, 10);
    rig_take(rig, spool, 0, BODY);
    rig_consume(rig, spool, 1, 4, BODY);
    rig_sync(rig);
    rig_kill(rig);
    for (unsigned id = 3; id < 6; id++)
        *find_body(contents_at(rig, "journal", 0), id) ^= 1;

    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "lost 2 message(s) of queue 0000000000000000 to a damaged or "
                                   "missing file, between numbers 4 and 5");
    assert_int_equal(spool_live_count(rig_spool(rig, 0)), 5);
}

static void test_segments_outlive_a_missing_journal_and_a_crash_right_after(void **state)
{
    struct rig *rig = *state;
    publish_to_segment(rig, 0, 1000);
    rig_kill(rig);
    remove_all(rig, "journal");
    remove_all(rig, SYNC_MARK_FILE);
    assert_true(rig_open(rig));
    assert_contains(rig->log->str, "the journal is missing");
    rig_restart(rig, rig_cut_power);
    assert_int_equal(spool_ready_count(rig_spool(rig, 0)), 1000);

    rig_churn(rig, 6);
    g_string_truncate(rig->log, 0);
    rig_restart(rig, rig_cut_power);
    rig_consume(rig, rig_spool(rig, 0), 0, 1000, BODY);
    assert_string_equal(rig->log->str, "");
}

static void test_stale_bytes_of_a_reused_file_never_replay(void **state)
{
    struct rig *rig = *state;
    publish_singly(rig, 0, 60);
    rig_consume(rig, rig_spool(rig, 0), 0, 60, BODY);
    for (int i = 0; i < 100; i++) {
        rig_churn(rig, i == 0);
        rig_tick(rig, 2);
        rig_restart(rig, rig_kill);
        const GByteArray *newest = contents_at(rig, "journal", -1);
        if (!memmem(newest->data, newest->len, "<message 59>", 12))
            continue;
        rig_restart(rig, rig_kill);
        assert_null(rig->spools[0]);
        assert_string_equal(rig->log->str, "");
        return;
    }
    fail_msg("%s", "the first file was never reused");
}

static void test_newer_format_is_refused_with_nothing_changed(void **state)
{
    static const char *const newer[] = {
        "journal/0000000000000009-0000000000000001.log2",
        "spool/0000000000000001-0000000000000002.index2",
    };
    struct rig *rig = *state;
    rig_publish(rig, spool_new(rig->store, (struct spool_key){1, 0}, false), 0, 1000, BODY);
    publish_singly(rig, 0, 3);
    rig_stop(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(newer); i++) {
        assert_true(disk_of(rig)->write(disk_of(rig), newer[i], 0, SLICE("new"), &rig->error));
        g_auto(GStrv) before = fake_disk_paths(rig->disk, "");
        uint64_t written_bytes = rig->disk->written_bytes;
        assert_false(rig_open(rig));
        assert_contains(rig->error.text, "newer than this release");
        rig_run_until_idle(rig);
        g_auto(GStrv) after = fake_disk_paths(rig->disk, "");
        assert_true(g_strv_equal((const char *const *)before, (const char *const *)after));
        assert_int_equal(rig->disk->written_bytes, written_bytes);
        assert_true(disk_of(rig)->remove(disk_of(rig), newer[i], &rig->error));
    }
    assert_true(rig_open(rig));
    rig_consume(rig, rig_spool(rig, 0), 0, 3, BODY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_torn_tail_is_dropped_quietly),
        rig_test(test_any_flipped_bit_in_the_journal_costs_one_message_at_most),
        rig_test(test_damage_in_a_segment_costs_only_the_damaged_messages),
        rig_test(test_unreadable_block_in_a_segment_costs_only_its_messages),
        rig_test(test_unreadable_block_in_the_journal_costs_only_its_messages),
        rig_test(test_journal_with_no_readable_block_is_left_for_a_later_start),
        rig_test(test_ready_bytes_recover_from_a_loss_without_running_empty),
        rig_test(test_ready_bytes_recover_from_a_torn_purge_without_running_empty),
        rig_test(test_missing_segment_costs_only_its_messages),
        rig_test(test_segment_that_vanishes_while_running_costs_only_its_messages),
        rig_test(test_node_with_replicas_finds_damage_in_segments_that_nobody_reads),
        rig_test(test_damaged_state_record_costs_no_message),
        rig_test(test_damaged_state_record_costs_no_message_when_an_older_one_remains),
        rig_test(test_missing_journal_file_costs_only_its_records),
        rig_test(test_truncated_journal_file_costs_only_what_was_cut),
        rig_test(test_missing_newest_journal_file_is_reported_until_it_is_made_up_for),
        rig_test(test_journal_that_is_cut_short_does_not_pass_for_a_torn_one),
        rig_test(test_messages_that_fell_into_damage_are_counted_unless_settled),
        rig_test(test_segments_outlive_a_missing_journal_and_a_crash_right_after),
        rig_test(test_stale_bytes_of_a_reused_file_never_replay),
        rig_test(test_newer_format_is_refused_with_nothing_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
