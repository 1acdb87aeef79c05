/* replication.c: takes what dispatch and the fabric tell, and passes it to the homes concerned. */
#include "broker/replica/internal.h"

#include "broker/replica/proxy.h"
#include "broker/replica/wishes.h"

#include <inttypes.h>

enum {
    REVIEWS_PER_TURN = 256,
    START_GRACE_MS = 2000, /* for links to come up */
    LEASE_CHECK_MS = 20,
    EPOCHS_PER_RESEED = 1000
};

static struct replication *replication_of(struct dispatch_homes *homes)
{
    return CONTAINER_OF(homes, struct replication, homes);
}

struct home *replication_find_home(const struct replication *replication, uint64_t id)
{
    return g_hash_table_lookup(replication->homes_by_id, &id);
}

static uint64_t grace_end_ms(const struct replication *replication)
{
    return replication->started_ms + START_GRACE_MS;
}

bool replication_misses(const struct replication *replication, const struct peer *peer)
{
    return !peer->is_linked && (peer->was_linked || !peer->is_member ||
                                replication_now_ms(replication) >= grace_end_ms(replication));
}

bool replication_holds_lease(struct replication *replication)
{
    struct fabric *fabric = replication->options.fabric;
    if (G_LIKELY(fabric->holds_lease(fabric)))
        return true;
    timer_set_by(replication->timetable, &replication->review_all,
                 replication_now_ms(replication) + LEASE_CHECK_MS);
    return false;
}

static void review_some(struct task *task)
{
    struct replication *replication = CONTAINER_OF(task, struct replication, review_some);
    struct task *review;
    for (size_t done = 0; (review = TAILQ_FIRST(&replication->to_review)); done++) {
        if (done == REVIEWS_PER_TURN) {
            loop_yield(replication->loop, task);
            return;
        }
        task_cancel(review);
        review->run(review);
    }
}

/* Queues that are in use go first, so that their swaps do. */
static void review_every_home(struct replication *replication)
{
    struct task_list idle = TAILQ_HEAD_INITIALIZER(idle);
    GHashTableIter homes;
    struct home *home;
    g_hash_table_iter_init(&homes, replication->homes_by_id);
    while (g_hash_table_iter_next(&homes, NULL, (gpointer *)&home)) {
        bool is_in_use = buffer_len(&home->marks) > 0 || !LIST_EMPTY(&home->gates);
        task_schedule(&home->review, is_in_use ? &replication->to_review : &idle);
    }
    task_list_move(&idle, &replication->to_review);
    loop_defer(replication->loop, &replication->review_some);
}

static void on_review_timer(struct task *task)
{
    struct replication *replication = CONTAINER_OF(task, struct replication, review_all.task);
    if (replication_now_ms(replication) < grace_end_ms(replication))
        timer_set_by(replication->timetable, &replication->review_all, grace_end_ms(replication));
    if (replication_holds_lease(replication))
        review_every_home(replication);
}

void replication_on_members(struct replication *replication)
{
    if (peers_refresh(&replication->peers) && !replication->is_stopped)
        review_every_home(replication);
}

void replication_on_link_lost(struct replication *replication, uint64_t member)
{
    if (replication->is_stopped)
        return;
    struct peer *peer = replication_peer(replication, member);
    peer->is_linked = false;
    gates_close_of(peer);
    replies_end_all(replication, member);

    GHashTableIter homes;
    gpointer home;
    g_hash_table_iter_init(&homes, replication->homes_by_id);
    while (g_hash_table_iter_next(&homes, NULL, &home))
        home_lose_link(home, member);
    review_every_home(replication);
}

void replication_on_placement(struct replication *replication, uint64_t queue)
{
    struct home *home = replication_find_home(replication, queue);
    if (home)
        home_review_soon(home);
}

void replication_on_swap_ended(struct replication *replication, uint64_t queue)
{
    struct home *home = replication_find_home(replication, queue);
    if (home)
        home_on_swap_ended(home);
}

static bool take_command(struct leader *leader, struct reader *reader)
{
    enum command command = read_u8(reader);
    uint64_t member = read_u64(reader);
    if (command == COMMAND_MOVE)
        leader->successor = member;
    else
        leader->sync_order = command == COMMAND_SYNC ? SYNC_STARTED : SYNC_CANCELLED;
    home_review_soon(leader->home);
    return reader_finished(reader);
}

