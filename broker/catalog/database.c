/* database.c: chooses the copy to believe, and keeps both whole. */
#include "broker/catalog/database_internal.h"

#include "lib/base/clock.h"
#include "lib/base/durable.h"
#include "lib/base/log.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SPARE_RETRY_MS = 1000
};

struct database {
    char *main_path, *recent_path, *spare_path;
    struct main_file *main;
    struct recent_file recent;
    struct spare_file spare;
    uint64_t serial, spare_retry_ms;
};

enum finding database_judge_failure(int os_code)
{
    if (os_code == ENOENT)
        return FOUND_NOTHING;
    bool is_ours =
        os_code == EACCES || os_code == EMFILE || os_code == ENFILE || os_code == ENOTDIR;
    return is_ours ? FOUND_UNUSABLE : FOUND_DAMAGED;
}

struct copy {
    char *path;
    enum finding finding;
    struct contents contents;
    struct error error;
};

struct survey {
    struct copy main, spare;
    char *recent_path;
    struct buffer recent_writes; /* those of the main copy that LMDB lacks */
    const struct copy *believed;
};

static void survey_free(struct survey *survey)
{
    g_free(survey->main.path);
    g_free(survey->spare.path);
    g_free(survey->recent_path);
    buffer_free(&survey->recent_writes);
    buffer_free(&survey->main.contents.entries);
    buffer_free(&survey->spare.contents.entries);
}

static void read_main_copy(struct copy *main, const char *recent_path, struct buffer *recent_writes)
{
    struct contents since = {0};
    main->finding = main_file_read(main->path, &main->contents, &main->error);
    enum finding recent =
        main->finding == FOUND_WHOLE
            ? recent_file_read(recent_path, main->contents.serial, &since, &main->error)
            : FOUND_NOTHING;
    if (recent == FOUND_UNUSABLE)
        main->finding = FOUND_UNUSABLE;
    else if (recent == FOUND_DAMAGED)
        log_error("%s; changes of definitions made just before a power cut may be lost",
                  main->error.text);
    if (since.serial > 0) {
        main->contents.serial = since.serial;
        buffer_append(&main->contents.entries, buffer_slice(&since.entries));
        database_collapse(&main->contents.entries);
    }
    *recent_writes = since.entries;
}

/* The spare is written second, so it is ahead only of a file that has lost commits. */
static bool choose_copy(struct survey *survey, struct error *error)
{
    struct copy *main = &survey->main;
    struct copy *spare = &survey->spare;
    if (main->finding == FOUND_UNUSABLE || spare->finding == FOUND_UNUSABLE) {
        *error = main->finding == FOUND_UNUSABLE ? main->error : spare->error;
        return false;
    }
    bool is_new = main->finding == FOUND_NOTHING && spare->finding == FOUND_NOTHING;
    if (is_new ||
        (main->finding == FOUND_WHOLE && main->contents.serial >= spare->contents.serial)) {
        if (spare->finding == FOUND_DAMAGED)
            log_error("%s; nothing is lost, since it is only a spare", spare->error.text);
        survey->believed = main;
        return true;
    }
    if (main->finding == FOUND_WHOLE)
        error_set(&main->error, "%s lacks its latest changes", main->path);
    if (spare->contents.serial == 0)
        return error_set(error,
                         "%s, and %s; restore their folder, or remove it to start without its "
                         "definitions, which deletes no message",
                         main->error.text, spare->error.text);
    log_error("%s; its spare makes up for it, apart from any change made just before a power cut",
              main->error.text);
    survey->believed = spare;
    return true;
}

static bool survey_and_visit(struct survey *survey, const char *directory, database_visitor *visit,
                             void *context, struct error *error)
{
    struct copy *main = &survey->main;
    struct copy *spare = &survey->spare;
    *survey =
        (struct survey){.main.path = g_build_filename(directory, DATABASE_MAIN_FILE, NULL),
                        .spare.path = g_build_filename(directory, DATABASE_SPARE_FILE, NULL),
                        .recent_path = g_build_filename(directory, DATABASE_RECENT_FILE, NULL)};
    read_main_copy(main, survey->recent_path, &survey->recent_writes);
    spare->finding = spare_file_read(spare->path, &spare->contents, &spare->error);
    if (!choose_copy(survey, error))
        return false;
    struct reader entries = reader_of(buffer_slice(&survey->believed->contents.entries));
    for (struct slice key, value; database_next_write(&entries, &key, &value);) {
        if (!visit(context, key, value, error))
            return false;
    }
    return true;
}

bool database_read(const char *directory, database_visitor *visit, void *context,
                   struct error *error)
{
    struct survey survey;
    bool is_read = survey_and_visit(&survey, directory, visit, context, error);
    survey_free(&survey);
    return is_read;
}

static bool make_directory(const char *directory, struct error *error)
{
    g_autofree char *parent = g_path_get_dirname(directory);
    return (mkdir(directory, 0700) == 0 || errno == EEXIST ||
            error_from_errno(error, "cannot create %s", directory)) &&
           durable_sync_directory(parent, error);
}

