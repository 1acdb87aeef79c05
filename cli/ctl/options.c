#include "cli/ctl/options.h"

#include <glib.h>

G_STATIC_ASSERT(OPTION_COUNT <= 8 * sizeof(option_set));

#define FLAG(long_name, short_name, text)                                                          \
    .name = (long_name), .letter = (short_name), .help = (text)
#define VALUE(kind, long_name, short_name, what, text)                                             \
    FLAG(long_name, short_name, text), .type = TAKES_##kind, .placeholder = (what)

const struct option_rule option_rules[OPTION_COUNT] = {
    [OPTION_NODE] = {VALUE(TEXT, "node", 'n', "node", "The node to ask, as name or name@host")},
    [OPTION_VHOST] = {VALUE(TEXT, "vhost", 'p', "vhost", "The virtual host"), .fallback = "/"},
    [OPTION_TIMEOUT] = {VALUE(COUNT, "timeout", 't', "seconds", "Give up after this long")},
    [OPTION_QUIET] = {FLAG("quiet", 'q', "Leave out the banner")},
    [OPTION_SILENT] = {FLAG("silent", 's', "Leave out the banner and the table's header")},
    [OPTION_FORMATTER] = {VALUE(TEXT, "formatter", 0, "formatter", "The form of the output"),
                          .fallback = "table", .choices = "table|json|csv|pretty_table"},
    [OPTION_TABLE_HEADERS] = {FLAG("table-headers", 0, "Leave out the table's header"),
                              .fallback = "true"},
    [OPTION_DRY_RUN] = {FLAG("dry-run", 0, "Check the arguments, print the banner and stop")},
    [OPTION_LONGNAMES] = {FLAG("longnames", 'l', "Not needed: a host may always be a full name")},
    [OPTION_ERLANG_COOKIE] = {VALUE(
        TEXT, "erlang-cookie", 0, "cookie",
        "Not needed, and sent nowhere: the control socket or a login admits")},
    [OPTION_URL] = {VALUE(TEXT, "url", 0, "url", "Ask the node with this management URL"),
                    .variable = "WARRENCTL_URL"},
    [OPTION_USERNAME] = {VALUE(TEXT, "username", 0, "user", "Who logs in to a remote node"),
                         .variable = "WARRENCTL_USERNAME"},
    [OPTION_PASSWORD] = {VALUE(TEXT, "password", 0, "password", "That user's password"),
                         .variable = "WARRENCTL_PASSWORD"},
    [OPTION_PORT] = {VALUE(COUNT, "port", 0, "port",
                           "The management port of a remote -n; 15672, or 15671 with --tls")},
    [OPTION_TLS] = {FLAG("tls", 0, "Reach a remote -n over HTTPS")},
    [OPTION_CA_FILE] = {VALUE(TEXT, "ca-file", 0, "file", "Trust only these authorities"),
                        .variable = "WARRENCTL_CA_FILE"},
    [OPTION_CERT_FILE] = {VALUE(TEXT, "cert-file", 0, "file", "A client certificate for HTTPS"),
                          .variable = "WARRENCTL_CERT_FILE"},
    [OPTION_KEY_FILE] = {VALUE(TEXT, "key-file", 0, "file", "That certificate's key"),
                         .variable = "WARRENCTL_KEY_FILE"},
    [OPTION_VERSION] = {FLAG("version", 0, "Show the version")},
    [OPTION_HELP] = {FLAG("help", '?', "Show the help")},

    [OPTION_ADDRESS] = {VALUE(TEXT, "address", 'a', "host", "Connect to this address")},
    [OPTION_ALL] = {FLAG("all", 'a', "All of them")},
    [OPTION_APPLY_TO] = {VALUE(TEXT, "apply-to", 0, "kind",
                               "all, exchanges, queues, classic_queues or quorum_queues"),
                         .fallback = "all"},
    [OPTION_DEFAULT_QUEUE_TYPE] = {VALUE(TEXT, "default-queue-type", 0, "type",
                                         "The type of queues that name none")},
    [OPTION_DESCRIPTION] = {VALUE(TEXT, "description", 'd', "text", "What the vhost is for")},
    [OPTION_DISC] = {FLAG("disc", 0, "Keep a copy of the definitions, which is the default")},
    [OPTION_ENABLED] = {FLAG("enabled", 'E', "Only those that are explicitly enabled")},
    [OPTION_ERRORS_ONLY] = {FLAG("errors-only", 0, "List only the queues for which it fails")},
    [OPTION_FOLLOW] = {FLAG("follow", 0, "Go on forwarding until interrupted")},
    [OPTION_FORCE] = {FLAG("force", 0, "Not needed: no queue is protected from deletion")},
    [OPTION_FORCE_RESEED] = {FLAG("force", 0, "Even if etcd holds another cluster"),
                             .fallback = "false"},
    [OPTION_FORMAT] = {VALUE(TEXT, "format", 0, "format", "The file's format"),
                       .choices = "json|JSON"},
    [OPTION_GLOBAL] = {FLAG("global", 0, "For every vhost or user")},
    [OPTION_IDEMPOTENT] = {FLAG("idempotent", 0, "Succeed if the node is not running")},
    [OPTION_IF_EMPTY] = {FLAG("if-empty", 'e', "Only if it has no messages"), .fallback = "false"},
    [OPTION_IF_UNUSED] = {FLAG("if-unused", 'u', "Only if it has no consumers"),
                          .fallback = "false"},
    [OPTION_IMPLICITLY_ENABLED] = {FLAG("implicitly-enabled", 'e',
                                        "Also those that are only built in")},
    [OPTION_LIMIT] = {VALUE(COUNT, "limit", 0, "count", "Close at most this many; 0 means all"),
                      .fallback = "0"},
    [OPTION_LOCAL] = {FLAG("local", 0, "Only queues that live on this node")},
    [OPTION_MEMBERSHIP] = {VALUE(TEXT, "membership", 0, "kind",
                                 "A new replica counts once it has caught up"),
                           .choices = "promotable"},
    [OPTION_MINIMAL] = {FLAG("minimal", 'm', "Only the names")},
    [OPTION_NUMBER] = {VALUE(COUNT, "number", 'N', "lines", "How many"), .fallback = "50"},
    [OPTION_OFFLINE] = {FLAG("offline", 0, "Only queues that are down; for plugins, ask no node")},
    [OPTION_ONLINE] = {FLAG("online", 0, "Only queues that are up; for plugins, need the node")},
    [OPTION_ONLY_DOWN] = {FLAG("only-down", 0, "Only links that have failed")},
    [OPTION_PER_CONNECTION_DELAY] = {VALUE(COUNT, "per-connection-delay", 0, "ms",
                                           "Wait this long between two"),
                                     .fallback = "0"},
    [OPTION_PID] = {VALUE(COUNT, "pid", 'P', "pid", "The node's process, instead of a file")},
    [OPTION_PRE_HASHED_PASSWORD] = {FLAG("pre-hashed-password", 0,
                                         "The password is what hash_password printed")},
    [OPTION_PRIORITY] = {VALUE(INTEGER, "priority", 0, "priority", "The highest match wins"),
                         .fallback = "0"},
    [OPTION_QUEUE_PATTERN] = {VALUE(TEXT, "queue-pattern", 0, "pattern", "Only queues that match")},
    [OPTION_QUEUE_TIMEOUT] = {VALUE(COUNT, "queue-timeout", 0, "seconds",
                                    "Not needed: no queue has to be asked")},
    [OPTION_RAM] = {FLAG("ram", 0, "Keep no copy of the definitions")},
    [OPTION_SIZE_UNIT] = {VALUE(TEXT, "unit", 0, "unit", "bytes, kb, mb, gb, mib and so on"),
                          .fallback = "gb"},
    [OPTION_SKIP_IF_UNCHANGED] = {FLAG(
        "skip-if-unchanged", 0, "Do nothing if this was the last file imported with this option")},
    [OPTION_TAGS] = {VALUE(TEXT, "tags", 0, "tags", "Separated by commas")},
    [OPTION_TIME_UNIT] = {VALUE(TEXT, "unit", 0, "unit", "Of --within"), .fallback = "weeks",
                          .choices = "days|weeks|months|years"},
    [OPTION_USER] = {VALUE(TEXT, "user", 0, "username", "Whose"), .fallback = "guest"},
    [OPTION_VERBOSE] = {FLAG("verbose", 'v', "With descriptions")},
    [OPTION_VHOST_PATTERN] = {VALUE(TEXT, "vhost-pattern", 0, "pattern", "Only vhosts that match")},
    [OPTION_WAIT] = {FLAG("wait", 0, "Do not wait for the process to end"), .fallback = "true"},
    [OPTION_WITHIN] = {VALUE(COUNT, "within", 0, "period", "How far to look ahead"),
                       .fallback = "4"},
};

