#include "broker/dispatch/internal.h"

#include "broker/dispatch/delay_wheel.h"
#include "broker/dispatch/inbox.h"
#include "broker/dispatch/outbox.h"
#include "broker/dispatch/sharding.h"
#include "lib/base/log.h"

#include <inttypes.h>

struct local_queue {
    struct queue_observer observer;
    struct dispatch *dispatch;
    struct queue_definition *definition;
    struct queue *queue;
    struct outbox *outbox; /* made for its first dead letter */
    struct inbox *inbox;   /* made for its first delayed message */
};

static struct outbox *outbox_of(struct local_queue *local)
{
    if (!local->outbox)
        local->outbox = outbox_new(local->dispatch, local->definition);
    return local->outbox;
}

static struct inbox *inbox_of(struct local_queue *local)
{
    if (!local->inbox)
        local->inbox = inbox_new(local->dispatch, local->definition);
    return local->inbox;
}

struct queue_list dispatch_route_due(struct dispatch *dispatch, struct exchange *exchange,
                                     const struct message *message)
{
    const struct buffer *targets = router_route(&dispatch->router, exchange, message);
    buffer_truncate(&dispatch->handles, 0);
    for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++) {
        const struct destination *target = *BUFFER_ITEM(targets, struct destination *, i);
        struct local_queue *local = g_hash_table_lookup(dispatch->queues, &target->definition.id);
        *BUFFER_PUSH(&dispatch->handles, struct queue_handle *) =
            local ? inbox_handle(inbox_of(local)) : target->handle;
    }
    return queue_list_of(&dispatch->handles);
}

static void on_dead_letter(struct queue_observer *observer, const struct message *message,
                           enum death_reason reason, struct task *on_room)
{
    struct local_queue *local = CONTAINER_OF(observer, struct local_queue, observer);
    outbox_add(outbox_of(local), local->definition, message, reason, on_room);
}

static bool is_backed_up(struct queue_observer *observer)
{
    const struct local_queue *local = CONTAINER_OF(observer, struct local_queue, observer);
    return local->outbox && outbox_is_backed_up(local->outbox);
}

static bool holds_dead_letters(struct queue_observer *observer)
{
    const struct local_queue *local = CONTAINER_OF(observer, struct local_queue, observer);
    return local->outbox && !outbox_is_empty(local->outbox);
}

static void on_unused(struct queue_observer *observer)
{
    const struct local_queue *local = CONTAINER_OF(observer, struct local_queue, observer);
    if (!local->dispatch->shutting_down)
        catalog_submit_deletion(local->dispatch->catalog, &local->definition->base);
}

static void add_queue(struct dispatch *dispatch, struct queue_definition *definition)
{
    struct destination *base = &definition->base;
    struct local_queue *local = g_new(struct local_queue, 1);
    *local = (struct local_queue){
        .observer = {on_dead_letter, is_backed_up, holds_dead_letters, on_unused},
        .dispatch = dispatch,
        .definition = definition};
    local->queue = queue_new(&dispatch->host, &(struct queue_options){
                                                  .id = base->definition.id,
                                                  .stored = base->definition.stored,
                                                  .auto_delete = base->auto_delete,
                                                  .settings = &definition->settings,
                                                  .observer = &local->observer,
                                                  .total = &base->vhost->backlog,
                                              });
    base->handle = queue_get_handle(local->queue);
    g_hash_table_insert(dispatch->queues, &base->definition.id, local);
}

static void remove_queue(struct dispatch *dispatch, const struct definition *definition)
{
    struct local_queue *local = g_hash_table_lookup(dispatch->queues, &definition->id);
    if (local->inbox)
        inbox_end(local->inbox, true);
    router_forget_queue(&dispatch->router);
    queue_delete(local->queue);
    if (local->outbox)
        outbox_release(local->outbox);
    g_hash_table_remove(dispatch->queues, &definition->id);
}

static void add_exchange(struct dispatch *dispatch, struct exchange *exchange)
{
    if (!exchange->settings.delays)
        return;
    struct delay_wheel *wheel = delay_wheel_new(dispatch, exchange);
    exchange->base.handle = delay_wheel_handle(wheel);
    g_hash_table_insert(dispatch->delays, &exchange->base.definition.id, wheel);
}

static void remove_exchange(struct dispatch *dispatch, struct exchange *exchange)
{
    router_forget_exchange(exchange);
    struct delay_wheel *wheel =
        g_hash_table_lookup(dispatch->delays, &exchange->base.definition.id);
    if (!wheel)
        return;
    g_hash_table_remove(dispatch->delays, &exchange->base.definition.id);
    delay_wheel_end(wheel, true);
}

