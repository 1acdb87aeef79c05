#include "broker/cluster/members.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
    TICK_MS = 100,
    ETCD_FRESH_MS = 1000,
    BEHIND_MS = 1000, /* without a lease, before others take over its queues */
    /* The records of a partition arrive one by one, and the first few may point to another. */
    LOSING_MS = 700
};

static void review_soon(struct members *members)
{
    loop_defer(members->options.loop, &members->review);
}

bool members_holds_lease(const struct members *members)
{
    return members->holds_lease && clock_coarse_ms() < members->lease_end_ms;
}

bool members_is_behind(const struct members *members, const struct member *member)
{
    return member->is_self ? !members->holds_lease && members->leaseless_ms >= BEHIND_MS
                           : member->sent_at_ms && member->is_behind;
}

bool members_is_fit(const struct members *members, const struct member *member)
{
    if (member->is_self)
        return !members->is_draining && !members->has_lost && !members->reason_to_pause &&
               !members_is_behind(members, member);
    if (member->sent_at_ms)
        return member->is_fit;
    return member_is_running(member) && !member->record.is_draining && !member->is_loser;
}

static void log_news(const struct member *member, const struct member_record *record)
{
    if (record->state == MEMBER_STOPPED)
        log_info("node %s has stopped", record->name);
    else if (record->state == MEMBER_GONE)
        log_warning("node %s is down: it answers neither the other nodes nor in etcd",
                    record->name);
    else
        log_info("node %s %s", record->name,
                 record->boot == member->record.boot ? "is back" : "has started");
}

static void note_new_state(struct members *members, struct member *member,
                           const struct member_record *record, uint64_t revision)
{
    members->roster_revision = MAX(members->roster_revision, revision);
    if (members->phase == MEMBERS_REGISTERED)
        log_news(member, record);
    if (member->is_self) {
        members->return_revision = revision;
        members->restarts += members->phase == MEMBERS_REGISTERED && record->state == MEMBER_GONE &&
                             partition_uses_autoheal(&members->options.config->cluster);
        return;
    }
    if (record->state == MEMBER_RUNNING)
        member->unlinked_ms = 0;
    if (members->phase == MEMBERS_LEAVING)
        return;
    if (record->state == MEMBER_STOPPED)
        mesh_remove_peer(members->options.mesh, member->id);
    else
        mesh_add_peer(members->options.mesh,
                      &(struct mesh_peer){member->id, record->boot, record->name, record->host,
                                          record->port});
}

static void forget(struct members *members, struct member *member)
{
    if (members->phase == MEMBERS_REGISTERED && member->is_self)
        members_expel(members, MEMBERS_FORGOTTEN);
    else if (members->phase == MEMBERS_REGISTERED)
        log_info("node %s is no longer a member", member->record.name);
    if (members->phase != MEMBERS_LEAVING)
        mesh_remove_peer(members->options.mesh, member->id);
    roster_remove(&members->roster, member);
}

static void take_record(void *context, const struct ledger_record *stored)
{
    struct members *members = context;
    uint64_t id = ledger_id_of_name(stored->name);
    struct member *member = roster_find(&members->roster, id);
    struct member_record record;
    members->roster_edition++;
    review_soon(members);
    if (!id || !member_record_parse(stored->value, &record)) {
        if (member && !stored->value.len)
            forget(members, member);
        return;
    }
    member = member ? member : roster_add(&members->roster, id);
    if (!member)
        return;
    member->is_self = id == members->options.id;
    member->is_linked |= member->is_self;
    if (record.boot != member->record.boot || record.state != member->record.state)
        note_new_state(members, member, &record, stored->revision);
    member->record = record;
    member->revision = stored->revision;
    member->unanswered_ms = 0;
    if (member->is_self && members->phase == MEMBERS_REGISTERED &&
        record.boot != members->options.boot)
        members_expel(members, "another node has started with a copy of this one's data directory");
}

static void on_record(struct ledger_observer *observer, const struct ledger_record *record,
                      struct slice previous_value G_GNUC_UNUSED)
{
    struct members *members = CONTAINER_OF(observer, struct members, ledger_observer);
    if (members->is_loaded)
        take_record(members, record);
}

static void on_progress(struct ledger_observer *observer)
{
    review_soon(CONTAINER_OF(observer, struct members, ledger_observer));
}

static void on_link(struct mesh_observer *observer, uint64_t id, bool is_up)
{
    struct members *members = CONTAINER_OF(observer, struct members, mesh_observer);
    struct member *member = roster_find(&members->roster, id);
    review_soon(members);
    if (!member)
        return;
    member->is_linked = is_up;
    member->unlinked_ms = member->sent_at_ms = 0;
    member->is_refused = member->has_memory_alarm = member->has_disk_alarm = false;
    members->owes_beat |= is_up;
    members->options.on_change(members->options.context);
}

