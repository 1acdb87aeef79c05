#include "broker/node/log_config.h"

#include "lib/base/identity.h"
#include "lib/base/settings.h"

#include <limits.h>

void log_config_init(struct log_config *log)
{
    *log = (struct log_config){.by_default.level = LOG_LEVEL_INFO, .rotation.count = 5};
}

void log_config_free(struct log_config *log)
{
    g_free(log->path);
    g_free(log->dir);
    g_free(log->file);
}

bool logs_parse_level(const char *text, enum log_level *level, struct error *error)
{
    static const struct {
        const char *name;
        enum log_level level;
    } others[] = {{"notice", LOG_LEVEL_WARNING},
                  {"critical", LOG_LEVEL_ERROR},
                  {"alert", LOG_LEVEL_ERROR},
                  {"emergency", LOG_LEVEL_ERROR}};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (g_ascii_strcasecmp(text, others[i].name) == 0) {
            *level = others[i].level;
            return true;
        }
    }
    return settings_parse_choice(text, log_level_names, level, error);
}

static bool set_level(void *member, const struct assignment *assignment, struct error *error)
{
    struct log_output_config *output = member;
    output->has_level = true;
    return logs_parse_level(assignment->value, &output->level, error);
}

static bool set_topic_level(void *member, const struct assignment *assignment, struct error *error)
{
    return logs_parse_level(assignment->value, member, error);
}

static bool set_schedule(void *member, const struct assignment *assignment, struct error *error)
{
    return schedule_parse(assignment->value, member, error);
}

static const char *const formatters[] = {"plaintext", "json", NULL};

#define AT(name) .offset = offsetof(struct log_config, name)

const struct setting log_settings[] = {
    {"default.level", set_level, AT(by_default)},
    {"connection.level", set_topic_level, AT(topic_levels[LOG_TOPIC_CONNECTION])},
    {"channel.level", set_topic_level, AT(topic_levels[LOG_TOPIC_CHANNEL])},
    {"console", set_flag, AT(console)},
    {"console.level", set_level, AT(to_console)},
    {"console.formatter", set_choice, AT(to_console.is_json), .choices = formatters},
    {"console.stdio", set_choice, AT(uses_stdout), CHOICES("stderr", "stdout")},
    {"dir", set_text, AT(dir), 1, PATH_MAX},
    {"file", set_text, AT(file), 1, PATH_MAX},
    {"file.level", set_level, AT(to_file)},
    {"file.formatter", set_choice, AT(to_file.is_json), .choices = formatters},
    {"file.rotation.size", set_size, AT(rotation.size_bytes), 0, INT64_MAX},
    {"file.rotation.date", set_schedule, AT(rotation.schedule)},
    {"file.rotation.count", set_number, AT(rotation.count), 0, 10000},
    {"journald", set_flag, AT(journald)},
    {"journald.level", set_level, AT(to_journald)},
    {"exchange", set_flag, AT(exchange)},
    {"exchange.level", set_level, AT(to_exchange)},
    {"exchange.formatter", set_choice, AT(to_exchange.is_json), .choices = formatters},
    {0},
};

static char *file_path(const struct log_config *log, const char *node_name)
{
    const char *dir = identity_variable("WARREN_LOG_BASE") ?: log->dir;
    if (log->file ? g_str_equal(log->file, "false") : !dir)
        return NULL;
    g_autofree char *usual_name = g_strdelimit(g_strconcat(node_name, ".log", NULL), "/", '_');
    g_autofree char *usual_dir = g_build_filename(g_get_user_state_dir(), "warren", NULL);
    g_autofree char *absolute_dir = g_canonicalize_filename(dir ?: usual_dir, NULL);
    bool is_named = log->file && !g_str_equal(log->file, "true");
    return g_canonicalize_filename(is_named ? log->file : usual_name, absolute_dir);
}

void log_config_finish(struct log_config *log, const char *node_name)
{
    log->path = file_path(log, node_name);
    struct log_output_config *outputs[] = {&log->to_console, &log->to_file, &log->to_journald,
                                           &log->to_exchange};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++) {
        if (!outputs[i]->has_level)
            outputs[i]->level = log->by_default.level;
    }
}
