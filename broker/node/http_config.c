#include "broker/node/http_config.h"

#include "lib/base/macros.h"

#include <inttypes.h>

enum {
    HTTP_PORT = 15672,
    HTTPS_PORT = 15671,
    PROMETHEUS_PORT = 15692
};

void http_config_init(struct http_config *http)
{
    *http = (struct http_config){.path_prefix = g_strdup(""),
                                 .cors_max_age_s = 1800,
                                 .session_minutes = 480,
                                 .statistics_interval_ms = 5000,
                                 .policy_headers = {{.name = "Strict-Transport-Security"},
                                                    {.name = "Content-Security-Policy"},
                                                    {.name = "X-Frame-Options"},
                                                    {.name = "X-XSS-Protection"}},
                                 .origins = setting_list_new()};
    tls_config_init(&http->tls, "management.ssl.");
}

void http_config_free(struct http_config *http)
{
    g_free(http->tcp.ip);
    g_free(http->ssl.ip);
    g_free(http->prometheus.ip);
    g_free(http->listener.ip);
    g_free(http->path_prefix);
    for (size_t i = 0; i < HTTP_POLICY_HEADER_COUNT; i++)
        g_free(http->policy_headers[i].value);
    g_strfreev(http->cors_origins);
    g_tree_destroy(http->origins);
    tls_config_free(&http->tls);
}

static bool set_path_prefix(void *member, const struct assignment *assignment, struct error *error)
{
    if (!g_regex_match_simple("^/?([\\w~-][\\w.~-]*(/|$))*$", assignment->value, G_REGEX_RAW, 0))
        return error_set(error, "'%s' is not a path such as /broker", assignment->value);
    const char *path = assignment->value + (*assignment->value == '/');
    int len = (int)strlen(path) - g_str_has_suffix(path, "/");
    char **prefix = member;
    g_free(*prefix);
    *prefix = g_strdup_printf("%s%.*s", len ? "/" : "", len, path);
    return true;
}

static bool set_header(void *member, const struct assignment *assignment, struct error *error)
{
    return g_regex_match_simple("[^ -~]", assignment->value, G_REGEX_RAW, 0)
               ? error_set(error, "a header can hold only printable ASCII")
               : set_text(member, assignment, error);
}

#define AT(name) .offset = offsetof(struct http_config, name)

const struct setting http_settings[] = {
    {"management.tcp.port", set_number, AT(tcp.port), 1, UINT16_MAX},
    {"management.tcp.ip", set_ip, AT(tcp.ip)},
    {"management.ssl.port", set_number, AT(ssl.port), 1, UINT16_MAX},
    {"management.ssl.ip", set_ip, AT(ssl.ip)},
    {"management.listener.port", set_number, AT(listener.port), 1, UINT16_MAX},
    {"management.listener.ip", set_ip, AT(listener.ip)},
    {"management.listener.ssl", set_bool, AT(listener_is_ssl)},
    {"management.path_prefix", set_path_prefix, AT(path_prefix)},
    {"management.cors.allow_origins.", add_item, AT(origins)},
    {"management.cors.max_age", set_number, AT(cors_max_age_s), 0, UINT32_MAX},
    {"management.login_session_timeout", set_number, AT(session_minutes), 1, 365 * 24 * 60},
    {"management.hsts.policy", set_header, AT(policy_headers[0].value), 1, 4 * KIB},
    {"management.csp.policy", set_header, AT(policy_headers[1].value), 1, 4 * KIB},
    {"management.headers.frame_options", set_header, AT(policy_headers[2].value), 1, 4 * KIB},
    {"management.headers.xss_protection", set_header, AT(policy_headers[3].value), 1, 4 * KIB},
    {"management.http.max_body_size", set_size, AT(max_body_bytes), 1, GIB},
    {"prometheus.tcp.port", set_number, AT(prometheus.port), 1, UINT16_MAX},
    {"prometheus.tcp.ip", set_ip, AT(prometheus.ip)},
    {"prometheus.return_per_object_metrics", set_bool, AT(has_per_object_metrics)},
    {"collect_statistics_interval", set_number, AT(statistics_interval_ms), 100, 3600 * 1000},
    {0},
};

static bool is_written(const struct http_port *port)
{
    return port->port || port->ip;
}

static bool resolve(struct http_port *port, bool is_on, uint64_t usual_port, struct error *error)
{
    port->is_on = is_on;
    return address_resolve(port->ip ?: "::", (uint16_t)(port->port ?: usual_port), &port->address,
                           error);
}

/* management.listener.* is the older spelling of either port. */
static bool adopt_listener(struct http_config *http, struct error *error)
{
    struct http_port *port = http->listener_is_ssl ? &http->ssl : &http->tcp;
    if (!is_written(&http->listener) && !http->listener_is_ssl)
        return true;
    if (is_written(port))
        return error_set(error,
                         "management.listener.* is the older spelling of management.%s.*: "
                         "use only one of them",
                         http->listener_is_ssl ? "ssl" : "tcp");
    port->port = http->listener.port ?: HTTP_PORT;
    port->ip = g_steal_pointer(&http->listener.ip);
    return true;
}

bool http_config_finish(struct http_config *http, struct error *error)
{
    http->max_file_bytes = http->max_body_bytes ? http->max_body_bytes : 128 * MIB;
    if (!http->max_body_bytes)
        http->max_body_bytes = 20 * MIB;
    http->cors_origins = setting_list_values(http->origins);
    if (!adopt_listener(http, error))
        return false;
    /* As in RabbitMQ, configuring only HTTPS closes the plain port. */
    bool has_ssl = is_written(&http->ssl) || http->tls.certfile;
    return resolve(&http->tcp, is_written(&http->tcp) || !has_ssl, HTTP_PORT, error) &&
           resolve(&http->ssl, has_ssl, HTTPS_PORT, error) &&
           resolve(&http->prometheus, is_written(&http->prometheus), PROMETHEUS_PORT, error) &&
           tls_config_finish(&http->tls, error);
}
