/* headcount.h: asks a broker over AMQP how long its queues are. RabbitMQ's HTTP API is seconds
 * behind, so it cannot tell that one is empty. Blocks. */
#pragma once

#include "lib/client/url.h"

#include <glib.h>

/* Borrows the queue's name. `refusal` is set, for g_free(), if the broker would not tell. */
struct headcount {
    const char *queue;
    uint32_t ready, consumers;
    char *refusal;
};

/* Fills in the array's headcounts. If the vhost is refused, they all are. False if the broker
 * cannot be asked. */
bool headcount_take(const struct client_url *url, const GPtrArray *counts, struct error *error);
