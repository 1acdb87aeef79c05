#include "lib/client/url.h"

#include "lib/base/settings.h"
#include "lib/net/tls_context.h"

/* Leaves the default in place if the part is absent. */
static bool decode_part(const char *what, const char *encoded, char *out, size_t capacity,
                        struct error *error)
{
    if (!encoded)
        return true;
    g_autofree char *decoded = g_uri_unescape_string(encoded, NULL);
    if (!decoded)
        return error_set(error, "the URL's %s has a bad %% escape", what);
    if (g_strlcpy(out, decoded, capacity) >= capacity)
        return error_set(error, "the URL's %s is longer than %zu bytes", what, capacity - 1);
    return true;
}

static bool parse_scheme(const char *text, struct client_url *url, struct error *error)
{
    url->tls.enabled = g_ascii_strncasecmp(text, "amqps://", strlen("amqps://")) == 0;
    url->port = url->tls.enabled ? 5671 : 5672;
    if (!url->tls.enabled && g_ascii_strncasecmp(text, "amqp://", strlen("amqp://")) != 0)
        return error_set(error, "the URL must start with amqp:// or amqps://");
    return true;
}

static bool parse_path(const char *path, struct client_url *url, struct error *error)
{
    if (path[0] == '\0' || strcmp(path, "/") == 0)
        return true;
    if (strchr(path + 1, '/'))
        return error_set(error, "a / in the URL's vhost must be written as %%2F");
    return decode_part("vhost", path + 1, url->vhost, sizeof(url->vhost), error);
}

/* An escaped delimiter would make the URL that is shown name another place. */
static bool check_host(const char *host, struct error *error)
{
    for (const char *at = host; *at; at++) {
        if (!g_ascii_isalnum(*at) && !strchr(".-_:", *at))
            return error_set(error, "the URL's host is neither a name nor an address");
    }
    return true;
}

/* Sets *is_second if the parameter is there and names the second of two choices. */
static bool parse_either(GHashTable *parameters, const char *name, const char *first,
                         const char *second, bool *is_second, struct error *error)
{
    const char *value = g_hash_table_lookup(parameters, name);
    *is_second = value && g_ascii_strcasecmp(value, second) == 0;
    return !value || *is_second || g_ascii_strcasecmp(value, first) == 0 ||
           error_set(error, "the URL's %s must be %s or %s", name, first, second);
}

