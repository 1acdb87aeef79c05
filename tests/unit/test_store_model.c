/* Drives the store with random work, faults and crashes, and compares it with a model.
 * WARREN_TEST_ROUNDS sets the number of rounds. Each has its own seed, which a failure prints. */
#include "store_rig.h"

#include <errno.h>

enum {
    DEFAULT_ROUNDS = 100,
    ACTIONS_PER_ROUND = 1500,
    QUEUES = 5,
    TRANSIENT_QUEUE = QUEUES - 1,
    TICKS_TO_TIDY = 25
};

enum entry_state {
    ENTRY_READY,
    ENTRY_TAKEN,
    ENTRY_SETTLED
};

/* Times are values of the model's clock, which counts changes. */
struct entry {
    uint64_t id, seq;
    uint32_t size, returns;
    enum entry_state state;
    bool delivered;
    uint64_t appended_at, settled_at, returned_at;
};

struct queue {
    struct buffer entries;
    uint64_t purged_at;
    bool bytes_are_rough; /* a crash has cut a purge in two */
};

struct model {
    struct rig *rig;
    struct queue queues[QUEUES];
    uint64_t clock, synced_at;
    uint64_t ticket, requested_at;
    size_t largest_body;
    unsigned slow_worker; /* 1 or 2: that worker seldom gets a turn */
};

static size_t power_cuts;

static size_t below(struct model *model, size_t bound)
{
    return unit_rand_below(model->rig->rand, bound);
}

static size_t entry_count(const struct queue *queue)
{
    return BUFFER_COUNT(&queue->entries, struct entry);
}

static struct entry *entry_at(const struct queue *queue, size_t index)
{
    return BUFFER_ITEM(&queue->entries, struct entry, index);
}

/* The first in that state from `start` on, going round. */
static struct entry *find_entry(const struct queue *queue, enum entry_state state, size_t start)
{
    for (size_t i = 0; i < entry_count(queue); i++) {
        struct entry *entry = entry_at(queue, (start + i) % entry_count(queue));
        if (entry->state == state)
            return entry;
    }
    return NULL;
}

static struct spool *spool_of(struct model *model, size_t owner)
{
    struct rig *rig = model->rig;
    if (owner == TRANSIENT_QUEUE && !rig->spools[owner])
        rig->spools[owner] = spool_new(rig->store, (struct spool_key){owner, 0}, false);
    return rig_spool(rig, owner);
}

static void mark_settled(struct model *model, struct entry *entry)
{
    entry->state = ENTRY_SETTLED;
    entry->settled_at = ++model->clock;
}

static void check_log(const struct model *model)
{
    static const char *const alarms[] = {"lost", "damaged", "missing"};
    for (size_t i = 0; i < G_N_ELEMENTS(alarms); i++) {
        if (strstr(model->rig->log->str, alarms[i]))
            fail_msg("%s", model->rig->log->str);
    }
    g_string_truncate(model->rig->log, 0);
}

static void check_counts(struct model *model, size_t owner)
{
    const struct queue *queue = &model->queues[owner];
    uint64_t ready = 0;
    uint64_t live = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < entry_count(queue); i++) {
        const struct entry *entry = entry_at(queue, i);
        live += entry->state != ENTRY_SETTLED;
        ready += entry->state == ENTRY_READY;
        bytes += entry->state == ENTRY_READY ? entry->size : 0;
    }
    const struct spool *spool = spool_of(model, owner);
    assert_int_equal(spool_live_count(spool), live);
    assert_int_equal(spool_ready_count(spool), ready);
    if (!queue->bytes_are_rough)
        assert_int_equal(spool_ready_bytes(spool), bytes);
}

static void note_sync(struct model *model)
{
    if (store_sync_state(model->rig->store, model->ticket) == STORE_SYNC_DONE)
        model->synced_at = model->requested_at;
}

static void repair_disk(struct model *model, size_t owner G_GNUC_UNUSED)
{
    struct fake_disk *disk = model->rig->disk;
    disk->open_error = disk->write_error = disk->read_error = disk->remove_error = 0;
    disk->capacity_bytes = FAKE_DISK_UNLIMITED;
}

/* Only faults that pass: none may cost a message or stop the journal for good. */
static void break_disk(struct model *model, size_t owner G_GNUC_UNUSED)
{
    struct fake_disk *disk = model->rig->disk;
    repair_disk(model, 0);
    size_t fault = below(model, 4);
    disk->failing_prefix = fault == 0 && below(model, 2) ? "" : "spool";
    if (fault == 0) {
        disk->open_error = EMFILE;
    } else if (fault == 1) {
        disk->write_error = EIO;
        disk->remove_error = below(model, 2) ? EIO : 0;
    } else if (fault == 2) {
        disk->read_error = ENOMEM; /* an EIO that lasts is damage */
    } else {
        disk->capacity_bytes = fake_disk_used_bytes(disk, "") + below(model, 32 * KIB);
    }
}

