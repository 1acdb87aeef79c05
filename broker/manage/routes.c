#include "broker/manage/routes.h"

#include "broker/manage/listing.h"

static void list_routes(struct call *call);

static const struct route index_routes[] = {
    {"GET", "/api", ACCESS_MANAGEMENT, .handle = list_routes},
    {0},
};

static const struct route *const tables[] = {
    index_routes,         about_routes,     vhost_routes,    user_routes,     permission_routes,
    limit_routes,         parameter_routes, exchange_routes, queue_routes,    binding_routes,
    definitions_routes,   control_routes,   status_routes,   overview_routes, node_routes,
    connection_routes,    channel_routes,   consumer_routes, publish_routes,  get_routes,
    errand_routes,        health_routes,    metrics_routes,  cluster_routes,  replica_routes,
    replica_check_routes, vitals_routes,    link_routes,     session_routes,  preview_routes,
    trouble_routes,       appliance_routes, move_routes,     chore_routes,
};

static const char *const access_names[] = {
    [ACCESS_ANYONE] = "anyone",
    [ACCESS_MANAGEMENT] = "management",
    [ACCESS_VHOST] = "vhost",
    [ACCESS_VHOST_VIEW] = "vhost-view",
    [ACCESS_POLICYMAKER] = "policymaker",
    [ACCESS_MONITORING] = "monitoring",
    [ACCESS_ADMINISTRATOR] = "administrator",
    [ACCESS_OPERATOR] = "operator",
};

#define FOR_EACH_ROUTE(route)                                                                      \
    for (size_t table = 0; table < G_N_ELEMENTS(tables); table++)                                  \
        for (const struct route *(route) = tables[table]; (route)->method; (route)++)

static void list_routes(struct call *call)
{
    json_t *routes = json_array();
    FOR_EACH_ROUTE (route)
        json_array_append_new(routes,
                              json_pack("{ss ss ss}", "method", route->method, "path", route->path,
                                        "access", access_names[route->access]));
    listing_reply_json(call, routes, "path,method");
}

struct slice path_next_word(const char **path)
{
    const char *word = *path + 1;
    *path = strchrnul(word, '/');
    return slice_of(word, (size_t)(*path - word));
}

/* 0 if the path does not fit; otherwise the higher, the earlier its words stand. */
static unsigned fit(const struct route *route, struct path path)
{
    const char *rest = route->path;
    unsigned score = 1;
    for (size_t i = 0; i < path.count; i++) {
        if (!*rest)
            return 0;
        struct slice word = path_next_word(&rest);
        bool is_parameter = word.data[0] == '{';
        if (!is_parameter && !slice_equal(word, path.segments[i]))
            return 0;
        score = score * 2 + !is_parameter;
    }
    return *rest ? 0 : score;
}

const struct route *route_find(const char *method, struct path path)
{
    if (g_str_equal(method, "HEAD"))
        method = "GET";
    const struct route *best = NULL;
    unsigned best_score = 0;
    FOR_EACH_ROUTE (route) {
        unsigned score = g_str_equal(route->method, method) ? fit(route, path) : 0;
        if (score > best_score) {
            best = route;
            best_score = score;
        }
    }
    return best;
}

char *route_methods(struct path path)
{
    static const char *const methods[] = {"HEAD", "GET", "PUT", "POST", "PATCH", "DELETE"};
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (route_find(methods[i], path))
            g_string_append_printf(list, "%s, ", methods[i]);
    return list->len ? g_strconcat(list->str, "OPTIONS", NULL) : NULL;
}

int route_parameter_position(const struct route *route, const char *name)
{
    const char *rest = route->path;
    for (int position = 0; *rest; position++) {
        struct slice word = path_next_word(&rest);
        if (word.data[0] == '{' &&
            slice_equal(slice_of(word.data + 1, word.len - 2), slice_of_string(name)))
            return position;
    }
    return -1;
}
