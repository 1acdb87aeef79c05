/* link.c: a member's shovel and federation links to itself. Each of their connections is tapped,
 * so that an input can speak as the broker at the far end. */
#include "member_rig.h"

#include "broker/route/trail.h"
#include "broker/session/connection.h"
#include "lib/amqp/table.h"

#include <sys/socket.h>
#include <unistd.h>

/* The low bits of a piece's kind. The first three are a frame for one of the links. */
enum deed {
    DEED_METHOD = AMQP_FRAME_METHOD,
    DEED_HEADER = AMQP_FRAME_HEADER,
    DEED_BODY = AMQP_FRAME_BODY,
    DEED_PUBLISH, /* with these headers, to the sources of all links */
    DEED_BIND,    /* the federated exchange, with these arguments */
    DEED_UNBIND,
    DEED_TOGGLE_SILENCE, /* of the real broker towards one of them, so that confirms are owed */
    DEED_MASK = 7
};
enum {
    TAP_SHIFT = 3,     /* three bits */
    CHANNEL_SHIFT = 6, /* two, counted from a link's own channel */
    LINK_CHANNEL = 1,
    TAPS = 6, /* both ends of three links */
    MOST_ROUNDS = 50
};

struct tap {
    int link_fd, broker_fd;
    bool is_silent;
};

struct scene {
    struct member_rig member;
    struct tap taps[TAPS];
    size_t tap_count;
    int client_fd;
};

static struct scene *tapping;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
__typeof__(server_connect_internally) __wrap_server_connect_internally,
    __real_server_connect_internally;

int __wrap_server_connect_internally(struct server *server, struct slice user, bool returns_unseen,
                                     struct error *error)
{
    int fd = __real_server_connect_internally(server, user, returns_unseen, error);
    if (fd >= 0 && tapping && tapping->tap_count < TAPS) {
        struct tap *tap = &tapping->taps[tapping->tap_count++];
        tap->broker_fd = fd;
        tap->link_fd = wire_open(&fd);
    }
    return fd;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static bool pass_on(int from, int to)
{
    uint8_t bytes[32 * KIB];
    ssize_t len = read(from, bytes, sizeof(bytes));
    if (len > 0)
        wire_send(to, slice_of(bytes, (size_t)len));
    else if (len == 0)
        shutdown(to, SHUT_WR);
    return len > 0;
}

static void let_links_work(struct scene *scene)
{
    bool is_busy = true;
    for (unsigned round = 0; is_busy && round < MOST_ROUNDS; round++) {
        member_work(&scene->member);
        is_busy = false;
        for (const struct tap *tap = scene->taps; tap < scene->taps + scene->tap_count; tap++) {
            is_busy |= pass_on(tap->link_fd, tap->broker_fd);
            is_busy |= !tap->is_silent && pass_on(tap->broker_fd, tap->link_fd);
        }
    }
}

static void say(struct scene *scene, struct buffer *said)
{
    wire_send(scene->client_fd, buffer_slice(said));
    buffer_free(said);
    let_links_work(scene);
}

/* What amq.fanout gets goes to the queues "shovelled", "federated" and "q", by one link each. */
static void begin(struct scene *scene)
{
    static const struct api_request requests[] = {
        {"PUT", "queues/%2F/upstream", .body = "{}"},
        {"PUT", "queues/%2F/federated", .body = "{}"},
        {"PUT", "queues/%2F/q", .body = "{}"},
        {"POST", "bindings/%2F/e/amq.fanout/q/upstream", .body = "{}"},
        {"POST", "bindings/%2F/e/amq.direct/q/federated", .body = "{}"},
        {"PUT", "parameters/shovel/%2F/s",
         .body = "{'value':{'src-uri':'amqp://','src-exchange':'amq.fanout','dest-uri':'amqp://',"
                 "'dest-queue':'shovelled','dest-add-forward-headers':true}}"},
        {"PUT", "parameters/federation-upstream/%2F/u",
         .body = "{'value':{'uri':'amqp://','exchange':'amq.fanout','queue':'upstream',"
                 "'max-hops':3}}"},
        {"PUT", "policies/%2F/p",
         .body = "{'pattern':'^(q|amq.direct)$','definition':{'federation-upstream':'u'}}"},
    };
    tapping = scene;
    assert_true(member_start(&scene->member));
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++)
        member_demand(&scene->member, requests[i]);
    scene->client_fd = member_consume(&scene->member);
    let_links_work(scene);
    assert_int_equal(scene->tap_count, TAPS);
}

static void end(struct scene *scene)
{
    tapping = NULL;
    for (size_t i = 0; i < scene->tap_count; i++) {
        close(scene->taps[i].link_fd);
        close(scene->taps[i].broker_fd);
    }
    member_stop(&scene->member);
}

static void write_content_header(struct buffer *out, struct slice headers)
{
    struct buffer properties = {0};
    struct amqp_properties only_headers = {0};
    amqp_properties_set(&only_headers, AMQP_HEADERS, headers);
    amqp_properties_encode(&properties, &only_headers);
    amqp_write_content_header(out, 1, 0, buffer_slice(&properties));
    buffer_free(&properties);
}

