/*
 * A stall always asks for a read, even in a write: nginx watches for reads
 * already, so that costs no system call.
 */

#include "ngx_batchrsa_stall.h"

#include "ngx_batchrsa_handshake.h"
#include "ngx_batchrsa_quic_stall.h"


static ngx_int_t ngx_batchrsa_hook_buffer(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_unhook_buffer(ngx_batchrsa_handshake_t *hs);
static BIO      *ngx_batchrsa_find_buffer(SSL *ssl_conn);
static long ngx_batchrsa_note_push(BIO *bio, int operation, const char *argp,
                                   size_t len, int argi, long argl, int ret,
                                   size_t *processed);
static long ngx_batchrsa_stall_callback(BIO *bio, int operation,
                                        const char *argp, size_t len, int argi,
                                        long argl, int ret, size_t *processed);
static void ngx_batchrsa_begin_stall(ngx_batchrsa_handshake_t *hs);
static ngx_uint_t ngx_batchrsa_writes_certificate(SSL *ssl_conn);


void
ngx_batchrsa_arm_stall(ngx_batchrsa_handshake_t *hs)
{
    ngx_uint_t        can_stall;
    ngx_connection_t *c;

    c = hs->connection;

    /* a renegotiation runs in a read, which nginx may repeat at any time */

    can_stall = !c->ssl->handshaked
                && (c->type != SOCK_DGRAM || ngx_batchrsa_can_stall_quic(hs))
                && ngx_batchrsa_hook_buffer(hs) == NGX_OK;

    ngx_batchrsa_transition(hs, can_stall ? ngx_batchrsa_ev_arm
                                          : ngx_batchrsa_ev_block);
}


static ngx_int_t
ngx_batchrsa_hook_buffer(ngx_batchrsa_handshake_t *hs)
{
    BIO *buffer;

    if (hs->tls->write_buffer && BIO_next(hs->tls->write_buffer)) {
        return NGX_OK;
    }

    /*
     * With early data enabled, OpenSSL unlinks the buffer after a
     * HelloRetryRequest, and creates another for the second ClientHello.
     */

    ngx_batchrsa_unhook_buffer(hs);

    buffer = ngx_batchrsa_find_buffer(hs->ssl_conn);

    if (buffer == NULL || BIO_up_ref(buffer) == 0) {
        return NGX_ERROR;
    }

    hs->tls->write_buffer = buffer;

    BIO_set_callback_arg(buffer, (char *) hs);
    BIO_set_callback_ex(buffer, ngx_batchrsa_stall_callback);

    return NGX_OK;
}


static void
ngx_batchrsa_unhook_buffer(ngx_batchrsa_handshake_t *hs)
{
    if (hs->tls->write_buffer) {
        BIO_set_callback_ex(hs->tls->write_buffer, NULL);
        BIO_free(hs->tls->write_buffer);
        hs->tls->write_buffer = NULL;
    }
}


/*
 * OpenSSL gathers a flight in a buffer, which SSL_get_wbio() skips. Setting the
 * socket's BIO again pushes the buffer onto it, and a push tells its address.
 */

static BIO *
ngx_batchrsa_find_buffer(SSL *ssl_conn)
{
    BIO               *socket, *buffer;
    char              *arg;
    BIO_callback_fn_ex callback;

    socket = SSL_get_wbio(ssl_conn);

    if (BIO_up_ref(socket) == 0) {
        return NULL;
    }

    buffer = NULL;
    callback = BIO_get_callback_ex(socket);
    arg = BIO_get_callback_arg(socket);

    BIO_set_callback_ex(socket, ngx_batchrsa_note_push);
    BIO_set_callback_arg(socket, (char *) &buffer);

    SSL_set0_wbio(ssl_conn, socket);

    BIO_set_callback_ex(socket, callback);
    BIO_set_callback_arg(socket, arg);

    return buffer;
}


static long
ngx_batchrsa_note_push(BIO *bio, int operation, const char *argp, size_t len,
                       int argi, long argl, int ret, size_t *processed)
{
    if (operation == BIO_CB_CTRL && argi == BIO_CTRL_PUSH) {
        *(const void **) BIO_get_callback_arg(bio) = argp;
    }

    return ret;
}


/* Runs before each read or write. Returning ret lets it proceed. */

static long
ngx_batchrsa_stall_callback(BIO *bio, int operation, const char *argp,
                            size_t len, int argi, long argl, int ret,
                            size_t *processed)
{
    ngx_batchrsa_handshake_t *hs;

    if (operation != BIO_CB_WRITE && operation != BIO_CB_READ) {
        return ret;
    }

    hs = (ngx_batchrsa_handshake_t *) BIO_get_callback_arg(bio);

    switch (hs->state) {

    case ngx_batchrsa_st_armed:
    case ngx_batchrsa_st_stalled:
        if (!ngx_batchrsa_writes_certificate(hs->ssl_conn)) {
            return ret;
        }

        ngx_batchrsa_begin_stall(hs);
        break;

    case ngx_batchrsa_st_running:
        if (SSL_get_state(hs->ssl_conn) != TLS_ST_CW_FINISHED) {
            return ret;
        }

        /* a client whose certificate does not suit the server signs nothing */

        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_succeed);
        break;

    case ngx_batchrsa_st_completed:
    case ngx_batchrsa_st_aborted: /* its descriptor may have been reused */
        break;

    case ngx_batchrsa_st_rejected:
        if (!ngx_batchrsa_writes_certificate(hs->ssl_conn)) {
            return ret;
        }

        /* no callback could fail it after the selection, so this write does */

        BIO_clear_retry_flags(bio);
        ERR_raise(ERR_LIB_SSL, SSL_R_CALLBACK_FAILED);
        return -1;

    default:
        return ret;
    }

    BIO_clear_retry_flags(bio);
    BIO_set_retry_read(bio);

    return -1;
}


