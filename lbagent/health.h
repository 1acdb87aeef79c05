/* health.h: the latest verdict on the node. The probe writes it and the checks read it. */
#pragma once

enum health_state {
    HEALTH_UNKNOWN, /* the agent has only just started */
    HEALTH_UP,
    HEALTH_DOWN,
};

struct health {
    enum health_state state;
    char reason[256]; /* one line of printable ASCII */
};

#define HEALTH_AT_START ((struct health){HEALTH_UNKNOWN, "the first probe has not finished"})

/* Copies reason. Logs a change of state, and nothing else. */
void health_set(struct health *health, enum health_state state, const char *reason);
