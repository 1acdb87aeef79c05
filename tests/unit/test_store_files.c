/* The store on real files and real threads. */
#include "store_rig.h"

#include "broker/store/sync_mark.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

enum {
    COUNT = 6000,
    BODY = 2000
};

static void claim(void *context, struct spool *spool)
{
    *(struct spool **)context = spool;
}

static void publish(const struct store_options *options, struct store *store, struct spool *spool)
{
    for (uint64_t id = 0; id < COUNT; id++) {
        struct message *message = rig_message(id, BODY);
        spool_append(spool, message);
        message_unref(message);
        if (id % 100 != 99)
            continue;
        uint64_t ticket = store_request_sync(store);
        loop_run(options->loop);
        assert_int_equal(store_sync_state(store, ticket), STORE_SYNC_DONE);
    }
}

static void consume(const struct store_options *options, struct spool *spool)
{
    for (uint64_t id = 0; id < COUNT; id++) {
        if (!spool_get(spool, id))
            loop_run(options->loop);
        const struct message *head = spool_get(spool, id);
        rig_check_message(head, id, BODY);
        spool_settle(spool, spool_take(spool, head));
    }
}

static void close_store(const struct store_options *options, struct store *store)
{
    store_stop(store);
    loop_run(options->loop);
    store_free(store);
}

/* Returns how many files it held. */
static size_t remove_folder(const char *root, const char *name)
{
    g_autofree char *folder = g_build_filename(root, name, NULL);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    size_t count = 0;
    for (const char *entry; (entry = g_dir_read_name(entries)); count++) {
        g_autofree char *path = g_build_filename(folder, entry, NULL);
        assert_int_equal(g_unlink(path), 0);
    }
    assert_int_equal(g_rmdir(folder), 0);
    return count;
}

static void test_backlog_survives_a_restart_and_leaves_no_segment(void **state G_GNUC_UNUSED)
{
    g_autofree char *root = g_dir_make_tmp("warren-store-XXXXXX", NULL);
    int root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct loop *loop = loop_new();
    const struct store_options options = {.loop = loop,
                                          .disk = disk_new(root_fd),
                                          .journal_worker = worker_pool_new(loop, 1),
                                          .spool_worker = worker_pool_new(loop, 2),
                                          .journal_file_bytes = 2 * MIB,
                                          .memory_bytes = 8 * MIB};
    struct error error;
    struct store *store = store_open(&options, &error);
    assert_non_null(store);
    publish(&options, store, spool_new(store, (struct spool_key){1, 0}, true));
    close_store(&options, store);

    struct spool *spool = NULL;
    store = store_open(&options, &error);
    assert_non_null(store);
    store_each_recovered(store, claim, &spool);
    assert_int_equal(spool_ready_bytes(spool), COUNT * BODY);
    consume(&options, spool);
    for (int i = 0; i < 3; i++) {
        store_tick(store);
        loop_run(loop);
    }
    close_store(&options, store);

    assert_int_equal(remove_folder(root, "spool"), 0);
    assert_in_range(remove_folder(root, "journal"), 1, 6);
    assert_int_equal(unlinkat(root_fd, SYNC_MARK_FILE, 0), 0);
    assert_int_equal(g_rmdir(root), 0);
    worker_pool_free(options.journal_worker);
    worker_pool_free(options.spool_worker);
    disk_free(options.disk);
    loop_free(loop);
    close(root_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_backlog_survives_a_restart_and_leaves_no_segment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
