#include "lbagent/probe.h"

#include "lbagent/options.h"

#include <stdio.h>

/* As misc_dynamic reads an exit status. */
enum {
    STATUS_USUAL_WEIGHT = 0,
    STATUS_DOWN = 1,
    STATUS_WEIGHT_ZERO = 2,
    STATUS_MAX = 255,
};

enum {
    TIMEOUT_US = 800 * 1000
};

static bool fetch_percent(const union address *agent, uint64_t *percent, struct error *error)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    struct http_exchange exchange = {.method = "GET",
                                     .path = "weight",
                                     .deadline_us = g_get_monotonic_time() + TIMEOUT_US,
                                     .answer = answer};
    struct http *http = http_open_plain(address_format(agent).text);
    bool is_answered = http_exchange(http, &exchange, error);
    http_close(http);
    if (!is_answered)
        return false;

    g_auto(GStrv) lines = g_strsplit(answer->str, "\n", 3);
    if (g_strv_length(lines) < 2 ||
        !g_ascii_string_to_unsigned(lines[0], 10, 0, MAX_WEIGHT_PERCENT, percent, NULL))
        return error_set(error, "%s is not an agent's HTTP port", address_format(agent).text);
    g_autofree char *reason = g_strescape(lines[1], "\"");
    if (exchange.status != HTTP_OK)
        return error_set(error, "%s", reason);
    printf("%u%%: %s\n", (unsigned)*percent, reason);
    return true;
}

int probe_main(int argc, char **argv)
{
    struct probe_options options;
    struct error error;
    uint64_t percent = 0;
    if (!options_parse_probe(argc, argv, &options, &error) ||
        !fetch_percent(&options.agent, &percent, &error)) {
        (void)fprintf(stderr, "warren-lbagent: %s\n", error.text);
        return STATUS_DOWN;
    }
    if (percent == 0)
        return STATUS_WEIGHT_ZERO;
    if (options.weight == 0)
        return STATUS_USUAL_WEIGHT;
    uint64_t weight = MAX(options.weight * percent / 100, 1);
    return (int)MIN(STATUS_WEIGHT_ZERO + weight, STATUS_MAX);
}
