#include "broker/cluster/requests.h"

#include "broker/cluster/mesh_wire.h"
#include "lib/base/clock.h"

static const ev_tstamp CHECK_SECONDS = 0.05;

/* A payload is one of these, the survey's number, the topic, and a body. */
enum step {
    STEP_ASK,
    STEP_MORE,
    STEP_CANCEL,
    STEP_PART,
    STEP_LAST_PART,
    STEP_FAIL,
};

struct requests {
    struct loop *loop;
    struct mesh *mesh;
    uint64_t self, surveys_made;
    struct mesh_observer observer;
    struct {
        const struct request_service *service;
        void *context;
    } topics[UINT8_MAX + 1];
    GQueue answering, asking;
    struct buffer to_self;
    struct task deliver;
    ev_timer check;
};

struct request {
    struct requests *requests;
    uint64_t asker, number;
    uint8_t topic;
    void *kept;
};

struct answerer {
    uint64_t member, due_ms;
    bool has_ended, is_unlinked;
};

struct survey {
    struct requests *requests;
    uint64_t number;
    unsigned timeout_ms;
    const struct survey_handler *handler; /* NULL once it has ended */
    void *context;
    struct task settle;
    size_t count;
    struct answerer answerers[];
};

static bool send_step(struct requests *requests, uint64_t member, enum step step, uint64_t number,
                      uint8_t topic, struct slice body)
{
    struct buffer *out = mesh_output(requests->mesh, member);
    if (member == requests->self) {
        out = &requests->to_self;
        loop_yield(requests->loop, &requests->deliver);
    }
    if (!out)
        return false;
    size_t start = mesh_frame_begin(out, step < STEP_PART ? MESH_REQUEST : MESH_REPLY);
    buffer_append_u8(out, (uint8_t)step);
    buffer_append_u64(out, number);
    buffer_append_u8(out, topic);
    buffer_append(out, body);
    mesh_frame_end(out, start);
    return true;
}

static void end_request(struct requests *requests, struct request *request, enum step step,
                        struct slice body)
{
    send_step(requests, request->asker, step, request->number, request->topic, body);
    g_queue_remove(&requests->answering, request);
    g_free(request);
}

void request_keep(struct request *request, void *kept)
{
    request->kept = kept;
}

void request_send(struct request *request, struct slice part, bool is_last)
{
    if (is_last)
        end_request(request->requests, request, STEP_LAST_PART, part);
    else
        send_step(request->requests, request->asker, STEP_PART, request->number, request->topic,
                  part);
}

void request_fail(struct request *request)
{
    end_request(request->requests, request, STEP_FAIL, (struct slice){0});
}

static void cancel_request(struct requests *requests, struct request *request)
{
    const struct request_service *service = requests->topics[request->topic].service;
    void *kept = request->kept;
    end_request(requests, request, STEP_FAIL, (struct slice){0});
    if (service->on_cancel)
        service->on_cancel(kept);
}

/* 0 stands for any. */
static struct request *find_request(const struct requests *requests, uint64_t asker,
                                    uint64_t number, uint8_t topic)
{
    for (const GList *item = requests->answering.head; item; item = item->next) {
        struct request *request = item->data;
        if ((!asker || request->asker == asker) && (!number || request->number == number) &&
            (!topic || request->topic == topic))
            return request;
    }
    return NULL;
}

static void cancel_requests(struct requests *requests, uint64_t asker, uint8_t topic)
{
    for (struct request *request; (request = find_request(requests, asker, 0, topic));)
        cancel_request(requests, request);
}

void requests_serve(struct requests *requests, enum request_topic topic,
                    const struct request_service *service, void *context)
{
    cancel_requests(requests, 0, (uint8_t)topic);
    requests->topics[topic].service = service;
    requests->topics[topic].context = context;
}

