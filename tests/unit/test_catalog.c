#include "broker/catalog/catalog.h"

#include "broker/catalog/database.h"
#include "lib/amqp/table.h"
#include "node_rig.h"
#include "unit.h"

#include <glib/gstdio.h>

struct catalog_rig {
    char *directory;
    GRand *rand;
    struct manual_worker manual;
    struct catalog_options options;
    struct catalog *catalog;
    struct catalog_observer observer;
    int observed; /* definitions added, less those removed, since the catalog was opened */
};

struct answer {
    struct change_waiter waiter;
    bool has_come;
    enum amqp_reply_code code; /* 0 for success */
    uint64_t id;
};

static void on_added(struct catalog_observer *observer, struct definition *definition G_GNUC_UNUSED)
{
    CONTAINER_OF(observer, struct catalog_rig, observer)->observed++;
}

static void on_removed(struct catalog_observer *observer,
                       struct definition *definition G_GNUC_UNUSED)
{
    CONTAINER_OF(observer, struct catalog_rig, observer)->observed--;
}

static void reopen(struct catalog_rig *rig)
{
    struct error error;
    g_clear_pointer(&rig->catalog, catalog_free);
    rig->catalog = catalog_open(rig->directory, &rig->options, &error);
    assert_non_null(rig->catalog);
    catalog_observe(rig->catalog, &rig->observer);
    rig->observed = 0;
}

static void wipe(struct catalog_rig *rig)
{
    g_clear_pointer(&rig->catalog, catalog_free);
    database_remove(rig->directory);
    assert_int_equal(g_mkdir(rig->directory, 0700), 0);
}

static GBytes *read_file(const struct catalog_rig *rig, const char *name)
{
    g_autofree char *path = g_build_filename(rig->directory, name, NULL);
    char *bytes;
    size_t len;
    assert_true(g_file_get_contents(path, &bytes, &len, NULL));
    return g_bytes_new_take(bytes, len);
}

static void restore_file(const struct catalog_rig *rig, const char *name, GBytes *backup)
{
    g_autofree char *path = g_build_filename(rig->directory, name, NULL);
    assert_true(g_file_set_contents(path, g_bytes_get_data(backup, NULL),
                                    (gssize)g_bytes_get_size(backup), NULL));
}

static int set_up(void **state)
{
    struct catalog_rig *rig = *state = g_new0(struct catalog_rig, 1);
    rig->directory = g_dir_make_tmp("warren-catalog-XXXXXX", NULL);
    rig->rand = unit_rand_new();
    rig->manual = manual_worker_make(rig->rand);
    rig->observer = (struct catalog_observer){.added = on_added, .removed = on_removed};
    rig->options = test_catalog_options(loop_new(), &rig->manual.worker);
    reopen(rig);
    return 0;
}

static int tear_down(void **state)
{
    struct catalog_rig *rig = *state;
    wipe(rig);
    g_rmdir(rig->directory);
    g_free(rig->directory);
    loop_free(rig->options.loop);
    g_rand_free(rig->rand);
    g_free(rig);
    return 0;
}

static void on_answer(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                      struct destination *declared)
{
    struct answer *answer = CONTAINER_OF(waiter, struct answer, waiter);
    answer->has_come = true;
    answer->code = refusal ? refusal->code : 0;
    answer->id = declared ? declared->definition.id : 0;
}

static void submit(struct catalog_rig *rig, struct change change, struct answer *answer)
{
    change.vhost = SLICE("/");
    *answer = (struct answer){.waiter.done = on_answer};
    catalog_submit(rig->catalog, &change, &answer->waiter);
}

static struct change declaration(const char *name, bool durable)
{
    return (struct change){
        .kind = CHANGE_DECLARE_QUEUE, .name = slice_of_string(name), .durable = durable};
}

static struct change deletion(const char *name)
{
    return (struct change){.kind = CHANGE_DELETE_QUEUE, .name = slice_of_string(name)};
}

static void commit(struct catalog_rig *rig)
{
    assert_true(manual_worker_run_one(&rig->manual));
    assert_true(manual_worker_finish_one(&rig->manual));
}

