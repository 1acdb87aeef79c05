/* pattern.h: a user's regular expression, in PCRE's syntax, with a bound on the cost of a match.
 * It is searched for anywhere in a name, which is taken as bytes. For the loop only. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

enum {
    PATTERN_MAX_BYTES = 16384
};

struct pattern;

struct pattern *pattern_new(struct slice text, struct error *error);
void pattern_free(struct pattern *pattern); /* which may be NULL */

/* Refuses a pattern that reaches the bound on a short name made of its own characters. */
bool pattern_check_cost(const struct pattern *pattern, struct slice text, struct error *error);

/* pattern_new() and that check, for a pattern that a user has just given. */
struct pattern *pattern_new_checked(struct slice text, struct error *error);

enum pattern_result {
    PATTERN_DIFFERS,
    PATTERN_MATCHES,
    PATTERN_TOO_COSTLY
};
enum pattern_result pattern_match(const struct pattern *pattern, struct slice name);

/* Reaching the bound counts as no match, which for a permission is a denial. */
static inline bool pattern_matches(const struct pattern *pattern, struct slice name)
{
    return pattern_match(pattern, name) == PATTERN_MATCHES;
}
