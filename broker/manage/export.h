/* export.h: writes the definitions in RabbitMQ's format, a slice at a time. */
#pragma once

#include "broker/manage/call.h"

/* Answers with those of the path's {vhost}, or with all. Whatever changes meanwhile, nothing in the
 * file refers to something that is missing from it. */
void export_reply(struct call *call);
