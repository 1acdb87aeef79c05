#include "broker/cluster/cluster_internal.h"
#include "broker/node/cookie.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/random.h"

enum {
    LOOKUP_THREADS = 4,
    FAREWELL_MS = 1000
};

static struct cluster_standing find_standing(const struct members *members)
{
    struct cluster_standing standing = {
        .holds_lease = members->holds_lease && members->phase == MEMBERS_REGISTERED,
        .pause = members->reason_to_pause,
        .expulsion = members->phase == MEMBERS_EXPELLED ? members->note.text : NULL,
        .restarts = members->restarts};
    ROSTER_EACH (member, &members->roster) {
        standing.has_memory_alarm |= member->has_memory_alarm;
        standing.has_disk_alarm |= member->has_disk_alarm;
    }
    if (standing.pause)
        standing.unready = "the node is paused because of a network partition";
    else if (members->has_lost)
        standing.unready = "the node is the loser of a network partition";
    else if (!standing.holds_lease)
        standing.unready = "the node has lost touch with etcd and with most of the cluster";
    return standing;
}

static bool is_same_standing(const struct cluster_standing *a, const struct cluster_standing *b)
{
    return a->holds_lease == b->holds_lease && a->has_memory_alarm == b->has_memory_alarm &&
           a->has_disk_alarm == b->has_disk_alarm && a->pause == b->pause &&
           a->unready == b->unready && a->expulsion == b->expulsion && a->restarts == b->restarts;
}

static void on_members(void *context)
{
    struct cluster *cluster = context;
    if (!cluster->mesh)
        return; /* it is stopping */
    cluster->members->clients = (uint32_t)cluster->options.count_clients(cluster->options.context);
    cluster_fabric_refresh(cluster);
    struct cluster_standing standing = find_standing(cluster->members);
    if (is_same_standing(&standing, &cluster->standing))
        return;
    cluster->standing = standing;
    cluster->options.on_standing(cluster->options.context);
}

void cluster_check_lease(struct cluster *cluster)
{
    members_check_lease(cluster->members);
}

static void after_poll(struct ev_loop *ev G_GNUC_UNUSED, ev_check *watcher,
                       int events G_GNUC_UNUSED)
{
    cluster_check_lease(CONTAINER_OF(watcher, struct cluster, after_poll));
}

static uint64_t random_id(void)
{
    return MAX(random_u64(), 1);
}

static bool open_parts(struct cluster *cluster, struct error *error)
{
    const struct config *config = cluster->options.config;
    struct membership *membership = &cluster->membership;
    g_autofree char *cookie = cookie_read(error);
    if (!cookie)
        return false;
    if (!membership->id) {
        membership->id = random_id();
        if (!membership_save(config, membership, error))
            return false;
    }

    const struct ledger_options options =
        membership_ledger_options(config, membership, &cluster->options.catalog);
    uint64_t boot = random_id();
    cluster->invitation = membership_invitation(&options);
    cluster->mesh =
        mesh_open(&(struct mesh_options){.loop = cluster->loop,
                                         .worker = cluster->lookups,
                                         .cookie = cookie,
                                         .address = config->cluster.address,
                                         .member = membership->id,
                                         .boot = boot,
                                         .invitation = slice_of_string(cluster->invitation)},
                  error);
    if (!cluster->mesh)
        return error_wrap(error, "the port between nodes (WARREN_DIST_PORT)");
    log_info("listening for other nodes on %s", address_format(&config->cluster.address).text);
    cluster->ledger = ledger_open(&options, error);
    if (!cluster->ledger)
        return false;

    g_autofree char *endpoints = g_strjoinv(", ", (GStrv)options.etcd.endpoints);
    log_info("waiting for etcd at %s, to start as a %s node of the cluster in %s", endpoints,
             options.keeps_copy ? "disc" : "RAM", options.prefix);
    cluster->requests = requests_new(cluster->loop, cluster->mesh, membership->id);
    cluster->census = census_new(cluster->mesh);
    cluster->members =
        members_new(&(struct members_options){.loop = cluster->loop,
                                              .ledger = cluster->ledger,
                                              .mesh = cluster->mesh,
                                              .config = config,
                                              .id = membership->id,
                                              .boot = boot,
                                              .is_disc = options.keeps_copy,
                                              .has_registered_before = membership->has_registered,
                                              .on_change = on_members,
                                              .context = cluster});
    ev_check_init(&cluster->after_poll, after_poll);
    ev_set_priority(&cluster->after_poll, EV_MAXPRI);
    ev_check_start(cluster->loop->ev, &cluster->after_poll);
    return true;
}

bool cluster_open(const struct cluster_options *options, struct cluster **opened,
                  struct error *error)
{
    struct cluster *cluster = g_new0(struct cluster, 1);
    cluster->options = *options;
    cluster->loop = options->catalog.loop;
    bool ok = membership_load(options->config, &cluster->membership, error);
    if (ok && (options->config->cluster.endpoints || cluster->membership.endpoints)) {
        cluster->lookups = worker_pool_new(cluster->loop, LOOKUP_THREADS);
        ok = open_parts(cluster, error);
    }
    *opened = cluster->members ? cluster : NULL;
    if (!*opened) {
        g_clear_pointer(&cluster->mesh, mesh_close);
        cluster_free(cluster);
    }
    return ok;
}

