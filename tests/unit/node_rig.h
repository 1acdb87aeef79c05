/* node_rig.h: queues and exchanges on a store rig and a fake clock. Only the catalog is real. */
#pragma once

#include "broker/dispatch/dispatch.h"
#include "store_rig.h"

struct node {
    struct rig *rig;
    uint64_t now_ms;
    struct timetable *timetable;
    char *directory;
    struct manual_worker catalog_worker;
    struct catalog *catalog;
    struct dispatch *dispatch;

    /* Of the one publisher, which starts again with the node. */
    struct confirms *confirms;
    struct flag has_result;
    uint64_t accepted, refused;
};

/* The vhost "/", and the administrator "guest". */
struct catalog_options test_catalog_options(struct loop *loop, struct worker *worker);

struct node *node_new(guint32 seed);
void node_free(struct node *node);

/* For cmocka: the state is a running node. */
int node_setup(void **state);
int node_teardown(void **state);
#define node_test(test) cmocka_unit_test_setup_teardown(test, node_setup, node_teardown)

/* The two ways to end. Takers must have left. */
void node_stop(struct node *node);
void node_cut_power(struct node *node);
void node_start(struct node *node);

/* Moves the clock, and runs until nothing is left to do. */
void node_advance(struct node *node, uint64_t ms);

/* Appends the entries for words like "x-max-length=1". */
void table_from_words(struct buffer *table, const char *arguments);

/* All are durable, and take such words as arguments. A queue is bound by its name. */
void node_submit(struct node *node, struct change change, const char *arguments);
struct queue_handle *node_declare_queue(struct node *node, const char *name, const char *arguments);
void node_declare_delays(struct node *node, const char *name);
void node_bind(struct node *node, const char *exchange, const char *queue);
void node_delete_queue(struct node *node, const char *name);
struct queue_handle *node_queue(const struct node *node, const char *name);

struct letter {
    uint64_t id;
    const char *exchange, *key, *message_id;
    uint64_t delay_ms;
    bool transient;
};
void node_publish(struct node *node, struct letter letter);

/* Brings `accepted` and `refused` up to date, and returns the former. */
uint64_t node_accepted(struct node *node);

struct taken {
    uint64_t id, at_ms;
    struct receipt receipt;
};

/* A consumer that notes what it is given. */
struct taker {
    struct queue_consumer consumer;
    struct node *node;
    struct queue_handle *queue;
    size_t credit;
    struct buffer taken;
};

struct taker *taker_new(struct node *node, const char *queue, size_t credit);
void taker_free(struct taker *taker);
size_t taker_count(const struct taker *taker);
struct taken taker_at(const struct taker *taker, size_t index);
void taker_settle(const struct taker *taker, size_t index, enum settlement settlement);
