/* entries.h: what the routes for the catalog's entries share. */
#pragma once

#include "broker/manage/listing.h"

/* Their objects are each a struct entry. `parameter_listing` also takes policies. */
extern const struct listing_kind vhost_listing, user_listing, permission_listing,
    topic_permission_listing, policy_listing, parameter_listing, global_parameter_listing;

/* Getters for the parts of an entry's key, and for its document. */
struct slice entry_vhost(const struct row *row);
struct slice entry_scope(const struct row *row);
struct slice entry_name(const struct row *row);
json_t *entry_document(const struct row *row);

/* The key that the path's {vhost}, {user} or {component}, and {name} make. The route's variant is
 * the kind. */
struct entry_key entry_key_in_path(const struct call *call);

/* Answers 404 if it does not exist. */
struct entry *entry_find(struct call *call, const struct entry_key *key);

/* Adds the entries of one kind: those of the path's {vhost}, if it has one. */
void entries_collect(const struct call *call, enum definition_kind kind, struct snapshot *rows);

/* Handlers for the entry that the path names. PUT obeys "If-None-Match: *". */
void entry_get(struct call *call);
void entry_put(struct call *call);
void entry_patch(struct call *call);
void entry_delete(struct call *call);

/* What entry_put() does before it submits. False if it has answered. */
bool entry_read_put(struct call *call, const struct entry_key *key, struct change *change);

/* A handler that lists the entries of the route's kind. */
void entries_list(struct call *call);

/* Answers 404 if the path has a {user} that does not exist. */
bool entries_check_user(struct call *call);
