#include "cli/ctl/status.h"

#include "cli/ctl/cell.h"
#include "cli/ctl/output.h"
#include "lib/base/settings.h"

/* Each line of the status is a label and a member; one without a member is a title. */
struct line {
    const char *label, *group, *member;
    bool is_size;
};

static const struct line runtime_lines[] = {
    {"OS PID", NULL, "pid"},
    {"OS", NULL, "os"},
    {"Uptime (seconds)", NULL, "uptime"},
    {"Application state", NULL, "state"},
    {"Waiting for", NULL, "waiting_for"},
    {"Is under maintenance?", NULL, "is_under_maintenance"},
    {"Product name", NULL, "product_name"},
    {"Product version", NULL, "product_version"},
    {"RabbitMQ version", NULL, "rabbitmq_version"},
    {"Node name", NULL, "name"},
    {"Crypto library", NULL, "crypto_lib_version"},
    {"Data directory"},
    {"Node data directory", NULL, "data_directory"},
    {0},
};

static const struct line resource_lines[] = {
    {"File Descriptors"},
    {"Total", "file_descriptors", "total_used"},
    {"Limit", "file_descriptors", "total_limit"},
    {"Free Disk Space"},
    {"Low free disk space watermark", NULL, "disk_free_limit", true},
    {"Free disk space", NULL, "disk_free", true},
    {"Totals"},
    {"Connection count", "totals", "connection_count"},
    {"Queue count", "totals", "queue_count"},
    {"Virtual host count", "totals", "virtual_host_count"},
    {0},
};

static bool find_unit(struct ctl *ctl, uint64_t *unit_bytes)
{
    const char *unit = ctl_option(ctl, OPTION_SIZE_UNIT);
    g_autofree char *one = g_strconcat("1 ", g_str_equal(unit, "bytes") ? "" : unit, NULL);
    return settings_parse_size(one, 1, UINT64_MAX, unit_bytes, &(struct error){0}) ||
           ctl_fail(ctl, EX_USAGE, "unit '%s' is not supported. Please use one of: bytes, mb, gb",
                    unit);
}

static char *size_text(const struct ctl *ctl, const json_t *bytes, uint64_t unit_bytes)
{
    return g_strdup_printf("%.*f %s", unit_bytes > 1 ? 4 : 0,
                           json_number_value(bytes) / (double)unit_bytes,
                           ctl_option(ctl, OPTION_SIZE_UNIT));
}

void status_print_title(struct ctl *ctl, const char *title)
{
    output_line(ctl, "%s", "");
    output_line(ctl, "%s", title);
    output_line(ctl, "%s", "");
}

static void print_lines(struct ctl *ctl, const struct line *lines, uint64_t unit_bytes)
{
    for (const struct line *line = lines; line->label; line++) {
        if (!line->member) {
            status_print_title(ctl, line->label);
            continue;
        }
        json_t *group = line->group ? json_object_get(ctl->status, line->group) : ctl->status;
        json_t *value = json_object_get(group, line->member);
        g_autoptr(GString) text = g_string_new(NULL);
        cell_text(text, value, STYLE_PLAIN);
        g_autofree char *size = line->is_size ? size_text(ctl, value, unit_bytes) : NULL;
        if (value)
            output_line(ctl, "%s: %s", line->label, size ? size : text->str);
    }
}

void status_print_section(struct ctl *ctl, const char *title, const char *bullet,
                          const json_t *lines)
{
    status_print_title(ctl, title);
    for (size_t i = 0; i < json_array_size(lines); i++)
        output_line(ctl, "%s%s", bullet, json_string_value(json_array_get(lines, i)));
    if (json_array_size(lines) == 0)
        output_line(ctl, "(none)");
}

char *status_join(const json_t *array, const char *member)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        g_string_append(text, i ? ", " : "");
        cell_text(text, member ? json_object_get(item, member) : item, STYLE_PLAIN);
    }
    return g_string_free(text, false);
}

