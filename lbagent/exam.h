/* exam.h: one examination of the node on this host. It blocks, so it runs on a worker.
 *
 * Through the control socket, which needs no password, it reads the node's vitals and has it make
 * an AMQP round trip. Then it greets each AMQP listener from outside. */
#pragma once

#include "lib/fetch/http.h"

enum exam_outcome {
    EXAM_ANSWERED,
    EXAM_UNANSWERED, /* which may pass */
    EXAM_ABSENT,     /* nobody listens on the control socket */
};

/* The answer of GET /api/node/vitals. Texts are empty if they do not apply. */
struct vitals {
    char state[16], waiting_for[128], paused[128], unready[128], alarm[64];
    bool drained, store_failed, is_listening;
    uint64_t uptime_ms, busy_ms, current_write;
    uint64_t connections, connection_limit, mem_used, mem_limit, disk_free, disk_free_limit;
};

struct exam {
    enum exam_outcome outcome;
    struct vitals vitals; /* if it answered */
    uint64_t round_trip_us;
    bool has_bad_listener;
    struct error error; /* what went wrong, with the node or with that listener */
};

bool vitals_say_running(const struct vitals *vitals);

/* Takes a few seconds at most. */
void exam_run(struct http *node, struct exam *exam);

/* Tells the node the verdict, for its operators to see. Nothing depends on its arrival. */
void exam_tell(struct http *node, const char *report);
