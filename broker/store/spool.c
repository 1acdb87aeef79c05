/* spool.c: a spool's state, and the records that change it. */
#include "broker/store/internal.h"

#include "lib/base/log.h"
#include "lib/base/order.h"

#include <inttypes.h>

#define JOURNAL_BACKLOG_BYTES (4 * MIB)

/* A message that has waited has left the CPU's cache; this many deliveries bring it back. */
enum {
    PREFETCH_DISTANCE = 4
};

static void forget_returns(struct spool *spool, struct range seqs)
{
    GTreeNode *node;
    while ((node = g_tree_lower_bound(spool->returns, GSIZE_TO_POINTER(seqs.first))) &&
           GPOINTER_TO_SIZE(g_tree_node_key(node)) < seqs.end)
        g_tree_remove(spool->returns, g_tree_node_key(node));
}

static void apply_enqueue(struct spool *spool, const struct record *record)
{
    uint64_t seq = record->seqs.first;
    /* A checkpoint repeats the messages that it carries forward, so this one may be known. */
    if (!range_set_add(&spool->live, record->seqs)) {
        if (message_map_get(&spool->resident, seq))
            return;
    } else if (G_UNLIKELY(spool->hides)) {
        spool->hidden_count++;
        spool->hidden_bytes += record->message->body_size;
        spool->taken_bytes += record->message->body_size;
    } else {
        range_set_add(&spool->ready, record->seqs);
        spool->ready_bytes += record->message->body_size;
    }
    spool->next_seq = MAX(spool->next_seq, seq + 1);
    residency_hold(spool, seq, record->message);
}

static void apply_settle(struct spool *spool, const struct record *record)
{
    range_set_remove(&spool->live, record->seqs);
    range_set_remove(&spool->ready, record->seqs);
    residency_drop(spool, record->seqs);
    if (spool->returns)
        forget_returns(spool, record->seqs);
    spool->ready_bytes = spool->ready.count ? record->body_bytes - spool->taken_bytes : 0;
    spool->next_seq = MAX(spool->next_seq, record->seqs.end);
}

static void apply_returned(struct spool *spool, const struct record *record)
{
    if (!spool_is_live(spool, record->seqs.first))
        return;
    if (!spool->returns)
        spool->returns = g_tree_new(order_direct_keys);
    g_tree_insert(spool->returns, GSIZE_TO_POINTER(record->seqs.first),
                  GUINT_TO_POINTER(record->returns));
}

static void apply_state(struct spool *spool, const struct record *record)
{
    residency_drop(spool, (struct range){0, record->seqs.first});
    spool->spooled_end = spool->synced_end = MAX(spool->spooled_end, record->seqs.first);
    spool->delivered_end = record->delivered_end;

    struct record gap = {.type = RECORD_SETTLE};
    for (struct reader reader = reader_of(record->live); reader.rest.len > 0;) {
        struct range run = read_range(&reader);
        gap.seqs.end = run.first;
        apply_settle(spool, &gap);
        range_set_add(&spool->live, run);
        range_set_add(&spool->ready, run);
        gap.seqs.first = run.end;
    }
    gap.seqs.end = record->seqs.end;
    gap.body_bytes = record->body_bytes;
    apply_settle(spool, &gap);
}

void spool_apply(struct spool *spool, const struct record *record)
{
    if (record->type == RECORD_ENQUEUE)
        apply_enqueue(spool, record);
    else if (record->type == RECORD_SETTLE)
        apply_settle(spool, record);
    else if (record->type == RECORD_RETURNED)
        apply_returned(spool, record);
    else if (record->type == RECORD_STATE)
        apply_state(spool, record);
}

static void change(struct spool *spool, struct record *record)
{
    record->key = spool->key;
    if (spool->durable)
        journal_append(spool->store->journal, record);
    spool_apply(spool, record);
    if (G_UNLIKELY(spool->group))
        group_note_record(spool, record);
}

uint64_t spool_live_bytes(const struct spool *spool)
{
    return spool->ready_bytes + spool->taken_bytes;
}

static void settle_range(struct spool *spool, struct range seqs, uint64_t settled_bytes)
{
    change(spool, &(struct record){
                      .type = RECORD_SETTLE, .seqs = seqs, .body_bytes = spool_live_bytes(spool)});
    if (seqs.first < spool->spooled_end)
        upkeep_note_settled(spool, seqs, settled_bytes);
}

void spool_mirror_record(struct spool *spool, const struct record *record)
{
    if (record->type == RECORD_RETURNED) {
        spool_set_returns(spool, record->seqs.first, record->returns);
        return;
    }
    spool->ready_bytes = record->body_bytes;
    settle_range(spool, record->seqs, 0);
}

