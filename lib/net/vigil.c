#include "lib/net/vigil.h"

#include "lib/base/macros.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    TICK_MS = 1000,
    SILENCE_MS = 8000,
    KEEPALIVE_IDLE_S = 4,
    KEEPALIVE_PROBES = SILENCE_MS / 1000 - KEEPALIVE_IDLE_S, /* a second apart */
};

struct vigil {
    struct loop *loop;
    ev_timer tick;
    void (*on_vanished)(void *context);
    void *context;
    int fd;
    uint32_t segments_heard, silent_ms;
    bool peer_sends_keepalives;
};

static bool has_unread_input(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) != 0 || count > 0;
}

static bool has_vanished(struct vigil *vigil, const struct tcp_info *info)
{
    uint32_t quiet_ms = MIN(info->tcpi_last_ack_recv, info->tcpi_last_data_recv);
    bool was_heard = info->tcpi_segs_in != vigil->segments_heard;
    vigil->segments_heard = info->tcpi_segs_in;
    vigil->silent_ms = was_heard ? 0 : vigil->silent_ms + TICK_MS;
    if (info->tcpi_unacked > 0 && info->tcpi_snd_wnd > 0)
        return quiet_ms >= SILENCE_MS;

    /* The peer does not read, and the kernel asks after it less and less often. Its keepalives,
     * which count as neither data nor acknowledgements, go on unless we do not read either. */
    vigil->peer_sends_keepalives |= was_heard && quiet_ms > 2 * TICK_MS;
    return vigil->silent_ms >= SILENCE_MS &&
           (info->tcpi_probes > 1 ||
            (vigil->peer_sends_keepalives && !has_unread_input(vigil->fd)));
}

static void on_tick(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct vigil *vigil = CONTAINER_OF(timer, struct vigil, tick);
    ev_timer_again(ev, timer); /* or libev would make up for lost time with a burst of ticks */
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);
    getsockopt(vigil->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    if (info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0)
        ev_timer_stop(ev, timer);
    else if (has_vanished(vigil, &info))
        vigil->on_vanished(vigil->context);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

struct vigil *vigil_new(struct loop *loop, int fd, void (*on_vanished)(void *context),
                        void *context)
{
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);

    struct vigil *vigil = g_new(struct vigil, 1);
    *vigil = (struct vigil){.loop = loop, .on_vanished = on_vanished, .context = context, .fd = fd};
    ev_timer_init(&vigil->tick, on_tick, 0, TICK_MS / 1000.0);
    return vigil;
}

void vigil_free(struct vigil *vigil)
{
    ev_timer_stop(vigil->loop->ev, &vigil->tick);
    g_free(vigil);
}

void vigil_note_output(struct vigil *vigil)
{
    if (!ev_is_active(&vigil->tick))
        ev_timer_again(vigil->loop->ev, &vigil->tick);
}
