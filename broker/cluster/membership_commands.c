/* membership_commands.c: joining, leaving and changing type, each on a loop of its own. */
#include "broker/cluster/members.h"
#include "broker/cluster/membership.h"
#include "broker/cluster/mesh_tls.h"
#include "broker/cluster/mesh_wire.h"
#include "broker/node/cookie.h"
#include "broker/node/data_dir.h"
#include "lib/base/clock.h"
#include "lib/net/stream.h"

enum {
    PATIENCE_MS = 10000
};

static void on_wake(struct ev_loop *ev G_GNUC_UNUSED, ev_timer *timer G_GNUC_UNUSED,
                    int events G_GNUC_UNUSED)
{
}

/* False once the deadline has passed. */
static bool turn_before(struct loop *loop, uint64_t deadline_ms)
{
    ev_timer wake;
    ev_timer_init(&wake, on_wake, 0.02, 0);
    ev_timer_start(loop->ev, &wake);
    ev_run(loop->ev, EVRUN_ONCE);
    ev_timer_stop(loop->ev, &wake);
    return clock_monotonic_ms() < deadline_ms;
}

/* This is a worker's thread, which may end at any time afterwards. */
static void end_loop(struct loop *loop)
{
    loop_free(loop);
    stream_free_spares();
    OPENSSL_thread_stop();
}

struct asking {
    const struct config *config;
    struct membership *membership;
    struct error *error;
    struct stream *stream; /* NULL once it has ended */
    bool is_invited;
};

static size_t on_answer(void *context, struct slice input)
{
    struct asking *asking = context;
    struct mesh_frame frame;
    enum mesh_parse_result result = mesh_frame_parse(&input, MESH_MAX_GREETING_BYTES, &frame);
    if (result == MESH_INCOMPLETE)
        return 0;
    if (result == MESH_MALFORMED)
        error_set(asking->error, "its answer is malformed");
    else if (frame.type != MESH_INVITATION)
        error_set(asking->error, "%.*s", SLICE_ARG(frame.payload));
    else
        asking->is_invited = membership_read_invitation(asking->config, frame.payload,
                                                        asking->membership, asking->error);
    g_clear_pointer(&asking->stream, stream_close);
    return 0;
}

static void on_closed(void *context, const struct error *error)
{
    struct asking *asking = context;
    error_set(asking->error, "%s", mesh_tls_explain(error));
    asking->stream = NULL;
}

static void ask(struct asking *asking, const union address *address, SSL_CTX *tls)
{
    static const struct stream_handler handler = {.on_input = on_answer, .on_closed = on_closed};
    struct loop *loop = loop_new();
    asking->stream = stream_connect(loop, address, &handler, asking);
    stream_connect_tls(asking->stream, tls, MESH_TLS_HOST);
    mesh_hello_append(&stream_output(asking->stream)->bytes,
                      &(struct mesh_hello){.versions = MESH_VERSIONS, .purpose = MESH_FOR_JOINING});
    error_set(asking->error, "it does not answer");
    for (uint64_t end_ms = clock_monotonic_ms() + PATIENCE_MS; asking->stream;) {
        if (!turn_before(loop, end_ms))
            g_clear_pointer(&asking->stream, stream_close);
    }
    end_loop(loop);
}

static bool get_invited(const struct config *config, const char *member,
                        struct membership *membership, struct error *error)
{
    const char *at = strrchr(member, '@');
    struct host_and_port place;
    union address address;
    g_autofree char *cookie = cookie_read(error);
    if (!cookie ||
        !(membership_find_neighbour(member, &place) ||
          host_and_port_parse(at ? at + 1 : member, &place, error)) ||
        !address_resolve(place.host, place.port ?: CLUSTER_DEFAULT_PORT, &address, error))
        return false;
    SSL_CTX *tls = mesh_tls_new(cookie, error);
    if (!tls)
        return false;
    struct asking asking = {.config = config, .membership = membership, .error = error};
    ask(&asking, &address, tls);
    SSL_CTX_free(tls);
    return asking.is_invited || error_wrap(error, "cannot join the member of a cluster at %s",
                                           address_format(&address).text);
}

bool membership_join(const struct config *config, int data_dir_fd, const char *member,
                     enum node_type type, struct error *error)
{
    struct membership old;
    struct membership new = {.type = type};
    bool ok = membership_load(config, &old, error);
    if (ok && config->cluster.endpoints)
        ok = error_set(error, "cluster_formation.etcd.endpoints decides this node's cluster");
    if (ok && old.endpoints)
        ok = error_set(error, "this node is a member of a cluster already; reset it first");
    ok = ok && get_invited(config, member, &new, error) && data_dir_reset(data_dir_fd, error) &&
         membership_save(config, &new, error);
    membership_free(&old);
    membership_free(&new);
    return ok;
}

