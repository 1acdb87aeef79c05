/* ledger_sync.c: asks etcd, a few times a second, whose keys it holds and how far they go; and
 * while the answer agrees with what this node remembers, lists and watches them. */
#include "broker/cluster/ledger_internal.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <inttypes.h>

#define CHECK_INTERVAL_S 0.25
#define RECHECK_S 0.02
#define PATIENCE_NS (1000 * (uint64_t)1000000)
#define WATCH_PATIENCE_NS (3000 * (uint64_t)1000000)
#define REMEDY "; definitions and failovers wait until it is repaired, or reseeded from a disc node"

enum {
    CHECK_TIMEOUT_MS = 600, /* so that a frozen endpoint is left before a failover needs it */
    SLOW_CHECK_TIMEOUT_MS = 2000,
    FAILURES_TO_BE_DOWN = 3,
};

enum knowledge {
    NEEDS_LIST,
    IS_LISTING,
    HAS_LISTED, /* nothing is deleted until a check has shown that it was the same etcd throughout
                 */
    IS_COMPLETE,
};

struct ledger_sync {
    struct ledger *ledger;
    ev_timer timer;
    struct etcd_call *check, *reading; /* the second is the list or the watch */
    struct anchor checked;
    uint64_t checked_ns, answered_ns;
    unsigned failures;
    bool is_doubted; /* a write has failed since the last check began */
    bool may_write;
    struct charter charter;

    enum knowledge knowledge;
    bool is_torn;
    uint64_t listed, cursor; /* the head as it was listed, and etcd's revision to watch from */

    /* A check has found a head that the watch has yet to reach. */
    uint64_t awaited, awaited_ns, progress_ns;
};

static void check_after(struct ledger_sync *sync, double delay_s)
{
    ev_timer_stop(sync->ledger->loop->ev, &sync->timer);
    ev_timer_set(&sync->timer, delay_s, 0);
    ev_timer_start(sync->ledger->loop->ev, &sync->timer);
}

void sync_check_now(struct ledger *ledger)
{
    struct ledger_sync *sync = ledger->sync;
    sync->is_doubted = true;
    if (!sync->check && ev_timer_remaining(ledger->loop->ev, &sync->timer) > RECHECK_S)
        check_after(sync, RECHECK_S);
}

static void stop_reading(struct ledger_sync *sync)
{
    g_clear_pointer(&sync->reading, etcd_cancel);
    sync->awaited = 0;
    if (sync->knowledge != IS_COMPLETE)
        sync->knowledge = NEEDS_LIST;
}

static void advance_anchor(struct ledger *ledger, uint64_t member, uint64_t revision)
{
    if (revision <= ledger->anchor.revision)
        return;
    ledger->anchor = (struct anchor){member, revision};
    copy_save_soon(ledger);
}

static void note_head(struct ledger *ledger, const struct etcd_pair *head)
{
    struct reader value = reader_of(head->value);
    uint64_t member = read_u64(&value);
    if (member)
        advance_anchor(ledger, member, revision_in(ledger->generation, head->revision));
}

static void apply_pairs(void *context, const struct etcd_pair *pairs, size_t count)
{
    struct ledger *ledger = ((struct ledger_sync *)context)->ledger;
    for (const struct etcd_pair *pair = pairs; pair < pairs + count; pair++) {
        struct slice name;
        int family = key_parse(ledger, pair->key, &name);
        if (family == FAMILY_HEAD)
            note_head(ledger, pair);
        else if (family && family != FAMILY_WITNESS)
            view_update(ledger, family, name, pair->value,
                        revision_in(ledger->generation, pair->revision));
    }
}

static void note_progress(struct ledger_sync *sync)
{
    struct ledger *ledger = sync->ledger;
    if (sync->awaited && ledger->applied >= sync->awaited) {
        sync->awaited = 0;
        ledger->current_as_of_ns = sync->awaited_ns;
        ledger_announce(ledger);
    }
}

static void on_changes(void *context, const struct etcd_pair *pairs, size_t count)
{
    struct ledger_sync *sync = context;
    struct ledger *ledger = sync->ledger;
    /* The keys are being wiped or replaced, and none of that is a change to follow. */
    for (size_t i = 0; i < count; i++) {
        struct slice name;
        if (key_is_charter(ledger, pairs[i].key) ||
            (pairs[i].is_deleted && key_parse(ledger, pairs[i].key, &name) == FAMILY_HEAD)) {
            sync->knowledge = NEEDS_LIST;
            stop_reading(sync);
            sync_check_now(ledger);
            return;
        }
    }
    apply_pairs(sync, pairs, count);
    sync->cursor = pairs[0].revision;
    sync->progress_ns = clock_monotonic_ns();
    view_end_update(ledger, revision_in(ledger->generation, sync->cursor));
    note_progress(sync);
}

