#include "broker/node/config.h"

#include "lib/amqp/frame.h"
#include "lib/base/settings.h"

#define SYSTEM_CONFIG_FILE "/etc/warren/warren.conf"
#define DEFAULT_PORT "5672"

static bool set_number(struct config *config, const struct setting *setting,
                       const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    return settings_parse_number(value, setting->min, setting->max, setting_member(config, setting),
                                 error);
}

static bool set_size(struct config *config, const struct setting *setting,
                     const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    return settings_parse_size(value, setting->min, setting->max, setting_member(config, setting),
                               error);
}

static bool set_text(struct config *config, const struct setting *setting,
                     const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    if (!*value || strlen(value) > UINT8_MAX)
        return error_set(error, "the value must be 1 to 255 bytes long");
    char **text = setting_member(config, setting);
    g_free(*text);
    *text = g_strdup(value);
    return true;
}

static bool set_absolute(struct config *config, const struct setting *setting,
                         const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    struct memory_amount *amount = setting_member(config, setting);
    config->has_disk_free_limit |= amount == &config->disk_free_limit;
    amount->is_relative = false;
    return settings_parse_size(value, 0, INT64_MAX, &amount->bytes, error);
}

static bool set_relative(struct config *config, const struct setting *setting,
                         const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    struct memory_amount *amount = setting_member(config, setting);
    config->has_disk_free_limit |= amount == &config->disk_free_limit;
    char *end;
    *amount = (struct memory_amount){.is_relative = true, .share = g_ascii_strtod(value, &end)};
    return (end > value && !*end && amount->share >= 0 && amount->share <= (double)setting->max) ||
           error_set(error, "'%s' is not a number such as 0.4, from 0 to %.0f", value,
                     (double)setting->max);
}

static bool set_log_level(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                          const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    return settings_parse_choice(value, log_level_names, &config->log_level, error);
}

static bool add_listener(struct config *config, const struct setting *setting, const char *name,
                         const char *value, struct error *error)
{
    GHashTable *table = *(GHashTable **)setting_member(config, setting);
    union address address;
    if (!address_parse(value, &address, error))
        return false;
    config->has_listener_setting |= table == config->listeners;
    g_hash_table_insert(table, g_strdup(name), g_memdup2(&address, sizeof(address)));
    return true;
}

static bool add_proxy(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                      const char *name, const char *value, struct error *error)
{
    struct network network;
    if (!network_parse(value, &network, error))
        return false;
    g_hash_table_insert(config->trusted_proxies, g_strdup(name),
                        g_memdup2(&network, sizeof(network)));
    return true;
}

static bool set_loopback_user(struct config *config, const struct setting *setting G_GNUC_UNUSED,
                              const char *name, const char *value, struct error *error)
{
    bool restricted;
    if (!settings_parse_bool(value, &restricted, error))
        return false;
    if (restricted)
        g_hash_table_add(config->loopback_users, g_strdup(name));
    else
        g_hash_table_remove(config->loopback_users, name);
    return true;
}

static bool set_none(struct config *config, const struct setting *setting,
                     const char *name G_GNUC_UNUSED, const char *value, struct error *error)
{
    GHashTable *table = *(GHashTable **)setting_member(config, setting);
    if (strcmp(value, "none") != 0)
        return error_set(error, "expected 'none', or a key such as %s.NAME", setting->key);
    config->has_listener_setting |= table == config->listeners;
    g_hash_table_remove_all(table);
    return true;
}

#define AT(name) offsetof(struct config, name)

