/* login.h: who a client is: the one check of credentials, and the SASL mechanisms around it. */
#pragma once

#include "broker/session/connection.h"

struct login {
    struct slice user, password, mechanism;
    bool is_certified; /* a certificate vouches for the user, so there is no password */
    const union address *peer;
    bool is_loopback;
    const struct connection *connection; /* NULL for HTTP */
};

struct login_result {
    const struct user *user; /* borrowed; NULL if refused */
    uint64_t wait_ms;        /* to let pass before answering, whatever the result */
};

struct login_result login_check(struct server *server, const struct login *login);

/* The names for connection.start, with spaces between. Release them with g_free(). */
char *login_mechanisms(const struct config *config, bool over_tls);

/* Sets the connection's mechanism, and its user unless it is refused. Returns the wait. */
uint64_t login_attempt(struct connection *connection, const struct amqp_method *start_ok);