static void on_reading_ended(void *context, const struct etcd_reply *reply)
{
    struct ledger_sync *sync = context;
    sync->reading = NULL;
    if (reply->outcome == ETCD_ANSWERED) {
        sync->knowledge = HAS_LISTED;
    } else {
        log_debug("%s", reply->reason);
        if (reply->outcome == ETCD_COMPACTED)
            sync->knowledge = NEEDS_LIST;
        stop_reading(sync);
    }
    sync_check_now(sync->ledger);
}

static void start_listing(struct ledger_sync *sync, uint64_t head, uint64_t now)
{
    struct ledger *ledger = sync->ledger;
    stop_reading(sync);
    AUTO_KEY all = key_of_all(ledger);
    ledger->listing++;
    sync->knowledge = IS_LISTING;
    sync->is_torn = true;
    sync->listed = head;
    sync->cursor = now;
    sync->reading = etcd_list(ledger->etcd, all.slice, now, apply_pairs, on_reading_ended, sync);
    ledger_set_state(ledger, LEDGER_DOWN, "reading the cluster's definitions from etcd");
}

static void finish_listing(struct ledger_sync *sync)
{
    struct ledger *ledger = sync->ledger;
    view_drop_unlisted(ledger, revision_in(ledger->generation, sync->cursor));
    sync->knowledge = IS_COMPLETE;
    sync->is_torn = false;
    view_end_update(ledger, sync->listed);
}

static void follow(struct ledger_sync *sync, uint64_t head, uint64_t now)
{
    struct ledger *ledger = sync->ledger;
    if (sync->awaited && clock_monotonic_ns() - sync->progress_ns > WATCH_PATIENCE_NS)
        sync->knowledge = NEEDS_LIST;
    if (sync->knowledge == NEEDS_LIST)
        start_listing(sync, head, now);
    if (sync->knowledge == HAS_LISTED)
        finish_listing(sync);
    if (sync->knowledge != IS_COMPLETE)
        return;

    if (!sync->reading)
        sync->reading = etcd_watch(ledger->etcd, slice_of_string(ledger->prefix), sync->cursor,
                                   on_changes, on_reading_ended, sync);
    if (!sync->awaited || ledger->applied >= head) {
        sync->awaited = head;
        sync->awaited_ns = sync->checked_ns;
        sync->progress_ns = clock_monotonic_ns();
    }
    note_progress(sync);
    sync->may_write = true;
    ledger_set_state(ledger, LEDGER_UP, "%s", "");
}

/* Each of the next two is true if the keys in etcd are to be followed. */

static bool judge_as_newcomer(struct ledger *ledger, const struct charter *charter)
{
    bool is_own = charter->id == ledger->options.member;
    if (charter->revision == 0 || (is_own && charter->is_being_seeded)) {
        seed_found_cluster(ledger);
    } else if (!is_own && seed_brings_definitions(ledger)) {
        ledger_set_state(
            ledger, LEDGER_REFUSED,
            "etcd holds another node's cluster, and this node has definitions of its "
            "own, which joining would lose: to join, reset it, with warrenctl reset while it "
            "runs without the etcd settings, or by emptying its data directory");
    } else if (charter->is_being_seeded) {
        ledger_set_state(ledger, LEDGER_DOWN,
                         "waiting for another node to finish writing the cluster to etcd");
    } else {
        ledger->cluster_id = charter->id;
        seed_free(ledger);
        return true;
    }
    return false;
}

static bool judge_as_member(struct ledger_sync *sync, const struct charter *charter,
                            uint64_t witnessed)
{
    struct ledger *ledger = sync->ledger;
    bool has_lost_history = charter->generation < ledger->generation ||
                            (charter->generation == ledger->generation &&
                             witnessed < revision_of_etcd(sync->checked.revision));
    if (charter->revision == 0)
        ledger_set_state(ledger, LEDGER_CONTRADICTED, "etcd has lost the cluster's keys" REMEDY);
    else if (charter->id != ledger->cluster_id)
        ledger_set_state(ledger, LEDGER_CONTRADICTED, "etcd holds another cluster's keys" REMEDY);
    else if (charter->is_being_seeded)
        ledger_set_state(ledger, LEDGER_CONTRADICTED, "etcd is only partly reseeded" REMEDY);
    else if (has_lost_history)
        ledger_set_state(ledger, LEDGER_CONTRADICTED,
                         "etcd has gone back in time: it lacks revision %" PRIu64
                         ", which this node has seen" REMEDY,
                         revision_of_etcd(sync->checked.revision));
    else
        return true;
    return false;
}

