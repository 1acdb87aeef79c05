/* options.h: the command line of warren-perf. */
#pragma once

#include "cli/perf/workload.h"
#include "lib/client/url.h"

enum {
    MAX_ROUNDS = 1000
};

struct options {
    struct client_url url;
    GArray *workloads; /* of struct workload, in order, with the overrides applied */
    int rounds;
    double round_s, warm_up_s, timeout_s;
    char *queue, *exchange, *routing_key; /* NULL unless given */
    char **consumed_queues, **headers;    /* likewise */
    gboolean json, hold;
};

/* Exits after printing the help or the version. Call options_free() also after a failure. */
bool options_parse(char **arguments, struct options *options, struct error *error);
void options_free(struct options *options);
