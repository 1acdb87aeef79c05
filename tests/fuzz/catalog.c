/* catalog.c: definitions from a file, from the node's database, from etcd, and from a member's copy
 * of etcd. */
#include "fuzz.h"

#include "broker/catalog/database_internal.h"
#include "broker/catalog/sharing.h"
#include "broker/cluster/ledger_internal.h"
#include "broker/manage/loader.h"
#include "lib/json/json.h"

#include <sys/mman.h>
#include <unistd.h>

static const char *const sections[] = {
    "users",      "vhosts",    "permissions", "topic_permissions", "global_parameters", "policies",
    "parameters", "exchanges", "queues",      "bindings"};

/* With ' for ". */
static const struct {
    unsigned section;
    const char *text;
} items[] = {
    {0, "{'name':'u','password':'p','tags':['monitoring'],'limits':{'max-channels':9}}"},
    {1, "{'name':'v','metadata':{'description':'d','tags':['a'],'default_queue_type':'quorum'}}"},
    {2, "{'user':'u','vhost':'/','configure':'^q','write':'','read':'.*'}"},
    {3, "{'user':'u','vhost':'/','exchange':'x','write':'^{username}','read':''}"},
    {4, "{'name':'cluster_name','value':'c'}"},
    {5, "{'vhost':'/','name':'p','pattern':'^q','apply-to':'queues','priority':1,'definition':"
        "{'message-ttl':9,'ha-mode':'nodes','ha-params':['a'],'dead-letter-exchange':'x'}}"},
    {5, "{'vhost':'/','name':'s','pattern':'^m','definition':{'shards-per-node':2}}"},
    {6, "{'vhost':'/','component':'vhost-limits','name':'limits','value':{'max-queues':9}}"},
    {6, "{'vhost':'/','component':'operator_policy','name':'o','value':{'pattern':'','definition':"
        "{'max-length':9}}}"},
    {6, "{'vhost':'/','component':'shovel','name':'s','value':{'src-uri':'amqp://','src-queue':'q',"
        "'dest-uri':['amqp:///v'],'dest-exchange':'x','dest-publish-properties':{'priority':1}}}"},
    {6, "{'vhost':'/','component':'federation-upstream','name':'f','value':{'uri':'amqp://',"
        "'max-hops':2,'ack-mode':'no-ack'}}"},
    {6,
     "{'vhost':'/','component':'federation-upstream-set','name':'f','value':[{'upstream':'f'}]}"},
    {7, "{'vhost':'/"
        "','name':'x','type':'topic','durable':true,'arguments':{'alternate-exchange':'h'}}"},
    {7, "{'vhost':'/','name':'h','type':'headers','durable':true,'internal':true}"},
    {7, "{'vhost':'/','name':'m','type':'x-modulus-hash','durable':true}"},
    {7, "{'vhost':'/','name':'d','type':'x-delayed-message','durable':true,'arguments':"
        "{'x-delayed-type':'direct'}}"},
    {8, "{'vhost':'/','name':'q','durable':true,'arguments':{'x-max-priority':2}}"},
    {8, "{'vhost':'v','name':'r','durable':true,'auto_delete':false}"},
    {9, "{'vhost':'/"
        "','source':'x','destination':'h','destination_type':'exchange','routing_key':'#'}"},
    {9, "{'vhost':'/','source':'h','destination':'q','destination_type':'queue','routing_key':'',"
        "'arguments':{'x-match':'all'}}"},
};

/* Each piece is an item, whose kind is its section. */
static void make_file(GPtrArray *seeds)
{
    struct buffer input = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(items); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(items[i].text), "'", '"');
        piece_add(&input, items[i].section, slice_of_string(text));
    }
    seed_take(seeds, &input);
}

static void settle(struct node *node)
{
    do
        loop_finish_turn(node->rig->options.loop);
    while (manual_worker_step(&node->catalog_worker) || rig_step(node->rig));
}

static void on_loaded(void *outcome, const struct error *error)
{
    *(char **)outcome = g_strdup(error ? error->text : "");
}

/* Returns why it was refused, or an empty text. */
static char *import(struct node *node, struct slice input)
{
    json_auto_t *file = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        json_object_set_new(file, sections[i], json_array());
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);)
        json_array_append_new(json_object_get(file, sections[piece.kind % G_N_ELEMENTS(sections)]),
                              json_parse(piece.bytes, SIZE_MAX, &(struct error){0}));
    char *outcome = NULL;
    struct loader *loader = loader_start(&(struct loader_options){.loop = node->rig->options.loop,
                                                                  .catalog = node->catalog,
                                                                  .file = file,
                                                                  .done = on_loaded,
                                                                  .context = &outcome});
    settle(node);
    assert_non_null(outcome);
    loader_free(loader);
    return outcome;
}

