#include "lib/base/plugins.h"

const struct plugin plugins[] = {
    {"rabbitmq_auth_mechanism_ssl", "Logging in with a TLS certificate"},
    {"rabbitmq_consistent_hash_exchange", "The x-consistent-hash exchange"},
    {"rabbitmq_delayed_message_exchange", "The x-delayed-message exchange"},
    {"rabbitmq_event_exchange", "The amq.rabbitmq.event exchange"},
    {"rabbitmq_federation", "Federated exchanges and queues"},
    {"rabbitmq_federation_management", "Federation links in the HTTP API"},
    {"rabbitmq_management", "The HTTP API"},
    {"rabbitmq_management_agent", "Statistics for the HTTP API"},
    {"rabbitmq_prometheus", "Metrics for Prometheus"},
    {"rabbitmq_sharding", "The x-modulus-hash exchange and sharded queues"},
    {"rabbitmq_shovel", "Dynamic shovels"},
    {"rabbitmq_shovel_management", "Shovels in the HTTP API"},
    {"rabbitmq_web_dispatch", "The HTTP server"},
    {0},
};
