#include "broker/session/login.h"

#include "lib/amqp/table.h"

struct credentials {
    struct slice user, password;
    char *certified_name; /* owns `user`, if a certificate vouches for it */
};

static const char MALFORMED[] = "the response is malformed";

/* Each reader returns what is wrong, or NULL. */

/* An identity to act as, which must be empty, then the user and the password, with NULs between. */
static const char *read_plain(struct slice response, struct credentials *credentials)
{
    if (!slice_starts_with(response, SLICE("\0")))
        return MALFORMED;
    struct slice rest = slice_from(response, 1);
    const uint8_t *separator = memchr(rest.data, '\0', rest.len);
    if (!separator)
        return MALFORMED;
    credentials->user = slice_of(rest.data, (size_t)(separator - rest.data));
    credentials->password = slice_from(rest, credentials->user.len + 1);
    return NULL;
}

static const char *read_amqplain(struct slice response, struct credentials *credentials)
{
    credentials->user = amqp_table_get_string(response, "LOGIN");
    credentials->password = amqp_table_get_string(response, "PASSWORD");
    return credentials->user.data && credentials->password.data ? NULL : MALFORMED;
}

/* The response is ignored, as by RabbitMQ: libraries put all sorts of things there. */
static const char *read_external(const struct connection *connection,
                                 struct credentials *credentials)
{
    const struct amqps_config *tls = &connection_config(connection)->tls;
    const X509 *certificate = stream_peer_certificate(connection->stream);
    if (!certificate)
        return "the client has shown no verified certificate; see ssl_options.verify";
    credentials->certified_name =
        certificate_name(certificate, tls->login_name, (unsigned)tls->san_index);
    if (!credentials->certified_name)
        return "its certificate lacks the name that ssl_cert_login_from asks for";
    credentials->user = slice_of_string(credentials->certified_name);
    return NULL;
}

static const char *read_credentials(const struct connection *connection,
                                    const struct amqp_method *start_ok,
                                    struct credentials *credentials)
{
    const char *const *enabled =
        (const char *const *)connection_config(connection)->tls.mechanism_names;
    if (!slice_find_among(start_ok->mechanism, enabled, &(unsigned){0}))
        return "the mechanism is not in auth_mechanisms";
    if (slice_equal(start_ok->mechanism, SLICE("PLAIN")))
        return read_plain(start_ok->secret, credentials);
    if (slice_equal(start_ok->mechanism, SLICE("AMQPLAIN")))
        return read_amqplain(start_ok->secret, credentials);
    return read_external(connection, credentials);
}

static struct login_result conclude(struct server *server, const struct login *login,
                                    const struct user *user, const char *fault)
{
    if (fault && login->connection)
        log_about(LOG_TOPIC_CONNECTION, LOG_LEVEL_ERROR,
                  "connection %s: %.*s login refused for user '%.*s': %s", login->connection->name,
                  SLICE_ARG(login->mechanism), SLICE_ARG(login->user), fault);
    else if (fault)
        log_warning("HTTP access denied from %s for user '%.*s': %s",
                    address_format(login->peer).text, SLICE_ARG(login->user), fault);
    if (login->connection)
        ++*(fault ? &server->counts.logins_refused : &server->counts.logins_accepted);
    const struct login_report report = {login->user, login->mechanism, login->peer,
                                        login->connection, fault};
    SERVER_TELL(server, login, &report);
    return (struct login_result){.user = fault ? NULL : user,
                                 .wait_ms =
                                     throttle_note(&server->throttle, login->peer, login->user,
                                                   !fault, loop_now_ms(server->options.loop))};
}

struct login_result login_check(struct server *server, const struct login *login)
{
    const struct catalog *catalog = server->options.catalog;
    const struct user *user = login->is_certified
                                  ? catalog_find_user(catalog, login->user)
                                  : catalog_authenticate(catalog, login->user, login->password);
    const char *fault = NULL;
    if (!user)
        fault = login->is_certified ? "there is no such user" : "invalid credentials";
    else if (!login->is_loopback &&
             g_hash_table_contains(server->options.config->loopback_users, user->name.data))
        fault = "this user can only connect via localhost";
    return conclude(server, login, user, fault);
}

uint64_t login_attempt(struct connection *connection, const struct amqp_method *start_ok)
{
    struct server *server = connection->server;
    struct credentials credentials = {0};
    const char *fault = read_credentials(connection, start_ok, &credentials);
    const struct login login = {.user = credentials.user,
                                .password = credentials.password,
                                .mechanism = start_ok->mechanism,
                                .is_certified = credentials.certified_name,
                                .peer = stream_peer(connection->stream),
                                .is_loopback = stream_is_loopback(connection->stream),
                                .connection = connection};
    struct login_result result =
        fault ? conclude(server, &login, NULL, fault) : login_check(server, &login);
    connection->mechanism = slice_copy(start_ok->mechanism);
    if (result.user) {
        connection->user = slice_copy(result.user->name);
        connection->account = catalog_find_user(server->options.catalog, connection->user);
    }
    g_free(credentials.certified_name);
    return result.wait_ms;
}

char *login_mechanisms(const struct config *config, bool over_tls)
{
    GString *names = g_string_new("");
    for (char **name = config->tls.mechanism_names; *name; name++) {
        if (over_tls || !g_str_equal(*name, "EXTERNAL"))
            g_string_append_printf(names, "%s%s", names->len ? " " : "", *name);
    }
    return g_string_free(names, FALSE);
}
