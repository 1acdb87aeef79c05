#include "broker/store/group.h"

#include "broker/store/internal.h"
#include "lib/base/order.h"

/* Something that happens to a spool once a batch is committed. */
struct consequence {
    uint64_t batch;
    struct spool *spool; /* NULL once that has been deleted */
    struct range seqs;
    uint64_t body_bytes;
    bool settles; /* or else reveals */
};

struct spool_group {
    struct store *store;
    uint64_t owner;
    struct group_observer *observer;
    GTree *spools; /* by lane */
    struct spool *damage_mark;
    uint16_t copy;      /* of the spools that it makes from now on */
    uint64_t seq_floor; /* where they start, while it leads: past every earlier message */

    bool leads;
    uint64_t open_batch, committed;
    struct buffer consequences;
    struct task_list commit_waiters;
};

struct spool_group *group_new(struct store *store, uint64_t owner, struct group_observer *observer)
{
    struct spool_group *group = g_new(struct spool_group, 1);
    guint last_copy = GPOINTER_TO_UINT(g_hash_table_lookup(store->copies, GSIZE_TO_POINTER(owner)));
    *group = (struct spool_group){.store = store,
                                  .owner = owner,
                                  .observer = observer,
                                  .spools = g_tree_new(order_direct_keys),
                                  .copy = (uint16_t)(last_copy + 1),
                                  .open_batch = 1};
    TAILQ_INIT(&group->commit_waiters);
    return group;
}

static void add(struct spool_group *group, struct spool *spool)
{
    spool->group = group;
    g_tree_insert(group->spools, GSIZE_TO_POINTER(spool_lane(spool)), spool);
}

void group_adopt(struct spool_group *group, struct spool *recovered)
{
    if (recovered->key.lane == DAMAGE_LANE) {
        group->damage_mark = recovered;
        return;
    }
    /* Only salvage brings back an earlier copy. */
    struct spool *rival = group_find(group, spool_lane(recovered));
    bool is_older = rival && recovered->key.lane < rival->key.lane;
    if (rival)
        spool_delete(is_older ? recovered : rival);
    if (!is_older)
        add(group, recovered);
}

struct spool *group_find(const struct spool_group *group, uint64_t lane)
{
    return g_tree_lookup(group->spools, GSIZE_TO_POINTER(lane));
}

struct spool *group_find_from(const struct spool_group *group, uint64_t lane)
{
    GTreeNode *node = g_tree_lower_bound(group->spools, GSIZE_TO_POINTER(lane));
    return node ? g_tree_node_value(node) : NULL;
}

uint64_t group_live_count(const struct spool_group *group)
{
    uint64_t count = 0;
    GROUP_EACH_SPOOL (spool, group)
        count += spool->live.count;
    return count;
}

bool group_is_damaged(const struct spool_group *group)
{
    return group->damage_mark;
}

void group_set_damaged(struct spool_group *group, bool damaged)
{
    if (damaged && !group->damage_mark)
        group->damage_mark = store_mark_damage(group->store, group->owner);
    else if (!damaged)
        g_clear_pointer(&group->damage_mark, spool_delete);
}

static struct spool *open_at(struct spool_group *group, uint64_t lane, uint64_t first_seq)
{
    struct spool_key key = {group->owner, lane | (uint64_t)group->copy << COPY_SHIFT};
    struct spool *spool = spool_new(group->store, key, true);
    spool->next_seq = spool->spooled_end = spool->synced_end = first_seq;
    add(group, spool);
    return spool;
}

struct spool *group_open_spool(struct spool_group *group, uint64_t lane)
{
    return open_at(group, lane, group->seq_floor);
}

void group_lead(struct spool_group *group)
{
    group->leads = true;
    GROUP_EACH_SPOOL (spool, group) {
        spool->inherited_end = spool->delivered_end;
        spool_doubt_bytes(spool);
    }
}

void group_number_from(struct spool_group *group, uint64_t first_seq)
{
    group->seq_floor = first_seq;
    GROUP_EACH_SPOOL (spool, group) {
        WR_ASSERT(spool->next_seq <= first_seq);
        spool->next_seq = spool->recovered_end = first_seq;
    }
}

static size_t consequence_count(const struct spool_group *group)
{
    return BUFFER_COUNT(&group->consequences, struct consequence);
}

static struct consequence *consequence_at(const struct spool_group *group, size_t index)
{
    return BUFFER_ITEM(&group->consequences, struct consequence, index);
}

void group_note_record(struct spool *spool, const struct record *record)
{
    struct spool_group *group = spool->group;
    if (group->leads)
        group->observer->on_record(group->observer, spool_lane(spool), record);
}

void group_note_deleted(struct spool *spool)
{
    struct spool_group *group = spool->group;
    group->seq_floor = MAX(group->seq_floor, spool->next_seq);
    g_tree_remove(group->spools, GSIZE_TO_POINTER(spool_lane(spool)));
    for (size_t i = 0; i < consequence_count(group); i++) {
        if (consequence_at(group, i)->spool == spool)
            consequence_at(group, i)->spool = NULL;
    }
    spool->group = NULL;
    if (group->leads)
        group->observer->on_lane_ended(group->observer, spool_lane(spool));
}

void group_note_loss(struct spool_group *group)
{
    group->leads = false;
    group_set_damaged(group, true);
    group->observer->on_damage(group->observer);
}

