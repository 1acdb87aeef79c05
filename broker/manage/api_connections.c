/* api_connections.c: shows and closes clients' connections. */
#include "broker/manage/canvass.h"
#include "broker/manage/rates.h"
#include "broker/manage/routes.h"
#include "broker/manage/running.h"
#include "broker/manage/tls_facts.h"

enum end {
    END_LOCAL,
    END_PEER
};

static const struct connection *connection_of(const struct row *row)
{
    return row->object;
}

static struct slice get_name(const struct row *row)
{
    return slice_of_string(connection_of(row)->name);
}

static struct slice get_vhost(const struct row *row)
{
    return connection_of(row)->vhost->name;
}

static struct slice get_user(const struct row *row)
{
    return connection_of(row)->user;
}

static struct slice get_mechanism(const struct row *row)
{
    return connection_of(row)->mechanism;
}

static struct slice get_protocol(const struct row *row G_GNUC_UNUSED)
{
    return SLICE("AMQP 0-9-1");
}

static struct slice get_type(const struct row *row G_GNUC_UNUSED)
{
    return SLICE("network");
}

static struct slice get_state(const struct row *row)
{
    const struct connection *connection = connection_of(row);
    if (connection->paused & PAUSE_ALARM)
        return SLICE("blocked");
    if (connection->server->alarm)
        return SLICE("blocking");
    return connection->paused & PAUSE_FLOW ? SLICE("flow") : SLICE("running");
}

static const union address *address_of(const struct row *row)
{
    const struct stream *stream = connection_of(row)->stream;
    return row->variant == END_PEER ? stream_peer(stream) : stream_local(stream);
}

static json_t *get_host(const struct row *row)
{
    return json_string(address_format_host(address_of(row)).text);
}

static int64_t get_port(const struct row *row)
{
    return address_port(address_of(row));
}

static int64_t get_connected_at(const struct row *row)
{
    return (int64_t)connection_of(row)->connected_ms;
}

static int64_t get_timeout(const struct row *row)
{
    return connection_of(row)->heartbeat_s;
}

static int64_t get_frame_max(const struct row *row)
{
    return connection_of(row)->frame_max;
}

static int64_t get_channel_max(const struct row *row)
{
    return connection_of(row)->channel_max;
}

static json_t *get_client_properties(const struct row *row)
{
    return json_from_table(connection_of(row)->client_properties);
}

static json_t *get_provided_name(const struct row *row)
{
    struct slice name =
        amqp_table_get_string(connection_of(row)->client_properties, "connection_name");
    return name.len ? json_from_bytes(name) : NULL;
}

static bool get_ssl(const struct row *row)
{
    return connection_of(row)->over_tls;
}

static json_t *get_tls_fact(const struct row *row)
{
    g_autofree char *fact = tls_fact(connection_of(row)->stream, row->variant);
    return fact ? json_string(fact) : json_null();
}

static const struct field fields[] = {
    {"name", .text = get_name},
    {"vhost", .text = get_vhost},
    {"user", .text = get_user},
    {"node", .text = node_get_name},
    {"state", .text = get_state},
    {"protocol", .text = get_protocol},
    {"type", .text = get_type},
    {"auth_mechanism", .text = get_mechanism},
    {"host", .json = get_host, .variant = END_LOCAL},
    {"port", .count = get_port, .variant = END_LOCAL},
    {"peer_host", .json = get_host, .variant = END_PEER},
    {"peer_port", .count = get_port, .variant = END_PEER},
    {"connected_at", .count = get_connected_at},
    {"timeout", .count = get_timeout},
    {"frame_max", .count = get_frame_max},
    {"channel_max", .count = get_channel_max},
    {"client_properties", .json = get_client_properties},
    {"user_provided_name", .json = get_provided_name},
    {"ssl", .flag = get_ssl},
    {"ssl_protocol", .json = get_tls_fact, .variant = TLS_FACT_PROTOCOL},
    {"ssl_key_exchange", .json = get_tls_fact, .variant = TLS_FACT_KEY_EXCHANGE},
    {"ssl_cipher", .json = get_tls_fact, .variant = TLS_FACT_CIPHER},
    {"ssl_hash", .json = get_tls_fact, .variant = TLS_FACT_HASH},
    {"peer_cert_subject", .json = get_tls_fact, .variant = TLS_FACT_SUBJECT},
    {"peer_cert_issuer", .json = get_tls_fact, .variant = TLS_FACT_ISSUER},
    {"peer_cert_validity", .json = get_tls_fact, .variant = TLS_FACT_VALIDITY},
    RATE_FIELDS("recv_oct", SUBJECT_CONNECTION, MEASURE_RECV_OCT, 0),
    RATE_FIELDS("send_oct", SUBJECT_CONNECTION, MEASURE_SEND_OCT, 0),
    COUNT_FIELD("recv_cnt", SUBJECT_CONNECTION, MEASURE_RECV_CNT, 0),
    COUNT_FIELD("send_cnt", SUBJECT_CONNECTION, MEASURE_SEND_CNT, 0),
    COUNT_FIELD("send_pend", SUBJECT_CONNECTION, MEASURE_SEND_PEND, 0),
    COUNT_FIELD("channels", SUBJECT_CONNECTION, MEASURE_CHANNELS, 0),
    {0},
};

