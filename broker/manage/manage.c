#include "broker/manage/deputy.h"
#include "broker/manage/gate.h"
#include "broker/manage/ticket.h"

static bool trusts_proxy(void *context, const union address *peer)
{
    const struct manage *manage = context;
    return config_names_proxy(manage->host.config, peer);
}

static struct http_server *open_server(struct manage *manage, http_handler *handle,
                                       struct error *error)
{
    const struct http_options options = {
        .handle = handle, .context = manage, .trusts_proxy = trusts_proxy};
    return http_server_open(manage->host.loop, &options, error);
}

struct manage *manage_open(const struct manage_host *host, struct error *error)
{
    struct manage *manage = g_new0(struct manage, 1);
    manage->host = *host;
    manage->control = open_server(manage, gate_serve_api, error);
    if (!manage->control) {
        g_free(manage);
        return NULL;
    }
    http_server_listen_control(manage->control, host->control_fd);
    return manage;
}

void manage_close(struct manage *manage)
{
    http_server_close(manage->control);
    while (!LIST_EMPTY(&manage->calls))
        call_abort(LIST_FIRST(&manage->calls));
    json_decref(manage->agent.report);
    g_free(manage);
}

/* Opens the server with its first port. */
static bool listen_on(struct manage *manage, struct http_server **server, http_handler *handle,
                      const struct http_port *port, const char *what, struct error *error)
{
    if (!port->is_on)
        return true;
    if (!*server)
        *server = open_server(manage, handle, error);
    const struct http_endpoint endpoint = {
        .address = port->address,
        .tls = port == &manage->host.config->http.ssl ? manage->tls : NULL};
    if (!*server || !http_server_listen(*server, &endpoint, error))
        return error_wrap(error, "%s", what);
    log_info("serving %s on %s", what, address_format(&port->address).text);
    return true;
}

bool manage_attach(struct manage *manage, const struct manage_app *app, struct error *error)
{
    const struct http_config *config = &manage->host.config->http;
    manage->app = *app;
    manage->sampler = sampler_new(manage);
    subjects_watch(manage);
    deputies_start(manage);
    tickets_start(manage);
    if (config->ssl.is_on) {
        manage->tls =
            tls_reloader_open(manage->host.loop, manage->host.worker, &config->tls.options, error);
        if (!manage->tls)
            return error_wrap(error, "management.ssl");
    }
    return listen_on(manage, &manage->api, gate_serve_api, &config->tcp, "the management API",
                     error) &&
           listen_on(manage, &manage->api, gate_serve_api, &config->ssl,
                     "the management API over TLS", error) &&
           listen_on(manage, &manage->prometheus, gate_serve_prometheus, &config->prometheus,
                     "Prometheus metrics", error);
}

/* The gate turns away those that have yet to begin. */
static bool needs_app(const struct call *call)
{
    return call->has_begun && !(call->route->flags & ROUTE_WHILE_STOPPED);
}

void manage_detach(struct manage *manage)
{
    if (!manage->app.catalog)
        return;
    deputies_stop(manage);
    for (struct call *call = LIST_FIRST(&manage->calls), *next = NULL; call; call = next) {
        next = LIST_NEXT(call, link);
        if (needs_app(call))
            call_abort(call);
    }
    subjects_stop_watching(manage);
    g_clear_pointer(&manage->sampler, sampler_free);
    g_clear_pointer(&manage->api, http_server_close);
    g_clear_pointer(&manage->prometheus, http_server_close);
    g_clear_pointer(&manage->tls, tls_reloader_close);
    manage->app = (struct manage_app){0};
}

void manage_reload_tls(struct manage *manage)
{
    if (manage->tls)
        tls_reloader_force(manage->tls);
}
