/* cluster_internal.h: the parts that a cluster joins. */
#pragma once

#include "broker/cluster/cluster.h"
#include "broker/cluster/members.h"
#include "broker/cluster/membership.h"

struct cluster {
    struct cluster_options options;
    struct loop *loop;
    struct membership membership;
    char *invitation;
    struct worker *lookups;
    struct ledger *ledger;
    struct mesh *mesh;
    struct requests *requests;
    struct census *census;
    struct members *members;
    struct replication *replication;
    bool is_admitted, has_told_outdated;

    struct fabric fabric;
    struct member_view views[MOST_MEMBERS];
    size_t view_count;
    uint64_t roster_edition;
    bool has_lease_in_view, is_view_untold;
    struct mesh_observer links;
    struct ledger_observer placements;

    struct cluster_standing standing;
    ev_check after_poll;
    GQueue forgettings;
};

/* Tells replication if anything has changed that it can see. */
void cluster_fabric_refresh(struct cluster *cluster);
void cluster_fabric_close(struct cluster *cluster);

void cluster_end_forgettings(struct cluster *cluster);
