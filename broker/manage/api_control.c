/* api_control.c: what rabbitmqctl can do to a node and RabbitMQ's HTTP API cannot. */
#include "broker/manage/drain.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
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
    {"POST", "/api/node/suspend-listeners", ORDER, .handle = change_listening, .variant = SUSPEND},
    {"POST", "/api/node/resume-listeners", ORDER, .handle = change_listening, .variant = RESUME},
    {"POST", "/api/node/drain", ORDER, .handle = change_listening, .variant = DRAIN},
    {"POST", "/api/node/revive", ORDER, .handle = change_listening, .variant = REVIVE},
    {"PUT", "/api/node/memory-watermark", ORDER, .handle = set_threshold,
     .variant = MEMORY_WATERMARK},
    {"PUT", "/api/node/disk-free-limit", ORDER, .handle = set_threshold,
     .variant = DISK_FREE_LIMIT},
    {"PUT", "/api/node/log-level", ORDER, .handle = set_log_level},
    {"POST", "/api/node/authenticate", ACCESS_ADMINISTRATOR, .handle = authenticate},
    {0},
};
