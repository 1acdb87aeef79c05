#include "cli/ctl/migrate.h"

#include "cli/ctl/output.h"

/* Its shovels would go round for ever. RabbitMQ may well have the name of its successor. */
static bool check_is_another(struct ctl *ctl, const struct source *source)
{
    json_auto_t *overview = source_get(ctl, source, "overview?columns=node,product_name");
    g_autoptr(GPtrArray) nodes = overview ? call_names(ctl, "nodes") : NULL;
    if (nodes && g_str_equal(member_text(overview, "product_name"), "warren") &&
        g_ptr_array_find_with_equal_func(nodes, member_text(overview, "node"), g_str_equal, NULL))
        return ctl_fail(ctl, EX_DATAERR, "%s is this very broker", source->name);
    return nodes;
}

static bool has_setting(const json_t *queue, const char *argument)
{
    return json_object_get(json_object_get(queue, "arguments"), argument) ||
           json_object_get(json_object_get(queue, "effective_policy_definition"),
                           argument + strlen("x-"));
}

static const char *caution_for(const json_t *queue)
{
    if (member_flag(queue, "exclusive"))
        return "is exclusive, so it stays behind";
    if (member_flag(queue, "auto_delete"))
        return "is auto-delete, so its messages stay behind: consuming them would delete it";
    if (has_setting(queue, "x-expires"))
        return "expires, and will here too, with its messages, unless a client uses it in time";
    return has_setting(queue, "x-message-ttl") ? "has a message TTL, which starts again here"
                                               : NULL;
}

static bool print_cautions(struct ctl *ctl, const struct source *source)
{
    json_auto_t *queues = source_get(
        ctl, source,
        "queues?columns=vhost,name,exclusive,auto_delete,arguments,effective_policy_definition");
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        if (caution_for(queue))
            output_note("Note: queue '%s' in vhost '%s' %s", member_text(queue, "name"),
                        member_text(queue, "vhost"), caution_for(queue));
    }
    return queues;
}

static void print_totals(const struct ctl *ctl, json_t *definitions)
{
    g_autoptr(GString) totals = g_string_new(NULL);
    const char *section;
    json_t *items;
    json_object_foreach (definitions, section, items) {
        if (json_array_size(items) > 0)
            g_string_append_printf(totals, "%s%s %zu", totals->len ? ", " : "", section,
                                   json_array_size(items));
    }
    if (output_is_chatty(ctl))
        output_note("Definitions to copy: %s", totals->str);
}

/* Links come last: while the source runs them too, their messages would arrive twice. */
static bool migrate(struct ctl *ctl, const struct source *source)
{
    json_auto_t *definitions = source_get(ctl, source, "definitions");
    if (!definitions || !definitions_sift(ctl, definitions) || !print_cautions(ctl, source))
        return false;
    print_totals(ctl, definitions);
    json_auto_t *links = definitions_take_links(definitions);
    bool is_dry = ctl_flag(ctl, OPTION_DRY_RUN);
    return (is_dry || definitions_import(ctl, definitions)) &&
           messages_migrate(ctl, source, json_object_get(definitions, "queues")) &&
           (is_dry || definitions_import(ctl, links));
}

bool migrate_run(struct ctl *ctl)
{
    if (ctl->given[OPTION_VHOST])
        return ctl_fail(ctl, EX_USAGE, "migrate takes every vhost, so -p has no place");
    struct source source = {0};
    bool ok = source_open(ctl, &source) && check_is_another(ctl, &source) && migrate(ctl, &source);
    source_close(&source);
    return ok;
}
