/* migrate_messages.c: gives each queue that has messages a shovel, until all are empty at once: one
 * may still dead-letter into another. A shovel does not retry, so a message that the node refuses
 * stops its queue instead of repeating those before it. */
#include "cli/ctl/headcount.h"
#include "cli/ctl/migrate.h"
#include "cli/ctl/output.h"
#include "cli/ctl/table.h"

#include <signal.h>

enum {
    MOST_SHOVELS = 64,
    FIRST_PAUSE_US = 20 * 1000,
    LONGEST_PAUSE_US = G_USEC_PER_SEC,
    QUIET_US = 3 * G_USEC_PER_SEC,
    ENDING_US = 10 * G_USEC_PER_SEC
};

struct move {
    const char *vhost;
    struct headcount count; /* its refusal is also any other reason to give the queue up */
    char *shovel;           /* its name */
    enum {
        IDLE,
        MOVING,
        ENDING
    } stage;
    bool has_had_shovel, is_settled;
    json_int_t moved_earlier, forwarded, expected;
    guint node; /* a hash of the name of the one that has forwarded those */
    int64_t active_us;
};

struct mover {
    struct ctl *ctl;
    const struct source *source;
    struct move *moves; /* by vhost */
    size_t count;
    int64_t reported_us;
    json_int_t reported;
};

#define EACH_MOVE(move, mover)                                                                     \
    for (struct move * (move) = (mover)->moves; (move) < (mover)->moves + (mover)->count; (move)++)

static volatile sig_atomic_t is_interrupted;

static void on_signal(int number G_GNUC_UNUSED)
{
    is_interrupted = true;
}

static bool count_at_source(struct mover *mover)
{
    for (size_t first = 0, next = 0; first < mover->count; first = next) {
        const char *vhost = mover->moves[first].vhost;
        g_autoptr(GPtrArray) counts = g_ptr_array_new();
        for (; next < mover->count && g_str_equal(mover->moves[next].vhost, vhost); next++) {
            if (!mover->moves[next].count.refusal)
                g_ptr_array_add(counts, &mover->moves[next].count);
        }
        g_autofree char *uri = source_uri(mover->source, vhost);
        struct client_url url;
        struct error error;
        if (!client_url_parse(uri, &url, &error) || !headcount_take(&url, counts, &error))
            return ctl_fail(mover->ctl, EX_UNAVAILABLE, "cannot ask the source over AMQP: %s",
                            error.text);
    }
    return true;
}

/* Lets each queue find its row of a listing. Returns a reference. */
static json_t *get_by_vhost_and_name(struct ctl *ctl, const char *path)
{
    json_auto_t *rows = call_get(ctl, path);
    json_t *vhosts = rows ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const char *vhost = member_text(row, "vhost");
        if (!json_object_get(vhosts, vhost))
            json_object_set_new(vhosts, vhost, json_object());
        json_object_set(json_object_get(vhosts, vhost), member_text(row, "name"), row);
    }
    return vhosts;
}

static char *shovel_path(const struct move *move, const char *prefix, const char *suffix)
{
    g_autofree char *vhost = g_uri_escape_string(move->vhost, NULL, false);
    return g_strconcat(prefix, "/", vhost, "/", move->shovel, suffix, NULL);
}

static bool delete_shovel(struct ctl *ctl, const struct move *move)
{
    g_autofree char *path = shovel_path(move, "parameters/shovel", "");
    return call_make(ctl, &(struct call){"DELETE", path, .refusal = {404, EX_OK}});
}

static void note_begun(struct move *move)
{
    move->stage = MOVING;
    move->has_had_shovel = true;
    move->is_settled = false;
    move->expected = move->count.ready;
    move->active_us = g_get_monotonic_time();
}

/* Its low priority leaves to the source's own consumers what they can take. */
static bool start_shovel(const struct mover *mover, struct move *move)
{
    g_autofree char *from = source_uri(mover->source, move->vhost);
    g_autofree char *vhost = g_uri_escape_string(move->vhost, NULL, false);
    json_auto_t *parameter =
        json_pack("{s{ss ss sb s{si} ss+ ss sb si}}", "value", "src-uri", from, "src-queue",
                  move->count.queue, "src-predeclared", true, "src-consumer-args", "x-priority", -1,
                  "dest-uri", "amqp:///", vhost, "dest-queue", move->count.queue,
                  "dest-predeclared", true, "reconnect-delay", 0);
    g_autofree char *body = json_dumps(parameter, JSON_COMPACT);
    g_autofree char *path = shovel_path(move, "parameters/shovel", "");
    note_begun(move);
    return call_transfer(mover->ctl, &(struct call){"PUT", path},
                         &(struct http_exchange){.body = slice_of_string(body)});
}

