/* cluster.h: this node as a member of a cluster: all that the layers above need of it. Runs on the
 * loop. What is done while the application is stopped is in membership.h. */
#pragma once

#include "broker/cluster/census.h"
#include "broker/cluster/ledger.h"
#include "broker/cluster/member.h"
#include "broker/cluster/requests.h"
#include "broker/node/config.h"
#include "broker/replica/replication.h"

struct cluster;

/* It borrows all of these. */
struct cluster_options {
    const struct config *config;
    struct catalog_options catalog;

    /* The standing is new. It is called at the end of a turn, or by cluster_check_lease(). */
    void (*on_standing)(void *context);
    uint64_t (*count_clients)(void *context);
    void *context;
};

/* Starting and stopping, in this order */

/* Blocks for the disk. Leaves *cluster NULL if the node is standalone. */
bool cluster_open(const struct cluster_options *options, struct cluster **cluster,
                  struct error *error);

enum cluster_admission {
    CLUSTER_WAITING,
    CLUSTER_OUTDATED, /* the directory is an earlier copy: durably distrust it, and ask again */
    CLUSTER_ADMITTED,
    CLUSTER_REFUSED,
};

/* Ask after each turn of the loop, until it no longer waits. */
enum cluster_admission cluster_admit(struct cluster *cluster, struct error *error);

/* The cluster's own. It can be used once the node has been admitted. */
struct catalog *cluster_catalog(const struct cluster *cluster);

/* Opens the links and begins to replicate. Pass the result to dispatch_new() in the same turn. */
struct dispatch_homes *cluster_replicate(struct cluster *cluster, const struct queue_host *host);

/* True for up to a second after that, while a link that should come up has not. */
bool cluster_is_linking(const struct cluster *cluster);

/* Before dispatch_stop(). Runs the loop until what clients have settled on any node has reached the
 * queues that this node leads, and their mirrors; but not for long. */
void cluster_collect_settlements(struct cluster *cluster);

/* After dispatch_stop(). Closes the links, and runs the loop briefly to tell etcd. Run the loop
 * until the workers are idle, and then free it, which frees the catalog. */
void cluster_stop(struct cluster *cluster);
void cluster_free(struct cluster *cluster);

/* Serving */

/* Its texts last as long as the cluster. */
struct cluster_standing {
    bool holds_lease;                      /* without it, hold the publishers */
    bool has_memory_alarm, has_disk_alarm; /* on a linked member */
    const char *pause;                     /* why the node must have no clients now, or NULL */
    const char *unready;                   /* why new clients should go elsewhere, or NULL */
    const char *expulsion;                 /* why the application must stop, or NULL */
    unsigned restarts;                     /* each time that this grows, close the clients */
};
const struct cluster_standing *cluster_standing(const struct cluster *cluster);

/* Call it between reading from a client and routing, since the process may have been frozen. */
void cluster_check_lease(struct cluster *cluster);

void cluster_set_alarms(struct cluster *cluster, bool memory, bool disk);

/* A draining node is not fit to lead queues. It lasts until the application stops. */
void cluster_set_draining(struct cluster *cluster, bool is_draining);

uint64_t cluster_self(const struct cluster *cluster);
struct requests *cluster_requests(const struct cluster *cluster);
struct census *cluster_census(const struct cluster *cluster);
struct ledger *cluster_ledger(const struct cluster *cluster);

/* A secret that every member can work out from the cookie, and that differs with the purpose. */
enum {
    DERIVED_KEY_BYTES = 32
};
void cluster_derive_key(const struct cluster *cluster, const char *purpose,
                        uint8_t key[DERIVED_KEY_BYTES]);

/* NULL before cluster_replicate(). */
struct replication *cluster_replication(const struct cluster *cluster);

/* Operating */

struct cluster_member_status {
    uint64_t id;
    const char *name;
    bool is_self, is_disc, is_draining, is_fit, has_memory_alarm, has_disk_alarm;
    bool is_running;      /* it is this node, or linked to it */
    uint64_t parted_from; /* a bit for each index whose member runs too, but has no link to it */
    struct mesh_link_status link;
};

/* Its texts are borrowed for this turn. */
struct cluster_status {
    uint64_t self;
    const char *partition_handling;
    bool is_admitted;
    enum ledger_state etcd_state;
    const char *etcd_fault; /* NULL while etcd is up */
    struct cluster_standing standing;
    size_t member_count;
    struct cluster_member_status members[MOST_MEMBERS];
};
void cluster_get_status(const struct cluster *cluster, struct cluster_status *status);

/* NULL once the node has been admitted. Free it with g_free(). */
char *cluster_waiting_for(const struct cluster *cluster);

/* NULL for a stranger. Borrowed for this turn. */
const char *cluster_member_name(const struct cluster *cluster, uint64_t id);

/* failure is NULL on success. */
typedef void cluster_forgotten(void *context, const char *failure);

/* Removes a member that does not run. Unless it refuses at once, it calls back exactly once, at the
 * latest from cluster_stop(). */
bool cluster_forget(struct cluster *cluster, const char *name, cluster_forgotten *done,
                    void *context, struct error *error);