static bool parse_tls_parameters(GHashTable *parameters, struct client_url_tls *tls,
                                 struct error *error)
{
    const struct {
        const char *name;
        char *out;
        size_t capacity;
    } texts[] = {
        {"cacertfile", tls->cacertfile, sizeof(tls->cacertfile)},
        {"certfile", tls->certfile, sizeof(tls->certfile)},
        {"keyfile", tls->keyfile, sizeof(tls->keyfile)},
        {"password", tls->password, sizeof(tls->password)},
        {"server_name_indication", tls->server_name, sizeof(tls->server_name)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        const char *value = g_hash_table_lookup(parameters, texts[i].name);
        if (value && !tls->enabled)
            return error_set(error, "the URL's %s needs amqps://", texts[i].name);
        if (value && g_strlcpy(texts[i].out, value, texts[i].capacity) >= texts[i].capacity)
            return error_set(error, "the URL's %s is too long", texts[i].name);
    }
    return parse_either(parameters, "verify", "verify_peer", "verify_none", &tls->verify_none,
                        error);
}

static bool parse_query(const char *query, struct client_url *url, struct error *error)
{
    if (!query)
        return true;
    g_autoptr(GHashTable) parameters = g_uri_parse_params(query, -1, "&", G_URI_PARAMS_NONE, NULL);
    if (!parameters)
        return error_set(error, "the URL's query is not of the form name=value&name=value");

    const char *heartbeat = g_hash_table_lookup(parameters, "heartbeat");
    uint64_t seconds = 0;
    if (heartbeat && !settings_parse_number(heartbeat, 0, UINT16_MAX, &seconds, error))
        return error_wrap(error, "the URL's heartbeat");
    url->heartbeat_s = (uint16_t)seconds;
    return parse_either(parameters, "auth_mechanism", "plain", "external",
                        &url->logs_in_by_certificate, error) &&
           parse_tls_parameters(parameters, &url->tls, error);
}

bool client_url_parse(const char *text, struct client_url *url, struct error *error)
{
    *url = (struct client_url){
        .host = "localhost", .user = "guest", .password = "guest", .vhost = "/"};
    if (!parse_scheme(text, url, error))
        return false;

    g_autofree char *user = NULL;
    g_autofree char *password = NULL;
    g_autofree char *host = NULL;
    g_autofree char *path = NULL;
    g_autofree char *query = NULL;
    g_autofree char *fragment = NULL;
    int port;
    /* GLib's own error can quote the password. A second @ means that part of that would be shown.
     */
    if (!g_uri_split_with_user(text, G_URI_FLAGS_HAS_PASSWORD | G_URI_FLAGS_ENCODED, NULL, &user,
                               &password, NULL, &host, &port, &path, &query, &fragment, NULL) ||
        fragment || strchr(path, '@') || (host && strchr(host, '@')))
        return error_set(error, "the URL is not of the form amqp://user:password@host:port/vhost, "
                                "with special characters percent-encoded");
    if (port >= 0)
        url->port = (uint16_t)port;
    url->has_host = host && host[0];
    url->has_vhost = path[0] && path[1];

    return decode_part("user", user, url->user, sizeof(url->user), error) &&
           decode_part("password", password, url->password, sizeof(url->password), error) &&
           decode_part("host", host && host[0] ? host : NULL, url->host, sizeof(url->host),
                       error) &&
           check_host(url->host, error) && parse_path(path, url, error) &&
           parse_query(query, url, error);
}

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

bool client_url_load_tls(const struct client_url *url, SSL_CTX **context, struct error *error)
{
    const struct client_url_tls *tls = &url->tls;
    const struct tls_options options = {.origin = "the URL's ",
                                        .cacertfile = unless_empty(tls->cacertfile),
                                        .certfile = unless_empty(tls->certfile),
                                        .keyfile = unless_empty(tls->keyfile),
                                        .password = unless_empty(tls->password),
                                        .verify_peer = !tls->verify_none,
                                        .depth = TLS_DEFAULT_DEPTH};
    *context = NULL;
    if (!tls->enabled)
        return true;
    /* Reading a pipe or a device may never end. */
    if (options.cacertfile && !g_file_test(options.cacertfile, G_FILE_TEST_IS_REGULAR))
        return error_set(error, "the URL's cacertfile: %s is missing, or not a regular file",
                         options.cacertfile);
    *context = tls_context_new(&options, error);
    return *context;
}

struct client_url_text client_url_format(const struct client_url *url)
{
    g_autofree char *vhost = g_uri_escape_string(url->vhost, NULL, true);
    g_autofree char *path = g_strconcat("/", vhost, NULL);
    g_autofree char *user = g_uri_escape_string(url->user, NULL, true);
    g_autofree char *text = g_uri_join(G_URI_FLAGS_ENCODED, url->tls.enabled ? "amqps" : "amqp",
                                       user, url->host, url->port, path, NULL, NULL);

    struct client_url_text result;
    g_strlcpy(result.text, text, sizeof(result.text));
    return result;
}

char *client_url_redact(const char *text)
{
    g_autofree char *scheme = NULL;
    g_autofree char *host = NULL;
    g_autofree char *path = NULL;
    int port = -1;
    g_uri_split(text, G_URI_FLAGS_ENCODED, &scheme, NULL, &host, &port, &path, NULL, NULL, NULL);
    return g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, host ? host : "", port, path ? path : "",
                      NULL, NULL);
}
