#include "broker/manage/canvass.h"

#include "broker/manage/deputy.h"
#include "broker/manage/shares.h"

struct canvass {
    struct call *call;
    struct survey *survey; /* NULL once it has ended */
    void (*then)(struct call *call);
    bool forwards;
    size_t held_bytes;
};

static void release(void *state)
{
    struct canvass *canvass = state;
    struct call *call = canvass->call;
    g_clear_pointer(&canvass->survey, survey_cancel);
    for (size_t i = 0; i < BUFFER_COUNT(&call->answers, struct answer); i++)
        buffer_free(&BUFFER_ITEM(&call->answers, struct answer, i)->body);
    buffer_free(&call->answers);
    call->manage->list_bytes -= canvass->held_bytes;
    g_free(canvass);
}

static struct answer *answer_of(struct call *call, uint64_t member)
{
    size_t index = 0;
    while (index < BUFFER_COUNT(&call->answers, struct answer) &&
           BUFFER_ITEM(&call->answers, struct answer, index)->member != member)
        index++;
    if (index == BUFFER_COUNT(&call->answers, struct answer))
        *BUFFER_PUSH(&call->answers, struct answer) = (struct answer){.member = member};
    return BUFFER_ITEM(&call->answers, struct answer, index);
}

static void on_part(void *context, uint64_t member, struct slice part, bool is_last)
{
    struct canvass *canvass = context;
    struct call *call = canvass->call;
    struct answer *answer = answer_of(call, member);
    unsigned status = deputy_take_status(&part);
    answer->status = is_last ? status : 0;
    if (is_last && status != MHD_HTTP_OK)
        buffer_free(&answer->body);
    if (!call->shares)
        buffer_append(&answer->body, part);
    else if (!is_last || status == MHD_HTTP_OK)
        shares_take(call->shares, part);

    canvass->held_bytes += part.len;
    call->manage->list_bytes += part.len;
    if (canvass->forwards && is_last && status != MHD_HTTP_NOT_FOUND)
        call_respond(call, status, buffer_len(&answer->body) ? JSON_TYPE : NULL, &answer->body);
    else
        call_check_list_bytes(call);
}

static void on_done(void *context)
{
    struct canvass *canvass = context;
    canvass->survey = NULL;
    if (!canvass->call->is_over)
        canvass->then(canvass->call);
}

static bool has_members_to_ask(const struct call *call)
{
    return call->manage->host.cluster && call_catalog(call) && call->request;
}

static void ask(struct canvass model, uint64_t member)
{
    static const struct survey_handler handler = {.on_part = on_part, .on_done = on_done};
    struct call *call = model.call;
    struct canvass *canvass = call_keep(call, g_memdup2(&model, sizeof(model)), release);
    struct buffer question = {0};
    deputy_write_question(call, &question);
    canvass->survey =
        requests_ask(cluster_requests(call->manage->host.cluster), member, REQUEST_MANAGE,
                     buffer_slice(&question), DEPUTY_SILENCE_MS, &handler, canvass);
    buffer_free(&question);
}

void canvass_prepare(struct call *call, void (*then)(struct call *call))
{
    unsigned flags = call->route->flags;
    if (!(flags & (ROUTE_EVERYWHERE | ROUTE_SHARES)) || !has_members_to_ask(call)) {
        then(call);
        return;
    }
    if (flags & ROUTE_SHARES)
        call->shares = call_keep(call, shares_new(), (GDestroyNotify)shares_free);
    ask((struct canvass){.call = call, .then = then}, REQUEST_EVERYONE);
}

void canvass_forward(struct call *call, uint64_t member, void (*then)(struct call *call))
{
    if (has_members_to_ask(call))
        ask((struct canvass){.call = call, .then = then, .forwards = true}, member);
    else
        then(call);
}

bool canvass_has_heard(const struct call *call, const char *node)
{
    FOR_EACH_ANSWER (answer, call) {
        if (answer->status == MHD_HTTP_OK &&
            g_strcmp0(cluster_member_name(call->manage->host.cluster, answer->member), node) == 0)
            return true;
    }
    return false;
}