static void on_question(struct requests *requests, uint64_t asker, uint64_t number, uint8_t topic,
                        struct slice body)
{
    const struct request_service *service = requests->topics[topic].service;
    struct request *request = g_new(struct request, 1);
    *request = (struct request){requests, asker, number, topic, NULL};
    g_queue_push_tail(&requests->answering, request);
    if (service)
        service->on_request(requests->topics[topic].context, request, asker, body);
    else
        request_fail(request);
}

static void await_part(struct survey *survey, struct answerer *answerer)
{
    answerer->due_ms = clock_monotonic_ms() + survey->timeout_ms;
}

static void ask_for_more(struct survey *survey, struct answerer *answerer)
{
    await_part(survey, answerer);
    send_step(survey->requests, answerer->member, STEP_MORE, survey->number, 0, (struct slice){0});
}

static void give_up(struct survey *survey, struct answerer *answerer)
{
    answerer->has_ended = true;
    send_step(survey->requests, answerer->member, STEP_CANCEL, survey->number, 0,
              (struct slice){0});
}

/* The one place that frees a survey. */
static void settle(struct task *task)
{
    struct survey *survey = CONTAINER_OF(task, struct survey, settle);
    bool is_open = false;
    for (size_t i = 0; i < survey->count; i++) {
        struct answerer *answerer = &survey->answerers[i];
        if (!answerer->has_ended &&
            (answerer->is_unlinked || clock_monotonic_ms() >= answerer->due_ms))
            give_up(survey, answerer);
        is_open |= !answerer->has_ended;
    }
    if (is_open)
        return;
    if (survey->handler) {
        g_queue_remove(&survey->requests->asking, survey);
        survey->handler->on_done(survey->context);
    }
    task_cancel(task);
    g_free(survey);
}

static struct answerer *find_answerer(struct survey *survey, uint64_t member)
{
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->answerers[i].member == member && !survey->answerers[i].has_ended)
            return &survey->answerers[i];
    }
    return NULL;
}

static void on_answer(struct survey *survey, struct answerer *answerer, enum step step,
                      struct slice body)
{
    loop_defer(survey->requests->loop, &survey->settle);
    if (step == STEP_FAIL) {
        give_up(survey, answerer);
        return;
    }
    answerer->has_ended = step == STEP_LAST_PART;
    if (survey->handler->on_part)
        survey->handler->on_part(survey->context, answerer->member, body, answerer->has_ended);
    if (!answerer->has_ended)
        ask_for_more(survey, answerer);
}

static bool on_frame(void *context, uint64_t member, uint8_t type G_GNUC_UNUSED,
                     struct slice payload)
{
    struct requests *requests = context;
    struct reader reader = reader_of(payload);
    enum step step = read_u8(&reader);
    uint64_t number = read_u64(&reader);
    uint8_t topic = read_u8(&reader);
    if (reader.failed || step > STEP_FAIL)
        return false;

    if (step == STEP_ASK) {
        on_question(requests, member, number, topic, reader.rest);
    } else if (step == STEP_MORE || step == STEP_CANCEL) {
        struct request *request = find_request(requests, member, number, 0);
        if (request && step == STEP_MORE)
            requests->topics[request->topic].service->on_more(request->kept, request);
        else if (request)
            cancel_request(requests, request);
    } else {
        const GList *item = requests->asking.head;
        while (item && ((struct survey *)item->data)->number != number)
            item = item->next;
        struct answerer *answerer = item ? find_answerer(item->data, member) : NULL;
        if (answerer)
            on_answer(item->data, answerer, step, reader.rest);
    }
    return true;
}

static void deliver_to_self(struct task *task)
{
    struct requests *requests = CONTAINER_OF(task, struct requests, deliver);
    struct buffer frames = requests->to_self;
    requests->to_self = (struct buffer){0};
    struct slice rest = buffer_slice(&frames);
    for (struct mesh_frame frame; mesh_frame_parse(&rest, SIZE_MAX, &frame) == MESH_PARSED;)
        on_frame(requests, requests->self, frame.type, frame.payload);
    buffer_free(&frames);
}

