#include "broker/node/core_settings.h"

#include "broker/node/config.h"
#include "lib/amqp/frame.h"
#include "lib/base/settings.h"

#include <limits.h>

static bool set_limit(void *member, const struct assignment *assignment, struct error *error)
{
    *(uint64_t *)member = CONFIG_UNLIMITED;
    return g_str_equal(assignment->value, "infinity") ||
           settings_parse_number(assignment->value, 0, UINT32_MAX, member, error);
}

/* The member points to the choice itself. */
static bool set_word(void *member, const struct assignment *assignment, struct error *error)
{
    unsigned index = 0;
    bool parsed = set_choice(&index, assignment, error);
    *(const char **)member = assignment->setting->choices[index];
    return parsed;
}

static bool check_choice(void *member G_GNUC_UNUSED, const struct assignment *assignment,
                         struct error *error)
{
    unsigned index;
    return set_choice(&index, assignment, error);
}

static bool set_absolute(void *member, const struct assignment *assignment, struct error *error)
{
    struct memory_amount *amount = member;
    *amount = (struct memory_amount){.is_set = true};
    return settings_parse_size(assignment->value, 0, INT64_MAX, &amount->bytes, error);
}

static bool set_relative(void *member, const struct assignment *assignment, struct error *error)
{
    struct memory_amount *amount = member;
    const char *value = assignment->value;
    double max = (double)assignment->setting->max;
    char *end;
    double share = g_ascii_strtod(value, &end);
    if (!amount->is_set) /* as in RabbitMQ, an absolute amount wins */
        *amount = (struct memory_amount){.is_set = true, .is_relative = true, .share = share};
    return (end > value && !*end && share >= 0 && share <= max) ||
           error_set(error, "'%s' is not a number such as 0.4, from 0 to %.0f", value, max);
}

static bool add_listener(void *member, const struct assignment *assignment, struct error *error)
{
    union address address;
    if (!address_parse(assignment->value, &address, error))
        return false;
    g_hash_table_insert(*(GHashTable **)member, g_strdup(assignment->name),
                        g_memdup2(&address, sizeof(address)));
    return true;
}

static bool add_proxy(void *member, const struct assignment *assignment, struct error *error)
{
    struct network network;
    if (!network_parse(assignment->value, &network, error))
        return false;
    g_hash_table_insert(*(GHashTable **)member, g_strdup(assignment->name),
                        g_memdup2(&network, sizeof(network)));
    return true;
}

static bool set_membership(void *member, const struct assignment *assignment, struct error *error)
{
    GHashTable *set = *(GHashTable **)member;
    bool is_member;
    if (!settings_parse_bool(assignment->value, &is_member, error))
        return false;
    if (is_member)
        g_hash_table_add(set, g_strdup(assignment->name));
    else
        g_hash_table_remove(set, assignment->name);
    return true;
}

static bool set_none(void *member, const struct assignment *assignment, struct error *error)
{
    if (!g_str_equal(assignment->value, "none"))
        return error_set(error, "expected 'none', or a key such as %s.NAME",
                         assignment->setting->key);
    g_hash_table_remove_all(*(GHashTable **)member);
    return true;
}

#define AT(name) .offset = offsetof(struct config, name)

const struct setting core_settings[] = {
    {"listeners.tcp", set_none, AT(listeners)},
    {"listeners.tcp.", add_listener, AT(listeners)},
    {"listeners.ssl", set_none, AT(tls.listeners)},
    {"listeners.ssl.", add_listener, AT(tls.listeners)},
    {"ssl_handshake_timeout", set_number, AT(tls.handshake_timeout_ms), 1, UINT32_MAX},
    {"proxy_protocol", set_flag, AT(proxy_protocol)},
    {"proxy_protocol.trusted.", add_proxy, AT(trusted_proxies)},

    {"auth_mechanisms.", add_item, AT(tls.mechanisms),
     CHOICES("PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS")},
    {"ssl_cert_login_from", set_choice, AT(tls.login_from),
     CHOICES("distinguished_name", "common_name", "subject_alternative_name", "subject_alt_name")},
    {"ssl_cert_login_san_type", set_choice, AT(tls.san_type),
     CHOICES("dns", "ip", "email", "uri", "other_name")}, /* as in enum certificate_name_kind */
    {"ssl_cert_login_san_index", set_number, AT(tls.san_index), 0, UINT16_MAX},
    {"loopback_users", set_none, AT(loopback_users)},
    {"loopback_users.", set_membership, AT(loopback_users)},
    {"password_hashing_module", set_word, AT(password_hashing_module),
     CHOICES("rabbit_password_hashing_sha256", "rabbit_password_hashing_sha512",
             "rabbit_password_hashing_md5")},

    {"default_user", set_text, AT(default_user)},
    {"default_pass", set_text, AT(default_pass)},
    {"default_vhost", set_text, AT(default_vhost)},
    {"default_user_tags.", set_membership, AT(default_user_tags)},
    {"default_permissions.configure", set_pattern, AT(default_permissions.configure), 0, KIB},
    {"default_permissions.write", set_pattern, AT(default_permissions.write), 0, KIB},
    {"default_permissions.read", set_pattern, AT(default_permissions.read), 0, KIB},
    {"default_queue_type", set_word, AT(default_queue_type), CHOICES("classic", "quorum")},
    {"load_definitions", set_text, AT(definitions_path), 1, PATH_MAX},
    {"management.load_definitions", set_text, AT(definitions_path), 1, PATH_MAX},
    {"definitions.local.path", set_text, AT(definitions_path), 1, PATH_MAX},
    {"definitions.skip_if_unchanged", set_bool, AT(skips_unchanged_definitions)},
    {"definitions.import_backend", check_choice,
     CHOICES("local_filesystem", "local", "rabbit_definitions_import_local_filesystem")},

    {"cluster_name", set_text, AT(cluster_name)},
    {"server_properties.product", set_text, AT(product)},
    {"server_properties.version", set_text, AT(version)},
    {"heartbeat", set_number, AT(heartbeat_s), 0, UINT16_MAX},
    {"frame_max", set_size, AT(frame_max), AMQP_FRAME_MAX_FLOOR, 16 * MIB},
    {"channel_max", set_number, AT(channel_max), 0, UINT16_MAX},
    {"max_message_size", set_size, AT(max_message_bytes), 1, 512 * MIB},
    {"handshake_timeout", set_number, AT(handshake_timeout_ms), 1, UINT32_MAX},
    {"consumer_timeout", set_number, AT(consumer_timeout_ms), 1, INT64_MAX},
    {"connection_max", set_limit, AT(connection_max)},
    {"channel_max_per_node", set_limit, AT(channel_max_per_node)},
    {"consumer_max_per_channel", set_limit, AT(consumer_max_per_channel)},
    {"vhost_max", set_limit, AT(vhost_max)},

    {"journal.file_size", set_size, AT(journal_file_bytes), 64 * KIB, GIB},
    {"queue_memory_limit", set_size, AT(queue_memory_bytes), MIB, (uint64_t)1 << 50},
    {"total_memory_available_override_value", set_size, AT(total_memory_bytes), MIB, INT64_MAX},
    {"vm_memory_high_watermark.absolute", set_absolute, AT(memory_watermark)},
    {"vm_memory_high_watermark.relative", set_relative, AT(memory_watermark), 0, 1},
    {"disk_free_limit.absolute", set_absolute, AT(disk_free_limit)},
    {"disk_free_limit.relative", set_relative, AT(disk_free_limit), 0, 1000000},
    {0},
};
