#include "broker/node/vhost_defaults.h"

#include "lib/base/macros.h"
#include "lib/base/settings.h"
#include "lib/base/slice.h"

#include <stddef.h>

#define LONGEST_DURATION_MS ((uint64_t)315360000000) /* ten years */

/* Takes the value, and keeps it under the key's last word, with dashes as in a policy. */
static bool keep(void *member, const struct assignment *assignment, json_t *value,
                 struct error *error)
{
    GTree *group = *(GTree **)member;
    const char *suffix = strchr(assignment->setting->key, '*') + 1;
    g_autofree char *name = g_strndup(assignment->name, strlen(assignment->name) - strlen(suffix));
    g_autofree char *word = g_strdelimit(g_strdup(strrchr(suffix, '.') + 1), "_", '-');
    json_auto_t *held = value;
    if (!value || !g_utf8_validate(name, -1, NULL) || strlen(name) > UINT8_MAX)
        return error_set(error, "it must be UTF-8, with a name of at most 255 bytes");
    if (!g_tree_lookup(group, name))
        g_tree_insert(group, g_strdup(name), json_object());
    json_object_set(g_tree_lookup(group, name), word, held);
    return true;
}

static bool keep_text(void *member, const struct assignment *assignment, struct error *error)
{
    unsigned index;
    return (!assignment->setting->choices || set_choice(&index, assignment, error)) &&
           keep(member, assignment, json_string(assignment->value), error);
}

static bool keep_pattern(void *member, const struct assignment *assignment, struct error *error)
{
    g_autofree char *text = NULL;
    return set_pattern(&text, assignment, error) && keep_text(member, assignment, error);
}

static bool keep_number(void *member, const struct assignment *assignment, struct error *error)
{
    uint64_t number;
    return set_number(&number, assignment, error) &&
           keep(member, assignment, json_integer((json_int_t)number), error);
}

