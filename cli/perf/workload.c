#include "cli/perf/workload.h"

#include "lib/client/message.h"

#define FIELD(member) offsetof(struct shape, member)

const struct shape_field shape_fields[SHAPE_FIELD_COUNT] = {
    {"body-bytes", FIELD(body_bytes), 0, CLIENT_MAX_BODY_BYTES, "Size of a message's body"},
    {"persistent", FIELD(persistent), 0, 1, "1 for persistent messages, 0 for transient ones"},
    {"queues", FIELD(queues), 1, 10000000, "Number of queues"},
    {"bindings", FIELD(bindings), 1, 1000000,
     "Wildcard bindings per queue, in topic and binding-churn"},
    {"window", FIELD(window), 0, UINT32_MAX,
     "A publisher's messages not yet consumed; 0: no limit"},
    {"unconfirmed", FIELD(unconfirmed), 0, UINT32_MAX,
     "A publisher's messages not yet confirmed; 0: no confirms"},
    {"rate", FIELD(rate), 0, 1000000000, "A publisher's messages a second; 0: no limit"},
    {"prefetch", FIELD(prefetch), 0, UINT16_MAX, "A consumer's prefetch count; 0: no limit"},
    {"ack-every", FIELD(ack_every), 0, UINT32_MAX, "Messages per acknowledgement; 0: auto-ack"},
    {"messages", FIELD(messages), 1, UINT32_MAX,
     "Messages that fill adds, or that drain must find"},
    {"connections", FIELD(connections), 1, 1000000,
     "Connections to open; in a crowd, those that publish or churn"},
    {"channels", FIELD(channels), 1, UINT16_MAX, "Channels on each of those, in a crowd"},
    {"consumers", FIELD(consumers), 1, 1000000, "Consumers in a crowd, each on its own channel"},
    {"commit-every", FIELD(commit_every), 0, 1000000,
     "Messages per transaction, in a crowd; 0: confirms"},
    {"variants", FIELD(variants), 1, 100000,
     "Kinds of message, sent in turn; order is checked within each"},
    {"priorities", FIELD(priorities), 0, 256, "Priorities that the variants take in turn"},
    {"message-ids", FIELD(message_ids), 0, 1, "1 gives each message an id of its own"},
    {"expiration-ms", FIELD(expiration_ms), 0, UINT32_MAX, "A message's expiration; 0: none"},
    {"delay-ms", FIELD(delay_ms), 0, INT32_MAX, "A message's x-delay, which latency leaves out"},
    {"delay-step-ms", FIELD(delay_step_ms), 0, INT32_MAX, "What each further variant adds to it"},
};

uint64_t shape_get(const struct shape *shape, const struct shape_field *field)
{
    return G_STRUCT_MEMBER(const uint64_t, shape, field->offset);
}

void shape_set(struct shape *shape, const struct shape_field *field, uint64_t value)
{
    G_STRUCT_MEMBER(uint64_t, shape, field->offset) = value;
}

/* clang-format off */
const struct workload workloads[] = {
    {"small", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = 16, .window = 20000},
     "16 B, transient, auto-ack"},
    {"acked", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = 256, .window = 20000, .prefetch = 500, .ack_every = 1},
     "256 B, transient, an ack per message"},
    {"durable", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = KIB, .persistent = true, .window = 5000, .unconfirmed = 1000,
      .prefetch = 1000, .ack_every = 100},
     "1 KiB, persistent, confirmed, an ack per 100"},
    {"durable-100q", WORKLOAD_DIRECT,
     {.queues = 100, .body_bytes = KIB, .persistent = true, .window = 100, .unconfirmed = 10,
      .prefetch = 1000, .ack_every = 100},
     "as durable, on 100 queues with 10 unconfirmed each"},
    {"durable-sync", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = KIB, .persistent = true, .unconfirmed = 1, .prefetch = 10,
      .ack_every = 1},
     "1 KiB, persistent, waiting for each confirm"},
    {"fanout", WORKLOAD_FANOUT,
     {.queues = 20, .body_bytes = 256, .window = 2000},
     "256 B from one publisher to 20 queues; counts deliveries"},
    {"topic", WORKLOAD_TOPIC,
     {.queues = 10, .bindings = 1000, .body_bytes = 256, .window = 2000},
     "256 B, 10 queues with 1,000 wildcard bindings each, one match"},
    {"large", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = 64 * KIB, .window = 64},
     "64 KiB, transient, auto-ack"},
    {"latency", WORKLOAD_DIRECT,
     {.queues = 1, .body_bytes = 256, .rate = 10000},
     "256 B at 10,000 a second"},

    {"fill", WORKLOAD_FILL,
     {.messages = 10000000, .body_bytes = 256, .persistent = true, .unconfirmed = 1000},
     "adds 10M persistent 256 B messages to a queue, confirmed, and leaves them"},
    {"drain", WORKLOAD_DRAIN,
     {.prefetch = 1000, .ack_every = 100},
     "consumes what fill left, an ack per 100"},
    {"connections", WORKLOAD_CONNECTIONS,
     {.connections = 10000},
     "opens 10,000 connections in turn, each with a channel"},
    {"queues", WORKLOAD_QUEUES,
     {.queues = 10000},
     "declares 10,000 durable queues in turn, and leaves them"},

    {"crowd", WORKLOAD_CROWD,
     {.connections = 1000, .consumers = 1, .body_bytes = 256, .persistent = true, .window = 50000,
      .unconfirmed = 1, .prefetch = 1000, .ack_every = 1},
     "1,000 connections that each wait for a confirm; acks of a batch come shuffled"},
    {"polling", WORKLOAD_POLLING,
     {.connections = 1, .consumers = 1, .body_bytes = 256, .window = 2000, .unconfirmed = 1000,
      .ack_every = 1},
     "a crowd whose consumers use basic.get"},
    {"rpc", WORKLOAD_RPC,
     {.connections = 1, .consumers = 1, .body_bytes = 256},
     "a crowd that waits for answers by direct reply-to"},
    {"connection-churn", WORKLOAD_CONNECTION_CHURN,
     {.connections = 1},
     "a crowd that connects, opens a channel and closes"},
    {"queue-churn", WORKLOAD_QUEUE_CHURN,
     {.connections = 1},
     "a crowd that declares and deletes exclusive queues; durable with --persistent 1"},
    {"binding-churn", WORKLOAD_BINDING_CHURN,
     {.connections = 1, .bindings = 1000},
     "a crowd that binds and unbinds, among 1,000 topic bindings; likewise"},
    {0},
};
/* clang-format on */

const struct workload *workload_find(const char *name)
{
    for (const struct workload *workload = workloads; workload->name; workload++)
        if (strcmp(workload->name, name) == 0)
            return workload;
    return NULL;
}
