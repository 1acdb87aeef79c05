/* ledger_copy.c: what the node remembers of its cluster, and a disc node's copy of the view, in
 * LMDB. Both are saved a moment after they change, and nothing waits for that. */
#include "broker/cluster/ledger_internal.h"

#include "lib/base/data_names.h"
#include "lib/base/log.h"

#define MEMORY_KEY "!" /* comes before the others, each of which is a family and a name */
#define PAUSE_S 0.02
#define PAUSE_AFTER_FAILURE_S 1.0

/* Format 2 brought the database's seal and spare. */
enum {
    COPY_FORMAT = 2
};

struct ledger_copy {
    struct ledger *ledger;
    struct database *database;
    char *standalone_catalog;
    GHashTable *changed, *saving; /* sets of keys */
    bool is_due, is_saving, has_failed;
    struct task start;
    ev_timer pause;

    struct job save;
    struct buffer writes;
    bool saved, is_first;
    struct error error;
};

static void note_key(struct ledger_copy *copy, int family, struct slice name)
{
    g_hash_table_add(copy->changed, g_strdup_printf("%c%.*s", family, SLICE_ARG(name)));
}

void copy_note(struct ledger *ledger, int family, struct slice name)
{
    if (ledger->options.keeps_copy)
        note_key(ledger->copy, family, name);
    copy_save_soon(ledger);
}

void copy_save_soon(struct ledger *ledger)
{
    ledger->copy->is_due = true;
    loop_defer_output(ledger->loop, &ledger->copy->start);
}

void ledger_admit(struct ledger *ledger)
{
    ledger->options.is_applicant = false;
    copy_save_soon(ledger);
}

static void run_save(struct job *job)
{
    struct ledger_copy *copy = CONTAINER_OF(job, struct ledger_copy, save);
    copy->saved = database_commit(copy->database, buffer_slice(&copy->writes), &copy->error);
    if (copy->saved && copy->is_first)
        database_remove(copy->standalone_catalog); /* the cluster has what was in it */
}

static void write_memory(const struct ledger *ledger, struct buffer *writes)
{
    struct buffer value = {0};
    buffer_append_u32(&value, COPY_FORMAT);
    buffer_append_u64(&value, ledger->cluster_id);
    buffer_append_u64(&value, ledger->generation);
    buffer_append_u64(&value, ledger->anchor.member);
    buffer_append_u64(&value, ledger->anchor.revision);
    buffer_append_u8(&value, ledger->has_copy);
    database_write(writes, SLICE(MEMORY_KEY), buffer_slice(&value));
    buffer_free(&value);
}

static void gather(struct ledger_copy *copy)
{
    struct ledger *ledger = copy->ledger;
    ledger->has_copy |= ledger->options.keeps_copy && ledger->applied > 0;
    write_memory(ledger, &copy->writes);
    GHashTableIter keys;
    const char *key;
    struct buffer value = {0};
    g_hash_table_iter_init(&keys, copy->changed);
    while (g_hash_table_iter_next(&keys, (gpointer *)&key, NULL)) {
        const struct ledger_record record = ledger_read(ledger, key[0], slice_of_string(key + 1));
        buffer_truncate(&value, 0);
        if (record.revision && ledger->options.keeps_copy) {
            buffer_append_u64(&value, record.revision);
            buffer_append(&value, record.value);
        }
        database_write(&copy->writes, slice_of_string(key), buffer_slice(&value));
    }
    buffer_free(&value);
    GHashTable *empty = copy->saving;
    copy->saving = copy->changed;
    copy->changed = empty;
    copy->is_due = false;
}

static void note_outcome(struct ledger_copy *copy)
{
    buffer_free(&copy->writes);
    if (!copy->saved && !copy->has_failed)
        log_error("this node's record of the cluster is falling behind: %s", copy->error.text);
    copy->has_failed = !copy->saved;
    copy->is_due |= !copy->saved;
    copy->is_first &= !copy->saved;
    GHashTableIter keys;
    const char *key;
    g_hash_table_iter_init(&keys, copy->saving);
    while (!copy->saved && g_hash_table_iter_next(&keys, (gpointer *)&key, NULL))
        g_hash_table_add(copy->changed, g_strdup(key));
    g_hash_table_remove_all(copy->saving);
}

