/* migrate_definitions.c: finds what part of a definitions file the node accepts, and imports it. */
#include "cli/ctl/migrate.h"
#include "cli/ctl/output.h"

static bool has_member(const json_t *item, const char *member, const char *text)
{
    return g_str_equal(member_text(item, member), text);
}

static bool post(struct ctl *ctl, const char *path, const json_t *definitions)
{
    g_autofree char *text = json_dumps(definitions, JSON_COMPACT);
    return call_transfer(ctl, &(struct call){"POST", path, .refusal = {400, EX_DATAERR}},
                         &(struct http_exchange){.body = slice_of_string(text)});
}

bool definitions_import(struct ctl *ctl, const json_t *definitions)
{
    return post(ctl, "definitions", definitions);
}

/* A queue or exchange takes its bindings along. */
static void leave_out(json_t *definitions, const char *section, size_t index)
{
    json_t *items = json_object_get(definitions, section);
    const json_t *item = json_array_get(items, index);
    const char *name = member_text(item, "name");
    bool is_exchange = g_str_equal(section, "exchanges");
    json_t *bindings = is_exchange || g_str_equal(section, "queues")
                           ? json_object_get(definitions, "bindings")
                           : NULL;
    for (size_t i = json_array_size(bindings); i-- > 0;) {
        const json_t *binding = json_array_get(bindings, i);
        bool is_destination =
            has_member(binding, "destination", name) &&
            has_member(binding, "destination_type", is_exchange ? "exchange" : "queue");
        if ((is_destination || (is_exchange && has_member(binding, "source", name))) &&
            has_member(binding, "vhost", member_text(item, "vhost")))
            json_array_remove(bindings, i);
    }
    json_array_remove(items, index);
}

/* The node would refuse them too, but only one at a time. */
static void leave_out_streams(json_t *definitions)
{
    const json_t *queues = json_object_get(definitions, "queues");
    for (size_t i = json_array_size(queues); i-- > 0;) {
        const json_t *queue = json_array_get(queues, i);
        if (has_member(json_object_get(queue, "arguments"), "x-queue-type", "stream")) {
            output_note("Left out: queues, name '%s', vhost '%s': streams are not supported",
                        member_text(queue, "name"), member_text(queue, "vhost"));
            leave_out(definitions, "queues", i);
        }
    }
}

static bool leave_out_named(json_t *definitions, const char *section, const char *name)
{
    const json_t *items = json_object_get(definitions, section);
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (has_member(json_array_get(items, i), "name", name)) {
            leave_out(definitions, section, i);
            return true;
        }
    }
    return false;
}

/* A refusal begins as "queues[3], name 'orders'". */
static bool leave_out_refused(struct ctl *ctl, json_t *definitions)
{
    g_auto(GStrv) parts = g_strsplit_set(ctl->failure, "[]", 3);
    guint64 index;
    if (ctl->exit_status != EX_DATAERR || g_strv_length(parts) != 3 ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, SIZE_MAX, &index, NULL) ||
        index >= json_array_size(json_object_get(definitions, parts[0])))
        return false;
    output_note("Left out: %s%s", parts[0], parts[2]);
    leave_out(definitions, parts[0], index);
    return ctl_recover(ctl);
}

bool definitions_sift(struct ctl *ctl, json_t *definitions)
{
    leave_out_named(definitions, "global_parameters", "internal_cluster_id");
    leave_out_named(definitions, "global_parameters", "imported_definition_hash");
    const char *user = ctl->data_dir ? NULL : ctl->given[OPTION_USERNAME];
    if (user && leave_out_named(definitions, "users", user))
        output_note("Left out: users, name '%s': this command is logged in as that user", user);
    leave_out_streams(definitions);
    while (!post(ctl, "node/check-definitions", definitions)) {
        if (!leave_out_refused(ctl, definitions))
            return false;
    }
    return true;
}

json_t *definitions_take_links(json_t *definitions)
{
    json_t *parameters = json_object_get(definitions, "parameters");
    json_t *links = json_array();
    for (size_t i = json_array_size(parameters); i-- > 0;) {
        json_t *parameter = json_array_get(parameters, i);
        if (has_member(parameter, "component", "shovel") ||
            has_member(parameter, "component", "federation-upstream")) {
            json_array_append(links, parameter);
            json_array_remove(parameters, i);
        }
    }
    return json_pack("{so}", "parameters", links);
}
