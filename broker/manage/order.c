#include "broker/manage/order.h"

struct order {
    struct call *call; /* NULL once it has ended */
    unsigned failure_status;
};

static void lose_call(void *state)
{
    ((struct order *)state)->call = NULL;
    g_rc_box_release(state);
}

struct order *order_new(struct call *call, unsigned failure_status)
{
    struct order *order = call_keep(call, g_rc_box_new(struct order), lose_call);
    *order = (struct order){call, failure_status};
    return g_rc_box_acquire(order);
}

void order_answer(void *context, const char *failure)
{
    struct order *order = context;
    if (order->call && failure)
        call_fail(order->call, order->failure_status, "%s", failure);
    else if (order->call)
        call_reply(order->call, MHD_HTTP_NO_CONTENT, NULL);
    g_rc_box_release(order);
}