static void publish_everywhere(struct node *node)
{
    static const char *const exchanges[] = {"", "x", "m", "d"};
    const struct vhost *vhost = catalog_find_vhost(node->catalog, SLICE("/"));
    for (size_t i = 0; vhost && i < G_N_ELEMENTS(exchanges); i++) {
        if (vhost_find_exchange(vhost, slice_of_string(exchanges[i])))
            node_publish(node, (struct letter){.exchange = exchanges[i], .key = "q"});
    }
    settle(node);
}

static void count_record(void *count, struct slice name G_GNUC_UNUSED, struct slice value)
{
    *(size_t *)count += value.len;
}

/* A refused file changes nothing, and an accepted one loads again after a restart. */
static void run_definitions(struct slice input)
{
    struct node *node = node_new(0);
    size_t before = 0;
    size_t after = 0;
    catalog_export_records(node->catalog, count_record, &before);
    g_autofree char *refusal = import(node, input);
    catalog_export_records(node->catalog, count_record, &after);
    if (*refusal && after != before)
        fail_msg("it was imported in part: %s", refusal);
    publish_everywhere(node);
    node_stop(node);
    node_start(node);
    settle(node);
    node_free(node);
}

const struct fuzz_target definitions_target = {"definitions", make_file, run_definitions, 150,
                                               true};

static struct node *node_with_samples(void)
{
    g_autoptr(GPtrArray) files = fuzz_make_seeds(&definitions_target);
    struct node *node = node_new(0);
    g_autofree char *refusal = import(
        node, slice_of(g_bytes_get_data(files->pdata[0], NULL), g_bytes_get_size(files->pdata[0])));
    assert_string_equal(refusal, "");
    return node;
}

/* Each piece is a key as a short string, and then its value. */
static void add_pair(struct buffer *input, unsigned kind, struct slice key, struct slice value)
{
    struct buffer pair = {0};
    buffer_append_short_string(&pair, key);
    buffer_append(&pair, value);
    piece_add(input, kind, buffer_slice(&pair));
    buffer_free(&pair);
}

static bool add_stored(void *input, struct slice key, struct slice value,
                       struct error *error G_GNUC_UNUSED)
{
    add_pair(input, 0, key, value);
    return true;
}

static void fill_database(const char *directory, struct slice input)
{
    struct buffer writes = {0};
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        struct reader pair = reader_of(piece.bytes);
        struct slice key = read_short_string(&pair);
        database_write(&writes, key, pair.rest);
    }
    struct database *database = database_open(directory, NULL, NULL, NULL); /* it is empty */
    database_commit(database, buffer_slice(&writes), NULL);
    database_close(database);
    buffer_free(&writes);
}

static void make_database(GPtrArray *seeds)
{
    struct node *node = node_with_samples();
    struct buffer input = {0};
    database_read(node->directory, add_stored, &input, NULL);
    seed_take(seeds, &input);
    node_free(node);
}

/* LMDB has no checksums. The node refuses to start, or else works. */
static void run_catalog(struct slice input)
{
    struct node *node = node_new(0);
    node_stop(node);
    databases_forget();
    fill_database(node->directory, input);
    const struct catalog_options options =
        test_catalog_options(node->rig->options.loop, &node->catalog_worker.worker);
    struct catalog *catalog = catalog_open(node->directory, &options, &node->rig->error);
    if (catalog)
        catalog_free(catalog);
    else
        databases_forget();
    node_start(node);
    publish_everywhere(node);
    node_free(node);
}

const struct fuzz_target catalog_target = {"catalog", make_database, run_catalog, 150, true};

/* Each piece is one commit, whose kind is its serial. */
static void make_spares(GPtrArray *seeds)
{
    struct buffer input = {0};
    struct buffer writes = {0};
    for (uint8_t serial = 1; serial < 4; serial++) {
        database_write(&writes, slice_of(&serial, 1), SLICE("value"));
        piece_add(&input, serial, buffer_slice(&writes));
        database_write(&writes, slice_of(&serial, 1), SLICE(""));
    }
    seed_take(seeds, &input);
    buffer_truncate(&writes, 0);
    buffer_append_u64(&writes, 0); /* the base of a recent commit */
    database_write(&writes, SLICE("key"), SLICE("value"));
    piece_add(&input, 1, buffer_slice(&writes));
    seed_take(seeds, &input);
    buffer_free(&writes);
}

