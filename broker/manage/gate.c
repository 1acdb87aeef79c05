#include "broker/manage/gate.h"

#include "broker/manage/body.h"
#include "broker/manage/browser.h"
#include "broker/manage/canvass.h"
#include "broker/manage/pages.h"
#include "broker/manage/rates.h"
#include "broker/manage/ticket.h"

#define NOT_IN_VHOST "User not authorised to access virtual host"

/* A held request takes one of the server's places, so a guesser must not get them all. */
enum {
    MAX_HELD_LOGINS = 128
};

/* The refusals are in RabbitMQ's words. */
static const struct {
    enum role role;
    bool (*admits)(const struct caller *caller, const struct vhost *vhost);
    const char *refusal;
} rules[] = {
    [ACCESS_MANAGEMENT] = {ROLE_MANAGEMENT, NULL, NULL},
    [ACCESS_VHOST] = {ROLE_MANAGEMENT, caller_may_enter, NOT_IN_VHOST},
    [ACCESS_VHOST_VIEW] = {ROLE_MANAGEMENT, caller_may_view, NOT_IN_VHOST},
    [ACCESS_POLICYMAKER] = {ROLE_POLICYMAKER, caller_may_enter,
                            "User not authorised to access object"},
    [ACCESS_MONITORING] = {ROLE_MONITORING, NULL, "Not monitor user"},
    [ACCESS_ADMINISTRATOR] = {ROLE_ADMINISTRATOR, NULL, "Not administrator user"},
    [ACCESS_OPERATOR] = {0, NULL, "Only the node's control socket serves this"},
};

static bool is_method(const struct call *call, const char *method)
{
    return g_str_equal(call->route->method, method);
}

static bool deny(struct call *call, const char *reason)
{
    log_warning("HTTP access denied: user '%.*s' from %s - %s", SLICE_ARG(call->caller.name),
                address_format(&call->request->peer).text, reason);
    return call_fail(call, MHD_HTTP_UNAUTHORIZED, "%s", reason);
}

static bool check_running(struct call *call)
{
    return call_catalog(call) || call->route->flags & ROUTE_WHILE_STOPPED ||
           call_fail(call, MHD_HTTP_SERVICE_UNAVAILABLE, "the node's application is stopped");
}

static bool check_role(struct call *call)
{
    struct caller *caller = &call->caller;
    enum access_rule access = call->route->access;
    if (caller->is_operator || access == ACCESS_ANYONE)
        return true;
    const struct user *user = catalog_find_user(call_catalog(call), caller->name);
    caller->roles = user ? user->entry.value->roles : 0;
    if (!caller_is(caller, ROLE_MANAGEMENT))
        return deny(call, "Not management user");
    const struct vhost *vhost = call_vhost(call);
    return (caller_is(caller, rules[access].role) &&
            (!vhost || !rules[access].admits || rules[access].admits(caller, vhost))) ||
           deny(call, rules[access].refusal);
}

static bool check_vhost(struct call *call)
{
    if (call->route->flags & ROUTE_ANY_VHOST || !call_param(call, "vhost").data || call_vhost(call))
        return true;
    if (is_method(call, "GET") || is_method(call, "DELETE"))
        call_not_found(call);
    else
        call_fail(call, MHD_HTTP_NOT_FOUND, "vhost_not_found");
    return false;
}

static bool check_access(struct call *call)
{
    call->caller.catalog = call_catalog(call);
    return check_running(call) && check_role(call) && check_vhost(call);
}

/* Rights may have changed while the body arrived, or while the other members answered. */
static void on_prepared(struct call *call)
{
    if (check_access(call))
        call_begin(call);
}

static void on_body(struct call *call)
{
    if (check_access(call))
        canvass_prepare(call, on_prepared);
}

static void proceed(struct call *call)
{
    if (!check_access(call))
        return;
    if (!is_method(call, "GET"))
        body_read(call, on_body);
    else if (rates_read_ranges(call))
        canvass_prepare(call, on_prepared);
}

void gate_serve_member(struct call *call)
{
    if (check_vhost(call) && rates_read_ranges(call))
        call_begin(call);
}

static void refuse_login(struct call *call)
{
    call_fail_as(call, MHD_HTTP_UNAUTHORIZED, "not_authorized", "Not_Authorized");
}

struct held_login {
    ev_timer timer;
    struct call *call;
    void (*then)(struct call *call);
};

static void on_wait_over(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer,
                         int events G_GNUC_UNUSED)
{
    const struct held_login *held = CONTAINER_OF(timer, struct held_login, timer);
    if (held->call->request)
        held->then(held->call);
    else
        refuse_login(held->call); /* which ends a call that has begun */
}

