/*
 * Finds a server's key references, and the mistakes around them.
 *
 * An SSL_CTX has one place for an RSA certificate, so nginx keeps only the
 * last chain and key. We read the files too. Doing so first lets us explain a
 * mismatch that nginx would report in OpenSSL's words. Decoding them costs half
 * of nginx's start, so a lone pair that looks right is left to nginx.
 */

#include "ngx_batchrsa_certificates.h"

#include "formats/keyref.h"
#include "ngx_batchrsa_identity.h"
#include "ngx_batchrsa_pem.h"
#include "ngx_batchrsa_tls.h"


#ifndef NGX_SSL_CACHE_INVALIDATE
#define NGX_SSL_CACHE_INVALIDATE 0
#endif


static ngx_uint_t ngx_batchrsa_looks_right(ngx_conf_t          *cf,
                                           ngx_batchrsa_conf_t *conf,
                                           ngx_str_t *cert, ngx_str_t *key);
static ngx_uint_t ngx_batchrsa_holds_key(u_char *der, size_t size,
                                         struct keyref *ref);
static ngx_int_t  ngx_batchrsa_read_pair(ngx_conf_t          *cf,
                                         ngx_batchrsa_conf_t *conf,
                                         ngx_str_t *cert, ngx_str_t *key,
                                         ngx_str_t **real_keys);
static ngx_int_t  ngx_batchrsa_load_pair(ngx_conf_t *cf, ngx_str_t *cert,
                                         ngx_str_t *key, ngx_uint_t flags,
                                         ngx_batchrsa_identity_t *identity);
static ngx_int_t  ngx_batchrsa_add_member(ngx_batchrsa_conf_t     *conf,
                                          ngx_batchrsa_identity_t *identity);
static void       ngx_batchrsa_check_family(ngx_conf_t          *cf,
                                            ngx_batchrsa_conf_t *conf);
static void       ngx_batchrsa_cleanup_certificates(void *data);