/* Whatever is meant for a role that this node no longer has, or not yet, is ignored. */
static bool take_replica_frame(struct home *home, uint64_t member, enum frame_type type,
                               struct reader *reader)
{
    if (type == FRAME_HELLO)
        return mirror_take_hello(home, member, reader);
    if (type == FRAME_BATCH)
        return mirror_take_batch(home, member, reader);
    if (type == FRAME_COMMAND)
        return !home->leader || take_command(home->leader, reader);
    if (type == FRAME_PRESENT)
        return !home->leader || disuse_take_answer(home->leader, reader);
    struct follower *follower = home->leader ? leader_find_follower(home->leader, member) : NULL;
    return !follower || follower_take_frame(follower, type, reader);
}

bool replication_on_frame(struct replication *replication, uint64_t member, uint8_t type,
                          struct slice payload)
{
    struct reader reader = reader_of(payload);
    uint64_t address = read_u64(&reader);
    if (reader.failed || type < FRAME_READY || type > FRAME_DELIVER)
        return false;
    if (replication->is_stopped)
        return true;
    struct peer *peer = replication_peer(replication, member);
    if (G_UNLIKELY(!peer->is_linked))
        replication_on_members(replication);

    if (type >= FRAME_ATTACHED)
        return proxy_take_frame(replication, member, type, address, &reader);
    if (type >= FRAME_ATTACH)
        return gate_take_frame(replication, peer, type, address, &reader);
    if (type == FRAME_ROLL_CALL)
        return disuse_take_roll_call(replication, member, address, &reader);
    struct home *home = replication_find_home(replication, address);
    return !home || take_replica_frame(home, member, type, &reader);
}

static void read_own_frame(struct peers *peers, uint8_t type, struct slice payload)
{
    struct replication *replication = CONTAINER_OF(peers, struct replication, peers);
    bool is_valid = replication_on_frame(replication, replication->self, type, payload);
    WR_ASSERT(is_valid);
}

static void read_own_frames(struct task *task)
{
    peers_read_own(CONTAINER_OF(task, struct peers, read_own), read_own_frame);
}

static void begin(struct dispatch_homes *homes, struct dispatch *dispatch)
{
    replication_of(homes)->dispatch = dispatch;
}

static void open_home(struct dispatch_homes *homes, struct destination *destination)
{
    struct replication *replication = replication_of(homes);
    replication_on_members(replication); /* it may name a member that has only just come */
    struct home *home = home_open(replication, destination);
    g_hash_table_insert(replication->homes_by_id, &home->id, home);
    gates_adopt_strays(home);
    task_schedule(&home->review, &replication->to_review);
    loop_defer(replication->loop, &replication->review_some);
}

static bool claim(struct dispatch_homes *homes, struct spool *spool)
{
    struct home *home = replication_find_home(replication_of(homes), spool_get_key(spool).owner);
    if (!home || !destination_is_replicated(home->destination))
        return false;
    home_open_replica(home);
    group_adopt(home->group, spool);
    return true;
}

/* Damage to the journal may have hit any replica, even one that now seems empty. */
static void on_recovered(struct dispatch_homes *homes)
{
    struct replication *replication = replication_of(homes);
    GHashTableIter all;
    struct home *home;
    g_hash_table_iter_init(&all, replication->homes_by_id);
    while (g_hash_table_iter_next(&all, NULL, (gpointer *)&home)) {
        home->doubts_tail = !store_was_stopped_cleanly(replication->store);
        if (home->group && store_was_damaged(replication->store))
            group_set_damaged(home->group, true);
    }
    store_forget_damage(replication->store);
}

static void review_home(struct dispatch_homes *homes, struct destination *destination)
{
    home_review_soon(replication_find_home(replication_of(homes), destination->definition.id));
}

static void on_unused(struct dispatch_homes *homes, struct destination *destination)
{
    disuse_review(replication_find_home(replication_of(homes), destination->definition.id)->leader);
}

static bool may_route(struct dispatch_homes *homes)
{
    return replication_holds_lease(replication_of(homes));
}

static void remove_home(struct dispatch_homes *homes, struct destination *destination)
{
    struct replication *replication = replication_of(homes);
    struct home *home = replication_find_home(replication, destination->definition.id);
    g_hash_table_remove(replication->homes_by_id, &home->id);
    home_close(home, true);
}

