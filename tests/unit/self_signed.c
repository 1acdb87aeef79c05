#include "self_signed.h"

#include "unit.h"

#include <glib/gstdio.h>

struct self_signed self_signed_new(void)
{
    char *directory = g_dir_make_tmp("warren-tls-XXXXXX", NULL);
    char *certificate = g_build_filename(directory, "certificate.pem", NULL);
    char *key = g_build_filename(directory, "key.pem", NULL);
    g_autofree char *command = g_strdup_printf(
        "openssl req -x509 -newkey ed25519 -noenc -subj /CN=localhost -out '%s' -keyout '%s'",
        certificate, key);
    g_autofree char *chatter = NULL;
    assert_true(g_spawn_command_line_sync(command, NULL, &chatter, NULL, NULL));
    return (struct self_signed){
        .directory = directory,
        .certificate = certificate,
        .key = key,
        .server = {.origin = "", .is_server = true, .certfile = certificate, .keyfile = key},
        .client = {.origin = "", .verify_peer = true, .cacertfile = certificate},
    };
}

void self_signed_free(struct self_signed *files)
{
    assert_false(g_unlink(files->certificate) || g_unlink(files->key) || g_rmdir(files->directory));
    g_free(files->certificate);
    g_free(files->key);
    g_free(files->directory);
}
