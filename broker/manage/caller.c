#include "broker/manage/caller.h"

#include "broker/catalog/access.h"

bool caller_may_enter(const struct caller *caller, const struct vhost *vhost)
{
    return caller_is(caller, ROLE_ADMINISTRATOR) ||
           (caller->name.len &&
            access_may_enter(&(struct access){caller->catalog, caller->name, vhost}));
}

bool caller_may_view(const struct caller *caller, const struct vhost *vhost)
{
    return caller_is(caller, ROLE_MONITORING) || caller_may_enter(caller, vhost);
}
