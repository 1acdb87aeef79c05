/* migrate_source.c: reaches the broker that is being left. No text quotes its URLs as given. */
#include "cli/ctl/migrate.h"
#include "cli/ctl/password.h"
#include "lib/client/url.h"

#define PASSWORD_VARIABLE "WARRENCTL_SOURCE_PASSWORD"

static GUri *parse(const char *text, const char *scheme)
{
    GUri *uri = g_uri_parse(text, G_URI_FLAGS_HAS_PASSWORD | G_URI_FLAGS_ENCODED, NULL);
    if (uri && !(g_str_has_prefix(g_uri_get_scheme(uri), scheme) && g_uri_get_host(uri) &&
                 *g_uri_get_host(uri)))
        g_clear_pointer(&uri, g_uri_unref);
    return uri;
}

/* What a URL lacks is taken from the other. */
static char *either(const char *own, const char *other, const char *fallback)
{
    return own || other ? g_uri_unescape_string(own ? own : other, NULL) : g_strdup(fallback);
}

static char *ask_password(struct ctl *ctl)
{
    const char *variable = g_getenv(PASSWORD_VARIABLE);
    return variable ? g_strdup(variable) : password_get(ctl, ctl->arguments->len + 1, EX_DATAERR);
}

static void set_amqp_login(struct source *source, GUri *management, const char *asked_password)
{
    GUri *amqp = source->amqp;
    g_autofree char *user = either(g_uri_get_user(amqp), g_uri_get_user(management), "guest");
    g_autofree char *password =
        either(g_uri_get_password(amqp), g_uri_get_password(management), asked_password);
    g_autofree char *escaped_user = g_uri_escape_string(user ? user : "", NULL, false);
    g_autofree char *escaped_password = g_uri_escape_string(password ? password : "", NULL, false);
    source->userinfo = g_strconcat(escaped_user, ":", escaped_password, NULL);
}

bool source_open(struct ctl *ctl, struct source *source)
{
    g_autoptr(GUri) management = parse(ctl_argument(ctl, 1), "http");
    GUri *amqp = source->amqp = parse(ctl_argument(ctl, 2), "amqp");
    if (!management || !amqp)
        return ctl_fail(ctl, EX_USAGE,
                        "the URLs must be like http://user@host:15672 and amqp://host:5672");
    struct client_url url;
    struct error error;
    if (!client_url_parse(ctl_argument(ctl, 2), &url, &error))
        return ctl_fail(ctl, EX_USAGE, "%s", error.text);

    g_autofree char *asked = NULL;
    if (!g_uri_get_password(management) && !g_uri_get_password(amqp) &&
        !(asked = ask_password(ctl)))
        return false;
    set_amqp_login(source, management, asked);
    g_autofree char *user = either(g_uri_get_user(management), g_uri_get_user(amqp), "guest");
    g_autofree char *password =
        either(g_uri_get_password(management), g_uri_get_password(amqp), asked);
    source->name = g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(management), NULL,
                              g_uri_get_host(management), g_uri_get_port(management),
                              g_uri_get_path(management), NULL, NULL);
    source->http = http_open_remote(&(struct http_remote){.url = source->name,
                                                          .username = user,
                                                          .password = password,
                                                          .ca_file = ctl->given[OPTION_CA_FILE]});
    return true;
}

void source_close(struct source *source)
{
    g_clear_pointer(&source->http, http_close);
    g_clear_pointer(&source->amqp, g_uri_unref);
    g_free(source->name);
    g_free(source->userinfo);
}

json_t *source_get(struct ctl *ctl, const struct source *source, const char *path)
{
    struct ctl there = *ctl;
    there.http = source->http;
    there.node = source->name;
    there.failure = NULL;
    json_t *answer = call_ask(
        &there, &(struct call){.path = path,
                               .refusal = {401, EX_UNAVAILABLE,
                                           "{node} refused the login: the user needs the right "
                                           "password and the administrator tag"}});
    if (!answer)
        ctl_fail(ctl, there.exit_status, "%s", there.failure);
    g_free(there.failure);
    return answer;
}

char *source_uri(const struct source *source, const char *vhost)
{
    g_autofree char *escaped = g_uri_escape_string(vhost, NULL, false);
    g_autofree char *path = g_strconcat("/", escaped, NULL);
    return g_uri_join(G_URI_FLAGS_ENCODED, g_uri_get_scheme(source->amqp), source->userinfo,
                      g_uri_get_host(source->amqp), g_uri_get_port(source->amqp), path,
                      g_uri_get_query(source->amqp), NULL);
}
