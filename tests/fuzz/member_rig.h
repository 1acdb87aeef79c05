/* member_rig.h: a whole member of a cluster, with its API, on a fake disk and a fake etcd. */
#pragma once

#include "broker/cluster/mesh.h"
#include "broker/manage/manage.h"
#include "fake_etcd.h"

#define MEMBER_NAME "warren@a"
#define PEER_NAME "warren@b"

struct member_rig {
    struct fake_etcd etcd; /* set its forgeries and transcript before member_start() */
    struct rig *rig;
    struct manual_worker worker;
    struct timetable *timetable;
    struct queue_host queue_host;
    struct machine machine;
    struct alarms alarms;
    struct life life;
    struct manage_host host;
    struct manage_app app; /* zeroed unless the node was admitted, as is the next */
    struct manage *manage;
    struct buffer fds; /* our ends of its connections */
};

/* False if it was not admitted. Stop it either way. */
bool member_start(struct member_rig *member);
void member_stop(struct member_rig *member);

/* Runs until little can be left to do. */
void member_work(struct member_rig *member);

/* Adds a policy, two queues, a binding and a consumer. */
void member_furnish(struct member_rig *member);

/* Adds a client that consumes from "q" on channel 1, and returns its end of the connection. */
int member_consume(struct member_rig *member);

/* Adds another member, and returns that one's end of their link. */
int member_link(struct member_rig *member);

struct api_request {
    const char *method, *path;
    const char *body;    /* with ' for "; may be NULL */
    const char *headers; /* whole lines. Without any, it comes through the control socket */
};

/* Returns as much of the answer as comes at once, for the caller to free. */
char *member_request(struct member_rig *member, struct api_request request);
/* Likewise, with this body in place of the request's. */
char *member_send(struct member_rig *member, struct api_request request, struct slice body);
/* Fails unless it succeeds. */
void member_demand(struct member_rig *member, struct api_request request);
unsigned answer_status(const char *answer);
const char *answer_body(const char *answer);

/* peers.c: opens a connection to the port between nodes, from behind its TLS. */
int mesh_call_on(struct mesh *mesh);
void wire_send_frame(int fd, uint8_t type, struct slice payload);

/* session.c: logs in, and opens channels 1 to 3. */
void sample_login(struct buffer *out);
struct amqp_method sample_of(enum amqp_method_id id);