static const struct shape shape = {.fields = {fields}};

json_t *connection_summary(const struct connection *connection)
{
    const union address *peer = stream_peer(connection->stream);
    return json_pack("{ss ss si}", "name", connection->name, "peer_host",
                     address_format_host(peer).text, "peer_port", address_port(peer));
}

/* Anyone may see and close their own. */
static bool check_reach(struct call *call, struct slice user)
{
    bool closes = g_str_equal(call->route->method, "DELETE");
    return caller_is(&call->caller, closes ? ROLE_ADMINISTRATOR : ROLE_MONITORING) ||
           slice_equal(call->caller.name, user) ||
           call_fail(call, MHD_HTTP_UNAUTHORIZED, "User not authorised to access object");
}

static gboolean has_name(gpointer id G_GNUC_UNUSED, gpointer connection, gpointer name)
{
    return slice_equal(slice_of_string(((struct connection *)connection)->name),
                       *(struct slice *)name);
}

struct connection *connections_find(struct call *call, struct slice name)
{
    struct connection *found =
        g_hash_table_find(call->manage->subjects.connections, has_name, &name);
    if (!found)
        canvass_forward(call, REQUEST_EVERYONE, call_not_found);
    return found && check_reach(call, found->user) ? found : NULL;
}

void connections_gather(struct call *call, struct snapshot *connections)
{
    const struct vhost *vhost = call_vhost(call);
    struct slice user = call_param(call, "user");
    GHashTableIter iterator;
    struct connection *connection = NULL;
    g_hash_table_iter_init(&iterator, call->manage->subjects.connections);
    while (g_hash_table_iter_next(&iterator, NULL, (gpointer *)&connection)) {
        if ((!vhost || connection->vhost == vhost) &&
            (!user.data || slice_equal(connection->user, user)) &&
            caller_may_watch(&call->caller, connection->user))
            snapshot_add(connections, connection);
    }
}

static void list(struct call *call)
{
    static const struct listing_kind kind = {.shape = &shape};
    struct slice user = call_param(call, "user");
    if (!user.data || check_reach(call, user))
        connections_gather(call, listing_reply(call, &kind));
}

static void show(struct call *call)
{
    struct connection *connection = connections_find(call, call_param(call, "name"));
    if (connection)
        shape_reply(call, &shape, connection);
}

struct closing {
    struct call *call;
    struct snapshot connections;
    char *reason;
};

static void free_closing(void *state)
{
    struct closing *closing = state;
    snapshot_free(&closing->connections);
    g_free(closing->reason);
    g_free(closing);
}

static bool close_some(void *state, struct buffer *out G_GNUC_UNUSED)
{
    struct closing *closing = state;
    while (!call_should_yield(closing->call)) {
        struct connection *connection = snapshot_next(&closing->connections);
        if (connection)
            connection_force_close(connection, closing->reason);
        else
            call_reply(closing->call, MHD_HTTP_NO_CONTENT, NULL);
    }
    return false;
}

static struct snapshot *start_closing(struct call *call)
{
    const char *reason = call_reason(call);
    struct closing *closing = call_keep(call, g_new(struct closing, 1), free_closing);
    *closing = (struct closing){
        .call = call,
        .reason = g_utf8_make_valid(reason ? reason : "Closed via management plugin", -1)};
    snapshot_init(&closing->connections, &call->manage->snapshots);
    call_stream(call, JSON_TYPE, close_some, closing);
    return &closing->connections;
}

static void close_one(struct call *call)
{
    struct connection *connection = connections_find(call, call_param(call, "name"));
    if (connection)
        snapshot_add(start_closing(call), connection);
}

static void close_all_of_user(struct call *call)
{
    if (check_reach(call, call_param(call, "user")))
        connections_gather(call, start_closing(call));
}

const struct route connection_routes[] = {
    {"GET", "/api/connections", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/vhosts/{vhost}/connections", ACCESS_VHOST, list, .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/connections/username/{user}", ACCESS_MANAGEMENT, list, .flags = ROUTE_EVERYWHERE},
    {"DELETE", "/api/connections/username/{user}", ACCESS_MANAGEMENT, close_all_of_user,
     .flags = ROUTE_EVERYWHERE},
    {"GET", "/api/connections/{name}", ACCESS_MANAGEMENT, .handle = show},
    {"DELETE", "/api/connections/{name}", ACCESS_MANAGEMENT, .handle = close_one},
    {0},
};
