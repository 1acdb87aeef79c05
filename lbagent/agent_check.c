#include "lbagent/agent_check.h"

#include "lib/net/listener.h"
#include "lib/net/stream.h"

struct agent_check {
    struct loop *loop;
    struct listener *listener;
    const struct health *health;
};

static void write_verdict(struct buffer *out, const struct health *health)
{
    /* HAProxy keeps health, administrative state and weight apart, and each sticks until it is
     * named again. Without the space before the '#' it would ignore the last word. */
    g_autofree char *line = g_strdup_printf(
        "%s ready 100%% #%s\n", health->state == HEALTH_UP ? "up" : "down", health->reason);
    buffer_append(out, slice_of_string(line));
}

static void on_accept(void *context, int fd, const union address *peer)
{
    /* A finished stream calls nothing, discards its input and soon closes by itself. */
    static const struct stream_handler no_handler;

    struct agent_check *check = context;
    struct stream *stream = stream_adopt(check->loop, fd, peer, &no_handler, NULL);
    /* Silence changes nothing in HAProxy, so restarting the agent drops none of the clients. */
    if (check->health->state != HEALTH_UNKNOWN)
        write_verdict(&stream_output(stream)->bytes, check->health);
    stream_finish(stream);
}

struct agent_check *agent_check_open(struct loop *loop, const union address *address,
                                     const struct health *health, struct error *error)
{
    struct agent_check *check = g_new(struct agent_check, 1);
    *check = (struct agent_check){.loop = loop, .health = health};
    check->listener = listener_open(loop, address, on_accept, check, error);
    if (!check->listener) {
        g_free(check);
        return NULL;
    }
    return check;
}

void agent_check_close(struct agent_check *check)
{
    listener_close(check->listener);
    g_free(check);
}
