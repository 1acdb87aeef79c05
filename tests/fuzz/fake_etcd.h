/* fake_etcd.h: answers lib/etcd's calls from memory. It serves one writer, so it takes every
 * condition to hold. */
#pragma once

#include "fuzz.h"

#include <jansson.h>

struct fake_etcd {
    json_t *keys;   /* from each key to its pair, both as the gateway writes them */
    json_t *events; /* of every change, in order */
    uint64_t revision;

    /* Each piece is sent in place of a reply, for as long as there are any. */
    struct reader forgeries;
    struct buffer *transcript; /* unless NULL, it gets each reply as such a piece */
};

void fake_etcd_init(struct fake_etcd *etcd);
void fake_etcd_free(struct fake_etcd *etcd);

/* As another client would. */
void fake_etcd_put(struct fake_etcd *etcd, struct slice key, struct slice value);

/* Answers the calls that wait. False if there were none. */
bool fake_etcd_serve(struct fake_etcd *etcd);
