/* requests.h: questions to one member or to all. Runs on the loop.
 *
 * An answer comes in parts, each made only once the asker has taken the one before, so one of any
 * size holds neither memory nor the link. A node may ask itself. Callbacks come only from the loop,
 * never from inside one of these calls. */
#pragma once

#include "broker/cluster/mesh.h"

#define REQUEST_EVERYONE 0 /* this node, and every member that is linked */

/* The numbers are part of the protocol. */
enum request_topic {
    REQUEST_MANAGE = 1,
    REQUEST_ECHO = 2, /* nobody serves it: the refusal is the echo */
};

struct requests;

struct requests *requests_new(struct loop *loop, struct mesh *mesh, uint64_t self);

/* Cancels what is being answered. Every survey must have ended or been cancelled. */
void requests_free(struct requests *requests);

/* Answering */

struct request;

struct request_service {
    /* Borrows the question. `request` lasts until its last part has been sent or it has been
     * cancelled. */
    void (*on_request)(void *context, struct request *request, uint64_t asker,
                       struct slice question);
    /* These get what request_keep() was given. The first asks for the next part. */
    void (*on_more)(void *kept, struct request *request);
    void (*on_cancel)(void *kept);
};

/* With NULL, it cancels the topic's requests, and later ones fail. */
void requests_serve(struct requests *requests, enum request_topic topic,
                    const struct request_service *service, void *context);

void request_keep(struct request *request, void *kept);

/* Call one of these once for on_request() and once for each on_more(), at once or later. Messages
 * wait behind a part, so keep it to a few hundred KiB. */
void request_send(struct request *request, struct slice part, bool is_last);
void request_fail(struct request *request);

/* Asking */

struct survey;

struct survey_handler {
    /* Borrows the part. May be NULL. */
    void (*on_part)(void *context, uint64_t member, struct slice part, bool is_last);
    /* Every member has sent its last part, failed, been too slow or had no link. The survey is gone
     * afterwards. */
    void (*on_done)(void *context);
};

/* The timeout is for each part. */
struct survey *requests_ask(struct requests *requests, uint64_t member, enum request_topic topic,
                            struct slice question, unsigned timeout_ms,
                            const struct survey_handler *handler, void *context);

/* No callback follows. A handler may call it, except on_done(). */
void survey_cancel(struct survey *survey);
