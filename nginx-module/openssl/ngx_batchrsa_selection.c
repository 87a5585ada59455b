#include "ngx_batchrsa_selection.h"

#include "ngx_batchrsa_admission.h"
#include "ngx_batchrsa_driver.h"
#include "ngx_batchrsa_stall.h"
#include "ngx_batchrsa_tls.h"


static void ngx_batchrsa_handle_selection(SSL                 *ssl_conn,
                                          ngx_batchrsa_conf_t *conf);
static int  ngx_batchrsa_status_callback(SSL *ssl_conn, void *arg);


void
ngx_batchrsa_track_selection(SSL *ssl_conn, ngx_batchrsa_conf_t *conf,
                             int where)
{
    OSSL_HANDSHAKE_STATE      last_message;
    ngx_batchrsa_handshake_t *hs;

    /* the peer's last message before our certificate */

    if (SSL_is_server(ssl_conn)) {
        last_message = TLS_ST_SR_CLNT_HELLO;

    } else if (SSL_version(ssl_conn) == TLS1_3_VERSION) {
        last_message = TLS_ST_CR_FINISHED;

    } else {
        last_message = TLS_ST_CR_SRVR_DONE;
    }

    if ((where & SSL_CB_LOOP) && SSL_get_state(ssl_conn) == last_message) {
        ngx_batchrsa_handle_selection(ssl_conn, conf);
        return;
    }

    if (where != SSL_CB_HANDSHAKE_DONE || SSL_is_server(ssl_conn)) {
        return;
    }

    /* the upstream may have requested no certificate */

    hs = ngx_batchrsa_get_handshake(ssl_conn);

    if (hs
        && (hs->state == ngx_batchrsa_st_armed
            || hs->state == ngx_batchrsa_st_blocking))
    {
        ngx_batchrsa_release_handshake(hs);
    }
}


/* It is repeated after a HelloRetryRequest, possibly with another selection. */

static void
ngx_batchrsa_handle_selection(SSL *ssl_conn, ngx_batchrsa_conf_t *conf)
{
    ngx_batchrsa_handshake_t *hs;

    if (SSL_session_reused(ssl_conn)
        || !ngx_batchrsa_tls_is_reference(SSL_get_privatekey(ssl_conn)))
    {
        hs = ngx_batchrsa_get_handshake(ssl_conn);

        if (hs) {
            ngx_batchrsa_transition(hs, ngx_batchrsa_ev_deselect);
        }

        return;
    }

    hs = ngx_batchrsa_create_handshake(ssl_conn, &ngx_batchrsa_openssl_driver);
    if (hs == NULL) {
        return;
    }

    if (SSL_is_server(ssl_conn)) {
        ngx_batchrsa_present_certificate(hs, conf);
    }

    ngx_batchrsa_arm_stall(hs);
}


void
ngx_batchrsa_hook_status(SSL_CTX *ctx, ngx_batchrsa_conf_t *conf)
{
    ngx_batchrsa_status_pt present;

    present = NULL;
    SSL_CTX_get_tlsext_status_cb(ctx, &present);

    if (present != ngx_batchrsa_status_callback) {
        conf->tls->next_status_callback = present;
        SSL_CTX_set_tlsext_status_cb(ctx, ngx_batchrsa_status_callback);
    }
}


/* The staple must be that of the member that is sent. */

static int
ngx_batchrsa_status_callback(SSL *ssl_conn, void *arg)
{
    ngx_batchrsa_conf_t      *conf;
    ngx_batchrsa_handshake_t *hs;

    conf = ngx_batchrsa_get_conf(ssl_conn);
    hs = ngx_batchrsa_get_handshake(ssl_conn);

    if (hs && hs->state == ngx_batchrsa_st_rejected) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }

    ngx_batchrsa_handle_selection(ssl_conn, conf);

    if (conf->tls->next_status_callback == NULL) {
        return SSL_TLSEXT_ERR_NOACK;
    }

    return conf->tls->next_status_callback(ssl_conn, arg);
}
