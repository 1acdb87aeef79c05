#include "lbagent/options.h"

#include "lib/base/settings.h"

#include <stdio.h>

#define URL_VARIABLE "WARREN_LBAGENT_URL"
#define DEFAULT_URL "amqp://guest:guest@127.0.0.1:5672"
#define DEFAULT_AGENT_ADDRESS "127.0.0.1:5690"
#define DEFAULT_HTTP_ADDRESS "127.0.0.1:5691"
#define DEFAULT_INTERVAL_MS "500"
#define DEFAULT_MISSES "10"

static const char SUMMARY[] =
    "Passes messages through a warren node, and tells balancers whether that works.";
static const char DESCRIPTION[] =
    "The node's URL holds a password, so it comes from --url-file or $" URL_VARIABLE ".\n"
    "The default is " DEFAULT_URL ".\n"
    "An ADDRESS is host:port, or a bare port for every interface. Checks need no login.\n";

/* As typed; NULL if absent. */
struct arguments {
    char *url_file, *agent_address, *http_address, *interval_ms, *misses;
    gboolean proxy_header, version;
};

static bool read_arguments(int argc, char **argv, struct arguments *arguments, struct error *error)
{
    const GOptionEntry entries[] = {
        {"url-file", 0, 0, G_OPTION_ARG_FILENAME, &arguments->url_file,
         "Read the node's URL from this file", "FILE"},
        {"agent-listen", 0, 0, G_OPTION_ARG_STRING, &arguments->agent_address,
         "Answer HAProxy's agent check here (" DEFAULT_AGENT_ADDRESS ")", "ADDRESS"},
        {"http-listen", 0, 0, G_OPTION_ARG_STRING, &arguments->http_address,
         "Serve /ready and /health here (" DEFAULT_HTTP_ADDRESS ")", "ADDRESS"},
        {"interval-ms", 0, 0, G_OPTION_ARG_STRING, &arguments->interval_ms,
         "Time between probes (" DEFAULT_INTERVAL_MS ")", "N"},
        {"misses", 0, 0, G_OPTION_ARG_STRING, &arguments->misses,
         "Unanswered probes in a row that mean down (" DEFAULT_MISSES ")", "N"},
        {"proxy-header", 0, 0, G_OPTION_ARG_NONE, &arguments->proxy_header,
         "Send a PROXY LOCAL header, if the node takes this host for a balancer", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &arguments->version, "Show the version", NULL},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(context, SUMMARY);
    g_option_context_set_description(context, DESCRIPTION);
    g_option_context_add_main_entries(context, entries, NULL);

    g_autoptr(GError) failure = NULL;
    if (!g_option_context_parse(context, &argc, &argv, &failure))
        return error_set(error, "%s; see --help", failure->message);
    if (argc > 1) /* not quoted: it may be a URL with a password */
        return error_set(error, "only options are accepted; a URL goes in $" URL_VARIABLE);
    return true;
}

static bool read_url_file(const char *path, struct client_url *url, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(error, "cannot open %s", path);
    char line[8 * KIB];
    bool has_line = fgets(line, sizeof(line), file);
    (void)fclose(file);
    if (!has_line)
        return error_set(error, "cannot read a URL from %s", path);
    return client_url_parse(g_strstrip(line), url, error) || error_wrap(error, "%s", path);
}

static const char *or_default(const char *value, const char *fallback)
{
    return value ? value : fallback;
}

static bool read_url(const char *path, struct client_url *url, struct error *error)
{
    if (path)
        return read_url_file(path, url, error);
    return client_url_parse(or_default(g_getenv(URL_VARIABLE), DEFAULT_URL), url, error) ||
           error_wrap(error, URL_VARIABLE);
}

static bool interpret(const struct arguments *arguments, struct options *options,
                      struct error *error)
{
    if (!address_parse(or_default(arguments->agent_address, DEFAULT_AGENT_ADDRESS),
                       &options->agent_address, error))
        return error_wrap(error, "--agent-listen");
    if (!address_parse(or_default(arguments->http_address, DEFAULT_HTTP_ADDRESS),
                       &options->http_address, error))
        return error_wrap(error, "--http-listen");

    uint64_t interval_ms;
    if (!settings_parse_number(or_default(arguments->interval_ms, DEFAULT_INTERVAL_MS), 10, 60000,
                               &interval_ms, error))
        return error_wrap(error, "--interval-ms");
    uint64_t misses;
    if (!settings_parse_number(or_default(arguments->misses, DEFAULT_MISSES), 2, 1000, &misses,
                               error))
        return error_wrap(error, "--misses");

    struct probe_options *probe = &options->probe;
    probe->interval_ms = (unsigned)interval_ms;
    probe->max_misses = (unsigned)misses;
    probe->sends_proxy_header = arguments->proxy_header;
    return read_url(arguments->url_file, &probe->url, error) &&
           address_resolve(probe->url.host, probe->url.port, &probe->address, error) &&
           client_url_load_tls(&probe->url, &probe->tls, error);
}

bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    struct arguments arguments = {0};
    bool parsed = read_arguments(argc, argv, &arguments, error);
    *options = (struct options){.shows_version = arguments.version};
    parsed = parsed && (options->shows_version || interpret(&arguments, options, error));
    g_free(arguments.url_file);
    g_free(arguments.agent_address);
    g_free(arguments.http_address);
    g_free(arguments.interval_ms);
    g_free(arguments.misses);
    return parsed;
}