/* From now on the directory is a member's, whatever the settings say. */
static bool remember_cluster(struct cluster *cluster, struct error *error)
{
    const struct config *config = cluster->options.config;
    struct membership *membership = &cluster->membership;
    if (config->cluster.endpoints) {
        membership_free(membership);
        membership->endpoints = g_strdupv(config->cluster.endpoints);
        membership->prefix = g_strdup(config->cluster.prefix);
    }
    return membership_save(config, membership, error);
}

enum cluster_admission cluster_admit(struct cluster *cluster, struct error *error)
{
    struct members *members = cluster->members;
    if (members->is_loaded && members->run == 0 && members->phase == MEMBERS_REGISTERING) {
        const struct member *self = members_self(members);
        uint64_t last_run = self ? self->record.run : 0;
        if (last_run > cluster->membership.run && !cluster->has_told_outdated) {
            cluster->has_told_outdated = true;
            return CLUSTER_OUTDATED;
        }
        cluster->membership.run = MAX(cluster->membership.run, last_run) + 1;
        if (!remember_cluster(cluster, error))
            return CLUSTER_REFUSED;
        members_begin_run(members, cluster->membership.run);
    }
    if (members->phase == MEMBERS_EXPELLED) {
        error_set(error, "%s", members->note.text);
        return CLUSTER_REFUSED;
    }
    if (!members->holds_lease)
        return CLUSTER_WAITING;

    bool is_new = !cluster->membership.has_registered;
    cluster->membership.has_registered = true;
    if (is_new && !remember_cluster(cluster, error))
        return CLUSTER_REFUSED;
    cluster->is_admitted = true;
    log_info("this node is %s member of a cluster of %zu", is_new ? "a new" : "a",
             members->roster.count);
    return CLUSTER_ADMITTED;
}

bool cluster_is_linking(const struct cluster *cluster)
{
    ROSTER_EACH (member, &cluster->members->roster) {
        if (member_is_running(member) && !member->is_linked && !member->is_refused &&
            member->unlinked_ms < PARTITION_GRACE_MS)
            return cluster->members->phase == MEMBERS_REGISTERED;
    }
    return false;
}

static void on_echoes(void *has_echoed)
{
    *(bool *)has_echoed = true;
}

/* Links keep their order, so afterwards both ends have read all that was sent before. */
static void await_echoes(struct cluster *cluster)
{
    static const struct survey_handler handler = {.on_done = on_echoes};
    bool has_echoed = false;
    loop_finish_turn(cluster->loop);
    requests_ask(cluster->requests, REQUEST_EVERYONE, REQUEST_ECHO, (struct slice){0}, FAREWELL_MS,
                 &handler, &has_echoed);
    while (!has_echoed)
        ev_run(cluster->loop->ev, EVRUN_ONCE);
}

void cluster_collect_settlements(struct cluster *cluster)
{
    await_echoes(cluster); /* from the consumers' nodes */
    replication_flush(cluster->replication);
    await_echoes(cluster); /* to the mirrors */
}

void cluster_stop(struct cluster *cluster)
{
    ev_check_stop(cluster->loop->ev, &cluster->after_poll);
    cluster_fabric_close(cluster);
    g_clear_pointer(&cluster->requests, requests_free);
    g_clear_pointer(&cluster->census, census_free);
    members_leave(cluster->members);
    g_clear_pointer(&cluster->mesh, mesh_close);

    uint64_t end_ms = clock_monotonic_ms() + FAREWELL_MS;
    while (!members_has_left(cluster->members) && ledger_state(cluster->ledger) == LEDGER_UP &&
           clock_monotonic_ms() < end_ms)
        ev_run(cluster->loop->ev, EVRUN_ONCE);
    ledger_stop(cluster->ledger);
    cluster_end_forgettings(cluster);
    g_clear_pointer(&cluster->members, members_free);
}

void cluster_free(struct cluster *cluster)
{
    g_clear_pointer(&cluster->ledger, ledger_free);
    g_clear_pointer(&cluster->lookups, worker_pool_free);
    membership_free(&cluster->membership);
    g_free(cluster->invitation);
    g_free(cluster);
}

struct catalog *cluster_catalog(const struct cluster *cluster)
{
    return ledger_catalog(cluster->ledger);
}

const struct cluster_standing *cluster_standing(const struct cluster *cluster)
{
    return &cluster->standing;
}

void cluster_set_alarms(struct cluster *cluster, bool memory, bool disk)
{
    members_set_alarms(cluster->members, memory, disk);
}

void cluster_set_draining(struct cluster *cluster, bool is_draining)
{
    members_set_draining(cluster->members, is_draining);
}

uint64_t cluster_self(const struct cluster *cluster)
{
    return cluster->membership.id;
}

struct requests *cluster_requests(const struct cluster *cluster)
{
    return cluster->requests;
}

struct census *cluster_census(const struct cluster *cluster)
{
    return cluster->census;
}

void cluster_derive_key(const struct cluster *cluster, const char *purpose,
                        uint8_t key[DERIVED_KEY_BYTES])
{
    mesh_derive_key(cluster->mesh, purpose, key);
}

struct ledger *cluster_ledger(const struct cluster *cluster)
{
    return cluster->ledger;
}

struct replication *cluster_replication(const struct cluster *cluster)
{
    return cluster->replication;
}
