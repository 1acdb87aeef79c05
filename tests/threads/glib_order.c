/* Tells ThreadSanitizer what GLib orders: its locks are bare futexes, which the sanitizer cannot
 * see. The linker routes our calls through here. An item that passes through a queue or a pool
 * orders only its own sender and receiver, so a job that touches what it does not own is found. */
#include <glib.h>

// NOLINTBEGIN(*reserved-identifier,cert-dcl*,readability-identifier-naming): not our names
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__)

void __tsan_acquire(void *address);
void __tsan_release(void *address);
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

/* For GLib's own memory, which it allocates on one thread and frees on another. */
#define UNWATCHED(statement)                                                                       \
    do {                                                                                           \
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);                                             \
        statement;                                                                                 \
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);                                               \
    } while (0)

struct pool {
    GFunc run;
    gpointer context;
};

WRAP(void, g_mutex_lock, GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock, GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

WRAP(void, g_async_queue_push, GAsyncQueue *queue, gpointer item)
{
    __tsan_release(item);
    UNWATCHED(__real_g_async_queue_push(queue, item));
}

WRAP(gpointer, g_async_queue_pop, GAsyncQueue *queue)
{
    gpointer item = __real_g_async_queue_pop(queue);
    __tsan_acquire(item);
    return item;
}

static void run_item(gpointer item, gpointer context)
{
    struct pool *pool = context;
    __tsan_acquire(item);
    pool->run(item, pool->context);
    __tsan_release(pool);
}

WRAP(GThreadPool *, g_thread_pool_new, GFunc run, gpointer context, gint threads,
     gboolean is_exclusive, GError **error)
{
    struct pool *pool = g_new(struct pool, 1);
    *pool = (struct pool){run, context};
    GThreadPool *made;
    UNWATCHED(made = __real_g_thread_pool_new(run_item, pool, threads, is_exclusive, error));
    return made;
}

WRAP(gboolean, g_thread_pool_push, GThreadPool *threads, gpointer item, GError **error)
{
    __tsan_release(item);
    gboolean ok;
    UNWATCHED(ok = __real_g_thread_pool_push(threads, item, error));
    return ok;
}

WRAP(void, g_thread_pool_free, GThreadPool *threads, gboolean is_immediate, gboolean waits)
{
    struct pool *pool;
    UNWATCHED(pool = threads->user_data);
    UNWATCHED(__real_g_thread_pool_free(threads, is_immediate, waits));
    __tsan_acquire(pool);
    g_free(pool);
}
// NOLINTEND(*reserved-identifier,cert-dcl*,readability-identifier-naming)