/* It stops once what is under way has been confirmed, so that nothing is repeated or put back. */
static bool finish_shovel(struct ctl *ctl, struct move *move)
{
    g_autofree char *path = shovel_path(move, "shovels/vhost", "/finish");
    move->stage = ENDING;
    return call_make(ctl, &(struct call){"POST", path, "", .refusal = {404, EX_OK}});
}

static void note_ended(struct move *move)
{
    move->stage = IDLE;
    move->moved_earlier += move->forwarded;
    move->forwarded = 0;
}

/* A shovel that has moved to another member counts from 0 again. */
static void note_forwarded(struct move *move, const json_t *status)
{
    guint node = g_str_hash(member_text(status, "node"));
    if (node != move->node)
        move->moved_earlier += move->forwarded;
    move->node = node;
    move->forwarded = member_number(status, "forwarded");
}

/* Messages on the wire show on neither side, so fewer than expected call for a wait: they may also
 * have expired, or gone to another consumer. */
static void follow_shovel(struct move *move, const json_t *status)
{
    int64_t now_us = g_get_monotonic_time();
    if (member_number(status, "forwarded") != move->forwarded)
        move->active_us = now_us;
    note_forwarded(move, status);
    move->is_settled = move->count.ready == 0 && member_number(status, "remaining_unacked") == 0 &&
                       (move->forwarded >= move->expected || now_us - move->active_us > QUIET_US);
    if (json_object_get(status, "reason") && !move->count.refusal) {
        move->count.refusal = g_strdup(member_text(status, "reason"));
        output_note("Stopped: queue '%s' in vhost '%s': %s", move->count.queue, move->vhost,
                    move->count.refusal);
    }
}

/* Also adopts those that a run which was killed has left. */
static bool look_at_shovels(struct mover *mover)
{
    json_auto_t *shovels = get_by_vhost_and_name(mover->ctl, "shovels");
    if (!shovels)
        return false;
    EACH_MOVE(move, mover)
    {
        const json_t *status = json_object_get(json_object_get(shovels, move->vhost), move->shovel);
        bool is_left_over = status && !move->has_had_shovel;
        if (is_left_over)
            note_begun(move);
        if ((is_left_over || move->stage == ENDING) &&
            g_str_equal(member_text(status, "state"), "terminated")) {
            note_forwarded(move, status);
            note_ended(move);
            if (!delete_shovel(mover->ctl, move))
                return false;
        } else if (status && move->stage == MOVING) {
            follow_shovel(move, status);
        } else if (!status &&
                   (move->stage == ENDING || g_get_monotonic_time() - move->active_us > QUIET_US)) {
            note_ended(move);
        }
    }
    return true;
}

static bool is_waiting(const struct move *move)
{
    return move->stage == IDLE && move->count.ready > 0 && !move->count.refusal;
}

static bool is_done(const struct move *move)
{
    return move->count.refusal ||
           (move->stage == IDLE ? !is_waiting(move) : move->stage == MOVING && move->is_settled);
}

/* A shovel with nothing to do stays for more, unless another queue needs its place. */
static bool deal_shovels(struct mover *mover)
{
    size_t running = 0;
    size_t waiting = 0;
    EACH_MOVE(move, mover)
    {
        running += move->stage != IDLE;
        waiting += is_waiting(move);
    }
    bool is_crowded = running + waiting > MOST_SHOVELS;
    EACH_MOVE(move, mover)
    {
        if (move->stage == MOVING && is_done(move) && (is_crowded || move->count.refusal) &&
            !finish_shovel(mover->ctl, move))
            return false;
        if (is_waiting(move) && running++ < MOST_SHOVELS && !start_shovel(mover, move))
            return false;
    }
    return true;
}

/* True if all are done. */
static bool report_progress(struct mover *mover)
{
    size_t done = 0;
    json_int_t moved = 0;
    json_int_t left = 0;
    EACH_MOVE(move, mover)
    {
        done += is_done(move);
        moved += move->moved_earlier + move->forwarded;
        left += move->count.ready;
    }
    int64_t now_us = g_get_monotonic_time();
    bool is_due = done == mover->count || now_us - mover->reported_us >= LONGEST_PAUSE_US;
    if (output_is_chatty(mover->ctl) && is_due && (moved != mover->reported || left > 0)) {
        output_note("Moved %lld messages, %lld wait; %zu of %zu queues are done", moved, left, done,
                    mover->count);
        mover->reported = moved;
        mover->reported_us = now_us;
    }
    return done == mover->count;
}

