#include "lbagent/http_check.h"

#define METRIC "warren_lbagent_%s"
enum {
    TIMEOUT_MS = 5000
};

static bool is_healthy(const struct health *health)
{
    return health->state == HEALTH_UP || health->state == HEALTH_DRAINING;
}

static unsigned status_if(bool passes)
{
    return passes ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static void respond_health(struct http_request *request, const struct health *health)
{
    http_respond_text(request, status_if(is_healthy(health)), health->reason);
}

static void respond_ready(struct http_request *request, const struct health *health)
{
    http_respond_text(request, status_if(health->state == HEALTH_UP), health->reason);
}

static void respond_weight(struct http_request *request, const struct health *health)
{
    g_autofree char *text = g_strdup_printf("%u\n%s", health_percent(health), health->reason);
    http_respond_text(request, status_if(is_healthy(health)), text);
}

static void add_heading(GString *text, const char *name, const char *help)
{
    g_string_append_printf(text, "# HELP " METRIC " %s\n# TYPE " METRIC " %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void respond_metrics(struct http_request *request, const struct health *health)
{
    const struct {
        const char *name, *help;
        double value;
    } metrics[] = {
        {"healthy", "1 unless the node is down", is_healthy(health)},
        {"ready", "1 if the node takes new clients", health->state == HEALTH_UP},
        {"weight_percent", "The node's weight", health_percent(health)},
        {"round_trip_seconds", "The latest AMQP round trip",
         (double)health->round_trip_us / G_USEC_PER_SEC},
        {"state_changes_total", "Changes between up, draining and down", (double)health->changes},
    };
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        add_heading(text, metrics[i].name, metrics[i].help);
        g_string_append_printf(text, METRIC " %.9g\n", metrics[i].name, metrics[i].value);
    }
    add_heading(text, "load_ratio", "The smoothed share of each limit that is in use");
    for (enum load load = 0; load < LOADS; load++)
        g_string_append_printf(text, METRIC "{resource=\"%s\"} %.3f\n", "load_ratio",
                               load_names[load], health->weight.loads[load]);
    http_respond(request, MHD_HTTP_OK, "text/plain; version=0.0.4", g_string_free_to_bytes(text));
}

static const struct route {
    const char *path;
    void (*respond)(struct http_request *request, const struct health *health);
} routes[] = {
    {"/health", respond_health},
    {"/ready", respond_ready},
    {"/weight", respond_weight},
    {"/metrics", respond_metrics},
};

/* Nothing here changes state, so any method will do: HAProxy's default is OPTIONS. */
static void on_request(void *context, struct http_request *request)
{
    struct health *health = context;
    if (g_str_equal(request->path, "/weight")) /* which is what Keepalived asks for */
        checkers_note(&health->checkers, &request->peer);
    /* A checker may read its answer up to the end of the connection. */
    http_add_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (strcmp(request->path, routes[i].path) == 0) {
            routes[i].respond(request, health);
            return;
        }
    }
    http_respond_text(request, MHD_HTTP_NOT_FOUND, "not found");
}

struct http_server *http_check_open(struct loop *loop, const union address *address,
                                    struct health *health, struct error *error)
{
    const struct http_options options = {
        .handle = on_request, .context = health, .timeout_ms = TIMEOUT_MS};
    struct http_server *server = http_server_open(loop, &options, error);
    if (server && !http_server_listen(server, &(struct http_endpoint){.address = *address}, error))
        http_server_close(g_steal_pointer(&server));
    return server;
}
