/* metrics.h: the table of Prometheus metrics. */
#pragma once

#include "broker/manage/measures.h"

#define METRICS_PROTOCOL_LABEL "protocol=\"amqp091\""

/* A name that ends in _total is a counter's. One in seconds has a measure in milliseconds. */
struct metric {
    const char *name;
    const char *help;
    enum measure measure;
    enum measure total; /* the node's measure that sums up an object's, if there is one */
};

struct metric_family {
    const char *name;   /* by which /metrics/detailed selects it, or NULL */
    const char *prefix; /* of its metrics' names */
    enum subject subject;
    const char *labels;           /* that the node's series have, or NULL */
    const struct metric *metrics; /* ended by one without a name */
};

/* Ended by one without a prefix. */
extern const struct metric_family metric_families[];
