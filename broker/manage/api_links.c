/* api_links.c: shows and restarts shovels and federation links. */
#include "broker/link/links.h"
#include "broker/manage/canvass.h"
#include "broker/manage/changes.h"
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

enum variant {
    SHOVELS,
    FEDERATIONS,
    FAILED_FEDERATIONS
};

/* This node's, of the route's kind and in the path's vhost. */
static GPtrArray *gather(const struct call *call)
{
    enum variant variant = call->route->variant;
    struct slice vhost = call_param(call, "vhost");
    GPtrArray *links =
        (variant == SHOVELS ? links_shovels : links_federations)(call->manage->app.links);
    for (guint i = links->len; i-- > 0;) {
        const struct link *link = links->pdata[i];
        if ((vhost.data && !slice_equal(vhost, link->vhost)) ||
            (variant == FAILED_FEDERATIONS && link->state != LINK_FAILED))
            g_ptr_array_remove_index_fast(links, i);
    }
    return links;
}

static void list(struct call *call)
{
    g_autoptr(GPtrArray) links = gather(call);
    json_t *rows = json_array();
    for (guint i = 0; i < links->len; i++)
        json_array_append_new(rows, link_describe(links->pdata[i]));
    listing_reply_json(call, rows,
                       call->route->variant == SHOVELS ? "vhost,name"
                                                       : "vhost,exchange,queue,upstream");
}

/* If the link is not here, the member that runs it answers. */
static struct link *find(struct call *call)
{
    const char *member = call->route->variant == SHOVELS ? "name" : "id";
    g_autoptr(GPtrArray) links = gather(call);
    for (guint i = 0; i < links->len; i++) {
        json_auto_t *status = link_describe(links->pdata[i]);
        if (slice_equal(json_slice(json_object_get(status, member)), call_param(call, member)))
            return links->pdata[i];
    }
    canvass_forward(call, REQUEST_EVERYONE, call_not_found);
    return NULL;
}

static void show(struct call *call)
{
    const struct link *link = find(call);
    if (link)
        shape_reply_json(call, link_describe(link));
}

static void restart(struct call *call)
{
    struct link *link = find(call);
    if (!link)
        return;
    log_info("%s is restarted on request", link->title);
    link_restart(link);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

/* Unlike a deletion, it leaves no message at both ends. */
static void finish_shovel(struct call *call)
{
    struct link *link = find(call);
    if (!link)
        return;
    link_wind_down(link);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static void delete_shovel(struct call *call)
{
    const struct entry *entry =
        entry_find(call, &(struct entry_key){DEFINITION_PARAMETER, call_param(call, "vhost"),
                                             SLICE(SHOVEL_COMPONENT), call_param(call, "name")});
    if (!entry)
        return;
    const struct change change = change_deleting(&entry->key);
    submit(call, &change);
}

#define SHOVEL "/api/shovels/vhost/{vhost}/{name}"
#define LINKS "/api/federation-links"

const struct route link_routes[] = {
    {"GET", "/api/shovels", ACCESS_MONITORING, list, ROUTE_EVERYWHERE, SHOVELS},
    {"GET", "/api/shovels/{vhost}", ACCESS_MONITORING, list, ROUTE_EVERYWHERE, SHOVELS},
    {"GET", SHOVEL, ACCESS_MONITORING, show, 0, SHOVELS},
    {"DELETE", SHOVEL, ACCESS_POLICYMAKER, delete_shovel, 0, SHOVELS},
    {"DELETE", SHOVEL "/restart", ACCESS_POLICYMAKER, restart, 0, SHOVELS},
    {"POST", SHOVEL "/finish", ACCESS_POLICYMAKER, finish_shovel, 0, SHOVELS},

    {"GET", LINKS, ACCESS_MONITORING, list, ROUTE_EVERYWHERE, FEDERATIONS},
    {"GET", LINKS "/{vhost}", ACCESS_MONITORING, list, ROUTE_EVERYWHERE, FEDERATIONS},
    {"GET", LINKS "/state/down", ACCESS_MONITORING, list, ROUTE_EVERYWHERE, FAILED_FEDERATIONS},
    {"GET", LINKS "/{vhost}/state/down", ACCESS_MONITORING, list, ROUTE_EVERYWHERE,
     FAILED_FEDERATIONS},
    {"DELETE", LINKS "/vhost/{vhost}/{id}/{node}/restart", ACCESS_POLICYMAKER, restart, 0,
     FEDERATIONS},
    {0},
};
