/* proxy.h: the handle of a queue that may be led anywhere. It lasts through failovers: it keeps
 * each publish until it is resolved, and on reaching a new leader sends those again and subscribes
 * its consumers again. Deliveries from an earlier leader have gone back to the queue, so settling
 * them does nothing, and a sync that had to be sent again is refused. */
#pragma once

#include "broker/replica/internal.h"

enum publish_flag {
    PUBLISH_IS_FORWARDED = 1,
    PUBLISH_IS_DUE = 2,
    PUBLISH_IS_RESENT = 4
};

enum attachment {
    PROXY_DETACHED,
    PROXY_ATTACHING,
    PROXY_ATTACHED
};

TAILQ_HEAD(feed_list, feed);

struct proxy {
    struct queue_handle handle;
    struct replication *replication; /* NULL once it has ended */
    struct home *home;               /* or else `address` is that of a reply queue */
    struct slice address;

    enum attachment attachment;
    uint64_t member, token, epoch;
    bool is_down;
    bool is_deleted; /* its leader may tell before this node's catalog does */

    struct buffer unresolved;
    uint64_t first_number;
    size_t unresolved_bytes;
    struct task_list room_waiters;

    struct feed_list unsent, sent;          /* requests and consumers */
    TAILQ_HEAD(, queue_consumer) consumers; /* once their requests have been answered */
    struct timer patience;
    uint64_t head_start_end_ms;

    struct {
        enum settlement settlement;
        uint64_t first_tag, count;
    } settled; /* a run that has yet to be sent */
    struct task send_settled;
};

/* Copies the address. The caller holds one reference to its handle, which proxy_end() drops. */
struct proxy *proxy_new(struct replication *replication, struct home *home, struct slice address);

static inline struct queue_handle *proxy_handle(struct proxy *proxy)
{
    return &proxy->handle;
}

/* Where the leader is; 0 to wait for one. While it is down, nothing waits. */
void proxy_aim(struct proxy *proxy, uint64_t member, bool is_down);
void proxy_lose_link(struct proxy *proxy, uint64_t member);

/* What still waits is confirmed if the queue was deleted, and otherwise refused. */
void proxy_end(struct proxy *proxy, bool is_deleted);

bool proxy_take_frame(struct replication *replication, uint64_t member, enum frame_type type,
                      uint64_t token, struct reader *reader);

/* For feed.c. A frame goes after the settlements so far. */
void proxy_attach(struct proxy *proxy);
struct frame proxy_frame(struct proxy *proxy, enum frame_type type);
void proxy_settle_tag(struct proxy *proxy, uint64_t tag, enum settlement settlement);
uint64_t proxy_next_number(const struct proxy *proxy);

/* feed.c: the proxy's requests and consumers */
void feeds_take_request(struct queue_handle *handle, struct queue_request *request);
void feeds_withdraw(struct queue_handle *handle, struct queue_request *request);
void feeds_resume(struct queue_handle *handle, struct queue_consumer *consumer);
void feeds_cancel(struct queue_handle *handle, struct queue_consumer *consumer);
void feeds_send_due(struct proxy *proxy);
void feeds_detach(struct proxy *proxy);
/* True if it has a consumer, or a request that could not reach the leader when it was made. */
bool feeds_use_queue(const struct proxy *proxy);
void feeds_note_failover(struct proxy *proxy);
void feeds_note_outage(struct proxy *proxy);
void feeds_end(struct proxy *proxy, enum request_status status);
void feeds_lose_patience(struct task *task);
bool feeds_take_frame(struct proxy *proxy, enum frame_type type, struct reader *reader);
