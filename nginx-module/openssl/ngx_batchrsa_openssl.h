/* What the module keeps for each SSL_CTX and each handshake on OpenSSL. */

#ifndef NGX_BATCHRSA_OPENSSL_H
#define NGX_BATCHRSA_OPENSSL_H


#include "ngx_batchrsa_fiber.h"
#include "ngx_batchrsa_state.h"


typedef void (*ngx_batchrsa_info_pt)(const SSL *ssl_conn, int where, int ret);
typedef int (*ngx_batchrsa_status_pt)(SSL *ssl_conn, void *arg);
typedef int (*ngx_batchrsa_security_pt)(const SSL *ssl_conn, const SSL_CTX *ctx,
                                        int op, int bits, int nid, void *other,
                                        void *ex);


struct ngx_batchrsa_tls_conf_s {
    /* the callbacks that ours replaced, and forward to */
    ngx_batchrsa_info_pt     next_info_callback;
    ngx_batchrsa_security_pt next_security_callback;
    ngx_batchrsa_status_pt   next_status_callback;
    SSL_CTX_keylog_cb_func   next_keylog_callback;

    u_char share_taken[4]; /* by the X25519 shares that a hello offers */
};


struct ngx_batchrsa_tls_handshake_s {
    /* a counted reference from the first stall on, as nginx may free its own */
    SSL *retained_ssl;

    BIO *write_buffer; /* counted; its writes stall */

    ngx_batchrsa_fiber_t *fiber; /* while a call runs on it, or is paused */
    ngx_int_t             rc; /* of the last call that returned on the fiber */

    /* nginx's values, while we override them */
    SSL_verify_cb saved_verify_callback;
    int           saved_read_ahead;
    ngx_log_t    *quic_log; /* set only while saved_log_level is in use */
    ngx_uint_t    saved_log_level;
};


#endif /* NGX_BATCHRSA_OPENSSL_H */
