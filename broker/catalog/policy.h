/* policy.h: what a policy may say, and what that does to a queue's or an exchange's settings. */
#pragma once

#include "broker/catalog/definitions.h"
#include "lib/base/error.h"

enum policy_target {
    POLICY_CLASSIC_QUEUES = 1 << QUEUE_CLASSIC,
    POLICY_QUORUM_QUEUES = 1 << QUEUE_QUORUM,
    POLICY_EXCHANGES = 4,
};

bool policy_read_targets(struct slice apply_to, unsigned *targets, struct error *error);

/* Gives the targets that apply-to names, less the queue types that one of the keys does not suit:
 * as in RabbitMQ, those skip the whole policy. */
bool policy_check(const json_t *definition, struct slice apply_to, bool is_operator,
                  unsigned *targets, struct error *error);

bool policy_matches(const struct entry_value *policy, const struct destination *destination);

/* The higher priority wins, and of equal ones the first name. */
bool policy_outranks(const struct entry_value *policy, const struct entry_value *other);

/* Returns a new object: the definitions of its policy and its operator policy, combined. */
json_t *policy_effective_definition(const struct destination *destination);

/* Works out the settings again, from the arguments and the policies. */
void policy_update_settings(struct destination *destination);
