#include "cli/ctl/call.h"

#include "cli/ctl/command.h"
#include "cli/ctl/output.h"
#include "cli/ctl/template.h"
#include "lib/json/json.h"
#include "lib/json/splitter.h"

#include <errno.h>

#define MAX_ROW_BYTES (64 * MIB)

bool call_broke(struct ctl *ctl, const struct error *error)
{
    if (error->os_code == ETIMEDOUT)
        return ctl_time_out(ctl);
    return ctl_fail(ctl, EX_UNAVAILABLE, "unable to perform an operation on node '%s': %s",
                    ctl->node, error->text);
}

static bool is_absent(struct ctl *ctl, const char *template)
{
    g_autofree char *path = template_path(ctl, template);
    g_autoptr(GString) answer = g_string_new(NULL);
    struct http_exchange exchange = {
        .method = "GET", .path = path, .deadline_us = ctl->deadline_us, .answer = answer};
    struct error ignored;
    return path && http_exchange(ctl->http, &exchange, &ignored) &&
           exchange.status == HTTP_NOT_FOUND;
}

/* The API does not say which part of a path is absent, so this asks. False if none is. */
static bool blame_user_or_vhost(struct ctl *ctl, const struct call *call)
{
    const struct command *command = ctl->command;
    bool has_user_option = options_include(command->options, OPTION_USER);
    ctl->item = has_user_option ? ctl_option(ctl, OPTION_USER) : ctl_argument(ctl, 1);
    if (command->no_user && is_absent(ctl, "users/{item}"))
        return !ctl_fail(ctl, command->no_user, "User \"%s\" does not exist", ctl->item);
    if (command->no_vhost != ANY_VHOST && strstr(call->path, "{vhost}") &&
        is_absent(ctl, "vhosts/{vhost}"))
        return !ctl_fail(ctl, command->no_vhost ? command->no_vhost : EX_DATAERR,
                         "Virtual host '%s' does not exist", ctl_option(ctl, OPTION_VHOST));
    return false;
}

static bool pass_reason_on(struct ctl *ctl, const struct http_exchange *exchange, int exit_status)
{
    json_auto_t *answer = json_loadb(exchange->answer->str, exchange->answer->len, 0, NULL);
    g_autoptr(GString) reason = g_string_new(member_text(answer, "reason"));
    if (reason->len == 0 || g_str_equal(reason->str, "Not Found"))
        return ctl_fail(ctl, EX_UNAVAILABLE, "node '%s' answered %s /api/%s with HTTP status %ld",
                        ctl->node, exchange->method, exchange->path, exchange->status);
    g_string_replace(reason, "Validation failed\n\n", "Validation failed: ", 1);
    return ctl_fail(ctl, exit_status, "%s", g_strchomp(reason->str));
}

static bool judge(struct ctl *ctl, const struct call *call, const struct http_exchange *exchange)
{
    ctl->was_turned_away = exchange->status == HTTP_UNAUTHORIZED;
    if (exchange->status / 100 == 2)
        return true;
    if ((exchange->status == HTTP_BAD_REQUEST || exchange->status == HTTP_NOT_FOUND) &&
        blame_user_or_vhost(ctl, call))
        return false;
    if (exchange->status != call->refusal.http_status)
        return pass_reason_on(ctl, exchange, EX_UNAVAILABLE);
    if (call->refusal.exit_status == EX_OK)
        return true;
    if (!call->refusal.text)
        return pass_reason_on(ctl, exchange, call->refusal.exit_status);
    g_autofree char *text = template_text(ctl, call->refusal.text);
    return ctl_fail(ctl, call->refusal.exit_status, "%s", text);
}

