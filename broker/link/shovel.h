/* shovel.h: a link that moves messages from one queue or exchange to another. */
#pragma once

#include "broker/link/link.h"

struct link *shovel_start(const struct link_host *host, const struct entry *parameter);

/* Whether it was started from the parameter as it is now. */
bool shovel_is_current(const struct link *link, const struct entry *parameter);

/* If it is gone for good, it deletes the queue that it made for a source exchange. */
void shovel_stop(struct link *link, bool is_for_good);
