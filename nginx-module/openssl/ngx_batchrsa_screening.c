#include "ngx_batchrsa_screening.h"

#include "ngx_batchrsa_admission.h"
#include "ngx_batchrsa_driver.h"
#include "ngx_batchrsa_selection.h"
#include "ngx_batchrsa_slots.h"
#include "ngx_batchrsa_tls.h"


static int ngx_batchrsa_screen_selection(SSL *ssl_conn, int forward_secure);


/*
 * OpenSSL asks about the signature algorithms before the certificate callback,
 * so we withdraw the server's references, and the callback may still bring a
 * key. It asks about the ciphers after that callback.
 */

int
ngx_batchrsa_screen_algorithm(SSL *ssl_conn, ngx_batchrsa_conf_t *conf,
                              const SSL_CIPHER *cipher)
{
    ngx_uint_t                overloaded;
    ngx_batchrsa_handshake_t *hs;

    overloaded = ngx_batchrsa_is_overloaded(conf);

    if ((!overloaded && conf->extension == NULL)
        || SSL_get_state(ssl_conn) != TLS_ST_SR_CLNT_HELLO
        || SSL_session_reused(ssl_conn))
    {
        return 1;
    }

    hs = ngx_batchrsa_create_handshake(ssl_conn, &ngx_batchrsa_openssl_driver);

    if (hs == NULL || ngx_batchrsa_admit_hello(hs, conf) != NGX_OK) {
        return 0;
    }

    if (!overloaded) {
        return 1;
    }

    if (SSL_version(ssl_conn) == TLS1_3_VERSION) {
        SSL_set_not_resumable_session_callback(ssl_conn,
                                               ngx_batchrsa_screen_selection);
    }

    if ((cipher && SSL_CIPHER_get_auth_nid(cipher) != NID_auth_rsa)
        || !ngx_batchrsa_has_reference(ssl_conn))
    {
        return 1;
    }

    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_shed);

    return cipher == NULL
           && ngx_batchrsa_drop_references(ssl_conn, hs->connection->pool)
                  == NGX_OK;
}


/*
 * In TLS 1.3, only two callbacks come between the selection of a certificate
 * and the key exchange. This one cannot fail the handshake, so it has OpenSSL
 * call the other, for a staple, even if the client requested none.
 */

static int
ngx_batchrsa_screen_selection(SSL *ssl_conn, int forward_secure)
{
    ngx_batchrsa_conf_t *conf;

    conf = ngx_batchrsa_get_conf(ssl_conn);

    if (ngx_batchrsa_is_overloaded(conf)
        && ngx_batchrsa_tls_is_reference(SSL_get_privatekey(ssl_conn)))
    {
        ngx_batchrsa_reject_overload(ngx_batchrsa_get_handshake(ssl_conn),
                                     conf);

        ngx_batchrsa_hook_status(SSL_get_SSL_CTX(ssl_conn), conf);
        SSL_set_tlsext_status_type(ssl_conn, TLSEXT_STATUSTYPE_ocsp);
    }

    return 0;
}


void
ngx_batchrsa_explain_failure(ngx_batchrsa_handshake_t *hs,
                             ngx_batchrsa_conf_t      *conf)
{
    if (hs->state == ngx_batchrsa_st_shedding) {
        ngx_batchrsa_reject_overload(hs, conf);
    }

    /*
     * Under "ssl_early_data on" nginx ignores handshake_rejected. This reason
     * is one that it logs as info.
     */

    if (ngx_batchrsa_is_rejection(hs->state)
        && hs->connection->ssl->try_early_data)
    {
        ERR_clear_error();
        ERR_raise(ERR_LIB_SSL, SSL_R_CALLBACK_FAILED);
    }
}
