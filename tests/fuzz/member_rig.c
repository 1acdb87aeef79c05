#include "member_rig.h"

#include "broker/cluster/cluster_internal.h"
#include "broker/cluster/ledger_internal.h"
#include "broker/cluster/mesh_wire.h"
#include "broker/link/links.h"
#include "broker/manage/internal.h"
#include "broker/session/connection.h"
#include "lib/http/internal.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    PEER = 1, /* the lowest id, so it is the one to dial */
    PEER_BOOT = 2,
    QUIET_TURNS = 4,
    MOST_TURNS = 200
};

static const struct config *settings(void)
{
    static struct config config;
    if (config.node_name)
        return &config;
    g_setenv("WARREN_NODENAME", MEMBER_NAME, TRUE);
    g_setenv("WARREN_DATA_DIR", "/proc/self/nowhere", TRUE);
    g_setenv("WARREN_COOKIE", "the cookie of the fuzz targets", TRUE);
    assert_true(config_load_file(&config, "/dev/null", &(struct error){0}));
    config.cluster.endpoints = g_strsplit("127.0.0.1:0", ",", 0);
    config.cluster.address = address_loopback();
    config.http.tcp.is_on = config.http.prometheus.is_on = false;
    *(union address *)g_hash_table_lookup(config.listeners, "default") = address_loopback();
    return &config;
}

static void do_nothing(void *context G_GNUC_UNUSED)
{
}

static uint64_t count_no_clients(void *context G_GNUC_UNUSED)
{
    return 0;
}

static bool step(struct member_rig *member)
{
    fuzz_turn(member->host.loop, 1);
    bool is_busy = manual_worker_step(&member->worker);
    is_busy |= rig_step(member->rig);
    return (member->etcd.keys && fake_etcd_serve(&member->etcd)) || is_busy;
}

void member_work(struct member_rig *member)
{
    for (unsigned turns = 0, quiet = 0; turns < MOST_TURNS && quiet < QUIET_TURNS; turns++)
        quiet = step(member) ? 0 : quiet + 1;
}

static bool await_admission(struct member_rig *member)
{
    for (unsigned turns = 0; turns < MOST_TURNS; turns++) {
        enum cluster_admission admission = cluster_admit(member->host.cluster, &member->rig->error);
        if (admission == CLUSTER_ADMITTED || admission == CLUSTER_REFUSED)
            return admission == CLUSTER_ADMITTED;
        step(member);
    }
    return false;
}

static void serve(struct member_rig *member)
{
    const struct manage_host *host = &member->host;
    struct manage_app *app = &member->app;
    struct rig *rig = member->rig;
    rig->options.holds_replicas = true;
    app->store = rig->store = store_open(&rig->options, &rig->error);
    member->queue_host = (struct queue_host){
        .loop = host->loop, .store = app->store, .timetable = member->timetable};
    app->catalog = cluster_catalog(host->cluster);
    app->dispatch = dispatch_new(app->catalog, &member->queue_host,
                                 cluster_replicate(host->cluster, &member->queue_host));
    app->server = server_new(&(struct server_options){host->loop, member->timetable, host->config,
                                                      app->catalog, app->dispatch, .tls = NULL});
    app->links = links_open(app->server, host->alarms, host->cluster);
    app->check_resources = do_nothing;
    member->manage = manage_open(host, &rig->error);
    assert_true(manage_attach(member->manage, app, &rig->error));
}

bool member_start(struct member_rig *member)
{
    timers_stand_still = true;
    databases_forget();
    fake_etcd_init(&member->etcd);
    struct rig *rig = member->rig = rig_new(0);
    struct loop *loop = rig->options.loop;
    member->worker = manual_worker_make(rig->rand);
    member->timetable = timetable_new(loop);
    member->life = (struct life){.loop = loop, .state = LIFE_RUNNING};
    member->host = (struct manage_host){
        loop,          &member->worker.worker,     settings(), &member->machine, &member->alarms,
        &member->life, .control_fd = eventfd(0, 0)};
    assert_true(machine_open(&member->machine, -1, &rig->error));
    alarms_init(&member->alarms, settings(), member->machine.memory_bytes);
    const struct cluster_options options = {settings(),
                                            test_catalog_options(loop, &member->worker.worker),
                                            do_nothing, count_no_clients, NULL};
    assert_true(cluster_open(&options, &member->host.cluster, &rig->error));
    if (await_admission(member))
        serve(member);
    return member->manage;
}

static void stop_serving(struct member_rig *member)
{
    manage_detach(member->manage);
    manage_close(member->manage);
    dispatch_begin_shutdown(member->app.dispatch);
    links_close(member->app.links);
    server_close(member->app.server);
    loop_finish_turn(member->host.loop);
    dispatch_stop(member->app.dispatch);
    store_stop(member->app.store);
}

