/* ledger_seed.c: writes a whole cluster to etcd: a standalone node's definitions, to found one, or
 * a disc node's copy, to reseed it.
 *
 * That may take many transactions. Each is conditional on the one before it, and until the last one
 * the charter tells everyone else to keep away. An attempt that breaks off is begun afresh. */
#include "broker/cluster/ledger_internal.h"

#include "lib/base/log.h"

#include <inttypes.h>

enum {
    TIMEOUT_MS = 10000
};

struct ledger_seed {
    struct ledger *ledger;
    struct buffer records; /* each a family, a short name and a long value */
    bool is_own_work;      /* more than a new node's defaults */

    struct etcd_call *call;
    struct charter charter;
    struct reader unwritten;
    ledger_reseeded *done; /* NULL when founding */
    void *context;
};

static void add(struct ledger_seed *seed, int family, struct slice name, struct slice value)
{
    buffer_append_u8(&seed->records, (uint8_t)family);
    buffer_append_short_string(&seed->records, name);
    buffer_append_long_string(&seed->records, value);
}

void seed_free(struct ledger *ledger)
{
    if (ledger->seed)
        buffer_free(&ledger->seed->records);
    g_clear_pointer(&ledger->seed, g_free);
}

static void finish(struct ledger_seed *seed, const char *failure)
{
    struct ledger *ledger = seed->ledger;
    ledger_reseeded *done = seed->done;
    void *context = seed->context;
    if (!failure) {
        log_info(done ? "reseeded etcd from this node's copy" : "founded the cluster");
        sync_check_now(ledger);
    }
    if (done) {
        seed_free(ledger);
        done(context, failure);
    }
}

static void write_more(struct ledger_seed *seed);

static void on_written(void *context, const struct etcd_reply *reply)
{
    struct ledger_seed *seed = context;
    seed->call = NULL;
    seed->charter.revision = reply->revision;
    if (reply->outcome != ETCD_ANSWERED) {
        if (!seed->done)
            ledger_set_state(seed->ledger, LEDGER_DOWN, "waiting for %s", reply->reason);
        finish(seed, reply->reason);
    } else if (!reply->succeeded) {
        finish(seed, "another node is writing the cluster to etcd");
    } else if (seed->charter.is_being_seeded) {
        write_more(seed);
    } else {
        finish(seed, NULL);
    }
}

static void send_step(struct ledger_seed *seed, struct etcd_transaction *transaction)
{
    struct ledger *ledger = seed->ledger;
    AUTO_KEY charter = key_of_charter(ledger);
    etcd_require_revision(transaction, charter.slice, seed->charter.revision);
    charter_put(ledger, transaction, &seed->charter);
    seed->call = etcd_transact(ledger->etcd, transaction, TIMEOUT_MS, on_written, seed);
}

static void write_more(struct ledger_seed *seed)
{
    struct etcd_transaction transaction = {0};
    ledger_sign(seed->ledger, &transaction, seed->charter.generation);
    while (seed->unwritten.rest.len > 0 && etcd_transaction_has_room(&transaction)) {
        int family = read_u8(&seed->unwritten);
        AUTO_KEY key = key_of(seed->ledger, family, read_short_string(&seed->unwritten));
        etcd_put(&transaction.then, key.slice, read_long_string(&seed->unwritten));
    }
    seed->charter.is_being_seeded = seed->unwritten.rest.len > 0;
    send_step(seed, &transaction);
}

/* A new node's defaults take one transaction, so it cannot leave the others waiting by dying. */
static void begin(struct ledger_seed *seed, uint64_t id, uint64_t generation)
{
    const struct charter *found = sync_charter(seed->ledger);
    seed->charter = (struct charter){
        .id = id, .generation = generation, .is_being_seeded = true, .revision = found->revision};
    seed->unwritten = reader_of(buffer_slice(&seed->records));
    if (found->revision == 0 && !seed->done) {
        write_more(seed);
        return;
    }
    AUTO_KEY all = key_of_all(seed->ledger);
    struct etcd_transaction transaction = {0};
    etcd_delete_prefix(&transaction.then, all.slice);
    send_step(seed, &transaction);
}

