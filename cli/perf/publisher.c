#include "cli/perf/publisher.h"

#include "cli/perf/stamp.h"
#include "lib/amqp/table.h"
#include "lib/base/clock.h"

#include <inttypes.h>

/* One write's worth. Sending a whole window at once would make the broker and this program take
 * turns instead of working side by side. */
#define BATCH_BYTES (128 * KIB)
enum {
    FEWEST_PER_BATCH = 8, /* large bodies too are worth sharing a write */
    TYPICAL_FRAMING_BYTES = 64,
    MESSAGE_ID_BYTES = 16
};

struct variant {
    struct buffer properties;
    struct output encoded; /* one message's frames, if all are alike */
};

/* A large body stays on loan until it is written, so the next message needs another. */
struct body {
    struct publisher *publisher;
    struct body *next_spare;
    uint8_t bytes[];
};

static struct body *take_body(struct publisher *publisher)
{
    struct body *body = publisher->spare_bodies;
    if (body) {
        publisher->spare_bodies = body->next_spare;
        return body;
    }
    body = g_malloc(sizeof(*body) + publisher->message.body.len);
    body->publisher = publisher;
    memset(body->bytes, 'w', publisher->message.body.len);
    return body;
}

static void give_back_body(void *owner)
{
    struct body *body = owner;
    body->next_spare = body->publisher->spare_bodies;
    body->publisher->spare_bodies = body;
}

static uint64_t batch_size(const struct publisher *publisher)
{
    const struct shape *shape = publisher->plan.shape;
    uint64_t end =
        publisher->published +
        MAX(FEWEST_PER_BATCH, 1 + BATCH_BYTES / (shape->body_bytes + TYPICAL_FRAMING_BYTES));
    end = MIN(end, publisher->plan.limit);
    if (shape->window)
        end = MIN(end, publisher->consumed + shape->window);
    if (shape->unconfirmed)
        end = MIN(end, publisher->published - publisher->confirms.outstanding + shape->unconfirmed);
    if (shape->rate)
        end = MIN(end, pacer_due(&publisher->pacer));
    return end - publisher->published;
}

static struct variant *take_variant(struct publisher *publisher)
{
    struct variant *variant = &publisher->variants[publisher->next_variant];
    if (++publisher->next_variant == publisher->plan.shape->variants)
        publisher->next_variant = 0;
    return variant;
}

/* The id is the last of the properties. */
static void store_message_id(uint8_t *properties_end, uint64_t sequence)
{
    for (int i = 1; i <= MESSAGE_ID_BYTES; i++, sequence >>= 4)
        properties_end[-i] = (uint8_t) "0123456789abcdef"[sequence & 0xf];
}

static void publish_encoded(struct publisher *publisher, struct stamp stamp, uint64_t count)
{
    struct buffer *out = &client_output(publisher->line.client)->bytes;
    const struct shape shape = *publisher->plan.shape;
    for (uint64_t i = 0; i < count; i++, stamp.sequence++) {
        struct slice frames = buffer_slice(&take_variant(publisher)->encoded.bytes);
        uint8_t *body = slice_put(buffer_extend(out, frames.len), frames) - 1 - shape.body_bytes;
        stamp_store(body, stamp);
        if (shape.message_ids)
            store_message_id(body - AMQP_FRAME_OVERHEAD, stamp.sequence);
    }
}

static void publish_each(struct publisher *publisher, struct stamp stamp, uint64_t count)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct client_message *message = &publisher->message;
    for (uint64_t i = 0; i < count; i++, stamp.sequence++) {
        struct body *body = take_body(publisher);
        stamp_store(body->bytes, stamp);
        struct buffer *properties = &take_variant(publisher)->properties;
        if (plan->shape->message_ids)
            store_message_id(buffer_at(properties, buffer_len(properties)), stamp.sequence);
        message->properties = buffer_slice(properties);
        message->body.data = body->bytes;
        message->method.routing_key = plan->routing_keys[publisher->next_key];
        if (++publisher->next_key == plan->routing_key_count)
            publisher->next_key = 0;
        client_publish(publisher->line.client, publisher->line.channel, message, give_back_body,
                       body);
    }
}

/* Messages that differ only in stamp and id, and fit the smallest frame, are encoded just once. */
static void encode_if_possible(struct publisher *publisher)
{
    const struct publisher_plan *plan = &publisher->plan;
    struct client_message *message = &publisher->message;
    if (plan->routing_key_count > plan->shape->variants ||
        message->body.len > AMQP_FRAME_MAX_FLOOR - AMQP_FRAME_OVERHEAD)
        return;
    struct body *body = take_body(publisher);
    message->body.data = body->bytes;
    for (size_t i = 0; i < plan->shape->variants; i++) {
        struct variant *variant = &publisher->variants[i];
        message->method.routing_key = plan->routing_keys[i % plan->routing_key_count];
        message->properties = buffer_slice(&variant->properties);
        client_message_write(&variant->encoded, publisher->line.channel, AMQP_FRAME_MAX_FLOOR,
                             message, NULL, NULL);
    }
    give_back_body(body);
}

static void encode_headers(struct buffer *table, char **headers, uint64_t delay_ms)
{
    for (; headers && *headers; headers++) {
        g_auto(GStrv) parts = g_strsplit(*headers, "=", 2);
        amqp_table_put_string(table, parts[0], slice_of_string(parts[1]));
    }
    if (delay_ms)
        amqp_table_put_integer(table, "x-delay", (int64_t)delay_ms);
}

