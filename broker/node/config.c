#include "broker/node/config.h"

#include "broker/node/config_files.h"
#include "broker/node/config_keys.h"
#include "lib/base/identity.h"
#include "lib/base/macros.h"
#include "lib/base/settings.h"

#define DEFAULT_PORT "5672"

struct notice {
    enum log_level level;
    char text[1024];
};

void config_notice(struct config *config, enum log_level level, const char *format, ...)
{
    struct notice notice = {.level = level};
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(notice.text, sizeof(notice.text), format, arguments);
    va_end(arguments);
    g_array_append_val(config->notices, notice);
}

void config_log_notices(const struct config *config)
{
    for (size_t i = 0; i < config->files->len; i++)
        log_info("read settings from %s", (const char *)config->files->pdata[i]);
    for (size_t i = 0; i < config->notices->len; i++) {
        const struct notice *notice = &g_array_index(config->notices, struct notice, i);
        log_write(notice->level, "%s", notice->text);
    }
}

static GHashTable *table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

static int compare_keys(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static void set_defaults(struct config *config)
{
    *config = (struct config){
        .node_name = identity_node_name(NULL),
        .listeners = table_new(g_free),
        .trusted_proxies = table_new(g_free),
        .loopback_users = table_new(NULL),
        .product = g_strdup("RabbitMQ"),
        .version = g_strdup(IDENTITY_RABBITMQ_VERSION),
        .tls = {.listeners = table_new(g_free),
                .handshake_timeout_ms = 5000,
                .mechanisms = setting_list_new()},
        .default_user = g_strdup("guest"),
        .default_pass = g_strdup("guest"),
        .default_vhost = g_strdup("/"),
        .default_user_tags = table_new(NULL),
        .default_permissions = {g_strdup(".*"), g_strdup(".*"), g_strdup(".*")},
        .default_queue_type = "classic",
        .password_hashing_module = "rabbit_password_hashing_sha256",
        .connection_max = CONFIG_UNLIMITED,
        .channel_max_per_node = CONFIG_UNLIMITED,
        .consumer_max_per_channel = CONFIG_UNLIMITED,
        .vhost_max = CONFIG_UNLIMITED,
        .heartbeat_s = 60,
        .frame_max = 128 * KIB,
        .channel_max = 2047,
        .max_message_bytes = 128 * MIB,
        .handshake_timeout_ms = 10000,
        .consumer_timeout_ms = 30 * 60 * 1000,
        .journal_file_bytes = 16 * MIB,
        .queue_memory_bytes = 256 * MIB,
        .memory_watermark = {.is_relative = true, .share = 0.4},
        .files = g_ptr_array_new_with_free_func(g_free),
        .applied = g_tree_new_full(compare_keys, NULL, g_free, g_free),
        .notices = g_array_new(false, false, sizeof(struct notice)),
    };
    config->cluster_name = g_strdup(config->node_name);
    config->data_dir = identity_data_dir(config->node_name);
    g_hash_table_add(config->loopback_users, g_strdup("guest"));
    tls_config_init(&config->ssl_options, "ssl_options.");
    http_config_init(&config->http);
    log_config_init(&config->log);
    cluster_config_init(&config->cluster);
    vhost_defaults_init(&config->vhost_defaults);
}

static bool has_keys(const struct config *config, const char *prefix)
{
    GTreeNode *first = g_tree_lower_bound(config->applied, prefix);
    return first && g_str_has_prefix(g_tree_node_key(first), prefix);
}

static bool apply_port_variable(struct config *config, struct error *error)
{
    const char *text = identity_variable("WARREN_NODE_PORT");
    uint64_t port;
    if (!text)
        return true;
    if (!settings_parse_number(text, 1, UINT16_MAX, &port, error))
        return error_wrap(error, "WARREN_NODE_PORT");
    union address *address = g_hash_table_lookup(config->listeners, "default");
    if (!address)
        return error_set(error, "WARREN_NODE_PORT is set, but the config file's listeners include "
                                "no listeners.tcp.default");
    address_set_port(address, (uint16_t)port);
    return true;
}

static bool finish_listeners(struct config *config, struct error *error)
{
    bool has_proxies = g_hash_table_size(config->trusted_proxies) > 0;
    if (config->proxy_protocol == FLAG_FALSE && has_proxies)
        return error_set(error, "proxy_protocol = false contradicts proxy_protocol.trusted.*");
    if (config->proxy_protocol == FLAG_TRUE && !has_proxies)
        config_notice(config, LOG_LEVEL_WARNING,
                      "proxy_protocol believes a PROXY header from any address; name the "
                      "balancers in proxy_protocol.trusted.NAME");
    if (config->ssl_options.certfile && g_hash_table_size(config->tls.listeners) == 0)
        config_notice(config, LOG_LEVEL_WARNING,
                      "ssl_options have no effect without a setting such as "
                      "listeners.ssl.default = 5671");
    return (has_keys(config, "listeners.tcp") ||
            config_key_set(config, "listeners.tcp.default", DEFAULT_PORT, error)) &&
           apply_port_variable(config, error);
}

static bool finish_logins(struct config *config, struct error *error)
{
    struct amqps_config *tls = &config->tls;
    const enum certificate_name_kind by_subject[] = {CERTIFICATE_SUBJECT, CERTIFICATE_COMMON_NAME};
    tls->login_name = tls->login_from < G_N_ELEMENTS(by_subject) ? by_subject[tls->login_from]
                                                                 : CERTIFICATE_DNS + tls->san_type;
    if (!has_keys(config, "default_user_tags."))
        g_hash_table_add(config->default_user_tags, g_strdup("administrator"));

    g_auto(GStrv) written =
        setting_list_values(tls->mechanisms) ?: g_strsplit("PLAIN AMQPLAIN", " ", 0);
    g_autoptr(GStrvBuilder) offered = g_strv_builder_new();
    for (char **name = written; *name; name++) {
        if (g_str_equal(*name, "ANONYMOUS"))
            config_notice(config, LOG_LEVEL_WARNING, "auth_mechanisms: ANONYMOUS is not offered");
        else
            g_strv_builder_add(offered, *name);
    }
    tls->mechanism_names = g_strv_builder_end(offered);
    return *tls->mechanism_names ||
           error_set(error, "auth_mechanisms: add PLAIN, AMQPLAIN or EXTERNAL");
}

static bool finish(struct config *config, struct error *error)
{
    /* Room to page out all that is in memory, to checkpoint, and for what is already on its way. */
    if (!config->disk_free_limit.is_set)
        config->disk_free_limit.bytes =
            config->queue_memory_bytes + 16 * config->journal_file_bytes + 512 * MIB;
    log_config_finish(&config->log, config->node_name);
    if (!config->log.path && !config->log.file && has_keys(config, "log.file."))
        config_notice(config, LOG_LEVEL_WARNING,
                      "log.file.* have no effect without log.dir, log.file or WARREN_LOG_BASE");
    return finish_listeners(config, error) && finish_logins(config, error) &&
           tls_config_finish(&config->ssl_options, error) &&
           http_config_finish(&config->http, error) &&
           cluster_config_finish(&config->cluster, config->node_name, error) &&
           vhost_defaults_finish(&config->vhost_defaults, error);
}

bool config_load_file(struct config *config, const char *path, struct error *error)
{
    set_defaults(config);
    return config_files_apply(config, path, error) && finish(config, error);
}

bool config_load(struct config *config, struct error *error)
{
    return config_load_file(config, NULL, error);
}

void config_free(struct config *config)
{
    GHashTable *tables[] = {config->listeners, config->tls.listeners, config->trusted_proxies,
                            config->loopback_users, config->default_user_tags};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_destroy(tables[i]);
    char *texts[] = {config->node_name,
                     config->data_dir,
                     config->cluster_name,
                     config->product,
                     config->version,
                     config->default_user,
                     config->default_pass,
                     config->default_vhost,
                     config->default_permissions.configure,
                     config->default_permissions.write,
                     config->default_permissions.read,
                     config->definitions_path};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_tree_destroy(config->tls.mechanisms);
    g_strfreev(config->tls.mechanism_names);
    tls_config_free(&config->ssl_options);
    http_config_free(&config->http);
    log_config_free(&config->log);
    cluster_config_free(&config->cluster);
    vhost_defaults_free(&config->vhost_defaults);
    g_ptr_array_unref(config->files);
    g_tree_destroy(config->applied);
    g_array_unref(config->notices);
}

static gboolean contains_peer(gpointer name G_GNUC_UNUSED, gpointer network, gpointer peer)
{
    return network_contains(network, peer);
}

bool config_names_proxy(const struct config *config, const union address *peer)
{
    return g_hash_table_find(config->trusted_proxies, contains_peer, (gpointer)peer);
}

bool config_trusts_proxy(const struct config *config, const union address *peer)
{
    return g_hash_table_size(config->trusted_proxies) ? config_names_proxy(config, peer)
                                                      : config->proxy_protocol == FLAG_TRUE;
}
