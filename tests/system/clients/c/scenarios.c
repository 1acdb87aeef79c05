/* Usage: scenarios SCENARIO URL NAME
 * Runs one scenario with librabbitmq, and exits 0 if it passes. Each starts with an open channel
 * and an empty durable queue called NAME. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <amqp.h>
#include <amqp_tcp_socket.h>

enum {
    CHANNEL = 1,
    FRAME_MAX = 8192,
    STREAM_LENGTH = 1000,
    LARGE_BODY_BYTES = 300000
};

struct client {
    amqp_connection_state_t state;
    amqp_bytes_t queue;
};

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, line, condition);
    exit(EXIT_FAILURE);
}

static bool is_normal(amqp_rpc_reply_t reply)
{
    return reply.reply_type == AMQP_RESPONSE_NORMAL;
}

static bool equal(amqp_bytes_t a, amqp_bytes_t b)
{
    return a.len == b.len && memcmp(a.bytes, b.bytes, a.len) == 0;
}

static amqp_bytes_t text(const char *string)
{
    return amqp_cstring_bytes(string);
}

static void publish(const struct client *c, const char *body)
{
    amqp_basic_properties_t properties = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
        .delivery_mode = AMQP_DELIVERY_PERSISTENT,
    };
    CHECK(amqp_basic_publish(c->state, CHANNEL, amqp_empty_bytes, c->queue, false, false,
                             &properties, text(body)) == AMQP_STATUS_OK);
}

static void start_consumer(const struct client *c)
{
    CHECK(amqp_basic_consume(c->state, CHANNEL, c->queue, text("tag"), false, false, false,
                             amqp_empty_table) != NULL);
}

/* Returns the delivery tag. */
static uint64_t expect_delivery(const struct client *c, const char *body, bool redelivered)
{
    amqp_envelope_t envelope;
    CHECK(is_normal(amqp_consume_message(c->state, &envelope, NULL, 0)));
    CHECK(equal(envelope.message.body, text(body)));
    CHECK((envelope.redelivered != 0) == redelivered);
    uint64_t tag = envelope.delivery_tag;
    amqp_destroy_envelope(&envelope);
    return tag;
}

/* The result is borrowed from the connection's buffers. */
static const void *expect_method(const struct client *c, amqp_method_number_t id)
{
    amqp_method_t method;
    CHECK(amqp_simple_wait_method(c->state, CHANNEL, id, &method) == AMQP_STATUS_OK);
    return method.decoded;
}

/* True if a message follows, which the caller must read. */
static bool get(const struct client *c)
{
    amqp_rpc_reply_t reply = amqp_basic_get(c->state, CHANNEL, c->queue, true);
    CHECK(is_normal(reply));
    return reply.reply.id == AMQP_BASIC_GET_OK_METHOD;
}

static void expect_content(const struct client *c, const char *body)
{
    amqp_message_t message;
    CHECK(is_normal(amqp_read_message(c->state, CHANNEL, &message, 0)));
    CHECK(equal(message.body, text(body)));
    amqp_destroy_message(&message);
}

static void confirmed_stream_arrives_in_order(const struct client *c)
{
    char body[32];
    CHECK(amqp_confirm_select(c->state, CHANNEL) != NULL);
    for (int i = 0; i < STREAM_LENGTH; i++) {
        snprintf(body, sizeof body, "job %d", i);
        publish(c, body);
    }
    for (uint64_t confirmed = 0; confirmed < STREAM_LENGTH;) {
        const amqp_basic_ack_t *ack = expect_method(c, AMQP_BASIC_ACK_METHOD);
        confirmed = ack->multiple ? ack->delivery_tag : confirmed + 1;
    }

    CHECK(amqp_basic_qos(c->state, CHANNEL, 0, 50, false) != NULL);
    start_consumer(c);
    for (int i = 0; i < STREAM_LENGTH; i++) {
        snprintf(body, sizeof body, "job %d", i);
        uint64_t tag = expect_delivery(c, body, false);
        CHECK(amqp_basic_ack(c->state, CHANNEL, tag, false) == AMQP_STATUS_OK);
    }
    CHECK(amqp_basic_cancel(c->state, CHANNEL, text("tag")) != NULL);
    CHECK(!get(c));
}

static void properties_and_a_large_body_round_trip(const struct client *c)
{
    static unsigned char bytes[LARGE_BODY_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i % 251);
    amqp_bytes_t body = {.len = sizeof bytes, .bytes = bytes};
    amqp_table_entry_t headers[] = {
        {text("a"), {.kind = AMQP_FIELD_KIND_I64, .value.i64 = INT64_MIN}},
        {text("b"), {.kind = AMQP_FIELD_KIND_U16, .value.u16 = UINT16_MAX}},
        {text("c"), {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = text("three")}},
    };
    amqp_basic_properties_t sent = {
        ._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG,
        .content_type = text("application/octet-stream"),
        .headers = {.num_entries = 3, .entries = headers},
    };
    CHECK(amqp_basic_publish(c->state, CHANNEL, amqp_empty_bytes, c->queue, false, false, &sent,
                             body) == AMQP_STATUS_OK);

    amqp_message_t message;
    CHECK(get(c));
    CHECK(is_normal(amqp_read_message(c->state, CHANNEL, &message, 0)));
    const amqp_basic_properties_t *got = &message.properties;
    CHECK(equal(message.body, body));
    CHECK(got->_flags == sent._flags);
    CHECK(equal(got->content_type, sent.content_type));
    CHECK(got->headers.num_entries == 3);
    CHECK(got->headers.entries[0].value.value.i64 == INT64_MIN);
    CHECK(got->headers.entries[1].value.value.u16 == UINT16_MAX);
    CHECK(equal(got->headers.entries[2].value.value.bytes, text("three")));
    amqp_destroy_message(&message);
}

