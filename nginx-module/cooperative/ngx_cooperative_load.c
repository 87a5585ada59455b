/* A worker's load, and whom "batchrsa_puzzles require" turns away. */

#include "ngx_cooperative.h"


#define NGX_COOPERATIVE_HALF_LIFE  1000
#define NGX_COOPERATIVE_LOG_PERIOD 10000


/*
 * The handshakes that wait for the daemon drop to none whenever it answers a
 * batch, however hard the worker is pressed. So the load is their last peak,
 * which halves each second.
 */

ngx_uint_t
ngx_cooperative_load(ngx_uint_t waiting)
{
    static ngx_uint_t peak;
    static ngx_msec_t peak_time;

    ngx_uint_t halvings, rest;

    halvings = (ngx_current_msec - peak_time) / NGX_COOPERATIVE_HALF_LIFE;
    rest = (halvings < 16) ? peak >> halvings : 0;

    if (waiting < rest) {
        return rest;
    }

    peak = waiting;
    peak_time = ngx_current_msec;

    return waiting;
}


ngx_uint_t
ngx_cooperative_overload(ngx_cooperative_conf_t *conf, ngx_uint_t limit)
{
    ngx_uint_t overload;

    overload = conf->overload ? (ngx_uint_t) conf->overload : limit / 2;

    return ngx_max(ngx_min(overload, limit), 1);
}


/*
 * A flood could collect easy terms from an idle server, and then send all its
 * key exchanges at once. So the places beyond overload go by the puzzle: none
 * for 0 bits, and all only for the most. To demand the most for any of them
 * would also refuse honest clients, whenever the load rose in their round trip.
 */

ngx_uint_t
ngx_cooperative_has_place(ngx_cooperative_conf_t *conf, ngx_uint_t bits,
                          ngx_uint_t waiting, ngx_uint_t limit)
{
    ngx_uint_t most, overload;

    most = conf->puzzle_max_bits;

    if (conf->puzzles != NGX_COOPERATIVE_REQUIRE || bits == most) {
        return 1;
    }

    overload = ngx_cooperative_overload(conf, limit);

    return waiting < overload + (limit - overload) * bits / most;
}


/* In a flood there are thousands: one in each period is a warning. */

void
ngx_cooperative_log_refusal(ngx_connection_t *c)
{
    static ngx_uint_t warned;
    static ngx_msec_t warning_time;

    ngx_uint_t level;

    level = NGX_LOG_INFO;

    if (!warned
        || ngx_current_msec - warning_time >= NGX_COOPERATIVE_LOG_PERIOD)
    {
        level = NGX_LOG_WARN;
        warned = 1;
        warning_time = ngx_current_msec;
    }

    ngx_log_error(level, c->log, 0,
                  "batchrsa: overloaded, so handshakes without a puzzle, "
                  "or with too easy a one, are refused");
}
