/* peers.c: the links between nodes, from behind their TLS, and the records that nodes share. */
#include "member_rig.h"

#include "broker/cluster/census.h"
#include "broker/cluster/ledger_internal.h"
#include "broker/cluster/members.h"
#include "broker/cluster/mesh_internal.h"
#include "broker/cluster/requests.h"
#include "broker/manage/shares.h"
#include "broker/replica/placement.h"

#include <unistd.h>

enum {
    CLUSTER = 9,
    PEER = 1,
    SELF = 2,
    BOOT = 3,
    /* A piece's kind is a frame's type, unless that is 0, and these. */
    TYPE_MASK = 15,
    ON_BEATS = 16,
    RECONNECTS = 32
};

static void add_hello(struct buffer *input, unsigned place, enum mesh_purpose purpose)
{
    struct buffer frame = {0};
    mesh_hello_append(
        &frame, &(struct mesh_hello){MESH_VERSIONS, purpose, CLUSTER, PEER, BOOT, SELF, BOOT, 1});
    piece_add(input, MESH_HELLO | RECONNECTS | place, slice_from(buffer_slice(&frame), 5));
    buffer_free(&frame);
}

static void make_links(GPtrArray *seeds)
{
    struct buffer input = {0};
    for (uint8_t step = 0; step < 7; step++) {
        add_hello(&input, 0, MESH_FOR_DATA);
        add_hello(&input, ON_BEATS, MESH_FOR_BEATS);
        piece_add(&input, MESH_BEAT | ON_BEATS, slice_of((uint8_t[41]){[7] = 1, [23] = 2}, 41));
        piece_add(&input, MESH_CENSUS, slice_of((uint8_t[17]){[7] = 1, [16] = step}, 17));
        piece_add(&input, MESH_REQUEST, slice_of((uint8_t[12]){0, [8] = 1, REQUEST_MANAGE}, 12));
        piece_add(&input, MESH_REQUEST, slice_of((uint8_t[12]){step, [8] = 1, REQUEST_MANAGE}, 12));
        piece_add(&input, 0, SLICE("\0\0\0\1\4"));
        seed_take(seeds, &input);
    }
    add_hello(&input, 0, MESH_FOR_JOINING);
    add_hello(&input, 0, MESH_FOR_KNOCKING);
    piece_add(&input, MESH_REFUSAL | RECONNECTS, SLICE("why"));
    seed_take(seeds, &input);
}

static void answer_more(void *kept G_GNUC_UNUSED, struct request *request)
{
    request_send(request, SLICE("last"), true);
}

static void answer(void *context G_GNUC_UNUSED, struct request *request,
                   uint64_t asker G_GNUC_UNUSED, struct slice question)
{
    if (request)
        request_send(request, question, false);
}

static void take_part(void *survey G_GNUC_UNUSED, uint64_t member G_GNUC_UNUSED, struct slice part,
                      bool is_last G_GNUC_UNUSED)
{
    fuzz_touch(part);
}

static void forget_survey(void *survey)
{
    *(struct survey **)survey = NULL;
}

static void do_nothing(struct task *task G_GNUC_UNUSED)
{
}

void wire_send_frame(int fd, uint8_t type, struct slice payload)
{
    struct buffer frame = {0};
    mesh_frame_append(&frame, type, payload);
    wire_send(fd, buffer_slice(&frame));
    buffer_free(&frame);
}

/* Like greeting_accept(), without TLS. */
int mesh_call_on(struct mesh *mesh)
{
    const union address here = address_loopback();
    struct line *line = mesh_line_new(mesh, NULL);
    int theirs;
    int fd = wire_open(&theirs);
    line->stream = stream_adopt(mesh->options.loop, theirs, &here, &mesh_line_handler, line);
    return fd;
}

