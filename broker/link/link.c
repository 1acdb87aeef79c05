/* link.c: a link's connections: making them, subscribing, and trying again. */
#include "broker/link/link.h"

#include "lib/base/backoff.h"
#include "lib/base/log.h"

enum {
    LONGEST_DELAY_FACTOR = 4 /* of the reconnect delay */
};

static struct timetable *timetable_of(const struct link *link)
{
    return link->source.host->options->timetable;
}

static void set_state(struct link *link, enum link_state state)
{
    link->state = state;
    link->changed_ms = timetable_now_ms(timetable_of(link));
}

static void disconnect(struct link *link)
{
    transit_reset(link);
    end_disconnect(&link->source);
    end_disconnect(&link->destination);
    timer_cancel(&link->retry);
    link->is_destination_ready = link->is_blocked = link->is_subscribed = false;
    link->has_had_last = false;
    link->subscription.id = AMQP_NO_METHOD;
}

/* A link that has failed goes on showing why until it runs again. */
static void connect_ends(struct link *link)
{
    if (!link->source.is_open)
        end_connect(&link->source);
    end_connect(&link->destination);
}

static void on_retry(struct task *task)
{
    connect_ends(CONTAINER_OF(task, struct link, retry.task));
}

void link_restart(struct link *link)
{
    disconnect(link);
    link->is_winding_down = false;
    link->failures = 0;
    set_state(link, LINK_STARTING);
    connect_ends(link);
}

/* To give the messages back at each failure would count against a quorum queue's delivery limit,
 * and lose them. A destination that refuses a publish will do so again; one that hangs up may. */
static bool should_keep_messages(const struct link *link, const struct end *end,
                                 uint16_t reply_code)
{
    bool is_refusal = reply_code != 0 && reply_code != AMQP_CONNECTION_FORCED;
    return end == &link->destination && (is_refusal || link->has_failed_laden) &&
           link->held_bytes > 0 && link->settings.reconnect_delay_s > 0;
}

static void disconnect_destination(struct link *link)
{
    end_disconnect(&link->destination);
    link->is_destination_ready = link->is_blocked = false;
    transit_recall(link);
}

static void fail(struct link *link, struct end *end, uint16_t reply_code, const struct error *error)
{
    struct error fault = *error;
    g_autofree char *uri = end_safe_uri(end);
    error_wrap(&fault, "%s %s", end == &link->source ? "source" : "destination", uri);
    bool was_running = link->state == LINK_RUNNING;
    bool keeps_messages = should_keep_messages(link, end, reply_code);
    link->has_failed_laden |= link->held_bytes > 0;
    if (keeps_messages)
        disconnect_destination(link);
    else
        disconnect(link);
    if (!keeps_messages && link->kind->on_failed && link->kind->on_failed(link, reply_code)) {
        connect_ends(link);
        return;
    }
    bool is_news = link->state != LINK_FAILED || !g_str_equal(fault.text, link->fault.text);
    log_write(is_news ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "%s has failed: %s", link->title,
              fault.text);
    link->fault = fault;
    set_state(link, LINK_FAILED);

    /* The other URIs get their turn at once, unless this one had just been working. */
    bool has_tried_all = end_rotate(end) || was_running;
    uint64_t first_ms = has_tried_all ? (uint64_t)link->settings.reconnect_delay_s * 1000 : 0;
    uint64_t delay_ms = backoff_ms(first_ms, LONGEST_DELAY_FACTOR * first_ms, link->failures);
    link->failures += has_tried_all;
    if (!has_tried_all || delay_ms > 0)
        timer_set_by(timetable_of(link), &link->retry, link->changed_ms + delay_ms);
}

void link_finish(struct link *link)
{
    disconnect(link);
    set_state(link, LINK_FINISHED);
    log_info("%s has finished", link->title);
    if (!link->is_winding_down)
        link->kind->on_finished(link);
}

static void prepare_source_if_due(struct link *link)
{
    if (link->source.is_open && link->is_destination_ready)
        link->kind->prepare_source(link);
}

/* Either method's answer shows that what was sent before it has been accepted. */
void link_destination_ready(struct link *link)
{
    end_send(&link->destination,
             &(struct amqp_method){.id = link->settings.ack_mode == ACK_ON_CONFIRM
                                             ? AMQP_CONFIRM_SELECT
                                             : AMQP_BASIC_QOS});
}

void link_review_subscription(struct link *link)
{
    bool should = link->is_wanted && !link->is_winding_down && link->remaining > 0;
    if (link->subscription.id == AMQP_NO_METHOD || should == link->is_subscribed)
        return;
    link->is_subscribed = should;
    end_send(&link->source,
             should ? &link->subscription
                    : &(struct amqp_method){.id = AMQP_BASIC_CANCEL,
                                            .consumer_tag = link->subscription.consumer_tag});
}

void link_source_ready(struct link *link, struct slice queue, struct slice consumer_tag,
                       struct slice arguments)
{
    if (link->remaining == 0 || link->is_winding_down) {
        link_finish(link);
        return;
    }
    uint64_t prefetch = (uint64_t)link->settings.prefetch;
    if (link->remaining < (prefetch ? prefetch : UINT16_MAX))
        prefetch = link->remaining;
    link->subscription = (struct amqp_method){.id = AMQP_BASIC_CONSUME,
                                              .queue = queue,
                                              .consumer_tag = consumer_tag,
                                              .no_ack = link->settings.ack_mode == ACK_NEVER,
                                              .arguments = arguments};
    end_send(&link->source,
             &(struct amqp_method){.id = AMQP_BASIC_QOS, .prefetch_count = (uint16_t)prefetch});
    link_review_subscription(link);
}

