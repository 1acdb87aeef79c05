/* Preloaded into a broker, tells whoever opens the FIFO $WARREN_HEAP_GAUGE how many bytes are
 * allocated. Resident memory would hide a small leak for hours, in the allocator's free space. */
#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *serve(void *path)
{
    int fifo;
    while ((fifo = open(path, O_WRONLY | O_CLOEXEC)) >= 0) {
        uint64_t refresh = 1;
        size_t bytes;
        size_t size = sizeof(bytes);
        if (mallctl("epoch", NULL, NULL, &refresh, sizeof(refresh)) == 0 &&
            mallctl("stats.allocated", &bytes, &size, NULL, 0) == 0)
            dprintf(fifo, "%zu\n", bytes);
        close(fifo);
    }
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, serve, getenv("WARREN_HEAP_GAUGE"));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
