#include "broker/cluster/membership.h"

#include "broker/node/data_dir.h"
#include "broker/replica/replication.h"
#include "lib/base/hash.h"
#include "lib/base/log.h"
#include "lib/base/node_link.h"

#include <errno.h>
#include <inttypes.h>

#define CHECKSUM_LABEL "# checksum "
#define GROUP "cluster"
#define NODE_GROUP "node" /* for its neighbours only */

static void read_location(GKeyFile *file, struct membership *membership)
{
    membership->endpoints = g_key_file_get_string_list(file, GROUP, "endpoints", NULL, NULL);
    membership->prefix = g_key_file_get_string(file, GROUP, "prefix", NULL);
    if (!membership->prefix || !membership->endpoints || !*membership->endpoints)
        g_clear_pointer(&membership->endpoints, g_strfreev);
}

static void write_location(GKeyFile *file, const char *const *endpoints, const char *prefix)
{
    g_key_file_set_string_list(file, GROUP, "endpoints", endpoints,
                               g_strv_length((GStrv)endpoints));
    g_key_file_set_string(file, GROUP, "prefix", prefix);
}

static char *with_checksum(const char *text)
{
    return g_strdup_printf(CHECKSUM_LABEL "%016" PRIx64 "\n%s",
                           hash_checksum(slice_of_string(text)), text);
}

/* Those from before there was a checksum start with their group. */
static bool is_whole(const char *text)
{
    const char *line_end = strchr(text, '\n');
    g_autofree char *expected = line_end ? with_checksum(line_end + 1) : NULL;
    return g_strcmp0(text, expected) == 0 || g_str_has_prefix(text, "[" GROUP "]");
}

/* If the file is missing, the error's os_code is ENOENT. */
static GKeyFile *read_copy(const char *data_dir, const char *name, struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, name, NULL);
    g_autofree char *text = NULL;
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(GError) failure = NULL;
    if (!g_file_get_contents(path, &text, NULL, &failure)) {
        error_set(error, "%s", failure->message);
        error->os_code = failure->code == G_FILE_ERROR_NOENT ? ENOENT : 0;
        return NULL;
    }
    if (is_whole(text) &&
        g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, NULL) &&
        g_key_file_has_key(file, GROUP, "member", NULL))
        return g_steal_pointer(&file);
    error_set(error, "%s is damaged", path);
    return NULL;
}

bool membership_load(const struct config *config, struct membership *membership,
                     struct error *error)
{
    *membership = (struct membership){0};
    g_autoptr(GKeyFile) file = read_copy(config->data_dir, DATA_DIR_MEMBER_FILE, error);
    if (!file) {
        file = read_copy(config->data_dir, DATA_DIR_MEMBER_SPARE, &(struct error){0});
        if (!file)
            return error->os_code == ENOENT;
        log_error("%s; its spare makes up for it", error->text);
    }
    membership->id = g_key_file_get_uint64(file, GROUP, "member", NULL);
    membership->run = g_key_file_get_uint64(file, GROUP, "run", NULL);
    read_location(file, membership);
    membership->has_registered = g_key_file_get_boolean(file, GROUP, "registered", NULL);
    if (g_key_file_has_key(file, GROUP, "disc", NULL))
        membership->type = g_key_file_get_boolean(file, GROUP, "disc", NULL) ? NODE_DISC : NODE_RAM;
    return true;
}

bool membership_save(const struct config *config, const struct membership *membership,
                     struct error *error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_key_file_set_uint64(file, GROUP, "member", membership->id);
    g_key_file_set_uint64(file, GROUP, "run", membership->run);
    g_key_file_set_string(file, NODE_GROUP, "name", config->node_name);
    g_key_file_set_string(file, NODE_GROUP, "host", config->cluster.advertised_host);
    g_key_file_set_uint64(file, NODE_GROUP, "port", config->cluster.advertised_port);
    g_key_file_set_boolean(file, GROUP, "registered", membership->has_registered);
    if (membership->type != NODE_AS_CONFIGURED)
        g_key_file_set_boolean(file, GROUP, "disc", membership->type == NODE_DISC);
    if (membership->endpoints)
        write_location(file, (const char *const *)membership->endpoints, membership->prefix);
    g_autofree char *keys = g_key_file_to_data(file, NULL, NULL);
    g_autofree char *text = with_checksum(keys);
    return (!membership->endpoints || data_dir_become_member(config->data_dir, error)) &&
           data_dir_write(config->data_dir, DATA_DIR_MEMBER_FILE, text, error) &&
           data_dir_write(config->data_dir, DATA_DIR_MEMBER_SPARE, text, error);
}

bool membership_find_neighbour(const char *name, struct host_and_port *place)
{
    g_autofree char *directory = node_link_read(name);
    g_autofree char *path = g_build_filename(directory, DATA_DIR_MEMBER_FILE, NULL);
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (!directory || !g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, NULL))
        return false;
    g_autofree char *its_name = g_key_file_get_string(file, NODE_GROUP, "name", NULL);
    g_autofree char *host = g_key_file_get_string(file, NODE_GROUP, "host", NULL);
    place->port = (uint16_t)g_key_file_get_uint64(file, NODE_GROUP, "port", NULL);
    return g_strcmp0(its_name, name) == 0 && host &&
           g_strlcpy(place->host, host, sizeof(place->host)) > 0;
}

void membership_free(struct membership *membership)
{
    g_strfreev(membership->endpoints);
    g_free(membership->prefix);
}

static bool is_disc(const struct config *config, const struct membership *membership)
{
    return membership->type == NODE_AS_CONFIGURED ? !config->cluster.is_ram
                                                  : membership->type == NODE_DISC;
}

struct ledger_options membership_ledger_options(const struct config *config,
                                                const struct membership *membership,
                                                const struct catalog_options *catalog)
{
    const struct cluster_config *cluster = &config->cluster;
    return (struct ledger_options){
        .etcd = {.loop = catalog->loop,
                 .endpoints = (const char *const *)(cluster->endpoints ?: membership->endpoints),
                 .uses_tls = cluster->etcd_ca_file || cluster->etcd_certificate_file,
                 .ca_file = cluster->etcd_ca_file,
                 .certificate_file = cluster->etcd_certificate_file,
                 .key_file = cluster->etcd_key_file},
        .prefix = cluster->endpoints ? cluster->prefix : membership->prefix,
        .data_dir = config->data_dir,
        .member = membership->id,
        .keeps_copy = is_disc(config, membership),
        .is_applicant = !membership->has_registered,
        .catalog = *catalog,
        .home_alone = replication_home_alone,
        .advance_placement = replication_advance_placement};
}

char *membership_invitation(const struct ledger_options *options)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    write_location(file, options->etcd.endpoints, options->prefix);
    g_key_file_set_boolean(file, GROUP, "tls", options->etcd.uses_tls);
    return g_key_file_to_data(file, NULL, NULL);
}

bool membership_read_invitation(const struct config *config, struct slice invitation,
                                struct membership *membership, struct error *error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (g_key_file_load_from_data(file, (const char *)invitation.data, invitation.len,
                                  G_KEY_FILE_NONE, NULL))
        read_location(file, membership);
    if (!membership->endpoints)
        return error_set(error, "its answer is malformed");
    return !g_key_file_get_boolean(file, GROUP, "tls", NULL) || config->cluster.etcd_ca_file ||
           config->cluster.etcd_certificate_file ||
           error_set(error, "its etcd needs TLS: set cluster_formation.etcd.ssl_options here too");
}