void link_set_wanted(struct link *link, bool is_wanted)
{
    link->is_wanted = is_wanted;
    link_review_subscription(link);
}

void link_limit(struct link *link, uint64_t count)
{
    link->remaining = count;
}

void link_wind_down(struct link *link)
{
    link->is_winding_down = true;
    if (link->state == LINK_RUNNING)
        link_review_subscription(link);
    else
        link_finish(link);
}

static void note_running(struct link *link)
{
    if (link->state == LINK_RUNNING)
        return;
    log_info("%s is running", link->title);
    set_state(link, LINK_RUNNING);
    link->failures = 0;
}

static void on_source_open(struct end *end)
{
    prepare_source_if_due(CONTAINER_OF(end, struct link, source));
}

static void on_source_method(struct end *end, const struct amqp_method *method)
{
    struct link *link = CONTAINER_OF(end, struct link, source);
    bool is_set_up = method->id == AMQP_BASIC_CONSUME_OK ||
                     (method->id == AMQP_BASIC_QOS_OK && !link->is_subscribed);
    if (is_set_up && link->held_bytes == 0) {
        note_running(link);
    } else if (method->id == AMQP_BASIC_CANCEL_OK && link->is_winding_down) {
        link->has_had_last = true;
        transit_note_drained(link);
    } else if (method->id == AMQP_BASIC_CANCEL) {
        struct error error;
        error_set(&error, "the queue has been deleted, or cannot be reached");
        fail(link, end, 0, &error);
    }
}

static void on_delivery(struct end *end, const struct client_message *message)
{
    struct link *link = CONTAINER_OF(end, struct link, source);
    if (link->subscription.id != AMQP_NO_METHOD)
        transit_take_delivery(link, message);
}

static void on_source_failed(struct end *end, uint16_t reply_code, const struct error *error)
{
    fail(CONTAINER_OF(end, struct link, source), end, reply_code, error);
}

static void on_destination_open(struct end *end)
{
    struct link *link = CONTAINER_OF(end, struct link, destination);
    if (link->kind->prepare_destination)
        link->kind->prepare_destination(link);
    else
        link_destination_ready(link);
}

static void on_destination_method(struct end *end, const struct amqp_method *method)
{
    struct link *link = CONTAINER_OF(end, struct link, destination);
    if (method->id == AMQP_BASIC_ACK || method->id == AMQP_BASIC_NACK) {
        if (link->held_bytes > 0)
            note_running(link);
        transit_take_confirm(link, method);
    } else if (method->id == AMQP_CONNECTION_BLOCKED || method->id == AMQP_CONNECTION_UNBLOCKED) {
        link->is_blocked = method->id == AMQP_CONNECTION_BLOCKED;
        transit_review_pause(link);
    } else if (!link->is_destination_ready &&
               (method->id == AMQP_CONFIRM_SELECT_OK || method->id == AMQP_BASIC_QOS_OK)) {
        link->is_destination_ready = true;
        if (link->held_bytes > 0)
            transit_plan_offer(link);
        else
            prepare_source_if_due(link);
    }
}

/* It comes before its confirm, so the message has not been acknowledged. */
static void on_return(struct end *end, const struct client_message *message)
{
    struct error error;
    error_set(&error, "there is no queue '%.*s'", SLICE_ARG(message->method.routing_key));
    fail(CONTAINER_OF(end, struct link, destination), end, AMQP_NOT_FOUND, &error);
}

static void on_destination_drained(struct end *end)
{
    transit_note_drained(CONTAINER_OF(end, struct link, destination));
}

static void on_destination_failed(struct end *end, uint16_t reply_code, const struct error *error)
{
    fail(CONTAINER_OF(end, struct link, destination), end, reply_code, error);
}

void link_start(struct link *link)
{
    static const struct end_handler source = {on_source_open, on_source_method, on_delivery, NULL,
                                              on_source_failed};
    static const struct end_handler destination = {on_destination_open, on_destination_method,
                                                   on_return, on_destination_drained,
                                                   on_destination_failed};
    link->source.handler = &source;
    link->destination.handler = &destination;
    link->source.name = link->destination.name = link->title;
    link->retry.task.run = on_retry;
    link->is_wanted = true;
    link->remaining = UINT64_MAX;
    link->source.host->totals->links++;
    transit_init(link);
    link_restart(link);
}

void link_stop(struct link *link)
{
    disconnect(link);
    link->source.host->totals->links--;
    end_free(&link->source);
    end_free(&link->destination);
    buffer_free(&link->properties);
    g_free(link->title);
}

static json_t *changed_time(const struct link *link)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc((gint64)(link->changed_ms / 1000));
    g_autofree char *text = g_date_time_format(time, "%F %T");
    return json_string(text);
}

json_t *link_describe(const struct link *link)
{
    json_t *status =
        json_pack("{sososo}", "node", json_from_text(link->source.host->options->config->node_name),
                  "vhost", json_from_bytes(link->vhost), "timestamp", changed_time(link));
    link->kind->describe(link, status);
    return status;
}
