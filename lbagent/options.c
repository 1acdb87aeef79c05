#include "lbagent/options.h"

#include "lib/base/identity.h"
#include "lib/base/settings.h"

#define AGENT_VARIABLE "WARREN_LBAGENT_AGENT_LISTEN"
#define HTTP_VARIABLE "WARREN_LBAGENT_HTTP_LISTEN"
#define DEFAULT_AGENT_ADDRESS "127.0.0.1:5690"
#define DEFAULT_HTTP_ADDRESS "127.0.0.1:5691"
#define DEFAULT_INTERVAL_MS "500"
#define DEFAULT_MISSES "10"
#define DEFAULT_CAPACITY "100"
#define DEFAULT_SLOW_START_MS "30000"

static const char SUMMARY[] =
    "Tells balancers whether the warren node on this host works, and how much more it can take.\n"
    "Run it as the node's user. `warren-lbagent probe --help` describes the check for Keepalived.";
static const char DESCRIPTION[] =
    "An ADDRESS is host:port, or a bare port for every interface. Checks need no login.\n"
    "The two may also come from $" AGENT_VARIABLE " and $" HTTP_VARIABLE ".\n";
static const char PROBE_SUMMARY[] =
    "Asks the agent whose HTTP port is HOST:PORT, for Keepalived's MISC_CHECK with misc_dynamic.\n"
    "The exit status is 0 if the node is ready, 1 if it is down or silent, 2 if it is draining.";

/* As typed; NULL if absent. */
struct arguments {
    char *data_dir, *agent_address, *http_address, *interval_ms, *misses, *capacity, *slow_start_ms;
    gboolean version;
};

static bool parse(GOptionContext *context, const GOptionEntry *entries, int *argc, char ***argv,
                  struct error *error)
{
    g_option_context_add_main_entries(context, entries, NULL);
    g_autoptr(GError) failure = NULL;
    return g_option_context_parse(context, argc, argv, &failure) ||
           error_set(error, "%s; see --help", failure->message);
}

static bool read_arguments(int argc, char **argv, struct arguments *arguments, struct error *error)
{
    const GOptionEntry entries[] = {
        {"data-dir", 0, 0, G_OPTION_ARG_FILENAME, &arguments->data_dir,
         "The node's data directory (as for warren-server)", "DIR"},
        {"agent-listen", 0, 0, G_OPTION_ARG_STRING, &arguments->agent_address,
         "Answer HAProxy's agent check here (" DEFAULT_AGENT_ADDRESS ")", "ADDRESS"},
        {"http-listen", 0, 0, G_OPTION_ARG_STRING, &arguments->http_address,
         "Serve /health, /ready, /weight and /metrics here (" DEFAULT_HTTP_ADDRESS ")", "ADDRESS"},
        {"capacity", 0, 0, G_OPTION_ARG_STRING, &arguments->capacity,
         "The node's weight when it has no load (" DEFAULT_CAPACITY ")", "PERCENT"},
        {"slow-start-ms", 0, 0, G_OPTION_ARG_STRING, &arguments->slow_start_ms,
         "Time in which a node that returns regains its weight (" DEFAULT_SLOW_START_MS ")", "N"},
        {"interval-ms", 0, 0, G_OPTION_ARG_STRING, &arguments->interval_ms,
         "Time between probes (" DEFAULT_INTERVAL_MS ")", "N"},
        {"misses", 0, 0, G_OPTION_ARG_STRING, &arguments->misses,
         "Intervals without an answer that mean down (" DEFAULT_MISSES ")", "N"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &arguments->version, "Show the version", NULL},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, SUMMARY);
    g_option_context_set_description(context, DESCRIPTION);
    return parse(context, entries, &argc, &argv, error) &&
           (argc == 1 || error_set(error, "the only command is `probe`; see --help"));
}

static bool read_address(const char *option, const char *text, const char *variable,
                         const char *fallback, union address *address, struct error *error)
{
    return address_parse(text ?: identity_variable(variable) ?: fallback,
                         address, error) ||
           error_wrap(error, "%s", text ? option : variable);
}

static bool read_number(const char *option, const char *text, unsigned min, unsigned max,
                        unsigned *number, struct error *error)
{
    uint64_t value;
    if (!settings_parse_number(text, min, max, &value, error))
        return error_wrap(error, "%s", option);
    *number = (unsigned)value;
    return true;
}

static bool interpret(const struct arguments *arguments, struct options *options,
                      struct error *error)
{
    struct health_options *health = &options->health;
    if (!read_address("--agent-listen", arguments->agent_address, AGENT_VARIABLE,
                      DEFAULT_AGENT_ADDRESS, &options->agent_address, error) ||
        !read_address("--http-listen", arguments->http_address, HTTP_VARIABLE, DEFAULT_HTTP_ADDRESS,
                      &options->http_address, error) ||
        !read_number("--interval-ms", arguments->interval_ms ?: DEFAULT_INTERVAL_MS, 10, 60000,
                     &health->interval_ms, error) ||
        !read_number("--misses", arguments->misses ?: DEFAULT_MISSES, 2, 1000, &health->max_misses,
                     error) ||
        !read_number("--capacity", arguments->capacity ?: DEFAULT_CAPACITY, MIN_WEIGHT_PERCENT,
                     MAX_WEIGHT_PERCENT, &health->weight.capacity_percent, error) ||
        !read_number("--slow-start-ms", arguments->slow_start_ms ?: DEFAULT_SLOW_START_MS, 0,
                     3600000, &health->weight.slow_start_ms, error))
        return false;
    g_autofree char *node_name = identity_node_name(NULL);
    options->data_dir =
        arguments->data_dir ? g_strdup(arguments->data_dir) : identity_data_dir(node_name);
    return true;
}

bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct arguments arguments = {0};
    bool parsed = read_arguments(argc, argv, &arguments, error);
    *options = (struct options){.shows_version = arguments.version};
    parsed = parsed && (options->shows_version || interpret(&arguments, options, error));
    g_free(arguments.data_dir);
    g_free(arguments.agent_address);
    g_free(arguments.http_address);
    g_free(arguments.interval_ms);
    g_free(arguments.misses);
    g_free(arguments.capacity);
    g_free(arguments.slow_start_ms);
    return parsed;
}

bool options_parse_probe(int argc, char **argv, struct probe_options *options, struct error *error)
{
    g_autofree char *weight = NULL;
    const GOptionEntry entries[] = {
        {"weight", 0, 0, G_OPTION_ARG_STRING, &weight,
         "For a ready node, exit with 2 more than its percentage of N", "N"},
        G_OPTION_ENTRY_NULL,
    };
    g_set_prgname("warren-lbagent probe");
    g_autoptr(GOptionContext) context = g_option_context_new("HOST:PORT");
    g_option_context_set_summary(context, PROBE_SUMMARY);
    *options = (struct probe_options){0};
    if (!parse(context, entries, &argc, &argv, error))
        return false;
    if (argc != 2 || !strchr(argv[1], ':'))
        return error_set(error, "probe takes one HOST:PORT; see --help");
    return address_parse(argv[1], &options->agent, error) &&
           (!weight ||
            read_number("--weight", weight, 1, MAX_WEIGHT_PERCENT, &options->weight, error));
}