static bool is_same_record(const struct member_record *a, const struct member_record *b)
{
    struct buffer forms[2] = {{0}};
    member_record_append(&forms[0], a);
    member_record_append(&forms[1], b);
    bool is_same = slice_equal(buffer_slice(&forms[0]), buffer_slice(&forms[1]));
    buffer_free(&forms[0]);
    buffer_free(&forms[1]);
    return is_same;
}

static void write_records(struct members *members, const struct member *self)
{
    struct member_record record = members_own_record(members);
    bool is_in_question = record.lost_count > 0;
    ROSTER_EACH (member, &members->roster) {
        is_in_question |= member_has_lost(member, self);
        if (members->phase == MEMBERS_REGISTERED &&
            partition_should_give_up(&members->roster, self, member)) {
            struct member_record gone = member->record;
            gone.state = MEMBER_GONE;
            members_write(members, member->id, member->revision, &gone);
        }
    }
    if (!is_same_record(&record, &self->record) ||
        (is_in_question && members->unwritten_ms >= PARTITION_PULSE_MS)) {
        members->unwritten_ms = 0;
        members_write(members, self->id, self->revision, &record);
    }
}

static void set_lease(struct members *members, bool holds_lease)
{
    if (holds_lease && !members->holds_lease && members->has_held_lease)
        log_info("this node is up to date with the cluster again");
    if (!holds_lease && members->holds_lease)
        log_warning("holding publishers and deliveries: neither etcd nor a majority of the members "
                    "confirms that this node is up to date");
    members->holds_lease = holds_lease;
    members->has_held_lease |= holds_lease;
}

void members_check_lease(struct members *members)
{
    if (!members->holds_lease || members_holds_lease(members))
        return;
    set_lease(members, false);
    members->options.on_change(members->options.context);
}

static void review_lease(struct members *members, const struct member *self)
{
    struct ledger *ledger = members->options.ledger;
    struct lease *lease = &members->lease;
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t applied = ledger_applied(ledger);
    uint64_t change =
        MAX(ledger_definitions_revision(ledger), MIN(members->roster_revision, applied));
    members->owes_beat |= change > lease->newest_noted;
    lease_note_applied(lease, applied, change, now_ms);
    lease_settle(lease, &members->roster, now_ms);
    ledger_settle(ledger, lease->settled);

    bool may_route = member_is_running(self) && applied >= members->return_revision;
    members->lease_end_ms = may_route ? lease_end_ms(&members->roster, members->etcd_ms) : 0;
    set_lease(members, now_ms < members->lease_end_ms);
}

static void log_partitions(struct members *members, const struct member *self)
{
    ROSTER_EACH (member, &members->roster) {
        bool is_parted = !member->is_linked && partition_is_between(self, member);
        if (is_parted && !member->is_logged_as_parted)
            log_warning("network partition: node %s runs and reaches etcd, but has no link to this "
                        "node",
                        member->record.name);
        else if (member->is_linked && member->is_logged_as_parted)
            log_info("the network partition from node %s has healed", member->record.name);
        member->is_logged_as_parted = is_parted;
    }
}

static void review_partitions(struct members *members, const struct member *self)
{
    const struct cluster_config *config = &members->options.config->cluster;
    partition_choose_losers(&members->roster);
    log_partitions(members, self);
    if (!partition_has_lost(&members->roster, self))
        members->losing_ms = 0;
    bool has_lost = members->losing_ms >= LOSING_MS;
    if (has_lost && !members->has_lost) {
        log_warning("this node is the loser of a network partition, and not ready until its links "
                    "return");
        members->restarts += partition_uses_autoheal(config);
    }

    const char *reason = partition_reason_to_pause(&members->roster, self, config, has_lost,
                                                   members->etcd_quiet_ms < PARTITION_ETCD_LOST_MS);
    if (!reason && !members->holds_lease)
        reason = members->reason_to_pause; /* it resumes when it can serve */
    if (reason && !members->reason_to_pause)
        log_warning("pausing because of a network partition (%s): %s",
                    partition_mode_names[config->partition_mode], reason);
    else if (!reason && members->reason_to_pause)
        log_info("resuming: this node has rejoined the cluster");
    members->has_lost = has_lost;
    members->reason_to_pause = reason;
}

