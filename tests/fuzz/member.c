/* member.c: what a whole member hears from etcd, from another member's API, and from a browser. */
#include "member_rig.h"

#include "broker/cluster/mesh_wire.h"
#include "broker/manage/ticket.h"

static void live_with_etcd(struct member_rig *member)
{
    if (member_start(member)) {
        member_furnish(member);
        g_free(member_request(member, (struct api_request){"DELETE", .path = "queues/%2F/r"}));
        member_link(member);
        g_free(member_request(member, (struct api_request){"GET", .path = "definitions"}));
    }
    member_stop(member);
}

/* All goes well, or else one of the first replies is a failure. */
static void make_replies(GPtrArray *seeds)
{
    enum {
        FAILING_SEEDS = 32
    };
    static const char *const failures[] = {
        "{\"error\":\"\",\"code\":11,\"message\":\"compacted\"}",
        "{\"error\":{\"message\":\"no leader\"}}",
        "{\"result\":{\"canceled\":true,\"compact_revision\":\"2\"}}",
        "{\"header\":{\"revision\":\"2\"},\"more\":true}"};
    struct buffer input = {0};
    live_with_etcd(&(struct member_rig){.etcd.transcript = &input});
    WR_ASSERT(input.memory);
    struct reader rest = reader_of(buffer_slice(&input));
    for (struct piece_of_input reply; seeds->len < FAILING_SEEDS; piece_next(&rest, &reply)) {
        for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
            struct buffer failing = {0};
            buffer_append(&failing,
                          slice_of(buffer_at(&input, 0), buffer_len(&input) - rest.rest.len));
            piece_add(&failing, 0, slice_of_string(failures[i]));
            seed_take(seeds, &failing);
        }
    }
    seed_take(seeds, &input);
}

/* Each piece is a reply, from the founding of a cluster on. */
static void run_etcd(struct slice input)
{
    live_with_etcd(&(struct member_rig){.etcd.forgeries = reader_of(input)});
}

const struct fuzz_target etcd_target = {"etcd", make_replies, run_etcd, 40, true};

/* Those that need another member. */
static const struct api_request requests[] = {
    {"GET", .path = "overview?lengths_age=60&lengths_incr=5"},
    {"GET", .path = "queues?sort=messages&page=1&name=q&use_regex=true"},
    {"GET", .path = "exchanges/%2F/amq.fanout?msg_rates_age=60&msg_rates_incr=5"},
    {"GET", .path = "vhosts"},
    {"GET", .path = "connections?columns=name,client_properties.capabilities&sort_reverse=true"},
    {"GET", .path = "channels?page=1&page_size=2"},
    {"GET", .path = "consumers/%2F"},
    {"GET", .path = "troubled-queues"},
    {"GET", .path = "nodes"},
    {"GET", .path = "nodes/" PEER_NAME "?memory=true"},
    {"GET", .path = "node/environment?node=" PEER_NAME},
    {"GET", .path = "cluster"},
    {"GET", .path = "appliance"},
    {"GET", .path = "shovels"},
    {"DELETE", .path = "connections/none"},
    {"PUT", "node/disk-free-limit?node=" PEER_NAME, .body = "{'absolute':1000}"},
};

/* The peer plays each frame back: a question as its own, and then the answer to that. */
static void echo(struct member_rig *member, int link, struct buffer *input)
{
    struct buffer heard = {0};
    wire_receive(link, &heard);
    for (uint8_t *name; buffer_len(&heard) > 0; wire_receive(link, &heard)) {
        while (
            (name = memmem(buffer_at(&heard, 0), buffer_len(&heard), PEER_NAME, strlen(PEER_NAME))))
            slice_put(name, SLICE(MEMBER_NAME));
        struct slice rest = buffer_slice(&heard);
        for (struct mesh_frame frame; mesh_frame_parse(&rest, SIZE_MAX, &frame) == MESH_PARSED;) {
            if (frame.type != MESH_REQUEST && frame.type != MESH_REPLY)
                continue;
            piece_add(input, 0, frame.payload);
            wire_send_frame(link, MESH_REQUEST, frame.payload);
        }
        buffer_free(&heard);
        member_work(member);
    }
    buffer_free(&heard);
}

static int start_with_peer(struct member_rig *member)
{
    assert_true(member_start(member));
    member_furnish(member);
    return member_link(member);
}

