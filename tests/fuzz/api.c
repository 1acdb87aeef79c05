/* api.c: the bodies of an administrator's requests to a whole member. */
#include "member_rig.h"

#include "lib/json/properties.h"

#define PROPERTIES                                                                                 \
    "'properties':{'delivery_mode':2,'priority':1,'expiration':'900','timestamp':1,"               \
    "'message_id':'m','headers':{'CC':['r'],'x-last-death-queue':'q','t':{'a':[1.5,true,null]}}}"
#define POLICY "'pattern':'^[qr]','apply-to':'all','priority':1,'definition':"

/* The first leaves a message for the others. */
static const struct api_request requests[] = {
    {"POST", "exchanges/%2F/amq.default/publish",
     .body =
         "{'routing_key':'r','payload':'caf\\u00e9','payload_encoding':'string'," PROPERTIES "}"},
    {"POST", "exchanges/%2F/amq.fanout/publish",
     .body = "{'routing_key':'','payload':'Ym9keQ==','payload_encoding':'base64','properties':{}}"},
    {"POST", "queues/%2F/r/get",
     .body = "{'count':2,'ackmode':'ack_requeue_true','encoding':'auto','truncate':4}"},
    {"POST", "queues/%2F/r/move", .body = "{'destination':'q','count':2}"},
    {"POST", "queues/%2F/r/send-back", .body = "{'destinations':['q'],'count':2}"},
    {"POST", "queues/%2F/r/actions", .body = "{'action':'sync','node':'" MEMBER_NAME "'}"},
    {"POST", "exchanges/%2F/amq.fanout/route", .body = "{'routing_key':'q'," PROPERTIES "}"},
    {"POST", "policy-matches/%2F",
     .body = "{'name':'p','operator':false," POLICY "{'max-length':1}}"},
    {"PUT", "policies/%2F/p",
     .body = "{" POLICY "{'ha-mode':'nodes','ha-params':['" MEMBER_NAME "'],'message-ttl':9,"
             "'dead-letter-exchange':'amq.fanout','federation-upstream-set':'all'}}"},
    {"PUT", "operator-policies/%2F/p",
     .body = "{'pattern':'','apply-to':'queues','definition':{'max-length':0,'expires':9}}"},
    {"PUT", "parameters/shovel/%2F/s",
     .body = "{'value':{'src-uri':['amqp://'],'src-queue':'r','src-delete-after':'queue-length',"
             "'dest-uri':'amqp:///%2F','dest-queue':'s','dest-queue-args':{'x-max-length':1},"
             "'ack-mode':'on-confirm','dest-publish-properties':{'priority':1}}}"},
    {"PUT", "parameters/federation-upstream/%2F/u",
     .body = "{'value':{'uri':'amqp://','queue':'r','max-hops':2,'expires':9,'prefetch-count':1}}"},
    {"PUT", "parameters/federation-upstream-set/%2F/s", .body = "{'value':[{'upstream':'u'}]}"},
    {"PUT", "global-parameters/g", .body = "{'value':{'a':[1]}}"},
    {"PUT", "cluster-name", .body = "{'name':'n'}"},
    {"PUT", "users/u", .body = "{'password':'p','tags':['management']}"},
    {"PUT", "users/guest",
     .body =
         "{'password_hash':'','hashing_algorithm':'rabbit_password_hashing_sha512','tags':'a,b'}"},
    {"POST", "users/bulk-delete", .body = "{'users':['guest']}"},
    {"PUT", "permissions/%2F/guest", .body = "{'configure':'^a','write':'.*','read':''}"},
    {"PUT", "topic-permissions/%2F/guest",
     .body = "{'exchange':'amq.topic','write':'^{username}','read':''}"},
    {"PUT", "user-limits/guest/max-channels", .body = "{'value':1}"},
    {"PUT", "vhost-limits/%2F/max-queues", .body = "{'value':1}"},
    {"PUT", "vhosts/%2F",
     .body = "{'description':'d','tags':['t'],'default_queue_type':'quorum','tracing':true}"},
    {"PUT", "queues/%2F/t",
     .body = "{'durable':true,'node':'" MEMBER_NAME
             "','arguments':{'x-queue-type':'classic','x-max-priority':2}}"},
    {"PUT", "exchanges/%2F/x",
     .body = "{'type':'x-modulus-hash','internal':false,'arguments':{'x-shards-per-node':2}}"},
    {"POST", "bindings/%2F/e/amq.headers/e/amq.fanout",
     .body = "{'routing_key':'k','arguments':{'x-match':'any','a':1}}"},
    {"POST", "rebalance/queues", .body = "{'type':'all','vhost_pattern':'.','queue_pattern':'^q'}"},
};

