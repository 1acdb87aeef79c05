/* ledger_swaps.c: compare-and-swaps, many to a transaction and several transactions at a time. */
#include "broker/cluster/ledger_internal.h"

enum {
    MOST_IN_FLIGHT = 4,
    TIMEOUT_MS = 1000,
    TIMEOUT_PER_SWAP_MS = 20,
};

struct pending {
    struct ledger_swap swap; /* its slices point into `bytes` */
    TAILQ_ENTRY(pending) link;
    uint8_t bytes[];
};
TAILQ_HEAD(pending_list, pending);

struct flight {
    struct ledger_swaps *swaps;
    uint64_t generation;
    struct pending_list pending;
    LIST_ENTRY(flight) link;
};

struct ledger_swaps {
    struct ledger *ledger;
    struct pending_list waiting;
    LIST_HEAD(, flight) flights;
    size_t flight_count;
    struct task send;
};

static struct pending *shift(struct pending_list *list)
{
    struct pending *first = TAILQ_FIRST(list);
    if (first)
        TAILQ_REMOVE(list, first, link);
    return first;
}

static void end(struct pending *pending, enum swap_outcome outcome)
{
    if (pending->swap.ended)
        pending->swap.ended(pending->swap.context, pending->swap.name, outcome);
    g_free(pending);
}

static void end_all(struct pending_list *list)
{
    struct pending *pending;
    while ((pending = shift(list)))
        end(pending, SWAP_UNKNOWN);
}

/* Definitions take effect in order of revision, so only the watch may tell of them. */
static void learn(struct ledger *ledger, const struct ledger_swap *swap,
                  const struct etcd_result *result, uint64_t now)
{
    bool is_found = !result->succeeded && result->found.revision;
    if (swap->family != LEDGER_DEFINITIONS)
        view_update(ledger, swap->family, swap->name,
                    result->succeeded ? swap->value : result->found.value,
                    revision_in(ledger->generation, is_found ? result->found.revision : now));
}

static void on_reply(void *context, const struct etcd_reply *reply)
{
    struct flight *flight = context;
    struct ledger_swaps *swaps = flight->swaps;
    struct ledger *ledger = swaps->ledger;
    LIST_REMOVE(flight, link);
    swaps->flight_count--;
    bool is_known = sync_note_write(ledger, reply, flight->generation);
    for (size_t i = WITNESS_OPERATIONS; is_known && i < reply->result_count; i++) {
        struct pending *pending = shift(&flight->pending);
        if (!pending)
            break;
        learn(ledger, &pending->swap, &reply->results[i], reply->revision);
        end(pending, reply->results[i].succeeded ? SWAP_WON : SWAP_LOST);
    }
    end_all(&flight->pending);
    g_free(flight);
    loop_defer_output(ledger->loop, &swaps->send);
}

/* No key of this generation has the revision of an earlier one, whatever etcd's part of it is. */
static uint64_t expected_by_etcd(const struct ledger *ledger, uint64_t revision)
{
    bool is_current = revision == 0 || revision >> GENERATION_SHIFT == ledger->generation;
    return is_current ? revision_of_etcd(revision) : INT64_MAX;
}

static void add(const struct ledger *ledger, struct etcd_transaction *transaction,
                const struct ledger_swap *swap)
{
    AUTO_KEY key = key_of(ledger, swap->family, swap->name);
    struct etcd_transaction nested = {0};
    etcd_require_revision(&nested, key.slice, expected_by_etcd(ledger, swap->revision));
    if (swap->family_revision) {
        AUTO_KEY family = key_of(ledger, swap->family, SLICE(""));
        uint64_t latest = expected_by_etcd(ledger, swap->family_revision);
        etcd_require_none_after(&nested, family.slice, latest == INT64_MAX ? 0 : latest);
    }
    etcd_put(&nested.then, key.slice, swap->value);
    etcd_get(&nested.otherwise, key.slice);
    etcd_nest(&transaction->then, &nested);
}