static void make_exchanges(GPtrArray *seeds)
{
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        struct member_rig member = {0};
        struct buffer input = {0};
        int link = start_with_peer(&member);
        piece_add(&input, i + 1, SLICE(""));
        size_t unanswered = buffer_len(&input);
        g_free(member_request(&member, requests[i]));
        echo(&member, link, &input);
        if (buffer_len(&input) == unanswered)
            fail_msg("%s is not passed on", requests[i].path);
        seed_take(seeds, &input);
        member_stop(&member);
    }
}

/* A piece of kind 0 is the peer's question or answer. Any other kind is one of the requests. */
static void run_deputy(struct slice input)
{
    struct member_rig member = {0};
    int link = start_with_peer(&member);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        if (piece.kind > 0) {
            g_free(member_request(&member, requests[(piece.kind - 1) % G_N_ELEMENTS(requests)]));
        } else {
            wire_send_frame(link, MESH_REQUEST, piece.bytes);
            member_work(&member);
        }
    }
    member_stop(&member);
}

const struct fuzz_target deputy_target = {"deputy", make_exchanges, run_deputy, 40, true};

/* A ticket is new each time, so a piece tells how the one that is shown differs from it. */
enum {
    ALTERS_COOKIE = 1, /* or else the token */
    ALTERS_DECODED = 2,
    LOGS_OUT = 4,
    SEED_MASK_BYTES = 64
};

static void make_forgeries(GPtrArray *seeds)
{
    struct buffer input = {0};
    for (unsigned kind = 0; kind <= LOGS_OUT; kind++)
        piece_add(&input, kind, slice_of((uint8_t[1 + SEED_MASK_BYTES]){0}, 1 + SEED_MASK_BYTES));
    seed_take(seeds, &input);
}

/* The first byte is a change of length, and the rest are bits to flip. */
static char *alter(const char *genuine, struct piece_of_input piece)
{
    gsize len = strlen(genuine);
    g_autofree uint8_t *decoded =
        piece.kind & ALTERS_DECODED ? g_base64_decode(genuine, &len) : NULL;
    g_autoptr(GString) text = g_string_new_len(decoded ? (char *)decoded : genuine, (gssize)len);
    struct reader mask = reader_of(piece.bytes);
    size_t new_len = (uint8_t)(len + read_u8(&mask));
    while (text->len < new_len)
        g_string_append_c(text, 'A');
    g_string_truncate(text, new_len);
    for (size_t i = 0; i < text->len; i++) {
        text->str[i] = (char)(text->str[i] ^ read_u8(&mask));
        if (!decoded && ((uint8_t)text->str[i] <= ' ' || strchr("\",;", text->str[i])))
            text->str[i] = '.'; /* those are HTTP's syntax */
    }
    return decoded ? g_base64_encode((uint8_t *)text->str, text->len) : g_strdup(text->str);
}

static char *text_between(const char *text, const char *before, const char *ends)
{
    const char *start = strstr(text, before);
    assert_non_null(start);
    start += strlen(before);
    return g_strndup(start, strcspn(start, ends));
}

/* Only the very ticket that was issued admits anyone. */
static void run_ticket(struct slice input)
{
    struct member_rig member = {0};
    assert_true(member_start(&member));
    g_autofree char *login = member_request(
        &member,
        (struct api_request){"POST", "session", "{'username':'guest','password':'guest'}", ""});
    g_autofree char *cookie_name = text_between(login, "Set-Cookie: ", "=");
    g_autofree char *signature = text_between(strstr(login, cookie_name), "=", ";");
    g_autofree char *token = text_between(login, "\"token\":\"", "\"");
    bool may_be_out = false;
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        bool is_cookie = piece.kind & ALTERS_COOKIE;
        g_autofree char *shown = alter(is_cookie ? signature : token, piece);
        g_autofree char *headers =
            g_strdup_printf(TICKET_HEADER ": %s\r\nCookie: %s=%s\r\n", is_cookie ? token : shown,
                            cookie_name, is_cookie ? shown : signature);
        bool is_genuine = g_str_equal(shown, is_cookie ? signature : token);
        if (piece.kind & LOGS_OUT) {
            g_free(
                member_request(&member, (struct api_request){"DELETE", "session", NULL, headers}));
            may_be_out |= is_genuine;
        }
        g_autofree char *answer =
            member_request(&member, (struct api_request){"GET", "whoami", NULL, headers});
        if (!is_genuine || !may_be_out)
            assert_int_equal(answer_status(answer), is_genuine ? 200 : 401);
    }
    member_stop(&member);
}

const struct fuzz_target ticket_target = {"ticket", make_forgeries, run_ticket, 40, true};
