/* config_check.h: finds what would stop a node from starting, without changing anything. */
#pragma once

#include "broker/node/config.h"

/* Reads the files that the settings name. It opens no port, since the node may be running. */
bool config_check(const struct config *config, struct error *error);
