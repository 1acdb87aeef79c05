/* routes.h: the tables of routes. */
#pragma once

#include "broker/manage/route.h"

extern const struct route about_routes[];
extern const struct route vhost_routes[];
extern const struct route user_routes[];
extern const struct route permission_routes[];
extern const struct route limit_routes[];
extern const struct route parameter_routes[];
extern const struct route exchange_routes[];
extern const struct route queue_routes[];
extern const struct route binding_routes[];
extern const struct route definitions_routes[];
extern const struct route control_routes[];
extern const struct route chore_routes[];
extern const struct route status_routes[];
extern const struct route overview_routes[];
extern const struct route node_routes[];
extern const struct route connection_routes[];
extern const struct route channel_routes[];
extern const struct route consumer_routes[];
extern const struct route publish_routes[];
extern const struct route get_routes[];
extern const struct route errand_routes[];
extern const struct route health_routes[];
extern const struct route vitals_routes[];
extern const struct route metrics_routes[];
extern const struct route link_routes[];
extern const struct route cluster_routes[];
extern const struct route replica_routes[];
extern const struct route replica_check_routes[];
extern const struct route session_routes[];
extern const struct route preview_routes[];
extern const struct route trouble_routes[];
extern const struct route appliance_routes[];
extern const struct route move_routes[];
