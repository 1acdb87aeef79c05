#include "lbagent/agent_check.h"

#include "lib/base/macros.h"
#include "lib/net/listener.h"
#include "lib/net/stream.h"

static const ev_tstamp PATIENCE_S = 0.1;

struct agent_check {
    struct loop *loop;
    struct listener *listener;
    struct health *health;
};

struct checker {
    struct loop *loop;
    struct health *health;
    struct stream *stream;
    ev_timer patience;
};

static void write_verdict(struct buffer *out, const struct health *health, bool is_even)
{
    /* HAProxy keeps health, administrative state and weight apart, and each sticks until it is
     * named again. Without the space before the '#' it would ignore the last word. */
    static const char *const words[] = {
        [HEALTH_UP] = "up ready", [HEALTH_DRAINING] = "up drain", [HEALTH_DOWN] = "down ready"};
    unsigned percent = is_even ? 100 : MAX(health_percent(health), MIN_WEIGHT_PERCENT);
    g_autofree char *line =
        g_strdup_printf("%s %u%% #%s\n", words[health->state], percent, health->reason);
    buffer_append(out, slice_of_string(line));
}

static void free_checker(struct checker *checker)
{
    ev_timer_stop(checker->loop->ev, &checker->patience);
    g_free(checker);
}

static void answer(struct checker *checker, bool is_even)
{
    /* Silence changes nothing in HAProxy, so restarting the agent drops none of the clients. */
    if (checker->health->state != HEALTH_UNKNOWN)
        write_verdict(&stream_output(checker->stream)->bytes, checker->health, is_even);
    stream_finish(checker->stream);
    free_checker(checker);
}

static size_t on_input(void *context, struct slice input)
{
    struct checker *checker = context;
    checkers_note(&checker->health->checkers, stream_peer(checker->stream));
    const struct slice even = SLICE("even");
    if (input.len < even.len && slice_starts_with(even, input))
        return 0;
    answer(checker, slice_starts_with(input, even));
    return input.len;
}

static void on_silence(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    answer(CONTAINER_OF(timer, struct checker, patience), false);
}

static void on_closed(void *checker, const struct error *error G_GNUC_UNUSED)
{
    free_checker(checker);
}

static void on_accept(void *context, int fd, const union address *peer)
{
    static const struct stream_handler handler = {.on_input = on_input, .on_closed = on_closed};

    const struct agent_check *check = context;
    struct checker *checker = g_new(struct checker, 1);
    *checker = (struct checker){.loop = check->loop,
                                .health = check->health,
                                .stream = stream_adopt(check->loop, fd, peer, &handler, checker)};
    ev_timer_init(&checker->patience, on_silence, PATIENCE_S, 0);
    ev_timer_start(check->loop->ev, &checker->patience);
}

struct agent_check *agent_check_open(struct loop *loop, const union address *address,
                                     struct health *health, struct error *error)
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