void spool_each_returned(const struct spool *spool, record_visitor *visit, void *context)
{
    GTreeNode *node = spool->returns ? g_tree_node_first(spool->returns) : NULL;
    for (; node; node = g_tree_node_next(node))
        visit(context,
              &(struct record){.type = RECORD_RETURNED,
                               .key = spool->key,
                               .seqs = range_of_one(GPOINTER_TO_SIZE(g_tree_node_key(node))),
                               .returns = GPOINTER_TO_UINT(g_tree_node_value(node))});
}

static void write_record(void *journal, const struct record *record)
{
    journal_append(journal, record);
}

void spool_write_state(struct spool *spool)
{
    struct buffer live = {0};
    range_set_encode(&live, &spool->live);
    journal_append(spool->store->journal,
                   &(struct record){.type = RECORD_STATE,
                                    .key = spool->key,
                                    .seqs = {spool->synced_end, spool->next_seq},
                                    .body_bytes = spool_live_bytes(spool),
                                    .delivered_end = spool->delivered_end,
                                    .live = buffer_slice(&live)});
    buffer_free(&live);
    spool_each_returned(spool, write_record, spool->store->journal);
}

/* The sizes of lost messages are unknown, and a crash may leave a total that is out of date. So the
 * messages so far get an account of their own, whose error goes when the last of them is taken. */
void spool_doubt_bytes(struct spool *spool)
{
    spool->doubted_end = spool->next_seq;
    spool->doubted_bytes = spool->ready_bytes;
}

/* Returns how much to take off ready_bytes for a message that has just left the ready ones. */
static uint64_t take_doubted_bytes(struct spool *spool, uint32_t body_size)
{
    bool was_last = spool->ready.count == 0 || spool_head(spool) >= spool->doubted_end;
    uint64_t bytes = was_last ? spool->doubted_bytes : MIN(spool->doubted_bytes, body_size);
    spool->doubted_bytes -= bytes;
    return bytes;
}

void spool_discard(struct spool *spool, struct range seqs)
{
    uint64_t ready_count = range_set_count(&spool->ready, seqs);
    if (ready_count > 0)
        spool->ready_bytes -= spool->ready_bytes / spool->ready.count * ready_count;
    settle_range(spool, seqs, 0);
    spool_doubt_bytes(spool);
}

void spool_drop_lost(struct spool *spool, struct range seqs)
{
    uint64_t count = range_set_count(&spool->live, seqs);
    if (count == 0)
        return;
    struct range lost = {0};
    for (struct range rest = seqs, run; range_set_next(&spool->live, &rest, &run);)
        lost = (struct range){lost.end ? lost.first : run.first, run.end};
    const struct store_options *options = &spool->store->options;
    g_autofree char *owner = options->describe_owner
                                 ? options->describe_owner(options->context, spool->key.owner)
                                 : NULL;
    if (!owner)
        owner = g_strdup_printf("queue %016" PRIx64, spool->key.owner);
    log_error("lost %" PRIu64 " message(s) of %s to a damaged or missing file, between numbers "
              "%" PRIu64 " and %" PRIu64,
              count, owner, lost.first, lost.end - 1);
    if (spool->group)
        group_note_loss(spool->group);
    spool_discard(spool, seqs);
}

static bool is_congested(const struct spool *spool)
{
    const struct store *store = spool->store;
    return store->resident_bytes > store->options.memory_bytes || paging_is_behind(spool) ||
           (spool->durable && (journal_backlog(store->journal) > JOURNAL_BACKLOG_BYTES ||
                               checkpoint_is_behind(store)));
}

static void check_room(struct task *task)
{
    struct spool *spool = CONTAINER_OF(task, struct spool, check_room);
    if (is_congested(spool))
        task_schedule(task, &spool->store->congested);
    else
        store_wake(spool->store, &spool->room_waiters);
}

bool spool_await_room(struct spool *spool, struct task *task)
{
    if (G_LIKELY(!is_congested(spool)))
        return false;
    task_schedule(task, &spool->room_waiters);
    /* As output: consumers may yet take enough in this turn. */
    loop_defer_output(spool->store->options.loop, &spool->check_room);
    return true;
}

struct spool *spool_find(struct store *store, struct spool_key key)
{
    return g_hash_table_lookup(store->spools, &key);
}

struct spool *spool_new(struct store *store, struct spool_key key, bool durable)
{
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){.store = store,
                            .key = key,
                            .durable = durable,
                            .next_seq = store->seq_floor,
                            .spooled_end = store->seq_floor,
                            .synced_end = store->seq_floor,
                            .wanted_seq = NO_SEQ,
                            .copied_seq = NO_SEQ,
                            .page.run = paging_run,
                            .review.run = upkeep_review,
                            .check_room.run = check_room};
    TAILQ_INIT(&spool->room_waiters);
    TAILQ_INIT(&spool->copy_waiters);
    bool is_new = g_hash_table_insert(store->spools, &spool->key, spool);
    WR_ASSERT(is_new);
    return spool;
}

