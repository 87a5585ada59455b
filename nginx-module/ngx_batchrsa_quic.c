#include "ngx_batchrsa_quic.h"


#if (NGX_QUIC)

#include <ngx_event_quic_connection.h>

/* The module also loads into a build of the same release without QUIC. */
#pragma weak ngx_quic_close_connection

/* No CRYPTO frame ends at this offset or beyond. */
#define NGX_BATCHRSA_MUTED_OFFSET ((uint64_t) 1 << 63)


struct ngx_batchrsa_quic_s {
    uint64_t saved_offsets[NGX_QUIC_SEND_CTX_LAST];
};


ngx_int_t
ngx_batchrsa_quic_init(ngx_batchrsa_handshake_t *hs)
{
    ngx_connection_t *c;

    c = hs->connection;

    if (c->type != SOCK_DGRAM || c->listening == NULL || !c->listening->quic) {
        return NGX_OK;
    }

    hs->quic = ngx_pcalloc(c->pool, sizeof(ngx_batchrsa_quic_t));

    return hs->quic ? NGX_OK : NGX_ERROR;
}


/*
 * A client has no new CRYPTO data until our flight is complete, so we make
 * nginx treat all as duplicate. It still handles acknowledgements and timers.
 */

void
ngx_batchrsa_quic_mute(ngx_batchrsa_handshake_t *hs)
{
    uint64_t  *offset;
    ngx_uint_t i;

    for (i = 0; hs->quic && i < NGX_QUIC_SEND_CTX_LAST; i++) {
        offset =
            &ngx_quic_get_connection(hs->connection)->send_ctx[i].crypto.offset;

        if (*offset != NGX_BATCHRSA_MUTED_OFFSET) {
            hs->quic->saved_offsets[i] = *offset;
            *offset = NGX_BATCHRSA_MUTED_OFFSET;
        }
    }
}


void
ngx_batchrsa_quic_unmute(ngx_batchrsa_handshake_t *hs)
{
    uint64_t  *offset;
    ngx_uint_t i;

    for (i = 0; hs->quic && i < NGX_QUIC_SEND_CTX_LAST; i++) {
        offset =
            &ngx_quic_get_connection(hs->connection)->send_ctx[i].crypto.offset;

        if (*offset == NGX_BATCHRSA_MUTED_OFFSET) {
            *offset = hs->quic->saved_offsets[i];
        }
    }
}


ngx_int_t
ngx_batchrsa_quic_continue(ngx_connection_t *c)
{
    int n;

    ERR_clear_error();

    n = SSL_do_handshake(c->ssl->connection);

    /* with early data enabled, it returns 1 after the server's flight */

    if (n == 1 || SSL_get_error(c->ssl->connection, n) == SSL_ERROR_WANT_READ) {
        return NGX_AGAIN;
    }

    if (c->ssl->handshake_rejected) {
        (void) ngx_connection_error(c, 0, "handshake rejected");
        ERR_clear_error();

    } else {
        ngx_ssl_error(NGX_LOG_ERR, c->log, 0, "SSL_do_handshake() failed");
    }

    return NGX_ERROR;
}


void
ngx_batchrsa_quic_close(ngx_connection_t *c)
{
    ngx_quic_close_connection(c, NGX_ERROR);
}


#else /* hs->quic stays NULL */


ngx_int_t
ngx_batchrsa_quic_init(ngx_batchrsa_handshake_t *hs)
{
    return NGX_OK;
}


void
ngx_batchrsa_quic_mute(ngx_batchrsa_handshake_t *hs)
{
}


void
ngx_batchrsa_quic_unmute(ngx_batchrsa_handshake_t *hs)
{
}


ngx_int_t
ngx_batchrsa_quic_continue(ngx_connection_t *c)
{
    return NGX_ERROR;
}


void
ngx_batchrsa_quic_close(ngx_connection_t *c)
{
}

#endif
