/* Reads the head of a request. */
#include "lib/http/internal.h"

#define BASIC_PREFIX "Basic "
#define BASE64_DIGITS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/"

static void *lend(const struct http_request *request, void *memory)
{
    g_ptr_array_add(http_call_of(request)->borrowed, memory);
    return memory;
}

static struct slice decode_in_place(char *text)
{
    return slice_of(text, MHD_http_unescape(text));
}

static bool has_sound_escapes(const char *text)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 1, '%')) {
        if (!g_ascii_isxdigit(at[1]) || !g_ascii_isxdigit(at[2]))
            return false;
    }
    return true;
}

bool http_request_split_path(struct http_call *call)
{
    struct http_request *request = &call->request;
    if (!has_sound_escapes(request->path))
        return false;

    struct buffer segments = {0};
    char *rest = lend(request, g_strdup(request->path + (request->path[0] == '/')));
    while (rest && *rest)
        *BUFFER_PUSH(&segments, struct slice) = decode_in_place(strsep(&rest, "/"));
    request->segments = lend(request, segments.memory);
    request->segment_count = BUFFER_COUNT(&segments, struct slice);
    return true;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(http_call_of(request)->connection->handle, MHD_HEADER_KIND,
                                       name);
}

const char *http_cookie(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(http_call_of(request)->connection->handle, MHD_COOKIE_KIND,
                                       name);
}

struct query_search {
    struct slice name;
    char *value;
};

static enum MHD_Result match_argument(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                      const char *name, const char *value)
{
    struct query_search *search = context;
    g_autofree char *copy = g_strdup(name);
    if (!slice_equal(decode_in_place(copy), search->name))
        return MHD_YES;
    search->value = g_strdup(value ? value : "");
    return MHD_NO;
}

struct query_visit {
    http_query_visitor *visit;
    void *context;
};

static enum MHD_Result visit_argument(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                      const char *name, const char *value)
{
    const struct query_visit *visit = context;
    g_autofree char *decoded_name = g_strdup(name);
    g_autofree char *decoded_value = g_strdup(value ? value : "");
    decode_in_place(decoded_name);
    decode_in_place(decoded_value);
    visit->visit(visit->context, decoded_name, decoded_value);
    return MHD_YES;
}

void http_query_each(const struct http_request *request, http_query_visitor *visit, void *context)
{
    MHD_get_connection_values(http_call_of(request)->connection->handle, MHD_GET_ARGUMENT_KIND,
                              visit_argument, &(struct query_visit){visit, context});
}

/* The daemon's own lookup ignores case. It has already turned each + into a space. */
struct slice http_query(const struct http_request *request, const char *name)
{
    struct query_search search = {.name = slice_of_string(name)};
    MHD_get_connection_values(http_call_of(request)->connection->handle, MHD_GET_ARGUMENT_KIND,
                              match_argument, &search);
    return search.value ? decode_in_place(lend(request, search.value)) : (struct slice){0};
}

/* The daemon's own reader would cut a password short at a NUL. */
bool http_basic_credentials(const struct http_request *request, struct slice *user,
                            struct slice *password)
{
    const char *header = http_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!header || g_ascii_strncasecmp(header, BASIC_PREFIX, strlen(BASIC_PREFIX)) != 0)
        return false;
    char *text = g_strstrip(lend(request, g_strdup(header + strlen(BASIC_PREFIX))));
    size_t digits = strspn(text, BASE64_DIGITS);
    if (digits < 2 || text[digits + strspn(text + digits, "=")] != '\0' || strlen(text) % 4 != 0)
        return false;

    size_t len;
    g_base64_decode_inplace(text, &len);
    char *colon = memchr(text, ':', len);
    if (!colon)
        return false;
    *colon = text[len] = '\0';
    *user = slice_of(text, (size_t)(colon - text));
    *password = slice_of(colon + 1, len - user->len - 1);
    return true;
}
