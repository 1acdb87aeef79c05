#include "broker/manage/pages.h"

#include "broker/manage/browser.h"
#include "broker/ui/assets.h"

/* A browser obeys every policy that it is sent, so management.csp.policy can only tighten this. */
#define CONTENT_SECURITY_POLICY                                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const struct asset *find_asset(struct path path)
{
    struct slice name = path.count ? path.segments[0] : SLICE("");
    for (const struct asset *asset = assets; asset->name && path.count <= 1; asset++) {
        if (slice_equal(name, slice_of_string(asset->name)))
            return asset;
    }
    return NULL;
}

/* The page's links are relative, so its own path must end with a slash. */
static void add_slash(const struct http_config *config, struct http_request *request)
{
    g_autofree char *location = g_strconcat(config->path_prefix, "/", NULL);
    http_add_header(request, MHD_HTTP_HEADER_LOCATION, location);
    http_respond(request, MHD_HTTP_FOUND, NULL, NULL);
}

bool pages_serve(const struct http_config *config, struct http_request *request, struct path path)
{
    const struct asset *asset = find_asset(path);
    if (!asset || !(g_str_equal(request->method, "GET") || g_str_equal(request->method, "HEAD")))
        return false;
    browser_add_headers(config, request, NULL);
    if (path.count == 0 && !g_str_has_suffix(request->path, "/")) {
        add_slash(config, request);
        return true;
    }
    http_add_header(request, "Content-Security-Policy", CONTENT_SECURITY_POLICY);
    http_add_header(request, "Referrer-Policy", "same-origin");
    http_add_header(request, MHD_HTTP_HEADER_ETAG, asset->etag);
    bool is_cached = g_strcmp0(http_header(request, "If-None-Match"), asset->etag) == 0;
    http_respond(request, is_cached ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, asset->content_type,
                 g_bytes_new_static(asset->bytes, asset->size));
    return true;
}
