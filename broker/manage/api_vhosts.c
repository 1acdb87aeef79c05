/* api_vhosts.c: vhosts. */
#include "broker/manage/changes.h"
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/submit.h"

static struct slice default_queue_type(const struct row *row)
{
    return slice_of_string(
        queue_type_name(catalog_default_queue_type(call_catalog(row->call), row->object)));
}

/* The document, as it is in force. */
static json_t *settings(const struct row *row)
{
    const struct vhost *vhost = row->object;
    json_t *json = json_copy(vhost->entry.value->document);
    json_object_set_new(json, "default_queue_type", json_from_bytes(default_queue_type(row)));
    return json;
}

static json_t *metadata(const struct row *row)
{
    json_t *json = settings(row);
    json_object_del(json, "tracing");
    if (json_is_false(json_object_get(json, "protected_from_deletion")))
        json_object_del(json, "protected_from_deletion");
    return json;
}

static json_t *cluster_state(const struct row *row)
{
    const struct manage_host *host = &row->call->manage->host;
    json_t *states = json_pack("{ss}", host->config->node_name, "running");
    g_autofree struct cluster_status *status = node_cluster_status(row->call->manage);
    FOR_EACH_MEMBER (member, status)
        json_object_set_new(states, member->name,
                            json_string(member->is_running ? "running" : "nodedown"));
    return states;
}

static const struct field vhost_fields[] = {
    {"name", .text = entry_name},
    {"metadata", .json = metadata},
    {"cluster_state", .json = cluster_state},
    {0},
};

static const struct shape vhost_shape = {{vhost_fields, vhost_stats_fields}, .more = settings};

static bool is_visible(const struct row *row)
{
    return caller_may_view(&row->call->caller, row->object);
}

const struct listing_kind vhost_listing = {&vhost_shape, "name", .shows = is_visible};

static void on_granted(struct call *call, void *context G_GNUC_UNUSED, bool existed G_GNUC_UNUSED)
{
    call_reply(call, MHD_HTTP_CREATED, NULL);
}

static void on_put(struct call *call, void *context G_GNUC_UNUSED, bool existed)
{
    const struct change grant = change_granting_all(call_param(call, "vhost"), call->caller.name);
    if (existed || call->caller.is_operator)
        call_reply(call, existed ? MHD_HTTP_NO_CONTENT : MHD_HTTP_CREATED, NULL);
    else
        submit_then(call, &grant, on_granted, NULL);
}

static void put_vhost(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    struct change change;
    if (entry_read_put(call, &key, &change))
        submit_then(call, &change, on_put, NULL);
}

static void delete_vhost(struct call *call)
{
    const struct vhost *vhost = call_vhost(call);
    if (vhost->entry.value->is_protected)
        call_fail(call, MHD_HTTP_PRECONDITION_FAILED,
                  "Refusing to delete virtual host '%.*s' because it is protected from deletion",
                  SLICE_ARG(vhost->name));
    else
        entry_delete(call);
}

static void set_protection(struct call *call)
{
    struct change change = change_merging(
        &call_vhost(call)->entry.key,
        json_pack("{sb}", "protected_from_deletion", call->route->variant), call->body.storage);
    change.passive = true;
    submit(call, &change);
}

/* A vhost cannot stop by itself here, so it runs if it exists. */
static void start_vhost(struct call *call)
{
    if (node_is_here(call, call_param(call, "node"), node_not_contacted))
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

#define VHOST "/api/vhosts/{vhost}"

const struct route vhost_routes[] = {
    {"GET", "/api/vhosts", ACCESS_MANAGEMENT, entries_list, ROUTE_VHOST_SHARES, DEFINITION_VHOST},
    {"GET", VHOST, ACCESS_ADMINISTRATOR, entry_get, ROUTE_VHOST_SHARES, DEFINITION_VHOST},
    {"PUT", VHOST, ACCESS_ADMINISTRATOR, put_vhost, ROUTE_ANY_VHOST, DEFINITION_VHOST},
    {"PATCH", VHOST, ACCESS_ADMINISTRATOR, entry_patch, .variant = DEFINITION_VHOST},
    {"DELETE", VHOST, ACCESS_ADMINISTRATOR, delete_vhost, .variant = DEFINITION_VHOST},
    {"POST", VHOST "/deletion/protection", ACCESS_ADMINISTRATOR, set_protection, .variant = true},
    {"DELETE", VHOST "/deletion/protection", ACCESS_ADMINISTRATOR, set_protection,
     .variant = false},
    {"POST", VHOST "/start/{node}", ACCESS_ADMINISTRATOR, .handle = start_vhost},
    {0},
};
