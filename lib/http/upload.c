/* Collects the body of a request, within its own limit and the server's. */
#include "lib/http/internal.h"

#define EXEMPT_BYTES (64 * KIB)
#define FORM_BUFFER_BYTES (32 * KIB)
#define BOUNDARY_PREFIX "boundary="

static enum MHD_Result count_framing(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                     const char *name, const char *value G_GNUC_UNUSED)
{
    unsigned *count = context;
    *count += g_ascii_strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0 ||
              g_ascii_strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

/* Of two headers that give the length, a proxy in front might believe the other one. The daemon has
 * already refused a Content-Length that is no number. */
bool http_upload_announce(struct http_call *call)
{
    const char *length = http_header(&call->request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const char *encoding = http_header(&call->request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    call->upload.announced_bytes = length ? g_ascii_strtoull(length, NULL, 10) : 0;
    call->upload.is_announced = encoding || call->upload.announced_bytes > 0;

    unsigned count = 0;
    MHD_get_connection_values(call->connection->handle, MHD_HEADER_KIND, count_framing, &count);
    return count <= 1 && (!encoding || g_ascii_strcasecmp(encoding, "chunked") == 0);
}

void http_read_body(struct http_request *request, size_t max_bytes, const char *form_part,
                    http_body_callback *on_body, void *context)
{
    struct http_call *call = http_call_of(request);
    struct http_upload *upload = &call->upload;
    WR_ASSERT(!upload->on_body);
    if (call->stage != HTTP_STAGE_OWED)
        return;
    upload->max_bytes = max_bytes;
    upload->form_part = form_part;
    upload->on_body = on_body;
    upload->context = context;
    http_call_set_stage(call, HTTP_STAGE_READING);
}

static size_t charge_for(uint64_t body_bytes)
{
    return body_bytes > EXEMPT_BYTES ? body_bytes - EXEMPT_BYTES : 0;
}

/* A body that is alone may exceed the server's limit, or trying again would never help. */
static bool has_room_for(struct http_call *call, uint64_t body_bytes)
{
    const struct http_server *server = call->connection->server;
    size_t others = server->buffered_bytes - call->upload.charged_bytes;
    size_t charge = charge_for(body_bytes);
    if (body_bytes > call->upload.max_bytes)
        http_call_refuse(call, MHD_HTTP_CONTENT_TOO_LARGE,
                         "the request body is larger than the limit of %zu bytes",
                         call->upload.max_bytes);
    else if (others > 0 && charge > 0 && others + charge > server->options.max_buffered_bytes)
        http_call_refuse(call, MHD_HTTP_SERVICE_UNAVAILABLE,
                         "the bodies of requests in progress would exceed %zu bytes together; "
                         "try again later",
                         server->options.max_buffered_bytes);
    return call->stage == HTTP_STAGE_READING;
}

static void refuse_form(struct http_call *call)
{
    http_call_refuse(call, MHD_HTTP_BAD_REQUEST,
                     "the body is not a well-formed multipart form with one part named '%s'",
                     call->upload.form_part);
}

static enum MHD_Result on_form_data(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                    const char *name, const char *filename G_GNUC_UNUSED,
                                    const char *content_type G_GNUC_UNUSED,
                                    const char *encoding G_GNUC_UNUSED, const char *data,
                                    uint64_t offset, size_t len)
{
    struct http_upload *upload = context;
    if (!name || strcmp(name, upload->form_part) != 0)
        return MHD_YES;
    if (offset != buffer_len(&upload->bytes))
        return MHD_NO; /* a second part of that name */
    upload->has_form_part = true;
    buffer_append(&upload->bytes, slice_of(data, len));
    return MHD_YES;
}

static bool begin_form(struct http_call *call)
{
    struct http_upload *upload = &call->upload;
    const char *type = http_header(&call->request, MHD_HTTP_HEADER_CONTENT_TYPE);
    const char *form_type = MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA;
    if (!upload->form_part || !type || g_ascii_strncasecmp(type, form_type, strlen(form_type)) != 0)
        return true;
    /* Before 0.9.76, libmicrohttpd miscounts a boundary that is a lone quote. */
    if (!g_str_has_suffix(type, BOUNDARY_PREFIX "\""))
        upload->form = MHD_create_post_processor(call->connection->handle, FORM_BUFFER_BYTES,
                                                 on_form_data, upload);
    if (!upload->form)
        refuse_form(call);
    return upload->form;
}

void http_upload_begin(struct http_call *call)
{
    call->upload.has_begun = has_room_for(call, call->upload.announced_bytes) && begin_form(call);
}

static void set_charge(struct http_call *call, size_t bytes)
{
    call->connection->server->buffered_bytes += bytes - call->upload.charged_bytes;
    call->upload.charged_bytes = bytes;
}

void http_upload_add(struct http_call *call, struct slice bytes)
{
    struct http_upload *upload = &call->upload;
    upload->received_bytes += bytes.len;
    if (!has_room_for(call, upload->received_bytes))
        return;
    set_charge(call, charge_for(upload->received_bytes));
    if (!upload->form)
        buffer_append(&upload->bytes, bytes);
    else if (MHD_post_process(upload->form, (const char *)bytes.data, bytes.len) != MHD_YES)
        refuse_form(call);
}

void http_upload_finish(struct http_call *call)
{
    struct http_upload *upload = &call->upload;
    if (upload->form && (MHD_destroy_post_processor(g_steal_pointer(&upload->form)) != MHD_YES ||
                         !upload->has_form_part)) {
        refuse_form(call);
        return;
    }
    size_t len = buffer_len(&upload->bytes);
    buffer_append_u8(&upload->bytes, '\0');
    upload->body = g_bytes_new_take(upload->bytes.memory, len);
    upload->bytes = (struct buffer){0};
    http_call_set_stage(call, HTTP_STAGE_OWED);
    upload->on_body(upload->context, &call->request, upload->body);
}

void http_upload_free(struct http_call *call)
{
    struct http_upload *upload = &call->upload;
    if (upload->form)
        MHD_destroy_post_processor(upload->form);
    buffer_free(&upload->bytes);
    g_clear_pointer(&upload->body, g_bytes_unref);
    set_charge(call, 0);
}