json_t *status_alarm_lines(const json_t *status, const char *node)
{
    const json_t *alarms = json_object_get(status, "alarms");
    json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(alarms); i++) {
        const json_t *alarm = json_array_get(alarms, i);
        if (node && !g_str_equal(member_text(alarm, "node"), node))
            continue;
        bool is_memory = g_str_equal(member_text(alarm, "resource"), "memory");
        json_array_append_new(lines, json_sprintf("%s alarm on node %s",
                                                  is_memory ? "Memory" : "Free disk space",
                                                  member_text(alarm, "node")));
    }
    return lines;
}

void status_print_listeners(struct ctl *ctl, const json_t *listeners, bool names_nodes)
{
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        g_autofree char *label =
            names_nodes ? g_strdup_printf("Node: %s, interface", member_text(listener, "node"))
                        : g_strdup("Interface");
        output_line(ctl, "%s: %s, port: %d, protocol: %s, purpose: %s", label,
                    member_text(listener, "interface"), (int)member_number(listener, "port"),
                    member_text(listener, "protocol"), member_text(listener, "purpose"));
    }
    if (json_array_size(listeners) == 0)
        output_line(ctl, "(none)");
}

static json_t *memory_used(const struct ctl *ctl)
{
    return json_object_get(json_object_get(json_object_get(ctl->status, "memory"), "total"), "rss");
}

bool status_print_memory(struct ctl *ctl)
{
    uint64_t unit_bytes;
    if (!find_unit(ctl, &unit_bytes))
        return false;
    json_t *memory = json_object_get(ctl->status, "memory");
    json_t *document = json_object();
    for (void *at = json_object_iter(memory); at; at = json_object_iter_next(memory, at)) {
        json_t *bytes = json_object_iter_value(at);
        if (!json_is_integer(bytes))
            continue;
        double percentage =
            100 * json_number_value(bytes) / MAX(json_number_value(memory_used(ctl)), 1);
        g_autofree char *size = size_text(ctl, bytes, unit_bytes);
        if (percentage > 0) /* the rest are parts of Erlang */
            output_line(ctl, "%s: %s (%.2f %%)", json_object_iter_key(at), size, percentage);
        json_object_set_new(document, json_object_iter_key(at),
                            json_pack("{sOsf}", "bytes", bytes, "percentage", percentage));
    }
    output_document(ctl, document);
    return true;
}

static void print_watermark(struct ctl *ctl, uint64_t unit_bytes)
{
    g_autofree char *used = size_text(ctl, memory_used(ctl), unit_bytes);
    g_autofree char *limit =
        size_text(ctl, json_object_get(ctl->status, "vm_memory_high_watermark_limit"), unit_bytes);
    const json_t *share = json_object_get(
        json_object_get(ctl->status, "vm_memory_high_watermark_setting"), "relative");
    output_line(ctl, "Total memory used: %s", used);
    if (share)
        output_line(ctl, "Memory high watermark setting: %g of available memory, computed to: %s",
                    json_number_value(share), limit);
    else
        output_line(ctl, "Memory high watermark setting: %s, computed to: %s", limit, limit);
    output_line(ctl, "%s", "");
}

bool status_print(struct ctl *ctl)
{
    uint64_t unit_bytes;
    if (!find_unit(ctl, &unit_bytes))
        return false;
    output_line(ctl, "Runtime");
    output_line(ctl, "%s", "");
    print_lines(ctl, runtime_lines, unit_bytes);
    status_print_section(ctl, "Plugins", " * ", json_object_get(ctl->status, "active_plugins"));
    status_print_section(ctl, "Config files", " * ", json_object_get(ctl->status, "config_files"));
    status_print_section(ctl, "Log file(s)", " * ", json_object_get(ctl->status, "log_files"));
    json_auto_t *alarms = status_alarm_lines(ctl->status, NULL);
    status_print_section(ctl, "Alarms", "", alarms);
    status_print_title(ctl, "Memory");
    print_watermark(ctl, unit_bytes);
    status_print_memory(ctl);
    print_lines(ctl, resource_lines, unit_bytes);
    status_print_title(ctl, "Listeners");
    status_print_listeners(ctl, json_object_get(ctl->status, "listeners"), false);
    output_document(ctl, json_incref(ctl->status));
    return true;
}