static void encode_properties(struct buffer *out, const struct shape *shape, char **headers,
                              size_t variant)
{
    const uint8_t persistent = AMQP_PERSISTENT;
    const uint8_t priority = (uint8_t)(variant % MAX(shape->priorities, 1));
    const uint8_t blank_id[MESSAGE_ID_BYTES] = {0};
    g_autofree char *expiration = g_strdup_printf("%" PRIu64, shape->expiration_ms);
    struct buffer table = {0};
    encode_headers(&table, headers, shape_delay_ms(shape, variant));

    struct amqp_properties properties = {0};
    if (buffer_len(&table) > 0)
        amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&table));
    if (shape->persistent)
        amqp_properties_set(&properties, AMQP_DELIVERY_MODE, slice_of(&persistent, 1));
    if (shape->priorities)
        amqp_properties_set(&properties, AMQP_PRIORITY, slice_of(&priority, 1));
    if (shape->expiration_ms)
        amqp_properties_set(&properties, AMQP_EXPIRATION, slice_of_string(expiration));
    if (shape->message_ids)
        amqp_properties_set(&properties, AMQP_MESSAGE_ID, slice_of(blank_id, sizeof(blank_id)));
    amqp_properties_encode(out, &properties);
    buffer_free(&table);
}

static void pump(struct task *task)
{
    struct publisher *publisher = CONTAINER_OF(task, struct publisher, pump);
    if (publisher->line.driver->failed || client_pending(publisher->line.client) > 0)
        return;
    uint64_t count = batch_size(publisher);
    if (count == 0)
        return;

    struct stamp stamp = {publisher->plan.first_sequence + publisher->published,
                          clock_monotonic_ns()};
    if (output_len(&publisher->variants[0].encoded) > 0)
        publish_encoded(publisher, stamp, count);
    else
        publish_each(publisher, stamp, count);
    publisher->published += count;
    if (publisher->plan.shape->unconfirmed)
        confirms_expect(&publisher->confirms, count);
}

static void wake(struct publisher *publisher)
{
    if (publisher->pump.run && batch_size(publisher) > 0)
        loop_defer(publisher->line.driver->loop, &publisher->pump);
}

static void on_drained(struct line *line)
{
    wake(CONTAINER_OF(line, struct publisher, line));
}

static void on_confirm(struct line *line, const struct amqp_method *confirm)
{
    struct publisher *publisher = CONTAINER_OF(line, struct publisher, line);
    struct error error;
    if (confirm->id == AMQP_BASIC_NACK)
        driver_fail(line->driver, "the broker refused a message with basic.nack, tag %" PRIu64,
                    confirm->delivery_tag);
    else if (!confirms_settle(&publisher->confirms, confirm->delivery_tag, confirm->multiple,
                              &error))
        driver_fail(line->driver, "%s", error.text);
    else
        wake(publisher);
}

bool publisher_open(struct publisher *publisher, struct driver *driver,
                    const struct publisher_plan *plan)
{
    *publisher = (struct publisher){
        .line = {.on_confirm = on_confirm, .on_drained = on_drained},
        .plan = *plan,
        .message = {.method = {.id = AMQP_BASIC_PUBLISH, .exchange = plan->exchange},
                    .body.len = plan->shape->body_bytes}};

    publisher->variants = g_new0(struct variant, plan->shape->variants);
    for (size_t i = 0; i < plan->shape->variants; i++)
        encode_properties(&publisher->variants[i].properties, plan->shape, driver->options->headers,
                          i);

    return line_open(&publisher->line, driver) &&
           (!plan->shape->unconfirmed ||
            line_call(&publisher->line, &(struct amqp_method){.id = AMQP_CONFIRM_SELECT}));
}

bool publisher_start(struct publisher *publisher)
{
    struct driver *driver = publisher->line.driver;
    uint64_t rate = publisher->plan.shape->rate;
    struct error error;
    if (rate && !pacer_start(&publisher->pacer, driver->loop, rate, &publisher->pump, &error))
        return driver_fail(driver, "%s", error.text);
    encode_if_possible(publisher);
    publisher->pump.run = pump;
    wake(publisher);
    return true;
}

void publisher_set_consumed(struct publisher *publisher, uint64_t consumed)
{
    publisher->consumed = consumed;
    wake(publisher);
}

void publisher_stop(struct publisher *publisher)
{
    publisher->plan.limit = publisher->published;
    pacer_stop(&publisher->pacer);
    task_cancel(&publisher->pump);
}

bool publisher_is_done(const struct publisher *publisher)
{
    return publisher->published == publisher->plan.limit && publisher->confirms.outstanding == 0;
}

void publisher_close(struct publisher *publisher)
{
    publisher_stop(publisher);
    line_close(&publisher->line);
    while (publisher->spare_bodies)
        g_free(take_body(publisher));
    confirms_free(&publisher->confirms);
    for (size_t i = 0; publisher->variants && i < publisher->plan.shape->variants; i++) {
        buffer_free(&publisher->variants[i].properties);
        output_free(&publisher->variants[i].encoded);
    }
    g_free(publisher->variants);
}
