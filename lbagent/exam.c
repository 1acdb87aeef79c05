#include "lbagent/exam.h"

#include "lib/amqp/frame.h"
#include "lib/amqp/method.h"
#include "lib/json/member.h"
#include "lib/net/address.h"

#include <errno.h>
#include <jansson.h>
#include <unistd.h>

enum {
    REQUEST_TIMEOUT_US = 2 * G_USEC_PER_SEC,
    REPORT_TIMEOUT_US = G_USEC_PER_SEC / 5,
    GREETING_TIMEOUT_S = 1,
};

bool vitals_say_running(const struct vitals *vitals)
{
    return g_str_equal(vitals->state, "running");
}

/* Returns a reference, or NULL. `status` is set either way. */
static json_t *ask(struct http *node, const char *method, const char *path, long *status,
                   struct error *error)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    struct http_exchange exchange = {.method = method,
                                     .path = path,
                                     .deadline_us = g_get_monotonic_time() + REQUEST_TIMEOUT_US,
                                     .answer = answer};
    bool is_answered = http_exchange(node, &exchange, error);
    *status = exchange.status;
    if (!is_answered)
        return NULL;
    json_t *body = *status == HTTP_OK ? json_loadb(answer->str, answer->len, 0, NULL) : NULL;
    if (!body)
        error_set(error, "/api/%s answers %ld: %s", path, *status, answer->str);
    return body;
}

static void read_vitals(const json_t *answer, struct vitals *vitals)
{
#define NUMBER(name) .name = member_number(answer, #name)
#define TEXT(name) g_strlcpy(vitals->name, member_text(answer, #name), sizeof(vitals->name))
    *vitals = (struct vitals){
        .drained = member_flag(answer, "drained"),
        .store_failed = member_flag(answer, "store_failed"),
        .is_listening = json_array_size(json_object_get(answer, "listeners")) > 0,
        NUMBER(uptime_ms),
        NUMBER(busy_ms),
        NUMBER(current_write),
        NUMBER(connections),
        NUMBER(connection_limit),
        NUMBER(mem_used),
        NUMBER(mem_limit),
        NUMBER(disk_free),
        NUMBER(disk_free_limit),
    };
    TEXT(state);
    TEXT(waiting_for);
    TEXT(paused);
    TEXT(unready);
    TEXT(alarm);
}

static bool send_all(int fd, struct slice bytes)
{
    return send(fd, bytes.data, bytes.len, MSG_NOSIGNAL) == (ssize_t)bytes.len;
}

static bool hear_connection_start(int fd, bool wants_proxy_header, struct error *error)
{
    uint8_t start[AMQP_FRAME_PREFIX_BYTES + sizeof(uint32_t)];
    if ((wants_proxy_header && !send_all(fd, SLICE("PROXY UNKNOWN\r\n"))) ||
        !send_all(fd, AMQP_PROTOCOL_HEADER))
        return error_from_errno(error, "cannot write");
    ssize_t count = recv(fd, start, sizeof(start), MSG_WAITALL);
    return (count == sizeof(start) &&
            load_u32(start + AMQP_FRAME_PREFIX_BYTES) == AMQP_CONNECTION_START) ||
           error_set(error, "no connection.start came");
}

/* A TLS listener may demand a certificate, so it only has to take the connection. */
static bool greet(const json_t *listener, struct error *error)
{
    union address address;
    if (!address_parse(member_text(listener, "address"), &address, error))
        return false;
    const struct timeval timeout = {.tv_sec = GREETING_TIMEOUT_S};
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_from_errno(error, "cannot make a socket");
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
    bool works = connect(fd, &address.any, address_size(&address)) == 0 ||
                 error_set(error, "%s", g_strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    if (works && !member_flag(listener, "tls"))
        works = hear_connection_start(fd, member_flag(listener, "proxy_header"), error);
    close(fd);
    return works || error_wrap(error, "the listener on %s", address_format(&address).text);
}

static bool ping(struct http *node, struct exam *exam)
{
    long status;
    json_auto_t *answer = ask(node, "POST", "node/ping", &status, &exam->error);
    exam->round_trip_us = member_number(answer, "round_trip_us");
    return answer || status == HTTP_CONFLICT; /* without a vhost, there is none to make it in */
}

void exam_run(struct http *node, struct exam *exam)
{
    *exam = (struct exam){.outcome = EXAM_UNANSWERED};
    long status;
    json_auto_t *answer = ask(node, "GET", "node/vitals", &status, &exam->error);
    if (!answer) {
        if (exam->error.os_code == ENOENT || exam->error.os_code == ECONNREFUSED)
            exam->outcome = EXAM_ABSENT;
        return;
    }
    read_vitals(answer, &exam->vitals);
    if (exam->vitals.is_listening && !ping(node, exam))
        return;

    exam->outcome = EXAM_ANSWERED;
    const json_t *listeners = json_object_get(answer, "listeners");
    for (size_t i = 0; i < json_array_size(listeners) && !exam->has_bad_listener; i++)
        exam->has_bad_listener = !greet(json_array_get(listeners, i), &exam->error);
}

void exam_tell(struct http *node, const char *report)
{
    g_autoptr(GString) answer = g_string_new(NULL);
    struct error ignored;
    http_exchange(node,
                  &(struct http_exchange){.method = "PUT",
                                          .path = "node/agent",
                                          .body = slice_of_string(report),
                                          .deadline_us = g_get_monotonic_time() + REPORT_TIMEOUT_US,
                                          .answer = answer},
                  &ignored);
}