static void run_spare(struct slice input)
{
    struct spare_file file = {.fd = memfd_create("spare", 0)};
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        if (piece.kind > 0)
            spare_file_append(&file, piece.kind, piece.bytes);
        else
            wire_send(file.fd, piece.bytes);
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file.fd);
    struct contents contents = {0};
    struct contents since = {0};
    spare_file_read(path, &contents, &(struct error){0});
    recent_file_read(path, 0, &since, &(struct error){0}); /* its records are of the same form */
    buffer_append(&contents.entries, buffer_slice(&since.entries));
    buffer_free(&since.entries);
    database_collapse(&contents.entries);
    struct reader entries = reader_of(buffer_slice(&contents.entries));
    for (struct slice key, value, last = {0}; database_next_write(&entries, &key, &value);
         last = key)
        assert_true(value.len > 0 && (!last.data || slice_compare(last, key) < 0));
    buffer_free(&contents.entries);
    close(file.fd);
}

const struct fuzz_target spare_target = {"spare", make_spares, run_spare, 500, true};

enum {
    DELETES = 1,
    ENDS_UPDATE = 2
};

static void add_shared(void *input, struct slice name, struct slice value)
{
    add_pair(input, ENDS_UPDATE, name, value);
}

static void add_deletion(void *input, struct slice name, struct slice value)
{
    add_pair(input, DELETES | ENDS_UPDATE, name, value);
}

static void make_records(GPtrArray *seeds)
{
    struct node *node = node_with_samples();
    struct buffer input = {0};
    catalog_export_records(node->catalog, add_shared, &input);
    seed_add(seeds, buffer_slice(&input));
    catalog_export_records(node->catalog, add_deletion, &input);
    seed_take(seeds, &input);
    node_free(node);
}

static void ignore_waking(struct catalog_sharer *sharer G_GNUC_UNUSED)
{
}

static void run_shared(struct slice input)
{
    struct loop *loop = loop_new();
    struct catalog_sharer sharer = {.wake = ignore_waking};
    const struct catalog_options options = test_catalog_options(loop, NULL);
    struct catalog *catalog = catalog_new_shared(&options, &sharer);
    struct piece_of_input piece;
    uint64_t revision = 1;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        struct reader pair = reader_of(piece.bytes);
        struct slice name = read_short_string(&pair);
        const struct slice values[] = {pair.rest, {0}};
        catalog_apply(catalog, name, values[piece.kind & DELETES], values[!(piece.kind & DELETES)],
                      revision);
        if (piece.kind & ENDS_UPDATE) {
            catalog_end_update(catalog);
            loop_finish_turn(loop);
            revision++;
        }
    }
    catalog_end_update(catalog);
    loop_finish_turn(loop);
    catalog_stop_sharing(catalog);
    catalog_free(catalog);
    loop_free(loop);
}

const struct fuzz_target shared_target = {"shared", make_records, run_shared, 300, true};

static void add_copied(void *input, struct slice name, struct slice value)
{
    g_autofree char *key = g_strdup_printf("%c%.*s", LEDGER_DEFINITIONS, SLICE_ARG(name));
    struct buffer stored = {0};
    buffer_append_u64(&stored, 1);
    buffer_append(&stored, value);
    add_pair(input, 0, slice_of_string(key), buffer_slice(&stored));
    buffer_free(&stored);
}

static void make_copy(GPtrArray *seeds)
{
    struct node *node = node_with_samples();
    struct buffer input = {0};
    struct buffer memory = {0};
    buffer_append_u32(&memory, LEDGER_FORMAT);
    for (int i = 0; i < 4; i++)
        buffer_append_u64(&memory, 1);
    buffer_append_u8(&memory, true);
    add_pair(&input, 0, SLICE("!"), buffer_slice(&memory));
    catalog_export_records(node->catalog, add_copied, &input);
    seed_take(seeds, &input);
    buffer_free(&memory);
    node_free(node);
}

/* The loop does not turn while it is open, so it never calls etcd. */
static void run_ledger(struct slice input)
{
    struct loop *loop = loop_new();
    fill_database("ledger", input);
    struct ledger *ledger = ledger_open(
        &(struct ledger_options){
            .etcd = {loop, .endpoints = (const char *const[]){"127.0.0.1:0", NULL}},
            .prefix = "/warren/",
            .data_dir = "/dev/null",
            .member = 1,
            .keeps_copy = true,
            .catalog = test_catalog_options(loop, NULL)},
        &(struct error){0});
    if (ledger) {
        ledger_stop(ledger);
        ledger_free(ledger);
    }
    loop_free(loop);
}

const struct fuzz_target ledger_target = {"ledger", make_copy, run_ledger, 100, true};
