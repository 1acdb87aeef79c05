/* resident.c: the working parts of the queues and delayed-message exchanges that run here. */
#include "broker/dispatch/internal.h"

#include "broker/dispatch/delay_wheel.h"
#include "broker/dispatch/inbox.h"
#include "broker/dispatch/outbox.h"

struct resident {
    struct queue_observer observer;
    struct dispatch *dispatch;
    struct destination *destination;
    struct spool_group *group;

    struct delay_wheel *wheel; /* either this, or the rest */
    struct queue *queue;
    struct outbox *outbox; /* made for its first dead letter */
    struct inbox *inbox;   /* made for its first delayed message */
};

static struct resident *find(const struct dispatch *dispatch, uint64_t id)
{
    return g_hash_table_lookup(dispatch->residents, &id);
}

static struct lane_owner owner_of(const struct resident *resident)
{
    const struct destination *destination = resident->destination;
    return (struct lane_owner){.store = resident->dispatch->host.store,
                               .group = resident->group,
                               .id = destination->definition.id,
                               .stored = destination->definition.stored,
                               .stores_all = AS_QUEUE(destination)->settings.type == QUEUE_QUORUM};
}

static struct outbox *outbox_of(struct resident *resident)
{
    const struct lane_owner owner = owner_of(resident);
    if (!resident->outbox)
        resident->outbox = outbox_new(resident->dispatch, AS_QUEUE(resident->destination), &owner);
    return resident->outbox;
}

static struct inbox *inbox_of(struct resident *resident)
{
    const struct lane_owner owner = owner_of(resident);
    if (!resident->inbox)
        resident->inbox = inbox_new(resident->dispatch, queue_get_handle(resident->queue), &owner);
    return resident->inbox;
}

static void on_dead_letter(struct queue_observer *observer, const struct message *message,
                           enum death_reason reason, bool may_repeat, struct task *on_room)
{
    struct resident *resident = CONTAINER_OF(observer, struct resident, observer);
    outbox_add(outbox_of(resident), AS_QUEUE(resident->destination), message, reason, may_repeat,
               on_room);
}

static bool is_backed_up(struct queue_observer *observer)
{
    const struct resident *resident = CONTAINER_OF(observer, struct resident, observer);
    return resident->outbox && outbox_is_backed_up(resident->outbox);
}

static bool holds_dead_letters(struct queue_observer *observer)
{
    const struct resident *resident = CONTAINER_OF(observer, struct resident, observer);
    return resident->outbox && !outbox_is_empty(resident->outbox);
}

static void on_unused(struct queue_observer *observer)
{
    const struct resident *resident = CONTAINER_OF(observer, struct resident, observer);
    struct dispatch *dispatch = resident->dispatch;
    if (dispatch->shutting_down)
        return;
    if (resident->group) {
        dispatch->homes->unused(dispatch->homes, resident->destination);
        return;
    }
    queue_condemn(resident->queue);
    catalog_submit_deletion(dispatch->catalog, resident->destination);
}

bool resident_adopt(struct dispatch *dispatch, struct spool *spool)
{
    struct resident *resident = find(dispatch, spool_get_key(spool).owner);
    if (!resident)
        return false;
    if (resident->wheel)
        return delay_wheel_adopt(resident->wheel, spool);
    if (lane_number_of(spool) == LANE_DEAD_LETTERS)
        outbox_adopt(outbox_of(resident), spool);
    else if (lane_number_of(spool) == LANE_OVERDUE)
        inbox_adopt(inbox_of(resident), spool);
    else
        return queue_adopt(resident->queue, spool);
    return true;
}

