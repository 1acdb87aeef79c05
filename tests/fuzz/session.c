/* session.c: two clients say anything to a node, while its disk and clock move on. */
#include "member_rig.h"

#include "broker/announce/announce.h"
#include "broker/session/connection.h"
#include "lib/amqp/table.h"

#include <unistd.h>

/* The low bits of a piece's kind. */
enum deed {
    DEED_RAW,
    DEED_METHOD = AMQP_FRAME_METHOD,
    DEED_HEADER = AMQP_FRAME_HEADER,
    DEED_BODY = AMQP_FRAME_BODY,
    DEED_CONNECT,            /* anew, which hangs up first */
    DEED_CONNECT_AND_LOG_IN, /* and opens channels 1 to 3 */
    DEED_WAIT,               /* for a u16 of milliseconds */
    DEED_TOGGLE_ALARM,
    DEED_MASK = 7
};
enum {
    CHANNEL_SHIFT = 3, /* two bits */
    ON_FIRST_CHANNEL = 1 << CHANNEL_SHIFT,
    OF_SECOND_CLIENT = 32,
    WITHOUT_PAUSE = 64, /* the next piece comes in the same read */
    BEFORE_DISK = 128,  /* the next piece comes before the workers have run */
    CLIENTS = 2
};

struct scene {
    struct node *node;
    struct server *server;
    int fds[CLIENTS];
    struct buffer outputs[CLIENTS];
};

static void let_node_work(struct scene *scene, bool with_workers)
{
    enum {
        MOST_TURNS = 200 /* dead letters can keep it busy for good */
    };
    struct node *node = scene->node;
    bool is_busy = true;
    for (unsigned turns = 0; is_busy && turns < MOST_TURNS; turns++) {
        fuzz_turn(node->rig->options.loop, 1);
        is_busy = with_workers && manual_worker_step(&node->catalog_worker);
        while (with_workers && turns < MOST_TURNS && rig_step(node->rig)) {
            is_busy = true;
            turns++;
        }
    }
    loop_finish_turn(node->rig->options.loop);
}

static void hang_up(struct scene *scene, size_t client)
{
    if (scene->fds[client] < 0)
        return;
    wire_receive(scene->fds[client], &scene->outputs[client]);
    check_amqp_output(buffer_slice(&scene->outputs[client]));
    buffer_free(&scene->outputs[client]);
    close(scene->fds[client]);
}

struct amqp_method sample_of(enum amqp_method_id id)
{
    size_t index = 0;
    while (sample_method(index, (struct slice){0}).id != id)
        index++;
    return sample_method(index, (struct slice){0});
}

static void write_login(struct buffer *out, struct amqp_method start_ok)
{
    struct buffer flags = {0};
    struct buffer properties = {0};
    amqp_table_put_bool(&flags, "consumer_cancel_notify", true);
    amqp_table_put_bool(&flags, "connection.blocked", true);
    amqp_table_put_bool(&flags, "authentication_failure_close", true);
    amqp_table_put_table(&properties, "capabilities", buffer_slice(&flags));
    start_ok.peer_properties = buffer_slice(&properties);
    const struct amqp_method steps[] = {start_ok, sample_of(AMQP_CONNECTION_TUNE_OK),
                                        sample_of(AMQP_CONNECTION_OPEN)};
    buffer_append(out, AMQP_PROTOCOL_HEADER);
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++)
        amqp_write_method(out, 0, &steps[i]);
    for (uint16_t channel = 1; channel <= 3; channel++)
        amqp_write_method(out, channel, &(struct amqp_method){.id = AMQP_CHANNEL_OPEN});
    buffer_free(&flags);
    buffer_free(&properties);
}

void sample_login(struct buffer *out)
{
    write_login(out, sample_of(AMQP_CONNECTION_START_OK));
}

static void connect_anew(struct scene *scene, size_t client)
{
    const union address here = address_loopback();
    int theirs;
    hang_up(scene, client);
    scene->fds[client] = wire_open(&theirs);
    connection_new(scene->server, theirs, &here, false);
}

