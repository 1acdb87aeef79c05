#include "broker/node/command_line.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_USAGE = 2
};

void command_line_handle(int argc, char **argv)
{
    gboolean show_version = FALSE;
    const GOptionEntry entries[] = {
        {"version", 0, 0, G_OPTION_ARG_NONE, &show_version, "Show the version", NULL}, {0}};
    g_autoptr(GOptionContext) context =
        g_option_context_new("- run a warren node in the foreground");
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_description(
        context, "Environment:\n"
                 "  WARREN_NODENAME      the node's name; warren@<host> by default\n"
                 "  WARREN_DATA_DIR      where it keeps its data\n"
                 "  WARREN_CONFIG_FILE   its settings, in rabbitmq.conf's syntax\n"
                 "  WARREN_NODE_PORT     its AMQP port; 5672 by default\n");
    g_autoptr(GError) failure = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &failure) || argc > 1) {
        g_printerr("warren-server: %s; see --help\n",
                   failure ? failure->message : "it takes no arguments");
        exit(EXIT_USAGE);
    }
    if (show_version) {
        puts("warren-server " WARREN_VERSION);
        exit(EXIT_SUCCESS);
    }
}
