/* members.h: keeps this node's record in etcd, links to the running members, and draws the
 * conclusions of lease.h and partition.h. Runs on the loop. For broker/cluster only. */
#pragma once

#include "broker/cluster/lease.h"
#include "broker/cluster/ledger.h"
#include "broker/cluster/mesh.h"
#include "broker/cluster/partition.h"
#include "broker/node/config.h"

/* It borrows all of these. */
struct members_options {
    struct loop *loop;
    struct ledger *ledger;
    struct mesh *mesh;
    const struct config *config;
    uint64_t id, boot;
    bool is_disc, has_registered_before;

    /* Something may have changed in the roster or the standing. Never from inside a call here. */
    void (*on_change)(void *context);
    void *context;
};

enum members_phase {
    MEMBERS_REGISTERING,
    MEMBERS_REGISTERED,
    MEMBERS_LEAVING,
    MEMBERS_EXPELLED, /* `note` says why */
};

/* Others read this; only the owner of `clients` writes to it. */
struct members {
    struct members_options options;
    struct roster roster;
    uint64_t roster_edition; /* grows with each record, before on_change() tells of it */
    enum members_phase phase;
    struct error note; /* while registering, what it waits for */
    uint32_t clients;

    bool holds_lease, has_lost, is_draining, has_memory_alarm, has_disk_alarm;
    const char *reason_to_pause;
    unsigned restarts; /* how often autoheal has asked for the sessions to be closed */

    struct lease lease;
    uint64_t lease_end_ms;
    uint64_t roster_revision; /* of the last start, stop or giving up */
    uint64_t return_revision; /* at which this node's record last began to say that it runs */
    uint64_t etcd_ms, etcd_quiet_ms, leaseless_ms, unwritten_ms, losing_ms, doubting_ms,
        last_tick_ms;
    uint64_t seal, run;
    uint64_t doubted; /* the member whose name this node wants */
    unsigned swaps;   /* under way */
    bool is_loaded, owes_beat, has_held_lease;
    struct ledger_observer ledger_observer;
    struct mesh_observer mesh_observer;
    struct task review;
    ev_timer tick;
};

struct members *members_new(const struct members_options *options);

/* It registers only once it has been told this, which may be when the roster is loaded. */
void members_begin_run(struct members *members, uint64_t run);

/* After ledger_stop(). */
void members_free(struct members *members);

/* Ends the lease and the use of the mesh, and begins to record that this node has stopped. */
void members_leave(struct members *members);
bool members_has_left(struct members *members);

/* Both are told to the others at once. */
void members_set_alarms(struct members *members, bool memory, bool disk);
void members_set_draining(struct members *members, bool is_draining);

/* By the clock, so it is right even just after the process was frozen. */
bool members_holds_lease(const struct members *members);

/* Brings holds_lease up to date, calling on_change() if it has run out. */
void members_check_lease(struct members *members);

bool members_is_fit(const struct members *members, const struct member *member);
bool members_is_behind(const struct members *members, const struct member *member);

/* Between the files of this module. */

#define MEMBERS_FORGOTTEN                                                                          \
    "the cluster has forgotten this node; to join again, start it with an empty data directory, "  \
    "or reset it"

struct member *members_self(struct members *members);
struct member_record members_own_record(struct members *members);

/* With NULL, it deletes the record. */
void members_write(struct members *members, uint64_t id, uint64_t revision,
                   const struct member_record *record);
void members_register(struct members *members);
void members_expel(struct members *members, const char *format, ...) G_GNUC_PRINTF(2, 3);
void members_send_beats(struct members *members);
mesh_frame_handler members_on_beat;