static void on_check(struct ev_loop *ev, ev_timer *timer, int events G_GNUC_UNUSED)
{
    struct requests *requests = CONTAINER_OF(timer, struct requests, check);
    for (const GList *item = requests->asking.head; item; item = item->next)
        loop_defer(requests->loop, &((struct survey *)item->data)->settle);
    if (!requests->asking.head)
        ev_timer_stop(ev, timer);
}

static void on_link(struct mesh_observer *observer, uint64_t member, bool is_up)
{
    struct requests *requests = CONTAINER_OF(observer, struct requests, observer);
    if (is_up)
        return;
    for (const GList *item = requests->asking.head; item; item = item->next) {
        struct survey *survey = item->data;
        struct answerer *answerer = find_answerer(survey, member);
        if (answerer)
            answerer->is_unlinked = true;
        loop_defer(requests->loop, &survey->settle);
    }
    cancel_requests(requests, member, 0);
}

struct survey *requests_ask(struct requests *requests, uint64_t member, enum request_topic topic,
                            struct slice question, unsigned timeout_ms,
                            const struct survey_handler *handler, void *context)
{
    struct buffer members = {0};
    if (member == REQUEST_EVERYONE)
        mesh_list_linked(requests->mesh, &members);
    *BUFFER_PUSH(&members, uint64_t) = member == REQUEST_EVERYONE ? requests->self : member;
    size_t count = BUFFER_COUNT(&members, uint64_t);
    struct survey *survey = g_malloc0(sizeof(*survey) + count * sizeof(struct answerer));
    *survey = (struct survey){.requests = requests,
                              .number = ++requests->surveys_made,
                              .timeout_ms = timeout_ms,
                              .handler = handler,
                              .context = context,
                              .settle.run = settle,
                              .count = count};
    for (size_t i = 0; i < count; i++) {
        struct answerer *answerer = &survey->answerers[i];
        answerer->member = *BUFFER_ITEM(&members, uint64_t, i);
        await_part(survey, answerer);
        answerer->is_unlinked = !send_step(requests, answerer->member, STEP_ASK, survey->number,
                                           (uint8_t)topic, question);
    }
    buffer_free(&members);
    g_queue_push_tail(&requests->asking, survey);
    loop_defer(requests->loop, &survey->settle);
    if (!ev_is_active(&requests->check))
        ev_timer_again(requests->loop->ev, &requests->check);
    return survey;
}

void survey_cancel(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        if (!survey->answerers[i].has_ended)
            give_up(survey, &survey->answerers[i]);
    }
    survey->handler = NULL;
    g_queue_remove(&survey->requests->asking, survey);
    loop_defer(survey->requests->loop, &survey->settle);
}

struct requests *requests_new(struct loop *loop, struct mesh *mesh, uint64_t self)
{
    struct requests *requests = g_new(struct requests, 1);
    *requests = (struct requests){.loop = loop,
                                  .mesh = mesh,
                                  .self = self,
                                  .observer.on_link = on_link,
                                  .deliver.run = deliver_to_self};
    ev_timer_init(&requests->check, on_check, 0, CHECK_SECONDS);
    mesh_observe(mesh, &requests->observer);
    mesh_handle(mesh, MESH_REQUEST, MESH_REPLY, on_frame, requests);
    return requests;
}

void requests_free(struct requests *requests)
{
    cancel_requests(requests, 0, 0);
    WR_ASSERT(!requests->asking.head);
    mesh_handle(requests->mesh, MESH_REQUEST, MESH_REPLY, NULL, NULL);
    mesh_stop_observing(&requests->observer);
    ev_timer_stop(requests->loop->ev, &requests->check);
    task_cancel(&requests->deliver);
    buffer_free(&requests->to_self);
    g_free(requests);
}