static bool move_all(struct mover *mover)
{
    bool follows = ctl_flag(mover->ctl, OPTION_FOLLOW);
    for (gulong pause_us = FIRST_PAUSE_US;; pause_us = MIN(pause_us * 3 / 2, LONGEST_PAUSE_US)) {
        if (!count_at_source(mover) || !look_at_shovels(mover))
            return false;
        if (is_interrupted || (report_progress(mover) && !follows))
            return true;
        if (!deal_shovels(mover))
            return false;
        for (gulong slept_us = 0; slept_us < pause_us && !is_interrupted;
             slept_us += FIRST_PAUSE_US)
            g_usleep(FIRST_PAUSE_US);
    }
}

static bool has_shovels(const struct mover *mover)
{
    EACH_MOVE(move, mover)
    {
        if (move->stage != IDLE)
            return true;
    }
    return false;
}

/* Also after a failure or the timeout, and so with time of its own. */
static bool remove_shovels(struct mover *mover)
{
    struct ctl *ctl = mover->ctl;
    ctl->deadline_us = -1;
    EACH_MOVE(move, mover)
    {
        if (move->stage == MOVING && !finish_shovel(ctl, move))
            return false;
    }
    int64_t until_us = g_get_monotonic_time() + ENDING_US;
    while (has_shovels(mover) && g_get_monotonic_time() < until_us) {
        g_usleep(FIRST_PAUSE_US);
        if (!look_at_shovels(mover))
            return false;
    }
    EACH_MOVE(move, mover)
    {
        if (move->has_had_shovel && !delete_shovel(ctl, move))
            return false;
    }
    return true;
}

static bool print_table(struct mover *mover)
{
    json_auto_t *ours = get_by_vhost_and_name(mover->ctl, "queues?columns=vhost,name,messages");
    if (!ours)
        return false;
    json_auto_t *rows = json_array();
    EACH_MOVE(move, mover)
    {
        const struct headcount *count = &move->count;
        const json_t *here = json_object_get(json_object_get(ours, move->vhost), count->queue);
        g_autofree char *problem = g_utf8_make_valid(count->refusal ? count->refusal : "", -1);
        json_t *row =
            json_pack("{ss ss sI sI sI sI ss}", "vhost", move->vhost, "name", count->queue, "moved",
                      move->moved_earlier + move->forwarded, "at_source", (json_int_t)count->ready,
                      "here", member_number(here, "messages"), "source_consumers",
                      (json_int_t)count->consumers, "problem", problem);
        json_array_append_new(rows, row);
    }
    return table_print(mover->ctl,
                       COLUMNS({"vhost"}, {"name"}, {"moved"}, {"at_source"}, {"here"},
                               {"source_consumers"}, {"problem"}),
                       rows, !ctl_flag(mover->ctl, OPTION_SILENT));
}

static bool judge(const struct mover *mover)
{
    size_t failed = 0;
    size_t unfinished = 0;
    EACH_MOVE(move, mover)
    {
        failed += move->count.refusal != NULL;
        unfinished += move->count.ready > 0;
    }
    if (failed)
        return ctl_fail(mover->ctl, EX_UNAVAILABLE, "queues with a problem: %zu", failed);
    return !unfinished || ctl_flag(mover->ctl, OPTION_DRY_RUN) ||
           ctl_fail(mover->ctl, EX_TEMPFAIL,
                    "queues with messages left at the source: %zu; run it again to go on",
                    unfinished);
}

static bool move_and_tidy(struct mover *mover)
{
    /* A second signal is not caught. */
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    bool has_moved = move_all(mover);
    return remove_shovels(mover) && has_moved;
}

static int by_vhost_and_name(const void *left, const void *right)
{
    const struct move *a = left;
    const struct move *b = right;
    int order = strcmp(a->vhost, b->vhost);
    return order ? order : strcmp(a->count.queue, b->count.queue);
}

bool messages_migrate(struct ctl *ctl, const struct source *source, const json_t *queues)
{
    struct mover mover = {ctl, source, g_new(struct move, json_array_size(queues) + 1)};
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        const char *name = member_text(queue, "name");
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
        if (!member_flag(queue, "auto_delete"))
            mover.moves[mover.count++] =
                (struct move){.vhost = member_text(queue, "vhost"),
                              .count.queue = name,
                              .shovel = g_strdup_printf("migrate-%.32s", digest)};
    }
    qsort(mover.moves, mover.count, sizeof(*mover.moves), by_vhost_and_name);
    bool ok = (ctl_flag(ctl, OPTION_DRY_RUN) || move_and_tidy(&mover)) && count_at_source(&mover) &&
              print_table(&mover) && judge(&mover);
    EACH_MOVE(move, &mover)
    {
        g_free(move->shovel);
        g_free(move->count.refusal);
    }
    g_free(mover.moves);
    return ok;
}
