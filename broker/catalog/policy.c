#include "broker/catalog/policy.h"

#include "broker/catalog/arguments.h"
#include "broker/catalog/pattern.h"
#include "lib/json/json.h"

enum {
    CLASSIC = POLICY_CLASSIC_QUEUES,
    QUORUM = POLICY_QUORUM_QUEUES,
    QUEUES = CLASSIC | QUORUM,
};

enum value_kind {
    NUMBER,
    NAME,
    CHOICE,
    ANYTHING
};

/* How an operator policy's value meets a policy's. */
enum operator_rule {
    NOT_FOR_OPERATORS,
    LOWER_WINS,
    HIGHER_WINS,
    OPERATOR_WINS
};

struct policy_key {
    const char *name, *noun;
    enum value_kind kind;
    int64_t min, max;
    const char *const *choices;
    unsigned skipped_by;
    enum operator_rule operator_rule;
};

#define WHOLE(low, high) .kind = NUMBER, .min = (low), .max = (int64_t)(high)
#define ONE_OF(...) .kind = CHOICE, .choices = ((const char *const[]){__VA_ARGS__, NULL})

static const struct policy_key keys[] = {
    {"message-ttl", "message TTL", WHOLE(0, LONGEST_TTL_MS), .operator_rule = LOWER_WINS},
    {"expires", "queue expiry", WHOLE(1, LONGEST_TTL_MS), .operator_rule = LOWER_WINS},
    {"max-length", "maximum length", WHOLE(0, INT64_MAX), .operator_rule = LOWER_WINS},
    {"max-length-bytes", "maximum length in bytes", WHOLE(0, INT64_MAX),
     .operator_rule = LOWER_WINS},
    {"overflow", "overflow value", .kind = CHOICE, .choices = queue_overflow_names,
     .operator_rule = OPERATOR_WINS},
    {"dead-letter-exchange", "dead letter exchange name", .kind = NAME},
    {"dead-letter-routing-key", "dead letter routing key", .kind = NAME},
    {"dead-letter-strategy", "dead letter strategy", ONE_OF("at-most-once", "at-least-once"),
     .skipped_by = CLASSIC},
    {"delivery-limit", "delivery limit", WHOLE(INT64_MIN, INT64_MAX), .skipped_by = CLASSIC,
     .operator_rule = LOWER_WINS},
    {"consumer-timeout", "consumer timeout", WHOLE(0, LONGEST_TTL_MS)},
    {"queue-mode", "queue-mode value", ONE_OF("default", "lazy"), .skipped_by = QUORUM},
    {"alternate-exchange", "alternate exchange name", .kind = NAME},
    {"shards-per-node", "number of shards", WHOLE(0, EXCHANGE_MOST_SHARDS)},
    {"routing-key", "routing key", .kind = NAME}, /* of shards, whose exchange ignores it */
    {"federation-upstream", "federation upstream name", .kind = NAME},
    {"federation-upstream-set", "federation upstream set name", .kind = NAME},
    {"federation-upstream-pattern", "federation upstream pattern", .kind = NAME},

    /* These place replicas. */
    {"queue-leader-locator", "queue leader locator value", .kind = CHOICE,
     .choices = queue_locator_names},
    {"queue-master-locator", "master locator strategy", .kind = CHOICE,
     .choices = queue_locator_names, .skipped_by = QUORUM, .operator_rule = OPERATOR_WINS},
    {"target-group-size", "qq target count value", WHOLE(1, INT64_MAX), .skipped_by = CLASSIC,
     .operator_rule = HIGHER_WINS},
    {"ha-mode", "ha-mode value", ONE_OF("all", "exactly", "nodes"), .skipped_by = QUORUM,
     .operator_rule = OPERATOR_WINS},
    {"ha-params", .kind = ANYTHING, .skipped_by = QUORUM, .operator_rule = OPERATOR_WINS},
    {"ha-sync-mode", "ha-sync-mode value", ONE_OF("manual", "automatic"), .skipped_by = QUORUM,
     .operator_rule = OPERATOR_WINS},
    {"ha-sync-batch-size", "batch size", WHOLE(1, INT64_MAX), .skipped_by = QUORUM},
    {"ha-promote-on-shutdown", "ha-promote-on-shutdown value", ONE_OF("always", "when-synced"),
     .skipped_by = QUORUM},
    {"ha-promote-on-failure", "ha-promote-on-failure value", ONE_OF("always", "when-synced"),
     .skipped_by = QUORUM},

    /* These tune RabbitMQ's storage, or are for streams. Its definitions files have them. */
    {"queue-version", "queue-version value", WHOLE(1, 2), .operator_rule = OPERATOR_WINS},
    {"max-in-memory-length", "maximum memory in messages", WHOLE(0, INT64_MAX),
     .skipped_by = CLASSIC, .operator_rule = LOWER_WINS},
    {"max-in-memory-bytes", "maximum memory in bytes", WHOLE(0, INT64_MAX), .skipped_by = CLASSIC,
     .operator_rule = LOWER_WINS},
    {"max-age", "max age", .kind = NAME, .skipped_by = QUEUES},
    {"stream-max-segment-size-bytes", "segment size", WHOLE(0, 3000000000), .skipped_by = QUEUES},
    {"stream-filter-size-bytes", "filter size", WHOLE(16, 255)},
    {"initial-cluster-size", "cluster size", WHOLE(0, INT64_MAX), .skipped_by = QUEUES},
};