/* In these keys alone, RabbitMQ takes KB, MB and GB for powers of 1024. */
static bool keep_size(void *member, const struct assignment *assignment, struct error *error)
{
    g_autoptr(GString) text = g_string_new(assignment->value);
    if (g_regex_match_simple("[KMG]B$", text->str, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        g_string_insert_c(text, (gssize)text->len - 1, 'i');
    uint64_t bytes;
    return settings_parse_size(text->str, assignment->setting->min, assignment->setting->max,
                               &bytes, error) &&
           keep(member, assignment, json_integer((json_int_t)bytes), error);
}

/* Such as 1h30m. */
static bool keep_duration(void *member, const struct assignment *assignment, struct error *error)
{
    static const char *const units[] = {"", "ms", "s", "m", "h", "d", "w", NULL};
    static const uint64_t units_ms[] = {1, 1, 1000, 60000, 3600000, 86400000, 604800000};
    uint64_t total_ms = 0;
    const char *rest = assignment->value;
    while (g_ascii_isdigit(*rest) && total_ms <= LONGEST_DURATION_MS) {
        char *unit;
        uint64_t count = g_ascii_strtoull(rest, &unit, 10);
        size_t unit_len = strcspn(unit, "0123456789");
        unsigned index;
        if (!slice_find_among(slice_of(unit, unit_len), units, &index) ||
            count > LONGEST_DURATION_MS / units_ms[index])
            break;
        total_ms += count * units_ms[index];
        rest = unit + unit_len;
    }
    if (*rest || total_ms < assignment->setting->min || total_ms > LONGEST_DURATION_MS)
        return error_set(error, "'%s' is not a time such as 90s or 1h30m, of at most ten years",
                         assignment->value);
    return keep(member, assignment, json_integer((json_int_t)total_ms), error);
}

#define LIMITS(word, setter)                                                                       \
    "default_limits.vhosts.*." word, setter, offsetof(struct vhost_defaults, limits)
#define POLICY(word, setter)                                                                       \
    "default_policies.operator.*." word, setter, offsetof(struct vhost_defaults, policies)
#define USER(word, setter) "default_users.*." word, setter, offsetof(struct vhost_defaults, users)
#define UP_TO(low, high) .min = (low), .max = (high)

const struct setting vhost_default_settings[] = {
    {LIMITS("pattern", keep_pattern), UP_TO(0, KIB)},
    {LIMITS("max_connections", keep_number), UP_TO(1, INT64_MAX)},
    {LIMITS("max_queues", keep_number), UP_TO(1, INT64_MAX)},

    {POLICY("vhost_pattern", keep_pattern), UP_TO(0, KIB)},
    {POLICY("queue_pattern", keep_pattern), UP_TO(0, KIB)},
    {POLICY("apply_to", keep_text), CHOICES("all", "queues", "classic_queues", "quorum_queues")},
    {POLICY("expires", keep_duration), .min = 1},
    {POLICY("message_ttl", keep_duration), .min = 0},
    {POLICY("max_length", keep_number), UP_TO(1, INT64_MAX)},
    {POLICY("max_length_bytes", keep_size), UP_TO(1, INT64_MAX)},
    {POLICY("delivery_limit", keep_number), UP_TO(1, INT64_MAX)},

    {USER("vhost_pattern", keep_pattern), UP_TO(0, KIB)},
    {USER("password", keep_text), .choices = NULL},
    {USER("tags", keep_text), .choices = NULL},
    {USER("configure", keep_pattern), UP_TO(0, KIB)},
    {USER("write", keep_pattern), UP_TO(0, KIB)},
    {USER("read", keep_pattern), UP_TO(0, KIB)},
    {0},
};

static void free_settings(void *settings)
{
    json_decref(settings);
}

void vhost_defaults_init(struct vhost_defaults *defaults)
{
    *defaults = (struct vhost_defaults){.entries = json_array(),
                                        .limits = setting_list_new_full(free_settings),
                                        .policies = setting_list_new_full(free_settings),
                                        .users = setting_list_new_full(free_settings)};
}

void vhost_defaults_free(struct vhost_defaults *defaults)
{
    json_decref(defaults->entries);
    g_tree_destroy(defaults->limits);
    g_tree_destroy(defaults->policies);
    g_tree_destroy(defaults->users);
}

/* Moves a member out of the settings, and returns a reference. */
static json_t *take(json_t *settings, const char *word, const char *fallback)
{
    json_t *value = json_incref(json_object_get(settings, word));
    json_object_del(settings, word);
    return value ? value : json_string(fallback);
}

/* Takes the document. */
static void add(struct vhost_defaults *defaults, json_t *vhosts, const char *kind, const char *name,
                json_t *document)
{
    json_array_append_new(defaults->entries, json_pack("{sO ss ss so}", "vhosts", vhosts, "kind",
                                                       kind, "name", name, "document", document));
}

bool vhost_defaults_finish(struct vhost_defaults *defaults, struct error *error)
{
    for (GTreeNode *node = g_tree_node_first(defaults->limits); node;
         node = g_tree_node_next(node)) {
        json_t *settings = g_tree_node_value(node);
        json_auto_t *vhosts = take(settings, "pattern", ".*");
        add(defaults, vhosts, "limits", "", json_pack("{sO}", "value", settings));
    }
    for (GTreeNode *node = g_tree_node_first(defaults->policies); node;
         node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        json_t *settings = g_tree_node_value(node);
        json_auto_t *vhosts = take(settings, "vhost-pattern", ".*");
        add(defaults, vhosts, "operator_policy", name,
            json_pack("{so so sO}", "pattern", take(settings, "queue-pattern", ".*"), "apply-to",
                      take(settings, "apply-to", "all"), "definition", settings));
        if (json_object_size(settings) == 0)
            return error_set(error, "default_policies.operator.%s sets no limit", name);
    }
    for (GTreeNode *node = g_tree_node_first(defaults->users); node;
         node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        json_t *settings = g_tree_node_value(node);
        json_auto_t *vhosts = take(settings, "vhost-pattern", ".*");
        add(defaults, vhosts, "user", name, json_incref(settings));
        add(defaults, vhosts, "permission", name,
            json_pack("{so so so}", "configure", take(settings, "configure", ".*"), "write",
                      take(settings, "write", ".*"), "read", take(settings, "read", ".*")));
    }
    return true;
}
