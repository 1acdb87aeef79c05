#include "broker/catalog/queue_settings.h"

#include "broker/catalog/arguments.h"

enum {
    DEFAULT_DELIVERY_LIMIT = 20,
    LARGEST_DEDUPLICATION_WINDOW = 1000000
};
enum {
    CLASSIC = 1 << QUEUE_CLASSIC,
    QUORUM = 1 << QUEUE_QUORUM,
    BOTH = CLASSIC | QUORUM
};

/* In the order in which RabbitMQ reports a difference. A redeclaration must repeat those of the
 * queue's type. */
static const struct {
    const char *name;
    unsigned types;
} defining_arguments[] = {
    {"x-expires", BOTH},
    {"x-message-ttl", BOTH},
    {"x-dead-letter-exchange", BOTH},
    {"x-dead-letter-routing-key", BOTH},
    {"x-dead-letter-strategy", QUORUM},
    {"x-max-length", BOTH},
    {"x-max-length-bytes", BOTH},
    {"x-max-priority", CLASSIC},
    {"x-overflow", BOTH},
    {"x-queue-mode", BOTH},
    {"x-single-active-consumer", BOTH},
    {"x-delivery-limit", QUORUM},
    {"x-deduplication-window", BOTH},
    {"x-max-age", 0},
    {"x-stream-max-segment-size-bytes", 0},
    {"x-stream-filter-size-bytes", 0},
    {"x-initial-cluster-size", 0},
};

static const char *const type_names[] = {"classic", "quorum", "undefined", NULL};

const char *const queue_overflow_names[] = {"drop-head", "reject-publish", "reject-publish-dlx",
                                            NULL};
const char *const queue_locator_names[] = {"client-local",  "balanced",    "random",
                                           "least-leaders", "min-masters", NULL};

const char *queue_type_name(enum queue_type type)
{
    return type_names[type];
}

static enum queue_type declared_type(struct slice arguments)
{
    struct slice name = amqp_table_get_string(arguments, "x-queue-type");
    return slice_equal(name, SLICE("quorum")) ? QUEUE_QUORUM : QUEUE_CLASSIC;
}

static bool check_type_name(const struct arguments *arguments)
{
    unsigned unused;
    if (slice_equal(amqp_table_get_string(arguments->table, "x-queue-type"), SLICE("stream")))
        return arguments_refuse(arguments, "x-queue-type",
                                "streams are not supported; use classic or quorum");
    return arguments_get_choice(arguments, "x-queue-type", type_names, "unsupported queue type",
                                &unused);
}

static bool refuse_for_type(const struct arguments *arguments, const char *name,
                            enum queue_type type)
{
    return amqp_refuse(arguments->refusal, AMQP_PRECONDITION_FAILED,
                       "invalid arg '%s' for %s of queue type rabbit_%s_queue", name,
                       arguments->resource, type_names[type]);
}

static bool check_all_suit_type(const struct arguments *arguments, enum queue_type type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(defining_arguments); i++) {
        const char *name = defining_arguments[i].name;
        if (!(defining_arguments[i].types & 1U << type) && arguments_have(arguments, name))
            return refuse_for_type(arguments, name, type);
    }
    return true;
}

static bool parse_limits(const struct arguments *arguments, struct queue_settings *settings)
{
    return arguments_get_count(arguments, "x-expires", 1, LONGEST_TTL_MS, &settings->expires_ms) &&
           arguments_get_count(arguments, "x-message-ttl", 0, LONGEST_TTL_MS,
                               &settings->message_ttl_ms) &&
           arguments_get_count(arguments, "x-max-length", 0, INT64_MAX, &settings->max_length) &&
           arguments_get_count(arguments, "x-max-length-bytes", 0, INT64_MAX,
                               &settings->max_length_bytes) &&
           arguments_get_choice(arguments, "x-overflow", queue_overflow_names, "invalid_overflow",
                                &settings->overflow);
}

static bool parse_dead_lettering(const struct arguments *arguments, struct queue_settings *settings)
{
    /* Dead letters are always moved at least once, which satisfies either strategy. */
    static const char *const strategies[] = {"at-most-once", "at-least-once", NULL};
    unsigned strategy;
    int64_t limit = settings->type == QUEUE_QUORUM ? DEFAULT_DELIVERY_LIMIT : -1;
    if (!arguments_get_exchange(arguments, "x-dead-letter-exchange",
                                &settings->dead_letter_exchange) ||
        !arguments_get_short_string(arguments, "x-dead-letter-routing-key",
                                    &settings->dead_letter_routing_key) ||
        !arguments_get_choice(arguments, "x-dead-letter-strategy", strategies,
                              "invalid_dlx_strategy", &strategy) ||
        !arguments_get_signed(arguments, "x-delivery-limit", &limit))
        return false;
    settings->delivery_limit = limit < 0 ? QUEUE_UNLIMITED : (uint64_t)limit;
    settings->dead_letters = arguments_have(arguments, "x-dead-letter-exchange");
    settings->has_dead_letter_routing_key = arguments_have(arguments, "x-dead-letter-routing-key");
    return settings->dead_letters || !settings->has_dead_letter_routing_key ||
           arguments_refuse(arguments, "x-dead-letter-routing-key",
                            "routing_key_but_no_dlx_defined");
}

