#include "store_rig.h"

#include <inttypes.h>

/* Beyond these, the store is taken to spin or to have forgotten a waiter. */
enum {
    MAX_STEPS = 100000,
    MAX_WAITING_TICKS = 100
};

static void raise_flag(struct task *task)
{
    CONTAINER_OF(task, struct flag, task)->raised = true;
}

struct flag flag_make(void)
{
    return (struct flag){.task.run = raise_flag};
}

/* Log lines start with the date. Anything else is cmocka's, and passes. */
static ssize_t capture(void *context, const char *text, size_t len)
{
    struct rig *rig = context;
    if (len > 0 && g_ascii_isdigit(text[0]) && memmem(text, len, "+00:00 [", 8)) {
        g_string_append_len(rig->log, text, (gssize)len);
        return (ssize_t)len;
    }
    return (ssize_t)fwrite(text, 1, len, rig->real_stderr);
}

struct rig *rig_new(guint32 seed)
{
    struct rig *rig = g_new0(struct rig, 1);
    rig->rand = g_rand_new_with_seed(seed);
    rig->disk = fake_disk_new(rig->rand);
    rig->journal_worker = manual_worker_make(rig->rand);
    rig->spool_worker = manual_worker_make(rig->rand);
    rig->options = (struct store_options){.loop = loop_new(),
                                          .disk = &rig->disk->disk,
                                          .journal_worker = &rig->journal_worker.worker,
                                          .spool_worker = &rig->spool_worker.worker,
                                          .journal_file_bytes = 256 * KIB,
                                          .memory_bytes = 256 * KIB};
    rig->log = g_string_new("");
    rig->real_stderr = stderr;
    stderr = fopencookie(rig, "w", (cookie_io_functions_t){.write = capture});
    (void)setvbuf(stderr, NULL, _IONBF, 0);
    return rig;
}

void rig_free(struct rig *rig)
{
    rig_kill(rig);
    (void)fclose(stderr);
    stderr = rig->real_stderr;
    g_string_free(rig->log, TRUE);
    loop_free(rig->options.loop);
    fake_disk_free(rig->disk);
    g_rand_free(rig->rand);
    g_free(rig);
}

int rig_setup(void **state)
{
    g_autoptr(GRand) rand = unit_rand_new();
    *state = rig_new(g_rand_int(rand));
    return rig_open(*state) ? 0 : -1;
}

int rig_teardown(void **state)
{
    rig_free(*state);
    return 0;
}

static void claim(void *context, struct spool *spool)
{
    struct rig *rig = context;
    assert_in_range(spool_get_key(spool).owner, 0, RIG_SPOOLS - 1);
    rig->spools[spool_get_key(spool).owner] = spool;
}

bool rig_open(struct rig *rig)
{
    rig->store = store_open(&rig->options, &rig->error);
    if (rig->store)
        store_each_recovered(rig->store, claim, rig);
    return rig->store != NULL;
}

static void release_store(struct rig *rig)
{
    rig_run_until_idle(rig);
    g_clear_pointer(&rig->store, store_free);
    memset(rig->spools, 0, sizeof(rig->spools));
    rig->disk->operations_left = FAKE_DISK_UNLIMITED;
}

void rig_stop(struct rig *rig)
{
    store_stop(rig->store);
    release_store(rig);
}

/* The jobs in flight come back from a dead disk; what is logged about them never happened. */
void rig_kill(struct rig *rig)
{
    size_t logged = rig->log->len;
    rig->disk->operations_left = 0;
    release_store(rig);
    g_string_truncate(rig->log, logged);
}

void rig_cut_power(struct rig *rig)
{
    rig_kill(rig);
    fake_disk_cut_power(rig->disk);
}

void rig_restart(struct rig *rig, void (*end)(struct rig *rig))
{
    end(rig);
    if (!rig_open(rig))
        fail_msg("%s", rig->error.text);
}

bool rig_step(struct rig *rig)
{
    struct loop *loop = rig->options.loop;
    bool had_tasks = !TAILQ_EMPTY(&loop->deferred) || !TAILQ_EMPTY(&loop->output);
    bool had_job = (g_rand_boolean(rig->rand) && manual_worker_step(&rig->spool_worker)) ||
                   manual_worker_step(&rig->journal_worker) ||
                   manual_worker_step(&rig->spool_worker);
    loop_finish_turn(loop);
    return had_tasks || had_job;
}

void rig_run_until_idle(struct rig *rig)
{
    for (unsigned steps = 0; rig_step(rig); steps++)
        assert_true(steps < MAX_STEPS);
}