/* A change that was being stored when the node stopped takes effect at the next start. */
static void give_working_part(struct catalog_observer *observer, struct definition *definition)
{
    struct dispatch *dispatch = CONTAINER_OF(observer, struct dispatch, observer);
    if (definition->kind == DEFINITION_BINDING)
        router_add_binding(AS_BINDING(definition));
    else if (dispatch->stopped)
        return;
    else if (definition->kind == DEFINITION_QUEUE)
        add_queue(dispatch, AS_QUEUE(AS_DESTINATION(definition)));
    else if (definition->kind == DEFINITION_EXCHANGE)
        add_exchange(dispatch, AS_EXCHANGE(AS_DESTINATION(definition)));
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
    const struct local_queue *local = g_hash_table_lookup(dispatch->queues, &definition->id);
    if (local)
        queue_reconfigure(local->queue, &local->definition->settings);
    declare_shards(dispatch, definition);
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
        remove_exchange(dispatch, AS_EXCHANGE(AS_DESTINATION(definition)));
    else if (definition->kind == DEFINITION_VHOST)
        g_hash_table_foreach_remove(dispatch->outboxes, delete_outbox_of,
                                    AS_VHOST(AS_ENTRY(definition)));
    else if (definition->kind == DEFINITION_QUEUE && !dispatch->stopped)
        remove_queue(dispatch, definition);
}

static bool give_to_owner(struct dispatch *dispatch, uint64_t owner, struct spool *spool)
{
    struct delay_wheel *wheel = g_hash_table_lookup(dispatch->delays, &owner);
    struct local_queue *local = g_hash_table_lookup(dispatch->queues, &owner);
    if (wheel)
        return delay_wheel_adopt(wheel, spool);
    if (local && lane_number_of(spool) == LANE_DEAD_LETTERS) {
        outbox_adopt(outbox_of(local), spool);
        return true;
    }
    if (local && lane_number_of(spool) == LANE_OVERDUE) {
        inbox_adopt(inbox_of(local), spool);
        return true;
    }
    return local && queue_adopt(local->queue, spool);
}

static void claim_spool(void *context, struct spool *spool)
{
    struct dispatch *dispatch = context;
    uint64_t owner = spool_get_key(spool).owner;
    if (give_to_owner(dispatch, owner, spool))
        return;
    if (catalog_proves_deleted(dispatch->catalog, owner))
        spool_delete(spool);
    else
        log_warning("keeping %" PRIu64 " message(s) of queue %016" PRIx64
                    ", which the catalog has never known; was the catalog lost or replaced?",
                    spool_live_count(spool), owner);
}

struct dispatch *dispatch_new(struct catalog *catalog, const struct queue_host *host)
{
    struct dispatch *dispatch = g_new(struct dispatch, 1);
    *dispatch = (struct dispatch){
        .catalog = catalog,
        .observer = {.added = on_added, .changed = on_changed, .removed = on_removed},
        .host = *host,
        .queues = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .delays = g_hash_table_new(g_int64_hash, g_int64_equal),
        .replies = slice_table_new(NULL),
        .outboxes = g_hash_table_new(NULL, NULL),
    };
    catalog_each(catalog, give_working_part, &dispatch->observer);
    catalog_observe(catalog, &dispatch->observer);
    store_each_recovered(host->store, claim_spool, dispatch);
    return dispatch;
}

static gboolean is_recovering(gpointer id G_GNUC_UNUSED, gpointer local,
                              gpointer unused G_GNUC_UNUSED)
{
    return queue_is_recovering(((struct local_queue *)local)->queue);
}

bool dispatch_is_recovering(const struct dispatch *dispatch)
{
    return g_hash_table_find(dispatch->queues, is_recovering, NULL);
}

const struct dispatch_counts *dispatch_get_counts(const struct dispatch *dispatch)
{
    return &dispatch->counts;
}

void dispatch_begin_shutdown(struct dispatch *dispatch)
{
    dispatch->shutting_down = true;
}

static gboolean close_outbox(gpointer outbox, gpointer value G_GNUC_UNUSED,
                             gpointer unused G_GNUC_UNUSED)
{
    outbox_close(outbox);
    return TRUE;
}

static gboolean close_wheel(gpointer id G_GNUC_UNUSED, gpointer wheel,
                            gpointer unused G_GNUC_UNUSED)
{
    delay_wheel_end(wheel, false);
    return TRUE;
}

static gboolean close_queue(gpointer id G_GNUC_UNUSED, gpointer value,
                            gpointer unused G_GNUC_UNUSED)
{
    const struct local_queue *local = value;
    if (local->inbox)
        inbox_end(local->inbox, false);
    queue_close(local->queue);
    return TRUE;
}

void dispatch_stop(struct dispatch *dispatch)
{
    dispatch->stopped = true;
    g_hash_table_foreach_remove(dispatch->outboxes, close_outbox, NULL);
    g_hash_table_foreach_remove(dispatch->delays, close_wheel, NULL);
    g_hash_table_foreach_remove(dispatch->queues, close_queue, NULL);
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
    g_hash_table_destroy(dispatch->queues);
    g_hash_table_destroy(dispatch->delays);
    g_hash_table_destroy(dispatch->replies);
    g_hash_table_destroy(dispatch->outboxes);
    router_free(&dispatch->router);
    buffer_free(&dispatch->handles);
    g_free(dispatch);
}
