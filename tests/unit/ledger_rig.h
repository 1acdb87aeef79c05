/* ledger_rig.h: the ledgers of three nodes on one loop, with a real etcd. The last node reaches it
 * through a relay. The rig settles revisions as the nodes that run apply them. */
#pragma once

#include "etcd_rig.h"

#include "broker/cluster/ledger.h"

enum {
    RIG_NODES = 3
};

struct ledger_node {
    struct ledger_rig *rig;
    char *directory;
    struct ledger_options options;
    struct ledger *ledger;
    struct catalog *catalog;
    struct ledger_observer observer;
    size_t jobs; /* that the worker has yet to finish */
    struct worker worker;
};

struct ledger_rig {
    struct loop *loop;
    struct worker *pool;
    struct etcd_server server;
    struct relay relay;
    bool withholds_settling;
    struct ledger_node nodes[RIG_NODES];
    struct ledger_node *a, *b, *relayed;
};

/* For cmocka. No node runs at first. */
int ledger_rig_set_up(void **state);
int ledger_rig_tear_down(void **state);
#define LEDGER_TEST(name)                                                                          \
    cmocka_unit_test_setup_teardown(name, ledger_rig_set_up, ledger_rig_tear_down)

void ledger_node_open(struct ledger_node *node);
void ledger_node_await(struct ledger_node *node, enum ledger_state state);
void ledger_node_start(struct ledger_node *node); /* opens it, and waits until it is up */
void ledger_node_stop(struct ledger_node *node);
struct ledger_rig *ledger_rig_start_all(void **state);
void ledger_rig_settle(struct ledger_rig *rig);

/* Waits until the node has applied all that etcd holds now. */
void ledger_node_catch_up(struct ledger_node *node);

struct verdict {
    struct change_waiter waiter;
    bool has_come;
    struct amqp_refusal refusal; /* its code is 0 for success */
    uint64_t id;
};

/* Changes are made in the vhost "/" unless they name another. */
void verdict_ask(struct verdict *verdict, struct catalog *catalog, struct change change);
enum amqp_reply_code verdict_await(struct verdict *verdict, struct loop *loop);
/* Fails the test unless it succeeds. Returns the id of what it declares. */
uint64_t ledger_node_change(struct ledger_node *node, struct change change);

struct change queue_declaration(const char *name);
struct change queue_deletion(const char *name);
struct queue_definition *ledger_node_queue(const struct ledger_node *node, const char *name);
size_t ledger_node_count(const struct ledger_node *node, enum ledger_family family);

/* Swaps a placement from the revision that the node knows, and waits for the outcome. */
enum swap_outcome ledger_node_place(struct ledger_node *node, uint64_t queue, const char *value);
struct ledger_record ledger_node_placement(const struct ledger_node *node, uint64_t queue);