static void act(struct scene *scene, struct piece_of_input piece)
{
    struct tap *tap = &scene->taps[(piece.kind >> TAP_SHIFT & 7) % TAPS];
    enum deed deed = piece.kind & DEED_MASK;
    struct buffer said = {0};
    if (deed == DEED_PUBLISH) {
        amqp_write_method(
            &said, 1,
            &(struct amqp_method){.id = AMQP_BASIC_PUBLISH, .exchange = SLICE("amq.fanout")});
        write_content_header(&said, piece.bytes);
    } else if (deed == DEED_BIND || deed == DEED_UNBIND) {
        amqp_write_method(
            &said, 1,
            &(struct amqp_method){.id = deed == DEED_BIND ? AMQP_QUEUE_BIND : AMQP_QUEUE_UNBIND,
                                  .queue = SLICE("federated"),
                                  .exchange = SLICE("amq.direct"),
                                  .arguments = piece.bytes});
    } else if (deed == DEED_TOGGLE_SILENCE) {
        tap->is_silent = !tap->is_silent;
    } else if (deed >= DEED_METHOD) {
        amqp_write_frame(&said, (enum amqp_frame_type)deed,
                         (piece.kind >> CHANNEL_SHIFT) ^ LINK_CHANNEL, piece.bytes);
        wire_send(tap->link_fd, buffer_slice(&said));
        buffer_free(&said);
    }
    say(scene, &said);
}

static void run_link(struct slice input)
{
    struct scene scene = {0};
    begin(&scene);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);)
        act(&scene, piece);
    end(&scene);
}

/* Empties the buffer. */
static void add_frames(struct buffer *input, unsigned tap, struct buffer *frames)
{
    struct amqp_frame frame;
    for (struct slice rest = buffer_slice(frames);
         amqp_frame_parse(rest, UINT32_MAX, &frame) == AMQP_FRAME_OK;
         rest = slice_from(rest, amqp_frame_bytes(&frame).len))
        piece_add(input,
                  frame.type | tap << TAP_SHIFT | (frame.channel ^ LINK_CHANNEL) << CHANNEL_SHIFT,
                  frame.payload);
    buffer_free(frames);
}

static void write_trail(struct buffer *table, const char *name)
{
    struct buffer entry = {0};
    table_from_words(&entry, "uri=amqp:// queue=upstream exchange=x cluster-name=far vhost=/ "
                             "hops=2 visit-count=1");
    trail_extend(table, (struct slice){0}, name, buffer_slice(&entry));
    buffer_free(&entry);
}

/* Or else the seeds would test nothing. */
static void check_links_forward(struct slice headers)
{
    struct scene scene = {0};
    begin(&scene);
    act(&scene, (struct piece_of_input){DEED_PUBLISH, headers});
    static const char *const paths[] = {"queues/%2F/shovelled", "queues/%2F/federated",
                                        "queues/%2F/q"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *answer =
            member_request(&scene.member, (struct api_request){"GET", .path = paths[i]});
        assert_contains(answer, "\"messages\":1,");
    }
    end(&scene);
}

/* Each connection hears each of these, while it is owed the confirm of a message. */
static void make_talk(GPtrArray *seeds)
{
    static const enum amqp_method_id ids[] = {
        AMQP_BASIC_DELIVER, AMQP_BASIC_ACK,          AMQP_BASIC_NACK,   AMQP_BASIC_RETURN,
        AMQP_BASIC_CANCEL,  AMQP_CONNECTION_BLOCKED, AMQP_CHANNEL_CLOSE};
    struct buffer headers = {0};
    struct buffer arguments = {0};
    struct buffer input = {0};
    write_trail(&headers, RECEIVED_FROM_HEADER);
    write_trail(&arguments, "x-bound-from");
    check_links_forward(buffer_slice(&headers));
    piece_add(&input, DEED_BIND, buffer_slice(&arguments));
    piece_add(&input, DEED_PUBLISH, buffer_slice(&headers));
    piece_add(&input, DEED_UNBIND, buffer_slice(&arguments));
    seed_take(seeds, &input);

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(ids); i++) {
        const struct amqp_method method = sample_of(ids[i / 2]);
        for (unsigned tap = i % 2; tap < TAPS; tap += 2)
            piece_add(&input, DEED_TOGGLE_SILENCE | tap << TAP_SHIFT, (struct slice){0});
        piece_add(&input, DEED_PUBLISH, buffer_slice(&headers));
        for (unsigned tap = i % 2; tap < TAPS; tap += 2) {
            struct buffer frames = {0};
            amqp_write_method(&frames, method.id != AMQP_CONNECTION_BLOCKED, &method);
            if (method.id == AMQP_BASIC_DELIVER || method.id == AMQP_BASIC_RETURN)
                write_content_header(&frames, buffer_slice(&headers));
            add_frames(&input, tap, &frames);
        }
        seed_take(seeds, &input);
    }
    buffer_free(&headers);
    buffer_free(&arguments);
}

const struct fuzz_target link_target = {"link", make_talk, run_link, 30, true};
