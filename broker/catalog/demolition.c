/* demolition.c: a deleted vhost loses its name and its entries at once, and its queues, exchanges
 * and bindings a slice at a time. */
#include "broker/catalog/internal.h"

enum {
    REMOVALS_PER_TURN = 256
};

/* The default exchange goes last, since whatever is left may still route by it. */
static bool remove_some(struct catalog *catalog, const struct vhost *vhost)
{
    for (int i = 0; i < REMOVALS_PER_TURN && registry_last_in_vhost(vhost); i++)
        effects_remove(catalog, registry_last_in_vhost(vhost));
    return !registry_last_in_vhost(vhost);
}

static void finish(struct demolition *demolition)
{
    struct catalog *catalog = demolition->catalog;
    CATALOG_TELL(catalog, removed, &demolition->vhost->entry.definition);
    LIST_REMOVE(demolition, link);
    struct submission *submission;
    while ((submission = TAILQ_FIRST(&demolition->waiting))) {
        TAILQ_REMOVE(&demolition->waiting, submission, link);
        submission_answer(submission, NULL);
    }
    registry_free_detached(demolition->vhost);
    slice_free(&demolition->acting_user);
    g_free(demolition);
}

static void run(struct task *task)
{
    struct demolition *demolition = CONTAINER_OF(task, struct demolition, task);
    struct catalog *catalog = demolition->catalog;
    catalog->planning = true;
    catalog->acting_user = demolition->acting_user;
    catalog->echoes = demolition->echoes;
    if (remove_some(catalog, demolition->vhost))
        finish(demolition);
    else
        loop_yield(catalog->options.loop, task);
    catalog->acting_user = (struct slice){0};
    catalog->echoes = false;
    submissions_plan(catalog);
}

void demolition_start(struct catalog *catalog, struct vhost *vhost)
{
    sweep_finish(vhost);
    bool is_empty = remove_some(catalog, vhost);
    g_autoptr(GPtrArray) dependants = registry_dependants(catalog, &vhost->entry);
    for (guint i = 0; i < dependants->len; i++)
        effects_remove(catalog, dependants->pdata[i]);
    CATALOG_TELL(catalog, vhost_closed, vhost);
    registry_detach(catalog, vhost);

    struct demolition *demolition = g_new(struct demolition, 1);
    *demolition = (struct demolition){.catalog = catalog,
                                      .vhost = vhost,
                                      .acting_user = slice_copy(catalog->acting_user),
                                      .echoes = catalog->echoes,
                                      .task.run = run};
    TAILQ_INIT(&demolition->waiting);
    LIST_INSERT_HEAD(&catalog->demolitions, demolition, link);
    if (is_empty)
        finish(demolition);
    else
        loop_yield(catalog->options.loop, &demolition->task);
}

struct demolition *demolition_find(const struct catalog *catalog, struct slice vhost)
{
    struct demolition *demolition;
    LIST_FOREACH (demolition, &catalog->demolitions, link) {
        if (slice_equal(demolition->vhost->name, vhost))
            break;
    }
    return demolition;
}