static void finish_save(struct job *job)
{
    struct ledger_copy *copy = CONTAINER_OF(job, struct ledger_copy, save);
    copy->is_saving = false;
    note_outcome(copy);
    if (copy->ledger->is_stopped)
        return;
    ev_timer_set(&copy->pause, copy->saved ? PAUSE_S : PAUSE_AFTER_FAILURE_S, 0);
    ev_timer_start(copy->ledger->loop->ev, &copy->pause);
}

static void start_save(struct task *task)
{
    struct ledger_copy *copy = CONTAINER_OF(task, struct ledger_copy, start);
    if (!copy->is_due || copy->is_saving || ev_is_active(&copy->pause) ||
        copy->ledger->options.is_applicant || !sync_is_consistent(copy->ledger))
        return;
    gather(copy);
    copy->is_saving = true;
    copy->save = (struct job){run_save, finish_save};
    worker_submit(copy->ledger->options.catalog.worker, &copy->save);
}

static void on_pause_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                          int events G_GNUC_UNUSED)
{
    start_save(&CONTAINER_OF(timer, struct ledger_copy, pause)->start);
}

static bool check_format(struct reader *memory, struct error *error)
{
    return read_u32(memory) <= COPY_FORMAT ||
           error_set(error, "it is in a format that this release does not know");
}

static bool load_memory(struct ledger *ledger, struct reader *value, struct error *error)
{
    if (!check_format(value, error))
        return false;
    ledger->cluster_id = read_u64(value);
    ledger->generation = read_u64(value);
    ledger->anchor.member = read_u64(value);
    ledger->anchor.revision = read_u64(value);
    ledger->has_copy = read_u8(value) && ledger->options.keeps_copy;
    return reader_finished(value) || error_set(error, "it is damaged");
}

static bool load_one(void *context, struct slice key, struct slice value, struct error *error)
{
    struct ledger *ledger = context;
    struct reader reader = reader_of(value);
    if (slice_equal(key, SLICE(MEMORY_KEY)))
        return load_memory(ledger, &reader, error);
    uint64_t revision = read_u64(&reader);
    if (!g_ascii_islower(key.data[0]) || revision == 0)
        return error_set(error, "it is damaged");
    if (ledger->has_copy)
        view_load(ledger, key.data[0], slice_from(key, 1), reader.rest, revision);
    else
        note_key(ledger->copy, key.data[0], slice_from(key, 1));
    return true;
}

bool copy_open(struct ledger *ledger, const char *data_dir, struct error *error)
{
    g_autofree char *directory = g_build_filename(data_dir, LEDGER_DIRECTORY, NULL);
    struct ledger_copy *copy = ledger->copy = g_new(struct ledger_copy, 1);
    *copy = (struct ledger_copy){
        .ledger = ledger,
        .standalone_catalog = g_build_filename(data_dir, CATALOG_DIRECTORY, NULL),
        .changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .saving = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .start.run = start_save,
        .is_first = true};
    ev_init(&copy->pause, on_pause_over);
    copy->database = database_open(directory, load_one, ledger, error);
    return copy->database || error_wrap(error, "%s", directory);
}

static bool check_one(void *context G_GNUC_UNUSED, struct slice key, struct slice value,
                      struct error *error)
{
    struct reader reader = reader_of(value);
    return !slice_equal(key, SLICE(MEMORY_KEY)) || check_format(&reader, error);
}

bool ledger_check_copy(const char *data_dir, struct error *error)
{
    g_autofree char *directory = g_build_filename(data_dir, LEDGER_DIRECTORY, NULL);
    return database_read(directory, check_one, NULL, error) || error_wrap(error, "%s", directory);
}

const char *copy_standalone_catalog(const struct ledger *ledger)
{
    return ledger->copy->standalone_catalog;
}

void copy_stop(struct ledger *ledger)
{
    struct ledger_copy *copy = ledger->copy;
    task_cancel(&copy->start);
    ev_timer_stop(ledger->loop->ev, &copy->pause);
    copy->is_due &= sync_is_consistent(ledger) && !ledger->options.is_applicant;
}

void copy_close(struct ledger *ledger)
{
    struct ledger_copy *copy = ledger->copy;
    WR_ASSERT(!copy->is_saving);
    if (copy->is_due && !copy->has_failed && ledger->cluster_id) {
        gather(copy);
        run_save(&copy->save);
        note_outcome(copy);
    }
    if (copy->database)
        database_close(copy->database);
    g_hash_table_destroy(copy->changed);
    g_hash_table_destroy(copy->saving);
    g_free(copy->standalone_catalog);
    g_clear_pointer(&ledger->copy, g_free);
}