static void act(struct scene *scene, struct piece_of_input piece)
{
    size_t client = !!(piece.kind & OF_SECOND_CLIENT);
    enum deed deed = piece.kind & DEED_MASK;
    struct reader reader = reader_of(piece.bytes);
    struct buffer said = {0};
    if (deed == DEED_CONNECT || deed == DEED_CONNECT_AND_LOG_IN)
        connect_anew(scene, client);
    if (deed == DEED_CONNECT_AND_LOG_IN) {
        sample_login(&said);
    } else if (deed == DEED_WAIT) {
        scene->node->now_ms += read_u16(&reader);
        timetable_fire(scene->node->timetable);
        store_tick(scene->node->rig->store);
    } else if (deed == DEED_TOGGLE_ALARM) {
        server_set_alarm(scene->server, server_alarm(scene->server) ? NULL : "low on memory");
    } else if (deed == DEED_RAW || deed == DEED_CONNECT) {
        buffer_append(&said, piece.bytes);
    } else {
        amqp_write_frame(&said, (enum amqp_frame_type)deed, piece.kind >> CHANNEL_SHIFT & 3,
                         piece.bytes);
    }
    if (scene->fds[client] >= 0 && buffer_len(&said) > 0)
        wire_send(scene->fds[client], buffer_slice(&said));
    buffer_free(&said);
    if (!(piece.kind & WITHOUT_PAUSE))
        let_node_work(scene, !(piece.kind & BEFORE_DISK));
}

static void run_session(struct slice input)
{
    static struct config config;
    if (!config.node_name)
        assert_true(config_load_file(&config, "/dev/null", &(struct error){0}));
    struct node *node = node_new(0);
    struct scene scene = {.node = node,
                          .server = server_new(&(struct server_options){
                              node->rig->options.loop, node->timetable, &config, node->catalog,
                              node->dispatch, .tls = NULL}),
                          .fds = {-1, -1}};
    struct announcer *announcer = announcer_open(scene.server);
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);)
        act(&scene, piece);

    for (size_t client = 0; client < CLIENTS; client++)
        hang_up(&scene, client);
    let_node_work(&scene, true);
    dispatch_begin_shutdown(node->dispatch);
    server_close(scene.server);
    announcer_close(announcer);
    fuzz_turn(node->rig->options.loop, 2);
    while (manual_worker_step(&node->catalog_worker))
        continue;
    /* Whatever was accepted and stored must load again. */
    node_stop(node);
    node_start(node);
    node_free(node);
}

static void say(struct buffer *input, unsigned place, struct amqp_method method)
{
    struct buffer bytes = {0};
    struct amqp_frame frame = {0};
    amqp_write_method(&bytes, 0, &method);
    amqp_frame_parse(buffer_slice(&bytes), UINT32_MAX, &frame);
    piece_add(input, DEED_METHOD | place, frame.payload);
    buffer_free(&bytes);
}

