/* loader_files.c: the import of definitions at a node's start. */
#include "broker/manage/loader.h"

#include "broker/node/definitions_files.h"
#include "lib/base/log.h"

struct outcome {
    struct ev_loop *ev;
    bool is_known, succeeded;
    struct error *error;
};

static void on_loaded(void *context, const struct error *error)
{
    struct outcome *outcome = context;
    outcome->is_known = true;
    outcome->succeeded = !error;
    if (error)
        *outcome->error = *error;
    ev_break(outcome->ev, EVBREAK_ONE); /* it may be about to poll */
}

static bool load_file(struct loop *loop, struct catalog *catalog, const char *path,
                      const char *digest, struct error *error)
{
    json_auto_t *file = definitions_files_read(path, error);
    if (!file)
        return false;

    struct outcome outcome = {.ev = loop->ev, .error = error};
    struct loader *loader = loader_start(&(struct loader_options){.loop = loop,
                                                                  .catalog = catalog,
                                                                  .file = file,
                                                                  .digest = slice_of_string(digest),
                                                                  .done = on_loaded,
                                                                  .context = &outcome});
    while (!outcome.is_known)
        ev_run(loop->ev, EVRUN_ONCE);
    loader_free(loader);
    if (outcome.succeeded)
        log_info("imported the definitions in %s", path);
    return outcome.succeeded;
}

/* Of all the files together. One that cannot be read is reported when it is loaded. */
static char *digest_files(const GPtrArray *files)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (guint i = 0; i < files->len; i++) {
        g_autofree char *text = NULL;
        gsize len = 0;
        if (g_file_get_contents(files->pdata[i], &text, &len, NULL))
            g_checksum_update(sum, (const guchar *)text, (gssize)len);
    }
    return g_strdup(g_checksum_get_string(sum));
}

bool loader_load_path(struct loop *loop, struct catalog *catalog, const char *path,
                      bool skips_unchanged, struct error *error)
{
    g_autoptr(GPtrArray) files = definitions_files_list(path);
    g_autofree char *digest = skips_unchanged ? digest_files(files) : g_strdup("");
    if (loader_has_imported(catalog, slice_of_string(digest))) {
        log_info("skipped the definitions in %s, which are unchanged", path);
        return true;
    }
    for (guint i = 0; i < files->len; i++)
        if (!load_file(loop, catalog, files->pdata[i], i + 1 == files->len ? digest : "", error))
            return error_wrap(error, "definitions in %s", (const char *)files->pdata[i]);
    return true;
}
