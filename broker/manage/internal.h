/* internal.h: the state that the files of the management API share. */
#pragma once

#include "broker/manage/manage.h"
#include "broker/manage/sampler.h"

struct manage {
    struct manage_host host;
    struct manage_app app; /* zeroed while the application is stopped */

    struct http_server *control, *api, *prometheus;
    struct tls_reloader *tls;

    LIST_HEAD(, call) calls;
    unsigned stream_count; /* calls whose answers are being produced */
    size_t list_bytes;     /* held by listings that are being gathered or sorted */
    unsigned held_logins;  /* calls that wait out the login throttle */
    struct snapshot_list snapshots;
    struct subjects subjects;
    struct sampler *sampler;
    uint8_t ticket_key[DERIVED_KEY_BYTES];
    struct {
        json_t *report; /* NULL until warren-lbagent has made one */
        uint64_t heard_ms;
    } agent;
};
