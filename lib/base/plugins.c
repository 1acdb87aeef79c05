#include "lib/base/plugins.h"

const struct plugin plugins[] = {
    {"rabbitmq_auth_mechanism_ssl", "Logging in with a TLS certificate", false},
    {"rabbitmq_consistent_hash_exchange", "The x-consistent-hash exchange", false},
    {"rabbitmq_delayed_message_exchange", "The x-delayed-message exchange", false},
    {"rabbitmq_event_exchange", "The amq.rabbitmq.event exchange", false},
    {"rabbitmq_management", "The HTTP API", false},
    {"rabbitmq_management_agent", "Statistics for the HTTP API", true},
    {"rabbitmq_prometheus", "Metrics for Prometheus", false},
    {"rabbitmq_sharding", "The x-modulus-hash exchange and sharded queues", false},
    {"rabbitmq_web_dispatch", "The HTTP server", true},
    {0},
};