void rig_tick(struct rig *rig, unsigned ticks)
{
    for (; ticks > 0; ticks--) {
        store_tick(rig->store);
        rig_run_until_idle(rig);
    }
}

enum store_sync_state rig_sync(struct rig *rig)
{
    uint64_t ticket = store_request_sync(rig->store);
    rig_run_until_idle(rig);
    return store_sync_state(rig->store, ticket);
}

struct spool *rig_spool(struct rig *rig, uint64_t owner)
{
    if (!rig->spools[owner])
        rig->spools[owner] = spool_new(rig->store, (struct spool_key){owner, 0}, true);
    return rig->spools[owner];
}

struct message *rig_message(uint64_t id, size_t body_size)
{
    char text[32];
    size_t len = (size_t)g_snprintf(text, sizeof(text), "<message %" PRIu64 ">", id);
    g_autofree uint8_t *body = g_malloc(body_size + len);
    memcpy(body, text, len);
    for (size_t filled = len; filled < body_size; filled *= 2)
        memcpy(body + filled, body, MIN(filled, body_size - filled));

    struct message *message = message_new(&(struct message_parts){
        .exchange = SLICE("events"), .routing_key = SLICE("key"), .body = {body, body_size}});
    message->serial = id;
    message->persistent = true;
    return message;
}

void rig_check_message(const struct message *message, uint64_t id, size_t body_size)
{
    assert_non_null(message);
    WR_ASSERT(message);
    assert_int_equal(message->serial, id);
    struct message *expected = rig_message(id, body_size);
    assert_slice_equal(message_routing_key(message), message_routing_key(expected));
    assert_slice_equal(message_body(message), message_body(expected));
    message_unref(expected);
}

static void await_flag(struct rig *rig, const struct flag *flag)
{
    for (unsigned ticks = 0, steps = 0; !flag->raised; steps++) {
        assert_true(steps < MAX_STEPS && ticks < MAX_WAITING_TICKS);
        if (!rig_step(rig)) {
            store_tick(rig->store);
            ticks++;
        }
    }
}

void rig_await_room(struct rig *rig, struct spool *spool)
{
    struct flag room = flag_make();
    if (spool_await_room(spool, &room.task))
        await_flag(rig, &room);
}

void rig_publish(struct rig *rig, struct spool *spool, uint64_t first_id, uint64_t end_id,
                 size_t body_size)
{
    for (uint64_t id = first_id; id < end_id; id++) {
        struct message *message = rig_message(id, body_size);
        spool_append(spool, message);
        message_unref(message);
        rig_await_room(rig, spool);
    }
}

/* Looks when it is told to, and holds on to the message: memory may be short by the turn's end. */
struct fetch {
    struct flag done;
    struct spool *spool;
    uint64_t seq;
    struct message *message;
};

static void try_fetch(struct task *task)
{
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, done.task);
    if (fetch->done.raised)
        return;
    bool is_live = spool_is_live(fetch->spool, fetch->seq);
    struct message *message = is_live ? spool_get(fetch->spool, fetch->seq) : NULL;
    fetch->message = message ? message_ref(message) : NULL;
    fetch->done.raised = message || !is_live;
}

struct message *rig_get(struct rig *rig, struct spool *spool, uint64_t seq)
{
    struct fetch fetch = {.done.task.run = try_fetch, .spool = spool, .seq = seq};
    spool_watch(spool, &fetch.done.task);
    try_fetch(&fetch.done.task);
    await_flag(rig, &fetch.done);
    spool_watch(spool, NULL);
    task_cancel(&fetch.done.task);
    return fetch.message;
}

struct spool_receipt rig_take(struct rig *rig, struct spool *spool, uint64_t id, size_t body_size)
{
    struct message *head = NULL;
    while (!head) {
        assert_true(spool_ready_count(spool) > 0);
        head = rig_get(rig, spool, spool_head(spool));
    }
    rig_check_message(head, id, body_size);
    struct spool_receipt receipt = spool_take(spool, head);
    message_unref(head);
    return receipt;
}

void rig_consume(struct rig *rig, struct spool *spool, uint64_t first_id, uint64_t end_id,
                 size_t body_size)
{
    for (uint64_t id = first_id; id < end_id; id++)
        spool_settle(spool, rig_take(rig, spool, id, body_size));
}

void rig_churn(struct rig *rig, uint64_t files)
{
    struct spool *spool = rig_spool(rig, RIG_SPOOLS - 1);
    for (uint64_t bytes = 0; bytes < files * rig->options.journal_file_bytes; bytes += 16 * KIB) {
        rig_publish(rig, spool, 0, 1, 16 * KIB);
        rig_consume(rig, spool, 0, 1, 16 * KIB);
        assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    }
}
