/* config.h: this node's settings, from its environment and its config file. */
#pragma once

#include "broker/node/tls_config.h"
#include "lib/base/log.h"
#include "lib/net/address.h"

#include <stdint.h>

/* An amount, or a share of the machine's memory. */
struct memory_amount {
    bool is_relative;
    double share;
    uint64_t bytes;
};

struct config {
    char *node_name, *data_dir, *cluster_name;
    GHashTable *listeners;       /* from a name to its union address */
    GHashTable *trusted_proxies; /* from a name to its struct network */
    GHashTable *loopback_users;  /* the set of names that may log in only from this machine */
    char *default_user, *default_pass, *default_vhost;
    char *product, *version; /* as told to clients */
    struct tls_config tls;

    uint64_t heartbeat_s, frame_max, channel_max, max_message_bytes;
    uint64_t handshake_timeout_ms, consumer_timeout_ms;
    uint64_t journal_file_bytes, queue_memory_bytes;
    struct memory_amount memory_watermark, disk_free_limit;
    enum log_level log_level;

    bool has_listener_setting, has_disk_free_limit;
};

/* Call config_free() afterwards, also on failure. */
bool config_load(struct config *config, struct error *error);
void config_free(struct config *config);

bool config_trusts_proxy(const struct config *config, const union address *peer);
