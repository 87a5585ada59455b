/* "batchrsa_batch_delay": how long the daemon may defer a handshake. */

#include "ngx_batchrsa_batch_delay.h"

#include "batch_delay.h"

#if (NGX_QUIC)
#include <ngx_event_quic_connection.h>
#endif


/* "auto" divides the round-trip time by this */
#define NGX_BATCHRSA_RTT_DIVISOR 10

/* a shorter delay fills no pass, so the request omits it */
#define NGX_BATCHRSA_MIN_AUTO_DELAY_US 100

/* a worker is saturated if it hardly slept during this many handshakes */
#define NGX_BATCHRSA_LOAD_SAMPLE_SIZE 64
#define NGX_BATCHRSA_MAX_SLEEP_COUNT  2
#define NGX_BATCHRSA_LOAD_SAMPLE_TTL  1000

/* the daemon's default "max-wait": at a worker's full rate a pass fills sooner
 */
#define NGX_BATCHRSA_SATURATED_DELAY_US 10000


static ngx_uint_t ngx_batchrsa_update_saturation(void);
static uint64_t   ngx_batchrsa_get_rtt_us(ngx_connection_t *c);


char *
ngx_batchrsa_set_batch_delay(ngx_conf_t *cf, ngx_command_t *cmd, void *data)
{
    ngx_batchrsa_conf_t *conf = data;

    ngx_str_t *value;

    if (conf->batch_delay.mode != BATCHRSA_BATCH_DELAY_UNSET) {
        return "is duplicate";
    }

    value = cf->args->elts;

    if (ngx_strcmp(value[1].data, "auto") == 0) {
        conf->batch_delay.mode = BATCHRSA_BATCH_DELAY_AT_LEAST;

    } else if (!batch_delay_parse((char *) value[1].data, &conf->batch_delay)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid value \"%V\" in \"%V\" directive, it must "
                           "be \"auto\" or " BATCH_DELAY_SYNTAX,
                           &value[1], &cmd->name);
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


struct batchrsa_batch_delay
ngx_batchrsa_get_batch_delay(ngx_connection_t *c, ngx_batchrsa_conf_t *conf)
{
    uint64_t delay_us;

    if (conf->batch_delay.mode == BATCHRSA_BATCH_DELAY_EXACT) {
        return conf->batch_delay;
    }

    delay_us = ngx_batchrsa_get_rtt_us(c) / NGX_BATCHRSA_RTT_DIVISOR;

    if (ngx_batchrsa_update_saturation()) {
        delay_us = ngx_max(delay_us, NGX_BATCHRSA_SATURATED_DELAY_US);
    }

    if (delay_us < NGX_BATCHRSA_MIN_AUTO_DELAY_US) {
        return (struct batchrsa_batch_delay){};
    }

    return (struct batchrsa_batch_delay){BATCHRSA_BATCH_DELAY_AT_LEAST,
                                         ngx_min(delay_us, UINT32_MAX)};
}


/*
 * Counts a handshake, and returns whether the worker is saturated. Its clients
 * then queue for it in any case, and it has other work while one is deferred.
 * If deferring leaves it idle, it sleeps, and is no longer saturated.
 */

static ngx_uint_t
ngx_batchrsa_update_saturation(void)
{
    struct rusage usage;

    static long       sleep_count;
    static ngx_uint_t handshake_count, saturated;
    static ngx_msec_t sample_time;

    if (++handshake_count % NGX_BATCHRSA_LOAD_SAMPLE_SIZE == 0
        && getrusage(RUSAGE_THREAD, &usage) == 0)
    {
        saturated =
            (usage.ru_nvcsw - sleep_count <= NGX_BATCHRSA_MAX_SLEEP_COUNT);
        sleep_count = usage.ru_nvcsw;
        sample_time = ngx_current_msec;
    }

    return saturated
           && ngx_current_msec - sample_time < NGX_BATCHRSA_LOAD_SAMPLE_TTL;
}


/* Returns 0 if the round-trip time of the connection is unknown. */

static uint64_t
ngx_batchrsa_get_rtt_us(ngx_connection_t *c)
{
    socklen_t       size;
    struct tcp_info info;

#if (NGX_QUIC)

    ngx_quic_connection_t *qc;

    if (c->type == SOCK_DGRAM && c->listening && c->listening->quic) {
        /*
         * There is a sample only if the client has acknowledged a packet, as
         * after a HelloRetryRequest. Until then avg_rtt is a constant.
         */

        qc = ngx_quic_get_connection(c);

        return (qc->min_rtt == NGX_TIMER_INFINITE)
                   ? 0
                   : (uint64_t) qc->min_rtt * 1000;
    }

#endif

    /* TCP's own handshake gave the first sample. A Unix socket fails here. */

    size = sizeof(struct tcp_info);

    if (getsockopt(c->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == -1) {
        return 0;
    }

    return info.tcpi_rtt;
}