static void topic_binding_routes_until_unbound(const struct client *c)
{
    amqp_bytes_t exchange = c->queue;
    amqp_bytes_t pattern = text("*.error");
    CHECK(amqp_exchange_declare(c->state, CHANNEL, exchange, text("topic"), false, false, false,
                                false, amqp_empty_table) != NULL);
    CHECK(amqp_queue_bind(c->state, CHANNEL, c->queue, exchange, pattern, amqp_empty_table));
    CHECK(amqp_basic_publish(c->state, CHANNEL, exchange, text("disk.error"), true, false, NULL,
                             text("routed")) == AMQP_STATUS_OK);
    CHECK(get(c));
    expect_content(c, "routed");

    CHECK(amqp_queue_unbind(c->state, CHANNEL, c->queue, exchange, pattern, amqp_empty_table));
    CHECK(amqp_basic_publish(c->state, CHANNEL, exchange, text("disk.error"), true, false, NULL,
                             text("returned")) == AMQP_STATUS_OK);
    const amqp_basic_return_t *returned = expect_method(c, AMQP_BASIC_RETURN_METHOD);
    CHECK(returned->reply_code == AMQP_NO_ROUTE);
    expect_content(c, "returned");
    CHECK(amqp_exchange_delete(c->state, CHANNEL, exchange, true) != NULL);
}

static void refused_message_keeps_its_place(const struct client *c)
{
    publish(c, "first");
    publish(c, "second");
    CHECK(amqp_basic_qos(c->state, CHANNEL, 0, 1, false) != NULL);
    start_consumer(c);
    uint64_t tag = expect_delivery(c, "first", false);
    CHECK(amqp_basic_nack(c->state, CHANNEL, tag, false, true) == AMQP_STATUS_OK);
    tag = expect_delivery(c, "first", true);
    CHECK(amqp_basic_reject(c->state, CHANNEL, tag, false) == AMQP_STATUS_OK);
    expect_delivery(c, "second", false);
}

static void transaction_rolls_back_and_commits(const struct client *c)
{
    CHECK(amqp_tx_select(c->state, CHANNEL) != NULL);
    publish(c, "dropped");
    CHECK(amqp_tx_rollback(c->state, CHANNEL) != NULL);
    publish(c, "kept");
    CHECK(amqp_tx_commit(c->state, CHANNEL) != NULL);
    CHECK(get(c));
    expect_content(c, "kept");
    CHECK(!get(c));
}

static void purge_counts_its_messages(const struct client *c)
{
    publish(c, "first");
    publish(c, "second");
    const amqp_queue_purge_ok_t *purged = amqp_queue_purge(c->state, CHANNEL, c->queue);
    CHECK(purged != NULL && purged->message_count == 2);
}

static void channel_reopens_after_an_error(const struct client *c)
{
    CHECK(amqp_queue_declare(c->state, CHANNEL, c->queue, false, false, false, false,
                             amqp_empty_table) == NULL);
    amqp_rpc_reply_t reply = amqp_get_rpc_reply(c->state);
    CHECK(reply.reply.id == AMQP_CHANNEL_CLOSE_METHOD);
    const amqp_channel_close_t *error = reply.reply.decoded;
    CHECK(error->reply_code == AMQP_PRECONDITION_FAILED);

    amqp_channel_close_ok_t close_ok = {0};
    CHECK(amqp_send_method(c->state, CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD, &close_ok) ==
          AMQP_STATUS_OK);
    CHECK(amqp_channel_open(c->state, CHANNEL) != NULL);
    CHECK(!get(c));
}

static const struct scenario {
    const char *name;
    void (*run)(const struct client *c);
} scenarios[] = {
    {"confirmed_stream_arrives_in_order", confirmed_stream_arrives_in_order},
    {"properties_and_a_large_body_round_trip", properties_and_a_large_body_round_trip},
    {"topic_binding_routes_until_unbound", topic_binding_routes_until_unbound},
    {"refused_message_keeps_its_place", refused_message_keeps_its_place},
    {"transaction_rolls_back_and_commits", transaction_rolls_back_and_commits},
    {"purge_counts_its_messages", purge_counts_its_messages},
    {"channel_reopens_after_an_error", channel_reopens_after_an_error},
};

static void run(const struct scenario *scenario, char *url, const char *name)
{
    struct client c = {.state = amqp_new_connection(), .queue = text(name)};
    struct amqp_connection_info info;
    amqp_default_connection_info(&info);
    CHECK(amqp_parse_url(url, &info) == AMQP_STATUS_OK);
    CHECK(amqp_socket_open(amqp_tcp_socket_new(c.state), info.host, info.port) == AMQP_STATUS_OK);
    CHECK(is_normal(amqp_login(c.state, info.vhost, 0, FRAME_MAX, 0, AMQP_SASL_METHOD_PLAIN,
                               info.user, info.password)));
    CHECK(amqp_channel_open(c.state, CHANNEL) != NULL);
    CHECK(amqp_queue_declare(c.state, CHANNEL, c.queue, false, true, false, false,
                             amqp_empty_table) != NULL);

    scenario->run(&c);

    CHECK(is_normal(amqp_channel_close(c.state, CHANNEL, AMQP_REPLY_SUCCESS)));
    CHECK(is_normal(amqp_connection_close(c.state, AMQP_REPLY_SUCCESS)));
    CHECK(amqp_destroy_connection(c.state) == AMQP_STATUS_OK);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 4 && i < sizeof scenarios / sizeof scenarios[0]; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            run(&scenarios[i], argv[2], argv[3]);
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "usage: %s SCENARIO URL NAME\n", argv[0]);
    return EXIT_FAILURE;
}