enum option option_find(option_set set, const char *name)
{
    enum option option = 0;
    while (option < OPTION_COUNT &&
           !(options_include(set, option) && g_str_equal(option_rules[option].name, name)))
        option++;
    return option;
}

char *option_synopsis(enum option option)
{
    const struct option_rule *rule = &option_rules[option];
    GString *text = g_string_new(NULL);
    if (rule->letter)
        g_string_append_printf(text, "-%c, ", rule->letter);
    bool is_on = rule->type == TAKES_NOTHING && g_strcmp0(rule->fallback, "true") == 0;
    g_string_append_printf(text, "--%s%s", is_on ? "no-" : "", rule->name);
    if (rule->placeholder)
        g_string_append_printf(text, " <%s>", rule->placeholder);
    return g_string_free(text, false);
}

char *option_description(enum option option)
{
    const struct option_rule *rule = &option_rules[option];
    GString *text = g_string_new(rule->help);
    if (rule->choices) {
        g_string_append_printf(text, ": %s", rule->choices);
        g_string_replace(text, "|", ", ", 0);
    }
    if (rule->fallback && rule->type != TAKES_NOTHING)
        g_string_append_printf(text, " (default: %s)", rule->fallback);
    if (rule->variable)
        g_string_append_printf(text, " (default: $%s)", rule->variable);
    return g_string_free(text, false);
}