#define SAY(input, method_id, ...)                                                                 \
    say(input, ON_FIRST_CHANNEL, (struct amqp_method){.id = AMQP_##method_id, __VA_ARGS__})

static void declare(struct buffer *input, struct amqp_method method, const char *arguments)
{
    struct buffer table = {0};
    table_from_words(&table, arguments);
    method.arguments = buffer_slice(&table);
    say(input, ON_FIRST_CHANNEL, method);
    buffer_free(&table);
}

static void publish(struct buffer *input, struct slice exchange, struct slice reply_to)
{
    struct buffer headers = {0};
    struct buffer keys = {0};
    struct buffer wire = {0};
    table_from_words(&headers, "x-delay=500 k=1");
    amqp_array_put(&keys, (struct amqp_value){AMQP_STRING, SLICE("dead")});
    amqp_table_put(&headers, SLICE("BCC"), (struct amqp_value){AMQP_ARRAY, buffer_slice(&keys)});
    sample_properties(&wire, buffer_slice(&headers));
    struct amqp_properties properties;
    amqp_properties_decode(buffer_slice(&wire), &properties);
    amqp_properties_set(&properties, AMQP_REPLY_TO, reply_to);

    struct buffer header = {0};
    buffer_append_u32(&header, AMQP_CLASS_BASIC << 16);
    buffer_append_u64(&header, 4);
    amqp_properties_encode(&header, &properties);
    SAY(input, BASIC_PUBLISH, .exchange = exchange, .routing_key = SLICE("q"), .mandatory = true);
    piece_add(input, DEED_HEADER | ON_FIRST_CHANNEL | WITHOUT_PAUSE, buffer_slice(&header));
    piece_add(input, DEED_BODY | ON_FIRST_CHANNEL, SLICE("body"));
    buffer_free(&headers);
    buffer_free(&keys);
    buffer_free(&wire);
    buffer_free(&header);
}

static void set_up(struct buffer *input, size_t variant)
{
#define DEAD "x-dead-letter-exchange=x x-dead-letter-routing-key=q "
    static const struct {
        const char *type, *of_exchange, *of_queue, *of_binding;
    } variants[] = {
        {"direct", "alternate-exchange=amq.fanout", "x-expires=900", ""},
        {"topic", "", DEAD "x-message-ttl=100", ""},
        {"headers", "", DEAD "x-max-length=1", "x-match=any k=1"},
        {"fanout", "", "x-max-priority=3 x-single-active-consumer=true", ""},
        {"x-delayed-message", "x-delayed-type=topic",
         "x-max-length-bytes=5 x-overflow=reject-publish", ""},
        {"x-consistent-hash", "hash-header=k", "x-deduplication-window=9 x-queue-mode=lazy", ""},
        {"x-modulus-hash", "x-shards-per-node=2", "x-consumer-timeout=100", ""},
        {"direct", "", DEAD "x-queue-type=quorum x-delivery-limit=1", ""},
    };
    variant %= G_N_ELEMENTS(variants);
    struct amqp_method method = sample_of(AMQP_EXCHANGE_DECLARE);
    method.exchange_type = slice_of_string(variants[variant].type);
    piece_add(input, DEED_CONNECT_AND_LOG_IN, (struct slice){0});
    declare(input, method, variants[variant].of_exchange);
    declare(input, sample_of(AMQP_QUEUE_DECLARE), variants[variant].of_queue);
    method = sample_of(AMQP_QUEUE_BIND);
    if (g_str_equal(variants[variant].type, "x-consistent-hash"))
        method.routing_key = SLICE("2");
    declare(input, method, variants[variant].of_binding);
}

/* Each method in the middle of some traffic. */
static void make_conversation(struct buffer *input, size_t index)
{
    const struct amqp_method method = sample_method(index, (struct slice){0});
    set_up(input, index);
    say(input, ON_FIRST_CHANNEL, sample_of(index % 3 ? AMQP_CONFIRM_SELECT : AMQP_TX_SELECT));
    publish(input, SLICE("x"), SLICE("q"));
    publish(input, SLICE(""), SLICE("q"));
    if (index % 3 == 0)
        SAY(input, TX_COMMIT);
    SAY(input, BASIC_QOS, .prefetch_count = 1, .global = index % 2);
    say(input, ON_FIRST_CHANNEL, sample_of(index % 5 ? AMQP_BASIC_CONSUME : AMQP_BASIC_GET));
    piece_add(input, DEED_CONNECT_AND_LOG_IN | OF_SECOND_CLIENT, (struct slice){0});
    say(input, ON_FIRST_CHANNEL | OF_SECOND_CLIENT, sample_of(AMQP_BASIC_CONSUME));
    say(input, amqp_method_class(method.id) == AMQP_CLASS_CONNECTION ? 0 : ON_FIRST_CHANNEL,
        method);
    SAY(input, BASIC_NACK, .multiple = true, .requeue = index % 2);
    piece_add(input, DEED_WAIT, SLICE("\4\0"));
}

static void make_sessions(GPtrArray *seeds)
{
    struct buffer input = {0};
    for (size_t i = 0; i < sample_method_count(); i++) {
        make_conversation(&input, i);
        seed_take(seeds, &input);
    }

    piece_add(&input, DEED_CONNECT_AND_LOG_IN, (struct slice){0});
    SAY(&input, QUEUE_DECLARE, .exclusive = true, .auto_delete = true);
    SAY(&input, QUEUE_BIND, .exchange = SLICE("amq.rabbitmq.event"), .routing_key = SLICE("#"));
    SAY(&input, BASIC_CONSUME, .no_ack = true);
    SAY(&input, BASIC_CONSUME, .queue = SLICE(REPLY_TO_NAME), .no_ack = true);
    set_up(&input, 0);
    piece_add(&input, DEED_TOGGLE_ALARM, (struct slice){0});
    SAY(&input, BASIC_CONSUME, .queue = SLICE(REPLY_TO_NAME), .no_ack = true);
    publish(&input, SLICE(""), SLICE(REPLY_TO_NAME));
    piece_add(&input, DEED_TOGGLE_ALARM, (struct slice){0});
    seed_take(seeds, &input);

    struct buffer secret = {0};
    struct buffer login = {0};
    table_from_words(&secret, "LOGIN=guest PASSWORD=guest");
    struct amqp_method start_ok = sample_of(AMQP_CONNECTION_START_OK);
    for (int i = 0; i < 2; i++) {
        write_login(&login, start_ok);
        piece_add(&input, DEED_CONNECT, buffer_slice(&login));
        seed_take(seeds, &input);
        buffer_free(&login);
        start_ok.mechanism = SLICE("AMQPLAIN");
        start_ok.secret = buffer_slice(&secret);
    }
    buffer_free(&secret);
}

const struct fuzz_target session_target = {"session", make_sessions, run_session, 300, true};
