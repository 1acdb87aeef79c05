/* amqp.c: the codec, and the client that links use, which may meet any broker. */
#include "fuzz.h"

#include "lib/client/client.h"
#include "lib/json/properties.h"

#include <unistd.h>

static const enum amqp_method_id method_ids[] = {
#define METHOD(constant, class_id, method_id, name, fields) AMQP_##constant,
#include "lib/amqp/methods.def"
};

size_t sample_method_count(void)
{
    return G_N_ELEMENTS(method_ids);
}

struct amqp_method sample_method(size_t index, struct slice table)
{
    return (struct amqp_method){.id = method_ids[index],
                                .version_minor = 9,
                                .reply_code = 200,
                                .prefetch_count = 2,
                                .channel_max = 9,
                                .frame_max = 4096,
                                .delivery_tag = 1,
                                .active = true,
                                .durable = true,
                                .requeue = true,
                                .exchange = SLICE("x"),
                                .routing_key = SLICE("q"),
                                .consumer_tag = SLICE("c"),
                                .queue = SLICE("q"),
                                .arguments = table,
                                .exchange_type = SLICE("topic"),
                                .destination = SLICE("amq.fanout"),
                                .reply_text = SLICE("why"),
                                .peer_properties = table,
                                .mechanism = SLICE("PLAIN"),
                                .secret = SLICE("\0guest\0guest"),
                                .locale = SLICE("en_US"),
                                .vhost = SLICE("/")};
}

void sample_table(struct buffer *table)
{
    static const char *const letters_by_width[] = {"VSxAF", "tbB", "su", "",    "Iif",
                                                   "D",     "",    "",   "lLdT"};
    struct buffer array = {0};
    for (size_t width = 0; width < G_N_ELEMENTS(letters_by_width); width++) {
        for (const char *letter = letters_by_width[width]; *letter; letter++) {
            const struct amqp_value value = {*letter, slice_of("\1\2\3\4\5\6\7\10", width)};
            amqp_table_put(table, slice_of(letter, 1), value);
            amqp_array_put(&array, value);
        }
    }
    amqp_table_put(table, SLICE("array"), (struct amqp_value){AMQP_ARRAY, buffer_slice(&array)});
    amqp_table_put_string(table, "text", SLICE("caf\xc3\xa9"));
    buffer_free(&array);
}

void sample_properties(struct buffer *wire, struct slice headers)
{
    struct amqp_properties properties = {0};
    for (enum amqp_property property = 0; property < AMQP_PROPERTY_COUNT; property++)
        amqp_properties_set(&properties, property, SLICE("900"));
    amqp_properties_set(&properties, AMQP_HEADERS, headers);
    amqp_properties_set(&properties, AMQP_DELIVERY_MODE, SLICE("\2"));
    amqp_properties_set(&properties, AMQP_PRIORITY, SLICE("\1"));
    amqp_properties_set(&properties, AMQP_TIMESTAMP, SLICE("\0\0\0\0\1\2\3\4"));
    amqp_properties_set(&properties, AMQP_USER_ID, SLICE("guest"));
    amqp_properties_encode(wire, &properties);
}

void check_amqp_output(struct slice output)
{
    struct amqp_frame frame;
    enum amqp_frame_result result;
    if (slice_starts_with(output, AMQP_PROTOCOL_HEADER))
        output = slice_from(output, AMQP_PROTOCOL_HEADER.len);
    for (; (result = amqp_frame_parse(output, UINT32_MAX, &frame)) == AMQP_FRAME_OK;
         output = slice_from(output, amqp_frame_bytes(&frame).len)) {
        struct amqp_method method;
        struct amqp_content_header header;
        struct amqp_properties properties;
        if (frame.type == AMQP_FRAME_METHOD)
            assert_int_equal(amqp_method_decode(frame.payload, &method), AMQP_DECODED);
        if (frame.type == AMQP_FRAME_HEADER)
            assert_true(amqp_content_header_decode(frame.payload, &header) &&
                        amqp_properties_decode(header.properties, &properties));
    }
    assert_int_equal(result, AMQP_FRAME_INCOMPLETE);
}

static void make_frames(GPtrArray *seeds)
{
    struct buffer table = {0};
    struct buffer frame = {0};
    sample_table(&table);
    for (size_t i = 0; i < sample_method_count(); i++) {
        const struct amqp_method method = sample_method(i, buffer_slice(&table));
        amqp_write_method(&frame, 1, &method);
        seed_take(seeds, &frame);
    }
    buffer_free(&table);
}

static void check_method(struct slice payload)
{
    struct amqp_method method;
    if (amqp_method_decode(payload, &method) != AMQP_DECODED)
        return;
    struct buffer again = {0};
    amqp_method_is_utf8(&method);
    amqp_write_method(&again, 1, &method);
    assert_true(buffer_len(&again) <= payload.len + AMQP_FRAME_OVERHEAD);
    check_amqp_output(buffer_slice(&again));
    buffer_free(&again);
}

static void run_frame(struct slice input)
{
    struct amqp_frame frame;
    if (amqp_frame_parse(input, 128 * KIB, &frame) == AMQP_FRAME_OK)
        fuzz_touch(amqp_frame_bytes(&frame));
    /* Whatever the frame's length says, so that a field may grow or shrink. */
    if (input.len >= AMQP_FRAME_OVERHEAD)
        check_method(
            slice_of(input.data + AMQP_FRAME_PREFIX_BYTES, input.len - AMQP_FRAME_OVERHEAD));
}

