/* tools.c: warrenctl's command line, and what it and warren-lbagent make of a node's answers. */
#include "member_rig.h"

#include "cli/ctl/command.h"
#include "cli/ctl/command_line.h"
#include "cli/ctl/output.h"
#include "cli/ctl/reach.h"
#include "lbagent/health.h"

#include <errno.h>

/* Each piece is an answer, whose kind is its status less 200. Seeds get theirs from a real node. */
static struct reader answers;
static struct {
    struct member_rig *member;
    struct buffer transcript;
} recording;

static char *ask_real_node(const struct http_exchange *exchange)
{
    char *answer = member_request(recording.member,
                                  (struct api_request){exchange->method, .path = exchange->path});
    assert_int_not_equal(answer_status(answer), 0);
    return answer;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming) */
__typeof__(http_exchange) __wrap_http_exchange;

bool __wrap_http_exchange(struct http *http G_GNUC_UNUSED, struct http_exchange *exchange,
                          struct error *error)
{
    g_autofree char *real = recording.member ? ask_real_node(exchange) : NULL;
    struct piece_of_input piece;
    if (real) {
        piece =
            (struct piece_of_input){answer_status(real) - 200, slice_of_string(answer_body(real))};
        piece_add(&recording.transcript, piece.kind, piece.bytes);
    } else if (!piece_next(&answers, &piece)) {
        errno = ECONNREFUSED;
        return error_from_errno(error, "cannot connect");
    }
    exchange->status = 200 + piece.kind;
    if (exchange->sink && exchange->status / 100 == 2)
        return piece.bytes.len == 0 || exchange->sink(exchange->context, piece.bytes, error);
    g_string_append_len(exchange->answer, (const char *)piece.bytes.data, (gssize)piece.bytes.len);
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static void start_recording(struct member_rig *member)
{
    assert_true(member_start(member));
    member_furnish(member);
    recording.member = member;
}

/* The others write files, wait, or make connections of their own. */
static bool only_reads(const struct command *command)
{
    static const char *const names[] = {"status", "environment",      "report",       "listeners",
                                        "alarms", "memory_breakdown", "check_alarms", NULL};
    return g_str_has_prefix(command->name, "list_") || g_str_has_suffix(command->name, "_status") ||
           g_strv_contains(names, command->name);
}

/* Whatever a node says, nothing but text reaches the terminal. */
static void check_is_text(const char *text, size_t len)
{
    assert_true(g_utf8_validate_len(text, len, NULL));
    for (; *text; text = g_utf8_next_char(text))
        assert_true(!g_unichar_iscntrl(g_utf8_get_char(text)) || strchr("\t\r\n", *text));
}

static void run_warrenctl(struct slice command_line)
{
    g_autofree char *line = fuzz_text(command_line);
    g_auto(GStrv) words = g_strsplit(line, " ", 0);
    g_autofree char *printed = NULL;
    size_t len = 0;
    FILE *real[] = {stdout, stderr};
    stdout = stderr = open_memstream(&printed, &len);
    struct ctl ctl = {.program = "warrenctl",
                      .tools = TOOL_ALL,
                      .arguments = g_ptr_array_new(),
                      .node = g_strdup(MEMBER_NAME),
                      .http = http_open_local(""),
                      .result = json_pack("{ss}", "result", "ok")};
    if (command_line_parse(&ctl, words) && only_reads(ctl.command) && reach_status(&ctl))
        command_run(&ctl);
    output_finish(&ctl);
    ctl_finish(&ctl);
    (void)fclose(stdout);
    stdout = real[0];
    stderr = real[1];
    check_is_text(printed, len);
}

static void make_commands(GPtrArray *seeds)
{
    static const char *const lines[] = {
        "status --unit=mb",
        "report",
        "environment",
        "listeners --formatter csv",
        "memory_breakdown",
        "check_alarms -q",
        "cluster_status",
        "quorum_status -p / r",
        "-t 5 list_queues name arguments pid effective_policy_definition slave_pids",
        "list_connections --formatter=json pid protocol client_properties",
        "list_channels --no-table-headers -- connection number",
        "list_consumers --formatter pretty_table",
        "list_policies --formatter csv",
        "list_user_permissions nobody",
    };
    struct member_rig member = {0};
    start_recording(&member);
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        piece_add(&recording.transcript, 0, slice_of_string(lines[i]));
        run_warrenctl(slice_of_string(lines[i]));
        seed_take(seeds, &recording.transcript);
    }
    member_stop(g_steal_pointer(&recording.member));
}

/* The first piece is the command line. */
static void run_ctl(struct slice input)
{
    struct piece_of_input command_line;
    answers = reader_of(input);
    if (piece_next(&answers, &command_line))
        run_warrenctl(command_line.bytes);
}

const struct fuzz_target ctl_target = {"ctl", make_commands, run_ctl, 300, true};

static void run_agent(struct slice input)
{
    enum {
        EXAMS = 4
    };
    struct health health;
    health_init(&health, &(struct health_options){1000, 2, {.capacity_percent = 100}});
    answers = reader_of(input);
    for (int i = 0; i < EXAMS; i++) {
        struct exam exam;
        health_tick(&health);
        exam_run(NULL, &exam);
        health_take_exam(&health, &exam);
        assert_in_range(health_percent(&health), 0, 100);
        assert_true(g_str_is_ascii(health.reason) && !strpbrk(health.reason, "\r\n"));
        free(health_report(&health));
    }
}

static void make_exams(GPtrArray *seeds)
{
    struct member_rig member = {0};
    struct error error;
    start_recording(&member);
    assert_true(server_listen(member.app.server, &error));
    run_agent(SLICE(""));
    seed_take(seeds, &recording.transcript);
    member_stop(g_steal_pointer(&recording.member));
}

const struct fuzz_target agent_target = {"agent", make_exams, run_agent, 500, true};