ngx_int_t
ngx_batchrsa_read_certificates(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    ngx_str_t *cert, *key, *real_key, *real_keys[2] = {NULL, NULL};
    ngx_uint_t i, n;
    ngx_batchrsa_identity_t *member;
    ngx_pool_cleanup_t      *cln;
    ngx_batchrsa_ssl_conf_t *ssl_conf;

    ssl_conf = &conf->ssl_conf;

    cert = ssl_conf->certificates->elts;
    key = ssl_conf->certificate_keys->elts;
    n = ngx_min(ssl_conf->certificates->nelts,
                ssl_conf->certificate_keys->nelts);

    cln = ngx_pool_cleanup_add(cf->pool, 0);

    if (cln == NULL
        || ngx_array_init(&conf->members, cf->pool, n,
                          sizeof(ngx_batchrsa_identity_t))
               != NGX_OK
        || ngx_array_init(&conf->others, cf->pool, 1,
                          sizeof(ngx_batchrsa_identity_t))
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    cln->handler = ngx_batchrsa_cleanup_certificates;
    cln->data = conf;

    if (n == 1 && ngx_batchrsa_looks_right(cf, conf, cert, key)) {
        conf->unread_key = key;
        return NGX_OK;
    }

    for (i = 0; i < n; i++) {
        if (ngx_batchrsa_read_pair(cf, conf, &cert[i], &key[i], real_keys)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    member = conf->members.elts;
    real_key = NULL;

    for (i = 0; i < conf->members.nelts && real_key == NULL; i++) {
        real_key = real_keys[member[i].pss];
    }

    if (real_key) {
        ngx_log_error(
            NGX_LOG_EMERG, cf->log, 0,
            "\"%s\" is not a key reference, and only references can be "
            "rotated: name the output of \"batchrsa keyref CERTIFICATE\" "
            "in \"ssl_certificate_key\", or keep one RSA certificate, "
            "for the server in %s:%ui",
            ngx_batchrsa_printable_name(real_key), ssl_conf->file,
            ssl_conf->line);
        return NGX_ERROR;
    }

    ngx_batchrsa_check_family(cf, conf);

    return NGX_OK;
}


/* A real key, or a reference whose numbers are in the certificate. */

static ngx_uint_t
ngx_batchrsa_looks_right(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                         ngx_str_t *cert, ngx_str_t *key)
{
    long          size;
    u_char       *der;
    ngx_int_t     rc;
    ngx_uint_t    right;
    struct keyref ref;

    rc = ngx_batchrsa_read_der(cf, *key, KEYREF_PEM_LABEL, &der, &size);
    if (rc != NGX_OK) {
        return rc == NGX_DECLINED;
    }

    right = (keyref_parse_der(&ref, der, size) == KEYREF_OK);
    OPENSSL_secure_free(der);

    if (!right
        || ngx_batchrsa_read_der(cf, *cert, PEM_STRING_X509_TRUSTED, &der,
                                 &size)
               != NGX_OK)
    {
        return 0;
    }

    right = ngx_batchrsa_holds_key(der, size, &ref);
    OPENSSL_secure_free(der);

    conf->references = right;

    return right;
}


/* The types of RSA key share their numbers, so only rsaEncryption is judged. */

static ngx_uint_t
ngx_batchrsa_holds_key(u_char *der, size_t size, struct keyref *ref)
{
    u_char      *found, numbers[2 * KEYREF_MAX_NUMBER_BYTES + 2], *last;
    ASN1_OBJECT *type;

    if (ref->type->id != BATCHRSA_KEY_RSA) {
        return memmem(der, size, ref->point, ref->point_size) != NULL;
    }

    last = ngx_cpymem(numbers, ref->modulus, ref->modulus_size);
    *last++ = V_ASN1_INTEGER;
    *last++ = (u_char) ref->exponent_size;
    last = ngx_cpymem(last, ref->exponent, ref->exponent_size);

    found = memmem(der, size, numbers, last - numbers);

    type = OBJ_nid2obj(NID_rsaEncryption);

    return found && !ref->pss.only
           && memmem(der, size, OBJ_get0_data(type), OBJ_length(type));
}


/*
 * An RSA reference joins the members. A real key is noted in real_keys, which
 * has a place for RSA and one for RSA-PSS. What nginx will refuse is left to
 * it.
 */

static ngx_int_t
ngx_batchrsa_read_pair(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                       ngx_str_t *cert, ngx_str_t *key, ngx_str_t **real_keys)
{
    EVP_PKEY               *public_key;
    ngx_int_t               rc;
    ngx_batchrsa_identity_t identity;

    rc = ngx_batchrsa_load_pair(cf, cert, key, 0, &identity);

    if (rc == NGX_DECLINED && NGX_SSL_CACHE_INVALIDATE) {
        /* as nginx does: its cache may have missed the change of one file */

        ngx_batchrsa_free_identity(&identity);
        rc = ngx_batchrsa_load_pair(cf, cert, key, NGX_SSL_CACHE_INVALIDATE,
                                    &identity);
    }

    public_key = (rc == NGX_ERROR) ? NULL : X509_get0_pubkey(identity.cert);

    identity.reference = *key;
    identity.pss = public_key && EVP_PKEY_is_a(public_key, "RSA-PSS");

    if (!ngx_batchrsa_tls_is_reference(identity.key)) {
        if (ngx_batchrsa_is_rsa(public_key)) {
            real_keys[identity.pss] = key;
        }

        ngx_batchrsa_free_identity(&identity);
        return NGX_OK;
    }

    if (rc == NGX_DECLINED) {
        ngx_log_error(
            NGX_LOG_EMERG, cf->log, 0,
            "key reference \"%V\" does not match certificate \"%V\": "
            "list each \"ssl_certificate_key\" in the order of its "
            "\"ssl_certificate\", or make the reference again with "
            "\"batchrsa keyref CERTIFICATE\", for the server in %s:%ui",
            key, cert, conf->ssl_conf.file, conf->ssl_conf.line);

        ngx_batchrsa_free_identity(&identity);
        return NGX_ERROR;
    }

    conf->references++;

    if (!ngx_batchrsa_is_rsa(identity.key)) {
        /* it has no family, so nginx's own copy serves */

        ngx_batchrsa_free_identity(&identity);
        return NGX_OK;
    }

    return ngx_batchrsa_add_member(conf, &identity);
}


/* NGX_DECLINED if the two do not match. The identity is always to be freed. */

static ngx_int_t
ngx_batchrsa_load_pair(ngx_conf_t *cf, ngx_str_t *cert, ngx_str_t *key,
                       ngx_uint_t flags, ngx_batchrsa_identity_t *identity)
{
    ngx_memzero(identity, sizeof(ngx_batchrsa_identity_t));

    identity->chain = ngx_batchrsa_read_chain(cf, *cert, flags);
    identity->cert = sk_X509_shift(identity->chain);

    if (identity->cert == NULL
        || ngx_batchrsa_read_key(cf, *key, flags, &identity->key) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (identity->key
        && X509_check_private_key(identity->cert, identity->key) != 1)
    {
        return NGX_DECLINED;
    }

    return NGX_OK;
}


/* Takes over the identity. A pair that is listed again replaces itself. */

static ngx_int_t
ngx_batchrsa_add_member(ngx_batchrsa_conf_t     *conf,
                        ngx_batchrsa_identity_t *identity)
{
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *member;

    member = conf->members.elts;

    for (i = 0; i < conf->members.nelts; i++) {
        if (X509_cmp(member[i].cert, identity->cert) == 0) {
            ngx_batchrsa_free_identity(&member[i]);
            member[i] = *identity;
            return NGX_OK;
        }
    }

    member = ngx_array_push(&conf->members);
    if (member == NULL) {
        ngx_batchrsa_free_identity(identity);
        return NGX_ERROR;
    }

    *member = *identity;

    return NGX_OK;
}


static void
ngx_batchrsa_check_family(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    BIGNUM                  *first, *modulus;
    ngx_uint_t               i, mixed;
    ngx_batchrsa_identity_t *member;

    member = conf->members.elts;
    first = NULL;
    mixed = 0;

    for (i = 0; i < conf->members.nelts; i++) {
        modulus = NULL;

        if (member[i].pss != member[0].pss
            || !EVP_PKEY_get_bn_param(X509_get0_pubkey(member[i].cert), "n",
                                      &modulus))
        {
            continue;
        }

        if (first == NULL) {
            first = modulus;
            continue;
        }

        mixed |= (BN_cmp(first, modulus) != 0);
        BN_free(modulus);
    }

    BN_free(first);

    if (mixed) {
        ngx_log_error(
            NGX_LOG_WARN, cf->log, 0,
            "the RSA certificates are not of one key family, so rotating "
            "them gains less, for the server in %s:%ui",
            conf->ssl_conf.file, conf->ssl_conf.line);
    }
}


static void
ngx_batchrsa_cleanup_certificates(void *data)
{
    ngx_batchrsa_conf_t *conf = data;

    ngx_batchrsa_free_identities(&conf->members);
    ngx_batchrsa_free_identities(&conf->others);
}
