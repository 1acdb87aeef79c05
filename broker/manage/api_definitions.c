/* api_definitions.c: the export and the import of definitions. */
#include "broker/manage/export.h"
#include "broker/manage/loader.h"
#include "broker/manage/routes.h"

static void get_definitions(struct call *call)
{
    if (call_param(call, "vhost").data && !call_vhost(call)) {
        call_fail(call, MHD_HTTP_BAD_REQUEST, "vhost_not_found");
        return;
    }
    struct slice download = call_query(call, "download");
    if (download.len) {
        g_autofree char *name = g_uri_escape_bytes(download.data, download.len, "@");
        g_autofree char *disposition = g_strconcat("attachment; filename=", name, NULL);
        call_add_header(call, "Content-Disposition", disposition);
    }
    export_reply(call);
}

static void on_loaded(void *context, const struct error *error)
{
    struct call *call = context;
    if (error) {
        log_warning("refused to import definitions: %s", error->text);
        call_fail(call, MHD_HTTP_BAD_REQUEST, "%s", error->text);
    } else {
        log_info("imported definitions");
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
    }
}

static void on_checked(void *call, const struct error *error)
{
    if (error)
        call_fail(call, MHD_HTTP_BAD_REQUEST, "%s", error->text);
    else
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

/* The route's variant is whether it only checks. */
static void post_definitions(struct call *call)
{
    struct slice digest = slice_store(call_query(call, "digest"), call->body.storage);
    if (loader_has_imported(call_catalog(call), digest)) {
        call_reply(call, MHD_HTTP_OK, json_pack("{sb}", "skipped", true));
        return;
    }
    const struct loader_options options = {.loop = call->manage->host.loop,
                                           .catalog = call_catalog(call),
                                           .file = call->body.object,
                                           .vhost = call_param(call, "vhost"),
                                           .user = call->caller.name,
                                           .digest = digest,
                                           .only_checks = call->route->variant,
                                           .done = call->route->variant ? on_checked : on_loaded,
                                           .context = call};
    call_keep(call, loader_start(&options), (GDestroyNotify)loader_free);
}

const struct route definitions_routes[] = {
    {"GET", "/api/definitions", ACCESS_ADMINISTRATOR, .handle = get_definitions},
    {"POST", "/api/definitions", ACCESS_ADMINISTRATOR, post_definitions, .flags = ROUTE_FILE_BODY},
    {"GET", "/api/definitions/{vhost}", ACCESS_ADMINISTRATOR, get_definitions,
     .flags = ROUTE_ANY_VHOST},
    {"POST", "/api/definitions/{vhost}", ACCESS_ADMINISTRATOR, post_definitions,
     .flags = ROUTE_FILE_BODY},
    {"GET", "/api/all-configuration", ACCESS_ADMINISTRATOR, .handle = get_definitions},
    {"POST", "/api/all-configuration", ACCESS_ADMINISTRATOR, post_definitions,
     .flags = ROUTE_FILE_BODY},
    {"POST", "/api/node/check-definitions", ACCESS_ADMINISTRATOR, post_definitions, ROUTE_FILE_BODY,
     true},
    {0},
};
