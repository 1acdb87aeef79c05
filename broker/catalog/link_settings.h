/* link_settings.h: what the parameters of shovels and federation upstreams ask for. Error texts
 * never quote a URI, which may hold a password. */
#pragma once

#include "lib/json/input.h"

#define SHOVEL_COMPONENT "shovel"
#define UPSTREAM_COMPONENT "federation-upstream"
#define UPSTREAM_SET_COMPONENT "federation-upstream-set"

enum ack_mode {
    ACK_ON_CONFIRM,
    ACK_ON_PUBLISH,
    ACK_NEVER
};

enum {
    DELETE_NEVER = -1,
    DELETE_AFTER_QUEUE_LENGTH = -2
};

/* In all of these, a slice whose data is NULL is not set, and a list of URIs is a JSON string or
 * array. They borrow from the input. */

struct forwarding_settings {
    enum ack_mode ack_mode;
    int64_t prefetch;
    int64_t reconnect_delay_s; /* 0 for never */
};

struct shovel_end {
    const json_t *uris;
    struct slice queue, queue_arguments, exchange, routing_key;
    bool is_predeclared;
};

struct shovel_settings {
    struct forwarding_settings forwarding;
    struct shovel_end source, destination;
    struct slice consumer_arguments;
    int64_t delete_after;
    bool adds_forward_headers, adds_timestamp;
    struct slice properties; /* that override a message's, as on the wire */
};

struct upstream_settings {
    struct forwarding_settings forwarding;
    const json_t *uris;
    struct slice exchange, queue, consumer_tag;
    int64_t max_hops;
    int64_t expires_ms, message_ttl_ms; /* or negative */
    bool trusts_user_id, has_quorum_queue, keeps_resources;
};

bool shovel_settings_read(const struct input *input, struct shovel_settings *settings);

/* Returns a new list of each [exchange, key] that a shovel has had as its source: those in
 * `earlier`, which may be NULL, and then that of this value. The first is never forgotten. */
json_t *shovel_note_binding(const json_t *earlier, const json_t *value);

/* Also reads a member of a set, which may lack a URI, and an upstream with such a member laid over
 * it. */
bool upstream_settings_read(const struct input *input, struct upstream_settings *settings);

/* False, with the error set, also if the component is none of the three. */
bool link_parameter_check(struct slice component, json_t *value, struct error *error);

static inline size_t uris_count(const json_t *uris)
{
    return json_is_array(uris) ? json_array_size(uris) : 1;
}

static inline const char *uris_at(const json_t *uris, size_t index)
{
    return json_string_value(json_is_array(uris) ? json_array_get(uris, index) : uris);
}
