/* The catalog's database, with its files damaged. */
#include "broker/catalog/database_internal.h"

#include "lib/base/log.h"
#include "unit.h"

#include <glib/gstdio.h>
#include <unistd.h>

enum {
    DEFAULT_ROUNDS = 100,
    DAMAGES_PER_ROUND = 20,
    KEYS = 200,
    PAGE_BYTES = 4096
};

struct bench {
    GRand *rand;
    char *directory, *main_path, *recent_path, *spare_path;
    struct database *database;
    struct slice values[KEYS];
    struct error error;
};

static GString *logged;

static void note_line(const struct log_line *line)
{
    g_string_append(logged, line->text);
}

static bool collect(void *entries, struct slice key, struct slice value,
                    struct error *error G_GNUC_UNUSED)
{
    database_write(entries, key, value);
    return true;
}

static void assert_entries_are_whole(const struct bench *bench, struct buffer *entries)
{
    struct buffer expected = {0};
    for (size_t key = 0; key < KEYS; key++) {
        if (bench->values[key].len > 0)
            database_write(&expected, slice_of(&(uint8_t){(uint8_t)key}, 1), bench->values[key]);
    }
    assert_slice_equal(buffer_slice(entries), buffer_slice(&expected));
    buffer_free(&expected);
    buffer_free(entries);
}

static void open_whole(struct bench *bench)
{
    struct buffer entries = {0};
    g_string_truncate(logged, 0);
    bench->database = database_open(bench->directory, collect, &entries, &bench->error);
    assert_non_null(bench->database);
    assert_entries_are_whole(bench, &entries);
}

/* Of an open database, this sees what a start after a crash would. */
static void read_whole(struct bench *bench)
{
    struct buffer entries = {0};
    assert_true(database_read(bench->directory, collect, &entries, &bench->error));
    assert_entries_are_whole(bench, &entries);
}

static void close_database(struct bench *bench)
{
    g_clear_pointer(&bench->database, database_close);
}

/* Deletions, small values, and some that take pages of their own. */
static void commit_some(struct bench *bench, size_t count)
{
    struct buffer writes = {0};
    for (; count > 0; count--) {
        uint8_t key = (uint8_t)unit_rand_below(bench->rand, KEYS);
        size_t kind = unit_rand_below(bench->rand, 20);
        size_t len = kind < 3 ? 0 : 1 + unit_rand_below(bench->rand, kind == 3 ? 6000 : 100);
        g_autofree uint8_t *bytes = g_malloc(len + 1);
        unit_rand_fill(bench->rand, bytes, len);
        slice_free(&bench->values[key]);
        bench->values[key] = slice_copy(slice_of(bytes, len));
        database_write(&writes, slice_of(&key, 1), bench->values[key]);
    }
    assert_true(database_commit(bench->database, buffer_slice(&writes), &bench->error));
    buffer_free(&writes);
}

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);
    logged = g_string_new("");
    bench->rand = unit_rand_new();
    bench->directory = g_dir_make_tmp("warren-database-XXXXXX", NULL);
    bench->main_path = g_build_filename(bench->directory, DATABASE_MAIN_FILE, NULL);
    bench->recent_path = g_build_filename(bench->directory, DATABASE_RECENT_FILE, NULL);
    bench->spare_path = g_build_filename(bench->directory, DATABASE_SPARE_FILE, NULL);
    open_whole(bench);
    for (int commits = 0; commits < 5; commits++)
        commit_some(bench, 60);
    close_database(bench);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    close_database(bench);
    database_remove(bench->directory);
    assert_false(g_file_test(bench->directory, G_FILE_TEST_EXISTS));
    for (size_t key = 0; key < KEYS; key++)
        slice_free(&bench->values[key]);
    g_free(bench->directory);
    g_free(bench->main_path);
    g_free(bench->recent_path);
    g_free(bench->spare_path);
    g_rand_free(bench->rand);
    g_free(bench);
    g_string_free(logged, TRUE);
    return 0;
}

static GBytes *read_file(const char *path)
{
    char *bytes;
    size_t len;
    assert_true(g_file_get_contents(path, &bytes, &len, NULL));
    return g_bytes_new_take(bytes, len);
}

