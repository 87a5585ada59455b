/*
 * AWS-LC has one slot for each type of key, and no function that selects one.
 * Setting a slot's certificate again selects it, and keeps its chain and key.
 */

#include "certificates/ngx_batchrsa_identity.h"
#include "ngx_batchrsa_tls.h"


static ngx_uint_t ngx_batchrsa_is_replaced(ngx_ssl_t *ssl, ngx_uint_t index);


/* It uses a temporary SSL, so that the SSL_CTX stays as nginx left it. */

ngx_int_t
ngx_batchrsa_tls_list_certificates(ngx_ssl_t *ssl, ngx_array_t *identities)
{
    SSL       *ssl_conn;
    X509     **cert;
    ngx_int_t  rc;
    ngx_uint_t i;
    STACK_OF(X509) * chain;

    ssl_conn = SSL_new(ssl->ctx);
    rc = ssl_conn ? NGX_OK : NGX_ERROR;
    cert = ssl->certs.elts;

    for (i = 0; i < ssl->certs.nelts && rc == NGX_OK; i++) {
        if (ngx_batchrsa_is_replaced(ssl, i)) {
            continue;
        }

        if (!SSL_use_certificate(ssl_conn, cert[i])
            || !SSL_get0_chain_certs(ssl_conn, &chain))
        {
            rc = NGX_ERROR;

        } else if (SSL_get_privatekey(ssl_conn)) {
            rc = ngx_batchrsa_add_identity(identities, cert[i], chain,
                                           SSL_get_privatekey(ssl_conn));
        }
    }

    SSL_free(ssl_conn);

    if (rc != NGX_OK) {
        ngx_ssl_error(NGX_LOG_EMERG, ssl->log, 0,
                      "batchrsa: cannot list the certificates of an SSL_CTX");
    }

    return rc;
}


/* Returns whether nginx loaded another certificate into the same slot later. */

static ngx_uint_t
ngx_batchrsa_is_replaced(ngx_ssl_t *ssl, ngx_uint_t index)
{
    X509     **cert;
    ngx_uint_t i;

    cert = ssl->certs.elts;

    for (i = index + 1; i < ssl->certs.nelts; i++) {
        if (EVP_PKEY_id(X509_get0_pubkey(cert[i]))
            == EVP_PKEY_id(X509_get0_pubkey(cert[index])))
        {
            return 1;
        }
    }

    return 0;
}


/*
 * AWS-LC sizes the operation's buffer for the certificate that it selected
 * before rotation, so that must be the largest member. This also selects the
 * RSA slot: stapling appends issuers to the selected slot's chain, and rotation
 * replaces only this one.
 */

ngx_int_t
ngx_batchrsa_tls_prepare_rotation(ngx_batchrsa_conf_t *conf)
{
    SSL_CTX                 *ctx;
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *member, *largest;

    ctx = conf->ssl_conf.ssl->ctx;
    member = conf->members.elts;
    largest = member;

    for (i = 1; i < conf->members.nelts; i++) {
        if (EVP_PKEY_size(member[i].key) >= EVP_PKEY_size(largest->key)) {
            largest = &member[i];
        }
    }

    if (!SSL_CTX_use_certificate(ctx, largest->cert)
        || !SSL_CTX_set1_chain(ctx, largest->chain)
        || !SSL_CTX_use_PrivateKey(ctx, largest->key))
    {
        ngx_ssl_error(NGX_LOG_EMERG, conf->ssl_conf.ssl->log, 0,
                      "batchrsa: cannot select the member \"%s\"",
                      ngx_batchrsa_printable_name(&largest->reference));
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* SSL_use_cert_and_key() would drop the X509, by which nginx finds a staple. */

ngx_int_t
ngx_batchrsa_tls_use_identity(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                              ngx_batchrsa_identity_t *identity)
{
    SSL *ssl_conn;

    ssl_conn = c->ssl->connection;

    return SSL_use_certificate(ssl_conn, identity->cert)
                   && SSL_set1_chain(ssl_conn, identity->chain)
                   && SSL_use_PrivateKey(ssl_conn, identity->key)
               ? NGX_OK
               : NGX_ERROR;
}