static void append(struct model *model, size_t owner)
{
    for (size_t left = 1 + below(model, 4); left > 0; left--) {
        size_t size = below(model, below(model, 4) ? 200 : model->largest_body);
        uint64_t id = ++model->clock;
        struct message *message = rig_message(id, size);
        do {
            *BUFFER_PUSH(&model->queues[owner].entries, struct entry) =
                (struct entry){.id = id,
                               .seq = spool_append(spool_of(model, owner), message),
                               .size = (uint32_t)size,
                               .appended_at = id};
        } while (below(model, 4) == 0 && (owner = below(model, QUEUES)) > 0);
        message_unref(message);
    }
}

static void take(struct model *model, size_t owner)
{
    struct spool *spool = spool_of(model, owner);
    struct entry *entry;
    for (size_t left = 1 + below(model, 8);
         left > 0 && (entry = find_entry(&model->queues[owner], ENTRY_READY, 0)); left--) {
        assert_int_equal(spool_head(spool), entry->seq);
        const struct message *head = spool_get(spool, entry->seq);
        if (!head)
            return;
        rig_check_message(head, entry->id, entry->size);
        assert_true(spool_was_delivered(spool, entry->seq) || !entry->delivered);
        spool_take(spool, head);
        entry->state = ENTRY_TAKEN;
        entry->delivered = true;
    }
}

static struct entry *any_entry(struct model *model, size_t owner, enum entry_state state)
{
    const struct queue *queue = &model->queues[owner];
    return find_entry(queue, state, below(model, entry_count(queue) + 1));
}

static void settle(struct model *model, size_t owner)
{
    struct entry *entry;
    for (size_t left = 1 + below(model, 8);
         left > 0 && (entry = any_entry(model, owner, ENTRY_TAKEN)); left--) {
        spool_settle(spool_of(model, owner), (struct spool_receipt){entry->seq, entry->size});
        mark_settled(model, entry);
    }
}

static void requeue(struct model *model, size_t owner)
{
    struct entry *entry = any_entry(model, owner, ENTRY_TAKEN);
    if (!entry)
        return;
    spool_requeue(spool_of(model, owner), (struct spool_receipt){entry->seq, entry->size});
    spool_set_returns(spool_of(model, owner), entry->seq, ++entry->returns);
    entry->state = ENTRY_READY;
    entry->returned_at = ++model->clock;
}

static void read_entry(struct model *model, size_t owner, const struct entry *entry)
{
    struct message *message = rig_get(model->rig, spool_of(model, owner), entry->seq);
    check_log(model);
    rig_check_message(message, entry->id, entry->size);
    message_unref(message);
}

static void read_any(struct model *model, size_t owner)
{
    const struct entry *entry =
        any_entry(model, owner, below(model, 2) ? ENTRY_READY : ENTRY_TAKEN);
    repair_disk(model, 0);
    if (entry)
        read_entry(model, owner, entry);
}

static void await_room(struct model *model, size_t owner)
{
    repair_disk(model, 0);
    rig_await_room(model->rig, spool_of(model, owner));
}

static void settle_all(struct model *model, struct queue *queue, enum entry_state state)
{
    for (size_t i = 0; i < entry_count(queue); i++) {
        if (entry_at(queue, i)->state == state)
            mark_settled(model, entry_at(queue, i));
    }
}

static void purge(struct model *model, size_t owner)
{
    spool_purge(spool_of(model, owner));
    settle_all(model, &model->queues[owner], ENTRY_READY);
    model->queues[owner].purged_at = model->clock;
}

static void delete_queue(struct model *model, size_t owner)
{
    spool_delete(spool_of(model, owner));
    model->rig->spools[owner] = NULL;
    settle_all(model, &model->queues[owner], ENTRY_READY);
    settle_all(model, &model->queues[owner], ENTRY_TAKEN);
}

static void request_sync(struct model *model, size_t owner G_GNUC_UNUSED)
{
    model->ticket = store_request_sync(model->rig->store);
    model->requested_at = model->clock;
}

static void work(struct model *model, size_t owner G_GNUC_UNUSED)
{
    struct rig *rig = model->rig;
    for (size_t left = 1 + below(model, 4); left > 0; left--) {
        if (below(model, model->slow_worker == 1 ? 20 : 2) == 0)
            manual_worker_step(&rig->journal_worker);
        if (below(model, model->slow_worker == 2 ? 20 : 1) == 0)
            manual_worker_step(&rig->spool_worker);
        if (below(model, 4))
            loop_finish_turn(rig->options.loop);
    }
}