static void judge(struct ledger_sync *sync, const struct etcd_reply *reply)
{
    struct ledger *ledger = sync->ledger;
    const struct etcd_pair *head = &reply->results[1].found;
    sync->charter = charter_read(&reply->results[0].found);
    const struct charter *charter = &sync->charter;
    bool is_readable = charter->revision == 0 || charter->format == LEDGER_FORMAT;
    if (!is_readable)
        ledger_set_state(
            ledger, LEDGER_REFUSED,
            "the keys under %s in etcd are in a format that this release does not know",
            ledger->prefix);
    if (!is_readable ||
        !(ledger->cluster_id ? judge_as_member(sync, charter, reply->results[2].found.revision)
                             : judge_as_newcomer(ledger, charter))) {
        stop_reading(sync);
        return;
    }
    if (charter->generation != ledger->generation) {
        ledger->generation = charter->generation;
        sync->knowledge = NEEDS_LIST;
    }
    note_head(ledger, head);
    follow(sync, revision_in(ledger->generation, head->revision), reply->revision);
}

static void note_failure(struct ledger_sync *sync, const char *reason)
{
    struct ledger *ledger = sync->ledger;
    bool is_brief = ++sync->failures < FAILURES_TO_BE_DOWN ||
                    clock_monotonic_ns() - sync->answered_ns < PATIENCE_NS;
    if (is_brief && sync->answered_ns && ledger->state != LEDGER_CONTRADICTED) {
        sync->is_doubted = true;
        return;
    }
    stop_reading(sync);
    ledger_set_state(ledger, LEDGER_DOWN, "waiting for %s", reason);
}

static void on_checked(void *context, const struct etcd_reply *reply)
{
    struct ledger_sync *sync = context;
    struct ledger *ledger = sync->ledger;
    sync->check = NULL;
    sync->may_write = false;
    if (reply->outcome != ETCD_ANSWERED || reply->result_count != 3) {
        note_failure(sync, reply->reason ? reply->reason : "an etcd that answers what it is asked");
    } else if (!seed_is_running(ledger)) {
        sync->failures = 0;
        sync->answered_ns = clock_monotonic_ns();
        judge(sync, reply);
    }
    check_after(sync, sync->is_doubted ? RECHECK_S : CHECK_INTERVAL_S);
    swaps_resume(ledger);
    definitions_resume(ledger);
}

static void check(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct ledger_sync *sync = CONTAINER_OF(timer, struct ledger_sync, timer);
    struct ledger *ledger = sync->ledger;
    AUTO_KEY charter = key_of_charter(ledger);
    AUTO_KEY head = key_of(ledger, FAMILY_HEAD, SLICE(""));
    AUTO_KEY witness = key_of_witness(ledger, ledger->anchor.member, ledger->generation);
    struct etcd_transaction transaction = {0};
    etcd_get(&transaction.then, charter.slice);
    etcd_get(&transaction.then, head.slice);
    etcd_get(&transaction.then, witness.slice);
    sync->checked = ledger->anchor;
    sync->checked_ns = clock_monotonic_ns();
    sync->is_doubted = false;
    sync->check = etcd_transact(
        ledger->etcd, &transaction,
        ledger->state == LEDGER_UP ? CHECK_TIMEOUT_MS : SLOW_CHECK_TIMEOUT_MS, on_checked, sync);
}

bool sync_note_write(struct ledger *ledger, const struct etcd_reply *reply, uint64_t generation)
{
    if (reply->outcome != ETCD_ANSWERED) {
        if (!ledger->write_failure.text[0])
            log_warning("a write failed: %s", reply->reason);
        error_set(&ledger->write_failure, "%s", reply->reason);
    } else {
        ledger->write_failure.text[0] = '\0';
    }
    if (!reply->succeeded || generation != ledger->generation) {
        ledger->sync->may_write = false;
        sync_check_now(ledger);
        return false;
    }
    advance_anchor(ledger, ledger->options.member, revision_in(generation, reply->revision));
    return true;
}

bool sync_may_write(const struct ledger *ledger)
{
    return ledger->sync->may_write && ledger->sync->knowledge == IS_COMPLETE;
}

bool sync_is_consistent(const struct ledger *ledger)
{
    return !ledger->sync->is_torn;
}

const struct charter *sync_charter(const struct ledger *ledger)
{
    return &ledger->sync->charter;
}

void sync_start(struct ledger *ledger)
{
    struct ledger_sync *sync = ledger->sync = g_new0(struct ledger_sync, 1);
    sync->ledger = ledger;
    ev_init(&sync->timer, check);
    check_after(sync, 0);
}

void sync_stop(struct ledger *ledger)
{
    ev_timer_stop(ledger->loop->ev, &ledger->sync->timer);
    g_clear_pointer(&ledger->sync, g_free);
}
