#include "lib/base/worker.h"

#include "lib/base/macros.h"

struct worker_pool {
    struct worker worker;
    struct loop *loop;
    GThreadPool *threads;
    GAsyncQueue *finished;
    ev_async wake;
    size_t unfinished;
};

static void run_job(gpointer item, gpointer context)
{
    struct worker_pool *pool = context;
    struct job *job = item;
    job->run(job);
    g_async_queue_push(pool->finished, job);
    ev_async_send(pool->loop->ev, &pool->wake);
}

static void on_wake(struct ev_loop *ev, ev_async *watcher, int events G_GNUC_UNUSED)
{
    struct worker_pool *pool = CONTAINER_OF(watcher, struct worker_pool, wake);
    /* Only those finished by now, so that a chain of quick jobs cannot hold the loop. */
    for (int left = g_async_queue_length(pool->finished); left > 0; left--) {
        struct job *job = g_async_queue_pop(pool->finished);
        if (--pool->unfinished == 0)
            ev_unref(ev);
        job->finish(job);
    }
}

static void submit(struct worker *worker, struct job *job)
{
    struct worker_pool *pool = CONTAINER_OF(worker, struct worker_pool, worker);
    if (pool->unfinished++ == 0)
        ev_ref(pool->loop->ev);
    g_thread_pool_push(pool->threads, job, NULL);
}

struct worker *worker_pool_new(struct loop *loop, int threads)
{
    struct worker_pool *pool = g_new0(struct worker_pool, 1);
    pool->worker.submit = submit;
    pool->loop = loop;
    pool->finished = g_async_queue_new();
    pool->threads = g_thread_pool_new(run_job, pool, threads, TRUE, NULL);
    ev_async_init(&pool->wake, on_wake);
    ev_async_start(loop->ev, &pool->wake);
    ev_unref(loop->ev);
    return &pool->worker;
}

void worker_pool_free(struct worker *worker)
{
    struct worker_pool *pool = CONTAINER_OF(worker, struct worker_pool, worker);
    WR_ASSERT(pool->unfinished == 0);
    g_thread_pool_free(pool->threads, FALSE, TRUE);
    g_async_queue_unref(pool->finished);
    ev_ref(pool->loop->ev);
    ev_async_stop(pool->loop->ev, &pool->wake);
    g_free(pool);
}
