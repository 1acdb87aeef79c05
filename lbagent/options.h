/* options.h: the agent's command line and environment. */
#pragma once

#include "lbagent/probe.h"

struct options {
    bool shows_version; /* if so, nothing else is set */
    union address agent_address, http_address;
    struct probe_options probe;
};

/* Blocks while names are looked up. Exits after printing the text of --help. */
bool options_parse(int argc, char **argv, struct options *options, struct error *error);
