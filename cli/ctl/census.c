#include "cli/ctl/census.h"

#include "lib/amqp/reply.h"
#include "lib/client/client.h"

#include <openssl/ssl.h>

enum {
    MOST_UNANSWERED = 256,
    HEARTBEAT_S = 10
};

struct census {
    struct client *client;
    uint16_t channel;
    struct headcount **counts;
    size_t count, asked, answered;
    bool has_failed;
    struct error *error;
};

static void ask_more(struct census *census)
{
    if (census->answered == census->count)
        client_dismiss(census->client);
    while (census->asked < MIN(census->count, census->answered + MOST_UNANSWERED))
        client_send(
            census->client, census->channel,
            &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                  .queue = slice_of_string(census->counts[census->asked++]->queue),
                                  .passive = true});
}

static void on_open(void *context, struct client *client)
{
    struct census *census = context;
    census->channel = client_open_channel(client);
    census->asked = census->answered;
    ask_more(census);
}

static void on_method(void *context, uint16_t channel G_GNUC_UNUSED,
                      const struct amqp_method *method)
{
    struct census *census = context;
    if (method->id == AMQP_QUEUE_DECLARE_OK) {
        struct headcount *count = census->counts[census->answered++];
        count->ready = method->message_count;
        count->consumers = method->consumer_count;
        ask_more(census);
    } else if (method->id == AMQP_CHANNEL_CLOSE) {
        census->counts[census->answered++]->refusal =
            g_strdup_printf("%.*s", SLICE_ARG(method->reply_text));
        on_open(census, census->client); /* the questions after it went with the channel */
    }
}

static void on_closed(void *context, uint16_t reply_code, const struct error *error)
{
    struct census *census = context;
    census->has_failed = reply_code != AMQP_NOT_ALLOWED;
    *census->error = *error;
    while (!census->has_failed && census->answered < census->count)
        census->counts[census->answered++]->refusal = g_strdup(error->text);
}

bool census_take(const struct client_url *url, const GPtrArray *counts, struct error *error)
{
    static const struct client_handler handler = {
        .on_open = on_open, .on_method = on_method, .on_closed = on_closed};
    struct census census = {
        .counts = (struct headcount **)counts->pdata, .count = counts->len, .error = error};
    if (census.count == 0)
        return true;

    struct client_url watched = *url;
    watched.heartbeat_s = url->heartbeat_s ? url->heartbeat_s : HEARTBEAT_S;
    struct client_options options = {.url = &watched, .name = "warrenctl migrate"};
    if (!address_resolve(url->host, url->port, &options.address, error) ||
        !client_url_load_tls(url, &options.tls, error))
        return false;
    struct loop *loop = loop_new();
    census.client = client_connect(loop, &options, &handler, &census);
    loop_run(loop);
    loop_free(loop);
    SSL_CTX_free(options.tls);
    return !census.has_failed;
}
