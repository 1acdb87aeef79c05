/* driver.h: lets a workload be written as a sequence of steps, each of which runs the loop until it
 * is done. It keeps the first failure, notices a silent broker and signals, and shows progress. */
#pragma once

#include "cli/perf/options.h"
#include "lib/base/loop.h"
#include "lib/net/address.h"

struct driver {
    struct loop *loop;
    const struct options *options;
    union address address;
    SSL_CTX *tls;
    char broker[128]; /* its product and version, once a connection has been opened */

    bool failed;
    struct error error;
    int signal; /* the one that interrupted the run, or 0 */

    bool heard; /* set by whoever hears from the broker, or expects nothing of it */
    double silent_s, timeout_s;

    const char *workload_name;
    char phase[128];
    uint64_t progress, progress_at_tick; /* messages, connections or queues so far */
    bool shows_progress;

    ev_timer tick;
    ev_signal interrupt, terminate;
};

/* Borrows options. Call driver_free() also after a failure, whose cause is in `error`. */
bool driver_init(struct driver *driver, const struct options *options);
void driver_free(struct driver *driver);

/* Names the step that starts now, such as "declaring queues", for progress and for errors. */
void driver_begin(struct driver *driver, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Keeps the first cause, makes every later step fail, and returns false. */
bool driver_fail(struct driver *driver, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Runs one turn of the loop, which may sleep briefly. False once anything has failed. */
bool driver_turn(struct driver *driver);
bool driver_run_for(struct driver *driver, double seconds);
/* Waits for the end of standard input, during which the broker may be silent. */
bool driver_run_until_input_ends(struct driver *driver);

/* Erases the progress line, so that something else can be printed. */
void driver_clear_progress(const struct driver *driver);
