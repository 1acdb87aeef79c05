#include "broker/node/command_line.h"

#include "broker/node/config_check.h"
#include "broker/node/config_keys.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2
};

void command_line_print(const struct log_line *line)
{
    g_autoptr(GString) out = g_string_new(NULL);
    log_append_escaped(out, line->text);
    (void)fprintf(stderr, "%s: %s\n", log_level_names[line->level], out->str);
}

static int check_config(const char *path)
{
    struct config config;
    struct error error;
    log_set_sink(command_line_print);
    bool is_valid = config_load_file(&config, path, &error) && config_check(&config, &error);
    config_log_notices(&config);
    if (is_valid)
        puts("The configuration is valid.");
    else
        log_error("%s", error.text);
    config_free(&config);
    return is_valid ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int list_settings(void)
{
    g_autoptr(GPtrArray) keys = config_keys_list();
    for (size_t i = 0; i < keys->len; i++)
        puts(keys->pdata[i]);
    return EXIT_SUCCESS;
}

void command_line_handle(int argc, char **argv, int (*check_data)(const char *directory))
{
    gboolean checks = FALSE;
    gboolean checks_data = FALSE;
    gboolean lists = FALSE;
    gboolean shows_version = FALSE;
    const GOptionEntry entries[] = {
        {"check-config", 0, 0, G_OPTION_ARG_NONE, &checks,
         "Check the settings, or those in FILE, without starting", NULL},
        {"check-data", 0, 0, G_OPTION_ARG_NONE, &checks_data,
         "Verify the stopped node's data, or that in DIRECTORY, without changing it", NULL},
        {"list-settings", 0, 0, G_OPTION_ARG_NONE, &lists, "List the keys that have an effect",
         NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &shows_version, "Show the version", NULL},
        {0}};
    g_autoptr(GOptionContext) context =
        g_option_context_new("[FILE | DIRECTORY] - run a warren node in the foreground");
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_description(
        context, "Environment:\n"
                 "  WARREN_NODENAME      the node's name; warren@<host> by default\n"
                 "  WARREN_DATA_DIR      where it keeps its data\n"
                 "  WARREN_CONFIG_FILE   its settings, in rabbitmq.conf's syntax\n"
                 "  WARREN_CONFIG_FILES  more of them; conf.d beside that file by default\n"
                 "  WARREN_LOG_BASE      a folder for <node>.log\n"
                 "  WARREN_PID_FILE      where it writes its process id\n"
                 "  WARREN_NODE_PORT     its AMQP port; 5672 by default\n");
    g_autoptr(GError) failure = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &failure) ||
        argc > (checks || checks_data ? 2 : 1) || (checks && checks_data)) {
        g_printerr("warren-server: %s; see --help\n",
                   failure ? failure->message : "too many arguments");
        exit(EXIT_USAGE);
    }
    if (shows_version) {
        puts("warren-server " WARREN_VERSION);
        exit(EXIT_SUCCESS);
    }
    if (checks_data)
        exit(check_data(argc > 1 ? argv[1] : NULL));
    if (checks || lists)
        exit(checks ? check_config(argc > 1 ? argv[1] : NULL) : list_settings());
}