static void tick(struct model *model, size_t owner G_GNUC_UNUSED)
{
    for (size_t left = below(model, 4) ? 1 : TICKS_TO_TIDY; left > 0; left--) {
        store_tick(model->rig->store);
        loop_finish_turn(model->rig->options.loop);
    }
}

static void check_recovered_entry(const struct model *model, const struct spool *spool,
                                  struct entry *entry, bool clean)
{
    assert_true(entry->state != ENTRY_SETTLED || entry->settled_at > model->synced_at);
    assert_true(spool_was_recovered(spool, entry->seq));
    if (entry->delivered || !clean)
        assert_true(spool_was_delivered(spool, entry->seq));
    uint32_t returns = spool_returns(spool, entry->seq);
    assert_in_range(returns, entry->returned_at <= model->synced_at ? entry->returns : 0,
                    entry->returns);
    entry->returns = returns;
    entry->state = ENTRY_READY;
    entry->delivered = spool_was_delivered(spool, entry->seq);
}

/* What was not synced may have gone either way, so the model adopts the outcome. */
static void check_recovered(struct model *model, size_t owner, bool clean)
{
    struct queue *queue = &model->queues[owner];
    const struct spool *spool = model->rig->spools[owner];
    size_t kept = 0;
    for (size_t i = 0; i < entry_count(queue) && owner != TRANSIENT_QUEUE; i++) {
        struct entry *entry = entry_at(queue, i);
        if (spool && spool_is_live(spool, entry->seq)) {
            check_recovered_entry(model, spool, entry, clean);
            *entry_at(queue, kept++) = *entry;
        } else {
            assert_true(entry->state == ENTRY_SETTLED || entry->appended_at > model->synced_at);
        }
    }
    buffer_truncate(&queue->entries, kept * sizeof(struct entry));
    queue->bytes_are_rough =
        kept > 0 && (queue->bytes_are_rough || queue->purged_at > model->synced_at);
    check_counts(model, owner);
}

static void reopen(struct model *model, bool clean)
{
    if (!rig_open(model->rig))
        fail_msg("%s", model->rig->error.text);
    check_log(model);
    for (size_t owner = 0; owner < QUEUES; owner++)
        check_recovered(model, owner, clean);
    model->synced_at = model->requested_at = model->clock;
    model->ticket = 0;
    model->slow_worker = (unsigned)below(model, 5);
}

static void end_abruptly(struct model *model)
{
    if (below(model, 3)) {
        power_cuts++;
        rig_cut_power(model->rig);
    } else {
        rig_kill(model->rig);
    }
}

/* Dies some operations from now: in the middle of a job, of a stop, or of the next recovery. */
static void crash(struct model *model, size_t owner G_GNUC_UNUSED)
{
    struct rig *rig = model->rig;
    bool stops = below(model, 5) == 0; /* and may get far enough to count as clean */
    if (stops)
        store_stop(rig->store);
    rig->disk->operations_left = below(model, 12);
    while (rig->disk->operations_left > 0 && rig_step(rig))
        note_sync(model);
    end_abruptly(model);
    repair_disk(model, 0);
    while (below(model, 3) == 0) {
        rig->disk->operations_left = below(model, 16);
        rig_open(rig);
        end_abruptly(model);
    }
    reopen(model, stops);
}

static void restart(struct model *model, size_t owner G_GNUC_UNUSED)
{
    repair_disk(model, 0);
    rig_tick(model->rig, model->rig->journal_worker.ran.length); /* a failure may be on its way */
    rig_stop(model->rig);
    if (below(model, 2))
        fake_disk_cut_power(model->rig->disk);
    model->synced_at = model->clock;
    reopen(model, true);
}

static const struct {
    void (*act)(struct model *model, size_t owner);
    unsigned weight;
} actions[] = {
    {append, 200},     {take, 150},       {settle, 110},      {requeue, 25}, {read_any, 8},
    {purge, 3},        {delete_queue, 3}, {request_sync, 70}, {work, 330},   {tick, 50},
    {repair_disk, 20}, {break_disk, 8},   {crash, 8},         {restart, 2},  {await_room, 5},
};

static void act(struct model *model)
{
    size_t total = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        total += actions[i].weight;
    size_t chosen = 0;
    for (size_t roll = below(model, total); roll >= actions[chosen].weight; chosen++)
        roll -= actions[chosen].weight;

    size_t owner = below(model, QUEUES);
    actions[chosen].act(model, owner);
    note_sync(model);
    assert_false(store_has_failed(model->rig->store));
    check_log(model);
    check_counts(model, owner);
}

