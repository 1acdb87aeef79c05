/* subjects.h: the things that have statistics, and walking through them over many loop turns. */
#pragma once

#include "broker/manage/snapshot.h"
#include "broker/session/consumer.h"

struct manage;

/* Each is known by a pointer to its struct; the node, by that of its struct manage. */
enum subject {
    SUBJECT_NODE,
    SUBJECT_VHOST,
    SUBJECT_EXCHANGE,
    SUBJECT_QUEUE,
    SUBJECT_CONNECTION,
    SUBJECT_CHANNEL,
    SUBJECTS
};

/* Knows the clients' connections, and tells the snapshots and the sampler of whatever ends. */
struct subjects {
    GHashTable *connections; /* by id */
    struct server_observer server_observer;
    struct catalog_observer catalog_observer;
};

/* For as long as the application is attached. The server has no connections yet. */
void subjects_watch(struct manage *manage);
void subjects_stop_watching(struct manage *manage);

/* Visits all of one subject, a vhost or a connection at a time, apart from those that end first. */
struct walk {
    enum subject subject;
    struct snapshot parents, objects;
};

void walk_start(struct walk *walk, struct manage *manage, enum subject subject);
void walk_free(struct walk *walk);

/* Returns false at the end. Otherwise it has done one step, and *object may be NULL. */
bool walk_step(struct walk *walk, void **object);
