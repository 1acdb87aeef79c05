#include "broker/node/config_keys.h"

#include "broker/node/core_settings.h"
#include "broker/node/foreign_settings.h"
#include "lib/base/macros.h"
#include "lib/base/spelling.h"

/* Each table describes the struct at its offset, and its keys follow its prefix. */
static const struct table {
    const char *prefix;
    const struct setting *settings;
    size_t offset;
} tables[] = {
    {"", core_settings, 0},
    {"", http_settings, offsetof(struct config, http)},
    {"", cluster_settings, offsetof(struct config, cluster)},
    {"", vhost_default_settings, offsetof(struct config, vhost_defaults)},
    {"log.", log_settings, offsetof(struct config, log)},
    {"ssl_options.", tls_settings, offsetof(struct config, ssl_options)},
    {"management.ssl.", tls_settings, offsetof(struct config, http.tls)},
    {"management.listener.ssl_opts.", tls_settings, offsetof(struct config, http.tls)},
    {0},
};

static bool takes_name(const struct setting *setting)
{
    return g_str_has_suffix(setting->key, ".");
}

static bool fits_after_stem(const struct setting *setting, const char *rest)
{
    const char *star = strchr(setting->key, '*');
    if (star)
        return *rest && g_str_has_suffix(rest + 1, star + 1);
    return takes_name(setting) == (*rest != '\0');
}

/* Fills in the assignment's setting and name. */
static const struct table *find(const char *key, struct assignment *assignment)
{
    for (const struct table *table = tables; table->prefix; table++) {
        if (!g_str_has_prefix(key, table->prefix))
            continue;
        const char *rest = key + strlen(table->prefix);
        for (const struct setting *setting = table->settings; setting->key; setting++) {
            size_t stem_len = strcspn(setting->key, "*");
            if (strncmp(rest, setting->key, stem_len) != 0)
                continue;
            assignment->setting = setting;
            assignment->name = rest + stem_len;
            if (fits_after_stem(setting, assignment->name))
                return table;
        }
    }
    return NULL;
}

bool config_key_exists(const char *key)
{
    return find(key, &(struct assignment){0});
}

bool config_key_set(struct config *config, const char *key, const char *value, struct error *error)
{
    struct assignment assignment = {.value = value};
    const struct table *table = find(key, &assignment);
    WR_ASSERT(table);
    return assignment.setting->set((char *)config + table->offset + assignment.setting->offset,
                                   &assignment, error);
}

GPtrArray *config_keys_list(void)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);
    for (const struct table *table = tables; table->prefix; table++) {
        for (const struct setting *setting = table->settings; setting->key; setting++)
            g_ptr_array_add(patterns, g_strconcat(table->prefix, setting->key,
                                                  takes_name(setting) ? "*" : "", NULL));
    }
    return patterns;
}

/* The pattern, with the key's own words in the place of its stars. */
static char *fill_in(const char *pattern, const char *key)
{
    g_auto(GStrv) parts = g_strsplit(pattern, ".", 0);
    g_auto(GStrv) words = g_strsplit(key, ".", (int)g_strv_length(parts));
    size_t word_count = g_strv_length(words);
    for (size_t i = 0; parts[i]; i++) {
        if (g_str_equal(parts[i], "*")) {
            g_free(parts[i]);
            parts[i] = g_strdup(i < word_count ? words[i] : "1");
        }
    }
    return g_strjoinv(".", parts);
}

char *config_key_suggest(const char *key)
{
    g_autoptr(GPtrArray) patterns = config_keys_list();
    foreign_settings_list(patterns);
    /* A key that stops short (disk_free_limit) or runs on (default_password) is further off than
     * any slip. */
    g_autofree char *stem = g_strconcat(key, ".", NULL);
    size_t least = SIZE_MAX;
    char *nearest = NULL;
    for (size_t i = 0; i < patterns->len; i++) {
        g_autofree char *candidate = fill_in(patterns->pdata[i], key);
        size_t distance = spelling_distance(key, candidate);
        if (distance == SIZE_MAX && g_str_has_prefix(candidate, stem))
            distance = SIZE_MAX - strlen(key);
        else if (distance == SIZE_MAX && g_str_has_prefix(key, candidate) &&
                 !strchr(key + strlen(candidate), '.'))
            distance = SIZE_MAX - strlen(candidate);
        if (distance < least && !g_str_equal(candidate, key)) {
            least = distance;
            g_free(nearest);
            nearest = g_steal_pointer(&candidate);
        }
    }
    return nearest;
}