static const struct policy_key *find_key(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (g_str_equal(name, keys[i].name))
            return &keys[i];
    }
    return NULL;
}

static bool is_valid(const struct policy_key *key, const json_t *value)
{
    unsigned index;
    if (key->kind == NUMBER)
        return json_is_integer(value) && json_integer_value(value) >= key->min &&
               json_integer_value(value) <= key->max;
    if (key->kind == NAME)
        return json_is_string(value) && json_string_length(value) <= UINT8_MAX;
    return key->kind == ANYTHING || slice_find_among(json_slice(value), key->choices, &index);
}

/* As Erlang prints it, since scripts match RabbitMQ's texts. */
static char *show(const json_t *value)
{
    char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    char *shown = json_is_string(value) ? g_strdup_printf("<<%s>>", dumped) : g_strdup(dumped);
    free(dumped);
    return shown;
}

static bool check_key(const char *name, const json_t *value, bool is_operator, unsigned *targets,
                      struct error *error)
{
    const struct policy_key *key = find_key(name);
    g_autofree char *shown = show(value);
    if (!key || (is_operator && key->operator_rule == NOT_FOR_OPERATORS))
        return error_set(error, "[{<<\"%.80s\">>,%.80s}] are not recognised policy settings", name,
                         shown);
    *targets &= ~key->skipped_by;
    return is_valid(key, value) || error_set(error, "%.80s is not a valid %s", shown, key->noun);
}

static bool is_list_of_names(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_array_size(list) > 0;
}

static bool check_federation(const json_t *definition, struct error *error)
{
    const json_t *text = json_object_get(definition, "federation-upstream-pattern");
    int count = (text != NULL) + (json_object_get(definition, "federation-upstream") != NULL) +
                (json_object_get(definition, "federation-upstream-set") != NULL);
    if (count > 1)
        return error_set(error, "cannot specify federation-upstream, federation-upstream-set or "
                                "federation-upstream-pattern together");
    struct pattern *pattern = text ? pattern_new_checked(json_slice(text), error) : NULL;
    bool is_usable = !text || pattern;
    pattern_free(pattern);
    return is_usable || error_wrap(error, "federation-upstream-pattern");
}

static bool check_keys_agree(const json_t *definition, struct error *error)
{
    struct slice mode = json_slice(json_object_get(definition, "ha-mode"));
    const json_t *params = json_object_get(definition, "ha-params");
    if (slice_equal(mode, SLICE("exactly")) && json_integer_value(params) < 1)
        return error_set(error, "ha-mode=\"exactly\" takes a positive integer in ha-params");
    if (slice_equal(mode, SLICE("nodes")) && !is_list_of_names(params))
        return error_set(error, "ha-mode=\"nodes\" takes a list of node names in ha-params");
    if (mode.len == 0 && (params || json_object_get(definition, "ha-sync-mode")))
        return error_set(error, "ha-mode must be specified to specify ha-params or ha-sync-mode");
    return !json_object_get(definition, "routing-key") ||
           json_object_get(definition, "shards-per-node") ||
           error_set(error, "shards-per-node must be specified");
}

bool policy_read_targets(struct slice apply_to, unsigned *targets, struct error *error)
{
    static const char *const names[] = {"all",           "exchanges", "queues", "classic_queues",
                                        "quorum_queues", "streams",   NULL};
    static const unsigned meanings[] = {
        QUEUES | POLICY_EXCHANGES, POLICY_EXCHANGES, QUEUES, CLASSIC, QUORUM, 0};
    unsigned index;
    if (!slice_find_among(apply_to, names, &index))
        return error_set(error,
                         "apply-to '%.*s' unrecognised; should be one of: 'queues', "
                         "'classic_queues', 'quorum_queues', 'streams', 'exchanges', or 'all'",
                         SLICE_ARG(apply_to));
    *targets = meanings[index];
    return true;
}

bool policy_check(const json_t *definition, struct slice apply_to, bool is_operator,
                  unsigned *targets, struct error *error)
{
    if (!policy_read_targets(apply_to, targets, error))
        return false;
    if (!json_is_object(definition))
        return error_set(error, "definition must be a dictionary");
    if (json_object_size(definition) == 0)
        return error_set(error, "no policy provided");

    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)definition, name, value) {
        if (!check_key(name, value, is_operator, targets, error))
            return false;
    }
    return check_keys_agree(definition, error) && check_federation(definition, error);
}

