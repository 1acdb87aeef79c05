/* api_chores.c: the orders that block, and so run on a worker: resetting the node, changing its
 * membership, and rotating its log. Each is finished even if its call is not. */
#include "broker/cluster/membership.h"
#include "broker/manage/order.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/node/data_dir.h"
#include "broker/node/logs.h"

struct chore {
    struct job job;
    char member[INPUT_MAX_NAME_BYTES + 1]; /* to join */
    enum node_type type;

    /* The rest is begin_chore()'s to set. */
    struct order *order;
    struct life *life;
    const struct config *config;
    int data_dir_fd;
    bool has_succeeded;
    struct error error;
};

static void answer_chore(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    order_answer(chore->order, chore->has_succeeded ? NULL : chore->error.text);
    g_free(chore);
}

static void begin_chore(struct call *call, const struct chore *model)
{
    const struct manage_host *host = &call->manage->host;
    struct chore *chore = g_memdup2(model, sizeof(*model));
    chore->order = order_new(call, MHD_HTTP_INTERNAL_SERVER_ERROR);
    chore->life = host->life;
    chore->config = host->config;
    chore->data_dir_fd = host->machine->data_dir_fd;
    worker_submit(host->worker, &chore->job);
}

static void delete_data(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    chore->has_succeeded = data_dir_reset(chore->data_dir_fd, &chore->error);
}

static void leave_and_delete_data(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    if (membership_leave(chore->config, &chore->error))
        delete_data(job);
}

static void end_reset(struct job *job)
{
    struct life *life = CONTAINER_OF(job, struct chore, job)->life;
    if (life->state == LIFE_RESETTING)
        life->state = LIFE_STOPPED;
    answer_chore(job);
}

/* Nothing starts the application meanwhile. */
static void begin_reset(struct call *call, struct chore *model, const char *what)
{
    struct life *life = call->manage->host.life;
    if (life->state != LIFE_STOPPED) {
        call_fail(call, MHD_HTTP_CONFLICT, "the application must be stopped, but it is %s",
                  life_state_name(life->state));
        return;
    }
    control_log_order(call, what);
    life->state = LIFE_RESETTING;
    model->job.finish = end_reset;
    begin_chore(call, model);
}

static void reset(struct call *call)
{
    struct chore chore = {.job.run = call->route->variant ? delete_data : leave_and_delete_data};
    begin_reset(call, &chore, "deleting all definitions and messages");
}

static bool read_type(const struct input *body, enum node_type *type)
{
    struct slice name = {0};
    if (!input_required_name(body, "type", &name))
        return false;
    *type = slice_equal(name, SLICE("ram")) ? NODE_RAM : NODE_DISC;
    return *type == NODE_RAM || slice_equal(name, SLICE("disc")) ||
           slice_equal(name, SLICE("disk")) ||
           error_set(body->error, "the node's type must be disc or ram");
}

static void join_cluster(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    chore->has_succeeded = membership_join(chore->config, chore->data_dir_fd, chore->member,
                                           chore->type, &chore->error);
}

static void join(struct call *call)
{
    struct chore chore = {.job.run = join_cluster};
    struct slice member = {0};
    if (!input_required_name(&call->body, "member", &member) ||
        !read_type(&call->body, &chore.type)) {
        call_reject_body(call);
        return;
    }
    g_strlcpy(chore.member, (const char *)member.data, sizeof(chore.member));
    g_autofree char *what = g_strconcat("joining the cluster of ", chore.member, NULL);
    begin_reset(call, &chore, what);
}

static void change_type(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    chore->has_succeeded = membership_change_type(chore->config, chore->type, &chore->error);
}

static void set_type(struct call *call)
{
    struct chore chore = {.job.run = change_type};
    if (read_type(&call->body, &chore.type))
        begin_reset(call, &chore,
                    chore.type == NODE_RAM ? "becoming a RAM node" : "becoming a disc node");
    else
        call_reject_body(call);
}

static void rotate(struct job *job)
{
    struct chore *chore = CONTAINER_OF(job, struct chore, job);
    chore->has_succeeded = logs_rotate(&chore->error);
}

static void rotate_logs(struct call *call)
{
    if (logs_file_path())
        begin_chore(call, &(struct chore){.job = {rotate, answer_chore}});
    else
        call_fail(call, MHD_HTTP_CONFLICT, "the node has no log file to rotate; see log.file");
}

const struct route chore_routes[] = {
    {"POST", "/api/node/reset", ACCESS_OPERATOR, reset, .flags = ROUTE_WHILE_STOPPED},
    {"POST", "/api/node/force-reset", ACCESS_OPERATOR, reset, ROUTE_WHILE_STOPPED, true},
    {"POST", "/api/node/join", ACCESS_OPERATOR, join, .flags = ROUTE_WHILE_STOPPED},
    {"PUT", "/api/node/type", ACCESS_OPERATOR, set_type, .flags = ROUTE_WHILE_STOPPED},
    {"POST", "/api/node/rotate-logs", ACCESS_ADMINISTRATOR, rotate_logs,
     .flags = ROUTE_FOR_ANY_NODE},
    {0},
};
