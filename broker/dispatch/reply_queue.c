/* reply_queue.c: direct reply-to. Each requester gets an ordinary queue that the catalog never
 * hears of, so a slow one is bounded in memory like any other consumer. */
#include "broker/dispatch/internal.h"

struct reply_queue {
    struct dispatch *dispatch;
    const struct vhost *vhost;
    struct generated_name text;
    struct slice name;
    struct queue *queue;
};

struct reply_queue *reply_queue_open(struct dispatch *dispatch, const struct vhost *vhost)
{
    /* Without dead letters or a lifetime of its own, a queue has nothing to tell its observer. */
    static struct queue_observer nobody;
    struct queue_settings settings;
    struct amqp_refusal unused;
    queue_settings_parse((struct slice){0}, "", &settings, &unused);

    g_autofree char *prefix =
        g_strconcat(REPLY_TO_NAME ".", dispatch->homes ? dispatch->homes->reply_prefix : "", NULL);
    struct reply_queue *replies = g_new(struct reply_queue, 1);
    *replies =
        (struct reply_queue){.dispatch = dispatch, .vhost = vhost, .text = generate_name(prefix)};
    replies->name = slice_of_string(replies->text.text);
    replies->queue =
        queue_new(&dispatch->host, &(struct queue_options){.id = catalog_new_id(dispatch->catalog),
                                                           .settings = &settings,
                                                           .observer = &nobody});
    g_hash_table_insert(dispatch->replies, &replies->name, replies);
    return replies;
}

void reply_queue_close(struct reply_queue *replies)
{
    g_hash_table_remove(replies->dispatch->replies, &replies->name);
    queue_delete(replies->queue);
    g_free(replies);
}

struct slice reply_queue_name(const struct reply_queue *replies)
{
    return replies->name;
}

struct queue_handle *reply_queue_handle(const struct reply_queue *replies)
{
    return queue_get_handle(replies->queue);
}

struct queue_handle *reply_queue_find(const struct dispatch *dispatch, const struct vhost *vhost,
                                      struct slice name)
{
    if (!slice_starts_with(name, SLICE(REPLY_TO_NAME ".")))
        return NULL;
    struct reply_queue *replies = slice_table_get(dispatch->replies, name);
    if (!replies && dispatch->homes)
        return dispatch->homes->find_reply(dispatch->homes, vhost, name);
    return replies && replies->vhost == vhost ? reply_queue_handle(replies) : NULL;
}
