/* home.c: one queue on this node: what its placement is, and the roles that follow from that. */
#include "broker/replica/internal.h"

#include "broker/replica/proxy.h"

enum {
    SWAP_RETRY_MS = 100
};

static void count_replicas(struct home *home, int sign)
{
    const struct placement *placement = &home->placement;
    for (size_t i = 0; i < placement->count; i++) {
        struct peer *peer = replication_peer(home->replication, placement->members[i]);
        peer->replica_count += (size_t)sign;
        peer->leader_count += (size_t)(peer->id == placement->leader ? sign : 0);
    }
}

void home_learn(struct home *home, const struct placement *placement)
{
    if (!placement_is_newer(placement, &home->placement))
        return;
    if (placement->epoch != home->placement.epoch) {
        home->source.token = 0;
        home->leader_missed_ms = 0;
    }
    count_replicas(home, -1);
    home->placement = *placement;
    count_replicas(home, 1);
    home->next_swap_ms = 0;
    if (home->leader && home->leader->epoch != placement->epoch)
        leader_step_down(home, false);
    else if (home->leader)
        leader_follow_placement(home->leader);
}

/* Returns the register's revision. */
static uint64_t read_register(const struct home *home, struct placement *placement)
{
    struct fabric *fabric = home->replication->options.fabric;
    uint64_t revision;
    struct slice value = fabric->read(fabric, home->id, &revision);
    if (!placement_decode(value.len > 0 ? value : home->destination->home, placement))
        *placement = (struct placement){0}; /* nobody leads it until an operator forces that */
    return revision;
}

static void catch_up(struct home *home)
{
    struct placement placement;
    read_register(home, &placement);
    home_learn(home, &placement);
}

bool home_swap(struct home *home, struct placement *next)
{
    struct placement stored;
    uint64_t revision = read_register(home, &stored);
    uint64_t now_ms = replication_now_ms(home->replication);
    if (now_ms < home->next_swap_ms)
        home_review_by(home, home->next_swap_ms);
    if (home->is_swapping || now_ms < home->next_swap_ms ||
        !placement_equal(&stored, &home->placement))
        return false;

    struct fabric *fabric = home->replication->options.fabric;
    struct buffer value = {0};
    next->version = home->placement.version + 1;
    placement_encode(&value, next);
    home->is_swapping = true;
    home->next_swap_ms = now_ms + SWAP_RETRY_MS;
    fabric->swap(fabric, home->id, revision, buffer_slice(&value));
    buffer_free(&value);
    return true;
}

void home_on_swap_ended(struct home *home)
{
    home->is_swapping = false;
    home_review_soon(home);
}

void home_open_replica(struct home *home)
{
    if (home->group)
        return;
    home->observer = leader_observer;
    home->group = group_new(home->replication->store, home->id, &home->observer);
    mirror_start_again(home);
}

static bool is_kept_elsewhere(const struct home *home)
{
    const struct placement *placement = &home->placement;
    for (size_t i = 0; i < placement->count; i++) {
        if (placement->states[i] == REPLICA_IN_SYNC &&
            replication_peer(home->replication, placement->members[i])->is_member)
            return true;
    }
    return false;
}

static bool is_led_by_this_boot(const struct home *home)
{
    const struct fabric *fabric = home->replication->options.fabric;
    return home->placement.leader == fabric->self && home->placement.boot == fabric->boot;
}

static void review_replica(struct home *home)
{
    if (home->leader && home->leader->is_spoilt)
        leader_step_down(home, false);
    if (!placement_has(&home->placement, home->replication->self)) {
        if (home->group && is_kept_elsewhere(home)) {
            group_free(g_steal_pointer(&home->group), true);
            home->source.token = 0;
        }
        return;
    }
    home_open_replica(home);
    if (!home->leader && is_led_by_this_boot(home) && home->placement.epoch > home->led_epoch)
        leader_start(home);
    if (home->leader)
        leader_review(home->leader);
    else
        election_consider(home);
}

