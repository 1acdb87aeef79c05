/* The commands for shovels and federation. */
#include "cli/ctl/command.h"

#define NO_SHOVEL                                                                                  \
    .refusal = {404, EX_UNAVAILABLE,                                                               \
                "Shovel with the name '{1}' was not found in virtual host '{vhost}'"}

static bool is_in_given_vhost(const struct ctl *ctl, const json_t *row)
{
    return !ctl->given[OPTION_VHOST] ||
           g_str_equal(member_text(row, "vhost"), ctl->given[OPTION_VHOST]);
}

static bool shows_link(const struct ctl *ctl, const json_t *row)
{
    return is_in_given_vhost(ctl, row) &&
           (!ctl_flag(ctl, OPTION_ONLY_DOWN) || g_str_equal(member_text(row, "status"), "error"));
}

static bool restart_federation_link(struct ctl *ctl)
{
    json_auto_t *links = call_get(ctl, "federation-links?columns=id,vhost");
    for (size_t i = 0; i < json_array_size(links); i++) {
        const json_t *link = json_array_get(links, i);
        if (g_str_equal(member_text(link, "id"), ctl_argument(ctl, 1))) {
            ctl->item = member_text(link, "vhost");
            return command_call(ctl);
        }
    }
    return links && ctl_fail(ctl, EX_UNAVAILABLE, "Link with the given ID was not found");
}

static const struct command commands[] = {
    {
        "shovel_status",
        NULL,
        "List the shovels, or with -p one vhost's, and why any has failed",
        .options = WITH(VHOST),
        .banner = "Shovel status of node {node} ...",
        .listing = {"shovels",
                    COLUMNS({"name"}, {"vhost"}, {"type"}, {"state"}, {"node"},
                            {"source", "src_uri"}, {"source_queue", "src_queue"},
                            {"source_exchange", "src_exchange"}, {"destination", "dest_uri"},
                            {"destination_queue", "dest_queue"},
                            {"destination_exchange", "dest_exchange"}, {"blocked_status"},
                            {"forwarded"}, {"last_changed", "timestamp"},
                            {"termination_reason", "reason"}),
                    .shows = is_in_given_vhost, .deciding_members = "vhost"},
    },
    {
        "restart_shovel",
        "<name>",
        "Make a shovel connect again now",
        .options = WITH(VHOST),
        .banner = "Restarting dynamic Shovel {1} in virtual host {vhost}",
        .call = {"DELETE", "shovels/vhost/{vhost}/{1}/restart", NO_SHOVEL},
    },
    {
        "delete_shovel",
        "<name>",
        "Stop a shovel and delete its parameter",
        .options = WITH(VHOST),
        .banner = "Deleting shovel {1} in vhost {vhost}",
        .call = {"DELETE", "shovels/vhost/{vhost}/{1}", NO_SHOVEL},
    },
    {
        "federation_status",
        NULL,
        "List the federation links, or with -p one vhost's, and why any has failed",
        .options = WITH(VHOST) | WITH(ONLY_DOWN),
        .banner = "Listing federation links on node {node}...",
        .listing = {"federation-links",
                    COLUMNS({"id"}, {"vhost"}, {"type"}, {"exchange"}, {"queue"}, {"upstream"},
                            {"upstream_exchange"}, {"upstream_queue"}, {"status"}, {"node"},
                            {"uri"}, {"last_changed", "timestamp"}, {"error"}),
                    .shows = shows_link, .deciding_members = "vhost"},
    },
    {
        "restart_federation_link",
        "<link_id>",
        "Make a federation link connect again now",
        .banner = "Restarting federation link {1} on node {node}",
        .run = restart_federation_link,
        .call = {"DELETE", "federation-links/vhost/{item}/{1}/{node}/restart"},
    },
    {0},
};

const struct command_group link_commands = {"Shovels and federation", TOOL_CTL, commands};
