/* membership.h: what a data directory remembers of its cluster, and the commands that change that
 * while the application is stopped. Everything here blocks. */
#pragma once

#include "broker/cluster/ledger.h"
#include "broker/node/config.h"

enum node_type {
    NODE_AS_CONFIGURED,
    NODE_DISC,
    NODE_RAM
};

struct membership {
    uint64_t id;     /* 0 until the node first starts as a member */
    uint64_t run;    /* counts its starts as one, and is saved before etcd hears of each */
    GStrv endpoints; /* NULL unless it has reached its cluster, or been told to join one */
    char *prefix;
    bool has_registered;
    enum node_type type;
};

/* Call membership_free() afterwards, also on failure. */
bool membership_load(const struct config *config, struct membership *membership,
                     struct error *error);
bool membership_save(const struct config *config, const struct membership *membership,
                     struct error *error);
void membership_free(struct membership *membership);

/* Borrows from both. The settings' endpoints and prefix go before the remembered ones. Without
 * endpoints, the node is no member. */
struct ledger_options membership_ledger_options(const struct config *config,
                                                const struct membership *membership,
                                                const struct catalog_options *catalog);

/* What a member tells a node that asks to join. Free it with g_free(). */
char *membership_invitation(const struct ledger_options *options);
bool membership_read_invitation(const struct config *config, struct slice invitation,
                                struct membership *membership, struct error *error);

/* Where the member with this name listens, if it runs on this machine as the same user. */
bool membership_find_neighbour(const char *name, struct host_and_port *place);

/* Asks a member, given as name@host or host with an optional :port, where the cluster is kept.
 * Then it deletes this node's definitions and messages; the next start joins. */
bool membership_join(const struct config *config, int data_dir_fd, const char *member,
                     enum node_type type, struct error *error);

/* Removes this node's record from etcd, if it has one. Reset the data directory afterwards. */
bool membership_leave(const struct config *config, struct error *error);

/* Takes effect at the next start. */
bool membership_change_type(const struct config *config, enum node_type type, struct error *error);
