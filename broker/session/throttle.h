/* throttle.h: how long to keep back the answer to a login, so that guessing is slow. Pure.
 *
 * Failures are counted for a user name at one address, and more loosely for the address, and are
 * forgotten after a quiet minute. Nobody is refused for them. */
#pragma once

#include "lib/base/slice.h"
#include "lib/net/address.h"

enum {
    THROTTLE_SLOTS = 4096
};

/* Zeroed, it is empty. */
struct throttle {
    struct throttle_slot {
        uint64_t key, last_failure_ms;
        unsigned failures;
    } slots[THROTTLE_SLOTS];
};

/* Notes an attempt, and returns the wait in milliseconds. */
uint64_t throttle_note(struct throttle *throttle, const union address *peer, struct slice user,
                       bool succeeded, uint64_t now_ms);
