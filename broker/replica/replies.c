/* replies.c: direct reply-to across nodes. An address names its requester's node, and gets a proxy
 * for as long as it is in use. */
#include "broker/replica/proxy.h"

enum {
    IDLE_MS = 2000,
    CROWDED_IDLE_MS = 10, /* made-up addresses must not pile up */
    CROWD = 10000,
    HEX_DIGITS = 16
};

struct reply_route {
    struct proxy *proxy;
    uint64_t member, used_ms;
    struct timer expiry;
};

static void end_route(struct reply_route *route)
{
    g_hash_table_remove(route->proxy->replication->reply_proxies, &route->proxy->address);
    timer_cancel(&route->expiry);
    proxy_end(route->proxy, true); /* a reply dies with its requester */
    g_free(route);
}

static uint64_t idle_ms(const struct replication *replication)
{
    return g_hash_table_size(replication->reply_proxies) < CROWD ? IDLE_MS : CROWDED_IDLE_MS;
}

static void on_expiry(struct task *task)
{
    struct reply_route *route = CONTAINER_OF(task, struct reply_route, expiry.task);
    const struct proxy *proxy = route->proxy;
    struct replication *replication = proxy->replication;
    uint64_t now_ms = replication_now_ms(replication);
    bool is_in_use = proxy->handle.references > 1 || buffer_len(&proxy->unresolved) > 0;
    if (is_in_use || now_ms < route->used_ms + idle_ms(replication))
        timer_set_by(replication->timetable, &route->expiry, now_ms + idle_ms(replication));
    else
        end_route(route);
}

static const struct peer *find_requesters_node(const struct replication *replication,
                                               struct slice name)
{
    struct slice rest = slice_from(name, strlen(REPLY_TO_NAME "."));
    char digits[HEX_DIGITS + 1] = "";
    if (rest.len > HEX_DIGITS)
        memcpy(digits, rest.data, HEX_DIGITS);
    uint64_t member = g_ascii_strtoull(digits, NULL, 16);
    for (guint i = 0; i < replication->peers.all->len; i++) {
        const struct peer *peer = peers_at(&replication->peers, i);
        if (peer->id == member && peer->is_linked && member != replication->self)
            return peer;
    }
    return NULL;
}

struct queue_handle *replies_find(struct replication *replication, const struct vhost *vhost,
                                  struct slice name)
{
    const struct peer *peer = find_requesters_node(replication, name);
    if (!peer || replication->is_stopped)
        return NULL;
    struct buffer address = {0};
    buffer_append_short_string(&address, vhost->name);
    buffer_append_short_string(&address, name);
    uint64_t now_ms = replication_now_ms(replication);
    struct reply_route *route = slice_table_get(replication->reply_proxies, buffer_slice(&address));
    if (!route) {
        route = g_new(struct reply_route, 1);
        *route = (struct reply_route){.proxy = proxy_new(replication, NULL, buffer_slice(&address)),
                                      .member = peer->id,
                                      .expiry.task.run = on_expiry};
        g_hash_table_insert(replication->reply_proxies, &route->proxy->address, route);
        proxy_aim(route->proxy, peer->id, false);
        timer_set_by(replication->timetable, &route->expiry, now_ms + idle_ms(replication));
    }
    buffer_free(&address);
    route->used_ms = now_ms;
    return proxy_handle(route->proxy);
}

void replies_end_all(struct replication *replication, uint64_t of_member_or_0)
{
    GList *routes = g_hash_table_get_values(replication->reply_proxies);
    for (const GList *item = routes; item; item = item->next) {
        struct reply_route *route = item->data;
        if (of_member_or_0 == 0 || route->member == of_member_or_0)
            end_route(route);
    }
    g_list_free(routes);
}
