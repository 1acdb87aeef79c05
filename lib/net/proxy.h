/* proxy.h: parses the PROXY protocol header, versions 1 and 2, that a balancer sends first. */
#pragma once

#include "lib/base/slice.h"
#include "lib/net/address.h"

struct proxy_header {
    size_t len;
    bool names_client; /* false when the balancer speaks for itself, as in a health check */
    union address client;
    union address server; /* where the client connected to */
};

enum proxy_result {
    PROXY_OK,
    PROXY_INCOMPLETE,
    PROXY_MALFORMED,
};

enum proxy_result proxy_header_parse(struct slice input, struct proxy_header *header);
