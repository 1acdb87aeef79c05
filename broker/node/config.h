/* config.h: this node's settings, from its environment and its config file. */
#pragma once

#include "broker/node/cluster_config.h"
#include "broker/node/http_config.h"
#include "broker/node/log_config.h"
#include "broker/node/vhost_defaults.h"
#include "lib/net/certificate.h"

/* A limit that is not set. */
#define CONFIG_UNLIMITED UINT64_MAX

/* An amount, or a share of the machine's memory. */
struct memory_amount {
    bool is_set, is_relative;
    double share;
    uint64_t bytes;
};

/* The AMQP listeners over TLS, and the ways to log in. */
struct amqps_config {
    GHashTable *listeners; /* from a name to its union address */
    uint64_t handshake_timeout_ms, san_index;
    GStrv mechanism_names;
    enum certificate_name_kind login_name;

    /* As written. */
    GTree *mechanisms;
    unsigned login_from, san_type;
};

struct config {
    char *node_name, *data_dir, *cluster_name;
    GHashTable *listeners;       /* from a name to its union address */
    GHashTable *trusted_proxies; /* from a name to its struct network */
    GHashTable *loopback_users;  /* the set of names that may log in only from this machine */
    enum flag proxy_protocol;
    char *product, *version; /* as told to clients */
    struct amqps_config tls;
    struct tls_config ssl_options;
    struct http_config http;
    struct log_config log;
    struct cluster_config cluster;
    struct vhost_defaults vhost_defaults;

    /* What a new node starts with. */
    char *default_user, *default_pass, *default_vhost;
    GHashTable *default_user_tags; /* a set */
    struct {
        char *configure, *write, *read;
    } default_permissions;
    char *definitions_path; /* a file, or a folder of them, to import at each start; or NULL */
    bool skips_unchanged_definitions;

    const char *default_queue_type;      /* "classic" or "quorum" */
    const char *password_hashing_module; /* such as "rabbit_password_hashing_sha256" */
    uint64_t connection_max, channel_max_per_node, consumer_max_per_channel, vhost_max;

    uint64_t heartbeat_s, frame_max, channel_max, max_message_bytes;
    uint64_t handshake_timeout_ms, consumer_timeout_ms;
    uint64_t journal_file_bytes, queue_memory_bytes;
    uint64_t total_memory_bytes; /* instead of the machine's, unless it is 0 */
    struct memory_amount memory_watermark, disk_free_limit;

    GPtrArray *files; /* the paths of those that held settings */
    GTree *applied;   /* from each key that took effect to its value, with passwords masked */
    GArray *notices;
};

/* Call config_free() afterwards, also on failure. */
bool config_load(struct config *config, struct error *error);
void config_free(struct config *config);

/* As if WARREN_CONFIG_FILE named this path, unless it is NULL. */
bool config_load_file(struct config *config, const char *path, struct error *error);

/* Loading keeps what it has to say, since the settings decide where the log goes. */
void config_notice(struct config *config, enum log_level level, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void config_log_notices(const struct config *config);

/* Whether the peer is among proxy_protocol.trusted.*, which holds for HTTP too. */
bool config_names_proxy(const struct config *config, const union address *peer);

/* For AMQP, where `proxy_protocol = true` without such names stands for every peer. */
bool config_trusts_proxy(const struct config *config, const union address *peer);
