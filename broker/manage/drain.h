/* drain.h: takes the node out of service, for maintenance. */
#pragma once

#include "broker/manage/call.h"

/* Closes the AMQP ports and the clients, and then answers. A member first hands its queues over,
 * and closes its clients a few at a time, so that they do not all reconnect at once. */
void drain_start(struct call *call);
