/*
 * Once nginx has loaded a server's certificates: takes its objects for the
 * family's members, and notes its other certificates.
 */

#include "ngx_batchrsa_adoption.h"

#include "ngx_batchrsa_identity.h"
#include "ngx_batchrsa_tls.h"


static ngx_int_t ngx_batchrsa_adopt_identity(ngx_conf_t              *cf,
                                             ngx_batchrsa_conf_t     *conf,
                                             ngx_batchrsa_identity_t *identity);
static X509     *ngx_batchrsa_nginx_certificate(ngx_ssl_t *ssl, X509 *copy);


ngx_int_t
ngx_batchrsa_adopt_certificates(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    X509                    *cert;
    ngx_int_t                rc;
    ngx_uint_t               i;
    ngx_array_t              loaded;
    ngx_batchrsa_identity_t *identity, *member;

    if (ngx_array_init(&loaded, cf->pool, 1, sizeof(ngx_batchrsa_identity_t))
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    rc = ngx_batchrsa_tls_list_certificates(conf->ssl_conf.ssl, &loaded);
    identity = loaded.elts;

    for (i = 0; i < loaded.nelts && rc == NGX_OK; i++) {
        rc = ngx_batchrsa_adopt_identity(cf, conf, &identity[i]);
    }

    ngx_batchrsa_free_identities(&loaded);

    if (rc != NGX_OK) {
        return NGX_ERROR;
    }

    /* nginx finds a staple by the address of its own X509 */

    member = conf->members.elts;

    for (i = 0; i < conf->members.nelts; i++) {
        cert =
            ngx_batchrsa_nginx_certificate(conf->ssl_conf.ssl, member[i].cert);

        if (cert == NULL || X509_up_ref(cert) == 0) {
            ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                          "a certificate changed while it was being read, "
                          "for the server in %s:%ui",
                          conf->ssl_conf.file, conf->ssl_conf.line);
            return NGX_ERROR;
        }

        X509_free(member[i].cert);
        member[i].cert = cert;

        if (ngx_batchrsa_add_reference_socket(cf, conf, member[i].key)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return conf->members.nelts > 1 ? ngx_batchrsa_tls_prepare_rotation(conf)
                                   : NGX_OK;
}


ngx_int_t
ngx_batchrsa_add_reference_socket(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                                  EVP_PKEY *key)
{
    char       path[NGX_BATCHRSA_SOCKET_SIZE];
    ngx_str_t *entry;

    if (ngx_batchrsa_tls_get_socket(key, path) != NGX_OK) {
        return NGX_OK;
    }

    if (conf->reference_sockets == NULL) {
        conf->reference_sockets =
            ngx_array_create(cf->pool, 1, sizeof(ngx_str_t));
    }

    entry = conf->reference_sockets ? ngx_array_push(conf->reference_sockets)
                                    : NULL;
    if (entry == NULL) {
        return NGX_ERROR;
    }

    entry->len = ngx_strlen(path);
    entry->data =
        ngx_pstrdup(cf->pool, &(ngx_str_t){entry->len + 1, (u_char *) path});

    return entry->data ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_batchrsa_adopt_identity(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                            ngx_batchrsa_identity_t *identity)
{
    X509                    *cert;
    EVP_PKEY                *key;
    ngx_batchrsa_identity_t *member;
    STACK_OF(X509) * chain;

    cert = identity->cert;
    chain = identity->chain;
    key = identity->key;

    if (ngx_batchrsa_tls_is_reference(key) && conf->references == 0
        && (conf->enable || !conf->lenient))
    {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"ssl_certificate_key\" is a key reference: %s, "
                      "for the server in %s:%ui",
                      conf->enable
                          ? "name its file directly"
                          : "add \"batchrsa on\", or name the real key",
                      conf->ssl_conf.file, conf->ssl_conf.line);
        return NGX_ERROR;
    }

    if (ngx_batchrsa_add_reference_socket(cf, conf, key) != NGX_OK) {
        return NGX_ERROR;
    }

    if (!ngx_batchrsa_tls_is_reference(key) || !ngx_batchrsa_is_rsa(key)) {
        if (ngx_batchrsa_is_rsa(key) && conf->enable && !conf->inherited
            && conf->references == 0)
        {
            ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                          "\"batchrsa on\" leaves RSA to nginx until "
                          "\"ssl_certificate_key\" names a key reference, "
                          "for the server in %s:%ui",
                          conf->ssl_conf.file, conf->ssl_conf.line);
        }

        return conf->members.nelts
                   ? ngx_batchrsa_add_identity(&conf->others, cert, chain, key)
                   : NGX_OK;
    }

    if (conf->unread_key == NULL) {
        return NGX_OK;
    }

    if (ngx_batchrsa_add_identity(&conf->members, cert, chain, key) != NGX_OK) {
        return NGX_ERROR;
    }

    member = conf->members.elts;
    member->reference = *conf->unread_key;
    member->pss = EVP_PKEY_is_a(X509_get0_pubkey(cert), "RSA-PSS");

    return NGX_OK;
}


static X509 *
ngx_batchrsa_nginx_certificate(ngx_ssl_t *ssl, X509 *copy)
{
#if (nginx_version >= 1027002)

    X509     **cert;
    ngx_uint_t i;

    cert = ssl->certs.elts;

    /* of equal ones, the SSL_CTX holds the last */

    for (i = ssl->certs.nelts; i > 0; i--) {
        if (X509_cmp(cert[i - 1], copy) == 0) {
            return cert[i - 1];
        }
    }

    return NULL;

#else

    X509 *cert;

    cert = SSL_CTX_get_ex_data(ssl->ctx, ngx_ssl_certificate_index);

    while (cert && X509_cmp(cert, copy) != 0) {
        cert = X509_get_ex_data(cert, ngx_ssl_next_certificate_index);
    }

    return cert;

#endif
}