static void talk_to(struct mesh *mesh, struct requests *requests, struct slice input)
{
    static const struct survey_handler handler = {.on_part = take_part, .on_done = forget_survey};
    struct survey *survey = NULL;
    int fds[] = {mesh_call_on(mesh), mesh_call_on(mesh)};
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        int *fd = &fds[!!(piece.kind & ON_BEATS)];
        if (piece.kind & RECONNECTS) {
            close(*fd);
            *fd = mesh_call_on(mesh);
        }
        if (piece.kind & TYPE_MASK)
            wire_send_frame(*fd, piece.kind & TYPE_MASK, piece.bytes);
        else
            wire_send(*fd, piece.bytes);
        fuzz_turn(mesh->options.loop, 2);
        if (!survey && mesh_link_status(mesh, PEER).is_linked)
            survey =
                requests_ask(requests, PEER, REQUEST_MANAGE, SLICE("?"), 1000, &handler, &survey);
    }
    g_clear_pointer(&survey, survey_cancel);
    close(fds[0]);
    close(fds[1]);
}

/* The worker never finds the peer's address, so this node never dials. */
static void run_mesh(struct slice input)
{
    static const struct request_service service = {answer, answer_more, g_free};
    g_autoptr(GRand) rand = g_rand_new_with_seed(0);
    struct manual_worker worker = manual_worker_make(rand);
    struct loop *loop = loop_new();
    struct mesh *mesh =
        mesh_open(&(struct mesh_options){loop, &worker.worker, "cookie", address_loopback(), SELF,
                                         BOOT, .silence_ms = 0},
                  &(struct error){0});
    mesh_start(mesh, CLUSTER);
    mesh_add_peer(mesh, &(struct mesh_peer){PEER, BOOT, "peer", "nowhere", 1});
    struct census *census = census_new(mesh);
    struct requests *requests = requests_new(loop, mesh, SELF);
    requests_serve(requests, REQUEST_MANAGE, &service, NULL);
    g_autofree struct members *members = g_new0(struct members, 1);
    members->options.loop = loop;
    members->review.run = do_nothing;
    roster_add(&members->roster, PEER);
    mesh_handle(mesh, MESH_BEAT, MESH_BEAT, members_on_beat, members);

    talk_to(mesh, requests, input);
    fuzz_turn(loop, 2);
    requests_free(requests);
    census_free(census);
    mesh_close(mesh);
    while (manual_worker_step(&worker))
        continue;
    loop_run(loop);
    loop_free(loop);
    lease_free(&members->lease);
}

const struct fuzz_target mesh_target = {"mesh", make_links, run_mesh, 100, true};

static void make_cluster_records(GPtrArray *seeds)
{
    struct buffer record = {0};
    member_record_append(&record,
                         &(struct member_record){.name = "a", .host = "b", .lost_count = 2});
    seed_take(seeds, &record);
    placement_encode(&record, &(struct placement){.leader = PEER,
                                                  .count = 2,
                                                  .members = {PEER, SELF},
                                                  .states = {REPLICA_IN_SYNC}});
    seed_take(seeds, &record);
    seed_add(seeds, SLICE("/warren/keys/q/0123456789abcdef"));

    struct history history = {.width = 1};
    for (uint64_t i = 1; i < 4; i++)
        history_record(&history, (struct history_reading){i * 1000, &i}, i * 1000 - 1000,
                       (const struct retention[]){{60, 1}, {0}}, KIB);
    buffer_append_u64(&record, 1);
    buffer_append_long_string(&record, SLICE("\1\0\0\0\0\0\0\0\1"));
    buffer_append_long_string(&record, SLICE("{\"a\": [1]}"));
    history_append(&record, &history, true);
    seed_take(seeds, &record);
    history_free(&history);
}

/* The small records in etcd, and a member's share of the statistics. */
static void run_record(struct slice input)
{
    struct buffer again = {0};
    struct member_record member;
    if (member_record_parse(input, &member)) {
        member_record_append(&again, &member);
        assert_true(member_record_parse(buffer_slice(&again), &member));
        buffer_free(&again);
    }
    struct placement placement;
    struct placement second;
    if (placement_decode(input, &placement)) {
        placement_encode(&again, &placement);
        assert_true(placement_decode(buffer_slice(&again), &second) &&
                    placement_equal(&placement, &second));
        buffer_free(&again);
    }
    struct slice name;
    charter_read(&(struct etcd_pair){.value = input});
    if (key_parse(&(struct ledger){.prefix = "/warren/"}, input, &name))
        ledger_id_of_name(name);
    struct shares *shares = shares_new();
    shares_take(shares, input);
    shares_free(shares);
}

const struct fuzz_target record_target = {"record", make_cluster_records, run_record, 3000, false};