static void review(struct task *task)
{
    struct members *members = CONTAINER_OF(task, struct members, review);
    struct ledger *ledger = members->options.ledger;
    bool is_up = ledger_state(ledger) == LEDGER_UP;
    if (is_up && !members->is_loaded) {
        members->is_loaded = true;
        ledger_each(ledger, LEDGER_MEMBERS, take_record, members);
    }
    uint64_t etcd_ms = ledger_current_as_of_ns(ledger) / 1000000;
    if (etcd_ms != members->etcd_ms)
        members->etcd_quiet_ms = 0;
    members->etcd_ms = etcd_ms;

    bool may_write = is_up && members->swaps == 0;
    if (members->phase == MEMBERS_REGISTERING && ledger_state(ledger) == LEDGER_REFUSED)
        members_expel(members, "%s", ledger_reason(ledger));
    if (members->phase == MEMBERS_REGISTERING && may_write && members->run > 0)
        members_register(members);
    const struct member *self = members_self(members);
    if (members->phase == MEMBERS_REGISTERED) {
        review_lease(members, self);
        review_partitions(members, self);
        if (may_write)
            write_records(members, self);
        if (members->owes_beat)
            members_send_beats(members);
        members->owes_beat = false;
    } else if (members->phase == MEMBERS_LEAVING && may_write && !members_has_left(members)) {
        write_records(members, self);
    }
    members->options.on_change(members->options.context);
}

static void pass_time(struct members *members, uint64_t elapsed_ms, bool is_etcd_fresh)
{
    const struct member *self = members_self(members);
    members->etcd_quiet_ms += elapsed_ms;
    members->leaseless_ms = members->holds_lease ? 0 : members->leaseless_ms + elapsed_ms;
    members->unwritten_ms += elapsed_ms;
    members->losing_ms += partition_has_lost(&members->roster, self) ? elapsed_ms : 0;
    ROSTER_EACH (member, &members->roster) {
        if (member->is_linked) {
            member->unanswered_ms = 0;
            continue;
        }
        member->unlinked_ms += elapsed_ms;
        member->is_refused = mesh_link_status(members->options.mesh, member->id).is_refused;
        member->unanswered_ms =
            is_etcd_fresh && member_has_lost(self, member) ? member->unanswered_ms + elapsed_ms : 0;
    }
}

static void on_tick(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct members *members = CONTAINER_OF(timer, struct members, tick);
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t elapsed_ms = MIN(now_ms - members->last_tick_ms, 2 * TICK_MS);
    bool is_etcd_fresh = now_ms < members->etcd_ms + ETCD_FRESH_MS;
    members->last_tick_ms = now_ms;
    members->doubting_ms =
        members->doubted && is_etcd_fresh ? members->doubting_ms + elapsed_ms : 0;
    if (members->phase == MEMBERS_REGISTERED)
        pass_time(members, elapsed_ms, is_etcd_fresh);
    members->owes_beat = true;
    review_soon(members);
}

void members_set_alarms(struct members *members, bool memory, bool disk)
{
    members->has_memory_alarm = memory;
    members->has_disk_alarm = disk;
    members->owes_beat = true;
    review_soon(members);
}

void members_set_draining(struct members *members, bool is_draining)
{
    members->is_draining = is_draining;
    members->owes_beat = true;
    review_soon(members);
}

struct members *members_new(const struct members_options *options)
{
    struct members *members = g_new0(struct members, 1);
    members->options = *options;
    members->ledger_observer = (struct ledger_observer){
        .family = LEDGER_MEMBERS, .changed = on_record, .progressed = on_progress};
    members->mesh_observer.on_link = on_link;
    members->seal = mesh_seal(options->mesh, options->id);
    members->review.run = review;
    members->last_tick_ms = clock_monotonic_ms();
    ledger_observe(options->ledger, &members->ledger_observer);
    mesh_observe(options->mesh, &members->mesh_observer);
    mesh_handle(options->mesh, MESH_BEAT, MESH_BEAT, members_on_beat, members);
    ev_timer_init(&members->tick, on_tick, 0, TICK_MS / 1000.0);
    ev_timer_again(options->loop->ev, &members->tick);
    return members;
}

void members_leave(struct members *members)
{
    mesh_stop_observing(&members->mesh_observer);
    members->phase = MEMBERS_LEAVING;
    members->holds_lease = false;
    review_soon(members);
}

bool members_has_left(struct members *members)
{
    const struct member *self = members_self(members);
    return !self || self->record.boot != members->options.boot ||
           self->record.state == MEMBER_STOPPED;
}

void members_begin_run(struct members *members, uint64_t run)
{
    members->run = run;
    review_soon(members);
}

void members_free(struct members *members)
{
    ledger_stop_observing(members->options.ledger, &members->ledger_observer);
    ev_timer_stop(members->options.loop->ev, &members->tick);
    task_cancel(&members->review);
    lease_free(&members->lease);
    g_free(members);
}
