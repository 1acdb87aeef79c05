/* cluster_config.h: the settings that make a node a member of a cluster. */
#pragma once

#include "broker/node/setting.h"
#include "lib/net/address.h"

#define CLUSTER_DEFAULT_PORT 25672

enum partition_mode {
    PARTITION_PAUSE_MINORITY,
    PARTITION_PAUSE_IF_ALL_DOWN,
    PARTITION_IGNORE,
    PARTITION_AUTOHEAL,
};

/* Indexed by mode, and ended by NULL. */
extern const char *const partition_mode_names[];

struct cluster_config {
    GStrv endpoints; /* of etcd; NULL if there are none */
    char *etcd_ca_file, *etcd_certificate_file, *etcd_key_file;
    char *prefix; /* of the keys in etcd */
    unsigned is_ram;
    enum partition_mode partition_mode;
    GStrv needed_nodes; /* for pause_if_all_down, as is the next */
    unsigned recovers_by_autoheal;
    const char *locator;
    union address address;
    char *advertised_host;
    uint64_t advertised_port;

    /* As written. */
    GTree *endpoint_list, *needed_node_list;
    char *key_prefix, *etcd_cluster_name, *interface;
    unsigned locator_index;
    bool expects_etcd_tls;
    uint64_t port, last_port;
};

extern const struct setting cluster_settings[];

void cluster_config_init(struct cluster_config *cluster);
void cluster_config_free(struct cluster_config *cluster);

/* Once every setting has been applied. */
bool cluster_config_finish(struct cluster_config *cluster, const char *node_name,
                           struct error *error);