static uint64_t store(struct catalog_rig *rig, struct change change)
{
    struct answer answer;
    submit(rig, change, &answer);
    commit(rig);
    assert_true(answer.has_come && answer.code == 0);
    return answer.id;
}

static bool has_queue(const struct catalog_rig *rig, const char *name)
{
    return vhost_find_queue(catalog_find_vhost(rig->catalog, SLICE("/")), slice_of_string(name));
}

static void test_durable_queue_is_invisible_until_its_commit_has_finished(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer answer;
    submit(rig, declaration("a", true), &answer);
    assert_true(manual_worker_run_one(&rig->manual));
    assert_false(answer.has_come || has_queue(rig, "a") || rig->observed);
    assert_true(manual_worker_finish_one(&rig->manual));
    assert_true(answer.has_come && has_queue(rig, "a") && rig->observed == 1);
    reopen(rig);
    assert_true(has_queue(rig, "a"));
}

static void test_large_vhost_is_gone_at_once_and_emptied_in_slices(void **state)
{
    const int queues = 2000;
    struct catalog_rig *rig = *state;
    struct answer answers[2];
    for (int i = 0; i < queues; i++)
        submit(rig, declaration(generate_name("").text, false), &answers[0]);
    struct change change = {
        .kind = CHANGE_DELETE_ENTRY, .entry_kind = DEFINITION_VHOST, .name = SLICE("/")};
    answers[0] = answers[1] = (struct answer){.waiter.done = on_answer};
    catalog_submit(rig->catalog, &change, &answers[0].waiter);
    commit(rig);
    assert_null(catalog_find_vhost(rig->catalog, SLICE("/")));
    assert_true(!answers[0].has_come && rig->observed > queues / 2);

    change.kind = CHANGE_PUT_ENTRY;
    change.document = SLICE("{}");
    catalog_submit(rig->catalog, &change, &answers[1].waiter);
    commit(rig);
    store(rig, declaration("new", true));
    loop_run(rig->options.loop);
    assert_true(answers[0].has_come && answers[0].code == 0 && has_queue(rig, "new"));
    assert_int_equal(catalog_get_counts(rig->catalog)->queues_deleted, queues);
}

static void test_changes_that_arrive_during_a_commit_share_the_next(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer answers[3];
    submit(rig, declaration("a", true), &answers[0]);
    submit(rig, declaration("b", true), &answers[1]);
    submit(rig, declaration("c", true), &answers[2]);
    commit(rig);
    assert_true(answers[0].has_come && !answers[1].has_come && !answers[2].has_come);
    commit(rig);
    assert_true(answers[1].has_come && answers[2].has_come);
    assert_false(manual_worker_step(&rig->manual));
}

static void test_transient_and_repeated_declarations_wait_for_no_commit(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer slow;
    struct answer quick;
    uint64_t id = store(rig, declaration("old", true));
    submit(rig, declaration("new", true), &slow);
    submit(rig, declaration("old", true), &quick);
    assert_int_equal(quick.id, id);
    submit(rig, declaration("transient", false), &quick);
    assert_true(quick.has_come && has_queue(rig, "transient"));
    commit(rig);
}

static void test_conflicting_changes_wait_and_are_decided_in_order(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer answers[4];
    submit(rig, declaration("a", true), &answers[0]);
    submit(rig, declaration("a", false), &answers[1]);
    submit(rig, deletion("a"), &answers[2]);
    submit(rig, declaration("a", false), &answers[3]);
    assert_false(answers[1].has_come);
    commit(rig);
    assert_int_equal(answers[1].code, AMQP_PRECONDITION_FAILED);
    assert_false(answers[2].has_come || answers[3].has_come || has_queue(rig, "a"));
    commit(rig);
    assert_true(answers[2].has_come && has_queue(rig, "a"));
    assert_true(answers[3].id != 0 && answers[3].id != answers[0].id);
}

