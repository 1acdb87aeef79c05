#include "node_rig.h"

#include "lib/amqp/table.h"

#include <glib/gstdio.h>

#define VHOST "/"

struct node *node_new(guint32 seed)
{
    struct node *node = g_new0(struct node, 1);
    node->rig = rig_new(seed);
    node->now_ms = 1800000000000 + g_rand_int(node->rig->rand);
    node->timetable = timetable_new(node->rig->options.loop);
    node->timetable->fake_now_ms = &node->now_ms;
    node->directory = g_dir_make_tmp("warren-XXXXXX", NULL);
    node->catalog_worker = manual_worker_make(node->rig->rand);
    node_start(node);
    return node;
}

static void remove_directory(const char *directory)
{
    g_autoptr(GDir) files = g_dir_open(directory, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        g_unlink(path);
    }
    g_rmdir(directory);
}

void node_free(struct node *node)
{
    node_cut_power(node);
    timetable_free(node->timetable);
    rig_free(node->rig);
    remove_directory(node->directory);
    g_free(node->directory);
    g_free(node);
}

int node_setup(void **state)
{
    g_autoptr(GRand) rand = unit_rand_new();
    *state = node_new(g_rand_int(rand));
    return 0;
}

int node_teardown(void **state)
{
    node_free(*state);
    return 0;
}

struct catalog_options test_catalog_options(struct loop *loop, struct worker *worker)
{
    return (struct catalog_options){
        .loop = loop,
        .worker = worker,
        .default_vhost = VHOST,
        .most_vhosts = NO_LIMIT,
        .seed = {"guest", "guest", "administrator", {".*", ".*", ".*"}}};
}

void node_start(struct node *node)
{
    struct rig *rig = node->rig;
    const struct catalog_options options =
        test_catalog_options(rig->options.loop, &node->catalog_worker.worker);
    node->catalog = catalog_open(node->directory, &options, &rig->error);
    rig->store = store_open(&rig->options, &rig->error);
    WR_ASSERT(node->catalog && rig->store);
    node->dispatch = dispatch_new(node->catalog,
                                  &(struct queue_host){.loop = rig->options.loop,
                                                       .store = rig->store,
                                                       .timetable = node->timetable},
                                  NULL);
    node->has_result = flag_make();
    node->confirms = confirms_new(rig->options.loop, &node->has_result.task);
    node->accepted = node->refused = 0;
}

void node_stop(struct node *node)
{
    dispatch_stop(node->dispatch);
    node_accepted(node);
    confirms_release(node->confirms);
    rig_stop(node->rig);
    dispatch_free(node->dispatch);
    catalog_free(node->catalog);
}

void node_cut_power(struct node *node)
{
    node->rig->disk->operations_left = 0;
    node_stop(node);
    fake_disk_cut_power(node->rig->disk);
}

void node_advance(struct node *node, uint64_t ms)
{
    node->now_ms += ms;
    timetable_fire(node->timetable);
    rig_run_until_idle(node->rig);
}

static void on_changed(struct change_waiter *waiter G_GNUC_UNUSED,
                       const struct amqp_refusal *refusal,
                       struct destination *declared G_GNUC_UNUSED)
{
    assert_null(refusal);
}

void table_from_words(struct buffer *table, const char *arguments)
{
    g_auto(GStrv) words = g_strsplit_set(arguments, " =", 0);
    for (char **word = words; *word; word += 2) {
        if (g_ascii_isdigit(word[1][0]))
            amqp_table_put_integer(table, word[0], g_ascii_strtoll(word[1], NULL, 10));
        else if (g_str_equal(word[1], "true"))
            amqp_table_put_bool(table, word[0], true);
        else
            amqp_table_put_string(table, word[0], slice_of_string(word[1]));
    }
}

void node_submit(struct node *node, struct change change, const char *arguments)
{
    struct buffer table = {0};
    table_from_words(&table, arguments);
    change.vhost = SLICE(VHOST);
    change.arguments = buffer_slice(&table);
    change.durable = true;
    struct change_waiter waiter = {.done = on_changed};
    catalog_submit(node->catalog, &change, &waiter);
    while (manual_worker_step(&node->catalog_worker))
        continue;
    if (waiter.submission) /* a policy is answered once it has been applied */
        loop_finish_turn(node->rig->options.loop);
    buffer_free(&table);
}

struct queue_handle *node_declare_queue(struct node *node, const char *name, const char *arguments)
{
    node_submit(node, (struct change){.kind = CHANGE_DECLARE_QUEUE, .name = slice_of_string(name)},
                arguments);
    return node_queue(node, name);
}

