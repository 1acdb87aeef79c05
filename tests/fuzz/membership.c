/* membership.c: the `member` file and its spare, and the invitation that a joining node is sent. */
#include "fuzz.h"

#include "broker/cluster/membership.h"
#include "broker/node/data_dir.h"
#include "lib/base/hash.h"

#include <glib/gstdio.h>
#include <inttypes.h>

/* A piece is a line, and its kind says of what. */
enum {
    NOT_IN_FILE = 1,
    NOT_IN_SPARE = 2,
    SPOILS_CHECKSUM = 4
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
__typeof__(membership_save) __real_membership_save;

static void remove_scratch(const char *scratch)
{
    g_autoptr(GDir) files = g_dir_open(scratch, 0, NULL);
    for (const char *name; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(scratch, name, NULL);
        g_unlink(path);
    }
    assert_false(g_rmdir(scratch));
}

static void make_files(GPtrArray *seeds)
{
    g_autofree char *scratch = g_dir_make_tmp("warren-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(scratch, DATA_DIR_MEMBER_FILE, NULL);
    g_autofree char *text = NULL;
    struct config config = {.data_dir = scratch, .node_name = "warren@a"};
    config.cluster.advertised_host = "a";
    const struct membership membership = {1,        2,    (char *[]){"a:2379", "[::1]:2379", NULL},
                                          "warren", true, NODE_RAM};
    assert_true(__real_membership_save(&config, &membership, &(struct error){0}));
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    remove_scratch(scratch);

    g_auto(GStrv) lines = g_strsplit(strchr(text, '\n') + 1, "\n", 0);
    for (unsigned kind = 0; kind <= SPOILS_CHECKSUM; kind++) {
        struct buffer input = {0};
        for (char **line = lines; *line; line++)
            piece_add(&input, kind, slice_of_string(*line));
        seed_take(seeds, &input);
    }
}

static GString *join_lines(struct slice input, unsigned left_out, bool *is_spoilt)
{
    GString *text = g_string_new("");
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        if (piece.kind & left_out)
            continue;
        *is_spoilt |= piece.kind & SPOILS_CHECKSUM;
        g_string_append_len(text, (const char *)piece.bytes.data, (gssize)piece.bytes.len);
        g_string_append_c(text, '\n');
    }
    return text;
}

static void write_copy(const char *scratch, const char *name, struct slice input, unsigned left_out)
{
    bool is_spoilt = false;
    g_autoptr(GString) text = join_lines(input, left_out, &is_spoilt);
    g_autofree char *path = g_build_filename(scratch, name, NULL);
    g_autofree char *checksum = g_strdup_printf(
        "# checksum %016" PRIx64 "\n", hash_checksum(slice_of_string(text->str)) + is_spoilt);
    if (text->len > 0) {
        g_string_prepend(text, checksum);
        assert_true(g_file_set_contents_full(path, text->str, (gssize)text->len, 0, 0600, NULL));
    }
}

static void run_member(struct slice input)
{
    g_autofree char *scratch = g_dir_make_tmp("warren-XXXXXX", NULL);
    const struct config config = {.data_dir = scratch};
    write_copy(scratch, DATA_DIR_MEMBER_FILE, input, NOT_IN_FILE);
    write_copy(scratch, DATA_DIR_MEMBER_SPARE, input, NOT_IN_SPARE);
    struct membership loaded;
    struct error error = {0};
    assert_true(membership_load(&config, &loaded, &error) || *error.text);
    remove_scratch(scratch);
    if (loaded.endpoints) {
        const struct ledger_options options =
            membership_ledger_options(&config, &loaded, &(struct catalog_options){0});
        g_free(membership_invitation(&options));
    }
    membership_free(&loaded);

    struct membership invited = {0};
    g_autoptr(GString) invitation = join_lines(input, 0, &(bool){false});
    if (membership_read_invitation(&config, slice_of(invitation->str, invitation->len), &invited,
                                   &error))
        assert_true(invited.prefix && invited.endpoints[0]);
    membership_free(&invited);
}

const struct fuzz_target member_target = {"member", make_files, run_member, 300, true};