static void replace_spare(struct database *database, const struct contents *contents)
{
    struct error error;
    if (!spare_file_replace(&database->spare, database->spare_path, contents, &error))
        log_warning("%s; it is only a spare", error.text);
}

static bool hand_recent_to_main(struct database *database, uint64_t serial, struct error *error)
{
    if (!main_file_commit(database->main, serial, buffer_slice(&database->recent.writes), error))
        return false;
    database->recent.base = serial;
    buffer_free(&database->recent.writes);
    return true;
}

static bool can_keep_main(const struct survey *survey, const struct error *failure)
{
    return survey->believed == &survey->main && survey->main.contents.serial > 0 &&
           (failure->os_code == ENOSPC || failure->os_code == EDQUOT);
}

/* LMDB's file is written anew even if it read well, since damage to its list of free pages shows
 * only in what later commits overwrite. A disk that is too full for that has to do without, and
 * recent commits that do not fit either stay where they are, until a later one takes them along. */
static struct database *open_afresh(const struct survey *survey, struct error *error)
{
    struct contents contents = survey->believed->contents;
    contents.serial = MAX(contents.serial, 1);
    bool is_replaced = main_file_replace(survey->main.path, &contents, error);
    if (!is_replaced && !can_keep_main(survey, error))
        return NULL;
    struct main_file *main = main_file_open(survey->main.path, error);
    if (!main)
        return NULL;
    struct database *database = g_new(struct database, 1);
    *database = (struct database){.main_path = g_strdup(survey->main.path),
                                  .recent_path = g_strdup(survey->recent_path),
                                  .spare_path = g_strdup(survey->spare.path),
                                  .main = main,
                                  .recent.fd = -1,
                                  .spare.fd = -1,
                                  .serial = contents.serial};
    if (!is_replaced)
        buffer_append(&database->recent.writes, buffer_slice(&survey->recent_writes));
    if (buffer_len(&database->recent.writes) == 0 ||
        hand_recent_to_main(database, contents.serial, &(struct error){0}))
        recent_file_open(&database->recent, database->recent_path, contents.serial);
    replace_spare(database, &contents);
    return database;
}

struct database *database_open(const char *directory, database_visitor *visit, void *context,
                               struct error *error)
{
    struct survey survey;
    bool is_ready = survey_and_visit(&survey, directory, visit, context, error) &&
                    make_directory(directory, error);
    struct database *database = is_ready ? open_afresh(&survey, error) : NULL;
    survey_free(&survey);
    return database;
}

static void renew_spare(struct database *database)
{
    struct copy main = {.path = database->main_path};
    struct buffer recent_writes;
    read_main_copy(&main, database->recent_path, &recent_writes);
    if (main.finding != FOUND_WHOLE)
        log_error("%s; its spare is kept for the next start", main.error.text);
    else if (main.contents.serial >= database->serial)
        replace_spare(database, &main.contents);
    buffer_free(&main.contents.entries);
    buffer_free(&recent_writes);
    if (spare_file_needs_replacing(&database->spare))
        database->spare_retry_ms = clock_monotonic_ms() + SPARE_RETRY_MS;
}

/* Without headroom, writes that wait might never fit, and would keep out every later one. */
static bool commit_to_main_copy(struct database *database, struct slice writes, struct error *error)
{
    struct recent_file *recent = &database->recent;
    size_t waiting_len = buffer_len(&recent->writes);
    uint64_t serial = database->serial + 1;
    buffer_append(&recent->writes, writes);
    if ((main_file_has_headroom(database->main) && recent_file_store(recent, serial)) ||
        hand_recent_to_main(database, serial, error))
        return true;
    buffer_truncate(&recent->writes, waiting_len);
    return false;
}

bool database_commit(struct database *database, struct slice writes, struct error *error)
{
    if (!commit_to_main_copy(database, writes, error))
        return false;
    spare_file_append(&database->spare, ++database->serial, writes);
    if (spare_file_needs_replacing(&database->spare) &&
        clock_monotonic_ms() >= database->spare_retry_ms)
        renew_spare(database);
    return true;
}

void database_close(struct database *database)
{
    if (database->recent.base < database->serial) /* a failure leaves them where they are */
        hand_recent_to_main(database, database->serial, &(struct error){0});
    if (spare_file_needs_replacing(&database->spare))
        renew_spare(database);
    spare_file_close(&database->spare);
    recent_file_close(&database->recent);
    main_file_close(database->main);
    g_free(database->main_path);
    g_free(database->recent_path);
    g_free(database->spare_path);
    g_free(database);
}

void database_remove(const char *directory)
{
    /* The spare first: alone, it would look like the survivor of damage. */
    static const char *const names[] = {DATABASE_SPARE_FILE, DATABASE_MAIN_FILE,
                                        DATABASE_RECENT_FILE};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(directory, names[i], NULL);
        g_autofree char *draft = durable_draft_of(path);
        unlink(draft);
        if (unlink(path) == 0)
            durable_sync_directory(directory, &(struct error){0});
    }
    rmdir(directory);
}