static void release_held_login(void *state)
{
    struct held_login *held = state;
    struct manage *manage = held->call->manage;
    ev_timer_stop(manage->host.loop->ev, &held->timer);
    manage->held_logins--;
    g_free(held);
}

static void hold(struct call *call, uint64_t wait_ms, void (*then)(struct call *call))
{
    if (call->manage->held_logins >= MAX_HELD_LOGINS) {
        call_fail(call, MHD_HTTP_TOO_MANY_REQUESTS, "too many failed logins; try again later");
        return;
    }
    call->manage->held_logins++;
    struct held_login *held = call_keep(call, g_new(struct held_login, 1), release_held_login);
    *held = (struct held_login){.call = call, .then = then};
    ev_timer_init(&held->timer, on_wait_over, (double)wait_ms / 1000, 0);
    ev_timer_start(call->manage->host.loop->ev, &held->timer);
}

void gate_check_login(struct call *call, struct login login, void (*admit)(struct call *call))
{
    if (!call->request) {
        refuse_login(call);
        return;
    }
    login.mechanism = SLICE("HTTP");
    login.peer = &call->request->peer;
    login.is_loopback = call->request->is_loopback;
    struct login_result result = login_check(call->manage->app.server, &login);
    if (result.user)
        call->caller.name = slice_store(result.user->name, call->body.storage);
    void (*then)(struct call *) = result.user ? admit : refuse_login;
    if (result.wait_ms && !login.is_certified) /* a ticket's answer tells a guesser nothing */
        hold(call, result.wait_ms, then);
    else
        then(call);
}

/* Without a challenge, which would make the browser ask for a password in a box of its own. */
static void log_in_by_ticket(struct call *call)
{
    const struct user *user = ticket_holder(call);
    if (user)
        gate_check_login(call, (struct login){.user = user->name, .is_certified = true}, proceed);
    else
        call_fail_as(call, MHD_HTTP_UNAUTHORIZED, "session_ended", "the session has ended");
}

static void log_in(struct call *call)
{
    struct login login = {0};
    if (http_header(call->request, TICKET_HEADER)) {
        log_in_by_ticket(call);
    } else if (http_basic_credentials(call->request, &login.user, &login.password)) {
        gate_check_login(call, login, proceed);
    } else {
        call_add_header(call, "WWW-Authenticate", "Basic realm=\"RabbitMQ Management\"");
        refuse_login(call);
    }
}

static void serve_without_route(struct call *call, struct path path)
{
    g_autofree char *methods = route_methods(path);
    bool is_options = g_str_equal(call->request->method, "OPTIONS");
    browser_add_headers(&call->manage->host.config->http, call->request,
                        is_options ? methods : NULL);
    if (!methods) {
        call_not_found(call);
        return;
    }
    call_add_header(call, "Allow", methods);
    if (is_options)
        call_reply(call, MHD_HTTP_OK, NULL);
    else
        call_fail(call, MHD_HTTP_METHOD_NOT_ALLOWED, "this path takes only %s", methods);
}

/* If the request is outside the prefix, the path stays empty, which no route fits. */
static bool find_path_within(const struct http_request *request, const char *prefix,
                             struct path *within)
{
    struct path path = {request->segments, request->segment_count};
    while (*prefix) {
        if (path.count == 0 || !slice_equal(path_next_word(&prefix), path.segments[0]))
            return false;
        path = (struct path){path.segments + 1, path.count - 1};
    }
    *within = path;
    return true;
}

void gate_serve_api(void *context, struct http_request *request)
{
    struct manage *manage = context;
    const struct http_config *config = &manage->host.config->http;
    struct path path = {0};
    if (find_path_within(request, request->is_control ? "" : config->path_prefix, &path) &&
        pages_serve(config, request, path))
        return;
    const struct route *route = route_find(request->method, path);
    struct call *call = call_new(manage, request, route, path);
    if (!route) {
        serve_without_route(call, path);
        return;
    }
    browser_add_headers(config, request, NULL);
    if (request->is_control)
        call->caller = (struct caller){.roles = UINT_MAX, .is_operator = true};

    if (!is_method(call, "GET") && !browser_may_change(config, request))
        call_fail(call, MHD_HTTP_FORBIDDEN,
                  "a page of another site may change nothing, unless management.cors.allow_origins "
                  "names it");
    else if (request->is_control || route->access == ACCESS_ANYONE)
        proceed(call);
    else
        log_in(call);
}

void gate_serve_prometheus(void *context, struct http_request *request)
{
    struct path path = {request->segments, request->segment_count};
    const struct route *route = route_find(request->method, path);
    struct call *call = call_new(context, request, route, path);
    call->caller.roles = ROLE_MANAGEMENT | ROLE_MONITORING;
    if (route && route->flags & ROUTE_PROMETHEUS)
        call_begin(call);
    else
        call_not_found(call);
}
