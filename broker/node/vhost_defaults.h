/* vhost_defaults.h: the settings that give each new vhost limits, operator policies and users. */
#pragma once

#include "broker/node/setting.h"

#include <jansson.h>

struct vhost_defaults {
    json_t *entries; /* after vhost_defaults_finish(), as struct catalog_options describes them */

    /* As written: each leads from a name in the keys to an object of its settings. */
    GTree *limits, *policies, *users;
};

extern const struct setting vhost_default_settings[];

void vhost_defaults_init(struct vhost_defaults *defaults);
void vhost_defaults_free(struct vhost_defaults *defaults);

/* Once every setting has been applied. */
bool vhost_defaults_finish(struct vhost_defaults *defaults, struct error *error);
