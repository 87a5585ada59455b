#include "ngx_batchrsa_slots.h"

#include "certificates/ngx_batchrsa_identity.h"
#include "ngx_batchrsa_tls.h"


static ngx_int_t ngx_batchrsa_use_identity(SSL                     *ssl_conn,
                                           ngx_batchrsa_identity_t *identity);


ngx_int_t
ngx_batchrsa_tls_list_certificates(ngx_ssl_t *ssl, ngx_array_t *identities)
{
    X509     *current;
    long      more;
    ngx_int_t rc;
    STACK_OF(X509) * chain;

    current = SSL_CTX_get0_certificate(ssl->ctx);
    rc = NGX_OK;

    for (more = SSL_CTX_set_current_cert(ssl->ctx, SSL_CERT_SET_FIRST);
         more && rc == NGX_OK;
         more = SSL_CTX_set_current_cert(ssl->ctx, SSL_CERT_SET_NEXT))
    {
        chain = NULL;
        SSL_CTX_get0_chain_certs(ssl->ctx, &chain);

        rc = ngx_batchrsa_add_identity(
            identities, SSL_CTX_get0_certificate(ssl->ctx), chain,
            SSL_CTX_get0_privatekey(ssl->ctx));
    }

    /* other modules expect the current one to be the last that nginx loaded */

    (void) SSL_CTX_select_current_cert(ssl->ctx, current);

    return rc;
}


/* On OpenSSL, any member can replace any other. */

ngx_int_t
ngx_batchrsa_tls_prepare_rotation(ngx_batchrsa_conf_t *conf)
{
    return NGX_OK;
}


ngx_int_t
ngx_batchrsa_tls_use_identity(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                              ngx_batchrsa_identity_t *identity)
{
    /* OpenSSL would keep, and send, the last member's compressed form */

    if (conf->compressed
        && ngx_batchrsa_drop_references(c->ssl->connection, c->pool) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_batchrsa_use_identity(c->ssl->connection, identity);
}


static ngx_int_t
ngx_batchrsa_use_identity(SSL *ssl_conn, ngx_batchrsa_identity_t *identity)
{
    return SSL_use_cert_and_key(ssl_conn, identity->cert, identity->key,
                                identity->chain, 1)
               ? NGX_OK
               : NGX_ERROR;
}


ngx_uint_t
ngx_batchrsa_has_reference(SSL *ssl_conn)
{
    long more;

    for (more = SSL_set_current_cert(ssl_conn, SSL_CERT_SET_FIRST); more;
         more = SSL_set_current_cert(ssl_conn, SSL_CERT_SET_NEXT))
    {
        if (ngx_batchrsa_tls_is_reference(SSL_get_privatekey(ssl_conn))) {
            return 1;
        }
    }

    return 0;
}


ngx_int_t
ngx_batchrsa_drop_references(SSL *ssl_conn, ngx_pool_t *pool)
{
    long                     more;
    EVP_PKEY                *key;
    ngx_int_t                rc;
    ngx_uint_t               i;
    ngx_array_t              others;
    ngx_batchrsa_identity_t *other;
    STACK_OF(X509) * chain;

    if (ngx_array_init(&others, pool, 1, sizeof(ngx_batchrsa_identity_t))
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    rc = NGX_OK;

    for (more = SSL_set_current_cert(ssl_conn, SSL_CERT_SET_FIRST);
         more && rc == NGX_OK;
         more = SSL_set_current_cert(ssl_conn, SSL_CERT_SET_NEXT))
    {
        key = SSL_get_privatekey(ssl_conn);

        if (!ngx_batchrsa_tls_is_reference(key)) {
            chain = NULL;
            SSL_get0_chain_certs(ssl_conn, &chain);

            rc = ngx_batchrsa_add_identity(
                &others, SSL_get_certificate(ssl_conn), chain, key);
        }
    }

    /* OpenSSL can forget only all at once */

    if (rc == NGX_OK) {
        SSL_certs_clear(ssl_conn);
    }

    other = others.elts;

    for (i = 0; i < others.nelts && rc == NGX_OK; i++) {
        rc = ngx_batchrsa_use_identity(ssl_conn, &other[i]);
    }

    ngx_batchrsa_free_identities(&others);

    return rc;
}
