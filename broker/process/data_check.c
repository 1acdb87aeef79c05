#include "broker/process/data_check.h"

#include "broker/cluster/membership.h"
#include "broker/dispatch/dispatch.h"
#include "broker/node/command_line.h"
#include "broker/node/data_dir.h"
#include "broker/store/spool.h"
#include "lib/base/data_names.h"
#include "lib/base/identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_DAMAGED = 1,
    EXIT_NOT_CHECKED = 2
};

struct data_check {
    struct catalog *catalog; /* NULL on a member of a cluster, or if it is beyond repair */
    uint64_t intact_messages;
};

static unsigned findings;

static void print_finding(const struct log_line *line)
{
    findings++;
    command_line_print(line);
}

static void check_definitions(struct data_check *check, const char *data_dir)
{
    struct error error;
    struct membership membership;
    if (!membership_load(&(struct config){.data_dir = (char *)data_dir}, &membership, &error))
        log_error("%s", error.text);
    if (!ledger_check_copy(data_dir, &error))
        log_error("%s", error.text);
    g_autofree char *directory = g_build_filename(data_dir, CATALOG_DIRECTORY, NULL);
    if (!membership.has_registered &&
        !(check->catalog =
              catalog_inspect(directory, &(struct catalog_options){.default_vhost = "/"}, &error)))
        log_error("%s", error.text);
    membership_free(&membership);
}

static char *describe_owner(void *context, uint64_t owner)
{
    const struct data_check *check = context;
    return catalog_describe_id(check->catalog, owner);
}

static void count_spool(void *context, struct spool *spool)
{
    struct data_check *check = context;
    if (!check->catalog || catalog_find_by_id(check->catalog, spool_get_key(spool).owner))
        check->intact_messages += spool_live_count(spool);
    else
        dispatch_judge_orphan(check->catalog, spool);
}

static void check_messages(struct data_check *check, int data_dir_fd)
{
    struct error error;
    struct loop *loop = loop_new();
    struct worker *worker = worker_pool_new(loop, 1);
    struct disk *disk = disk_new_read_only(data_dir_fd);
    struct store *store = store_open(&(struct store_options){.loop = loop,
                                                             .disk = disk,
                                                             .journal_worker = worker,
                                                             .spool_worker = worker,
                                                             .journal_file_bytes = MIB,
                                                             .memory_bytes = UINT64_MAX,
                                                             .holds_replicas = !check->catalog,
                                                             .describe_owner = describe_owner,
                                                             .context = check},
                                     &error);
    if (!store || !store_verify_segments(store, &error))
        log_error("%s", error.text);
    if (store) {
        store_each_recovered(store, count_spool, check);
        store_stop(store);
    }
    loop_run(loop);
    g_clear_pointer(&store, store_free);
    disk_free(disk);
    worker_pool_free(worker);
    loop_free(loop);
}

int data_check_run(const char *data_dir)
{
    g_autofree char *node_name = identity_node_name(NULL);
    g_autofree char *path = data_dir ? g_strdup(data_dir) : identity_data_dir(node_name);
    struct error error;
    log_set_level(LOG_LEVEL_WARNING);
    log_set_sink(print_finding);
    int fd = data_dir_inspect(path, &error);
    if (fd < 0) {
        log_error("cannot check %s: %s", path, error.text);
        return EXIT_NOT_CHECKED;
    }
    struct data_check check = {0};
    check_definitions(&check, path);
    check_messages(&check, fd);
    g_clear_pointer(&check.catalog, catalog_free);
    close(fd);
    printf("%s is %s, with %" PRIu64 " intact message(s).\n", path, findings ? "damaged" : "whole",
           check.intact_messages);
    return findings ? EXIT_DAMAGED : EXIT_SUCCESS;
}
