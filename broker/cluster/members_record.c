/* members_record.c: this node's record, and how it first gets into etcd. */
#include "broker/cluster/members.h"
#include "lib/base/log.h"

enum {
    DOUBT_MS = 2000
};

struct member *members_self(struct members *members)
{
    return roster_find(&members->roster, members->options.id);
}

struct member_record members_own_record(struct members *members)
{
    const struct config *config = members->options.config;
    const struct http_port *management =
        config->http.tcp.is_on ? &config->http.tcp : &config->http.ssl;
    struct member_record record = {.boot = members->options.boot,
                                   .state = members->phase == MEMBERS_LEAVING ? MEMBER_STOPPED
                                                                              : MEMBER_RUNNING,
                                   .seal = members->seal,
                                   .run = members->run,
                                   .is_disc = members->options.is_disc,
                                   .is_draining = members->is_draining,
                                   .port = (uint16_t)config->cluster.advertised_port,
                                   .management_port = address_port(&management->address)};
    g_strlcpy(record.name, config->node_name, sizeof(record.name));
    g_strlcpy(record.host, config->cluster.advertised_host, sizeof(record.host));
    if (members->phase != MEMBERS_REGISTERED)
        return record;

    const struct member *self = members_self(members);
    ROSTER_EACH (member, &members->roster) {
        if (partition_should_list(self, member))
            record.lost[record.lost_count++] = member->record.boot;
    }
    /* The count stays as it was, or the loser would change as its clients leave. */
    if (record.lost_count && partition_uses_autoheal(&config->cluster))
        record.clients = self->record.lost_count ? self->record.clients : members->clients;
    return record;
}

static void on_swap_ended(void *context, struct slice name G_GNUC_UNUSED,
                          enum swap_outcome outcome G_GNUC_UNUSED)
{
    struct members *members = context;
    members->swaps--;
    loop_defer(members->options.loop, &members->review);
}

void members_write(struct members *members, uint64_t id, uint64_t revision,
                   const struct member_record *record)
{
    struct buffer value = {0};
    struct id_name key = ledger_name_of_id(id);
    if (record)
        member_record_append(&value, record);
    members->swaps++;
    ledger_swap(members->options.ledger, &(struct ledger_swap){.family = LEDGER_MEMBERS,
                                                               .name = slice_of_string(key.text),
                                                               .revision = revision,
                                                               .value = buffer_slice(&value),
                                                               .ended = on_swap_ended,
                                                               .context = members});
    buffer_free(&value);
}

void members_expel(struct members *members, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(members->note.text, sizeof(members->note.text), format, arguments);
    va_end(arguments);
    members->phase = MEMBERS_EXPELLED;
}

static void wait_for(struct members *members, const char *what)
{
    if (!g_str_equal(what, members->note.text))
        log_info("waiting for %s", what);
    error_set(&members->note, "%s", what);
}

/* A member that still runs clears the doubt at once. One that does not has been wiped. */
static void displace(struct members *members, const struct member *namesake)
{
    struct member_record record = namesake->record;
    if (!member_is_running(namesake) || (record.is_doubted && members->doubting_ms >= DOUBT_MS)) {
        log_warning("this node's data directory is new: forgetting the earlier member %s and its "
                    "replicas",
                    record.name);
        members_write(members, namesake->id, namesake->revision, NULL);
    } else if (record.is_doubted) {
        members->doubted = namesake->id;
        wait_for(members, "a sign of life from the member that has this node's name");
    } else if (members->doubted == namesake->id) {
        members_expel(members, "another running member of the cluster is named %s, at %s:%u",
                      record.name, record.host, record.port);
    } else {
        record.is_doubted = true;
        members_write(members, namesake->id, namesake->revision, &record);
    }
}

/* A member need agree only with those that run, so the cookie can change while all are stopped. */
static bool has_wrong_cookie(const struct members *members, bool is_member)
{
    bool is_contradicted = false;
    ROSTER_EACH (member, &members->roster) {
        if (is_member && !member_is_running(member))
            continue;
        if (member->record.seal == mesh_seal(members->options.mesh, member->id))
            return false;
        is_contradicted = true;
    }
    return is_contradicted;
}

void members_register(struct members *members)
{
    const struct members_options *options = &members->options;
    const struct member *self = members_self(members);
    const struct member *namesake =
        roster_find_namesake(&members->roster, options->id, options->config->node_name);
    bool has_disc = options->is_disc || roster_has_other_disc(&members->roster, options->id);
    bool is_written = self && self->record.boot == options->boot;

    if (is_written && ledger_applied(options->ledger) < self->revision)
        return; /* a namesake that came first may not be in view yet */
    if (!self && options->has_registered_before) {
        members_expel(members, MEMBERS_FORGOTTEN);
    } else if (has_wrong_cookie(members, self)) {
        members_expel(members, "its cookie differs from the cluster's; see WARREN_COOKIE");
    } else if (namesake && is_written) {
        members_write(members, self->id, self->revision, NULL); /* both wrote at once */
    } else if (namesake) {
        displace(members, namesake);
    } else if (is_written) {
        members->phase = MEMBERS_REGISTERED;
        ledger_admit(options->ledger);
    } else if (!has_disc && self && self->record.is_disc) {
        members_expel(members, "it is the cluster's only disc node, so it cannot be a RAM node");
    } else if (!has_disc) {
        wait_for(members, "a disc node to join the cluster, since this is a RAM node");
    } else if (!self && members->roster.count == MOST_MEMBERS) {
        members_expel(members, "the cluster has %d members, which is the most", MOST_MEMBERS);
    } else {
        struct member_record record = members_own_record(members);
        members_write(members, options->id, self ? self->revision : 0, &record);
    }
}
