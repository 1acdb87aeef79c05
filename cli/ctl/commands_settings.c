/* The commands that change a running node's settings. */
#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "lib/base/settings.h"

#include <inttypes.h>

struct threshold {
    const char *path;
    const char *keyword; /* before the value, it makes that the other kind */
    bool is_relative;    /* without the keyword */
    double max_share;
    const char *banners[2]; /* for a size, and for a share */
};

static char *describe_amount(struct ctl *ctl, const char *text, bool is_relative, double max_share)
{
    uint64_t bytes;
    struct error error;
    if (is_relative) {
        char *end;
        double share = g_ascii_strtod(text, &end);
        if (end > text && !*end && share >= 0 && share <= max_share)
            return g_strdup_printf("relative:=%.17g", share);
        error_set(&error, "The threshold should be a fraction between 0.0 and %.1f", max_share);
    } else if (settings_parse_size(text, 0, INT64_MAX, &bytes, &error)) {
        return g_strdup_printf("absolute:=%" PRIu64, bytes);
    }
    ctl_fail(ctl, EX_DATAERR, "Bad argument: %s", error.text);
    return NULL;
}

static bool set_threshold(struct ctl *ctl, const struct threshold *threshold)
{
    bool has_keyword = g_str_equal(ctl_argument(ctl, 1), threshold->keyword);
    if (ctl->arguments->len != 1U + has_keyword)
        return ctl_fail(ctl, EX_USAGE,
                        has_keyword ? "not enough arguments." : "too many arguments.");
    bool is_relative = threshold->is_relative != has_keyword;
    ctl->item = ctl_argument(ctl, ctl->arguments->len);
    g_autofree char *body = describe_amount(ctl, ctl->item, is_relative, threshold->max_share);
    if (!body)
        return false;
    output_banner(ctl, threshold->banners[is_relative]);
    return call_make(ctl, &(struct call){"PUT", threshold->path, body});
}

static bool set_memory_watermark(struct ctl *ctl)
{
    static const struct threshold threshold = {
        "node/memory-watermark", "absolute", true, 1,
        .banners = {"Setting memory threshold on {node} to {item} bytes ...",
                    "Setting memory threshold on {node} to {item} ..."}};
    return set_threshold(ctl, &threshold);
}

static bool set_disk_free_limit(struct ctl *ctl)
{
    static const struct threshold threshold = {
        "node/disk-free-limit", "mem_relative", false, 1000,
        .banners = {"Setting disk free limit on {node} to {item} bytes ...",
                    "Setting disk free limit on {node} to {item} times the total RAM ..."}};
    return set_threshold(ctl, &threshold);
}

static bool enable_feature_flag(struct ctl *ctl)
{
    ctl->item = ctl_argument(ctl, 1);
    if (g_str_equal(ctl->item, "all")) {
        output_banner(ctl, "Enabling all feature flags ...");
        return call_for_each_name(ctl, "feature-flags", &ctl->command->call);
    }
    output_banner(ctl, "Enabling feature flag \"{1}\" ...");
    return command_call(ctl);
}

static const struct command commands[] = {
    {
        "set_vm_memory_high_watermark",
        "[absolute] <value>",
        "Until the next start, block publishers above a share of memory, or an absolute size",
        .run = set_memory_watermark,
    },
    {
        "set_disk_free_limit",
        "[mem_relative] <value>",
        "Until the next start, block publishers below a free size, or a multiple of memory",
        .run = set_disk_free_limit,
    },
    {
        "set_log_level",
        "<level>",
        "Log debug, info, warning, error or none, until the process ends",
        .banner = "Setting log level to \"{1}\" ...",
        .call = {"PUT", "node/log-level", "level={1}"},
    },
    {
        "rotate_logs",
        NULL,
        "Begin a new log file",
        .banner = "Rotating logs for node {node} ...",
        .call = {"POST", "node/rotate-logs"},
    },
    {
        "set_cluster_name",
        "<name>",
        "Set the name that clients and dashboards see",
        .banner = "Setting cluster name to {1} ...",
        .call = {"PUT", "cluster-name", "name={1}"},
    },
    {
        "list_feature_flags",
        "[<column>...]",
        "List the feature flags",
        .banner = "Listing feature flags ...",
        .listing = {"feature-flags",
                    COLUMNS({"name"}, {"state"}, {"stability"}, {"provided_by"}, {"desc"},
                            {"doc_url"}),
                    "name state"},
    },
    {
        "enable_feature_flag",
        "<flag>",
        "Enable a feature flag, or \"all\"",
        .run = enable_feature_flag,
        .call = {"PUT", "feature-flags/{item}/enable", "",
                 .refusal = {400, EX_USAGE, "This feature flag is not supported by node {node}"}},
    },
    {0},
};

const struct command_group setting_commands = {"Settings", TOOL_CTL, commands};
