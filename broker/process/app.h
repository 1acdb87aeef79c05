/* app.h: a node's application: its data, its ports and all between them. stop_app ends it and
 * start_app makes another, within one process. Runs on the loop. */
#pragma once

#include "broker/manage/manage.h"

struct app;

/* Copies host. Runs the loop until the data has been recovered. A member of a cluster first waits
 * for etcd; if it is told to stop meanwhile, the result is NULL and the error is empty. */
struct app *app_start(const struct manage_host *host, struct error *error);

/* Runs the loop until the clients have been told and the workers are idle, and frees it. No other
 * watcher may keep the loop running. */
void app_stop(struct app *app);

void app_reload_certificates(struct app *app);