static void cancel_tasks(struct spool *spool)
{
    task_cancel(&spool->page);
    task_cancel(&spool->review);
    task_cancel(&spool->check_room);
    task_cancel(&spool->among_journaled);
}

void spool_free(struct spool *spool)
{
    residency_drop(spool, RANGE_ALL);
    cancel_tasks(spool);
    store_forget(&spool->room_waiters);
    store_forget(&spool->copy_waiters);
    for (size_t i = 0; i < segment_count(spool); i++)
        buffer_free(&segment_at(spool, i)->marks);
    buffer_free(&spool->segments);
    message_map_free(&spool->resident);
    range_set_free(&spool->live);
    range_set_free(&spool->ready);
    range_set_free(&spool->unseen);
    if (spool->returns)
        g_tree_destroy(spool->returns);
    g_free(spool);
}

/* A deleted spool lingers until its jobs are back, and until its files can go: not before the
 * journal has recorded that they hold nothing. */
void spool_free_if_done(struct spool *spool)
{
    if (!spool->deleted || spool->busy || spool->checkpoint_step != CHECKPOINT_NONE)
        return;
    if (segment_count(spool) > 0 && !spool->store->stopped)
        task_schedule(&spool->review, &spool->store->awaiting_tick);
    else
        spool_free(spool);
}

void spool_delete(struct spool *spool)
{
    struct store *store = spool->store;
    spool->ready_bytes = spool->taken_bytes = 0;
    if (spool->live.count > 0)
        settle_range(spool, (struct range){range_set_min(&spool->live), spool->next_seq}, 0);
    if (spool->group)
        group_note_deleted(spool);
    store->seq_floor = MAX(store->seq_floor, spool->next_seq);
    g_hash_table_remove(store->spools, &spool->key);
    store_wake(store, &spool->room_waiters);
    store_wake(store, &spool->copy_waiters);
    cancel_tasks(spool);
    spool->deleted = true;
    spool->on_loaded = NULL;
    checkpoint_continue_spool(spool);
    spool_free_if_done(spool);
}

uint64_t spool_append(struct spool *spool, struct message *message)
{
    if (G_UNLIKELY(spool->group))
        group_before_append(spool);
    uint64_t seq = spool->next_seq;
    change(spool,
           &(struct record){.type = RECORD_ENQUEUE, .seqs = range_of_one(seq), .message = message});
    if (spool->durable) {
        uint64_t generation = journal_generation(spool->store->journal);
        if (spool->append_generation != generation) {
            spool->append_generation = generation;
            spool->generation_first_seq = seq;
        }
        checkpoint_track(spool);
    }
    if (G_UNLIKELY(spool->hides))
        group_after_commit(spool, (struct spool_receipt){seq, message->body_size}, false);
    if (paging_wants_spill(spool))
        paging_schedule(spool);
    residency_check(spool->store);
    return seq;
}

struct message *spool_get(struct spool *spool, uint64_t seq)
{
    struct message *message = message_map_get(&spool->resident, seq);
    if (G_UNLIKELY(!message)) {
        spool->wanted_seq = seq;
        paging_schedule(spool);
    }
    return message;
}

struct spool_receipt spool_take(struct spool *spool, const struct message *head)
{
    struct spool_receipt receipt = {spool_head(spool), head->body_size};
    range_set_remove(&spool->ready, range_of_one(receipt.seq));
    if (G_UNLIKELY(spool->unseen.count > 0))
        range_set_remove(&spool->unseen, (struct range){0, receipt.seq + 1});
    message_map_prefetch(&spool->resident, receipt.seq + PREFETCH_DISTANCE);
    uint64_t bytes = receipt.body_size;
    if (G_UNLIKELY(receipt.seq < spool->doubted_end))
        bytes = take_doubted_bytes(spool, receipt.body_size);
    spool->ready_bytes -= MIN(spool->ready_bytes, bytes);
    spool->taken_bytes += receipt.body_size;
    spool->delivered_end = MAX(spool->delivered_end, receipt.seq + 1);
    if (receipt.seq < spool->loaded.end && receipt.seq >= spool->loaded.first &&
        !spool->reads_ahead) {
        spool->reads_ahead = true;
        paging_run(&spool->page); /* now, so that the disk works while this turn delivers */
    }
    return receipt;
}

void spool_settle_taken(struct spool *spool, struct range seqs, uint64_t body_bytes)
{
    spool->taken_bytes -= body_bytes;
    settle_range(spool, seqs, body_bytes);
}

