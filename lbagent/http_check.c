#include "lbagent/http_check.h"

enum {
    TIMEOUT_MS = 5000
};

static void respond_with_verdict(struct http_request *request, const struct health *health)
{
    unsigned status = health->state == HEALTH_UP ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
    http_respond_text(request, status, health->reason);
}

static const struct route {
    const char *path;
    void (*respond)(struct http_request *request, const struct health *health);
} routes[] = {
    {"/health", respond_with_verdict},
    {"/ready", respond_with_verdict},
};

/* Nothing here changes state, so any method will do: HAProxy's default is OPTIONS. */
static void on_request(void *context, struct http_request *request)
{
    /* A checker may read its answer up to the end of the connection. */
    http_add_header(request, MHD_HTTP_HEADER_CONNECTION, "close");
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (strcmp(request->path, routes[i].path) == 0) {
            routes[i].respond(request, context);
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
