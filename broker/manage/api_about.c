/* api_about.c: what tools ask before anything else: the version, and which features there are. */
#include "broker/manage/listing.h"
#include "broker/manage/routes.h"

struct feature {
    const char *name, *description;
};

/* Tools look for these names. Nothing in warren can be switched off, so each is enabled. */
static const struct feature feature_flags[] = {
    {"detailed_queues_endpoint", "GET /api/queues/detailed"},
    {"drop_unroutable_metric", "Unroutable messages that were dropped are counted"},
    {"empty_basic_get_metric", "basic.get on an empty queue is counted"},
    {"implicit_default_bindings", "The default exchange reaches each queue without a binding"},
    {"maintenance_mode_status", "A node reports whether it is under maintenance"},
    {"quorum_queue", "Queues of type quorum"},
    {"stream_queue", "For clients that insist on this flag; queues of type stream are refused"},
    {"user_limits", "Limits on a user's connections and channels"},
    {"virtual_host_metadata", "A vhost has a description and tags"},
};

/* RabbitMQ means to drop these; warren does not. */
static const struct feature deprecated_features[] = {
    {"global_qos", "basic.qos for a whole channel"},
    {"management_metrics_collection", "Counts and rates in the management API"},
    {"queue_master_locator", "The x-queue-master-locator argument and policy key"},
    {"transient_nonexcl_queues", "Queues that are neither durable nor exclusive"},
};

static json_t *describe(const struct feature *feature, const char *state)
{
    return json_pack("{ss ss ss ss ss}", "name", feature->name, "desc", feature->description,
                     "doc_url", "", "state", state, "provided_by", "warren");
}

static void list_feature_flags(struct call *call)
{
    json_t *list = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(feature_flags); i++) {
        json_t *flag = describe(&feature_flags[i], "enabled");
        json_object_set_new(flag, "stability", json_string("required"));
        json_array_append_new(list, flag);
    }
    listing_reply_json(call, list, "name");
}

static void enable_feature_flag(struct call *call)
{
    struct slice name = call_param(call, "name");
    for (size_t i = 0; i < G_N_ELEMENTS(feature_flags); i++) {
        if (slice_equal(name, slice_of_string(feature_flags[i].name))) {
            call_reply(call, MHD_HTTP_NO_CONTENT, NULL);
            return;
        }
    }
    call_fail(call, MHD_HTTP_BAD_REQUEST, "unsupported: there is no feature flag '%.*s'",
              SLICE_ARG(name));
}

static void list_deprecated_features(struct call *call)
{
    json_t *list = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(deprecated_features); i++) {
        json_t *feature = describe(&deprecated_features[i], "permitted");
        json_object_set_new(feature, "deprecation_phase", json_string("permitted_by_default"));
        json_array_append_new(list, feature);
    }
    listing_reply_json(call, list, "name");
}

/* warren has no extensions, and no feature whose use would stand in the way of an upgrade. */
static void list_nothing(struct call *call)
{
    listing_reply_json(call, json_array(), "name");
}

static void get_version(struct call *call)
{
    call_reply(call, MHD_HTTP_OK, json_from_text(call->manage->host.config->version));
}

static void get_login_methods(struct call *call)
{
    call_reply(call, MHD_HTTP_OK, json_pack("{sb}", "oauth_enabled", false));
}

const struct route about_routes[] = {
    {"GET", "/api/version", ACCESS_ANYONE, .handle = get_version},
    {"GET", "/api/auth", ACCESS_ANYONE, .handle = get_login_methods},
    {"GET", "/api/extensions", ACCESS_MANAGEMENT, .handle = list_nothing},
    {"GET", "/api/feature-flags", ACCESS_MANAGEMENT, .handle = list_feature_flags},
    {"PUT", "/api/feature-flags/{name}/enable", ACCESS_ADMINISTRATOR,
     .handle = enable_feature_flag},
    {"GET", "/api/deprecated-features", ACCESS_MANAGEMENT, .handle = list_deprecated_features},
    {"GET", "/api/deprecated-features/used", ACCESS_MANAGEMENT, .handle = list_nothing},
    {0},
};
