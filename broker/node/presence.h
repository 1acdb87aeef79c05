/* presence.h: how others on the machine find a node and know that it lives: the link for
 * `warrenctl -n`, the file in WARREN_PID_FILE, and systemd's notifications. Runs on the loop. */
#pragma once

#include "broker/node/config.h"
#include "lib/base/loop.h"

struct presence;

/* Borrows config. From now on the loop feeds systemd's watchdog, if that is on. */
struct presence *presence_open(struct loop *loop, const struct config *config, struct error *error);
/* A process that failed gives the node's name back to whichever had it, as that may be running. */
void presence_close(struct presence *presence, bool has_failed);

/* Each does nothing unless systemd has asked for it. */
void presence_say_ready(void);
void presence_say_app_stopped(void);
void presence_say_exiting(void);
