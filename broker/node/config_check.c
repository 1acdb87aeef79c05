#include "broker/node/config_check.h"

#include "broker/node/definitions_files.h"

#include <errno.h>
#include <unistd.h>

static bool check_tls(const struct tls_config *tls, struct error *error)
{
    SSL_CTX *context = tls_context_new(&tls->options, error);
    bool loads = context;
    SSL_CTX_free(context);
    return loads;
}

static bool check_definitions(const char *path, struct error *error)
{
    g_autoptr(GPtrArray) files = definitions_files_list(path);
    for (guint i = 0; i < files->len; i++) {
        json_auto_t *file = definitions_files_read(files->pdata[i], error);
        if (!file)
            return error_wrap(error, "definitions in %s", (const char *)files->pdata[i]);
    }
    return true;
}

/* Whether it can be written to, or else be created. */
static bool can_write(const char *path)
{
    g_autofree char *nearest = g_canonicalize_filename(path, NULL);
    while (access(nearest, W_OK) != 0) {
        if (errno != ENOENT)
            return false;
        char *slash = strrchr(nearest, '/');
        slash[slash == nearest] = '\0';
    }
    return true;
}

static bool check_paths(const struct config *config, struct error *error)
{
    const char *log_path = config->log.path;
    g_autofree char *in_data_dir = g_build_filename(config->data_dir, "format", NULL);
    return (can_write(in_data_dir) ||
            error_from_errno(error, "cannot write to the data directory %s", config->data_dir)) &&
           (!log_path || can_write(log_path) ||
            error_from_errno(error, "cannot write to the log file %s", log_path));
}

static bool covers(const union address *a, const union address *b)
{
    if (address_port(a) != address_port(b))
        return false;
    return address_is_wildcard(a) ? a->any.sa_family == AF_INET6 || b->any.sa_family == AF_INET
                                  : g_str_equal(address_format(a).text, address_format(b).text);
}

static bool check_ports(const struct config *config, struct error *error)
{
    g_autoptr(GList) addresses = g_list_concat(g_hash_table_get_values(config->listeners),
                                               g_hash_table_get_values(config->tls.listeners));
    const struct http_port *ports[] = {&config->http.tcp, &config->http.ssl,
                                       &config->http.prometheus};
    for (size_t i = 0; i < G_N_ELEMENTS(ports); i++) {
        if (ports[i]->is_on)
            addresses = g_list_prepend(addresses, (gpointer)&ports[i]->address);
    }
    if (config->cluster.endpoints)
        addresses = g_list_prepend(addresses, (gpointer)&config->cluster.address);
    for (const GList *a = addresses; a; a = a->next) {
        for (const GList *b = a->next; b; b = b->next) {
            if (covers(a->data, b->data) || covers(b->data, a->data))
                return error_set(error, "two listeners have port %u", address_port(a->data));
        }
    }
    return true;
}

bool config_check(const struct config *config, struct error *error)
{
    return (g_hash_table_size(config->tls.listeners) == 0 ||
            check_tls(&config->ssl_options, error)) &&
           (!config->http.ssl.is_on || check_tls(&config->http.tls, error)) &&
           (!config->definitions_path || check_definitions(config->definitions_path, error)) &&
           check_ports(config, error) && check_paths(config, error);
}
