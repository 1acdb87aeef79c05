/* The commands that add and remove the replicas of quorum queues. */
#include "cli/ctl/command.h"

enum {
    PATIENCE_US = 60 * G_USEC_PER_SEC /* for one queue of many */
};

/* Asks until the node is among the queue's members, or is not. A 409 means that another change to
 * them is under way. Returns how many there are then, or 0. */
static size_t set_member(struct ctl *ctl, const char *vhost, const char *queue, const char *node,
                         bool is_wanted)
{
    g_autofree char *escaped_vhost = g_uri_escape_string(vhost, NULL, false);
    g_autofree char *escaped_queue = g_uri_escape_string(queue, NULL, false);
    g_autofree char *path = g_strconcat("queues/", escaped_vhost, "/", escaped_queue, NULL);
    g_autofree char *actions = g_strconcat(path, "/actions", NULL);
    g_autofree char *members = g_strconcat(path, "?columns=members", NULL);
    const struct call order = {"POST", actions,
                               is_wanted ? "action=add_member node={item}"
                                         : "action=delete_member node={item}",
                               .refusal = {409}};
    const struct call look = {.path = members,
                              .refusal = {404, EX_DATAERR, "No such queue was found"}};
    ctl->item = node;
    int64_t end_us = g_get_monotonic_time() + PATIENCE_US;
    for (bool has_asked = false; g_get_monotonic_time() < end_us; has_asked = true) {
        json_auto_t *row = call_ask(ctl, &look);
        const json_t *names = json_object_get(row, "members");
        if (has_asked && row && names_include(names, node) == is_wanted)
            return json_array_size(names);
        if (!row || !call_make(ctl, &order) || !ctl_pause(ctl))
            return 0;
    }
    return ctl_fail(ctl, EX_TEMPFAIL, "it waits for etcd, or for other replicas to be in sync");
}

static bool set_one(struct ctl *ctl, bool is_wanted)
{
    g_autofree char *node = ctl_full_name(ctl, ctl_argument(ctl, 2));
    return set_member(ctl, ctl_option(ctl, OPTION_VHOST), ctl_argument(ctl, 1), node, is_wanted);
}

static bool add_member(struct ctl *ctl)
{
    return set_one(ctl, true);
}

static bool delete_member(struct ctl *ctl)
{
    return set_one(ctl, false);
}

static bool matches(const struct ctl *ctl, enum option option, const char *name)
{
    return !ctl->given[option] || g_regex_match_simple(ctl->given[option], name, G_REGEX_RAW, 0);
}

static bool is_chosen(const struct ctl *ctl, const json_t *queue, const char *node, bool is_wanted)
{
    const json_t *members = json_object_get(queue, "members");
    return members && names_include(members, node) != is_wanted &&
           (g_strcmp0(ctl_argument(ctl, 2), "even") != 0 || json_array_size(members) % 2 == 0) &&
           matches(ctl, OPTION_VHOST_PATTERN, member_text(queue, "vhost")) &&
           matches(ctl, OPTION_QUEUE_PATTERN, member_text(queue, "name"));
}

/* As in RabbitMQ, a queue for which it fails shows in the table, and not in the exit status. */
static bool set_all(struct ctl *ctl, bool is_wanted)
{
    g_autofree char *node = ctl_full_name(ctl, ctl_argument(ctl, 1));
    json_auto_t *queues = call_get(ctl, "queues?columns=vhost,name,members");
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(queues); i++) {
        json_t *queue = json_array_get(queues, i);
        if (!is_chosen(ctl, queue, node, is_wanted))
            continue;
        size_t size = set_member(ctl, member_text(queue, "vhost"), member_text(queue, "name"), node,
                                 is_wanted);
        if (size == 0 && ctl->deadline_us >= 0 && g_get_monotonic_time() >= ctl->deadline_us)
            return false;
        if (size == 0 || !ctl_flag(ctl, OPTION_ERRORS_ONLY))
            json_array_append(rows, queue);
        json_object_set_new(queue, "result",
                            size ? json_string("ok") : json_sprintf("error: %s", ctl->failure));
        size = size ? size : json_array_size(json_object_get(queue, "members"));
        json_object_set_new(queue, "size", json_integer((json_int_t)size));
        ctl_recover(ctl);
    }
    return queues && table_print(ctl, COLUMNS({"vhost"}, {"name"}, {"size"}, {"result"}), rows,
                                 !ctl_flag(ctl, OPTION_SILENT));
}

static bool check_pattern(struct ctl *ctl, enum option option)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GRegex) pattern = g_regex_new(ctl->given[option] ?: "", G_REGEX_RAW, 0, &failure);
    return pattern || ctl_fail(ctl, EX_DATAERR, "Bad argument: %s", failure->message);
}

static bool grow(struct ctl *ctl)
{
    const char *strategy = ctl_argument(ctl, 2);
    if (!g_str_equal(strategy, "all") && !g_str_equal(strategy, "even"))
        return ctl_fail(ctl, EX_USAGE, "strategy '%s' is not recognised.", strategy);
    return check_pattern(ctl, OPTION_VHOST_PATTERN) && check_pattern(ctl, OPTION_QUEUE_PATTERN) &&
           set_all(ctl, true);
}

static bool shrink(struct ctl *ctl)
{
    return set_all(ctl, false);
}

static const struct command commands[] = {
    {
        "add_member",
        "<queue> <member>",
        "Give a quorum queue one more replica, on that node",
        .options = WITH(VHOST) | WITH(MEMBERSHIP),
        .banner = "Adding a replica for queue {1} on node {2}...",
        .run = add_member,
    },
    {
        "delete_member",
        "<queue> <member>",
        "Remove its replica there, once the others are in sync",
        .options = WITH(VHOST),
        .banner = "Removing a replica of queue {1} on node {2}...",
        .run = delete_member,
    },
    {
        "grow",
        "<member> <strategy>",
        "Add a replica there to all quorum queues, or to those that have an even number",
        .options = WITH(VHOST_PATTERN) | WITH(QUEUE_PATTERN) | WITH(MEMBERSHIP) | WITH(ERRORS_ONLY),
        .banner = "Growing {2} quorum queues on {1}...",
        .run = grow,
    },
    {
        "shrink",
        "<member>",
        "Remove every quorum queue's replica there",
        .options = WITH(ERRORS_ONLY),
        .banner = "Shrinking quorum queues on {1}...",
        .run = shrink,
    },
    {0},
};

const struct command_group member_commands = {"Members of quorum queues", TOOL_QUEUES, commands};
