#include "broker/session/throttle.h"

#include "lib/base/backoff.h"
#include "lib/base/hash.h"

enum {
    FORGET_AFTER_MS = 60000,
    FREE_FAILURES_PER_USER = 3,
    FREE_FAILURES_PER_ADDRESS = 30,
    SHORTEST_WAIT_MS = 200,
    LONGEST_WAIT_MS = 3200
};

static uint64_t hash_host(const union address *peer)
{
    return peer->any.sa_family == AF_INET
               ? hash_keyed(slice_of(&peer->v4.sin_addr, sizeof(peer->v4.sin_addr)), 0)
               : hash_keyed(slice_of(&peer->v6.sin6_addr, sizeof(peer->v6.sin6_addr)), 0);
}

/* Returns the failures so far, this attempt included. */
static unsigned count(struct throttle *throttle, uint64_t key, bool succeeded, uint64_t now_ms)
{
    struct throttle_slot *slot = &throttle->slots[key % THROTTLE_SLOTS];
    bool is_current = slot->key == key && now_ms - slot->last_failure_ms < FORGET_AFTER_MS;
    unsigned failures = (is_current ? slot->failures : 0) + !succeeded;
    if (!succeeded)
        *slot = (struct throttle_slot){key, now_ms, failures};
    return failures;
}

uint64_t throttle_note(struct throttle *throttle, const union address *peer, struct slice user,
                       bool succeeded, uint64_t now_ms)
{
    uint64_t host = hash_host(peer);
    unsigned of_address = count(throttle, host, succeeded, now_ms);
    unsigned of_user = count(throttle, hash_keyed(user, host), succeeded, now_ms);
    if (of_user <= FREE_FAILURES_PER_USER)
        return !succeeded && of_address > FREE_FAILURES_PER_ADDRESS ? SHORTEST_WAIT_MS : 0;
    /* The right password waits a little too, or a guesser could take a short silence for a no. */
    if (succeeded)
        return SHORTEST_WAIT_MS;
    return backoff_ms(SHORTEST_WAIT_MS, LONGEST_WAIT_MS, of_user - FREE_FAILURES_PER_USER - 1);
}