void member_stop(struct member_rig *member)
{
    struct cluster *cluster = member->host.cluster;
    for (size_t i = 0; i < BUFFER_COUNT(&member->fds, int); i++)
        close(*BUFFER_ITEM(&member->fds, int, i));
    buffer_free(&member->fds);
    member_work(member);
    if (member->manage)
        stop_serving(member);
    ledger_stop(cluster->ledger); /* or the cluster would wait to say farewell */
    cluster_stop(cluster);
    fake_etcd_free(&member->etcd);
    member->etcd.keys = NULL;
    member_work(member);
    loop_run(member->host.loop);

    g_clear_pointer(&member->app.links, links_free);
    g_clear_pointer(&member->app.dispatch, dispatch_free);
    g_clear_pointer(&member->rig->store, store_free);
    cluster_free(cluster);
    loop_run(member->host.loop);
    timetable_free(member->timetable);
    rig_free(member->rig);
    machine_close(&member->machine);
    close(member->host.control_fd);
    timers_stand_still = false;
}

static int keep(struct member_rig *member, int fd)
{
    return *BUFFER_PUSH(&member->fds, int) = fd;
}

char *member_send(struct member_rig *member, struct api_request request, struct slice body)
{
    g_autofree char *head =
        g_strdup_printf("%s /api/%s HTTP/1.0\r\n%sContent-Length: %zu\r\n\r\n", request.method,
                        request.path, request.headers ?: "", body.len);
    const union address here = address_loopback();
    int theirs;
    int fd = keep(member, wire_open(&theirs));
    http_connection_open(member->manage->control, theirs, &here, !request.headers);
    wire_send(fd, slice_of_string(head));
    wire_send(fd, body);
    member_work(member);
    struct buffer answer = {0};
    wire_receive(fd, &answer);
    char *copy = fuzz_text(buffer_slice(&answer));
    buffer_free(&answer);
    return copy;
}

char *member_request(struct member_rig *member, struct api_request request)
{
    g_autofree char *body = g_strdelimit(g_strdup(request.body ?: ""), "'", '"');
    return member_send(member, request, slice_of_string(body));
}

void member_demand(struct member_rig *member, struct api_request request)
{
    g_autofree char *answer = member_request(member, request);
    if (answer_status(answer) / 100 != 2)
        fail_msg("%s %s: %s", request.method, request.path, answer);
}

unsigned answer_status(const char *answer)
{
    return (unsigned)g_ascii_strtoull(strchrnul(answer, ' '), NULL, 10);
}

const char *answer_body(const char *answer)
{
    const char *gap = strstr(answer, "\r\n\r\n");
    return gap ? gap + 4 : "";
}

void member_furnish(struct member_rig *member)
{
    static const struct api_request requests[] = {
        {"PUT", "policies/%2F/p", .body = "{'pattern':'^q','definition':{'ha-mode':'all'}}"},
        {"PUT", "queues/%2F/q", .body = "{'durable':true,'arguments':{'x-max-length':9}}"},
        {"PUT", "queues/%2F/r", .body = "{'durable':true,'arguments':{'x-queue-type':'quorum'}}"},
        {"POST", "bindings/%2F/e/amq.fanout/q/q", .body = "{}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++)
        g_free(member_request(member, requests[i]));
    member_consume(member);
}

int member_consume(struct member_rig *member)
{
    const union address here = address_loopback();
    struct buffer said = {0};
    int theirs;
    int fd = keep(member, wire_open(&theirs));
    connection_new(member->app.server, theirs, &here, false);
    sample_login(&said);
    amqp_write_method(&said, 1,
                      &(struct amqp_method){.id = AMQP_BASIC_CONSUME, .queue = SLICE("q")});
    wire_send(fd, buffer_slice(&said));
    buffer_free(&said);
    member_work(member);
    return fd;
}

static int greet(struct member_rig *member, enum mesh_purpose purpose)
{
    const struct cluster *cluster = member->host.cluster;
    struct buffer hello = {0};
    mesh_hello_append(&hello, &(struct mesh_hello){MESH_VERSIONS, purpose,
                                                   ledger_cluster_id(cluster->ledger), PEER,
                                                   PEER_BOOT, cluster_self(cluster),
                                                   cluster->members->options.boot, 1});
    int fd = keep(member, mesh_call_on(cluster->mesh));
    wire_send(fd, buffer_slice(&hello));
    buffer_free(&hello);
    return fd;
}

int member_link(struct member_rig *member)
{
    const struct id_name name = ledger_name_of_id(PEER);
    AUTO_KEY key = key_of(member->host.cluster->ledger, LEDGER_MEMBERS, slice_of_string(name.text));
    struct buffer record = {0};
    member_record_append(
        &record, &(struct member_record){.boot = PEER_BOOT, .name = PEER_NAME, .host = "nowhere"});
    fake_etcd_put(&member->etcd, key.slice, buffer_slice(&record));
    buffer_free(&record);
    member_work(member);
    greet(member, MESH_FOR_BEATS);
    int fd = greet(member, MESH_FOR_DATA);
    member_work(member);
    return fd;
}
