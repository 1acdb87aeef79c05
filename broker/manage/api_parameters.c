/* api_parameters.c: policies, parameters, global parameters and the cluster's name. */
#include "broker/manage/changes.h"
#include "broker/manage/entries.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"

static struct slice component(const struct row *row)
{
    return parameter_component(&((const struct entry *)row->object)->key);
}

static json_t *parameter_value(const struct row *row)
{
    const struct entry *entry = row->object;
    json_t *document = entry->value->document;
    return json_incref(entry->key.kind == DEFINITION_PARAMETER ? json_object_get(document, "value")
                                                               : document);
}

static const struct field vhost_field[] = {{"vhost", .text = entry_vhost}, {0}};
static const struct field name_field[] = {{"name", .text = entry_name}, {0}};
static const struct field parameter_fields[] = {
    {"component", .text = component},
    {"value", .json = parameter_value},
    {0},
};

static const struct shape policy_shape = {{vhost_field, name_field}, .more = entry_document};
static const struct shape parameter_shape = {.fields = {vhost_field, name_field, parameter_fields}};
static const struct shape global_parameter_shape = {{name_field}, .more = entry_document};

static bool is_visible(const struct row *row)
{
    struct slice wanted = call_param(row->call, "component");
    return (!wanted.data || slice_equal(wanted, component(row))) &&
           caller_may_enter(&row->call->caller,
                            catalog_find_vhost(call_catalog(row->call), entry_vhost(row)));
}

const struct listing_kind policy_listing = {&policy_shape, "priority,vhost,name",
                                            .shows = is_visible};
const struct listing_kind parameter_listing = {&parameter_shape, "vhost,name,component",
                                               .shows = is_visible};
const struct listing_kind global_parameter_listing = {&global_parameter_shape, .order = "name"};

/* As in RabbitMQ, policies are among them only when their component is asked for. */
static void list_parameters(struct call *call)
{
    struct snapshot *rows = listing_reply(call, &parameter_listing);
    entries_collect(call, DEFINITION_PARAMETER, rows);
    entries_collect(call, DEFINITION_OPERATOR_POLICY, rows);
    if (call_param(call, "component").data)
        entries_collect(call, DEFINITION_POLICY, rows);
}

/* Limits and operator policies exist to bind a policymaker, who must not undo them by this other
 * way. The cluster's name is in the names of every vhost's federation queues. */
static bool check_component(struct call *call)
{
    const struct entry_key key = entry_key_in_path(call);
    bool is_reserved =
        key.kind == DEFINITION_GLOBAL_PARAMETER
            ? slice_equal(key.name, SLICE(CLUSTER_NAME_PARAMETER))
            : slice_equal(key.scope, SLICE(VHOST_LIMITS_COMPONENT)) ||
                  parameter_key(key.vhost, key.scope, key.name).kind == DEFINITION_OPERATOR_POLICY;
    return !is_reserved || caller_is(&call->caller, ROLE_ADMINISTRATOR) ||
           call_fail(call, MHD_HTTP_UNAUTHORIZED, "Not administrator user");
}

static void put_parameter(struct call *call)
{
    if (check_component(call))
        entry_put(call);
}

static void delete_parameter(struct call *call)
{
    if (check_component(call))
        entry_delete(call);
}

static void get_cluster_name(struct call *call)
{
    const char *name = server_cluster_name(call->manage->app.server);
    shape_reply_json(call, json_pack("{so}", "name", json_from_text(name)));
}

static void put_cluster_name(struct call *call)
{
    struct slice name = {0};
    if (!input_required_name(&call->body, "name", &name)) {
        call_reject_body(call);
        return;
    }
    const struct change change = change_merging(
        &(struct entry_key){DEFINITION_GLOBAL_PARAMETER, .name = SLICE(CLUSTER_NAME_PARAMETER)},
        json_pack("{so}", "value", json_from_bytes(name)), call->body.storage);
    submit_update(call, &change);
}

#define POLICY "/api/policies/{vhost}/{name}"
#define OPERATOR_POLICY "/api/operator-policies/{vhost}/{name}"
#define PARAMETER "/api/parameters/{component}/{vhost}/{name}"
#define GLOBAL_PARAMETER "/api/global-parameters/{name}"

const struct route parameter_routes[] = {
    {"GET", "/api/policies", ACCESS_MANAGEMENT, entries_list, 0, DEFINITION_POLICY},
    {"GET", "/api/policies/{vhost}", ACCESS_VHOST, entries_list, 0, DEFINITION_POLICY},
    {"GET", POLICY, ACCESS_POLICYMAKER, entry_get, 0, DEFINITION_POLICY},
    {"PUT", POLICY, ACCESS_POLICYMAKER, entry_put, 0, DEFINITION_POLICY},
    {"DELETE", POLICY, ACCESS_POLICYMAKER, entry_delete, 0, DEFINITION_POLICY},

    {"GET", "/api/operator-policies", ACCESS_MANAGEMENT, entries_list, 0,
     DEFINITION_OPERATOR_POLICY},
    {"GET", "/api/operator-policies/{vhost}", ACCESS_VHOST, entries_list, 0,
     DEFINITION_OPERATOR_POLICY},
    {"GET", OPERATOR_POLICY, ACCESS_ADMINISTRATOR, entry_get, 0, DEFINITION_OPERATOR_POLICY},
    {"PUT", OPERATOR_POLICY, ACCESS_ADMINISTRATOR, entry_put, 0, DEFINITION_OPERATOR_POLICY},
    {"DELETE", OPERATOR_POLICY, ACCESS_ADMINISTRATOR, entry_delete, 0, DEFINITION_OPERATOR_POLICY},

    {"GET", "/api/parameters", ACCESS_POLICYMAKER, .handle = list_parameters},
    {"GET", "/api/parameters/{component}", ACCESS_POLICYMAKER, .handle = list_parameters},
    {"GET", "/api/parameters/{component}/{vhost}", ACCESS_POLICYMAKER, .handle = list_parameters},
    {"GET", PARAMETER, ACCESS_POLICYMAKER, entry_get, 0, DEFINITION_PARAMETER},
    {"PUT", PARAMETER, ACCESS_POLICYMAKER, put_parameter, 0, DEFINITION_PARAMETER},
    {"DELETE", PARAMETER, ACCESS_POLICYMAKER, delete_parameter, 0, DEFINITION_PARAMETER},

    {"GET", "/api/global-parameters", ACCESS_POLICYMAKER, entries_list, 0,
     DEFINITION_GLOBAL_PARAMETER},
    {"GET", GLOBAL_PARAMETER, ACCESS_POLICYMAKER, entry_get, 0, DEFINITION_GLOBAL_PARAMETER},
    {"PUT", GLOBAL_PARAMETER, ACCESS_POLICYMAKER, put_parameter, 0, DEFINITION_GLOBAL_PARAMETER},
    {"DELETE", GLOBAL_PARAMETER, ACCESS_POLICYMAKER, delete_parameter, 0,
     DEFINITION_GLOBAL_PARAMETER},

    {"GET", "/api/cluster-name", ACCESS_MANAGEMENT, .handle = get_cluster_name},
    {"PUT", "/api/cluster-name", ACCESS_ADMINISTRATOR, .handle = put_cluster_name},
    {0},
};
