#include "lib/net/tls_reloader.h"

#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/macros.h"

#include <sys/stat.h>

static const ev_tstamp CHECK_INTERVAL_S = 1;

/* The worker's, while it runs. */
struct check {
    struct job job;
    const struct tls_options *options;
    uint64_t last_seen, last_tried; /* fingerprints */
    bool is_forced, has_tried;
    SSL_CTX *loaded;
    struct error error;
};

struct tls_reloader {
    struct loop *loop;
    struct worker *worker;
    SSL_CTX *context;
    ev_timer tick;
    bool is_checking, must_load, is_closed;
    struct check check;
};

/* stat() follows links, so it also sees a renewal that only points one elsewhere. */
static uint64_t fingerprint(const struct tls_options *options)
{
    const char *paths[] = {options->cacertfile, options->certfile, options->keyfile};
    uint64_t hash = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct stat file;
        if (!paths[i] || stat(paths[i], &file) != 0)
            continue;
        const uint64_t facts[] = {i, file.st_ino, (uint64_t)file.st_size,
                                  (uint64_t)file.st_ctim.tv_sec, (uint64_t)file.st_ctim.tv_nsec};
        hash = hash_keyed(slice_of(facts, sizeof(facts)), hash);
    }
    return hash;
}

static void run_check(struct job *job)
{
    struct check *check = CONTAINER_OF(job, struct check, job);
    uint64_t seen = fingerprint(check->options);
    /* A renewal writes several files, so a change counts once it has held still for an interval. */
    check->has_tried = check->is_forced || (seen == check->last_seen && seen != check->last_tried);
    check->last_seen = seen;
    if (check->has_tried) {
        check->last_tried = seen;
        check->loaded = tls_context_new(check->options, &check->error);
        OPENSSL_thread_stop(); /* a pooled thread may outlive OpenSSL's clean-up at exit */
    }
}

static void start_check(struct tls_reloader *reloader)
{
    if (reloader->is_checking)
        return;
    reloader->is_checking = true;
    reloader->check.is_forced = reloader->must_load;
    reloader->must_load = false;
    worker_submit(reloader->worker, &reloader->check.job);
}

static void finish_check(struct job *job)
{
    struct tls_reloader *reloader = CONTAINER_OF(job, struct tls_reloader, check.job);
    struct check *check = &reloader->check;
    reloader->is_checking = false;
    if (check->loaded) {
        SSL_CTX_free(reloader->context);
        reloader->context = g_steal_pointer(&check->loaded);
        log_info("reloaded the TLS certificate from %s", check->options->certfile);
    } else if (check->has_tried) {
        log_error("keeping the previous TLS certificate: %s", check->error.text);
    }
    if (reloader->is_closed)
        tls_reloader_close(reloader);
    else if (reloader->must_load)
        start_check(reloader);
}

static void on_tick(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    ev_timer_again(ev, timer); /* or libev would make up for lost time with a burst of ticks */
    start_check(CONTAINER_OF(timer, struct tls_reloader, tick));
}

struct tls_reloader *tls_reloader_open(struct loop *loop, struct worker *worker,
                                       const struct tls_options *options, struct error *error)
{
    uint64_t seen = fingerprint(options);
    SSL_CTX *context = tls_context_new(options, error);
    if (!context)
        return NULL;

    struct tls_reloader *reloader = g_new(struct tls_reloader, 1);
    *reloader = (struct tls_reloader){.loop = loop,
                                      .worker = worker,
                                      .context = context,
                                      .check = {.job = {.run = run_check, .finish = finish_check},
                                                .options = options,
                                                .last_seen = seen,
                                                .last_tried = seen}};
    ev_timer_init(&reloader->tick, on_tick, CHECK_INTERVAL_S, CHECK_INTERVAL_S);
    ev_timer_start(loop->ev, &reloader->tick);
    return reloader;
}

void tls_reloader_close(struct tls_reloader *reloader)
{
    ev_timer_stop(reloader->loop->ev, &reloader->tick);
    reloader->is_closed = true;
    if (reloader->is_checking)
        return; /* finish_check() comes back here */
    SSL_CTX_free(reloader->context);
    g_free(reloader);
}

SSL_CTX *tls_reloader_context(const struct tls_reloader *reloader)
{
    return reloader->context;
}

void tls_reloader_force(struct tls_reloader *reloader)
{
    reloader->must_load = true;
    start_check(reloader);
}
