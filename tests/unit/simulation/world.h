/* world.h: a cluster in one thread. Each node has the real catalog, store, dispatch and
 * replication; its disk, clock, links, etcd and clients are simulated, and all follow from one
 * seed. This is the state that the simulation's files share. */
#pragma once

#include "../node_rig.h"
#include "broker/replica/internal.h"

enum {
    MOST_HOSTS = 5,
    MOST_MEMBERS = MOST_HOSTS + 1, /* one host may be wiped, and return as a stranger */
    PUBLISHERS_PER_HOST = 2,
    READERS_PER_HOST = 3,
    PRIORITIES = 3,
    MOST_LETTERS = 900 /* fewer than the window of deduplication */
};

/* The queues, and the exchange, that a schedule picks from. */
enum target {
    TARGET_PLAIN,
    TARGET_PAIR,
    TARGET_QUORUM,
    TARGET_PRIORITY,
    TARGET_DEDUPLICATING,
    TARGET_LIMITED,
    TARGET_SINGLE_ACTIVE,
    TARGET_REJECTING,
    TARGET_DELAYS,
    TARGET_DEAD, /* gets what TARGET_REJECTING rejects */
    TARGET_DUE,  /* gets what TARGET_DELAYS has held */
    TARGETS
};

enum climate {
    CLIMATE_CALM,
    CLIMATE_OUTAGES, /* one node at a time, and the others must serve before it returns */
    CLIMATE_UNREST,  /* any faults together, but every process lives */
    CLIMATE_STORM
};

struct stored_placement {
    uint64_t revision;
    struct placement placement;
};

/* One direction of a link, with the end that it leaves from. */
struct wire {
    enum {
        END_CLOSED,
        END_OPENING,
        END_OPEN
    } end;
    uint64_t member, boot; /* at the other end */
    struct buffer output, in_flight;
    uint64_t heard_ms; /* when a heartbeat last got through */
    uint64_t cut_until_ms, slow_until_ms;
    bool is_reset; /* its closing is on the way, behind what is in flight */
};

struct host {
    struct world *world;
    size_t index, member; /* a member's id is its number plus one */
    char name[8];
    struct rig *rig;
    struct timetable *timetable;
    struct catalog *catalog;
    struct dispatch *dispatch;
    struct replication *replication; /* NULL while it is down */
    uint64_t next_tick_ms, stopped_ms;
    unsigned policy;
    bool has_queues;

    struct fabric fabric;
    struct member_view views[MOST_HOSTS];
    uint64_t lease_end_ms, silence_ms;
    bool holds_lease;
    struct wire wires[MOST_HOSTS]; /* to each other host */

    struct stored_placement placements[TARGETS];
    size_t watched; /* how much of etcd's history it has seen */
    struct buffer value;

    struct publisher *publishers[PUBLISHERS_PER_HOST];
    struct reader_client *readers[READERS_PER_HOST];

    /* Faults. */
    uint64_t down_until_ms, frozen_until_ms, stalled_until_ms, full_until_ms, draining_until_ms;
    uint64_t cut_from_etcd_until_ms, watch_lags_until_ms;
    bool loses_power; /* when its disk has no operations left */
    struct {
        char path[96];
        uint64_t offset;
    } last_write;
};

/* What the checker knows of a message in one target. */
struct stay {
    unsigned disks; /* a bit for each member that has written it */
    unsigned deliveries;
    uint64_t first_epoch;
    bool was_fresh;   /* it has been delivered without the redelivered flag */
    bool is_released; /* a client has settled it, so replicas may forget it */
    bool was_drained;
};

struct letter_record {
    enum target target;
    size_t publisher, body_size;
    uint8_t priority;
    uint64_t due_ms;
    bool is_confirmed, is_refused, is_consumed, was_published_again;
    struct stay stays[2]; /* in its target, and where that passes it on to */
};

struct target_state {
    bool is_used; /* until it is deleted */
    bool is_deleted;
    uint64_t id;
    struct buffer record;
    struct stored_placement stored;
    bool may_lose;   /* every replica that was in sync has been damaged, wiped or deleted */
    bool may_repeat; /* a replica in sync has been catching up, during which it has no marks */
    bool has_readers, has_one_reader;
    size_t subscriptions;

    /* On each host, the latest that a later leader has outrun, as it stood then. */
    struct leadership {
        uint64_t epoch, last_batch;
    } leaderships[MOST_HOSTS];
    uint64_t committing_epoch;
};

struct tally {
    uint64_t confirms, deliveries, faults, epochs;
    uint64_t fingerprint; /* of all that clients saw, and when */
};

struct world {
    GRand *rand;
    uint64_t now_ms, began_ms;
    enum climate climate;
    bool is_publishing, is_healed, is_draining, is_traced;
    bool was_active; /* in this round */
    size_t largest_body;
    guint32 spared; /* a bit for each kind of fault that is left out */

    size_t host_count;
    struct host hosts[MOST_HOSTS];
    struct host *absentee; /* during an outage */
    size_t victim;         /* the id of the one member whose data has been harmed, or 0 */

    struct buffer queue_records;
    unsigned policy;
    struct target_state targets[TARGETS];

    struct buffer history, swaps;
    uint64_t etcd_flaky_until_ms;

    struct buffer letters; /* of struct letter_record, by id */
    size_t publisher_count;
    struct tally tally;

    /* For fuzzing: may change a frame's type and payload. No guarantee is checked then. */
    void (*tamper)(struct buffer *frame);
};

#define EACH_HOST(each, world)                                                                     \
    for (struct host * (each) = (world)->hosts; (each) < (world)->hosts + (world)->host_count;     \
         (each)++)

