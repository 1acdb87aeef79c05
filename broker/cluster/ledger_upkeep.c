/* ledger_upkeep.c: deletes the keys of what belonged to a deleted definition, and compacts etcd's
 * history, which a stock etcd keeps until it is full. Every node does both, so neither depends on
 * any one of them; each starts at another time and place, so they seldom repeat each other. */
#include "broker/cluster/ledger_internal.h"

#include "lib/base/log.h"

enum {
    DEFAULT_HISTORY_MS = 60 * 1000,
    MOST_DELETING = 120, /* leaves room for the swaps of a failover */
    MOST_EXAMINED = 1000,
};

struct suspect {
    enum ledger_family family;
    struct slice name;
};

struct ledger_upkeep {
    struct ledger *ledger;
    struct catalog_observer observer;
    struct buffer suspects;
    size_t deleting;
    ev_timer delay, compaction;
    struct task clear;
    uint64_t aged, compacted;
};

void upkeep_suspect(struct ledger *ledger, int family, struct slice name)
{
    struct ledger_upkeep *upkeep = ledger->upkeep;
    *BUFFER_PUSH(&upkeep->suspects, struct suspect) = (struct suspect){family, slice_copy(name)};
}

static void on_removed(struct catalog_observer *observer, struct definition *definition)
{
    struct ledger *ledger = CONTAINER_OF(observer, struct ledger_upkeep, observer)->ledger;
    if (definition->id == 0)
        return;
    if (definition_holds_messages(definition)) {
        const struct id_name placement = ledger_name_of_id(definition->id);
        upkeep_suspect(ledger, LEDGER_PLACEMENTS, slice_of_string(placement.text));
    }
    const struct record_name name = catalog_record_name(definition);
    upkeep_suspect(ledger, LEDGER_DEFINITIONS, slice_of_string(name.text));
}

static void on_ended(struct ledger_upkeep *upkeep, int family, struct slice name,
                     enum swap_outcome outcome)
{
    if (outcome == SWAP_UNKNOWN)
        upkeep_suspect(upkeep->ledger, family, name);
    if (--upkeep->deleting == 0)
        loop_defer(upkeep->ledger->loop, &upkeep->clear);
}

static void on_placement_ended(void *context, struct slice name, enum swap_outcome outcome)
{
    on_ended(context, LEDGER_PLACEMENTS, name, outcome);
}

static void on_definition_ended(void *context, struct slice name, enum swap_outcome outcome)
{
    on_ended(context, LEDGER_DEFINITIONS, name, outcome);
}

static void examine(struct ledger_upkeep *upkeep, const struct suspect *suspect)
{
    struct ledger *ledger = upkeep->ledger;
    const struct ledger_record record = ledger_read(ledger, suspect->family, suspect->name);
    bool is_placement = suspect->family == LEDGER_PLACEMENTS;
    bool is_orphan = is_placement
                         ? catalog_proves_deleted(ledger->catalog, ledger_id_of_name(record.name))
                         : catalog_record_is_orphan(ledger->catalog, record.value);
    if (record.revision == 0 || !is_orphan)
        return;
    upkeep->deleting++;
    ledger_swap(ledger, &(struct ledger_swap){.family = suspect->family,
                                              .name = record.name,
                                              .revision = record.revision,
                                              .ended = is_placement ? on_placement_ended
                                                                    : on_definition_ended,
                                              .context = upkeep});
}

static struct suspect take_any(struct buffer *suspects)
{
    struct suspect *chosen =
        BUFFER_ITEM(suspects, struct suspect,
                    (size_t)g_random_int_range(0, (int)BUFFER_COUNT(suspects, struct suspect)));
    struct suspect taken = *chosen;
    *chosen = *BUFFER_ITEM(suspects, struct suspect, 0);
    BUFFER_SHIFT(suspects, struct suspect);
    return taken;
}

static void clear_some(struct task *task)
{
    struct ledger_upkeep *upkeep = CONTAINER_OF(task, struct ledger_upkeep, clear);
    for (int i = 0; i < MOST_EXAMINED; i++) {
        if (buffer_len(&upkeep->suspects) == 0)
            buffer_free(&upkeep->suspects);
        if (buffer_len(&upkeep->suspects) == 0 || upkeep->deleting >= MOST_DELETING ||
            !sync_may_write(upkeep->ledger))
            return;
        struct suspect suspect = take_any(&upkeep->suspects);
        examine(upkeep, &suspect);
        slice_free(&suspect.name);
    }
    loop_yield(upkeep->ledger->loop, task);
}

static void on_delay(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct ledger_upkeep *upkeep = CONTAINER_OF(timer, struct ledger_upkeep, delay);
    loop_defer(upkeep->ledger->loop, &upkeep->clear);
}

/* It is refused if another node was first. */
static void on_compacted(void *context, const struct etcd_reply *reply)
{
    struct ledger_upkeep *upkeep = context;
    if (reply->outcome == ETCD_FAILED) {
        log_warning("cannot compact: %s", reply->reason);
        upkeep->compacted = 0;
    }
}

static void on_compaction(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                          int events G_GNUC_UNUSED)
{
    struct ledger_upkeep *upkeep = CONTAINER_OF(timer, struct ledger_upkeep, compaction);
    struct ledger *ledger = upkeep->ledger;
    if (ledger->state == LEDGER_UP && upkeep->aged > upkeep->compacted &&
        upkeep->aged >> GENERATION_SHIFT == ledger->generation) {
        upkeep->compacted = upkeep->aged;
        etcd_compact(ledger->etcd, revision_of_etcd(upkeep->aged), on_compacted, upkeep);
    }
    upkeep->aged = ledger->applied;
}

void upkeep_start(struct ledger *ledger)
{
    struct ledger_upkeep *upkeep = ledger->upkeep = g_new(struct ledger_upkeep, 1);
    *upkeep = (struct ledger_upkeep){
        .ledger = ledger, .observer.removed = on_removed, .clear.run = clear_some};
    catalog_observe(ledger->catalog, &upkeep->observer);
    unsigned history_ms = ledger->options.history_ms;
    ev_timer_init(&upkeep->compaction, on_compaction, 0,
                  (history_ms ? history_ms : DEFAULT_HISTORY_MS) / 1000.0);
    ev_timer_init(&upkeep->delay, on_delay, 0, g_random_double_range(0.5, 1));
    ev_timer_again(ledger->loop->ev, &upkeep->compaction);
    ev_timer_again(ledger->loop->ev, &upkeep->delay);
}

void upkeep_stop(struct ledger *ledger)
{
    struct ledger_upkeep *upkeep = g_steal_pointer(&ledger->upkeep);
    catalog_stop_observing(ledger->catalog, &upkeep->observer);
    ev_timer_stop(ledger->loop->ev, &upkeep->compaction);
    ev_timer_stop(ledger->loop->ev, &upkeep->delay);
    task_cancel(&upkeep->clear);
    for (size_t i = 0; i < BUFFER_COUNT(&upkeep->suspects, struct suspect); i++)
        slice_free(&BUFFER_ITEM(&upkeep->suspects, struct suspect, i)->name);
    buffer_free(&upkeep->suspects);
    g_free(upkeep);
}
