/*
 * An OCSP staple for each member of a family.
 *
 * nginx looks for every RSA certificate's issuer in the last one's chain, and
 * gives up on those that another CA signed. So it is kept from setting up
 * stapling until the SSL_CTX holds the issuers of all.
 */

#include "ngx_batchrsa_stapling.h"


static ngx_int_t ngx_batchrsa_add_issuers(ngx_ssl_t   *ssl,
                                          ngx_array_t *identities);


ngx_int_t
ngx_batchrsa_defer_stapling(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                            ngx_batchrsa_conf_t *prev)
{
    ngx_str_t                file;
    ngx_flag_t               stapling, compression;
    ngx_batchrsa_ssl_conf_t *ssl_conf;

    ssl_conf = &conf->ssl_conf;

    if (conf->members.nelts < 2 || ssl_conf->stapling == NULL) {
        return NGX_OK;
    }

    stapling = *ssl_conf->stapling;
    ngx_conf_merge_value(stapling, *prev->ssl_conf.stapling, 0);

    compression = 0;

    if (ssl_conf->compression) {
        compression = *ssl_conf->compression;
        ngx_conf_merge_value(compression, *prev->ssl_conf.compression, 0);
    }

    /* nginx refuses the two together, and must see both to do so */

    if (!stapling || compression) {
        return NGX_OK;
    }

    file = ssl_conf->stapling_file->data ? *ssl_conf->stapling_file
                                         : *prev->ssl_conf.stapling_file;

    if (file.len) {
        ngx_log_error(
            NGX_LOG_EMERG, cf->log, 0,
            "\"ssl_stapling_file\" holds the response for one certificate, "
            "not for a family: remove it, so that nginx asks the responder "
            "about each, for the server in %s:%ui",
            ssl_conf->file, ssl_conf->line);
        return NGX_ERROR;
    }

    *ssl_conf->stapling = 0;
    conf->stapling_deferred = 1;

    return NGX_OK;
}


ngx_int_t
ngx_batchrsa_init_stapling(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    ngx_batchrsa_ssl_conf_t *ssl_conf;

    if (!conf->stapling_deferred) {
        return NGX_OK;
    }

    ssl_conf = &conf->ssl_conf;

    if (ngx_batchrsa_add_issuers(ssl_conf->ssl, &conf->members) != NGX_OK
        || ngx_batchrsa_add_issuers(ssl_conf->ssl, &conf->others) != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* in time for the SSL module's postconfiguration to add the resolver */

    *ssl_conf->stapling = 1;

    return ngx_ssl_stapling(cf, ssl_conf->ssl, ssl_conf->stapling_file,
                            ssl_conf->stapling_responder,
                            *ssl_conf->stapling_verify);
}


/*
 * Extra certificates are not trusted, and OpenSSL sends them only for a
 * certificate with no chain of its own. Ours all have one, if only empty.
 */

static ngx_int_t
ngx_batchrsa_add_issuers(ngx_ssl_t *ssl, ngx_array_t *identities)
{
    int                      n;
    X509                    *issuer;
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *identity;

    identity = identities->elts;

    for (i = 0; i < identities->nelts; i++) {
        for (n = 0; n < (int) sk_X509_num(identity[i].chain); n++) {
            issuer = sk_X509_value(identity[i].chain, n);

            if (SSL_CTX_add_extra_chain_cert(ssl->ctx, issuer) == 0) {
                ngx_ssl_error(NGX_LOG_EMERG, ssl->log, 0,
                              "SSL_CTX_add_extra_chain_cert() failed");
                return NGX_ERROR;
            }

            X509_up_ref(issuer);
        }
    }

    return NGX_OK;
}
