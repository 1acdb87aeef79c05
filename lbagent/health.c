#include "lbagent/health.h"

#include "lib/base/log.h"

enum {
    /* A disk that stalls for max_misses drains the node; this many times as long is down. */
    STALL_PATIENCE = 4
};

static const char *const state_names[] = {
    [HEALTH_UP] = "up", [HEALTH_DRAINING] = "draining", [HEALTH_DOWN] = "down"};

static void G_GNUC_PRINTF(3, 4)
    set(struct health *health, enum health_state state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(health->reason, sizeof(health->reason), format, arguments);
    va_end(arguments);
    /* The reason may quote the broker, and goes into line-based replies. */
    for (char *at = health->reason; *at; at++) {
        if (!g_ascii_isprint(*at))
            *at = '?';
    }

    if (state == health->state)
        return;
    health->state = state;
    health->changes++;
    if (state == HEALTH_UP)
        log_info("the node is up: %s", health->reason);
    else
        log_warning("the node is %s: %s", state_names[state], health->reason);
}

void health_init(struct health *health, const struct health_options *options)
{
    *health = (struct health){.options = *options, .reason = "the first probe has not finished"};
}

void health_tick(struct health *health)
{
    const struct health_options *options = &health->options;
    if (++health->misses <= options->max_misses)
        return;
    const char *failure = health->last_failure.text;
    set(health, HEALTH_DOWN, "no probe was answered for %g s%s%s",
        (double)options->interval_ms * options->max_misses / 1000, *failure ? ": " : "", failure);
}

static void judge(struct health *health, const struct exam *exam)
{
    const struct vitals *vitals = &exam->vitals;
    unsigned patience = health->options.max_misses;
    if (*vitals->waiting_for)
        set(health, HEALTH_DOWN, "it is starting, and waits for %s", vitals->waiting_for);
    else if (!vitals_say_running(vitals))
        set(health, HEALTH_DOWN, "its application is %s", vitals->state);
    else if (*vitals->paused)
        set(health, HEALTH_DOWN, "it is paused: %s", vitals->paused);
    else if (vitals->store_failed)
        set(health, HEALTH_DOWN, "its message store has failed");
    else if (health->stalled_exams >= patience)
        set(health,
            health->stalled_exams >= STALL_PATIENCE * patience ? HEALTH_DOWN : HEALTH_DRAINING,
            "its disk has stalled");
    else if (vitals->drained)
        set(health, HEALTH_DRAINING, "it is drained for maintenance");
    else if (*vitals->unready)
        set(health, HEALTH_DRAINING, "%s", vitals->unready);
    else if (!vitals->is_listening)
        set(health, HEALTH_DRAINING, "no AMQP listener is open");
    else if (vitals->connections >= vitals->connection_limit)
        set(health, HEALTH_DRAINING, "its connection limit is reached");
    else if (exam->has_bad_listener &&
             (health->bad_listener_exams > 1 || health->state != HEALTH_UP))
        set(health, HEALTH_DRAINING, "%s", exam->error.text);
    else if (*vitals->alarm) /* consumers are what clears it, so they must still get in */
        set(health, HEALTH_UP, "publishers are blocked: %s", vitals->alarm);
    else
        set(health, HEALTH_UP, "AMQP answers");
}

void health_take_exam(struct health *health, const struct exam *exam)
{
    if (exam->outcome == EXAM_UNANSWERED) {
        health->last_failure = exam->error;
        return;
    }
    health->misses = 0;
    health->last_failure = (struct error){0};
    if (exam->outcome == EXAM_ABSENT) {
        set(health, HEALTH_DOWN, "it is not running: %s", exam->error.text);
        return;
    }

    uint64_t write = exam->vitals.current_write;
    health->stalled_exams = write && write == health->current_write ? health->stalled_exams + 1 : 0;
    health->current_write = write;
    health->bad_listener_exams = exam->has_bad_listener ? health->bad_listener_exams + 1 : 0;
    health->round_trip_us = exam->round_trip_us;

    bool was_out = health->state == HEALTH_DRAINING || health->state == HEALTH_DOWN;
    judge(health, exam);
    if (health->state == HEALTH_UP)
        weight_update(&health->weight, &health->options.weight, &exam->vitals, was_out);
}

unsigned health_percent(const struct health *health)
{
    return health->state == HEALTH_UP ? health->weight.percent : 0;
}

char *health_report(const struct health *health)
{
    if (health->state == HEALTH_UNKNOWN)
        return NULL;
    json_auto_t *report = json_pack("{ss ss si so}", "state", state_names[health->state], "reason",
                                    health->reason, "weight", health_percent(health), "checkers",
                                    checkers_describe(&health->checkers));
    return json_dumps(report, JSON_COMPACT);
}
