/* ledger_definitions.c: writes the catalog's batches to etcd, one at a time. */
#include "broker/cluster/ledger_internal.h"

enum {
    DEFAULT_CHANGE_TIMEOUT_MS = 10000,
    TIMEOUT_MS = 1500,
    TIMEOUT_PER_CHANGE_MS = 20,
};

struct ledger_definitions {
    struct ledger *ledger;
    struct catalog_sharer sharer;
    struct task send;
    struct etcd_call *call;
    uint64_t generation;
    uint64_t written_at; /* once a reply has said that the watch will end the batch */
};

static void add_proposal(const struct ledger *ledger, struct etcd_transaction *transaction,
                         const struct proposal *proposal)
{
    struct etcd_transaction nested = {0};
    struct slice name = slice_of_string(proposal->name.text);
    ledger_require_unchanged(ledger, &nested, LEDGER_DEFINITIONS, name);
    for (size_t i = 0; i < G_N_ELEMENTS(proposal->parents); i++) {
        if (proposal->parents[i].text[0])
            ledger_require_unchanged(ledger, &nested, LEDGER_DEFINITIONS,
                                     slice_of_string(proposal->parents[i].text));
    }
    if (proposal->unused.text[0]) {
        AUTO_KEY prefix =
            key_of(ledger, LEDGER_DEFINITIONS, slice_of_string(proposal->unused.text));
        etcd_require_none_after(&nested, prefix.slice, revision_of_etcd(ledger->applied));
    }
    AUTO_KEY key = key_of(ledger, LEDGER_DEFINITIONS, name);
    etcd_put(&nested.then, key.slice, proposal->value);
    etcd_nest(&transaction->then, &nested);
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct ledger_definitions *definitions = context;
    definitions->call = NULL;
    if (sync_note_write(definitions->ledger, reply, definitions->generation))
        definitions->written_at = revision_in(definitions->generation, reply->revision);
    definitions_resume(definitions->ledger);
}

static void write_batch(struct ledger_definitions *definitions, const struct batch *batch,
                        bool retracts)
{
    struct ledger *ledger = definitions->ledger;
    struct slice run = slice_of_string(batch->run.text);
    AUTO_KEY key = key_of(ledger, LEDGER_DEFINITIONS, run);
    struct etcd_transaction transaction = {0};
    ledger_begin_write(ledger, &transaction);
    ledger_require_unchanged(ledger, &transaction, LEDGER_DEFINITIONS, run);
    etcd_put(&transaction.then, key.slice, retracts ? batch->retraction : batch->announcement);
    for (size_t i = 0; i < batch->count && !retracts; i++)
        add_proposal(ledger, &transaction, &batch->proposals[i]);
    definitions->generation = ledger->generation;
    definitions->call =
        etcd_transact(ledger->etcd, &transaction,
                      TIMEOUT_MS + TIMEOUT_PER_CHANGE_MS * (unsigned)transaction.then.count,
                      on_reply, definitions);
}

static void send_next(struct task *task)
{
    struct ledger_definitions *definitions = CONTAINER_OF(task, struct ledger_definitions, send);
    struct ledger *ledger = definitions->ledger;
    if (definitions->call || ledger->applied < definitions->written_at || !sync_may_write(ledger))
        return;
    bool is_in_doubt = catalog_batch(ledger->catalog);
    catalog_propose(ledger->catalog);
    if (catalog_batch(ledger->catalog))
        write_batch(definitions, catalog_batch(ledger->catalog), is_in_doubt);
}

void definitions_resume(struct ledger *ledger)
{
    loop_defer(ledger->loop, &ledger->definitions->send);
}

static void wake(struct catalog_sharer *sharer)
{
    definitions_resume(CONTAINER_OF(sharer, struct ledger_definitions, sharer)->ledger);
}

static const char *explain(struct catalog_sharer *sharer)
{
    const struct ledger *ledger = CONTAINER_OF(sharer, struct ledger_definitions, sharer)->ledger;
    if (ledger->state != LEDGER_UP)
        return ledger->reason.text;
    return ledger->write_failure.text[0] ? ledger->write_failure.text : "etcd is too slow";
}

void definitions_start(struct ledger *ledger)
{
    unsigned timeout_ms = ledger->options.change_timeout_ms;
    ledger->definitions = g_new(struct ledger_definitions, 1);
    *ledger->definitions = (struct ledger_definitions){
        .ledger = ledger,
        .sharer = {timeout_ms ? timeout_ms : DEFAULT_CHANGE_TIMEOUT_MS, wake, explain},
        .send.run = send_next};
    ledger->catalog = catalog_new_shared(&ledger->options.catalog, &ledger->definitions->sharer);
}

void definitions_stop(struct ledger *ledger)
{
    catalog_stop_sharing(ledger->catalog);
    task_cancel(&ledger->definitions->send);
    g_clear_pointer(&ledger->definitions, g_free);
}
