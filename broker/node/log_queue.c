#include "broker/node/log_queue.h"

#include <stdatomic.h>

/* Lines come in bursts. Those that arrive meanwhile need not wake the thread, at the loop's cost.
 */
enum {
    LINGER_US = 1000
};

struct entry {
    struct log_line line;
    size_t dropped_before;
    char text[];
};

struct log_queue {
    const char *name;
    log_writer *write;
    GAsyncQueue *entries;
    atomic_size_t bytes, dropped;
    size_t unreported; /* of the dropped; its thread's own */
    bool is_failing;
};

static size_t size_of(const struct log_line *line)
{
    return sizeof(struct entry) + strlen(line->text) + 1;
}

static bool write_line(struct log_queue *queue, const struct log_line *line)
{
    struct error error;
    bool was_failing = queue->is_failing;
    queue->is_failing = !queue->write(line, &error);
    if (queue->is_failing && !was_failing)
        log_error("%s is losing lines: %s", queue->name, error.text);
    return !queue->is_failing;
}

static void report_dropped(struct log_queue *queue, size_t more)
{
    queue->unreported += more;
    if (queue->unreported == 0)
        return;
    g_autofree char *text = g_strdup_printf("dropped %zu log line(s) that %s could not take",
                                            queue->unreported, queue->name);
    if (write_line(queue, &(struct log_line){LOG_LEVEL_WARNING, g_get_real_time(), text}))
        queue->unreported = 0;
}

static gpointer serve(gpointer context)
{
    struct log_queue *queue = context;
    for (struct entry *entry; (entry = g_async_queue_pop(queue->entries)); g_free(entry)) {
        report_dropped(queue, entry->dropped_before);
        if (!write_line(queue, &entry->line))
            queue->unreported++;
        else if (g_async_queue_length(queue->entries) <= 0)
            report_dropped(queue, atomic_exchange(&queue->dropped, 0));
        queue->bytes -= size_of(&entry->line);
        if (queue->bytes == 0)
            g_usleep(LINGER_US);
    }
    return NULL;
}

struct log_queue *log_queue_new(const char *name, log_writer *write)
{
    struct log_queue *queue = g_new(struct log_queue, 1);
    *queue = (struct log_queue){.name = name, .write = write, .entries = g_async_queue_new()};
    g_thread_unref(g_thread_new("log", serve, queue));
    return queue;
}

void log_queue_push(struct log_queue *queue, const struct log_line *line, bool is_urgent)
{
    size_t size = size_of(line);
    if (queue->bytes + size > LOG_QUEUE_BYTES && !is_urgent) {
        queue->dropped++;
        return;
    }
    struct entry *entry = g_malloc(size);
    entry->line = *line;
    entry->line.text = memcpy(entry->text, line->text, size - sizeof(*entry));
    entry->dropped_before = atomic_exchange(&queue->dropped, 0);
    queue->bytes += size;
    g_async_queue_push(queue->entries, entry);
}

bool log_queue_is_idle(const struct log_queue *queue)
{
    return queue->bytes == 0;
}
