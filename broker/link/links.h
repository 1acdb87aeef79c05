/* links.h: runs the shovels and federation links that the catalog asks for and that are this node's
 * to run: a queue's on the node that leads it, and the others spread over the members. */
#pragma once

#include "broker/cluster/cluster.h"
#include "broker/link/link.h"

struct links;

/* Borrows all three; `cluster` is NULL on a standalone node. */
struct links *links_open(struct server *server, const struct alarms *alarms,
                         struct cluster *cluster);

/* Before the server closes. Run the loop afterwards, and then free it. */
void links_close(struct links *links);
void links_free(struct links *links);

/* Each returns a new array of this node's struct link *, borrowed for this turn. */
GPtrArray *links_shovels(const struct links *links);
GPtrArray *links_federations(const struct links *links);
