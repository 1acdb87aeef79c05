/* rounds.h: examines the node at every interval, one examination at a time, and feeds systemd's
 * watchdog. */
#pragma once

#include "lbagent/health.h"
#include "lib/base/loop.h"

struct rounds;

/* Borrows health, and keeps it current until rounds_free(). */
struct rounds *rounds_start(struct loop *loop, const char *data_dir, struct health *health);

/* Let the loop run out between the two. */
void rounds_stop(struct rounds *rounds);
void rounds_free(struct rounds *rounds);
