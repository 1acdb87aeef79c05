/* transit.c: the messages between a link's two ends. They are acknowledged in order and in runs,
 * and as many are under way as the prefetch allows, so a long round trip costs nothing more. */
#include "broker/link/link.h"

#include "lib/base/backoff.h"

/* Past either, the source is not read. */
#define UNSENT_BYTES (4 * MIB)
#define HELD_BYTES (64 * MIB)
#define LEAST_BUDGET_BYTES (8 * MIB)

enum {
    SHORTEST_WAIT_MS = 50,
    LONGEST_WAIT_MS = 3200
};

/* One for each delivery that is not acknowledged yet, in the order of their tags. */
struct passenger {
    struct message *message; /* as it is published; NULL once it may be acknowledged */
    bool is_refused;
};

size_t transit_count(const struct link *link)
{
    return BUFFER_COUNT(&link->in_transit, struct passenger);
}

static struct passenger *passenger_of(const struct link *link, uint64_t tag)
{
    return BUFFER_ITEM(&link->in_transit, struct passenger, tag - link->settled_tags - 1);
}

static struct loop *loop_of(const struct link *link)
{
    return link->source.host->options->loop;
}

static void count_held(struct link *link, size_t added, size_t removed)
{
    link->held_bytes += added - removed;
    link->source.host->totals->held_bytes += added - removed;
}

/* Together, links must not raise the memory alarm, which would keep them from handing anything on.
 * Each may have its share of the budget, whatever stuck ones hold. */
static bool holds_too_much(const struct link *link)
{
    const struct link_host *host = link->source.host;
    uint64_t budget = MAX(host->alarms->watermark / 8, LEAST_BUDGET_BYTES);
    return link->held_bytes > HELD_BYTES ||
           (host->totals->held_bytes > budget && link->held_bytes > budget / host->totals->links);
}

void transit_review_pause(struct link *link)
{
    bool should =
        link->is_blocked || holds_too_much(link) ||
        (link->destination.client && client_pending(link->destination.client) > UNSENT_BYTES);
    if (should != link->is_paused && link->source.is_open) {
        link->is_paused = should;
        client_set_paused(link->source.client, should);
    }
}

static void send_acknowledgements(struct link *link)
{
    size_t count = 0;
    while (count < transit_count(link) &&
           !passenger_of(link, link->settled_tags + count + 1)->message)
        count++;
    if (count == 0)
        return;
    buffer_consume(&link->in_transit, count * sizeof(struct passenger));
    link->settled_tags += count;
    if (link->source.is_open)
        end_send(&link->source, &(struct amqp_method){.id = AMQP_BASIC_ACK,
                                                      .delivery_tag = link->settled_tags,
                                                      .multiple = true});
}

static bool expects_no_more(const struct link *link)
{
    return link->remaining == 0 || link->has_had_last;
}

static void on_acknowledge(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, acknowledge);
    send_acknowledgements(link);
    transit_review_pause(link);
    if (expects_no_more(link) && transit_count(link) == 0 &&
        client_pending(link->destination.client) == 0)
        link_finish(link);
}

void transit_note_drained(struct link *link)
{
    transit_review_pause(link);
    if (expects_no_more(link) && link->state == LINK_RUNNING)
        loop_defer(loop_of(link), &link->acknowledge);
}

static void release_message(void *message)
{
    message_unref(message);
}

static void publish_held(struct link *link, uint64_t tag)
{
    struct message *message = passenger_of(link, tag)->message;
    struct client_message out = {.method = {.id = AMQP_BASIC_PUBLISH,
                                            .exchange = message_exchange(message),
                                            .routing_key = message_routing_key(message),
                                            .mandatory = link->needs_route},
                                 .properties = message_properties(message),
                                 .body = message_body(message)};
    client_publish(link->destination.client, link->destination.channel, &out, release_message,
                   message_ref(message));
    *BUFFER_PUSH(&link->published, uint64_t) = tag;
}

static void set_aside(struct link *link, struct passenger *passenger)
{
    passenger->is_refused = true;
    link->refused_count++;
}

/* Requeueing them instead would count against a quorum queue's delivery limit, and lose them.
 * It begins with one, because each offer leaves a copy in any other queue that has room. */
static void offer_again(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, offer_again.task);
    link->offer_size = CLAMP(2 * link->offer_size, 1, link->refused_count);
    link->refused_count -= link->offer_size;
    size_t left = link->offer_size;
    for (uint64_t tag = link->settled_tags + 1; left > 0; tag++) {
        struct passenger *passenger = passenger_of(link, tag);
        if (passenger->is_refused) {
            passenger->is_refused = false;
            publish_held(link, tag);
            left--;
        }
    }
}