const struct fuzz_target frame_target = {"frame", make_frames, run_frame, 10000, false};

static void make_tables(GPtrArray *seeds)
{
    struct buffer table = {0};
    struct buffer wire = {0};
    sample_table(&table);
    sample_properties(&wire, buffer_slice(&table));
    seed_take(seeds, &wire);
    for (int depth = 1; depth <= AMQP_TABLE_MAX_DEPTH; depth++) {
        struct buffer outer = {0};
        amqp_table_put_table(&outer, "t", buffer_slice(&table));
        if (depth < 3 || depth > AMQP_TABLE_MAX_DEPTH - 3)
            seed_add(seeds, buffer_slice(&table));
        buffer_free(&table);
        table = outer;
    }
    buffer_free(&table);
}

/* What the API shows must be JSON that it could be given again. */
static void check_json(json_t *taken)
{
    json_auto_t *json = taken;
    struct buffer text = {0};
    struct error error;
    json_put(&text, json);
    json_auto_t *again = json_parse(buffer_slice(&text), SIZE_MAX, &error);
    if (!again)
        fail_msg("%s", error.text);
    buffer_free(&text);
}

static void run_table(struct slice input)
{
    struct buffer again = {0};
    struct amqp_properties properties;
    if (amqp_properties_decode(input, &properties)) {
        amqp_properties_encode(&again, &properties);
        assert_slice_equal(buffer_slice(&again), input);
        check_json(properties_to_json(input));
        buffer_free(&again);
    }
    if (amqp_table_is_valid(input)) {
        amqp_table_sort(&again, input);
        assert_true(buffer_len(&again) == input.len && amqp_table_is_valid(buffer_slice(&again)));
        check_json(json_from_table(input));
        buffer_free(&again);
    }
}

const struct fuzz_target table_target = {"table", make_tables, run_table, 3000, false};

static void add_method(struct buffer *input, uint16_t channel, struct amqp_method method)
{
    struct buffer frame = {0};
    amqp_write_method(&frame, channel, &method);
    piece_add(input, 0, buffer_slice(&frame));
    buffer_free(&frame);
}

/* Each piece is one read. */
static void make_broker_talk(GPtrArray *seeds)
{
    for (size_t i = 0; i < sample_method_count(); i++) {
        struct buffer input = {0};
        for (size_t step = 0; step < sample_method_count(); step++) {
            const struct amqp_method method = sample_method(step, (struct slice){0});
            if (method.id == AMQP_CONNECTION_START || method.id == AMQP_CONNECTION_TUNE ||
                method.id == AMQP_CONNECTION_OPEN_OK)
                add_method(&input, 0, method);
        }
        add_method(&input, amqp_method_class(method_ids[i]) != AMQP_CLASS_CONNECTION,
                   sample_method(i, (struct slice){0}));
        struct buffer frames = {0};
        amqp_write_content_header(&frames, 1, 6, SLICE("\0\0"));
        amqp_write_frame(&frames, AMQP_FRAME_BODY, 1, SLICE("abc"));
        piece_add(&input, 0, buffer_slice(&frames));
        buffer_free(&frames);
        amqp_write_frame(&frames, AMQP_FRAME_BODY, 1, SLICE("def"));
        piece_add(&input, 0, buffer_slice(&frames));
        buffer_free(&frames);
        seed_take(seeds, &input);
    }
}

static void on_open(void *context G_GNUC_UNUSED, struct client *client)
{
    fuzz_touch(client_server_properties(client));
    uint16_t channel = client_open_channel(client);
    if (channel)
        client_publish(
            client, channel,
            &(struct client_message){.method.id = AMQP_BASIC_PUBLISH, .body = SLICE("a body")},
            NULL, NULL);
}

static void on_message(void *context G_GNUC_UNUSED, uint16_t channel G_GNUC_UNUSED,
                       const struct client_message *message)
{
    fuzz_touch(message->method.routing_key);
    fuzz_touch(message->properties);
    fuzz_touch(message->body);
}

static void on_closed(void *client, uint16_t reply_code G_GNUC_UNUSED,
                      const struct error *error G_GNUC_UNUSED)
{
    *(struct client **)client = NULL;
}

static void run_client(struct slice input)
{
    static const struct client_handler handler = {
        .on_open = on_open, .on_message = on_message, .on_closed = on_closed};
    struct client_url url;
    client_url_parse("amqp://", &url, &(struct error){0});
    struct loop *loop = loop_new();
    int theirs;
    int fd = wire_open(&theirs);
    struct client *client = NULL;
    client = client_adopt(loop, theirs,
                          &(struct client_options){.url = &url, .address = address_loopback()},
                          &handler, &client);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); client && piece_next(&reader, &piece);) {
        wire_send(fd, piece.bytes);
        fuzz_turn(loop, 2);
    }
    struct buffer output = {0};
    wire_receive(fd, &output);
    check_amqp_output(buffer_slice(&output));
    buffer_free(&output);
    close(fd);
    loop_run(loop);
    assert_null(client);
    loop_free(loop);
}

const struct fuzz_target client_target = {"client", make_broker_talk, run_client, 500, true};
