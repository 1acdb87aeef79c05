/* peers.h: replication's view of the members, and the frames that it sends them. This node is a
 * peer too, whose frames come back later in the turn, so that nothing above depends on where a
 * queue is led.
 *
 * Numbers are big-endian, `bytes` have a u32 length, and a token names one attachment or one
 * stream of records, so that frames from an earlier one are ignored. */
#pragma once

#include "broker/message/message.h"
#include "broker/replica/fabric.h"
#include "lib/base/loop.h"

enum frame_type {
    /* Between a leader and a mirror. Each begins with the queue's id. */
    FRAME_READY = FRAME_FIRST_OF_REPLICATION, /* the mirror asks to be greeted again */
    FRAME_HELLO,                              /* token, placement */
    FRAME_SUMMARY, /* token, u8 damaged, u8 doubts its tail, marks, then for each lane: see mirror.c
                    */
    FRAME_BATCH,   /* token, batch, u8 enum batch_flag, marks, operations */
    FRAME_SYNCED,  /* token, batch */

    /* Between a leader and any node, likewise. */
    FRAME_COMMAND,   /* u8 enum command, member */
    FRAME_ROLL_CALL, /* token */
    FRAME_PRESENT,   /* token, u8 it uses the queue */

    /* From a proxy to a gate. Each begins with the token. */
    FRAME_ATTACH,  /* boot, first number, queue id; for id 0, short strings: vhost, reply address */
    FRAME_DETACH,  /* the newest epoch that it knows */
    FRAME_PUBLISH, /* u8 enum publish_flag, message; the numbers count up */
    FRAME_SYNC,    /* takes a number too */
    FRAME_REQUEST, /* feed, u8 kind, u8 exclusive or a count's conditions, u8 no_ack, priority */
    FRAME_CREDIT,  /* feed, and how many deliveries and bytes it may have had in all */
    FRAME_RECALL,  /* feed: it may have no more */
    FRAME_CANCEL,  /* feed */
    FRAME_RETURNED, /* it has settled all that it ever will for a FRAME_CANCELLED */
    FRAME_SETTLE,   /* u8 settlement, first tag, count */

    /* From a gate to a proxy. Each begins with the token. */
    FRAME_ATTACHED,  /* epoch; 0 if there is no such reply address */
    FRAME_DETACHED,  /* u8 the queue was deleted */
    FRAME_RESOLVED,  /* count, u8 accepted */
    FRAME_ANSWER,    /* feed, u8 status, messages, consumers */
    FRAME_RECALLED,  /* feed: no more deliveries are on their way */
    FRAME_CANCELLED, /* a single active consumer: no more of its deliveries are on their way */
    FRAME_ACTIVITY,  /* feed, u8 enum activity */
    FRAME_DELIVER,   /* feed, tag, u8 redelivered, remaining, message */
};

struct peer {
    uint64_t id, boot;
    char *name;
    bool is_member, is_linked, is_fit, is_behind, is_gone;
    bool was_linked; /* at some time since this node started */

    size_t leader_count, replica_count;
    size_t chosen_count; /* as the leader of queues that are still being declared */
    GHashTable *gates;   /* by token */
    size_t copies_in_flight;
    struct task_list copy_waiters;
};

/* Frames to this node itself, where a message is only its place among `messages`. */
struct own_frames {
    struct buffer bytes;
    struct buffer messages; /* of references */
};

struct peers {
    struct fabric *fabric;
    struct loop *loop;
    GPtrArray *all; /* in order of id; forgotten members stay */
    struct own_frames to_self, being_read;
    struct buffer discarded;
    struct task read_own; /* its owner sets `run`, which calls peers_read_own() */
};

void peers_init(struct peers *peers, struct fabric *fabric, struct loop *loop);
void peers_free(struct peers *peers);

/* Reads the fabric's members again, and returns true if anything has changed. */
bool peers_refresh(struct peers *peers);

/* Adds one that is not a member if the id is unknown. */
struct peer *peers_get(struct peers *peers, uint64_t id);

static inline struct peer *peers_at(const struct peers *peers, size_t index)
{
    return peers->all->pdata[index];
}

/* Append the rest of the payload to `out`, and end it before beginning another. Without a link it
 * goes nowhere. */
struct frame {
    struct buffer *out;
    size_t start;
};
struct frame frame_begin(struct peers *peers, uint64_t member, enum frame_type type,
                         uint64_t address);

void frame_add_message(struct peers *peers, struct frame frame, struct message *message);

/* Returns a reference, or NULL if the frame is malformed. One from this node itself is shared. */
struct message *frame_read_message(const struct peers *peers, uint64_t member,
                                   struct reader *reader);

typedef void own_frame_reader(struct peers *peers, uint8_t type, struct slice payload);
void peers_read_own(struct peers *peers, own_frame_reader *read);

static inline void frame_end(struct frame frame)
{
    size_t len = buffer_len(frame.out) - frame.start - sizeof(uint32_t);
    store_u32(buffer_at(frame.out, frame.start), (uint32_t)len);
}
