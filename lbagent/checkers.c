#include "lbagent/checkers.h"

/* Long enough for an operator to see that a balancer has fallen silent. */
#define MEMORY_US G_TIME_SPAN_HOUR

void checkers_note(struct checkers *checkers, const union address *peer)
{
    struct checker_visit *place = checkers->visits;
    for (struct checker_visit *each = place; each < checkers->visits + MAX_CHECKERS; each++) {
        if (each->at_us && address_same_host(&each->address, peer)) {
            place = each;
            break;
        }
        if (each->at_us < place->at_us)
            place = each;
    }
    *place = (struct checker_visit){*peer, g_get_monotonic_time()};
}

json_t *checkers_describe(const struct checkers *checkers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MAX_CHECKERS; i++) {
        const struct checker_visit *visit = &checkers->visits[i];
        int64_t silent_us = g_get_monotonic_time() - visit->at_us;
        if (visit->at_us && silent_us < MEMORY_US)
            json_array_append_new(list, json_pack("{ss sI}", "address",
                                                  address_format_host(&visit->address).text,
                                                  "silent_ms", (json_int_t)silent_us / 1000));
    }
    return list;
}
