/* documents.h: checks the document of each kind of entry, and works out what it means. */
#pragma once

#include "broker/catalog/entry.h"
#include "lib/base/error.h"

struct document_source {
    const struct entry_key *key;
    const json_t *document;
    enum password_algorithm password_algorithm; /* for a new password */
    bool is_new; /* and not one that was accepted before, so its patterns are tried for cost */
    struct slice author;       /* of a new one; empty for the operator */
    const json_t *replaced;    /* by a new one; may be NULL */
    struct slice cluster_name; /* for a new one */
};

/* Returns the only reference, or NULL. */
struct entry_value *document_read(const struct document_source *source, struct error *error);

/* Returns a new document: `patch` laid over `current`, where null removes a member. */
json_t *document_merge(const json_t *current, const json_t *patch);