/* One transaction cannot write a key twice, nor do its conditions see its own writes. */
static bool may_join(const struct flight *flight, const struct ledger_swap *swap)
{
    const struct pending *other;
    TAILQ_FOREACH (other, &flight->pending, link) {
        if (other->swap.family == swap->family &&
            (swap->family_revision || slice_equal(other->swap.name, swap->name)))
            return false;
    }
    return true;
}

static void send_one(struct ledger_swaps *swaps)
{
    struct ledger *ledger = swaps->ledger;
    struct flight *flight = g_new(struct flight, 1);
    *flight = (struct flight){.swaps = swaps, .generation = ledger->generation};
    TAILQ_INIT(&flight->pending);
    LIST_INSERT_HEAD(&swaps->flights, flight, link);
    swaps->flight_count++;

    struct etcd_transaction transaction = {0};
    ledger_begin_write(ledger, &transaction);
    while (!TAILQ_EMPTY(&swaps->waiting) && etcd_transaction_has_room(&transaction) &&
           may_join(flight, &TAILQ_FIRST(&swaps->waiting)->swap)) {
        struct pending *pending = shift(&swaps->waiting);
        TAILQ_INSERT_TAIL(&flight->pending, pending, link);
        add(ledger, &transaction, &pending->swap);
    }
    etcd_transact(ledger->etcd, &transaction,
                  TIMEOUT_MS + TIMEOUT_PER_SWAP_MS * (unsigned)transaction.then.count, on_reply,
                  flight);
}

static void send_all(struct task *task)
{
    struct ledger_swaps *swaps = CONTAINER_OF(task, struct ledger_swaps, send);
    while (!TAILQ_EMPTY(&swaps->waiting) && swaps->flight_count < MOST_IN_FLIGHT &&
           sync_may_write(swaps->ledger))
        send_one(swaps);
}

void ledger_swap(struct ledger *ledger, const struct ledger_swap *swap)
{
    WR_ASSERT(swap->name.len <= LEDGER_LONGEST_NAME);
    if (ledger->is_stopped)
        return;
    struct pending *pending = g_malloc0(sizeof(*pending) + swap->name.len + 1 + swap->value.len);
    pending->swap = *swap;
    pending->swap.name.data = pending->bytes;
    uint8_t *value = slice_put(pending->bytes, swap->name) + 1;
    slice_put(value, swap->value);
    pending->swap.value.data = value;
    TAILQ_INSERT_TAIL(&ledger->swaps->waiting, pending, link);
    loop_defer_output(ledger->loop, &ledger->swaps->send);
}

void swaps_resume(struct ledger *ledger)
{
    struct ledger_swaps *swaps = ledger->swaps;
    struct pending_list hopeless = TAILQ_HEAD_INITIALIZER(hopeless);
    if (ledger->state != LEDGER_UP)
        TAILQ_CONCAT(&hopeless, &swaps->waiting, link);
    end_all(&hopeless);
    loop_defer_output(ledger->loop, &swaps->send);
}

void swaps_start(struct ledger *ledger)
{
    struct ledger_swaps *swaps = ledger->swaps = g_new(struct ledger_swaps, 1);
    *swaps = (struct ledger_swaps){.ledger = ledger, .send.run = send_all};
    TAILQ_INIT(&swaps->waiting);
}

void swaps_stop(struct ledger *ledger)
{
    struct ledger_swaps *swaps = g_steal_pointer(&ledger->swaps);
    struct flight *next;
    for (struct flight *flight = LIST_FIRST(&swaps->flights); flight; flight = next) {
        next = LIST_NEXT(flight, link);
        TAILQ_CONCAT(&swaps->waiting, &flight->pending, link);
        g_free(flight);
    }
    struct pending *pending;
    while ((pending = shift(&swaps->waiting)))
        g_free(pending);
    task_cancel(&swaps->send);
    g_free(swaps);
}
