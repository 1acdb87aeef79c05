#include "broker/cluster/lookup.h"

#include "lib/base/macros.h"

struct lookup {
    struct job job;
    char *host;
    uint16_t port;
    bool is_found;
    union address address;
    struct error error;
    lookup_callback *done; /* NULL once it is cancelled */
    void *context;
};

static void run(struct job *job)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    lookup->is_found =
        address_resolve(lookup->host, lookup->port, &lookup->address, &lookup->error);
}

static void finish(struct job *job)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    if (lookup->done)
        lookup->done(lookup->context, lookup->is_found ? &lookup->address : NULL, &lookup->error);
    g_free(lookup->host);
    g_free(lookup);
}

struct lookup *lookup_start(struct worker *worker, const char *host, uint16_t port,
                            lookup_callback *done, void *context)
{
    struct lookup *lookup = g_new(struct lookup, 1);
    *lookup = (struct lookup){.job = {run, finish},
                              .host = g_strdup(host),
                              .port = port,
                              .done = done,
                              .context = context};
    worker_submit(worker, &lookup->job);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    lookup->done = NULL;
}