static bool is_first_linked(const struct replication *replication)
{
    const struct peers *peers = &replication->peers;
    for (guint i = 0; peers_at(peers, i)->id != replication->self; i++) {
        if (peers_at(peers, i)->is_linked)
            return false;
    }
    return true;
}

/* May end the home. */
static void doom(struct home *home)
{
    home->is_doomed = true;
    catalog_submit_deletion(home->replication->options.catalog, home->destination);
}

/* A transient queue ends with its node. One survivor is enough to delete it. */
static void review_transient(struct home *home, const struct peer *owner)
{
    struct replication *replication = home->replication;
    bool has_died = owner->is_gone || owner->id == replication->self ||
                    (owner->boot && owner->boot != home->placement.boot);
    if (!home->local && !home->is_doomed && has_died && is_first_linked(replication) &&
        replication_holds_lease(replication))
        doom(home);
}

void home_review(struct home *home)
{
    struct replication *replication = home->replication;
    catch_up(home);
    bool is_replicated = destination_is_replicated(home->destination);
    if (is_replicated)
        review_replica(home);
    gates_review(home);
    if (home->leader) /* after the gates, whose held requests may renew the queue */
        disuse_review(home->leader);

    const struct peer *leader = replication_peer(replication, home->placement.leader);
    if (home->proxy)
        proxy_aim(home->proxy, leader->is_linked ? leader->id : 0,
                  home->placement.count <= 1 && replication_misses(replication, leader));
    if (!is_replicated)
        review_transient(home, leader);
    else if (home->leader && !home->is_doomed && disuse_is_due(home->leader))
        doom(home);
}

static void on_review(struct task *task)
{
    home_review(CONTAINER_OF(task, struct home, review));
}

static void on_timer(struct task *task)
{
    home_review_soon(CONTAINER_OF(task, struct home, timer.task));
}

void home_review_soon(struct home *home)
{
    task_cancel(&home->review);
    loop_defer(home->replication->loop, &home->review);
}

void home_review_by(struct home *home, uint64_t due_ms)
{
    timer_set_by(home->replication->timetable, &home->timer, due_ms);
}

void home_lose_link(struct home *home, uint64_t member)
{
    struct follower *follower = home->leader ? leader_find_follower(home->leader, member) : NULL;
    if (follower)
        follower_reset(follower);
    if (home->leader)
        disuse_call_off(home->leader);
    if (home->source.member == member)
        home->source.token = 0;
    if (home->proxy)
        proxy_lose_link(home->proxy, member);
}

struct home *home_open(struct replication *replication, struct destination *destination)
{
    struct home *home = g_new(struct home, 1);
    *home = (struct home){.replication = replication,
                          .destination = destination,
                          .id = destination->definition.id,
                          .review.run = on_review,
                          .timer.task.run = on_timer};
    catch_up(home);
    struct peer *leader = replication_peer(replication, home->placement.leader);
    leader->chosen_count -= leader->chosen_count > 0;

    bool is_replicated = destination_is_replicated(destination);
    if (!is_replicated && is_led_by_this_boot(home)) {
        home->local = dispatch_start_here(replication->dispatch, destination, NULL);
        destination->handle = home->local;
        return home;
    }
    home->proxy = proxy_new(replication, home, (struct slice){0});
    destination->handle = proxy_handle(home->proxy);
    if (is_replicated && placement_has(&home->placement, replication->self))
        home_open_replica(home);
    return home;
}

void home_close(struct home *home, bool is_deleted)
{
    if (home->leader)
        leader_step_down(home, is_deleted);
    else if (home->local)
        dispatch_stop_here(home->replication->dispatch, home->destination, is_deleted);
    home->local = NULL;
    gates_close(home, is_deleted);
    if (home->group)
        group_free(home->group, is_deleted);
    if (is_deleted)
        group_forget_owner(home->replication->store, home->id);
    if (home->proxy)
        proxy_end(home->proxy, is_deleted);
    count_replicas(home, -1);
    task_cancel(&home->review);
    timer_cancel(&home->timer);
    buffer_free(&home->marks);
    g_free(home);
}