static void add_to_roster(void *context, const struct ledger_record *stored)
{
    struct member *member = roster_add(context, ledger_id_of_name(stored->name));
    if (member)
        member_record_parse(stored->value, &member->record);
}

static bool check_other_disc(const struct ledger *ledger, uint64_t id, bool leaves,
                             struct error *error)
{
    g_autofree struct roster *roster = g_new0(struct roster, 1);
    ledger_each(ledger, LEDGER_MEMBERS, add_to_roster, roster);
    return roster_has_other_disc(roster, id) || !roster_find(roster, id) ||
           (leaves && roster->count == 1) ||
           error_set(error, "this node is the cluster's only disc node");
}

static void on_swap_ended(void *context, struct slice name G_GNUC_UNUSED,
                          enum swap_outcome outcome G_GNUC_UNUSED)
{
    *(bool *)context = false;
}

/* True once the record is absent, or else says that the node is no disc node. */
static bool amend_record(struct ledger *ledger, uint64_t id, bool leaves, bool *is_swapping)
{
    struct id_name key = ledger_name_of_id(id);
    struct ledger_record stored = ledger_read(ledger, LEDGER_MEMBERS, slice_of_string(key.text));
    struct member_record record;
    struct buffer value = {0};
    if (!member_record_parse(stored.value, &record) || (!leaves && !record.is_disc))
        return true;
    record.is_disc = false;
    if (!leaves)
        member_record_append(&value, &record);
    *is_swapping = true;
    ledger_swap(ledger, &(struct ledger_swap){.family = LEDGER_MEMBERS,
                                              .name = slice_of_string(key.text),
                                              .revision = stored.revision,
                                              .value = buffer_slice(&value),
                                              .family_revision = ledger_applied(ledger),
                                              .ended = on_swap_ended,
                                              .context = is_swapping});
    buffer_free(&value);
    return false;
}

static bool amend_in_time(struct loop *loop, struct ledger *ledger, uint64_t id, bool leaves,
                          struct error *error)
{
    bool is_swapping = false;
    for (uint64_t end_ms = clock_monotonic_ms() + PATIENCE_MS; turn_before(loop, end_ms);) {
        if (ledger_state(ledger) != LEDGER_UP || is_swapping)
            continue;
        if (!check_other_disc(ledger, id, leaves, error))
            return false;
        if (amend_record(ledger, id, leaves, &is_swapping))
            return true;
    }
    return error_set(error, "cannot tell the cluster: %s",
                     is_swapping ? "etcd does not answer" : ledger_reason(ledger));
}

/* Records in etcd that this node has left, or else that it is a RAM node. */
static bool give_up_disc(const struct config *config, const struct membership *membership,
                         bool leaves, struct error *error)
{
    if (!membership->has_registered)
        return true;
    struct loop *loop = loop_new();
    struct worker *worker = worker_pool_new(loop, 1);
    const struct catalog_options catalog = {.loop = loop,
                                            .worker = worker,
                                            .default_vhost = config->default_vhost,
                                            .most_vhosts = config->vhost_max};
    const struct ledger_options options = membership_ledger_options(config, membership, &catalog);
    struct ledger *ledger = ledger_open(&options, error);
    bool ok = ledger && amend_in_time(loop, ledger, membership->id, leaves, error);
    if (ledger) {
        ledger_stop(ledger);
        loop_run(loop);
        ledger_free(ledger);
    }
    worker_pool_free(worker);
    end_loop(loop);
    return ok;
}

bool membership_leave(const struct config *config, struct error *error)
{
    struct membership membership;
    bool ok = membership_load(config, &membership, error) &&
              give_up_disc(config, &membership, true, error);
    membership_free(&membership);
    return ok;
}

bool membership_change_type(const struct config *config, enum node_type type, struct error *error)
{
    struct membership membership;
    bool ok = membership_load(config, &membership, error) &&
              (membership.endpoints || error_set(error, "this node is not in a cluster")) &&
              (type != NODE_RAM || give_up_disc(config, &membership, false, error));
    membership.type = type;
    ok = ok && membership_save(config, &membership, error);
    membership_free(&membership);
    return ok;
}
