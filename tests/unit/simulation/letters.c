/* letters.c: messages, whose every byte follows from their record. Ids rise in order of publishing.
 */
#include "world.h"

#include "lib/amqp/table.h"

struct letter_record *letter_at(const struct world *world, size_t id)
{
    return BUFFER_ITEM(&world->letters, struct letter_record, id);
}

size_t letter_count(const struct world *world)
{
    return BUFFER_COUNT(&world->letters, struct letter_record);
}

size_t letter_new(struct world *world, enum target target, size_t publisher)
{
    struct letter_record letter = {
        .target = target,
        .publisher = publisher,
        .body_size = sizeof(uint64_t) + below(world, one_in(world, 6) ? world->largest_body : 200)};
    if (target == TARGET_PRIORITY)
        letter.priority = (uint8_t)below(world, PRIORITIES);
    if (target == TARGET_DELAYS)
        letter.due_ms = world->now_ms + 1 + below(world, one_in(world, 2) ? 40 : 2000);
    *BUFFER_PUSH(&world->letters, struct letter_record) = letter;
    return letter_count(world) - 1;
}

static void encode_properties(struct buffer *out, const struct world *world, size_t id)
{
    const struct letter_record *letter = letter_at(world, id);
    struct amqp_properties properties = {0};
    struct buffer headers = {0};
    if (letter->target == TARGET_DELAYS) {
        amqp_table_put_integer(&headers, "x-delay", (int64_t)(letter->due_ms - world->now_ms));
        amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&headers));
    }
    if (letter->target == TARGET_DEDUPLICATING)
        amqp_properties_set(&properties, AMQP_MESSAGE_ID, slice_of(&id, sizeof(id)));
    amqp_properties_encode(out, &properties);
    buffer_free(&headers);
}

struct message *letter_to_message(const struct world *world, size_t id)
{
    const struct letter_record *letter = letter_at(world, id);
    struct buffer properties = {0};
    encode_properties(&properties, world, id);
    g_autofree uint8_t *body = g_malloc(letter->body_size);
    memset(body, (uint8_t)id, letter->body_size);
    store_u64(body, id);

    bool is_delayed = letter->target == TARGET_DELAYS;
    struct message *message = message_new(&(struct message_parts){
        .exchange = slice_of_string(is_delayed ? target_names[TARGET_DELAYS] : ""),
        .routing_key = slice_of_string(target_names[is_delayed ? TARGET_DUE : letter->target]),
        .properties = buffer_slice(&properties),
        .body = {body, letter->body_size}});
    message->priority = letter->priority;
    message->persistent = id % 2; /* a replicated queue stores both kinds */
    buffer_free(&properties);
    return message;
}

bool letter_identify(const struct world *world, const struct message *message, size_t *id)
{
    struct reader body = reader_of(message_body(message));
    *id = read_u64(&body);
    struct slice filling = body.rest;
    return !body.failed && message->routing_key_size > 0 && *id < letter_count(world) &&
           message->body_size == letter_at(world, *id)->body_size &&
           (filling.len == 0 || (filling.data[0] == (uint8_t)*id &&
                                 memcmp(filling.data, filling.data + 1, filling.len - 1) == 0));
}

struct stay *letter_stay(struct letter_record *letter, enum target target)
{
    if (target == letter->target)
        return &letter->stays[0];
    bool is_passed_on = (letter->target == TARGET_REJECTING && target == TARGET_DEAD) ||
                        (letter->target == TARGET_DELAYS && target == TARGET_DUE);
    return is_passed_on ? &letter->stays[1] : NULL;
}
