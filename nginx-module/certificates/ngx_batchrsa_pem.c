/*
 * Reads the files that a server names as its certificates and keys.
 *
 * From 1.27.2 nginx caches what it loads, even across reloads. There we read
 * through its cache, so that both see the same objects.
 */

#include "ngx_batchrsa_pem.h"


static BIO *ngx_batchrsa_open(ngx_conf_t *cf, ngx_str_t name);
static int  ngx_batchrsa_no_password(char *buf, int size, int rwflag,
                                     void *data);


ngx_int_t
ngx_batchrsa_read_der(ngx_conf_t *cf, ngx_str_t name, char *label, u_char **der,
                      long *size)
{
    BIO       *bio;
    ngx_int_t  rc;
    ngx_uint_t encrypted;

    bio = ngx_batchrsa_open(cf, name);
    rc = NGX_ERROR;

    /* this form wipes the private keys that it passes over */

    if (bio
        && PEM_bytes_read_bio_secmem(der, size, NULL, label, bio,
                                     ngx_batchrsa_no_password, &encrypted))
    {
        rc = NGX_OK;

    } else if (bio
               && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
    {
        rc = NGX_DECLINED;
    }

    BIO_free(bio);
    ERR_clear_error();

    return rc;
}


/* Only a regular file: what we took from a pipe, nginx would miss. */

static BIO *
ngx_batchrsa_open(ngx_conf_t *cf, ngx_str_t name)
{
    ngx_file_info_t fi;

    if (ngx_batchrsa_has_prefix(&name, "data:")) {
        return BIO_new_mem_buf(name.data + sizeof("data:") - 1, -1);
    }

    if (ngx_conf_full_name(cf->cycle, &name, 1) != NGX_OK
        || ngx_file_info(name.data, &fi) == NGX_FILE_ERROR || !ngx_is_file(&fi))
    {
        return NULL;
    }

    return BIO_new_file((char *) name.data, "r");
}


ngx_batchrsa_chain_t *
ngx_batchrsa_read_chain(ngx_conf_t *cf, ngx_str_t name, ngx_uint_t flags)
{
    BIO *bio;
    STACK_OF(X509) * chain;
#if (nginx_version >= 1027002)
    char *err;
#else
    X509 *cert;
#endif

    bio = ngx_batchrsa_open(cf, name);
    if (bio == NULL) {
        return NULL;
    }

#if (nginx_version >= 1027002)

    chain =
        ngx_ssl_cache_fetch(cf, NGX_SSL_CACHE_CERT | flags, &err, &name, NULL);

#else

    chain = sk_X509_new_null();
    cert = chain ? PEM_read_bio_X509_AUX(bio, NULL, NULL, NULL) : NULL;

    while (cert && sk_X509_push(chain, cert)) {
        cert = PEM_read_bio_X509(bio, NULL, NULL, NULL);
    }

    if (cert) {
        X509_free(cert);
        sk_X509_pop_free(chain, X509_free);
        chain = NULL;
    }

#endif

    BIO_free(bio);
    ERR_clear_error();

    return chain;
}


ngx_int_t
ngx_batchrsa_read_key(ngx_conf_t *cf, ngx_str_t name, ngx_uint_t flags,
                      EVP_PKEY **key)
{
    BIO       *bio;
    ngx_uint_t encrypted;
#if (nginx_version >= 1027002)
    char *err;
#endif

    if (ngx_batchrsa_has_prefix(&name, "engine:")
        || ngx_batchrsa_has_prefix(&name, "store:"))
    {
        return NGX_OK;
    }

    bio = ngx_batchrsa_open(cf, name);
    if (bio == NULL) {
        return NGX_ERROR;
    }

#if (nginx_version >= 1027002)

    /* an empty list of passwords, so that OpenSSL asks for none */

    *key = ngx_ssl_cache_fetch(cf, NGX_SSL_CACHE_PKEY | flags, &err, &name,
                               ngx_ssl_preserve_passwords(cf, NULL));

#endif

    encrypted = 0;

    if (*key == NULL) {
        *key = PEM_read_bio_PrivateKey(bio, NULL, ngx_batchrsa_no_password,
                                       &encrypted);
    }

    BIO_free(bio);
    ERR_clear_error();

    return (*key || encrypted) ? NGX_OK : NGX_ERROR;
}


/* An encrypted key is no reference, and OpenSSL must not prompt for it. */

static int
ngx_batchrsa_no_password(char *buf, int size, int rwflag, void *data)
{
    ngx_uint_t *encrypted = data;

    *encrypted = 1;

    return -1;
}
