#include "ngx_batchrsa_operation.h"

#include "error_cause.h"
#include "ngx_batchrsa_admission.h"
#include "ngx_batchrsa_batch_delay.h"
#include "ngx_batchrsa_blocking.h"
#include "ngx_batchrsa_log.h"


static ngx_batchrsa_conf_t *
ngx_batchrsa_find_server(ngx_batchrsa_handshake_t *hs,
                         ngx_str_t               **upstream_key);
static enum batchrsa_error
ngx_batchrsa_submit_request(ngx_batchrsa_handshake_t *hs,
                            ngx_batchrsa_call_t      *call);
static void ngx_batchrsa_response_handler(void               *context,
                                          enum batchrsa_error error,
                                          const uint8_t      *output,
                                          size_t              output_size);


ngx_int_t
ngx_batchrsa_start_operation(ngx_batchrsa_handshake_t *hs,
                             ngx_batchrsa_call_t      *call)
{
    ngx_str_t           *upstream_key;
    ngx_connection_t    *c;
    ngx_batchrsa_conf_t *conf;

    c = hs->connection;

    if (hs->state == ngx_batchrsa_st_rejected) {
        return NGX_ERROR;
    }

    if (hs->state == ngx_batchrsa_st_running && c->read->pending_eof) {
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_abort);
        return NGX_ERROR;
    }

    conf = ngx_batchrsa_find_server(hs, &upstream_key);

    if (conf->socket.len) {
        call->socket = (char *) conf->socket.data;
    }

    call->request.timeout_ms = conf->timeout;

    /* nginx would count a rejected upstream handshake against the upstream */

    if (SSL_is_server(hs->ssl_conn)
        && ngx_batchrsa_admit_request(hs, conf, &call->request) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (hs->state == ngx_batchrsa_st_blocking) {
        ngx_batchrsa_log_blocking(c, conf);
        call->error = ngx_batchrsa_call_blocking(call);

        return ngx_batchrsa_finish_operation(hs, call);
    }

    call->request.batch_delay = ngx_batchrsa_get_batch_delay(c, conf);
    call->error = ngx_batchrsa_submit_request(hs, call);

    if (call->error != BATCHRSA_OK) {
        return ngx_batchrsa_finish_operation(hs, call);
    }

    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_submit);

    return NGX_AGAIN;
}


/* Returns the settings that apply: for an upstream, those of the proxying
 * server. */

static ngx_batchrsa_conf_t *
ngx_batchrsa_find_server(ngx_batchrsa_handshake_t *hs, ngx_str_t **upstream_key)
{
    ngx_batchrsa_conf_t *conf, *origin;

    *upstream_key = NULL;

    conf = ngx_batchrsa_get_conf(hs->ssl_conn);
    origin = conf->find_origin ? conf->find_origin(hs->connection, upstream_key)
                               : NULL;

    return origin ? origin : conf;
}


static enum batchrsa_error
ngx_batchrsa_submit_request(ngx_batchrsa_handshake_t *hs,
                            ngx_batchrsa_call_t      *call)
{
    enum batchrsa_error error;

    error = ngx_batchrsa_get_peer(call->socket, 0, &hs->peer);
    if (error != BATCHRSA_OK) {
        return error;
    }

    error = batchrsa_submit(hs->peer->client, &call->request,
                            ngx_batchrsa_response_handler, hs, &hs->ticket);
    if (error != BATCHRSA_OK) {
        return error;
    }

    hs->call = call;

    /* it follows the handshakes already posted, so one write sends all */

    ngx_post_event(&hs->peer->flush, &ngx_posted_events);

    return BATCHRSA_OK;
}


static void
ngx_batchrsa_response_handler(void *context, enum batchrsa_error error,
                              const uint8_t *output, size_t output_size)
{
    ngx_batchrsa_handshake_t *hs = context;
    ngx_batchrsa_call_t      *call = hs->call;

    if (error == BATCHRSA_OK && output_size > call->output_capacity) {
        error = BATCHRSA_ERROR_BUFFER_TOO_SMALL;
    }

    if (error == BATCHRSA_OK) {
        ngx_memcpy(call->output, output, output_size);
        call->output_size = output_size;

    } else {
        ngx_batchrsa_keep_detail(call, error_get_cause(hs->peer->client));
    }

    call->error = error;

    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_respond);
    ngx_post_event(&hs->resume, &ngx_posted_events);
}


ngx_int_t
ngx_batchrsa_finish_operation(ngx_batchrsa_handshake_t *hs,
                              ngx_batchrsa_call_t      *call)
{
    ngx_str_t           *upstream_key;
    ngx_batchrsa_conf_t *conf;

    if (call->error == BATCHRSA_OK) {
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_succeed);
        return NGX_OK;
    }

    conf = ngx_batchrsa_find_server(hs, &upstream_key);

    ngx_batchrsa_log_failure(hs->connection, conf, call, upstream_key);
    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);

    return NGX_ERROR;
}


void
ngx_batchrsa_abort_operation(ngx_batchrsa_handshake_t *hs)
{
    if (hs->state == ngx_batchrsa_st_waiting) {
        batchrsa_cancel(hs->peer->client, hs->ticket);
        ngx_post_event(&hs->peer->flush, &ngx_posted_events);
    }

    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_abort);
}
