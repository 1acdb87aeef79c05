#include "cli/ctl/headcount.h"

#include "lib/amqp/reply.h"
#include "lib/client/client.h"

#include <openssl/ssl.h>

enum {
    MOST_UNANSWERED = 256,
    HEARTBEAT_S = 10
};

struct counting {
    struct client *client;
    uint16_t channel;
    struct headcount **counts;
    size_t count, asked, answered;
    bool has_failed;
    struct error *error;
};

static void ask_more(struct counting *counting)
{
    if (counting->answered == counting->count)
        client_dismiss(counting->client);
    while (counting->asked < MIN(counting->count, counting->answered + MOST_UNANSWERED))
        client_send(counting->client, counting->channel,
                    &(struct amqp_method){
                        .id = AMQP_QUEUE_DECLARE,
                        .queue = slice_of_string(counting->counts[counting->asked++]->queue),
                        .passive = true});
}

static void on_open(void *context, struct client *client)
{
    struct counting *counting = context;
    counting->channel = client_open_channel(client);
    counting->asked = counting->answered;
    ask_more(counting);
}

static void on_method(void *context, uint16_t channel G_GNUC_UNUSED,
                      const struct amqp_method *method)
{
    struct counting *counting = context;
    if (method->id == AMQP_QUEUE_DECLARE_OK) {
        struct headcount *count = counting->counts[counting->answered++];
        count->ready = method->message_count;
        count->consumers = method->consumer_count;
        ask_more(counting);
    } else if (method->id == AMQP_CHANNEL_CLOSE) {
        counting->counts[counting->answered++]->refusal =
            g_strdup_printf("%.*s", SLICE_ARG(method->reply_text));
        on_open(counting, counting->client); /* the questions after it went with the channel */
    }
}

static void on_closed(void *context, uint16_t reply_code, const struct error *error)
{
    struct counting *counting = context;
    counting->has_failed = reply_code != AMQP_NOT_ALLOWED;
    *counting->error = *error;
    while (!counting->has_failed && counting->answered < counting->count)
        counting->counts[counting->answered++]->refusal = g_strdup(error->text);
}

bool headcount_take(const struct client_url *url, const GPtrArray *counts, struct error *error)
{
    static const struct client_handler handler = {
        .on_open = on_open, .on_method = on_method, .on_closed = on_closed};
    struct counting counting = {
        .counts = (struct headcount **)counts->pdata, .count = counts->len, .error = error};
    if (counting.count == 0)
        return true;

    struct client_url watched = *url;
    watched.heartbeat_s = url->heartbeat_s ? url->heartbeat_s : HEARTBEAT_S;
    struct client_options options = {.url = &watched, .name = "warrenctl migrate"};
    if (!address_resolve(url->host, url->port, &options.address, error) ||
        !client_url_load_tls(url, &options.tls, error))
        return false;
    struct loop *loop = loop_new();
    counting.client = client_connect(loop, &options, &handler, &counting);
    loop_run(loop);
    loop_free(loop);
    SSL_CTX_free(options.tls);
    return !counting.has_failed;
}