/* As a second thread would. */
static void interleave(void *context)
{
    struct model *model = context;
    if (below(model, 8) == 0)
        manual_worker_run_one(&model->rig->spool_worker);
}

static void check_that_everything_drains(struct model *model)
{
    struct rig *rig = model->rig;
    restart(model, 0);
    for (size_t owner = 0; owner < QUEUES; owner++) {
        for (size_t i = 0; i < entry_count(&model->queues[owner]); i++) {
            const struct entry *entry = entry_at(&model->queues[owner], i);
            read_entry(model, owner, entry);
            rig_consume(rig, spool_of(model, owner), entry->id, entry->id + 1, entry->size);
        }
    }
}

static void damage_a_file(struct model *model)
{
    struct fake_disk *disk = model->rig->disk;
    g_auto(GStrv) paths = fake_disk_paths(disk, below(model, 2) ? "journal" : "");
    if (!paths[0])
        return;
    const char *path = paths[below(model, g_strv_length(paths))];
    GByteArray *bytes = fake_disk_contents(disk, path);
    size_t at = below(model, bytes->len + 1);
    size_t kind = below(model, 8);
    if (kind == 0) {
        disk->disk.remove(&disk->disk, path, &model->rig->error);
    } else if (kind == 1) {
        g_byte_array_set_size(bytes, (guint)at);
    } else if (at < bytes->len) {
        size_t len = 1 + below(model, 8 * KIB);
        memset(bytes->data + at, 0x55, MIN(len, bytes->len - at));
    }
}

/* Damage may cost messages or repeat them. It may not garble one, or jam the store. */
static void check_that_damage_is_survived(struct model *model)
{
    struct rig *rig = model->rig;
    end_abruptly(model);
    repair_disk(model, 0);
    for (size_t left = 1 + below(model, 6); left > 0; left--)
        damage_a_file(model);
    assert_true(rig_open(rig));
    rig_tick(rig, (unsigned)below(model, 2) * TICKS_TO_TIDY);
    if (below(model, 2))
        rig_restart(rig, rig_kill);

    for (size_t owner = 0; owner < QUEUES; owner++) {
        struct spool *spool = spool_of(model, owner);
        while (spool_ready_count(spool) > 0) {
            struct message *head = rig_get(rig, spool, spool_head(spool));
            if (!head)
                continue;
            rig_check_message(head, head->serial, head->body_size);
            spool_settle(spool, spool_take(spool, head));
            message_unref(head);
        }
        assert_int_equal(spool_ready_bytes(spool), 0);
    }
    g_string_truncate(rig->log, 0);
}

static void check_that_nothing_is_left(struct model *model)
{
    struct rig *rig = model->rig;
    rig_tick(rig, TICKS_TO_TIDY);
    check_log(model);
    assert_int_equal(store_resident_bytes(rig->store), 0);
    g_auto(GStrv) segments = fake_disk_paths(rig->disk, "spool");
    assert_int_equal(g_strv_length(segments), 0);
}

static void run_round(guint32 seed)
{
    struct rig *rig = rig_new(seed);
    struct model model = {.rig = rig};
    rig->options.journal_file_bytes = below(&model, 16) ? 16 * KIB << below(&model, 5) : 2 * MIB;
    rig->options.memory_bytes = 8 * KIB << below(&model, 9);
    model.largest_body = KIB << below(&model, 7);
    rig->disk->interleave = interleave;
    rig->disk->context = &model;

    reopen(&model, true);
    for (size_t i = 0; i < ACTIONS_PER_ROUND; i++)
        act(&model);
    if (below(&model, 3))
        check_that_everything_drains(&model);
    else
        check_that_damage_is_survived(&model);
    check_that_nothing_is_left(&model);

    rig_free(rig);
    for (size_t owner = 0; owner < QUEUES; owner++)
        buffer_free(&model.queues[owner].entries);
}

static void test_confirmed_messages_survive_any_history(void **state)
{
    guint32 *seed = *state;
    print_message("WARREN_TEST_SEED=%u\n", *seed);
    for (uint64_t left = unit_number_from("WARREN_TEST_ROUNDS", DEFAULT_ROUNDS); left > 0; left--) {
        run_round(*seed);
        ++*seed;
    }
    print_message("%zu power cuts\n", power_cuts);
}

int main(void)
{
    guint32 seed = (guint32)unit_number_from("WARREN_TEST_SEED", g_random_int());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_confirmed_messages_survive_any_history, &seed),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures)
        print_message("The round that failed: WARREN_TEST_SEED=%u\n", seed);
    return failures;
}
