/* options.h: the agent's command lines and environment.
 * Parsing blocks while names are looked up, and exits after printing the text of --help. */
#pragma once

#include "lbagent/health.h"
#include "lib/net/address.h"

struct options {
    bool shows_version; /* if so, nothing else is set */
    char *data_dir;     /* for the caller to free */
    union address agent_address, http_address;
    struct health_options health;
};
bool options_parse(int argc, char **argv, struct options *options, struct error *error);

struct probe_options {
    union address agent;
    unsigned weight; /* 0 if it is not given */
};
bool options_parse_probe(int argc, char **argv, struct probe_options *options, struct error *error);