#define EACH_TARGET(each, world)                                                                   \
    for (enum target each = 0; (each) < TARGETS; (each)++)                                         \
        if ((world)->targets[each].is_used)

static inline size_t below(const struct world *world, size_t bound)
{
    return g_rand_int(world->rand) % bound;
}

static inline bool one_in(const struct world *world, size_t odds)
{
    return below(world, odds) == 0;
}

static inline struct host *any_host(struct world *world)
{
    return &world->hosts[below(world, world->host_count)];
}

static inline bool lasts(const struct world *world, uint64_t until_ms)
{
    return !world->is_healed && world->now_ms < until_ms;
}

static inline bool host_is_awake(const struct host *host)
{
    return host->replication && !lasts(host->world, host->frozen_until_ms);
}

static inline struct host *host_of_fabric(struct fabric *fabric)
{
    return CONTAINER_OF(fabric, struct host, fabric);
}

/* NULL until the host has heard of it. */
static inline struct home *host_home(const struct host *host, enum target target)
{
    return host->replication
               ? replication_find_home(host->replication, host->world->targets[target].id)
               : NULL;
}

/* world.c */
struct world *world_new(guint32 seed);
void world_free(struct world *world);
/* Gives most hosts a turn, and lets some time pass. */
void world_run_round(struct world *world);
/* NULL for a member that has been forgotten. */
struct host *world_find_host(struct world *world, uint64_t member_id);
void world_trace(const struct host *host, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* entropy.c: stands in for the kernel's randomness and clocks, in the code under test */
void entropy_reset(guint32 seed);

/* definitions.c */
extern const char *const target_names[TARGETS];
enum {
    POLICIES = 7 /* only the first lets every queue have its usual replicas */
};
void definitions_prepare(void);
void definitions_release(void);
/* Declares the targets that are used. Each host hears of them in its own time. */
void definitions_declare(struct host *declarer);
void definitions_open(struct host *host);
void definitions_follow(struct host *host);
enum target target_of_id(const struct world *world, uint64_t id);
enum target any_target(const struct world *world);

/* host.c */
enum ending {
    ENDING_STOP,
    ENDING_CRASH,
    ENDING_POWER_LOSS
};
void host_init(struct host *host, struct world *world, size_t index);
void host_free(struct host *host);
void host_start(struct host *host);
void host_end(struct host *host, enum ending ending);
void host_wipe(struct host *host);
void host_take_turn(struct host *host);

/* wires.c */
struct buffer *wires_output(struct fabric *fabric, uint64_t member);
void wires_receive(struct host *host);
void wires_send(struct host *host);
void wires_close(struct host *host, struct host *other);
void wires_end(struct host *host, enum ending ending);

/* views.c: what a host believes about the members */
const struct member_view *views_members(struct fabric *fabric, size_t *count);
bool views_holds_lease(struct fabric *fabric);
void views_refresh(struct host *host, bool hears_from_etcd);

/* registers.c: etcd */
struct slice registers_read(struct fabric *fabric, uint64_t queue, uint64_t *revision);
void registers_swap(struct fabric *fabric, uint64_t queue, uint64_t revision, struct slice value);
void registers_load(struct host *host);
/* False if it hears nothing from etcd for now. */
bool registers_watch(struct host *host);
void registers_answer(struct host *host);
void registers_land(struct world *world);

/* publishers.c */
void publishers_act(struct host *host);
void publishers_send_one(struct host *host, enum target target);
void publishers_end(struct host *host);
bool publishers_are_answered(const struct host *host);

/* readers.c */
void readers_act(struct host *host);
void readers_subscribe(struct host *host, enum target target);
void readers_end(struct host *host);

/* letters.c: messages, whose every byte follows from their record */
struct letter_record *letter_at(const struct world *world, size_t id);
size_t letter_count(const struct world *world);
size_t letter_new(struct world *world, enum target target, size_t publisher);
struct message *letter_to_message(const struct world *world, size_t id);
/* False unless it is exactly one that was published. */
bool letter_identify(const struct world *world, const struct message *message, size_t *id);
/* NULL if it has no business there. */
struct stay *letter_stay(struct letter_record *letter, enum target target);

/* checker.c */
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            checker_fail(__VA_ARGS__);                                                             \
    } while (0)
G_NORETURN void checker_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);

struct sighting {
    enum target target;
    size_t id;
    uint64_t epoch;
    bool redelivered;
    struct buffer *order; /* the checker's notes on this consumer */
};
void checker_on_write(struct host *host, struct slice batch);
void checker_on_placement(struct world *world, enum target target, const struct placement *next);
void checker_on_result(struct host *host, size_t id, bool accepted);
void checker_on_delivery(struct host *host, const struct sighting *sighting);
void checker_on_settlement(struct world *world, enum target target, size_t id,
                           enum settlement settlement);
void checker_on_harm(struct host *host);
void checker_conclude(struct world *world);

/* inspection.c */
void inspection_on_turn(struct host *host);
void inspection_on_batch(struct host *host, struct reader batch);
/* Each returns NULL, or what is not so yet. */
const char *inspection_why_unlinked(struct world *world);
const char *inspection_why_unserved(struct world *world);
const char *inspection_why_unrecovered(struct world *world);
const char *inspection_why_undrained(struct world *world);

/* faults.c */
void faults_inject(struct world *world);
/* The node cannot tell, so only replicas that it reaches on its return can make up for it. */
void faults_lose_tail_unseen(struct world *world);
void faults_begin_outage(struct world *world);
void faults_end_outage(struct world *world);

/* schedule.c */
struct tally schedule_run(guint32 seed);
/* A deletion if empty races with publishers and faults. True if it wins. */
bool schedule_run_deletion(guint32 seed);
