/* http_config.h: the settings of the management API and of the Prometheus listener. */
#pragma once

#include "broker/node/tls_config.h"
#include "lib/net/address.h"

struct http_port {
    bool is_on;            /* after http_config_finish() */
    union address address; /* likewise */

    uint64_t port; /* as written; 0 if it was not */
    char *ip;
};

enum {
    HTTP_POLICY_HEADER_COUNT = 4
};

struct http_config {
    struct http_port tcp, ssl, prometheus;
    struct tls_config tls; /* of `ssl` */
    char *path_prefix;     /* "", or such as "/a/b": no slash at the end */
    GStrv cors_origins;    /* NULL if there are none; "*" stands for any */
    uint64_t cors_max_age_s, max_body_bytes, statistics_interval_ms;
    uint64_t session_minutes;
    uint64_t max_file_bytes; /* of a body that is a definitions file */
    bool has_per_object_metrics;
    struct {
        const char *name;
        char *value; /* NULL if it is not to be sent */
    } policy_headers[HTTP_POLICY_HEADER_COUNT];

    /* As written. */
    struct http_port listener;
    bool listener_is_ssl;
    GTree *origins;
};

extern const struct setting http_settings[];

void http_config_init(struct http_config *http);
void http_config_free(struct http_config *http);

/* Once every setting has been applied: decides which ports open. */
bool http_config_finish(struct http_config *http, struct error *error);
