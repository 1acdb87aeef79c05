/* reach.h: finds the node that the options and the environment mean, and learns its state. */
#pragma once

#include "cli/ctl/ctl.h"

/* Whether the node is asked through its management port, with credentials. */
bool reach_is_remote(const struct ctl *ctl);

/* Sets ctl->node to what the node should be called, without asking it. */
void reach_name(struct ctl *ctl);

/* Connects, and sets ctl->node to what the node calls itself. May be called again. */
bool reach_node(struct ctl *ctl);

/* Whether reach_node() or reach_status() has failed because no node is there. */
bool reach_found_nobody(const struct ctl *ctl);

/* Asks for ctl->status anew: the node's name and state, or all of it. */
bool reach_status(struct ctl *ctl);
bool reach_whole_status(struct ctl *ctl);

/* The states are booting, running, stopping, stopped and resetting. */
bool reach_state_is(const struct ctl *ctl, const char *state);

/* The host to connect to for one of the listeners in its status. Free it with g_free(). */
char *reach_listener_host(const struct ctl *ctl, const json_t *listener);