void spool_settle(struct spool *spool, struct spool_receipt receipt)
{
    spool_settle_taken(spool, range_of_one(receipt.seq), receipt.body_size);
}

void spool_settle_moved(struct spool *spool, struct spool_receipt receipt)
{
    if (spool->group)
        group_after_commit(spool, receipt, true);
    else
        spool_settle(spool, receipt);
}

void spool_hide_until_committed(struct spool *spool)
{
    spool->hides = spool->group;
}

void spool_reveal(struct spool *spool, struct range seqs, uint64_t body_bytes)
{
    spool->hidden_count -= seqs.end - seqs.first;
    spool->hidden_bytes -= body_bytes;
    spool->taken_bytes -= body_bytes;
    spool->ready_bytes += body_bytes;
    for (struct range run; range_set_next(&spool->live, &seqs, &run);)
        range_set_add(&spool->ready, run);
}

void spool_reset_to_idle(struct spool *spool)
{
    for (struct range rest = RANGE_ALL, run; range_set_next(&spool->live, &rest, &run);)
        range_set_add(&spool->ready, run);
    spool->ready_bytes = spool_live_bytes(spool);
    spool->taken_bytes = spool->hidden_count = spool->hidden_bytes = 0;
    range_set_remove(&spool->unseen, RANGE_ALL);
    spool->hides = false;
    spool->on_loaded = NULL;
}

void spool_requeue(struct spool *spool, struct spool_receipt receipt)
{
    spool->taken_bytes -= receipt.body_size;
    if (!spool_is_live(spool, receipt.seq))
        return;
    range_set_add(&spool->ready, range_of_one(receipt.seq));
    spool->ready_bytes += receipt.body_size;
    if (receipt.seq < spool->doubted_end)
        spool->doubted_bytes += receipt.body_size;
}

uint64_t spool_purge(struct spool *spool)
{
    uint64_t count = spool->ready.count;
    spool->ready_bytes = spool->doubted_bytes = 0;
    for (struct range rest = RANGE_ALL, run; range_set_next(&spool->ready, &rest, &run);)
        settle_range(spool, run, 0);
    return count;
}

void spool_set_returns(struct spool *spool, uint64_t seq, uint32_t returns)
{
    change(spool, &(struct record){
                      .type = RECORD_RETURNED, .seqs = range_of_one(seq), .returns = returns});
}

uint32_t spool_returns(const struct spool *spool, uint64_t seq)
{
    if (!spool->returns)
        return 0;
    return GPOINTER_TO_UINT(g_tree_lookup(spool->returns, GSIZE_TO_POINTER(seq)));
}

struct spool_key spool_get_key(const struct spool *spool)
{
    return spool->key;
}

uint64_t spool_key_lane(struct spool_key key)
{
    return key.lane & ~COPY_MASK;
}

uint64_t spool_lane(const struct spool *spool)
{
    return spool_key_lane(spool->key);
}

uint64_t spool_hidden_count(const struct spool *spool)
{
    return spool->hidden_count;
}

uint64_t spool_hidden_bytes(const struct spool *spool)
{
    return spool->hidden_bytes;
}

void spool_watch(struct spool *spool, struct task *on_loaded)
{
    spool->on_loaded = on_loaded;
}

void spool_tell_watcher(struct spool *spool)
{
    if (spool->on_loaded && !spool->store->stopped)
        loop_defer(spool->store->options.loop, spool->on_loaded);
}

void spool_set_lazy(struct spool *spool, bool lazy)
{
    spool->lazy = lazy;
}

uint64_t spool_ready_count(const struct spool *spool)
{
    return spool->ready.count;
}

uint64_t spool_ready_bytes(const struct spool *spool)
{
    return spool->ready_bytes;
}

uint64_t spool_live_count(const struct spool *spool)
{
    return spool->live.count;
}

bool spool_is_live(const struct spool *spool, uint64_t seq)
{
    return range_set_overlaps(&spool->live, range_of_one(seq));
}

uint64_t spool_head(const struct spool *spool)
{
    return range_set_min(&spool->ready);
}

bool spool_was_delivered(const struct spool *spool, uint64_t seq)
{
    return seq < spool->delivered_end && !range_set_overlaps(&spool->unseen, range_of_one(seq));
}

bool spool_was_taken_earlier(const struct spool *spool, uint64_t seq)
{
    return seq < spool->inherited_end;
}

void spool_forget_delivery(struct spool *spool, uint64_t seq)
{
    range_set_add(&spool->unseen, range_of_one(seq));
}

bool spool_was_recovered(const struct spool *spool, uint64_t seq)
{
    return seq < spool->recovered_end;
}
