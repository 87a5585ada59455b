#include "ngx_batchrsa_quic_stall.h"

#include "ngx_batchrsa_quic.h"

#if (NGX_QUIC)
#include <ngx_event_quic_connection.h>
#endif


/*
 * nginx's emulation reads from a memory BIO, and the native interface from a
 * null BIO. The interface of quictls has no BIO.
 */

static ngx_uint_t
ngx_batchrsa_has_quic_bio(ngx_batchrsa_handshake_t *hs, int type)
{
    BIO *bio;

    bio = SSL_get_rbio(hs->ssl_conn);

    return hs->quic && bio && BIO_method_type(bio) == type;
}


#if (NGX_QUIC && NGX_QUIC_OPENSSL_API)

typedef enum {
    ngx_batchrsa_quic_stall_untested = 0,
    ngx_batchrsa_quic_stall_works,
    ngx_batchrsa_quic_stall_fails
} ngx_batchrsa_quic_support_e;


static ngx_int_t ngx_batchrsa_restore_parameters(ngx_batchrsa_handshake_t *hs,
                                                 int where);


/*
 * Whether this nginx's ngx_quic_cbs_send() declines a message as we need.
 * The worker's first attempt decides, so no later client can change it.
 */
static ngx_batchrsa_quic_support_e ngx_batchrsa_quic_support;


ngx_uint_t
ngx_batchrsa_can_stall_quic(ngx_batchrsa_handshake_t *hs)
{
    return ngx_batchrsa_has_quic_bio(hs, BIO_TYPE_MEM)
           || (ngx_batchrsa_has_quic_bio(hs, BIO_TYPE_NULL)
               && ngx_batchrsa_quic_support != ngx_batchrsa_quic_stall_fails);
}


/*
 * OpenSSL returns if nginx consumes none of a message, and offers it again in
 * the next call. nginx consumes none while it lacks the client's transport
 * parameters. So we hide those for one message, and undo the error that this
 * causes.
 */

ngx_int_t
ngx_batchrsa_stall_quic(ngx_batchrsa_handshake_t *hs, int where)
{
    ngx_log_t             *log;
    ngx_quic_connection_t *qc;

    if (hs->tls->quic_log) {
        return ngx_batchrsa_restore_parameters(hs, where);
    }

    if (where != SSL_CB_ACCEPT_LOOP
        || !ngx_batchrsa_has_quic_bio(hs, BIO_TYPE_NULL)
        || SSL_get_state(hs->ssl_conn) != TLS_ST_SW_ENCRYPTED_EXTENSIONS)
    {
        return NGX_DECLINED;
    }

    qc = ngx_quic_get_connection(hs->connection);

    if (qc->client_tp_done && qc->error == 0) {
        qc->client_tp_done = 0;

        /* nginx logs the missing parameters at the level "info" */

        log = hs->connection->log;

        hs->tls->quic_log = log;
        hs->tls->saved_log_level = log->log_level;
        log->log_level = ngx_min(log->log_level, NGX_LOG_NOTICE);
    }

    return NGX_DECLINED;
}


static ngx_int_t
ngx_batchrsa_restore_parameters(ngx_batchrsa_handshake_t *hs, int where)
{
    ngx_quic_connection_t *qc;

    qc = ngx_quic_get_connection(hs->connection);
    qc->client_tp_done = 1;

    hs->tls->quic_log->log_level = hs->tls->saved_log_level;
    hs->tls->quic_log = NULL;

    if (where != SSL_CB_ACCEPT_EXIT || !SSL_want_write(hs->ssl_conn)) {
        if (ngx_batchrsa_quic_support == ngx_batchrsa_quic_stall_untested) {
            ngx_batchrsa_quic_support = ngx_batchrsa_quic_stall_fails;
        }

        return NGX_ERROR;
    }

    ngx_batchrsa_quic_support = ngx_batchrsa_quic_stall_works;

    qc->error = 0;
    qc->error_reason = NULL;

    /* nginx accepts only SSL_ERROR_WANT_READ */

    BIO_clear_retry_flags(hs->tls->write_buffer);
    BIO_set_retry_read(hs->tls->write_buffer);

    ngx_batchrsa_quic_mute(hs);

    return NGX_OK;
}


#else


ngx_uint_t
ngx_batchrsa_can_stall_quic(ngx_batchrsa_handshake_t *hs)
{
    return ngx_batchrsa_has_quic_bio(hs, BIO_TYPE_MEM);
}


ngx_int_t
ngx_batchrsa_stall_quic(ngx_batchrsa_handshake_t *hs, int where)
{
    return NGX_DECLINED;
}

#endif
