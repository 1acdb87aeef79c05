/* The commands that export and import definitions. */
#include "cli/ctl/command.h"
#include "cli/ctl/migrate.h"
#include "cli/ctl/output.h"
#include "lib/base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES GIB

static const char *api_path(const struct ctl *ctl)
{
    return ctl->given[OPTION_VHOST] ? "definitions/{vhost}" : "definitions";
}

static bool write_bytes(void *context, struct slice bytes, struct error *error)
{
    return fwrite(bytes.data, 1, bytes.len, context) == bytes.len ||
           error_from_errno(error, "cannot write the definitions");
}

static bool download(struct ctl *ctl, FILE *file)
{
    return call_transfer(ctl, &(struct call){.path = api_path(ctl)},
                         &(struct http_exchange){.sink = write_bytes, .context = file});
}

static bool fail_to_write(struct ctl *ctl, const char *path)
{
    return ctl_fail(ctl, EX_DATAERR, "Could not write to file %s: %s", path, g_strerror(errno));
}

/* Takes fd, which may be negative. */
static bool download_to(struct ctl *ctl, int fd, const char *path)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return fail_to_write(ctl, path);
    struct stat status;
    bool is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    bool ok = (!is_regular || fchmod(fd, 0600) == 0 || fail_to_write(ctl, path)) &&
              download(ctl, file) &&
              ((fflush(file) == 0 && (!is_regular || fsync(fd) == 0)) || fail_to_write(ctl, path));
    (void)fclose(file);
    return ok;
}

/* The file holds password hashes, so it is private; an earlier one is replaced only by a whole one.
 * A link, a pipe or a device is written through. */
static bool export_definitions(struct ctl *ctl)
{
    const char *path = ctl_argument(ctl, 1);
    if (g_str_equal(path, "-")) {
        output_document(ctl, NULL);
        return download(ctl, stdout);
    }
    output_banner(ctl, "Exporting definitions in JSON to a file at \"{1}\" ...");
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return download_to(ctl, open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), path);

    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    int fd = g_mkstemp(draft);
    bool ok = download_to(ctl, fd, path) && (rename(draft, path) == 0 || fail_to_write(ctl, path));
    if (!ok && fd >= 0)
        unlink(draft);
    return ok;
}

static bool read_all(struct ctl *ctl, const char *path, struct buffer *text)
{
    int fd = path ? open(path, O_RDONLY) : dup(STDIN_FILENO);
    ssize_t len = fd < 0 ? -1 : 1;
    while (len > 0 && buffer_len(text) <= MAX_FILE_BYTES) {
        uint8_t *room = buffer_reserve(text, MIB);
        len = read(fd, room, MIB);
        buffer_commit(text, room + MAX(len, 0));
    }
    const char *problem = len < 0 ? g_strerror(errno) : "it is longer than 1 GiB";
    if (fd >= 0)
        close(fd);
    if (len == 0 && buffer_len(text) > 0)
        return true;
    return ctl_fail(ctl, EX_DATAERR, "Could not read %s: %s", path ? path : "standard input",
                    len == 0 ? "it is empty" : problem);
}

/* The same file is another import if it goes to another vhost. */
static char *import_path(const struct ctl *ctl, struct slice text)
{
    if (!ctl_flag(ctl, OPTION_SKIP_IF_UNCHANGED))
        return g_strdup(api_path(ctl));
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, text.data, (gssize)text.len);
    if (ctl->given[OPTION_VHOST])
        g_checksum_update(sum, (const guchar *)ctl->given[OPTION_VHOST], -1);
    return g_strconcat(api_path(ctl), "?digest=", g_checksum_get_string(sum), NULL);
}

static bool import_definitions(struct ctl *ctl)
{
    const char *path = g_strcmp0(ctl_argument(ctl, 1), "-") == 0 ? NULL : ctl_argument(ctl, 1);
    output_banner(ctl, path ? "Importing definitions in JSON from a file at \"{1}\" ..."
                            : "Importing definitions in JSON from standard input ...");
    struct buffer text = {0};
    bool ok = read_all(ctl, path, &text);
    g_autofree char *target = ok ? import_path(ctl, buffer_slice(&text)) : NULL;
    struct http_exchange exchange = {.body = buffer_slice(&text)};
    ok = ok && call_transfer(ctl, &(struct call){"POST", target, .refusal = {400, EX_DATAERR}},
                             &exchange);
    buffer_free(&text);
    if (ok)
        output_banner(ctl, exchange.status == HTTP_OK
                               ? "Skipped the definitions, which are unchanged."
                               : "Successfully imported the definitions.");
    return ok;
}

static const struct command commands[] = {
    {
        "export_definitions",
        "<file>",
        "Write all definitions, or with -p one vhost's, to a private file; - is standard output",
        .options = WITH(VHOST) | WITH(FORMAT),
        .run = export_definitions,
    },
    {
        "import_definitions",
        "[<file>]",
        "Add all the definitions in a file or on standard input, or none; with -p, to that vhost",
        .options = WITH(VHOST) | WITH(FORMAT) | WITH(SKIP_IF_UNCHANGED),
        .run = import_definitions,
    },
    {
        "migrate",
        "<management_url> <amqp_url>",
        "Copy another broker's definitions and move its messages here; --dry-run only reports",
        .options = WITH(FOLLOW),
        .banner = "Migrating to node {node} ...",
        .rehearses = true,
        .run = migrate_run,
    },
    {0},
};

const struct command_group definition_commands = {"Definitions", TOOL_CTL, commands};
