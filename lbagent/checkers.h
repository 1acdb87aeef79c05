/* checkers.h: the balancers that ask for the verdict, which shows that they live.
 * What tells one from an operator's probe is that it keeps on asking. */
#pragma once

#include "lib/net/address.h"

#include <jansson.h>

enum {
    MAX_CHECKERS = 8
};

/* Zeroed, it has none. */
struct checkers {
    struct checker_visit {
        union address address;
        int64_t at_us;
        int64_t since_us; /* without a pause */
        bool is_regular;
    } visits[MAX_CHECKERS];
};

/* A new one takes the place of the one that has been silent longest. */
void checkers_note(struct checkers *checkers, const union address *peer);

/* Each regular one's address, and how long it has been silent. Returns a reference. */
json_t *checkers_describe(const struct checkers *checkers);