/* The rest of a piece's kind chooses the request. */
enum {
    GRAFTS = 128
};

static struct api_request request_of(struct piece_of_input piece)
{
    return requests[(piece.kind & ~GRAFTS) % G_N_ELEMENTS(requests)];
}

static json_t *parse_sample(const char *sample)
{
    g_autofree char *text = g_strdelimit(g_strdup(sample), "'", '"');
    return json_loads(text, JSON_ALLOW_NUL, NULL);
}

/* Replaces the value that has this place in the text. Returns whether there is one. */
/* NOLINTNEXTLINE(misc-no-recursion): the samples are shallow. */
static bool graft(json_t *parent, int *place, json_t *scion)
{
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach (parent, key, child) {
        if ((*place)-- == 0 ? json_object_set(parent, key, scion) == 0 : graft(child, place, scion))
            return true;
    }
    json_array_foreach (parent, index, child) {
        if ((*place)-- == 0 ? json_array_set(parent, index, scion) == 0
                            : graft(child, place, scion))
            return true;
    }
    return false;
}

/* Few changes of bytes leave JSON whole, so each pair of these puts an odd value in the sample. */
static char *grafted_body(struct piece_of_input piece)
{
    json_auto_t *body = parse_sample(request_of(piece).body);
    json_auto_t *scions = parse_sample(
        "[null,true,0,-1,256,65536,9223372036854775807,0.5,1e300,'','(','a\\u0000b','q','r',"
        "[],[null],['',1],[[]],[{}],{},{'':null}]");
    for (struct reader reader = reader_of(piece.bytes); reader.rest.len >= 2;) {
        int place = read_u8(&reader);
        json_auto_t *scion =
            json_deep_copy(json_array_get(scions, read_u8(&reader) % json_array_size(scions)));
        while (!graft(body, &place, scion))
            continue;
    }
    return json_dumps(body, JSON_COMPACT);
}

/* A link to a host would start a thread, which reads whatever files the URI names. */
static bool names_a_host(struct slice body)
{
    json_auto_t *json = json_loadb((const char *)body.data, body.len, JSON_ALLOW_NUL, NULL);
    g_autofree char *text = json_dumps(json, JSON_COMPACT);
    for (const char *at = text; at && (at = strstr(at, "://")); at++) {
        if (!strchr("/\"", at[strlen("://")]))
            return true;
    }
    return false;
}

static void start_with_a_message(struct member_rig *member)
{
    assert_true(member_start(member));
    member_furnish(member);
    member_demand(member, requests[0]);
}

static void make_bodies(GPtrArray *seeds)
{
    enum {
        REQUESTS_PER_SEED = 3 /* since starting the member costs most */
    };
    struct buffer input = {0};
    struct member_rig member = {0};
    start_with_a_message(&member);
    for (unsigned i = 0; i < G_N_ELEMENTS(requests); i++) {
        g_autofree char *body = g_strdelimit(g_strdup(requests[i].body), "'", '"');
        piece_add(&input, i | GRAFTS, slice_of((uint8_t[]){i, i}, 2));
        piece_add(&input, i, slice_of_string(body));
        if ((i + 1) % REQUESTS_PER_SEED == 0 || i + 1 == G_N_ELEMENTS(requests))
            seed_take(seeds, &input);
        if (!strstr(requests[i].path, "bulk-delete") && !strstr(requests[i].path, "max-queues"))
            member_demand(&member, requests[i]); /* those two would thwart later ones */
    }
    member_stop(&member);
}

/* Whatever it has accepted, it must be able to export. */
static void run_api(struct slice input)
{
    struct member_rig member = {0};
    start_with_a_message(&member);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        g_autofree char *grafted = piece.kind & GRAFTS ? grafted_body(piece) : NULL;
        struct slice body = grafted ? slice_of_string(grafted) : piece.bytes;
        if (!names_a_host(body))
            g_free(member_send(&member, request_of(piece), body));
    }
    member_demand(&member, (struct api_request){"GET", .path = "definitions"});
    member_stop(&member);
}

const struct fuzz_target api_target = {"api", make_bodies, run_api, 40, true};
