#include "cli/perf/topology.h"

#include "cli/perf/line.h"
#include "lib/base/random.h"

#include <inttypes.h>

static const double CLEAN_UP_TIMEOUT_S = 3;

char *topology_unique_name(void)
{
    return g_strdup_printf("perf-%08" PRIx32, (uint32_t)random_u64());
}

/* The first two words differ for each index, so a key matches only the pattern of its own. */
static char *topic_key(const struct topology *topology, size_t index, const char *last_word)
{
    size_t queues = topology->workload->shape.queues;
    return g_strdup_printf("q%zu.k%zu.%s", index % queues, index / queues, last_word);
}

static size_t binding_count(const struct workload *workload)
{
    const struct shape *shape = &workload->shape;
    return shape->queues * (workload->kind == WORKLOAD_TOPIC ? shape->bindings : 1);
}

static struct slice make_routing_key(const struct topology *topology, size_t index)
{
    if (topology->workload->kind == WORKLOAD_DIRECT)
        return slice_copy(slice_of_string(topology->queues[index]));
    g_autofree char *key =
        topology->workload->kind == WORKLOAD_TOPIC ? topic_key(topology, index, "event") : NULL;
    return slice_copy(slice_of_string(key ? key : ""));
}

static void init_given(struct topology *topology, const struct workload *workload,
                       const struct options *options)
{
    const char *key = options->routing_key ? options->routing_key : options->consumed_queues[0];
    size_t key_count = options->exchange ? workload->shape.variants : 1;
    *topology =
        (struct topology){.workload = workload,
                          .name = g_strdup(key),
                          .queues = g_strdupv(options->consumed_queues),
                          .exchange = slice_of_string(options->exchange ? options->exchange : ""),
                          .routing_keys = g_new(struct slice, key_count),
                          .routing_key_count = key_count};
    for (size_t i = 0; i < key_count; i++) {
        g_autofree char *numbered = g_strdup_printf("%s-%zu", key, i);
        topology->routing_keys[i] = slice_copy(slice_of_string(key_count > 1 ? numbered : key));
    }
}

void topology_init(struct topology *topology, const struct workload *workload,
                   const struct options *options)
{
    if (workload->kind == WORKLOAD_GIVEN) {
        init_given(topology, workload, options);
        return;
    }
    const struct shape *shape = &workload->shape;
    *topology = (struct topology){
        .workload = workload,
        .name = topology_unique_name(),
        .queues = g_new0(char *, shape->queues + 1),
        .routing_key_count = workload->kind == WORKLOAD_FANOUT ? 1 : binding_count(workload)};
    if (workload->kind != WORKLOAD_DIRECT)
        topology->exchange = slice_of_string(topology->name);
    for (size_t i = 0; i < shape->queues; i++)
        topology->queues[i] = g_strdup_printf("%s-%zu", topology->name, i);

    topology->routing_keys = g_new(struct slice, topology->routing_key_count);
    for (size_t i = 0; i < topology->routing_key_count; i++)
        topology->routing_keys[i] = make_routing_key(topology, i);
}

void topology_free(struct topology *topology)
{
    for (size_t i = 0; i < topology->routing_key_count; i++)
        slice_free(&topology->routing_keys[i]);
    g_free(topology->routing_keys);
    g_strfreev(topology->queues);
    g_free(topology->name);
}

static bool declare_exchange(const struct topology *topology, struct line *line)
{
    bool is_topic = topology->workload->kind == WORKLOAD_TOPIC;
    size_t queues = topology->workload->shape.queues;
    driver_begin(line->driver, "binding queues");
    bool ok = line_call(
        line, &(struct amqp_method){.id = AMQP_EXCHANGE_DECLARE,
                                    .exchange = topology->exchange,
                                    .durable = topology->workload->shape.persistent,
                                    .exchange_type = is_topic ? SLICE("topic") : SLICE("fanout")});
    for (size_t i = 0; ok && i < binding_count(topology->workload); i++) {
        g_autofree char *pattern = topic_key(topology, i, i / queues % 2 ? "#" : "*");
        ok = line_request(
            line, &(struct amqp_method){.id = AMQP_QUEUE_BIND,
                                        .queue = slice_of_string(topology->queues[i % queues]),
                                        .exchange = topology->exchange,
                                        .routing_key = slice_of_string(is_topic ? pattern : "")});
    }
    return line_settle(line);
}

bool topology_declare(struct topology *topology, struct driver *driver)
{
    if (topology->workload->kind == WORKLOAD_GIVEN)
        return true;
    struct line line = {0};
    driver_begin(driver, "connecting");
    bool ok = topology->declared = line_open(&line, driver);

    driver_begin(driver, "declaring queues");
    for (size_t i = 0; ok && i < topology->workload->shape.queues; i++)
        ok = line_declare_queue(&line, topology->queues[i]);
    if (ok && topology->exchange.len)
        declare_exchange(topology, &line);
    line_close(&line);
    return !driver->failed;
}

/* Returns how many messages the queues held. */
static uint64_t delete_all(const struct topology *topology, struct driver *driver)
{
    struct line line = {0};
    driver_begin(driver, "deleting queues");
    bool ok = line_open(&line, driver);
    if (ok && topology->exchange.len)
        ok = line_request(&line, &(struct amqp_method){.id = AMQP_EXCHANGE_DELETE,
                                                       .exchange = topology->exchange});
    for (char **queue = topology->queues; ok && *queue; queue++)
        ok = line_request(&line, &(struct amqp_method){.id = AMQP_QUEUE_DELETE,
                                                       .queue = slice_of_string(*queue)});
    line_settle(&line);
    line_close(&line);
    return line.messages_counted;
}

static void delete_after_failure(const struct topology *topology, struct driver *driver)
{
    struct error first = driver->error;
    driver->failed = false;
    driver->heard = true;
    driver->timeout_s = MIN(driver->timeout_s, CLEAN_UP_TIMEOUT_S);
    delete_all(topology, driver);
    if (driver->failed)
        error_set(&driver->error, "%s; queues named %s-* may remain", first.text, topology->name);
    driver->failed = true;
}

bool topology_delete(const struct topology *topology, struct driver *driver)
{
    if (driver->failed) {
        if (topology->declared)
            delete_after_failure(topology, driver);
        return false;
    }
    uint64_t left = topology->declared ? delete_all(topology, driver) : 0;
    if (left > 0)
        driver_fail(driver,
                    "messages were duplicated: %" PRIu64 " were left after all had been consumed",
                    left);
    return !driver->failed;
}
