/* warren-server: reads the settings, opens the log, and runs a node until it is told to stop. */
#include "broker/node/command_line.h"
#include "broker/node/logs.h"
#include "broker/process/data_check.h"
#include "broker/process/process.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

/* jemalloc reads this. Freed memory goes back to the system promptly, since alarms watch it, and
 * the loop's cache is deep enough for a turn's worth of messages. */
const char *malloc_conf =
    "background_thread:true,dirty_decay_ms:200,muzzy_decay_ms:0,narenas:2,"
    "oversize_threshold:0,tcache_nslots_small_max:2048,lg_tcache_nslots_mul:6";

/* Absent from a sanitized build. */
__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *value,
                                  size_t size);

static void prepare_process(void)
{
    /* jemalloc 5.3 makes its first arena before it heeds oversize_threshold, and would give back
     * every 8 MiB that is freed, only to fault it in again for the next message. */
    size_t never = SIZE_MAX;
    if (mallctl)
        mallctl("arena.0.oversize_threshold", NULL, NULL, &never, sizeof(never));

    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    (void)signal(SIGPIPE, SIG_IGN); /* a closed log pipe must not end the node */
    (void)signal(SIGHUP, SIG_IGN);  /* it asks for a reload, which only a serving node can do */
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is an error like a full disk */
}

int main(int argc, char **argv)
{
    command_line_handle(argc, argv, data_check_run);
    prepare_process();

    struct config config;
    struct error error;
    bool succeeded = config_load(&config, &error) && logs_open(&config.log, &error);
    config_log_notices(&config);
    succeeded = succeeded && process_run(&config, &error);
    if (succeeded) {
        log_info("stopped");
    } else {
        error_wrap(&error, "cannot start");
        logs_last_words(error.text);
    }
    config_free(&config);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
