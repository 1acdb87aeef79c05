/* changes.h: turns the JSON that describes a definition into a change for the catalog. The body of
 * a PUT and an item of a definitions file have the same members, so both are read here.
 * The changes borrow from the input's storage. */
#pragma once

#include "broker/catalog/catalog.h"
#include "lib/json/input.h"

/* Each completes a change whose names are set, and whose flags hold the defaults. */
bool change_read_queue(const struct input *input, struct change *change);
bool change_read_exchange(const struct input *input, struct change *change);
bool change_read_binding(const struct input *input, struct change *change);

/* The input describes the whole entry. As in RabbitMQ, a user keeps limits that it does not
 * mention, and a vhost its tracing and its protection. */
bool change_read_entry(const struct input *input, const struct entry_key *key,
                       struct change *change);

/* The input has only the members to change, of an entry that must exist. */
bool change_read_patch(const struct input *input, const struct entry_key *key,
                       struct change *change);

/* Takes the patch, in which null removes a member. Creates the entry if need be. */
struct change change_merging(const struct entry_key *key, json_t *patch, GStringChunk *storage);

struct change change_deleting(const struct entry_key *key);

/* Gives a user every permission in a vhost, as its creator gets. */
struct change change_granting_all(struct slice vhost, struct slice user);

/* RabbitMQ takes policies for parameters of two components. These map between the two views. */
struct entry_key parameter_key(struct slice vhost, struct slice component, struct slice name);
struct slice parameter_component(const struct entry_key *key);
