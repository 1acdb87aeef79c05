/* process.h: the life of a node's process. It holds the data directory and the control socket
 * throughout, and starts and stops the application as signals and the operator ask. */
#pragma once

#include "broker/node/config.h"

/* Borrows config. Returns when the node has been told to exit; false if it could not start. */
bool process_run(const struct config *config, struct error *error);
