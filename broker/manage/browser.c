#include "broker/manage/browser.h"

#include <inttypes.h>

static bool is_listed(const struct http_config *config, const char *origin)
{
    return origin && config->cors_origins &&
           g_strv_contains((const char *const *)config->cors_origins, origin);
}

/* "null" is the origin of sandboxed frames and local files, which anybody can make. */
static bool is_admitted(const struct http_config *config, const char *origin)
{
    return origin && !g_str_equal(origin, "null") &&
           (is_listed(config, origin) || is_listed(config, "*"));
}

void browser_add_headers(const struct http_config *config, struct http_request *request,
                         const char *methods)
{
    http_add_header(request, "Cache-Control", "no-cache");
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_add_header(request, "Vary", "Origin");
    for (size_t i = 0; i < HTTP_POLICY_HEADER_COUNT; i++) {
        if (config->policy_headers[i].value)
            http_add_header(request, config->policy_headers[i].name,
                            config->policy_headers[i].value);
    }
    const char *origin = http_header(request, "Origin");
    if (!is_admitted(config, origin))
        return;
    http_add_header(request, "Access-Control-Allow-Origin", origin);
    /* A site that only "*" admits must send an Authorization header of its own. */
    if (is_listed(config, origin))
        http_add_header(request, "Access-Control-Allow-Credentials", "true");
    if (!methods)
        return;
    g_autofree char *max_age = g_strdup_printf("%" PRIu64, config->cors_max_age_s);
    const char *headers = http_header(request, "Access-Control-Request-Headers");
    http_add_header(request, "Access-Control-Allow-Methods", methods);
    http_add_header(request, "Access-Control-Allow-Headers", headers ? headers : "");
    http_add_header(request, "Access-Control-Max-Age", max_age);
}

/* A browser asks with OPTIONS before anything that a plain form could not have sent. */
static bool was_asked_for(const struct http_request *request)
{
    const char *type = http_header(request, "Content-Type");
    return !g_str_equal(request->method, "POST") ||
           (type && g_str_has_prefix(type, "application/json"));
}

bool browser_may_change(const struct http_config *config, const struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    if (is_admitted(config, origin) && (is_listed(config, origin) || was_asked_for(request)))
        return true;
    const char *site = http_header(request, "Sec-Fetch-Site");
    if (site)
        return g_str_equal(site, "same-origin") || g_str_equal(site, "none");
    if (!origin)
        return true;
    const char *authority = strstr(origin, "://");
    const char *host = http_header(request, "Host");
    return authority && host && g_ascii_strcasecmp(authority + strlen("://"), host) == 0;
}
