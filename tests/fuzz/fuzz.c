/* fuzz.c: the list of targets, and what they and the two drivers share. */
#include "fuzz.h"

#include "../unit/simulation/world.h"
#include "lib/base/log.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

extern const struct fuzz_target frame_target, table_target, session_target, client_target,
    proxy_target, http_target, url_target, json_target, config_target, journal_target,
    segment_target, definitions_target, catalog_target, spare_target, shared_target, ledger_target,
    mesh_target, record_target, replica_target, etcd_target, deputy_target, ticket_target,
    api_target, link_target, member_target, ctl_target, agent_target;

const struct fuzz_target *const fuzz_targets[] = {
    &frame_target,   &table_target,   &session_target, &client_target,
    &proxy_target,   &http_target,    &url_target,     &json_target,
    &config_target,  &journal_target, &segment_target, &definitions_target,
    &catalog_target, &spare_target,   &shared_target,  &ledger_target,
    &mesh_target,    &record_target,  &replica_target, &etcd_target,
    &deputy_target,  &ticket_target,  &api_target,     &link_target,
    &member_target,  &ctl_target,     &agent_target,   NULL};

const struct fuzz_target *fuzz_find_target(const char *name)
{
    const struct fuzz_target *const *target = fuzz_targets;
    while (*target && !g_str_equal((*target)->name, name))
        target++;
    return *target;
}

void fuzz_prepare(void)
{
    g_setenv("CMOCKA_TEST_ABORT", "1", TRUE);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    (void)signal(SIGPIPE, SIG_IGN);
}

static void check_log_line(const struct log_line *line)
{
    g_autoptr(GString) text = g_string_new("");
    log_line_append(text, line);
    WR_ASSERT(!strpbrk(text->str, "\r\n") && g_utf8_validate(text->str, -1, NULL));
}

static void begin(void)
{
    entropy_reset(0);
    databases_forget();
    log_set_sink(check_log_line);
    log_set_level(LOG_LEVEL_DEBUG);
}

GPtrArray *fuzz_make_seeds(const struct fuzz_target *target)
{
    GPtrArray *seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    begin();
    target->make_seeds(seeds);
    return seeds;
}

void fuzz_run(const struct fuzz_target *target, struct slice input)
{
    struct slice exact = unit_prefix(input, input.len);
    begin();
    target->run(exact);
    slice_free(&exact);
}

void seed_add(GPtrArray *seeds, struct slice bytes)
{
    g_ptr_array_add(seeds, g_bytes_new(bytes.data, bytes.len));
}

void seed_take(GPtrArray *seeds, struct buffer *bytes)
{
    seed_add(seeds, buffer_slice(bytes));
    buffer_free(bytes);
}

bool piece_next(struct reader *input, struct piece_of_input *piece)
{
    piece->kind = read_u8(input);
    piece->bytes = read_bytes(input, read_u16(input));
    return !input->failed;
}

void piece_add(struct buffer *input, unsigned kind, struct slice bytes)
{
    WR_ASSERT(bytes.len <= UINT16_MAX);
    buffer_append_u8(input, (uint8_t)kind);
    buffer_append_u16(input, (uint16_t)bytes.len);
    buffer_append(input, bytes);
}

static GArray *split(struct slice input)
{
    GArray *pieces = g_array_new(FALSE, FALSE, sizeof(struct piece_of_input));
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);)
        g_array_append_val(pieces, piece);
    return pieces;
}

static void insert_some(GRand *rand, GArray *pieces, struct slice donor)
{
    g_autoptr(GArray) offered = split(donor);
    if (offered->len == 0)
        return;
    size_t first = unit_rand_below(rand, offered->len);
    g_array_insert_vals(pieces, unit_rand_below(rand, pieces->len + 1),
                        &g_array_index(offered, struct piece_of_input, first),
                        1 + unit_rand_below(rand, MIN(offered->len - first, 6)));
}

size_t pieces_mutate(GRand *rand, uint8_t *bytes, size_t len, size_t most, struct slice donor,
                     byte_mutator *mutate)
{
    static uint8_t changed[UINT16_MAX];
    g_autoptr(GArray) pieces = split(slice_of(bytes, len));
    if (pieces->len == 0)
        g_array_append_val(pieces, (struct piece_of_input){0});
    size_t index = unit_rand_below(rand, pieces->len);
    struct piece_of_input *piece = &g_array_index(pieces, struct piece_of_input, index);
    size_t choice = unit_rand_below(rand, 10);
    if (donor.len > 0 || choice == 0) {
        insert_some(rand, pieces, donor.len > 0 ? donor : slice_of(bytes, len));
    } else if (choice == 1) {
        g_array_remove_index(pieces, index);
    } else if (choice == 2) {
        piece->kind ^= 1 << unit_rand_below(rand, 8);
    } else {
        slice_put(changed, piece->bytes);
        piece->bytes = slice_of(
            changed, mutate(changed, piece->bytes.len, MIN(piece->bytes.len + 512, UINT16_MAX)));
    }

    struct buffer joined = {0};
    for (size_t i = 0; i < pieces->len; i++) {
        piece = &g_array_index(pieces, struct piece_of_input, i);
        piece_add(&joined, piece->kind, piece->bytes);
    }
    buffer_truncate(&joined, MIN(buffer_len(&joined), most));
    len = (size_t)(slice_put(bytes, buffer_slice(&joined)) - bytes);
    buffer_free(&joined);
    return len;
}

char *fuzz_text(struct slice input)
{
    return g_strndup(input.len ? (const char *)input.data : "", input.len);
}

void fuzz_touch(struct slice bytes)
{
    g_free(g_memdup2(bytes.data, bytes.len));
}

int wire_open(int *theirs)
{
    int ends[2];
    int status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    WR_ASSERT(status == 0);
    *theirs = ends[1];
    return ends[0];
}

void wire_send(int fd, struct slice bytes)
{
    ssize_t sent G_GNUC_UNUSED = write(fd, bytes.data, bytes.len);
}

void wire_receive(int fd, struct buffer *out)
{
    for (ssize_t len; (len = read(fd, buffer_reserve(out, 4 * KIB), 4 * KIB)) > 0;)
        buffer_extend(out, (size_t)len);
}

void fuzz_turn(struct loop *loop, unsigned turns)
{
    for (; turns > 0; turns--)
        ev_run(loop->ev, EVRUN_NOWAIT);
}
