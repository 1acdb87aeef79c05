#include "broker/node/config.h"

#include "broker/node/core_settings.h"
#include "lib/base/identity.h"
#include "lib/base/macros.h"
#include "lib/base/settings.h"

#define SYSTEM_CONFIG_FILE "/etc/warren/warren.conf"
#define DEFAULT_PORT "5672"

/* Each table describes the struct at its offset, and its keys follow its prefix. */
static const struct family {
    const char *prefix;
    const struct setting *settings;
    size_t offset;
} families[] = {
    {"", core_settings, 0},
    {"", http_settings, offsetof(struct config, http)},
    {"log.", log_settings, offsetof(struct config, log)},
    {"ssl_options.", tls_settings, offsetof(struct config, ssl_options)},
    {"management.ssl.", tls_settings, offsetof(struct config, http.tls)},
    {"management.listener.ssl_opts.", tls_settings, offsetof(struct config, http.tls)},
};

static bool apply_setting(void *context, const char *key, const char *value, struct error *error)
{
    struct config *config = context;
    config->has_listener_setting |= g_str_has_prefix(key, "listeners.tcp");
    for (const struct family *family = families; family < families + G_N_ELEMENTS(families);
         family++) {
        if (!g_str_has_prefix(key, family->prefix))
            continue;
        const char *rest = key + strlen(family->prefix);
        for (const struct setting *setting = family->settings; setting->key; setting++) {
            if (!g_str_has_prefix(rest, setting->key))
                continue;
            const char *name = rest + strlen(setting->key);
            if (g_str_has_suffix(setting->key, ".") == (*name != '\0'))
                return setting->set((char *)config + family->offset + setting->offset,
                                    &(struct assignment){setting, name, value}, error);
        }
    }
    return error_set(error, "no such setting");
}

static void finish_logins(struct amqps_config *tls)
{
    const enum certificate_name_kind by_subject[] = {CERTIFICATE_SUBJECT, CERTIFICATE_COMMON_NAME};
    tls->login_name = tls->login_from < G_N_ELEMENTS(by_subject) ? by_subject[tls->login_from]
                                                                 : CERTIFICATE_DNS + tls->san_type;
    tls->mechanism_names = setting_list_values(tls->mechanisms);
    if (!tls->mechanism_names)
        tls->mechanism_names = g_strsplit("PLAIN AMQPLAIN", " ", 0);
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

bool config_load(struct config *config, struct error *error)
{
    *config = (struct config){
        .listeners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .trusted_proxies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .loopback_users = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .default_user = g_strdup("guest"),
        .default_pass = g_strdup("guest"),
        .default_vhost = g_strdup("/"),
        .default_user_tags = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .default_permissions = {g_strdup(".*"), g_strdup(".*"), g_strdup(".*")},
        .default_queue_type = "classic",
        .password_hashing_module = "rabbit_password_hashing_sha256",
        .connection_max = CONFIG_UNLIMITED,
        .channel_max_per_node = CONFIG_UNLIMITED,
        .consumer_max_per_channel = CONFIG_UNLIMITED,
        .vhost_max = CONFIG_UNLIMITED,
        .tls = {.listeners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                .handshake_timeout_ms = 5000,
                .mechanisms = setting_list_new()},
        .product = g_strdup("RabbitMQ"),
        .version = g_strdup("4.2.0"),
        .heartbeat_s = 60,
        .frame_max = 128 * KIB,
        .channel_max = 2047,
        .max_message_bytes = 128 * MIB,
        .handshake_timeout_ms = 10000,
        .consumer_timeout_ms = 30 * 60 * 1000,
        .journal_file_bytes = 16 * MIB,
        .queue_memory_bytes = 256 * MIB,
        .memory_watermark = {.is_relative = true, .share = 0.4},
    };
    g_hash_table_add(config->loopback_users, g_strdup("guest"));
    g_hash_table_add(config->default_user_tags, g_strdup("administrator"));
    tls_config_init(&config->ssl_options, "ssl_options.");
    http_config_init(&config->http);
    log_config_init(&config->log);
    config->node_name = identity_node_name(NULL);
    config->cluster_name = g_strdup(config->node_name);
    config->data_dir = identity_data_dir(config->node_name);

    const char *path = identity_variable("WARREN_CONFIG_FILE");
    if (!path && g_file_test(SYSTEM_CONFIG_FILE, G_FILE_TEST_EXISTS))
        path = SYSTEM_CONFIG_FILE;
    if (path && !settings_load(path, apply_setting, config, error))
        return false;

    /* Room to page out all that is in memory, to checkpoint, and for what is already on its way. */
    if (!config->disk_free_limit.is_set)
        config->disk_free_limit.bytes =
            config->queue_memory_bytes + 16 * config->journal_file_bytes + 512 * MIB;
    finish_logins(&config->tls);
    log_config_finish(&config->log, config->node_name);
    return (config->has_listener_setting ||
            apply_setting(config, "listeners.tcp.default", DEFAULT_PORT, error)) &&
           apply_port_variable(config, error) && tls_config_finish(&config->ssl_options, error) &&
           http_config_finish(&config->http, error);
}

void config_free(struct config *config)
{
    g_hash_table_destroy(config->listeners);
    g_hash_table_destroy(config->trusted_proxies);
    g_hash_table_destroy(config->loopback_users);
    g_hash_table_destroy(config->default_user_tags);
    g_hash_table_destroy(config->tls.listeners);
    g_tree_destroy(config->tls.mechanisms);
    g_strfreev(config->tls.mechanism_names);
    tls_config_free(&config->ssl_options);
    http_config_free(&config->http);
    log_config_free(&config->log);
    char *texts[] = {config->node_name,
                     config->data_dir,
                     config->cluster_name,
                     config->default_user,
                     config->default_pass,
                     config->default_vhost,
                     config->product,
                     config->version,
                     config->definitions_path,
                     config->default_permissions.configure,
                     config->default_permissions.write,
                     config->default_permissions.read};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}

static gboolean contains_peer(gpointer name G_GNUC_UNUSED, gpointer network, gpointer peer)
{
    return network_contains(network, peer);
}

bool config_trusts_proxy(const struct config *config, const union address *peer)
{
    return g_hash_table_find(config->trusted_proxies, contains_peer, (gpointer)peer);
}