/* Replicas forget empty lanes, so one that fills again is numbered like a new one. */
void group_before_append(struct spool *spool)
{
    struct spool_group *group = spool->group;
    if (group->leads && spool->live.count == 0)
        spool->next_seq = MAX(spool->next_seq, group->seq_floor);
    group->seq_floor = MAX(group->seq_floor, spool->next_seq + 1);
}

void group_after_commit(struct spool *spool, struct spool_receipt receipt, bool settles)
{
    struct spool_group *group = spool->group;
    uint64_t batch = group_request_commit(group);
    size_t count = consequence_count(group);
    struct consequence *last = count > 0 ? consequence_at(group, count - 1) : NULL;
    if (last && last->batch == batch && last->spool == spool && last->settles == settles &&
        last->seqs.end == receipt.seq) {
        last->seqs.end++;
        last->body_bytes += receipt.body_size;
        return;
    }
    *BUFFER_PUSH(&group->consequences, struct consequence) =
        (struct consequence){batch, spool, range_of_one(receipt.seq), receipt.body_size, settles};
}

uint64_t group_request_commit(struct spool_group *group)
{
    if (group->leads)
        group->observer->on_commit_wanted(group->observer);
    return group->open_batch;
}

uint64_t group_committed(const struct spool_group *group)
{
    return group->committed;
}

void group_await_commit(struct spool_group *group, struct task *task)
{
    task_schedule(task, &group->commit_waiters);
}

uint64_t group_close_batch(struct spool_group *group)
{
    return group->open_batch++;
}

static void carry_out_consequences(struct spool_group *group, uint64_t batch)
{
    while (consequence_count(group) > 0 && consequence_at(group, 0)->batch <= batch) {
        struct consequence due = *consequence_at(group, 0);
        BUFFER_SHIFT(&group->consequences, struct consequence);
        if (!due.spool)
            continue;
        if (due.settles)
            spool_settle_taken(due.spool, due.seqs, due.body_bytes);
        else
            spool_reveal(due.spool, due.seqs, due.body_bytes);
        spool_tell_watcher(due.spool);
    }
    if (consequence_count(group) == 0)
        buffer_free(&group->consequences);
}

void group_commit(struct spool_group *group, uint64_t batch)
{
    if (!group->leads || batch <= group->committed)
        return;
    WR_ASSERT(batch < group->open_batch);
    group->committed = batch;
    store_wake(group->store, &group->commit_waiters);
    carry_out_consequences(group, batch);
}

void group_follow(struct spool_group *group)
{
    group->leads = false;
    group->copy++;
    buffer_free(&group->consequences);
    store_forget(&group->commit_waiters);
    GROUP_EACH_SPOOL (spool, group)
        spool_reset_to_idle(spool);
}

void group_forget_deliveries(struct spool_group *group)
{
    GROUP_EACH_SPOOL (spool, group)
        spool->delivered_end = spool->next_seq;
}

bool group_apply(struct spool_group *group, uint64_t lane, const struct record *record,
                 struct task *on_room)
{
    struct spool *spool = group_find(group, lane);
    uint64_t seq = record->seqs.first;
    if (record->type != RECORD_ENQUEUE) {
        if (spool)
            spool_mirror_record(spool, record);
        return true;
    }
    if (lane & COPY_MASK || lane == DAMAGE_LANE || (spool && seq < spool->next_seq))
        return false;
    if (!spool)
        spool = open_at(group, lane, seq);
    spool->next_seq = seq;
    spool->delivered_end = spool_append(spool, record->message) + 1;
    spool_await_room(spool, on_room);
    return true;
}

void group_dissolve(struct spool_group *group)
{
    group->leads = false;
    carry_out_consequences(group, UINT64_MAX);
    GROUP_EACH_SPOOL (spool, group) {
        spool->hides = false;
        group_note_deleted(spool);
    }
}

void group_free(struct spool_group *group, bool delete_messages)
{
    group_follow(group);
    GROUP_EACH_SPOOL (spool, group) {
        group_note_deleted(spool);
        if (delete_messages)
            spool_delete(spool);
    }
    if (delete_messages) {
        group_set_damaged(group, false);
        store_note_copy(group->store, group->owner, group->copy);
    }
    g_tree_destroy(group->spools);
    g_free(group);
}

void group_forget_owner(struct store *store, uint64_t owner)
{
    g_hash_table_remove(store->copies, GSIZE_TO_POINTER(owner));
}

const struct range_set *spool_live_seqs(const struct spool *spool)
{
    return &spool->live;
}

uint64_t spool_next_seq(const struct spool *spool)
{
    return spool->next_seq;
}

uint64_t spool_delivered_end(const struct spool *spool)
{
    return spool->delivered_end;
}

void spool_lower_delivered_end(struct spool *spool, uint64_t end)
{
    spool->delivered_end = MIN(spool->delivered_end, end);
    spool->inherited_end = MIN(spool->inherited_end, end);
}

struct message *spool_get_for_copy(struct spool *spool, uint64_t seq, struct task *on_loaded)
{
    struct message *message = message_map_get(&spool->resident, seq);
    if (!message) {
        spool->copied_seq = seq;
        task_schedule(on_loaded, &spool->copy_waiters);
        paging_schedule(spool);
    }
    return message;
}
