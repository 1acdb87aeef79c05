#include "lbagent/checkers.h"

/* Long enough for an operator to see that a balancer has fallen silent. */
#define MEMORY_US G_TIME_SPAN_HOUR
#define PAUSE_US (3 * G_TIME_SPAN_SECOND)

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
    if (!address_same_host(&place->address, peer))
        *place = (struct checker_visit){.address = *peer};
    int64_t now_us = g_get_monotonic_time();
    if (now_us - place->at_us > PAUSE_US)
        place->since_us = now_us;
    place->at_us = now_us;
    place->is_regular |= now_us - place->since_us > PAUSE_US;
}

json_t *checkers_describe(const struct checkers *checkers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MAX_CHECKERS; i++) {
        const struct checker_visit *visit = &checkers->visits[i];
        int64_t silent_us = g_get_monotonic_time() - visit->at_us;
        if (visit->is_regular && silent_us < MEMORY_US)
            json_array_append_new(list, json_pack("{ss sI}", "address",
                                                  address_format_host(&visit->address).text,
                                                  "silent_ms", (json_int_t)silent_us / 1000));
    }
    return list;
}
