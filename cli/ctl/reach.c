#include "cli/ctl/reach.h"

#include "cli/ctl/call.h"
#include "lib/base/identity.h"
#include "lib/base/node_link.h"

#include <errno.h>

#define STATE_PATH "node?brief=true"
#define PACKAGED_DATA_DIR "/var/lib/warren"

enum {
    MANAGEMENT_PORT = 15672,
    MANAGEMENT_TLS_PORT = 15671,
    STATUS_ATTEMPTS = 3
};

static const char *host_of(const char *node)
{
    const char *at = strchr(node, '@');
    return at ? at + 1 : NULL;
}

static bool is_this_host(const char *host)
{
    const char *own = g_get_host_name();
    size_t len = strcspn(own, ".");
    return !host || g_str_equal(host, "localhost") ||
           (strcspn(host, ".") == len && g_ascii_strncasecmp(host, own, len) == 0);
}

static bool has_same_first_part(const char *asked, const char *node)
{
    size_t len = strcspn(asked, "@");
    return strcspn(node, "@") == len && strncmp(asked, node, len) == 0;
}

/* Whether a name from -n means this node, which is on this machine. */
static bool means(const char *asked, const char *node)
{
    return g_str_equal(asked, node) ||
           (has_same_first_part(asked, node) && is_this_host(host_of(asked)));
}

bool reach_is_remote(const struct ctl *ctl)
{
    const char *asked = ctl->given[OPTION_NODE];
    return ctl->given[OPTION_URL] || (ctl->given[OPTION_USERNAME] && asked && host_of(asked));
}

static char *reach_host(const struct ctl *ctl)
{
    if (!reach_is_remote(ctl))
        return g_strdup("localhost");
    if (!ctl->given[OPTION_URL])
        return g_strdup(host_of(ctl->given[OPTION_NODE]));
    char *host = NULL;
    g_uri_split_network(ctl->given[OPTION_URL], G_URI_FLAGS_NONE, NULL, &host, NULL, NULL);
    return host ? host : g_strdup("");
}

char *reach_listener_host(const struct ctl *ctl, const json_t *listener)
{
    const char *interface = member_text(listener, "interface");
    bool is_wildcard = g_str_equal(interface, "[::]") || g_str_equal(interface, "0.0.0.0");
    if (ctl->given[OPTION_ADDRESS])
        return g_strdup(ctl->given[OPTION_ADDRESS]);
    return is_wildcard || reach_is_remote(ctl) ? reach_host(ctl) : g_strdup(interface);
}

void reach_name(struct ctl *ctl)
{
    g_free(ctl->node);
    ctl->node =
        ctl->given[OPTION_URL] ? reach_host(ctl) : identity_node_name(ctl->given[OPTION_NODE]);
}

static void rename_node(struct ctl *ctl, const char *name)
{
    g_free(ctl->node);
    ctl->node = g_strdup(name);
}

static void disconnect(struct ctl *ctl)
{
    g_clear_pointer(&ctl->http, http_close);
    g_clear_pointer(&ctl->data_dir, g_free);
    g_clear_pointer(&ctl->status, json_decref);
}

static char *remote_url(const struct ctl *ctl)
{
    if (ctl->given[OPTION_URL])
        return g_strdup(ctl->given[OPTION_URL]);
    bool is_tls = ctl_flag(ctl, OPTION_TLS);
    int port = is_tls ? MANAGEMENT_TLS_PORT : MANAGEMENT_PORT;
    if (ctl->given[OPTION_PORT])
        port = (int)ctl_number(ctl, OPTION_PORT);
    g_autofree char *host = reach_host(ctl);
    return g_uri_join(G_URI_FLAGS_NONE, is_tls ? "https" : "http", NULL, host, port, "", NULL,
                      NULL);
}

static bool reach_remote(struct ctl *ctl)
{
    if (!*ctl->node)
        return ctl_fail(ctl, EX_USAGE, "the URL must be like https://host:15671");
    g_autofree char *url = remote_url(ctl);
    ctl->http = http_open_remote(&(struct http_remote){.url = url,
                                                       .username = ctl->given[OPTION_USERNAME],
                                                       .password = ctl->given[OPTION_PASSWORD],
                                                       .ca_file = ctl->given[OPTION_CA_FILE],
                                                       .cert_file = ctl->given[OPTION_CERT_FILE],
                                                       .key_file = ctl->given[OPTION_KEY_FILE]});
    json_auto_t *overview = call_ask(
        ctl, &(struct call){.path = "overview?columns=node",
                            .refusal = {401, EX_UNAVAILABLE,
                                        "node '{node}' refused the login: the user needs the right "
                                        "password and a management tag"}});
    const char *name = member_text(overview, "node");
    const char *asked = ctl->given[OPTION_NODE];
    if (!*name) /* not every user is told */
        return overview;
    if (asked && !has_same_first_part(asked, name) && !has_same_first_part(asked, "rabbit"))
        return ctl_fail(ctl, EX_UNAVAILABLE, "the node at that address is '%s', not '%s'", name,
                        asked);
    rename_node(ctl, name);
    return true;
}

