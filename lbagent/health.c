#include "lbagent/health.h"

#include "lib/base/log.h"

void health_set(struct health *health, enum health_state state, const char *reason)
{
    /* The reason may quote the broker, and goes into line-based replies. */
    g_strlcpy(health->reason, reason, sizeof(health->reason));
    for (char *at = health->reason; *at; at++) {
        if (!g_ascii_isprint(*at))
            *at = '?';
    }

    if (state == health->state)
        return;
    health->state = state;
    if (state == HEALTH_UP)
        log_info("the node is up: %s", health->reason);
    else
        log_warning("the node is down: %s", health->reason);
}