static bool exchange_and_judge(struct ctl *ctl, const struct call *call,
                               struct http_exchange *exchange)
{
    g_autofree char *path = template_path(ctl, call->path);
    if (!path)
        return false;
    g_autoptr(GString) header = g_string_new(NULL);
    if (call->header) {
        g_autofree char *text = template_text(ctl, call->header);
        output_escape(header, slice_of_string(text));
        exchange->header = header->str;
    }
    exchange->method = call->method ? call->method : "GET";
    exchange->path = path;
    exchange->deadline_us = ctl->deadline_us;
    struct error error;
    return http_exchange(ctl->http, exchange, &error) ? judge(ctl, call, exchange)
                                                      : call_broke(ctl, &error);
}

bool call_transfer(struct ctl *ctl, const struct call *call, struct http_exchange *exchange)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    exchange->answer = answer;
    return exchange_and_judge(ctl, call, exchange);
}

json_t *call_ask(struct ctl *ctl, const struct call *call)
{
    g_autofree char *body = NULL;
    if (call->body && !(body = template_body(ctl, call->body)))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    struct http_exchange exchange = {.body = slice_of(body, body ? strlen(body) : 0),
                                     .answer = text};
    if (!exchange_and_judge(ctl, call, &exchange))
        return NULL;
    json_t *answer = json_parse(slice_of(text->str, text->len), SIZE_MAX, &(struct error){0});
    if (!answer && (text->len == 0 || exchange.status / 100 != 2))
        return json_null();
    if (!answer)
        ctl_fail(ctl, EX_UNAVAILABLE, "the answer of node '%s' is not JSON", ctl->node);
    return answer;
}

bool call_make(struct ctl *ctl, const struct call *call)
{
    json_auto_t *answer = call_ask(ctl, call);
    return answer;
}

json_t *call_get(struct ctl *ctl, const char *path)
{
    return call_ask(ctl, &(struct call){.path = path});
}

struct rows {
    row_visitor *visit;
    void *context;
    struct splitter splitter;
    bool has_begun, is_whole;
};

static bool take_rows(void *context, struct slice bytes, struct error *error)
{
    struct rows *rows = context;
    if (!rows->has_begun && !slice_starts_with(bytes, SLICE("[")))
        return error_set(error, "its answer is not a JSON array");
    rows->has_begun = true;
    struct splitter *splitter = &rows->splitter;
    buffer_append(&splitter->input, bytes);
    struct slice text;
    enum piece piece;
    while ((piece = splitter_next(splitter, &text)) == PIECE_ELEMENT) {
        json_auto_t *row = json_parse(text, SIZE_MAX, error);
        if (!row)
            return error_wrap(error, "a row of its answer is not JSON");
        rows->visit(rows->context, row);
    }
    rows->is_whole |= piece == PIECE_MESSAGE;
    return buffer_len(&splitter->element) + buffer_len(&splitter->message) <= MAX_ROW_BYTES ||
           error_set(error, "a row of its answer is longer than 64 MiB");
}

bool call_each(struct ctl *ctl, const char *path, row_visitor *visit, void *context)
{
    struct rows rows = {.visit = visit, .context = context};
    bool has_arrived = call_transfer(ctl, &(struct call){.path = path},
                                     &(struct http_exchange){.sink = take_rows, .context = &rows});
    splitter_free(&rows.splitter);
    return has_arrived &&
           (rows.is_whole ||
            ctl_fail(ctl, EX_UNAVAILABLE, "the answer of node '%s' breaks off", ctl->node));
}

static void keep_name(void *context, json_t *row)
{
    g_ptr_array_add(context, g_strdup(member_text(row, "name")));
}

GPtrArray *call_names(struct ctl *ctl, const char *path)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *narrowed = g_strconcat(path, "?columns=name", NULL);
    if (!call_each(ctl, narrowed, keep_name, names))
        return NULL;
    return g_steal_pointer(&names);
}

bool call_for_each_name(struct ctl *ctl, const char *path, const struct call *call)
{
    g_autoptr(GPtrArray) names = call_names(ctl, path);
    bool ok = names;
    for (unsigned i = 0; ok && i < names->len; i++) {
        ctl->item = g_ptr_array_index(names, i);
        ok = call_make(ctl, call);
    }
    return ok;
}
