/* order.h: the answer to work that goes on by itself, and so may outlast its call. */
#pragma once

#include "broker/manage/call.h"

struct order;

/* Returns a reference, which order_answer() takes. */
struct order *order_new(struct call *call, unsigned failure_status);

/* Answers 204 if `failure` is NULL, unless the call has ended. The context is the order. */
void order_answer(void *context, const char *failure);