static void write_file(const char *path, const void *bytes, size_t len)
{
    unlink(path); /* or the file system would take the truncation for a reason to flush */
    assert_true(
        g_file_set_contents_full(path, bytes, (gssize)len, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void write_damaged(struct bench *bench, const char *path, GBytes *whole)
{
    size_t len = g_bytes_get_size(whole);
    g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(whole, NULL), len);
    size_t at = unit_rand_below(bench->rand, len);
    size_t kind = unit_rand_below(bench->rand, 10);
    if (kind < 3) /* LMDB's two roots */
        at = at % 2 * PAGE_BYTES + at / 2 % 152;
    else if (kind < 6) /* the head of a page */
        at = at - at % PAGE_BYTES + at % 32;

    if (kind == 8)
        len = at;
    else if (kind == 9)
        unit_rand_fill(bench->rand, bytes + at, MIN(len - at, PAGE_BYTES));
    else
        bytes[MIN(at, len - 1)] ^= 1 << unit_rand_below(bench->rand, 8);
    write_file(path, bytes, len);
}

static void test_any_damage_to_one_file_costs_nothing(void **state)
{
    struct bench *bench = *state;
    for (uint64_t left = unit_number_from("WARREN_TEST_ROUNDS", DEFAULT_ROUNDS); left > 0; left--) {
        const char *path = left % 4 ? bench->main_path : bench->spare_path;
        g_autoptr(GBytes) whole = read_file(path);
        for (int damages = 0; damages < DAMAGES_PER_ROUND; damages++) {
            write_damaged(bench, path, whole);
            read_whole(bench);
        }
        open_whole(bench);
        for (int commits = 0; commits < 3; commits++)
            commit_some(bench, 10);
        close_database(bench);
    }
}

static void test_loss_of_the_main_file_is_reported_and_repaired(void **state)
{
    struct bench *bench = *state;
    unlink(bench->main_path);
    open_whole(bench);
    assert_contains(logged->str, "its spare makes up for it");
    close_database(bench);
    unlink(bench->spare_path);
    open_whole(bench);
    assert_string_equal(logged->str, "");
}

static void test_main_file_that_has_gone_back_a_commit_is_not_believed(void **state)
{
    struct bench *bench = *state;
    open_whole(bench);
    g_autoptr(GBytes) earlier = read_file(bench->main_path);
    commit_some(bench, 60); /* too many to be recent */
    close_database(bench);
    write_file(bench->main_path, g_bytes_get_data(earlier, NULL), g_bytes_get_size(earlier));
    open_whole(bench);
    assert_contains(logged->str, "lacks its latest changes");
}

static void test_damage_without_a_spare_is_refused_and_never_passes_for_less(void **state)
{
    struct bench *bench = *state;
    open_whole(bench);
    commit_some(bench, 0); /* so that both of LMDB's roots lead to the same entries */
    close_database(bench);
    unlink(bench->spare_path);
    g_autoptr(GBytes) whole = read_file(bench->main_path);
    unsigned refusals = 0;
    for (int damages = 0; damages < 500; damages++) {
        struct buffer entries = {0};
        write_damaged(bench, bench->main_path, whole);
        if (database_read(bench->directory, collect, &entries, &bench->error)) {
            assert_entries_are_whole(bench, &entries);
        } else {
            assert_contains(bench->error.text, "data.mdb is damaged");
            refusals++;
        }
    }
    assert_true(refusals > 0);
}

static void test_every_commit_outlives_a_crash_without_the_spare(void **state)
{
    struct bench *bench = *state;
    open_whole(bench);
    unlink(bench->spare_path);
    for (int commits = 0; commits < 200; commits++) {
        commit_some(bench, 1 + unit_rand_below(bench->rand, 3));
        read_whole(bench);
    }
}

static void commit_text(struct bench *bench, const char *text)
{
    struct buffer writes = {0};
    slice_free(&bench->values[0]);
    bench->values[0] = slice_copy(slice_of_string(text));
    database_write(&writes, slice_of(&(uint8_t){0}, 1), bench->values[0]);
    assert_true(database_commit(bench->database, buffer_slice(&writes), &bench->error));
    buffer_free(&writes);
}

static void test_torn_commit_leaves_the_one_before(void **state)
{
    struct bench *bench = *state;
    open_whole(bench);
    unlink(bench->spare_path);
    commit_text(bench, "kept");
    commit_text(bench, "torn");
    g_autoptr(GBytes) whole = read_file(bench->recent_path);
    write_file(bench->recent_path, g_bytes_get_data(whole, NULL), PAGE_BYTES + 30);
    slice_put((uint8_t *)bench->values[0].data, SLICE("kept"));
    read_whole(bench);
}

static void test_damage_to_the_recent_commits_costs_nothing_after_a_crash(void **state)
{
    struct bench *bench = *state;
    open_whole(bench);
    commit_text(bench, "first");
    commit_text(bench, "second");
    g_autoptr(GBytes) whole = read_file(bench->recent_path);
    for (int damages = 0; damages < 200; damages++) {
        write_damaged(bench, bench->recent_path, whole);
        read_whole(bench);
    }
}

static void test_unreadable_recent_commits_are_reported(void **state)
{
    struct bench *bench = *state;
    unlink(bench->recent_path);
    assert_int_equal(g_mkdir(bench->recent_path, 0700), 0);
    read_whole(bench);
    assert_non_null(strstr(logged->str, bench->recent_path));
    g_rmdir(bench->recent_path);
}

static void test_spare_stays_in_proportion_to_the_entries(void **state)
{
    struct bench *bench = *state;
    GStatBuf status;
    open_whole(bench);
    for (int commits = 0; commits < 30; commits++)
        commit_some(bench, 1000);
    assert_int_equal(g_stat(bench->spare_path, &status), 0);
    assert_in_range(status.st_size, 1, 2 * MIB);
    close_database(bench);
    unlink(bench->main_path);
    open_whole(bench);
}

#define WITH_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    log_set_sink(note_line);
    const struct CMUnitTest tests[] = {
        WITH_BENCH(test_any_damage_to_one_file_costs_nothing),
        WITH_BENCH(test_loss_of_the_main_file_is_reported_and_repaired),
        WITH_BENCH(test_main_file_that_has_gone_back_a_commit_is_not_believed),
        WITH_BENCH(test_damage_without_a_spare_is_refused_and_never_passes_for_less),
        WITH_BENCH(test_every_commit_outlives_a_crash_without_the_spare),
        WITH_BENCH(test_torn_commit_leaves_the_one_before),
        WITH_BENCH(test_damage_to_the_recent_commits_costs_nothing_after_a_crash),
        WITH_BENCH(test_unreadable_recent_commits_are_reported),
        WITH_BENCH(test_spare_stays_in_proportion_to_the_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