static void stop(struct dispatch_homes *homes)
{
    struct replication *replication = replication_of(homes);
    /* So that what the last clients settled reaches its queues. */
    loop_finish_turn(replication->loop);
    replication->is_stopped = true;
    replies_end_all(replication, 0);
    GList *all = g_hash_table_get_values(replication->homes_by_id);
    g_hash_table_remove_all(replication->homes_by_id);
    for (const GList *item = all; item; item = item->next)
        home_close(item->data, false);
    g_list_free(all);
    for (guint i = 0; i < replication->peers.all->len; i++)
        gates_close_of(peers_at(&replication->peers, i));

    timer_cancel(&replication->review_all);
    timer_cancel(&replication->flush_unhurried);
    task_cancel(&replication->review_some);
    task_cancel(&replication->on_sync);
    task_cancel(&replication->on_room);
}

static struct queue_handle *find_reply(struct dispatch_homes *homes, const struct vhost *vhost,
                                       struct slice name)
{
    return replies_find(replication_of(homes), vhost, name);
}

static void on_sync(struct task *task)
{
    mirror_pay_syncs(CONTAINER_OF(task, struct replication, on_sync));
}

static void on_room(struct task *task)
{
    mirror_pay_syncs(CONTAINER_OF(task, struct replication, on_room));
}

void replication_flush(struct replication *replication)
{
    task_list_run(&replication->unhurried_flushes);
}

static void on_flush_timer(struct task *task)
{
    replication_flush(CONTAINER_OF(task, struct replication, flush_unhurried.task));
}

struct replication *replication_new(const struct replication_options *options)
{
    const struct queue_host *host = options->host;
    struct replication *replication = g_new(struct replication, 1);
    *replication = (struct replication){
        .homes = {begin, open_home, claim, on_recovered, review_home, on_unused, may_route,
                  remove_home, stop, replication->reply_prefix, find_reply},
        .options = *options,
        .loop = host->loop,
        .timetable = host->timetable,
        .store = host->store,
        .self = options->fabric->self,
        .homes_by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
        .proxies = g_hash_table_new(NULL, NULL),
        .feeds = g_hash_table_new(NULL, NULL),
        .reply_proxies = slice_table_new(NULL),
        .last_token = options->fabric->boot >> 1,
        .on_sync.run = on_sync,
        .on_room.run = on_room,
        .flush_unhurried.task.run = on_flush_timer,
        .review_some.run = review_some,
        .review_all.task.run = on_review_timer,
        .started_ms = timetable_now_ms(host->timetable)};
    TAILQ_INIT(&replication->to_review);
    TAILQ_INIT(&replication->unhurried_flushes);
    g_snprintf(replication->reply_prefix, sizeof(replication->reply_prefix), "%016" PRIx64 ".",
               replication->self);
    peers_init(&replication->peers, options->fabric, host->loop);
    replication->peers.read_own.run = read_own_frames;
    timer_set_by(host->timetable, &replication->review_all, grace_end_ms(replication));
    return replication;
}

struct dispatch_homes *replication_homes(struct replication *replication)
{
    return &replication->homes;
}

void replication_free(struct replication *replication)
{
    timer_cancel(&replication->review_all);
    peers_free(&replication->peers);
    g_hash_table_destroy(replication->homes_by_id);
    g_hash_table_destroy(replication->proxies);
    g_hash_table_destroy(replication->feeds);
    g_hash_table_destroy(replication->reply_proxies);
    buffer_free(&replication->owed_syncs);
    g_free(replication);
}

static struct placement first_placement(uint64_t leader, uint64_t boot)
{
    struct placement placement = {0};
    placement_set(&placement, leader, REPLICA_IN_SYNC);
    placement_pass_lead(&placement, leader, boot);
    return placement;
}

void replication_choose_home(struct replication *replication, const struct destination *destination,
                             struct buffer *home)
{
    struct peers *peers = &replication->peers;
    struct peer *leader =
        wishes_first_leader(peers, destination, replication->options.default_locator);
    leader->chosen_count++;
    uint64_t boot = leader->id == replication->self ? peers->fabric->boot : leader->boot;
    struct placement placement = first_placement(leader->id, boot);
    if (destination_is_replicated(destination)) {
        /* Nothing has been confirmed yet, so every replica begins in sync. */
        const struct placement wished = wishes_replicas(peers, destination, &placement);
        for (size_t i = 0; i < wished.count; i++)
            placement_set(&placement, wished.members[i], REPLICA_IN_SYNC);
    }
    placement_encode(home, &placement);
}

void replication_home_alone(uint64_t member, struct buffer *home)
{
    const struct placement placement = first_placement(member, 0);
    placement_encode(home, &placement);
}

void replication_advance_placement(struct slice placement, struct buffer *advanced)
{
    struct placement decoded;
    placement_decode(placement, &decoded);
    decoded.epoch += EPOCHS_PER_RESEED;
    placement_encode(advanced, &decoded);
}
