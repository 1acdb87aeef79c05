/* api_control.c: what rabbitmqctl can do to a node and RabbitMQ's HTTP API cannot. */
#include "broker/cluster/membership.h"
#include "broker/manage/drain.h"
#include "broker/manage/order.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/node/data_dir.h"
#include "broker/node/logs.h"

enum {
    MAX_DISK_SHARE = 1000 /* of the machine's memory */
};

enum listening {
    SUSPEND,
    RESUME,
    DRAIN,
    REVIVE
};

enum threshold {
    MEMORY_WATERMARK,
    DISK_FREE_LIMIT
};

void control_log_order(const struct call *call, const char *what)
{
    if (call->caller.is_operator)
        log_info("%s, as the operator asks", what);
    else
        log_info("%s, as user '%.*s' asks", what, SLICE_ARG(call->caller.name));
}

/* Answers before the change; GET /api/node tells when it is complete. */
static void aim(struct call *call)
{
    static const char *const orders[] = {[GOAL_RUN] = "starting the application",
                                         [GOAL_STOP_APP] = "stopping the application",
                                         [GOAL_EXIT] = "stopping"};
    struct life *life = call->manage->host.life;
    enum life_goal goal = call->route->variant;
    if (goal == GOAL_RUN && life->state == LIFE_RESETTING) {
        call_fail(call, MHD_HTTP_CONFLICT, "the node is being reset");
        return;
    }
    if (goal != life->goal)
        control_log_order(call, orders[goal]);
    life_aim(life, goal);
    call_reply(call, MHD_HTTP_ACCEPTED, NULL);
}

/* Work that blocks. It is finished even if its call is not. */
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

static void change_listening(struct call *call)
{
    static const char *const orders[] = {[SUSPEND] = "closing the AMQP ports",
                                         [RESUME] = "opening the AMQP ports",
                                         [DRAIN] = "entering maintenance mode",
                                         [REVIVE] = "leaving maintenance mode"};
    struct server *server = call->manage->app.server;
    enum listening order = call->route->variant;
    control_log_order(call, orders[order]);
    if (call->manage->host.cluster && order != SUSPEND)
        cluster_set_draining(call->manage->host.cluster, order == DRAIN);
    if (order == DRAIN) {
        drain_start(call);
        return;
    }
    if (order == SUSPEND)
        server_stop_listening(server);
    else if (!server_listen(server, &call->error))
        call_fail(call, MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", call->error.text);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static bool read_amount(const struct input *body, int max_share, struct memory_amount *amount)
{
    const json_t *share = input_member(body, "relative");
    if (!share == !input_member(body, "absolute"))
        return error_set(body->error, "give either 'relative' or 'absolute'");
    int64_t bytes = 0;
    if (!input_integer(body, "absolute", 0, INT64_MAX, &bytes))
        return false;
    *amount = (struct memory_amount){
        .is_set = true, .is_relative = share, .share = json_number_value(share), .bytes = bytes};
    return !share || (json_is_number(share) && amount->share >= 0 && amount->share <= max_share) ||
           error_set(body->error, "'relative' must be a number from 0 to %d", max_share);
}

static void set_threshold(struct call *call)
{
    struct alarms *alarms = call->manage->host.alarms;
    bool is_memory = call->route->variant == MEMORY_WATERMARK;
    struct memory_amount amount = {0};
    if (!read_amount(&call->body, is_memory ? 1 : MAX_DISK_SHARE, &amount)) {
        call_reject_body(call);
        return;
    }
    (is_memory ? alarms_set_memory_watermark : alarms_set_disk_free_limit)(alarms, amount);
    g_autofree char *size = g_format_size(is_memory ? alarms->watermark : alarms->disk_free_limit);
    g_autofree char *order = g_strdup_printf(
        "setting the %s to %s", is_memory ? "memory watermark" : "free disk limit", size);
    control_log_order(call, order);
    call->manage->app.check_resources(call->manage->app.context);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

static void set_log_level(struct call *call)
{
    struct slice name = {0};
    enum log_level level = LOG_LEVEL_INFO;
    if (!input_required_name(&call->body, "level", &name) ||
        !logs_parse_level((const char *)name.data, &level, &call->error)) {
        call_reject_body(call);
        return;
    }
    g_autofree char *order = g_strconcat("setting the log level to ", log_level_names[level], NULL);
    control_log_order(call, order);
    logs_set_level(level);
    call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

/* It is no login, so it is not throttled: an administrator can read the hash anyway. */
static void authenticate(struct call *call)
{
    struct slice user = {0};
    struct slice password = {0};
    if (!input_require(&call->body, "username", "password", NULL) ||
        !input_string(&call->body, "username", &user) ||
        !input_string(&call->body, "password", &password)) {
        call_reject_body(call);
        return;
    }
    bool matches = catalog_authenticate(call_catalog(call), user, password);
    call_reply(call, MHD_HTTP_OK, json_pack("{sb}", "authenticated", matches));
}

#define LIFE ACCESS_OPERATOR, .flags = ROUTE_WHILE_STOPPED
#define ORDER ACCESS_ADMINISTRATOR, .flags = ROUTE_FOR_ANY_NODE

const struct route control_routes[] = {
    {"POST", "/api/node/stop", LIFE, .handle = aim, .variant = GOAL_EXIT},
    {"POST", "/api/node/stop-app", LIFE, .handle = aim, .variant = GOAL_STOP_APP},
    {"POST", "/api/node/start-app", LIFE, .handle = aim, .variant = GOAL_RUN},
    {"POST", "/api/node/reset", LIFE, .handle = reset},
    {"POST", "/api/node/force-reset", LIFE, .handle = reset, .variant = true},
    {"POST", "/api/node/join", LIFE, .handle = join},
    {"PUT", "/api/node/type", LIFE, .handle = set_type},
    {"POST", "/api/node/suspend-listeners", ORDER, .handle = change_listening, .variant = SUSPEND},
    {"POST", "/api/node/resume-listeners", ORDER, .handle = change_listening, .variant = RESUME},
    {"POST", "/api/node/drain", ORDER, .handle = change_listening, .variant = DRAIN},
    {"POST", "/api/node/revive", ORDER, .handle = change_listening, .variant = REVIVE},
    {"PUT", "/api/node/memory-watermark", ORDER, .handle = set_threshold,
     .variant = MEMORY_WATERMARK},
    {"PUT", "/api/node/disk-free-limit", ORDER, .handle = set_threshold,
     .variant = DISK_FREE_LIMIT},
    {"PUT", "/api/node/log-level", ORDER, .handle = set_log_level},
    {"POST", "/api/node/rotate-logs", ORDER, .handle = rotate_logs},
    {"POST", "/api/node/authenticate", ACCESS_ADMINISTRATOR, .handle = authenticate},
    {0},
};
