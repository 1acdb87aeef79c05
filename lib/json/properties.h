/* properties.h: a message's properties as a JSON object, in both directions. */
#pragma once

#include "lib/json/input.h"

/* By enum amqp_property, and ended by NULL. */
extern const char *const property_names[];

/* Returns a reference. */
json_t *properties_to_json(struct slice wire);

/* Appends them as on the wire. Like RabbitMQ, it passes over members that are not properties. */
bool properties_from_json(const struct input *input, struct buffer *wire);
