#ifndef SERVER_TIMER_H
#define SERVER_TIMER_H

#include <uv.h>

#include "common/units.h"

/* Starts a timer that fires once, no earlier than this time of clock_now(). */
static inline void timer_start_at(uv_timer_t *timer, uv_timer_cb callback, uint64_t time)
{
    uint64_t now = clock_now();
    uv_update_time(timer->loop);
    /* The loop's clock is rounded down to a millisecond, and so is this quotient. */
    uv_timer_start(timer, callback, (time > now ? (time - now) / MILLISECOND : 0) + 2, 0);
}

#endif
