#include "broker/node/config_files.h"

#include "broker/node/config_keys.h"
#include "broker/node/foreign_settings.h"
#include "lib/base/identity.h"
#include "lib/base/settings.h"

#include <sys/stat.h>

#define SYSTEM_CONFIG_FILE "/etc/warren/warren.conf"
#define MASK "********"
enum {
    MAX_SETTINGS = 5000,
    MAX_ERRORS = 20
};

struct entry {
    char *place, *key, *value;
};

struct reading {
    struct config *config;
    GPtrArray *entries;
    GHashTable *latest; /* from a key to the entry that counts */
};

static void free_entry(gpointer data)
{
    struct entry *entry = data;
    g_free(entry->place);
    g_free(entry->key);
    g_free(entry->value);
    g_free(entry);
}

static bool is_confidential(const char *key)
{
    return g_regex_match_simple("[._](pass|password|secret|secret_key|acl_token)$", key, 0, 0);
}

static void check_privacy(struct config *config, const struct settings_entry *entry)
{
    struct stat status;
    if (!entry->uses_environment && is_confidential(entry->key) &&
        !g_str_equal(entry->value, "guest") && stat(entry->origin, &status) == 0 &&
        S_ISREG(status.st_mode) && (status.st_mode & S_IROTH))
        config_notice(config, LOG_LEVEL_WARNING,
                      "%s:%zu: %s is in a file that every user of this machine can read; "
                      "run chmod o-r on it",
                      entry->origin, entry->line, entry->key);
}

static bool collect(void *context, const struct settings_entry *read, struct error *error)
{
    struct reading *reading = context;
    GPtrArray *files = reading->config->files;
    if (reading->entries->len == MAX_SETTINGS)
        return error_set(error, "there are more than %d settings", MAX_SETTINGS);
    if (!g_ptr_array_find_with_equal_func(files, read->origin, g_str_equal, NULL))
        g_ptr_array_add(files, g_strdup(read->origin));
    check_privacy(reading->config, read);

    struct entry *entry = g_new(struct entry, 1);
    *entry = (struct entry){g_strdup_printf("%s:%zu", read->origin, read->line),
                            g_strdup(read->key), g_strdup(read->value)};
    g_ptr_array_add(reading->entries, entry);
    g_hash_table_replace(reading->latest, entry->key, entry);
    return true;
}

static bool is_folder(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool read_main_file(struct reading *reading, const char *path, struct error *error)
{
    g_autofree char *with_suffix = g_strconcat(path, ".conf", NULL);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) && g_file_test(with_suffix, G_FILE_TEST_EXISTS))
        path = with_suffix;
    return is_folder(path) ? settings_load_all(path, collect, reading, error)
                           : settings_load(path, collect, reading, error);
}

static bool read_files(struct reading *reading, const char *path, struct error *error)
{
    if (!path)
        path = identity_variable("WARREN_CONFIG_FILE");
    if (!path && g_file_test(SYSTEM_CONFIG_FILE, G_FILE_TEST_EXISTS))
        path = SYSTEM_CONFIG_FILE;
    if (path && !read_main_file(reading, path, error))
        return false;

    const char *more = identity_variable("WARREN_CONFIG_FILES");
    g_autofree char *folder = g_path_get_dirname(path ?: SYSTEM_CONFIG_FILE);
    g_autofree char *beside = g_build_filename(folder, "conf.d", NULL);
    g_autofree char *advanced = g_build_filename(folder, "advanced.config", NULL);
    if (g_file_test(advanced, G_FILE_TEST_EXISTS))
        config_notice(reading->config, LOG_LEVEL_WARNING,
                      "%s is not applied: warren does not read Erlang terms", advanced);
    if (!more && is_folder(beside) && !(path && is_folder(path)))
        more = beside;
    return !more || settings_load_all(more, collect, reading, error);
}

static bool apply_own(struct config *config, const struct entry *entry, struct error *error)
{
    bool is_hidden = is_confidential(entry->key);
    if (is_hidden && g_str_has_prefix(entry->value, "encrypted:"))
        return error_set(error, "warren cannot decrypt values; write $(VARIABLE) to keep this one "
                                "out of the file");
    g_tree_insert(config->applied, g_strdup(entry->key), g_strdup(is_hidden ? MASK : entry->value));
    return config_key_set(config, entry->key, entry->value, error);
}

static bool apply(struct config *config, const struct entry *entry, struct error *error)
{
    if (config_key_exists(entry->key))
        return apply_own(config, entry, error);

    struct foreign_verdict verdict = foreign_setting_judge(entry->key, entry->value);
    if (!verdict.reason) {
        g_autofree char *meant = config_key_suggest(entry->key);
        return meant ? error_set(error, "no such setting; did you mean %s?", meant)
                     : error_set(error, "no such setting");
    }
    if (verdict.effect == FOREIGN_UNSAFE)
        return error_set(error, "not supported, and unsafe to ignore: %s", verdict.reason);
    bool is_lost = verdict.effect == FOREIGN_LOST;
    config_notice(config, is_lost ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%s: %s %s: %s",
                  entry->place, entry->key, is_lost ? "is not applied" : "has no effect",
                  verdict.reason);
    return true;
}

static bool apply_all(const struct reading *reading, struct error *error)
{
    size_t error_count = 0;
    for (size_t i = 0; i < reading->entries->len && error_count < MAX_ERRORS; i++) {
        const struct entry *entry = reading->entries->pdata[i];
        struct error failure;
        if (entry != g_hash_table_lookup(reading->latest, entry->key) ||
            apply(reading->config, entry, &failure))
            continue;
        error_wrap(&failure, "%s: %.200s", entry->place, entry->key);
        if (error_count++ == 0)
            *error = failure;
        else
            config_notice(reading->config, LOG_LEVEL_ERROR, "%s", failure.text);
    }
    return error_count == 0;
}

bool config_files_apply(struct config *config, const char *path, struct error *error)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(free_entry);
    g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);
    struct reading reading = {config, entries, latest};
    return read_files(&reading, path, error) && apply_all(&reading, error);
}