static void choose_home(void *context, const struct destination *destination G_GNUC_UNUSED,
                        struct buffer *home)
{
    const struct ledger *ledger = context;
    ledger->options.home_alone(ledger->options.member, home);
}

static void add_definition(void *seed, struct slice name, struct slice value)
{
    add(seed, LEDGER_DEFINITIONS, name, value);
}

static struct ledger_seed *seed_new(struct ledger *ledger)
{
    ledger->seed = g_new(struct ledger_seed, 1);
    *ledger->seed = (struct ledger_seed){.ledger = ledger};
    return ledger->seed;
}

bool seed_prepare(struct ledger *ledger, struct error *error)
{
    struct catalog *own =
        catalog_open(copy_standalone_catalog(ledger), &ledger->options.catalog, error);
    if (!own)
        return false;
    struct ledger_seed *seed = seed_new(ledger);
    seed->is_own_work = !catalog_is_pristine(own);
    catalog_choose_homes(own, choose_home, ledger);
    catalog_export_records(own, add_definition, seed);
    catalog_free(own);
    return true;
}

bool seed_brings_definitions(const struct ledger *ledger)
{
    return ledger->seed->is_own_work;
}

bool seed_is_running(const struct ledger *ledger)
{
    return ledger->seed && ledger->seed->call;
}

void seed_found_cluster(struct ledger *ledger)
{
    begin(ledger->seed, ledger->options.member, 0);
}

static void add_placement(struct ledger_seed *seed, struct slice name, struct slice placement)
{
    struct buffer advanced = {0};
    seed->ledger->options.advance_placement(placement, &advanced);
    add(seed, LEDGER_PLACEMENTS, name, buffer_slice(&advanced));
    buffer_free(&advanced);
}

struct copying {
    struct ledger_seed *seed;
    int family;
};

/* The lost etcd may have given out epochs that this node never saw, also for a queue that has no
 * placement here. */
static void copy_record(void *context, const struct ledger_record *record)
{
    const struct copying *copying = context;
    struct ledger_seed *seed = copying->seed;
    if (copying->family == LEDGER_PLACEMENTS) {
        add_placement(seed, record->name, record->value);
        return;
    }
    add(seed, copying->family, record->name, record->value);
    uint64_t id = 0;
    struct slice home = copying->family == LEDGER_DEFINITIONS
                            ? catalog_record_home(record->value, &id)
                            : (struct slice){0};
    const struct id_name name = ledger_name_of_id(id);
    if (home.len > 0 &&
        ledger_read(seed->ledger, LEDGER_PLACEMENTS, slice_of_string(name.text)).revision == 0)
        add_placement(seed, slice_of_string(name.text), home);
}

static bool check_may_reseed(const struct ledger *ledger, bool forces, struct error *error)
{
    const struct charter *found = sync_charter(ledger);
    if (!ledger->has_copy)
        return error_set(error, "this node has no copy of the cluster: use a disc node");
    if (ledger->seed)
        return error_set(error, "this node is reseeding etcd already");
    if (ledger->state == LEDGER_UP)
        return error_set(error, "etcd agrees with this node, and needs no reseeding");
    if (ledger->state != LEDGER_CONTRADICTED)
        return error_set(error, "cannot reseed now: %s", ledger->reason.text);
    if (!sync_is_consistent(ledger))
        return error_set(error, "etcd was lost while this node was reading it: use another disc "
                                "node, or restart this one");
    return forces || found->revision == 0 || found->id == ledger->cluster_id ||
           error_set(error, "etcd holds another cluster, which only a forced reseed replaces");
}

bool ledger_reseed(struct ledger *ledger, bool forces, ledger_reseeded *done, void *context,
                   struct error *error)
{
    if (!check_may_reseed(ledger, forces, error))
        return false;
    struct ledger_seed *seed = seed_new(ledger);
    seed->done = done;
    seed->context = context;
    for (int family = 'a'; family <= 'z'; family++)
        ledger_each(ledger, family, copy_record, &(struct copying){seed, family});
    begin(seed, ledger->cluster_id, MAX(ledger->generation, sync_charter(ledger)->generation) + 1);
    return true;
}
