#include "lib/client/url.h"

#include "lib/base/settings.h"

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

static bool check_scheme(const char *text, struct error *error)
{
    if (g_ascii_strncasecmp(text, "amqps://", strlen("amqps://")) == 0)
        return error_set(error, "amqps:// (TLS) is not supported; use amqp://");
    if (g_ascii_strncasecmp(text, "amqp://", strlen("amqp://")) != 0)
        return error_set(error, "the URL must start with amqp://");
    return true;
}

static bool parse_path(const char *path, struct client_url *url, struct error *error)
{
    if (path[0] == '\0')
        return true;
    if (strchr(path + 1, '/'))
        return error_set(error, "a / in the URL's vhost must be written as %%2F");
    return decode_part("vhost", path + 1, url->vhost, sizeof(url->vhost), error);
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
    return true;
}

bool client_url_parse(const char *text, struct client_url *url, struct error *error)
{
    *url = (struct client_url){
        .host = "localhost", .port = 5672, .user = "guest", .password = "guest", .vhost = "/"};
    if (!check_scheme(text, error))
        return false;

    g_autofree char *user = NULL;
    g_autofree char *password = NULL;
    g_autofree char *host = NULL;
    g_autofree char *path = NULL;
    g_autofree char *query = NULL;
    int port;
    /* GLib's own error is dropped because it can quote the password. */
    if (!g_uri_split_with_user(text, G_URI_FLAGS_HAS_PASSWORD | G_URI_FLAGS_ENCODED, NULL, &user,
                               &password, NULL, &host, &port, &path, &query, NULL, NULL))
        return error_set(error, "the URL is not of the form amqp://user:password@host:port/vhost, "
                                "with special characters percent-encoded");
    if (port >= 0)
        url->port = (uint16_t)port;

    return decode_part("user", user, url->user, sizeof(url->user), error) &&
           decode_part("password", password, url->password, sizeof(url->password), error) &&
           decode_part("host", host && host[0] ? host : NULL, url->host, sizeof(url->host),
                       error) &&
           parse_path(path, url, error) && parse_query(query, url, error);
}

struct client_url_text client_url_format(const struct client_url *url)
{
    g_autofree char *vhost = g_uri_escape_string(url->vhost, NULL, true);
    g_autofree char *path = g_strconcat("/", vhost, NULL);
    g_autofree char *user = g_uri_escape_string(url->user, NULL, true);
    g_autofree char *text =
        g_uri_join(G_URI_FLAGS_ENCODED, "amqp", user, url->host, url->port, path, NULL, NULL);

    struct client_url_text result;
    g_strlcpy(result.text, text, sizeof(result.text));
    return result;
}
