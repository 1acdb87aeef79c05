/* loader.h: imports a definitions file in the format of RabbitMQ 3 or 4, a slice at a time. It adds
 * to what exists, and changes nothing unless the whole file is valid. */
#pragma once

#include "broker/catalog/catalog.h"

struct loader;

/* `error` is NULL on success, and otherwise names the item at fault. */
typedef void loader_done(void *context, const struct error *error);

/* All of it is borrowed until the loader is freed. */
struct loader_options {
    struct loop *loop;
    struct catalog *catalog;
    json_t *file;
    struct slice vhost;  /* unless empty, only what a vhost holds is read, and put there */
    struct slice user;   /* unless empty, is given every permission in the vhosts that are new */
    struct slice digest; /* unless empty, is stored with the definitions */
    bool only_checks;
    loader_done *done; /* is called in a later turn */
    void *context;
};

struct loader *loader_start(const struct loader_options *options);

/* Whether the last import that gave a digest gave this one. */
bool loader_has_imported(const struct catalog *catalog, struct slice digest);

/* Before `done`, this gives the import up, unless it is being made already. */
void loader_free(struct loader *loader);

/* Loads a file, or each *.json of a folder in order of name. Runs the loop until that is done. */
bool loader_load_path(struct loop *loop, struct catalog *catalog, const char *path,
                      bool skips_unchanged, struct error *error);
