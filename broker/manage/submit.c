#include "broker/manage/submit.h"

#include "broker/manage/changes.h"

struct waiting {
    struct change_waiter waiter;
    struct call *call;
    submit_done *done;
    void *context;
    bool may_be_gone;
};

static void on_changed(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                       struct destination *declared G_GNUC_UNUSED)
{
    const struct waiting *waiting = CONTAINER_OF(waiter, struct waiting, waiter);
    if (refusal && !(waiting->may_be_gone && refusal->code == AMQP_NOT_FOUND))
        call_refuse(waiting->call, refusal);
    else
        waiting->done(waiting->call, waiting->context, waiter->existed);
}

static void stop_waiting(void *state)
{
    struct waiting *waiting = state;
    catalog_abandon(&waiting->waiter);
    g_free(waiting);
}

static void start(const struct waiting *model, const struct change *change)
{
    struct call *call = model->call;
    struct waiting *waiting = call_keep(call, g_memdup2(model, sizeof(*model)), stop_waiting);
    waiting->waiter.done = on_changed;
    struct change signed_change = *change;
    signed_change.user = call->caller.name;
    catalog_submit(call_catalog(call), &signed_change, &waiting->waiter);
}

void submit_then(struct call *call, const struct change *change, submit_done *done, void *context)
{
    start(&(struct waiting){.call = call, .done = done, .context = context}, change);
}

static void answer(struct call *call, void *context G_GNUC_UNUSED, bool existed)
{
    call_reply(call, existed ? MHD_HTTP_NO_CONTENT : MHD_HTTP_CREATED, NULL);
}

void submit(struct call *call, const struct change *change)
{
    submit_then(call, change, answer, NULL);
}

static void answer_updated(struct call *call, void *context, bool existed G_GNUC_UNUSED)
{
    answer(call, context, true);
}

void submit_update(struct call *call, const struct change *change)
{
    submit_then(call, change, answer_updated, NULL);
}

static void delete_next(struct call *call, void *context, bool existed G_GNUC_UNUSED)
{
    struct buffer *keys = context;
    while (buffer_len(keys)) {
        const struct entry_key key = *BUFFER_ITEM(keys, struct entry_key, 0);
        BUFFER_SHIFT(keys, struct entry_key);
        if (catalog_find_entry(call_catalog(call), &key)) {
            const struct change change = change_deleting(&key);
            start(
                &(struct waiting){
                    .call = call, .done = delete_next, .context = keys, .may_be_gone = true},
                &change);
            return;
        }
    }
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static void free_keys(void *keys)
{
    buffer_free(keys);
    g_free(keys);
}

void submit_deletions(struct call *call, struct buffer *keys)
{
    delete_next(call, call_keep(call, g_memdup2(keys, sizeof(*keys)), free_keys), false);
}
