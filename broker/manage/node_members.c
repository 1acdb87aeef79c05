/* node_members.c: finds the member that a call names, and passes the call on to it. */
#include "broker/manage/canvass.h"
#include "broker/manage/route.h"
#include "broker/manage/running.h"

struct cluster_status *node_cluster_status(const struct manage *manage)
{
    struct cluster_status *status = manage->host.cluster ? g_new(struct cluster_status, 1) : NULL;
    if (status)
        cluster_get_status(manage->host.cluster, status);
    return status;
}

const struct cluster_member_status *node_find_member(const struct cluster_status *status,
                                                     struct slice name)
{
    FOR_EACH_MEMBER (member, status) {
        if (slice_equal(name, slice_of_string(member->name)))
            return member;
    }
    return NULL;
}

bool node_is_here(struct call *call, struct slice name, void (*unreached)(struct call *call))
{
    if (slice_equal(name, slice_of_string(call->manage->host.config->node_name)))
        return true;
    g_autofree struct cluster_status *status = node_cluster_status(call->manage);
    const struct cluster_member_status *member = node_find_member(status, name);
    if (member)
        canvass_forward(call, member->id, unreached);
    else
        unreached(call);
    return false;
}

void node_not_contacted(struct call *call)
{
    struct slice name = call_param(call, "node");
    if (call->route->flags & ROUTE_FOR_ANY_NODE)
        name = call_query(call, "node");
    else if (!name.data)
        name = json_slice(input_member(&call->body, "node"));
    call_fail(call, MHD_HTTP_BAD_REQUEST, "Node %.*s could not be contacted", SLICE_ARG(name));
}

bool node_is_meant(struct call *call)
{
    struct slice name = call_query(call, "node");
    return !name.data || node_is_here(call, name, node_not_contacted);
}

bool node_check_name(struct call *call)
{
    struct slice name = call_param(call, "node");
    return !name.data || node_is_here(call, name, call_not_found);
}
