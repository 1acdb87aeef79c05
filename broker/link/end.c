#include "broker/link/end.h"

#include "broker/catalog/access.h"

#include <openssl/ssl.h>

/* So that a silent peer is noticed in 20 s, unless the URI asks otherwise. */
enum {
    HEARTBEAT_S = 10
};

/* What blocks before a connection can be made. */
struct dial {
    struct job job;
    struct task local; /* in place of the job, when nothing blocks */
    struct end *end;   /* NULL once it is not wanted */
    struct client_url url;
    struct client_options options;
    bool succeeded;
    struct error error;
};

static void fail(struct end *end, uint16_t reply_code, const struct error *error)
{
    end_disconnect(end);
    end->handler->on_failed(end, reply_code, error);
}

void end_give_up(struct end *end, const struct amqp_method *close)
{
    struct error error;
    client_describe_close(close, &error);
    fail(end, close->reply_code, &error);
}

static void on_open(void *context, struct client *client)
{
    struct end *end = context;
    end->is_open = true;
    end->channel = client_open_channel(client);
    end->handler->on_open(end);
}

static void take_trial_answer(struct end *end, const struct amqp_method *method)
{
    if (method->id != AMQP_CHANNEL_CLOSE)
        client_send(
            end->client, end->trial_channel,
            &(struct amqp_method){.id = AMQP_CHANNEL_CLOSE, .reply_code = AMQP_REPLY_SUCCESS});
    end->trial_channel = 0;
    end->on_trial(end, method);
}

static void on_method(void *context, uint16_t channel, const struct amqp_method *method)
{
    struct end *end = context;
    if (method->id == AMQP_CHANNEL_OPEN_OK)
        return;
    if (channel == end->channel && method->id == AMQP_CHANNEL_CLOSE)
        end_give_up(end, method);
    else if (channel == end->channel || channel == 0)
        end->handler->on_method(end, method);
    else if (channel == end->trial_channel)
        take_trial_answer(end, method);
}

static void on_message(void *context, uint16_t channel G_GNUC_UNUSED,
                       const struct client_message *message)
{
    struct end *end = context;
    end->handler->on_message(end, message);
}

static void on_drained(void *context)
{
    struct end *end = context;
    if (end->handler->on_drained)
        end->handler->on_drained(end);
}

static void on_closed(void *context, uint16_t reply_code, const struct error *error)
{
    struct end *end = context;
    end->client = NULL;
    fail(end, reply_code, error);
}

static void run_dial(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    dial->succeeded =
        address_resolve(dial->url.host, dial->url.port, &dial->options.address, &dial->error) &&
        client_url_load_tls(&dial->url, &dial->options.tls, &dial->error);
    OPENSSL_thread_stop(); /* the thread may end only after OpenSSL has */
}

static bool is_administrators(const struct end *end)
{
    const struct access creator = {.catalog = end->host->options->catalog, .user = end->local_user};
    return access_has_role(&creator, ROLE_ADMINISTRATOR);
}

/* The node's files may hold anybody's identity, in any vhost. */
static bool check_certificate(const struct end *end, struct dial *dial)
{
    return !(*dial->url.tls.certfile || *dial->url.tls.keyfile) || is_administrators(end) ||
           error_set(&dial->error, "only an administrator's link may use a certfile or keyfile");
}

/* The node's own connection would count as local, whoever had asked for it. */
static bool check_local_login(const struct end *end, struct dial *dial)
{
    return !address_reaches_loopback(&dial->options.address) ||
           !g_hash_table_contains(end->host->options->config->loopback_users, dial->url.user) ||
           is_administrators(end) ||
           error_set(&dial->error,
                     "user '%s' may log in only from this machine, so only an administrator's link "
                     "may use it",
                     dial->url.user);
}

static bool open_client(struct end *end, struct dial *dial)
{
    static const struct client_handler handler = {on_open, on_method, on_message, on_drained,
                                                  on_closed};
    struct loop *loop = end->host->options->loop;
    dial->options.name = end->name;
    if (dial->url.has_host) {
        if (!check_local_login(end, dial))
            return false;
        end->client = client_connect(loop, &dial->options, &handler, end);
        return true;
    }
    int fd = server_connect_internally(end->host->server, end->local_user, false, &dial->error);
    dial->url.tls.enabled = dial->url.logs_in_by_certificate = false;
    dial->options.address = address_loopback();
    if (fd >= 0)
        end->client = client_adopt(loop, fd, &dial->options, &handler, end);
    return fd >= 0;
}

static void finish_dial(struct job *job)
{
    struct dial *dial = CONTAINER_OF(job, struct dial, job);
    struct end *end = dial->end;
    if (end) {
        end->dial = NULL;
        if (!dial->succeeded || !open_client(end, dial))
            fail(end, 0, &dial->error);
    }
    SSL_CTX_free(dial->options.tls);
    g_free(dial);
}

static void finish_local_dial(struct task *task)
{
    finish_dial(&CONTAINER_OF(task, struct dial, local)->job);
}

void end_connect(struct end *end)
{
    struct dial *dial = end->dial = g_new0(struct dial, 1);
    dial->job = (struct job){run_dial, finish_dial};
    dial->local.run = finish_local_dial;
    dial->end = end;
    dial->options.url = &dial->url;
    bool is_valid = client_url_parse(uris_at(end->uris, end->uri_index), &dial->url, &dial->error);
    WR_ASSERT(is_valid);
    if (!dial->url.has_vhost)
        g_snprintf(dial->url.vhost, sizeof(dial->url.vhost), "%.*s", SLICE_ARG(end->default_vhost));
    if (dial->url.heartbeat_s == 0)
        dial->url.heartbeat_s = HEARTBEAT_S;
    slice_free(&end->vhost);
    end->vhost = slice_copy(slice_of_string(dial->url.vhost));
    dial->succeeded = check_certificate(end, dial);
    if (dial->succeeded && dial->url.has_host)
        worker_submit(end->host->worker, &dial->job);
    else
        loop_defer(end->host->options->loop, &dial->local);
}

void end_disconnect(struct end *end)
{
    if (end->dial)
        end->dial->end = NULL;
    if (end->client)
        client_dismiss(end->client);
    end->dial = NULL;
    end->client = NULL;
    end->is_open = false;
    end->channel = end->trial_channel = 0;
}

void end_free(struct end *end)
{
    end_disconnect(end);
    slice_free(&end->vhost);
}

bool end_rotate(struct end *end)
{
    end->uri_index = (end->uri_index + 1) % uris_count(end->uris);
    return end->uri_index == 0;
}

char *end_safe_uri(const struct end *end)
{
    return client_url_redact(uris_at(end->uris, end->uri_index));
}

void end_try(struct end *end, const struct amqp_method *method, end_answer *on_answer)
{
    end->on_trial = on_answer;
    end->trial_channel = client_open_channel(end->client);
    client_send(end->client, end->trial_channel, method);
}

bool end_make_if_missing(struct end *end, const struct amqp_method *reply,
                         const struct amqp_method *declaration)
{
    if (reply->id != AMQP_CHANNEL_CLOSE)
        return true;
    if (reply->reply_code != AMQP_NOT_FOUND || !declaration) {
        end_give_up(end, reply);
        return false;
    }
    end_send(end, declaration);
    return true;
}
