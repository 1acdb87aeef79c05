/* api_previews.c: what the router would do with a message, and the catalog with a policy. */
#include "broker/catalog/pattern.h"
#include "broker/catalog/policy.h"
#include "broker/manage/destinations.h"
#include "broker/manage/routes.h"
#include "broker/session/admission.h"
#include "lib/json/properties.h"

/* Returns the only reference, or answers and returns NULL. */
static struct message *read_message(struct call *call, const struct exchange *exchange)
{
    const struct access publisher = {call_catalog(call), call->caller.name, exchange->base.vhost};
    struct admission admission = {.exchange = exchange->base.name, .publisher = &publisher};
    struct input properties = {.storage = call->body.storage, .error = call->body.error};
    struct buffer wire = {0};
    struct message *message = NULL;
    if (input_required_name(&call->body, "routing_key", &admission.routing_key) &&
        input_object(&call->body, "properties", &properties.object) &&
        properties_from_json(&properties, &wire)) {
        struct amqp_refusal refusal;
        admission.properties = buffer_slice(&wire);
        message = admit_message(&admission, &refusal);
        if (!message)
            call_refuse(call, &refusal);
    } else {
        call_reject_body(call);
    }
    buffer_free(&wire);
    return message;
}

/* The router has stamped them like the first. */
static json_t *list_exchanges_passed(const struct exchange *first)
{
    json_t *names = json_array();
    GHashTableIter iterator;
    const struct destination *other = NULL;
    g_hash_table_iter_init(&iterator, first->base.vhost->exchanges);
    while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&other)) {
        if (other != &first->base && other->route_stamp == first->base.route_stamp)
            json_array_append_new(names, json_from_bytes(other->name));
    }
    return names;
}

static void preview_route(struct call *call)
{
    struct exchange *exchange = exchange_in_path(call);
    struct message *message = exchange ? read_message(call, exchange) : NULL;
    if (!message)
        return;
    dispatch_route(call->manage->app.dispatch, exchange, message);
    message_unref(message);

    json_t *route = json_pack("{s[] so s[]}", "queues", "exchanges",
                              list_exchanges_passed(exchange), "delayed_by");
    const struct buffer *targets = dispatch_last_targets(call->manage->app.dispatch);
    for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++) {
        const struct destination *target = *BUFFER_ITEM(targets, struct destination *, i);
        json_array_append_new(
            json_object_get(route, destination_is_queue(target) ? "queues" : "delayed_by"),
            json_from_bytes(target->name));
    }
    call_reply(call, MHD_HTTP_OK, route);
}

/* A policy that has not been stored. */
struct draft {
    enum definition_kind kind;
    struct entry_value value;
};

static void free_draft(void *state)
{
    struct draft *draft = state;
    pattern_free(draft->value.policy.pattern);
    g_free(draft);
}

static bool read_draft(const struct input *body, struct draft *draft)
{
    struct slice pattern = {0};
    struct slice apply_to = SLICE("all");
    json_t *definition = NULL;
    const json_t *priority = input_member(body, "priority");
    bool is_operator = false;
    if (!input_require(body, "pattern", NULL) || !input_string(body, "pattern", &pattern) ||
        !input_name(body, "name", &draft->value.policy.name) ||
        !input_name(body, "apply-to", &apply_to) || !input_bool(body, "operator", &is_operator) ||
        !input_object(body, "definition", &definition))
        return false;
    if (priority && !json_is_number(priority))
        return error_set(body->error, "priority should be a number");
    draft->kind = is_operator ? DEFINITION_OPERATOR_POLICY : DEFINITION_POLICY;
    draft->value.policy.priority = json_number_value(priority);
    draft->value.policy.pattern = pattern_new_checked(pattern, body->error);
    if (!draft->value.policy.pattern)
        return error_wrap(body->error, "pattern");
    unsigned *targets = &draft->value.policy.targets;
    return json_object_size(definition)
               ? policy_check(definition, apply_to, is_operator, targets, body->error)
               : policy_read_targets(apply_to, targets, body->error);
}

static const struct draft *draft_of(const struct row *row)
{
    return row->call->state;
}

static bool is_matched(const struct row *row)
{
    return row_is_active(row) && policy_matches(&draft_of(row)->value, row->object);
}

static struct slice get_name(const struct row *row)
{
    return ((const struct destination *)row->object)->name;
}

static struct slice get_kind(const struct row *row)
{
    return destination_is_queue(row->object) ? SLICE("queue") : SLICE("exchange");
}

/* The draft takes the place of a policy of its name. */
static json_t *get_winner(const struct row *row)
{
    const struct draft *draft = draft_of(row);
    const struct destination *destination = row->object;
    const struct entry_value *best = &draft->value;
    CATALOG_EACH_ENTRY (entry, call_catalog(row->call), draft->kind, destination->vhost->name) {
        if (!slice_equal(entry->key.name, draft->value.policy.name) &&
            policy_outranks(entry->value, best) && policy_matches(entry->value, destination))
            best = entry->value;
    }
    return best == &draft->value ? json_null() : json_from_bytes(best->policy.name);
}

static void preview_policy(struct call *call)
{
    static const struct field fields[] = {
        {"name", .text = get_name},
        {"kind", .text = get_kind},
        {"outranked_by", .json = get_winner},
        {0},
    };
    static const struct shape shape = {.fields = {fields}};
    static const struct listing_kind kind = {&shape, "name,kind", .shows = is_matched};

    struct draft *draft = call->state = call_keep(call, g_new0(struct draft, 1), free_draft);
    if (!read_draft(&call->body, draft)) {
        call_reject_body(call);
        return;
    }
    struct snapshot *rows = listing_reply(call, &kind);
    destinations_collect(call, DEFINITION_QUEUE, rows);
    if (draft->kind == DEFINITION_POLICY)
        destinations_collect(call, DEFINITION_EXCHANGE, rows);
}

const struct route preview_routes[] = {
    {"POST", "/api/exchanges/{vhost}/{exchange}/route", ACCESS_VHOST, .handle = preview_route},
    {"POST", "/api/policy-matches/{vhost}", ACCESS_POLICYMAKER, .handle = preview_policy},
    {0},
};
