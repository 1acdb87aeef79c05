#include "broker/manage/internal.h"

static struct manage *manage_of(struct server_observer *observer)
{
    return CONTAINER_OF(observer, struct manage, subjects.server_observer);
}

static void forget(struct manage *manage, void *object)
{
    snapshots_forget(&manage->snapshots, object);
    sampler_forget(manage->sampler, object);
}

static void on_connection_opened(struct server_observer *observer, struct connection *connection)
{
    g_hash_table_insert(manage_of(observer)->subjects.connections, &connection->id, connection);
}

static void on_connection_closed(struct server_observer *observer, struct connection *connection)
{
    g_hash_table_remove(manage_of(observer)->subjects.connections, &connection->id);
    forget(manage_of(observer), connection);
}

static void on_channel_closed(struct server_observer *observer, struct channel *channel)
{
    forget(manage_of(observer), channel);
}

static void on_consumer_ended(struct server_observer *observer, struct consumer *consumer)
{
    snapshots_forget(&manage_of(observer)->snapshots, consumer);
}

static void forget_built_in(gpointer name G_GNUC_UNUSED, gpointer exchange, gpointer manage)
{
    forget(manage, exchange);
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct manage *manage = CONTAINER_OF(observer, struct manage, subjects.catalog_observer);
    forget(manage, definition);
    if (definition->kind == DEFINITION_VHOST)
        g_hash_table_foreach(AS_VHOST(AS_ENTRY(definition))->exchanges, forget_built_in, manage);
}

void subjects_watch(struct manage *manage)
{
    struct subjects *subjects = &manage->subjects;
    *subjects =
        (struct subjects){.connections = g_hash_table_new(g_int64_hash, g_int64_equal),
                          .server_observer = {.connection_opened = on_connection_opened,
                                              .connection_closed = on_connection_closed,
                                              .channel_closed = on_channel_closed,
                                              .consumer_ended = on_consumer_ended},
                          .catalog_observer = {.removed = on_removed, .discarded = on_removed}};
    server_observe(manage->app.server, &subjects->server_observer);
    catalog_observe(manage->app.catalog, &subjects->catalog_observer);
}

void subjects_stop_watching(struct manage *manage)
{
    server_stop_observing(&manage->subjects.server_observer);
    catalog_stop_observing(manage->app.catalog, &manage->subjects.catalog_observer);
    g_hash_table_destroy(manage->subjects.connections);
}

void walk_start(struct walk *walk, struct manage *manage, enum subject subject)
{
    walk->subject = subject;
    snapshot_init(&walk->parents, &manage->snapshots);
    snapshot_init(&walk->objects, &manage->snapshots);
    struct snapshot *first =
        subject == SUBJECT_VHOST || subject == SUBJECT_CONNECTION ? &walk->objects : &walk->parents;
    if (subject == SUBJECT_NODE) {
        snapshot_add(&walk->objects, manage);
    } else if (subject == SUBJECT_CONNECTION || subject == SUBJECT_CHANNEL) {
        snapshot_add_values(first, manage->subjects.connections);
    } else {
        CATALOG_EACH_ENTRY (entry, manage->app.catalog, DEFINITION_VHOST, SLICE(""))
            snapshot_add(first, AS_VHOST(entry));
    }
}

void walk_free(struct walk *walk)
{
    snapshot_free(&walk->objects);
    snapshot_free(&walk->parents);
}

bool walk_step(struct walk *walk, void **object)
{
    bool has_vhosts = walk->subject == SUBJECT_EXCHANGE || walk->subject == SUBJECT_QUEUE;
    *object = snapshot_next(&walk->objects);
    if (*object) {
        if (has_vhosts && !destination_is_active(*object))
            *object = NULL;
        return true;
    }
    const void *parent = snapshot_next(&walk->parents);
    if (!parent)
        return false;
    if (walk->subject == SUBJECT_CHANNEL)
        snapshot_add_values(&walk->objects, ((const struct connection *)parent)->channels);
    else if (walk->subject == SUBJECT_QUEUE)
        snapshot_add_values(&walk->objects, ((const struct vhost *)parent)->queues);
    else
        snapshot_add_values(&walk->objects, ((const struct vhost *)parent)->exchanges);
    return true;
}
