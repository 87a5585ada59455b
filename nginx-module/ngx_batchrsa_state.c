#include "ngx_batchrsa_state.h"


#define ON(state, event, next)                                                 \
    [ngx_batchrsa_st_##state][ngx_batchrsa_ev_##event] = {                     \
        ngx_batchrsa_st_##next, #state ", " #event ": " #next}


typedef struct {
    ngx_batchrsa_state_e next;
    const char          *description;
} ngx_batchrsa_transition_t;


/* clang-format off */

static const ngx_batchrsa_transition_t
    ngx_batchrsa_transitions[ngx_batchrsa_state_count][ngx_batchrsa_event_count] =
{
    /* state        event      next state */

    /* a second ClientHello repeats the selection, so it may change */

    ON(negotiating, shed,      shedding),
    ON(negotiating, deselect,  negotiating),
    ON(negotiating, arm,       armed),
    ON(negotiating, block,     blocking),
    ON(negotiating, fail,      rejected),
    ON(negotiating, release,   released),

    ON(shedding,    shed,      shedding),
    ON(shedding,    deselect,  negotiating),
    ON(shedding,    arm,       armed),
    ON(shedding,    block,     blocking),
    ON(shedding,    fail,      rejected),
    ON(shedding,    release,   released),

    ON(rejected,    deselect,  rejected),
    ON(rejected,    arm,       rejected),
    ON(rejected,    block,     rejected),
    ON(rejected,    fail,      rejected),
    ON(rejected,    release,   released),

    ON(blocking,    shed,      shedding),
    ON(blocking,    deselect,  negotiating),
    ON(blocking,    arm,       armed),
    ON(blocking,    block,     blocking),
    ON(blocking,    succeed,   released),
    ON(blocking,    fail,      rejected),
    ON(blocking,    release,   released),

    ON(armed,       shed,      shedding),
    ON(armed,       deselect,  negotiating),
    ON(armed,       arm,       armed),
    ON(armed,       block,     blocking),
    ON(armed,       stall,     stalled),
    ON(armed,       fail,      rejected),
    ON(armed,       release,   released),

    ON(stalled,     stall,     stalled),
    ON(stalled,     take_over, running),
    ON(stalled,     release,   released),

    ON(running,     submit,    waiting),
    ON(running,     succeed,   completed),
    ON(running,     fail,      failed),
    ON(running,     abort,     aborted),
    ON(running,     release,   released),

    ON(waiting,     respond,   ready),
    ON(waiting,     abort,     aborted),

    ON(ready,       succeed,   completed),
    ON(ready,       fail,      failed),
    ON(ready,       abort,     aborted),

    ON(completed,   release,   released),

    ON(failed,      release,   released),

    ON(aborted,     release,   released),

    /* all but "release" come from a renegotiation */

    ON(released,    shed,      shedding),
    ON(released,    deselect,  released),
    ON(released,    block,     blocking),
    ON(released,    fail,      rejected),
    ON(released,    release,   released),
};

/* clang-format on */


int ngx_batchrsa_conf_index = -1;
int ngx_batchrsa_handshake_index = -1;

ngx_uint_t ngx_batchrsa_waiting_count;


/* The indexes last as long as the process, across reloads. */

ngx_int_t
ngx_batchrsa_create_indexes(ngx_log_t *log)
{
    if (ngx_batchrsa_conf_index == -1) {
        ngx_batchrsa_conf_index =
            SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    }

    if (ngx_batchrsa_handshake_index == -1) {
        ngx_batchrsa_handshake_index =
            SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    }

    if (ngx_batchrsa_conf_index == -1 || ngx_batchrsa_handshake_index == -1) {
        ngx_ssl_error(NGX_LOG_EMERG, log, 0,
                      "CRYPTO_get_ex_new_index() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* It logs to the cycle, since the connection may be closed already. */

void
ngx_batchrsa_transition(ngx_batchrsa_handshake_t *hs,
                        ngx_batchrsa_event_e      event)
{
    ngx_batchrsa_state_e             previous;
    const ngx_batchrsa_transition_t *transition;

    previous = hs->state;
    transition = &ngx_batchrsa_transitions[previous][event];

    if (transition->next == ngx_batchrsa_st_invalid) {
        ngx_log_error(
            NGX_LOG_ALERT, ngx_cycle->log, 0,
            "*%uA batchrsa: event %d is invalid in handshake state %d",
            hs->connection_number, (int) event, (int) previous);
        return;
    }

    ngx_log_debug2(NGX_LOG_DEBUG_EVENT, ngx_cycle->log, 0,
                   "*%uA batchrsa state %s", hs->connection_number,
                   transition->description);

    hs->state = transition->next;

    ngx_batchrsa_waiting_count += (hs->state == ngx_batchrsa_st_waiting);
    ngx_batchrsa_waiting_count -= (previous == ngx_batchrsa_st_waiting);

    /* without handshake_rejected, nginx logs a failure as critical */

    if (ngx_batchrsa_is_rejection(hs->state)) {
        hs->connection->ssl->handshake_rejected = 1;

    } else if (previous == ngx_batchrsa_st_shedding
               && hs->state != ngx_batchrsa_st_released)
    {
        hs->connection->ssl->handshake_rejected = 0;
    }
}