static bool fail_for_nobody(struct ctl *ctl, const char *data_dir)
{
    ctl_fail(ctl, EX_UNAVAILABLE,
             "unable to perform an operation on node '%s': it is not running here, with its data "
             "in %s. Use the node's WARREN_NODENAME and WARREN_DATA_DIR.",
             ctl->node, data_dir);
    disconnect(ctl);
    return false;
}

bool reach_found_nobody(const struct ctl *ctl)
{
    return ctl->failure && !ctl->http;
}

static bool read_local_status(struct ctl *ctl)
{
    struct error error;
    /* A node drops its connections when its application starts or stops. */
    for (int attempt = 0; attempt < STATUS_ATTEMPTS; attempt++) {
        g_autoptr(GString) answer = g_string_new(NULL);
        struct http_exchange exchange = {
            .method = "GET", .path = STATE_PATH, .deadline_us = ctl->deadline_us, .answer = answer};
        if (http_exchange(ctl->http, &exchange, &error)) {
            if (exchange.status == HTTP_OK)
                ctl->status = json_loadb(answer->str, answer->len, 0, NULL);
            if (ctl->status)
                return true;
            error_set(&error, "it answered with HTTP status %ld", exchange.status);
        } else if (error.os_code == ENOENT || error.os_code == ECONNREFUSED) {
            return fail_for_nobody(ctl, ctl->data_dir);
        }
    }
    return call_broke(ctl, &error);
}

bool reach_status(struct ctl *ctl)
{
    g_clear_pointer(&ctl->status, json_decref);
    if (ctl->data_dir)
        return read_local_status(ctl);
    ctl->status = call_get(ctl, STATE_PATH);
    return ctl->status;
}

bool reach_whole_status(struct ctl *ctl)
{
    json_decref(ctl->status);
    ctl->status = call_get(ctl, "node");
    return ctl->status;
}

bool reach_state_is(const struct ctl *ctl, const char *state)
{
    /* Only a running application has a management port. */
    return g_str_equal(ctl->status ? member_text(ctl->status, "state") : "running", state);
}

/* Accepts the node in that directory if `asked` is NULL or means it. */
static bool try_directory(struct ctl *ctl, const char *data_dir, const char *asked)
{
    ctl_recover(ctl);
    ctl->data_dir = g_strdup(data_dir);
    ctl->http = http_open_local(data_dir);
    if (!reach_status(ctl))
        return false;
    const char *name = member_text(ctl->status, "name");
    if (asked && !means(asked, name))
        return fail_for_nobody(ctl, data_dir);
    rename_node(ctl, name);
    return true;
}

/* The Debian package's node runs as another user, so no link of ours leads to it. */
static bool may_mean_packaged_node(void)
{
    return !identity_variable("WARREN_DATA_DIR") &&
           g_file_test(PACKAGED_DATA_DIR, G_FILE_TEST_IS_DIR);
}

static bool reach_environments_node(struct ctl *ctl)
{
    g_autofree char *name = identity_node_name(NULL);
    g_autofree char *data_dir = identity_data_dir(name);
    g_autofree char *linked = identity_variable("WARREN_DATA_DIR") ? NULL : node_link_read(name);
    if (linked && (try_directory(ctl, linked, name) || !reach_found_nobody(ctl)))
        return !ctl->failure;
    if (try_directory(ctl, data_dir, NULL) || !reach_found_nobody(ctl) || !may_mean_packaged_node())
        return !ctl->failure;
    return try_directory(ctl, PACKAGED_DATA_DIR, identity_variable("WARREN_NODENAME"));
}

static bool reach_named_node(struct ctl *ctl, const char *asked)
{
    g_autofree char *linked = node_link_read(asked);
    if (linked && (try_directory(ctl, linked, asked) || !reach_found_nobody(ctl)))
        return !ctl->failure;
    g_autofree char *data_dir = identity_data_dir(asked);
    if (try_directory(ctl, data_dir, asked) || !reach_found_nobody(ctl))
        return !ctl->failure;
    if (may_mean_packaged_node() &&
        (try_directory(ctl, PACKAGED_DATA_DIR, asked) || !reach_found_nobody(ctl)))
        return !ctl->failure;
    /* Tools pass RabbitMQ's default name when they mean the machine's node. */
    if (means(asked, "rabbit"))
        return reach_environments_node(ctl);
    return ctl_fail(ctl, EX_UNAVAILABLE,
                    "unable to perform an operation on node '%s': no node of that name is running "
                    "here as this user. For one on another machine, give --username and "
                    "--password.",
                    ctl->node);
}

bool reach_node(struct ctl *ctl)
{
    disconnect(ctl);
    reach_name(ctl);
    if (reach_is_remote(ctl))
        return reach_remote(ctl);
    const char *asked = ctl->given[OPTION_NODE];
    g_autofree char *environments = identity_node_name(NULL);
    if (!asked || (identity_variable("WARREN_NODENAME") && means(asked, environments)))
        return reach_environments_node(ctl);
    return reach_named_node(ctl, asked);
}