struct queue_handle *dispatch_start_here(struct dispatch *dispatch, struct destination *destination,
                                         struct spool_group *group)
{
    struct resident *resident = g_new(struct resident, 1);
    *resident =
        (struct resident){.observer = {on_dead_letter, is_backed_up, holds_dead_letters, on_unused},
                          .dispatch = dispatch,
                          .destination = destination,
                          .group = group};
    g_hash_table_insert(dispatch->residents, &destination->definition.id, resident);
    if (destination_is_queue(destination))
        resident->queue =
            queue_new(&dispatch->host, &(struct queue_options){
                                           .id = destination->definition.id,
                                           .group = group,
                                           .stored = destination->definition.stored,
                                           .auto_delete = destination->auto_delete,
                                           .settings = &AS_QUEUE(destination)->settings,
                                           .observer = &resident->observer,
                                           .total = &destination->vhost->backlog,
                                       });
    else
        resident->wheel = delay_wheel_new(dispatch, AS_EXCHANGE(destination), group);
    if (group) {
        GROUP_EACH_SPOOL (spool, group) {
            if (!resident_adopt(dispatch, spool))
                spool_delete(spool);
        }
    }
    return resident->queue ? queue_get_handle(resident->queue)
                           : delay_wheel_handle(resident->wheel);
}

static void end(struct resident *resident, bool delete_messages)
{
    if (resident->wheel) {
        delay_wheel_end(resident->wheel, delete_messages);
        return;
    }
    if (resident->inbox)
        inbox_end(resident->inbox, delete_messages);
    if (delete_messages)
        queue_delete(resident->queue);
    else
        queue_close(resident->queue);
    if (resident->outbox && delete_messages) {
        outbox_release(resident->outbox);
    } else if (resident->outbox) {
        g_hash_table_remove(resident->dispatch->outboxes, resident->outbox);
        outbox_close(resident->outbox);
    }
}

void dispatch_stop_here(struct dispatch *dispatch, const struct destination *destination,
                        bool delete_messages)
{
    end(find(dispatch, destination->definition.id), delete_messages);
    g_hash_table_remove(dispatch->residents, &destination->definition.id);
}

static gboolean close_resident(gpointer id G_GNUC_UNUSED, gpointer resident,
                               gpointer unused G_GNUC_UNUSED)
{
    end(resident, false);
    return TRUE;
}

void resident_close_all(struct dispatch *dispatch)
{
    g_hash_table_foreach_remove(dispatch->residents, close_resident, NULL);
}

void resident_reconfigure(struct dispatch *dispatch, const struct destination *destination)
{
    const struct resident *resident = find(dispatch, destination->definition.id);
    if (resident && resident->queue)
        queue_reconfigure(resident->queue, &AS_QUEUE(destination)->settings);
}

static gboolean is_recovering(gpointer id G_GNUC_UNUSED, gpointer value,
                              gpointer unused G_GNUC_UNUSED)
{
    const struct resident *resident = value;
    return resident->queue && queue_is_recovering(resident->queue);
}

bool dispatch_is_recovering(const struct dispatch *dispatch)
{
    return g_hash_table_find(dispatch->residents, is_recovering, NULL);
}

bool dispatch_is_starting(const struct dispatch *dispatch, const struct destination *destination)
{
    return is_recovering(NULL, find(dispatch, destination->definition.id), NULL);
}

bool dispatch_is_unused(const struct dispatch *dispatch, const struct destination *destination)
{
    const struct queue *queue = find(dispatch, destination->definition.id)->queue;
    return queue && queue_is_unused(queue) && !dispatch->shutting_down;
}

struct queue_handle *dispatch_handle_for_due(struct dispatch *dispatch,
                                             const struct destination *destination)
{
    struct resident *resident = find(dispatch, destination->definition.id);
    if (!resident)
        return destination->handle;
    return resident->wheel ? delay_wheel_handle(resident->wheel) : inbox_handle(inbox_of(resident));
}

bool dispatch_runs_here(const struct dispatch *dispatch, const struct destination *destination)
{
    return find(dispatch, destination->definition.id);
}

bool dispatch_watch_demand(struct dispatch *dispatch, const struct destination *queue,
                           struct task *on_change)
{
    const struct resident *resident = find(dispatch, queue->definition.id);
    return resident && queue_watch_demand(resident->queue, on_change);
}
