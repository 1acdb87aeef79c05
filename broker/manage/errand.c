#include "broker/manage/errand.h"

/* A full disk, for one, holds a confirm back for as long as it lasts. */
static const ev_tstamp TIMEOUT_S = 60;

static struct ev_loop *ev_of(const struct errand *errand)
{
    return errand->call->manage->host.loop->ev;
}

static void hang_up(struct errand *errand)
{
    ev_timer_stop(ev_of(errand), &errand->deadline);
    g_clear_pointer(&errand->client, client_abort);
}

static void release(void *errand)
{
    hang_up(errand);
    g_free(errand);
}

void errand_renew(struct errand *errand)
{
    ev_timer_again(ev_of(errand), &errand->deadline);
}

void errand_finish(struct errand *errand)
{
    client_close(errand->client);
}

void errand_give_up(struct errand *errand, const struct amqp_refusal *refusal)
{
    errand->is_refused = true;
    errand->refusal = *refusal;
    errand_finish(errand);
}

static void on_open(void *context, struct client *client)
{
    struct errand *errand = context;
    errand->is_open = true;
    client_open_channel(client);
    errand->steps->begin(errand);
}

static void on_method(void *context, uint16_t channel, const struct amqp_method *method)
{
    struct errand *errand = context;
    if (method->id == AMQP_CHANNEL_CLOSE) {
        struct amqp_refusal refusal = {.code = method->reply_code};
        g_snprintf(refusal.text, sizeof(refusal.text), "%.*s", SLICE_ARG(method->reply_text));
        errand_give_up(errand, &refusal);
    } else if (channel == ERRAND_CHANNEL) {
        errand->steps->on_method(errand, method);
    }
}

static void on_message(void *context, uint16_t channel G_GNUC_UNUSED,
                       const struct client_message *message)
{
    struct errand *errand = context;
    errand->steps->on_message(errand, message);
}

static void on_closed(void *context, uint16_t reply_code, const struct error *error)
{
    struct errand *errand = context;
    struct call *call = errand->call;
    errand->client = NULL;
    hang_up(errand);
    if (errand->is_refused)
        (errand->steps->refuse ? errand->steps->refuse : call_refuse)(call, &errand->refusal);
    else if (reply_code && !errand->is_open)
        call_fail(call, MHD_HTTP_UNAUTHORIZED, "Access refused.");
    else if (error)
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", error->text);
    else if (errand->steps->answer)
        errand->steps->answer(errand);
    else
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static void on_deadline(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct errand *errand = CONTAINER_OF(timer, struct errand, deadline);
    hang_up(errand);
    call_fail(errand->call, MHD_HTTP_SERVICE_UNAVAILABLE,
              "the broker did not finish within %g s; the request may still take effect",
              TIMEOUT_S);
}

void errand_start(struct call *call, const struct vhost *vhost, const struct errand_steps *steps,
                  void *state)
{
    static const struct client_handler handler = {.on_open = on_open,
                                                  .on_method = on_method,
                                                  .on_message = on_message,
                                                  .on_closed = on_closed};

    int fd = server_connect_internally(call->manage->app.server, call->caller.name,
                                       steps->returns_unseen, &call->error);
    if (fd < 0) {
        call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", call->error.text);
        return;
    }
    struct client_url url = {0};
    g_snprintf(url.vhost, sizeof(url.vhost), "%.*s", SLICE_ARG(vhost->name));

    struct errand *errand = call_keep(call, g_new(struct errand, 1), release);
    *errand = (struct errand){.call = call, .state = state, .steps = steps};
    errand->client = client_adopt(call->manage->host.loop, fd,
                                  &(struct client_options){.url = &url, .timeout_s = TIMEOUT_S},
                                  &handler, errand);
    ev_timer_init(&errand->deadline, on_deadline, 0, TIMEOUT_S);
    errand_renew(errand);
}
