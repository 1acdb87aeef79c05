/* api_session.c: logs a browser in and out. */
#include "broker/manage/gate.h"
#include "broker/manage/routes.h"
#include "broker/manage/submit.h"
#include "broker/manage/ticket.h"

/* The password may have changed while the login was held, and the ticket would be for the new. */
static void issue(struct call *call)
{
    struct slice password = json_slice(input_member(&call->body, "password"));
    const struct user *user = catalog_authenticate(call_catalog(call), call->caller.name, password);
    if (!user || !user_has_role(user, ROLE_MANAGEMENT)) {
        call_fail(call, MHD_HTTP_UNAUTHORIZED, user ? "Not management user" : "Not_Authorized");
        return;
    }
    g_autofree char *token = ticket_issue(call, user);
    call_reply(call, MHD_HTTP_OK, json_pack("{ss}", "token", token));
}

static void log_in(struct call *call)
{
    struct login login = {0};
    if (input_require(&call->body, "username", "password", NULL) &&
        input_name(&call->body, "username", &login.user) &&
        input_string(&call->body, "password", &login.password))
        gate_check_login(call, login, issue);
    else
        call_reject_body(call);
}

static void log_out(struct call *call)
{
    struct change change;
    if (ticket_withdraw(call, &change))
        submit_update(call, &change);
    else
        call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
}

const struct route session_routes[] = {
    {"POST", "/api/session", ACCESS_ANYONE, .handle = log_in},
    {"DELETE", "/api/session", ACCESS_ANYONE, .handle = log_out},
    {0},
};
