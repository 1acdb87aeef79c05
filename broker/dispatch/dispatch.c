/* dispatch.c: follows the catalog, so that every definition has its working part. */
#include "broker/dispatch/internal.h"

#include "broker/dispatch/outbox.h"
#include "broker/dispatch/sharding.h"
#include "lib/base/log.h"

#include <inttypes.h>

/* A change that was being stored when the node stopped takes effect at the next start. */
static void give_working_part(struct catalog_observer *observer, struct definition *definition)
{
    struct dispatch *dispatch = CONTAINER_OF(observer, struct dispatch, observer);
    if (definition->kind == DEFINITION_BINDING)
        router_add_binding(AS_BINDING(definition));
    if (dispatch->stopped || !definition_holds_messages(definition))
        return;
    struct destination *destination = AS_DESTINATION(definition);
    if (dispatch->homes)
        dispatch->homes->open(dispatch->homes, destination);
    else
        destination->handle = dispatch_start_here(dispatch, destination, NULL);
}

static void declare_shards(struct dispatch *dispatch, const struct definition *definition)
{
    if (definition->kind == DEFINITION_EXCHANGE && !dispatch->stopped)
        shard_setup_start(NULL, dispatch->catalog, AS_EXCHANGE(AS_DESTINATION(definition)), NULL,
                          NULL);
}

static void on_added(struct catalog_observer *observer, struct definition *definition)
{
    give_working_part(observer, definition);
    declare_shards(CONTAINER_OF(observer, struct dispatch, observer), definition);
}

static void on_changed(struct catalog_observer *observer, struct definition *definition)
{
    struct dispatch *dispatch = CONTAINER_OF(observer, struct dispatch, observer);
    declare_shards(dispatch, definition);
    if (dispatch->stopped || !definition_holds_messages(definition))
        return;
    resident_reconfigure(dispatch, AS_DESTINATION(definition));
    if (dispatch->homes)
        dispatch->homes->review(dispatch->homes, AS_DESTINATION(definition));
}

static gboolean delete_outbox_of(gpointer outbox, gpointer value G_GNUC_UNUSED, gpointer vhost)
{
    if (outbox_vhost(outbox) != vhost)
        return FALSE;
    outbox_delete(outbox);
    return TRUE;
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct dispatch *dispatch = CONTAINER_OF(observer, struct dispatch, observer);
    if (definition->kind == DEFINITION_BINDING)
        router_remove_binding(AS_BINDING(definition));
    else if (definition->kind == DEFINITION_EXCHANGE)
        router_forget_exchange(AS_EXCHANGE(AS_DESTINATION(definition)));
    else if (definition->kind == DEFINITION_VHOST)
        g_hash_table_foreach_remove(dispatch->outboxes, delete_outbox_of,
                                    AS_VHOST(AS_ENTRY(definition)));
    else if (definition->kind == DEFINITION_QUEUE)
        router_forget_queue(&dispatch->router);

    if (dispatch->stopped || !definition_holds_messages(definition))
        return;
    if (dispatch->homes)
        dispatch->homes->remove(dispatch->homes, AS_DESTINATION(definition));
    else
        dispatch_stop_here(dispatch, AS_DESTINATION(definition), true);
}

void dispatch_judge_orphan(const struct catalog *catalog, struct spool *spool)
{
    uint64_t owner = spool_get_key(spool).owner;
    if (catalog_proves_deleted(catalog, owner))
        spool_delete(spool);
    else
        log_warning("keeping %" PRIu64 " message(s) of queue %016" PRIx64
                    ", which the catalog has never known; was the catalog lost or replaced?",
                    spool_live_count(spool), owner);
}

static void claim_spool(void *context, struct spool *spool)
{
    struct dispatch *dispatch = context;
    if (!(dispatch->homes ? dispatch->homes->claim(dispatch->homes, spool)
                          : resident_adopt(dispatch, spool)))
        dispatch_judge_orphan(dispatch->catalog, spool);
}

struct dispatch *dispatch_new(struct catalog *catalog, const struct queue_host *host,
                              struct dispatch_homes *homes)
{
    struct dispatch *dispatch = g_new(struct dispatch, 1);
    *dispatch = (struct dispatch){
        .catalog = catalog,
        .observer = {.added = on_added, .changed = on_changed, .removed = on_removed},
        .host = *host,
        .homes = homes,
        .residents = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .replies = slice_table_new(NULL),
        .outboxes = g_hash_table_new(NULL, NULL),
    };
    if (homes)
        homes->begin(homes, dispatch);
    catalog_each(catalog, give_working_part, &dispatch->observer);
    catalog_observe(catalog, &dispatch->observer);
    store_each_recovered(host->store, claim_spool, dispatch);
    if (homes)
        homes->recovered(homes);
    return dispatch;
}

const struct dispatch_counts *dispatch_get_counts(const struct dispatch *dispatch)
{
    return &dispatch->counts;
}

void dispatch_begin_shutdown(struct dispatch *dispatch)
{
    dispatch->shutting_down = true;
}

void dispatch_stop_forwarding(struct dispatch *dispatch)
{
    dispatch->has_stopped_forwarding = true;
}

bool dispatch_is_forwarding(const struct dispatch *dispatch)
{
    return dispatch->unanswered_offers > 0;
}

static gboolean close_outbox(gpointer outbox, gpointer value G_GNUC_UNUSED,
                             gpointer unused G_GNUC_UNUSED)
{
    outbox_close(outbox);
    return TRUE;
}

void dispatch_stop(struct dispatch *dispatch)
{
    dispatch->stopped = true;
    if (dispatch->homes)
        dispatch->homes->stop(dispatch->homes);
    resident_close_all(dispatch);
    g_hash_table_foreach_remove(dispatch->outboxes, close_outbox, NULL);
    task_cancel(&dispatch->host.start_turn);
}

static void forget_index(struct catalog_observer *observer G_GNUC_UNUSED,
                         struct definition *definition)
{
    if (definition->kind == DEFINITION_EXCHANGE)
        router_forget_exchange(AS_EXCHANGE(AS_DESTINATION(definition)));
}

void dispatch_free(struct dispatch *dispatch)
{
    catalog_stop_observing(dispatch->catalog, &dispatch->observer);
    catalog_each(dispatch->catalog, forget_index, NULL);
    g_hash_table_destroy(dispatch->residents);
    g_hash_table_destroy(dispatch->replies);
    g_hash_table_destroy(dispatch->outboxes);
    router_free(&dispatch->router);
    buffer_free(&dispatch->handles);
    g_free(dispatch);
}