static const struct setting settings[] = {
    {"listeners.tcp", set_none, AT(listeners), 0, 0},
    {"listeners.tcp.", add_listener, AT(listeners), 0, 0},
    {"listeners.ssl", set_none, AT(tls.listeners), 0, 0},
    {"listeners.ssl.", add_listener, AT(tls.listeners), 0, 0},
    {"ssl_options.cacertfile", set_text, AT(tls.cacertfile), 0, 0},
    {"ssl_options.certfile", set_text, AT(tls.certfile), 0, 0},
    {"ssl_options.keyfile", set_text, AT(tls.keyfile), 0, 0},
    {"ssl_options.password", set_text, AT(tls.password), 0, 0},
    {"ssl_options.verify", tls_config_set_verify, 0, 0, 0},
    {"ssl_options.fail_if_no_peer_cert", tls_config_set_flag, AT(tls.fail_if_no_peer_cert), 0, 0},
    {"ssl_options.depth", set_number, AT(tls.depth), 0, UINT8_MAX},
    {"ssl_options.versions.", tls_config_add_version, 0, 0, 0},
    {"ssl_options.ciphers.", tls_config_add_cipher, 0, 0, 0},
    {"ssl_options.honor_cipher_order", tls_config_set_flag, AT(tls.honor_cipher_order), 0, 0},
    {"ssl_options.honor_ecc_order", tls_config_set_flag, AT(tls.honor_ecc_order), 0, 0},
    {"ssl_options.secure_renegotiate", tls_config_set_renegotiation, 0, true, true},
    {"ssl_options.client_renegotiation", tls_config_set_renegotiation, 0, false, false},
    {"ssl_handshake_timeout", set_number, AT(tls.handshake_timeout_ms), 1, UINT32_MAX},
    {"ssl_cert_login_from", tls_config_set_login_from, 0, 0, 0},
    {"ssl_cert_login_san_type", tls_config_set_san_type, 0, 0, 0},
    {"ssl_cert_login_san_index", set_number, AT(tls.san_index), 0, UINT16_MAX},
    {"auth_mechanisms.", tls_config_add_mechanism, 0, 0, 0},
    {"proxy_protocol.trusted.", add_proxy, 0, 0, 0},
    {"loopback_users", set_none, AT(loopback_users), 0, 0},
    {"loopback_users.", set_loopback_user, 0, 0, 0},
    {"default_user", set_text, AT(default_user), 0, 0},
    {"default_pass", set_text, AT(default_pass), 0, 0},
    {"default_vhost", set_text, AT(default_vhost), 0, 0},
    {"cluster_name", set_text, AT(cluster_name), 0, 0},
    {"server_properties.product", set_text, AT(product), 0, 0},
    {"server_properties.version", set_text, AT(version), 0, 0},
    {"heartbeat", set_number, AT(heartbeat_s), 0, UINT16_MAX},
    {"frame_max", set_size, AT(frame_max), AMQP_FRAME_MAX_FLOOR, 16 * MIB},
    {"channel_max", set_number, AT(channel_max), 0, UINT16_MAX},
    {"max_message_size", set_size, AT(max_message_bytes), 1, 512 * MIB},
    {"handshake_timeout", set_number, AT(handshake_timeout_ms), 1, UINT32_MAX},
    {"consumer_timeout", set_number, AT(consumer_timeout_ms), 1, INT64_MAX},
    {"journal.file_size", set_size, AT(journal_file_bytes), 64 * KIB, GIB},
    {"queue_memory_limit", set_size, AT(queue_memory_bytes), MIB, (uint64_t)1 << 50},
    {"vm_memory_high_watermark.absolute", set_absolute, AT(memory_watermark), 0, 0},
    {"vm_memory_high_watermark.relative", set_relative, AT(memory_watermark), 0, 1},
    {"disk_free_limit.absolute", set_absolute, AT(disk_free_limit), 0, 0},
    {"disk_free_limit.relative", set_relative, AT(disk_free_limit), 0, 1000000},
    {"log.console.level", set_log_level, 0, 0, 0},
};

static bool apply_setting(void *context, const char *key, const char *value, struct error *error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        const struct setting *setting = &settings[i];
        if (!g_str_has_prefix(key, setting->key))
            continue;
        const char *name = key + strlen(setting->key);
        bool takes_name = g_str_has_suffix(setting->key, ".");
        if (takes_name == (*name != '\0'))
            return setting->set(context, setting, name, value, error);
    }
    return error_set(error, "no such setting");
}

/* An empty variable counts as unset. */
static const char *from_environment(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static void set_identity(struct config *config)
{
    const char *name = from_environment("WARREN_NODENAME");
    const char *data_dir = from_environment("WARREN_DATA_DIR");
    if (name && strchr(name, '@'))
        config->node_name = g_strdup(name);
    else
        config->node_name = g_strdup_printf("%s@%s", name ? name : "warren", g_get_host_name());
    config->cluster_name = g_strdup(config->node_name);

    /* Without the host, so that renaming the machine does not hide the data. */
    g_autofree char *folder = g_strndup(config->node_name, strcspn(config->node_name, "@"));
    config->data_dir = data_dir ? g_strdup(data_dir)
                                : g_build_filename(g_get_user_data_dir(), "warren",
                                                   g_strdelimit(folder, "/.", '_'), NULL);
}

static bool apply_port_variable(struct config *config, struct error *error)
{
    const char *text = from_environment("WARREN_NODE_PORT");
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
        .log_level = LOG_LEVEL_INFO,
    };
    g_hash_table_add(config->loopback_users, g_strdup("guest"));
    tls_config_init(&config->tls);
    set_identity(config);

    const char *path = from_environment("WARREN_CONFIG_FILE");
    if (!path && g_file_test(SYSTEM_CONFIG_FILE, G_FILE_TEST_EXISTS))
        path = SYSTEM_CONFIG_FILE;
    if (path && !settings_load(path, apply_setting, config, error))
        return false;

    /* Room to page out all that is in memory, to checkpoint, and for what is already on its way. */
    if (!config->has_disk_free_limit)
        config->disk_free_limit.bytes =
            config->queue_memory_bytes + 16 * config->journal_file_bytes + 512 * MIB;
    return (config->has_listener_setting ||
            apply_setting(config, "listeners.tcp.default", DEFAULT_PORT, error)) &&
           apply_port_variable(config, error) && tls_config_finish(&config->tls, error);
}

void config_free(struct config *config)
{
    g_hash_table_destroy(config->listeners);
    g_hash_table_destroy(config->trusted_proxies);
    g_hash_table_destroy(config->loopback_users);
    tls_config_free(&config->tls);
    char *texts[] = {config->node_name,    config->data_dir,     config->cluster_name,
                     config->default_user, config->default_pass, config->default_vhost,
                     config->product,      config->version};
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