static bool parse_delivery(const struct arguments *arguments, struct queue_settings *settings)
{
    static const char *const modes[] = {"default", "lazy", NULL};
    unsigned mode = 0;
    bool valid =
        arguments_get_count(arguments, "x-max-priority", 0, UINT8_MAX, &settings->max_priority) &&
        arguments_get_choice(arguments, "x-queue-mode", modes, "unsupported queue mode", &mode) &&
        arguments_get_bool(arguments, "x-single-active-consumer",
                           &settings->single_active_consumer) &&
        arguments_get_count(arguments, "x-consumer-timeout", 1, INT64_MAX,
                            &settings->consumer_timeout_ms) &&
        arguments_get_count(arguments, "x-deduplication-window", 1, LARGEST_DEDUPLICATION_WINDOW,
                            &settings->deduplication_window);
    settings->lazy = mode == 1;
    if (arguments_have(arguments, "x-max-priority")) /* RabbitMQ takes 0 as 1 */
        settings->max_priority = MAX(settings->max_priority, 1);
    return valid;
}

/* These tune RabbitMQ's storage, or are read where replicas are placed. */
static bool check_hints(const struct arguments *arguments)
{
    unsigned locator;
    uint64_t count;
    int64_t version = 1;
    return arguments_get_choice(arguments, "x-queue-leader-locator", queue_locator_names,
                                "invalid_queue_locator_arg", &locator) &&
           arguments_get_count(arguments, "x-max-in-memory-length", 0, INT64_MAX, &count) &&
           arguments_get_count(arguments, "x-max-in-memory-bytes", 0, INT64_MAX, &count) &&
           arguments_get_count(arguments, "x-quorum-initial-group-size", 1, INT64_MAX, &count) &&
           arguments_get_signed(arguments, "x-queue-version", &version) &&
           (version == 1 || version == 2 ||
            arguments_refuse(arguments, "x-queue-version", "\"unsupported queue version '%lld'\"",
                             (long long)version));
}

bool queue_settings_parse(struct slice arguments, const char *resource,
                          struct queue_settings *settings, struct amqp_refusal *refusal)
{
    const struct arguments given = {arguments, resource, refusal};
    *settings = (struct queue_settings){.type = declared_type(arguments),
                                        .message_ttl_ms = QUEUE_UNLIMITED,
                                        .policy_ttl_ms = QUEUE_UNLIMITED,
                                        .expires_ms = QUEUE_UNLIMITED,
                                        .consumer_timeout_ms = QUEUE_UNLIMITED,
                                        .max_length = QUEUE_UNLIMITED,
                                        .max_length_bytes = QUEUE_UNLIMITED};
    return check_type_name(&given) && check_all_suit_type(&given, settings->type) &&
           parse_limits(&given, settings) && parse_dead_lettering(&given, settings) &&
           parse_delivery(&given, settings) && check_hints(&given);
}

bool queue_type_check_flags(const struct change *change, const char *resource,
                            struct amqp_refusal *refusal)
{
    if (declared_type(change->arguments) == QUEUE_CLASSIC)
        return true;
    const char *flag = change->durable ? NULL : "non-durable";
    if (change->exclusive)
        flag = "exclusive-owner";
    if (change->auto_delete)
        flag = "auto-delete";
    if (flag)
        return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED, "invalid property '%s' for %s", flag,
                           resource);
    return change->name.len > 0 ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "Cannot declare a server-named queue for type rabbit_quorum_queue");
}

bool queue_arguments_check_same(struct slice received, struct slice current, const char *resource,
                                struct amqp_refusal *refusal)
{
    const struct arguments given = {received, resource, refusal};
    for (size_t i = 0; i < G_N_ELEMENTS(defining_arguments); i++) {
        bool applies = defining_arguments[i].types & 1U << declared_type(current);
        if (applies && !arguments_check_same(&given, current, defining_arguments[i].name))
            return false;
    }
    return check_type_name(&given) &&
           check_same_text("x-queue-type", type_names[declared_type(received)],
                           type_names[declared_type(current)], resource, refusal);
}

bool consumer_arguments_parse(struct slice arguments, const struct queue_settings *queue,
                              const char *resource, int64_t *priority, struct amqp_refusal *refusal)
{
    const struct arguments given = {arguments, resource, refusal};
    if (arguments_have(&given, "x-stream-offset"))
        return refuse_for_type(&given, "x-stream-offset", queue->type);
    *priority = 0;
    return arguments_get_signed(&given, "x-priority", priority);
}