void transit_plan_offer(struct link *link)
{
    if (link->offer_size > 0) {
        offer_again(&link->offer_again.task);
        return;
    }
    uint64_t delay_ms = backoff_ms(SHORTEST_WAIT_MS, LONGEST_WAIT_MS, link->vain_offers++);
    timer_set_within(link->source.host->options->timetable, &link->offer_again, delay_ms);
}

static void hold(struct link *link, const struct client_message *out)
{
    uint64_t tag = link->settled_tags + transit_count(link);
    struct passenger *passenger = passenger_of(link, tag);
    passenger->message = message_new(&(struct message_parts){.exchange = out->method.exchange,
                                                             .routing_key = out->method.routing_key,
                                                             .properties = out->properties,
                                                             .body = out->body});
    count_held(link, message_footprint(passenger->message), 0);
    if (link->refused_count > 0)
        set_aside(link, passenger); /* it must not overtake them */
    else
        publish_held(link, tag);
}

void transit_take_delivery(struct link *link, const struct client_message *delivery)
{
    if (link->remaining == 0)
        return; /* it goes back when the connection closes */
    if (link->remaining != UINT64_MAX && --link->remaining == 0)
        link_review_subscription(link);
    if (link->settings.ack_mode != ACK_NEVER)
        *BUFFER_PUSH(&link->in_transit, struct passenger) = (struct passenger){0};
    loop_defer(loop_of(link), &link->acknowledge);

    struct client_message out = *delivery;
    buffer_truncate(&link->properties, 0);
    if (!link->kind->translate(link, &out))
        return;
    if (buffer_len(&link->properties) > 0)
        out.properties = buffer_slice(&link->properties);
    if (link->settings.ack_mode == ACK_ON_CONFIRM) {
        hold(link, &out);
        return;
    }
    out.method.id = AMQP_BASIC_PUBLISH;
    out.method.ticket = 0;
    out.method.immediate = false;
    out.method.mandatory = link->needs_route;
    client_publish(link->destination.client, link->destination.channel, &out, NULL, NULL);
    link->forwarded++;
}

static void resolve(struct link *link, uint64_t *tag, bool accepted)
{
    if (*tag == 0)
        return;
    struct passenger *passenger = passenger_of(link, *tag);
    *tag = 0;
    if (!accepted) {
        set_aside(link, passenger);
        link->offer_size = 0;
        return;
    }
    link->vain_offers = 0;
    link->has_failed_laden = false;
    count_held(link, 0, message_footprint(passenger->message));
    g_clear_pointer(&passenger->message, message_unref);
    link->forwarded++;
}

/* `published` has the source's tag for each of the destination's, or 0 once that is resolved. */
void transit_take_confirm(struct link *link, const struct amqp_method *confirm)
{
    struct buffer *published = &link->published;
    uint64_t last = confirm->delivery_tag - link->resolved_publishes - 1;
    if (last >= BUFFER_COUNT(published, uint64_t))
        return;
    for (uint64_t i = confirm->multiple ? 0 : last; i <= last; i++)
        resolve(link, BUFFER_ITEM(published, uint64_t, i), confirm->id == AMQP_BASIC_ACK);
    while (buffer_len(published) > 0 && *BUFFER_ITEM(published, uint64_t, 0) == 0) {
        BUFFER_SHIFT(published, uint64_t);
        link->resolved_publishes++;
    }
    if (link->refused_count > 0 && buffer_len(published) == 0)
        transit_plan_offer(link);
    loop_defer(loop_of(link), &link->acknowledge);
}

void transit_recall(struct link *link)
{
    for (size_t i = 0; i < BUFFER_COUNT(&link->published, uint64_t); i++)
        resolve(link, BUFFER_ITEM(&link->published, uint64_t, i), false);
    buffer_free(&link->published);
    link->resolved_publishes = link->offer_size = link->vain_offers = 0;
    timer_cancel(&link->offer_again);
}

void transit_init(struct link *link)
{
    link->acknowledge.run = on_acknowledge;
    link->offer_again.task.run = offer_again;
}

void transit_reset(struct link *link)
{
    send_acknowledgements(link);
    if (link->remaining != UINT64_MAX)
        link->remaining += transit_count(link); /* they will come again */
    for (size_t i = 1; i <= transit_count(link); i++)
        g_clear_pointer(&passenger_of(link, link->settled_tags + i)->message, message_unref);
    buffer_free(&link->in_transit);
    buffer_free(&link->published);
    count_held(link, 0, link->held_bytes);
    link->settled_tags = link->resolved_publishes = link->refused_count = 0;
    link->is_paused = false;
    task_cancel(&link->acknowledge);
    timer_cancel(&link->offer_again);
}