static void test_binding_in_flight_goes_with_its_queue(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer answers[2];
    store(rig, declaration("a", true));
    submit(rig,
           (struct change){.kind = CHANGE_BIND, .source = SLICE("amq.topic"), .name = SLICE("a")},
           &answers[0]);
    submit(rig, deletion("a"), &answers[1]);
    commit(rig);
    commit(rig);
    assert_int_equal(rig->observed, 0);
    reopen(rig); /* which refuses a binding to nothing */
}

static void test_abandoned_exclusive_declaration_leaves_no_queue(void **state)
{
    struct catalog_rig *rig = *state;
    struct answer answers[2];
    struct change exclusive = declaration("a", false);
    exclusive.exclusive = true;
    exclusive.connection = 1;
    store(rig, declaration("a", true));
    submit(rig, deletion("a"), &answers[0]);
    submit(rig, exclusive, &answers[1]);
    catalog_abandon(&answers[1].waiter);
    catalog_release_connection(rig->catalog, 1);
    commit(rig);
    assert_false(answers[1].has_come || has_queue(rig, "a"));
}

static void test_only_the_catalog_that_deleted_a_queue_proves_it(void **state)
{
    struct catalog_rig *rig = *state;
    uint64_t deleted = store(rig, declaration("deleted", true));
    uint64_t kept = store(rig, declaration("kept", true));
    store(rig, deletion("deleted"));
    g_autoptr(GBytes) data = read_file(rig, "data.mdb");
    g_autoptr(GBytes) recent = read_file(rig, "recent1");
    uint64_t later = store(rig, declaration("later", true));

    wipe(rig);
    restore_file(rig, "data.mdb", data);
    restore_file(rig, "recent1", recent);
    reopen(rig);
    store(rig, declaration("after the restore", true));
    assert_true(catalog_proves_deleted(rig->catalog, deleted));
    assert_false(catalog_proves_deleted(rig->catalog, kept));
    assert_false(catalog_proves_deleted(rig->catalog, later));

    wipe(rig);
    reopen(rig);
    assert_false(catalog_proves_deleted(rig->catalog, deleted));
}

static bool accept_entry(void *context G_GNUC_UNUSED, struct slice key G_GNUC_UNUSED,
                         struct slice value G_GNUC_UNUSED, struct error *error G_GNUC_UNUSED)
{
    return true;
}

static void test_newer_format_is_refused_untouched(void **state)
{
    struct catalog_rig *rig = *state;
    struct error error;
    struct buffer table = {0};
    struct buffer writes = {0};
    const uint8_t format_key[9] = {0};
    g_clear_pointer(&rig->catalog, catalog_free);
    amqp_table_put_integer(&table, "format", 4);
    database_write(&writes, slice_of(format_key, sizeof(format_key)), buffer_slice(&table));
    struct database *database = database_open(rig->directory, accept_entry, NULL, &error);
    assert_true(database_commit(database, buffer_slice(&writes), &error));
    database_close(database);
    buffer_free(&table);
    buffer_free(&writes);

    g_autoptr(GBytes) before = read_file(rig, "data.mdb");
    assert_null(catalog_open(rig->directory, &rig->options, &error));
    assert_contains(error.text, "format 4, newer");
    g_autoptr(GBytes) after = read_file(rig, "data.mdb");
    assert_true(g_bytes_equal(before, after));
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(test_durable_queue_is_invisible_until_its_commit_has_finished),
        WITH_RIG(test_large_vhost_is_gone_at_once_and_emptied_in_slices),
        WITH_RIG(test_changes_that_arrive_during_a_commit_share_the_next),
        WITH_RIG(test_transient_and_repeated_declarations_wait_for_no_commit),
        WITH_RIG(test_conflicting_changes_wait_and_are_decided_in_order),
        WITH_RIG(test_binding_in_flight_goes_with_its_queue),
        WITH_RIG(test_abandoned_exclusive_declaration_leaves_no_queue),
        WITH_RIG(test_only_the_catalog_that_deleted_a_queue_proves_it),
        WITH_RIG(test_newer_format_is_refused_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