bool policy_matches(const struct entry_value *policy, const struct destination *destination)
{
    unsigned target = destination_is_queue(destination) ? 1U << AS_QUEUE(destination)->settings.type
                                                        : POLICY_EXCHANGES;
    /* An alternate exchange would let a policymaker overhear the log or the events. */
    return policy->policy.targets & target && destination->name.len > 0 &&
           !exchange_tells_of_all(destination->name) &&
           pattern_matches(policy->policy.pattern, destination->name);
}

bool policy_outranks(const struct entry_value *policy, const struct entry_value *other)
{
    if (policy->policy.priority != other->policy.priority)
        return policy->policy.priority > other->policy.priority;
    return slice_compare(policy->policy.name, other->policy.name) < 0;
}

/* A negative number is no limit. */
static uint64_t limit_of(const json_t *number)
{
    return json_is_integer(number) && json_integer_value(number) >= 0
               ? (uint64_t)json_integer_value(number)
               : QUEUE_UNLIMITED;
}

static bool operator_wins(const char *name, const json_t *imposed, const json_t *held)
{
    enum operator_rule rule = find_key(name)->operator_rule;
    return !held || rule == OPERATOR_WINS ||
           (rule == LOWER_WINS) == (limit_of(imposed) < limit_of(held));
}

json_t *policy_effective_definition(const struct destination *destination)
{
    json_t *effective = destination->policy
                            ? json_copy((json_t *)destination->policy->policy.definition)
                            : json_object();
    if (!destination->operator_policy)
        return effective;
    const char *name;
    json_t *imposed;
    json_object_foreach ((json_t *)destination->operator_policy->policy.definition, name, imposed) {
        if (operator_wins(name, imposed, json_object_get(effective, name)))
            json_object_set(effective, name, imposed);
    }
    return effective;
}

static void lower(uint64_t *limit, const json_t *policy, const char *name)
{
    *limit = MIN(*limit, limit_of(json_object_get(policy, name)));
}

/* The name borrows from the policy, which the destination holds. */
static void name_unless_set(struct slice *name, bool *is_set, const json_t *value)
{
    if (value && !*is_set) {
        *name = json_slice(value);
        *is_set = true;
    }
}

static void apply_to_queue(struct queue_settings *settings, const struct arguments *arguments,
                           const json_t *policy)
{
    lower(&settings->policy_ttl_ms, policy, "message-ttl");
    lower(&settings->expires_ms, policy, "expires");
    lower(&settings->max_length, policy, "max-length");
    lower(&settings->max_length_bytes, policy, "max-length-bytes");
    lower(&settings->consumer_timeout_ms, policy, "consumer-timeout");
    name_unless_set(&settings->dead_letter_exchange, &settings->dead_letters,
                    json_object_get(policy, "dead-letter-exchange"));
    name_unless_set(&settings->dead_letter_routing_key, &settings->has_dead_letter_routing_key,
                    json_object_get(policy, "dead-letter-routing-key"));

    if (json_object_get(policy, "delivery-limit") && !arguments_have(arguments, "x-delivery-limit"))
        settings->delivery_limit = QUEUE_UNLIMITED; /* in place of the default */
    lower(&settings->delivery_limit, policy, "delivery-limit");

    unsigned overflow;
    if ((settings->type == QUEUE_QUORUM || !arguments_have(arguments, "x-overflow")) &&
        slice_find_among(json_slice(json_object_get(policy, "overflow")), queue_overflow_names,
                         &overflow))
        settings->overflow = overflow;
    if (!arguments_have(arguments, "x-queue-mode"))
        settings->lazy =
            slice_equal(json_slice(json_object_get(policy, "queue-mode")), SLICE("lazy"));
}

static void apply_to_exchange(struct exchange *exchange, const json_t *policy)
{
    struct exchange_settings *settings = &exchange->settings;
    name_unless_set(&settings->alternate, &settings->has_alternate,
                    json_object_get(policy, "alternate-exchange"));
    if (settings->type == EXCHANGE_MODULUS_HASH && settings->shard_count == 0 &&
        exchange->base.name.len <= EXCHANGE_LONGEST_SHARDED_NAME)
        settings->shard_count =
            (uint64_t)json_integer_value(json_object_get(policy, "shards-per-node"));
}

void policy_update_settings(struct destination *destination)
{
    struct amqp_refusal unused; /* the arguments were checked when it was declared */
    json_t *policy = policy_effective_definition(destination);
    if (destination_is_queue(destination)) {
        struct queue_settings *settings = &AS_QUEUE(destination)->settings;
        queue_settings_parse(destination->arguments, "", settings, &unused);
        apply_to_queue(settings, &(struct arguments){destination->arguments, "", &unused}, policy);
    } else {
        struct exchange *exchange = AS_EXCHANGE(destination);
        exchange_settings_parse(slice_of_string(exchange_settings_type_name(&exchange->settings)),
                                destination->arguments, "", &exchange->settings, &unused);
        apply_to_exchange(exchange, policy);
    }
    json_decref(policy);
}
