/* ledger.c: the ledger's life, its state, and its observers. */
#include "broker/cluster/ledger_internal.h"

#include "lib/base/log.h"

static void tell_progress(struct task *task)
{
    struct ledger *ledger = CONTAINER_OF(task, struct ledger, announce);
    struct ledger_observer *next;
    for (struct ledger_observer *each = TAILQ_FIRST(&ledger->observers); each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->progressed)
            each->progressed(each);
    }
}

void ledger_announce(struct ledger *ledger)
{
    loop_defer(ledger->loop, &ledger->announce);
}

static void settle(struct task *task)
{
    const struct ledger *ledger = CONTAINER_OF(task, struct ledger, settle);
    catalog_settle(ledger->catalog, ledger->settled);
}

/* Reasons that differ only in a time or a port would fill the log. */
static bool is_news(const char *reason, const char *previous)
{
    return strncmp(reason, previous, strlen("waiting for etcd at")) != 0;
}

void ledger_set_state(struct ledger *ledger, enum ledger_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (state == ledger->state && g_str_equal(reason, ledger->reason.text))
        return;

    if (state == LEDGER_UP)
        log_info("up to date with etcd");
    else if (state != LEDGER_DOWN &&
             (state != ledger->state || is_news(reason, ledger->reason.text)))
        log_error("%s", reason);
    else if (is_news(reason, ledger->reason.text))
        log_write(ledger->state == LEDGER_UP ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s", reason);
    ledger->state = state;
    error_set(&ledger->reason, "%s", reason);
    ledger_announce(ledger);
}

struct ledger *ledger_open(const struct ledger_options *options, struct error *error)
{
    struct ledger *ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){.loop = options->etcd.loop,
                              .options = *options,
                              .prefix = g_strdup(options->prefix),
                              .announce.run = tell_progress,
                              .settle.run = settle};
    TAILQ_INIT(&ledger->observers);
    ledger_view_init(ledger);
    if (!copy_open(ledger, options->data_dir, error) ||
        (!ledger->cluster_id && !seed_prepare(ledger, error))) {
        ledger_free(ledger);
        return NULL;
    }
    error_set(&ledger->reason, "contacting etcd");
    ledger->etcd = etcd_new(&options->etcd);
    definitions_start(ledger);
    swaps_start(ledger);
    upkeep_start(ledger);
    sync_start(ledger);
    return ledger;
}

void ledger_stop(struct ledger *ledger)
{
    if (ledger->is_stopped)
        return;
    ledger->is_stopped = true;
    ledger->state = LEDGER_DOWN;
    error_set(&ledger->reason, "the node is stopping");
    definitions_stop(ledger);
    g_clear_pointer(&ledger->etcd, etcd_free);
    upkeep_stop(ledger);
    swaps_stop(ledger);
    copy_stop(ledger);
    sync_stop(ledger);
    seed_free(ledger);
    task_cancel(&ledger->announce);
    task_cancel(&ledger->settle);
}

void ledger_free(struct ledger *ledger)
{
    copy_close(ledger);
    g_clear_pointer(&ledger->catalog, catalog_free);
    ledger_view_free(ledger);
    g_free(ledger->prefix);
    g_free(ledger);
}

enum ledger_state ledger_state(const struct ledger *ledger)
{
    return ledger->state;
}

const char *ledger_reason(const struct ledger *ledger)
{
    return ledger->reason.text;
}

uint64_t ledger_cluster_id(const struct ledger *ledger)
{
    return ledger->cluster_id;
}

struct catalog *ledger_catalog(const struct ledger *ledger)
{
    return ledger->catalog;
}

void ledger_observe(struct ledger *ledger, struct ledger_observer *observer)
{
    TAILQ_INSERT_TAIL(&ledger->observers, observer, link);
}

void ledger_stop_observing(struct ledger *ledger, struct ledger_observer *observer)
{
    TAILQ_REMOVE(&ledger->observers, observer, link);
}

uint64_t ledger_applied(const struct ledger *ledger)
{
    return ledger->applied;
}

uint64_t ledger_remembered(const struct ledger *ledger)
{
    return ledger->anchor.revision;
}

uint64_t ledger_definitions_revision(const struct ledger *ledger)
{
    return catalog_revision(ledger->catalog);
}

uint64_t ledger_current_as_of_ns(const struct ledger *ledger)
{
    return ledger->current_as_of_ns;
}

void ledger_settle(struct ledger *ledger, uint64_t revision)
{
    if (revision <= ledger->settled || ledger->is_stopped)
        return;
    ledger->settled = revision;
    loop_defer(ledger->loop, &ledger->settle);
}
