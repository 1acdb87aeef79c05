/* furnishing.c: gives a new vhost the limits, operator policies and users that the node's settings
 * ask for. None replaces an entry that exists. */
#include "broker/catalog/internal.h"

#include "broker/catalog/pattern.h"
#include "lib/base/log.h"
#include "lib/json/json.h"

struct furnishing {
    struct submission *creation; /* of the vhost */
    size_t unanswered;
    struct amqp_refusal refusal; /* its code is 0 while all is well */
    struct piece {
        struct change_waiter waiter;
        struct furnishing *furnishing;
    } pieces[];
};

json_t *furnishing_get(const struct catalog *catalog, size_t index, struct slice vhost,
                       struct entry_key *key)
{
    const json_t *entry = json_array_get(catalog->options.vhost_defaults, index);
    struct slice kind = json_slice(json_object_get(entry, "kind"));
    struct slice name = json_slice(json_object_get(entry, "name"));
    if (slice_equal(kind, SLICE("limits")))
        *key = (struct entry_key){DEFINITION_PARAMETER, vhost, SLICE(VHOST_LIMITS_COMPONENT),
                                  SLICE(VHOST_LIMITS_NAME)};
    else if (slice_equal(kind, SLICE("operator_policy")))
        *key = (struct entry_key){DEFINITION_OPERATOR_POLICY, vhost, .name = name};
    else if (slice_equal(kind, SLICE("user")))
        *key = (struct entry_key){DEFINITION_USER, .name = name};
    else
        *key = (struct entry_key){DEFINITION_PERMISSION, vhost, .scope = name};

    struct error unused;
    struct pattern *vhosts = pattern_new(json_slice(json_object_get(entry, "vhosts")), &unused);
    bool applies = vhosts && pattern_matches(vhosts, vhost);
    pattern_free(vhosts);
    return applies ? json_object_get(entry, "document") : NULL;
}

static void count_answer(struct furnishing *furnishing)
{
    if (--furnishing->unanswered > 0)
        return;
    submission_answer(furnishing->creation, furnishing->refusal.code ? &furnishing->refusal : NULL);
    g_free(furnishing);
}

static void on_answer(struct change_waiter *waiter, const struct amqp_refusal *refusal,
                      struct destination *declared G_GNUC_UNUSED)
{
    struct furnishing *furnishing = CONTAINER_OF(waiter, struct piece, waiter)->furnishing;
    if (refusal) {
        log_error("vhost '%.*s' lacks one of its defaults: %s",
                  SLICE_ARG(furnishing->creation->change.name), refusal->text);
        furnishing->refusal = *refusal;
    }
    count_answer(furnishing);
}

void furnishing_start(struct catalog *catalog, struct submission *creation)
{
    size_t count = json_array_size(catalog->options.vhost_defaults);
    struct furnishing *furnishing = g_malloc0(sizeof(*furnishing) + count * sizeof(struct piece));
    furnishing->creation = creation;
    furnishing->unanswered = 1;
    for (size_t i = 0; i < count; i++) {
        struct entry_key key;
        const json_t *document = furnishing_get(catalog, i, creation->change.name, &key);
        if (!document)
            continue;
        struct buffer text = {0};
        json_put(&text, document);
        furnishing->pieces[i] = (struct piece){.waiter.done = on_answer, .furnishing = furnishing};
        furnishing->unanswered++;
        catalog_submit(catalog,
                       &(struct change){.kind = CHANGE_PUT_ENTRY,
                                        .user = creation->change.user,
                                        .entry_kind = key.kind,
                                        .vhost = key.vhost,
                                        .scope = key.scope,
                                        .name = key.name,
                                        .document = buffer_slice(&text),
                                        .only_if_absent = true},
                       &furnishing->pieces[i].waiter);
        buffer_free(&text);
    }
    count_answer(furnishing);
}
