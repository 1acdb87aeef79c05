/* caller.h: who makes a call, and what they may see. */
#pragma once

#include "broker/catalog/catalog.h"

struct caller {
    struct slice name; /* empty for the operator, and where no login is needed */
    unsigned roles;    /* enum role */
    const struct catalog *catalog;
    bool is_operator; /* came through the control socket: has every role and permission */
};

static inline bool caller_is(const struct caller *caller, enum role role)
{
    return caller->roles & role;
}

/* Whether the queues, exchanges, bindings and policies of the vhost are theirs to see. */
bool caller_may_enter(const struct caller *caller, const struct vhost *vhost);

/* Whether the vhost itself is, with its totals and limits. */
bool caller_may_view(const struct caller *caller, const struct vhost *vhost);

/* Whether the connections, channels and limits of that user are. */
static inline bool caller_may_watch(const struct caller *caller, struct slice user)
{
    return caller_is(caller, ROLE_MONITORING) || slice_equal(caller->name, user);
}