void node_declare_delays(struct node *node, const char *name)
{
    node_submit(node,
                (struct change){.kind = CHANGE_DECLARE_EXCHANGE,
                                .name = slice_of_string(name),
                                .exchange_type = SLICE("x-delayed-message")},
                "x-delayed-type=direct");
}

void node_bind(struct node *node, const char *exchange, const char *queue)
{
    node_submit(node,
                (struct change){.kind = CHANGE_BIND,
                                .name = slice_of_string(queue),
                                .source = slice_of_string(exchange),
                                .routing_key = slice_of_string(queue)},
                "");
}

void node_delete_queue(struct node *node, const char *name)
{
    node_submit(node, (struct change){.kind = CHANGE_DELETE_QUEUE, .name = slice_of_string(name)},
                "");
}

static struct vhost *vhost_of(const struct node *node)
{
    return catalog_find_vhost(node->catalog, SLICE(VHOST));
}

struct queue_handle *node_queue(const struct node *node, const char *name)
{
    const struct queue_definition *queue = vhost_find_queue(vhost_of(node), slice_of_string(name));
    WR_ASSERT(queue);
    return queue->base.handle;
}

static void encode_properties(struct buffer *out, const struct letter *letter)
{
    struct amqp_properties properties = {0};
    struct buffer headers = {0};
    if (letter->delay_ms) {
        amqp_table_put_integer(&headers, "x-delay", (int64_t)letter->delay_ms);
        amqp_properties_set(&properties, AMQP_HEADERS, buffer_slice(&headers));
    }
    if (letter->message_id)
        amqp_properties_set(&properties, AMQP_MESSAGE_ID, slice_of_string(letter->message_id));
    amqp_properties_encode(out, &properties);
    buffer_free(&headers);
}

void node_publish(struct node *node, struct letter letter)
{
    struct buffer properties = {0};
    encode_properties(&properties, &letter);
    uint8_t body[sizeof(letter.id)];
    store_u64(body, letter.id);
    struct slice exchange = slice_of_string(letter.exchange ? letter.exchange : "");
    struct message *message =
        message_new(&(struct message_parts){.exchange = exchange,
                                            .routing_key = slice_of_string(letter.key),
                                            .properties = buffer_slice(&properties),
                                            .body = {body, sizeof(body)}});
    message->persistent = !letter.transient;

    struct queue_list queues =
        dispatch_route(node->dispatch, vhost_find_exchange(vhost_of(node), exchange), message);
    confirms_begin(node->confirms);
    dispatch_publish(node->dispatch, queues, message, node->confirms, NULL);
    message_unref(message);
    buffer_free(&properties);
}

uint64_t node_accepted(struct node *node)
{
    for (struct confirm_run run; confirms_take(node->confirms, &run);)
        *(run.accepted ? &node->accepted : &node->refused) += run.count;
    return node->accepted;
}

static bool has_credit(struct queue_consumer *consumer)
{
    return CONTAINER_OF(consumer, struct taker, consumer)->credit > 0;
}

static void deliver(struct queue_consumer *consumer, const struct delivery *delivery)
{
    struct taker *taker = CONTAINER_OF(consumer, struct taker, consumer);
    taker->credit--;
    *BUFFER_PUSH(&taker->taken, struct taken) = (struct taken){
        load_u64(message_body(delivery->message).data), taker->node->now_ms, delivery->receipt};
}

static void on_ended(struct queue_consumer *consumer G_GNUC_UNUSED)
{
}

static void on_attached(struct queue_request *request)
{
    assert_int_equal(request->status, REQUEST_OK);
}

struct taker *taker_new(struct node *node, const char *queue, size_t credit)
{
    struct taker *taker = g_new(struct taker, 1);
    *taker = (struct taker){
        .consumer = {.has_credit = has_credit, .deliver = deliver, .on_ended = on_ended},
        .node = node,
        .queue = queue_handle_ref(node_queue(node, queue)),
        .credit = credit};
    taker->queue->operations->request(taker->queue,
                                      &(struct queue_request){.kind = REQUEST_CONSUME,
                                                              .consumer = &taker->consumer,
                                                              .done = on_attached});
    return taker;
}

void taker_free(struct taker *taker)
{
    taker->queue->operations->cancel(taker->queue, &taker->consumer);
    queue_handle_unref(taker->queue);
    buffer_free(&taker->taken);
    g_free(taker);
}

size_t taker_count(const struct taker *taker)
{
    return BUFFER_COUNT(&taker->taken, struct taken);
}

struct taken taker_at(const struct taker *taker, size_t index)
{
    WR_ASSERT(index < taker_count(taker));
    return *BUFFER_ITEM(&taker->taken, struct taken, index);
}

void taker_settle(const struct taker *taker, size_t index, enum settlement settlement)
{
    taker->queue->operations->settle(taker->queue, taker_at(taker, index).receipt, settlement);
}