static void
ngx_batchrsa_begin_stall(ngx_batchrsa_handshake_t *hs)
{
    if (hs->tls->retained_ssl == NULL) {
        hs->tls->retained_ssl = hs->ssl_conn;
        SSL_up_ref(hs->ssl_conn);
    }

    ngx_batchrsa_stall_handshake(hs);
}


static ngx_uint_t
ngx_batchrsa_writes_certificate(SSL *ssl_conn)
{
    switch (SSL_get_state(ssl_conn)) {

#ifdef SSL_OP_NO_TX_CERTIFICATE_COMPRESSION
    case TLS_ST_SW_COMP_CERT:
    case TLS_ST_CW_COMP_CERT:
#endif
    case TLS_ST_SW_CERT:
    case TLS_ST_CW_CERT:
        return 1;

    default:
        return 0;
    }
}


void
ngx_batchrsa_track_stall(ngx_batchrsa_handshake_t *hs, int where)
{
    if (hs->state != ngx_batchrsa_st_armed) {
        return;
    }

    switch (ngx_batchrsa_stall_quic(hs, where)) {

    case NGX_OK:
        ngx_batchrsa_begin_stall(hs);
        break;

    case NGX_ERROR:
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_block);
        break;

    default:
        /* if the certificate went out without a stall, the operation is next */

        if ((where & SSL_CB_LOOP)
            && ngx_batchrsa_writes_certificate(hs->ssl_conn))
        {
            ngx_batchrsa_transition(hs, ngx_batchrsa_ev_block);
        }
    }
}


/*
 * A signature is followed by a write, but a key exchange by a read. That must
 * reach the socket to stall, so OpenSSL may not read ahead meanwhile.
 */

void
ngx_batchrsa_stall_reads(ngx_batchrsa_handshake_t *hs)
{
    BIO *socket;
    SSL *ssl_conn;

    ssl_conn = hs->ssl_conn;
    socket = SSL_get_rbio(ssl_conn);

    if (!SSL_is_server(ssl_conn)
        || SSL_CIPHER_get_kx_nid(SSL_get_pending_cipher(ssl_conn)) != NID_kx_rsa
        || BIO_get_callback_ex(socket))
    {
        return;
    }

    hs->tls->saved_read_ahead = SSL_get_read_ahead(ssl_conn);
    SSL_set_read_ahead(ssl_conn, 0);

    BIO_set_callback_arg(socket, (char *) hs);
    BIO_set_callback_ex(socket, ngx_batchrsa_stall_callback);
}


void
ngx_batchrsa_remove_stalls(ngx_batchrsa_handshake_t *hs)
{
    BIO *socket;
    SSL *ssl_conn;

    ngx_batchrsa_unhook_buffer(hs);

    ssl_conn = hs->tls->retained_ssl;
    if (ssl_conn == NULL) {
        return;
    }

    socket = SSL_get_rbio(ssl_conn);

    if (socket && BIO_get_callback_ex(socket) == ngx_batchrsa_stall_callback) {
        BIO_set_callback_ex(socket, NULL);
        SSL_set_read_ahead(ssl_conn, hs->tls->saved_read_ahead);
    }

    hs->tls->retained_ssl = NULL;
    SSL_free(ssl_conn);
}
