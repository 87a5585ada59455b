/* Reads and checks the keys that a server's modes need. All are public. */

#include "ngx_cooperative.h"

#include "formats/keyref.h"
#include "provider/provider.h"


static ngx_int_t ngx_cooperative_read_references(ngx_conf_t             *cf,
                                                 ngx_cooperative_conf_t *conf,
                                                 ngx_str_t     *pattern,
                                                 struct keyref *first);
static ngx_int_t ngx_cooperative_read_reference(ngx_conf_t             *cf,
                                                ngx_cooperative_conf_t *conf,
                                                char                   *name,
                                                struct keyref          *first);
static ngx_int_t ngx_cooperative_add_member(ngx_conf_t             *cf,
                                            ngx_cooperative_conf_t *conf,
                                            struct keyref          *ref,
                                            struct keyref *first, char *name);
static uint32_t  ngx_cooperative_exponent_of(struct keyref *ref);
static int       ngx_cooperative_compare(const void *one, const void *two);
static ngx_int_t ngx_cooperative_load_aided(ngx_conf_t             *cf,
                                            ngx_cooperative_conf_t *conf);
static ngx_int_t ngx_cooperative_ensure_chain(SSL_CTX *aided);
static ngx_int_t ngx_cooperative_check_aided(ngx_conf_t             *cf,
                                             ngx_cooperative_conf_t *conf,
                                             X509                   *cert);
static ngx_int_t ngx_cooperative_check_size(ngx_conf_t             *cf,
                                            ngx_cooperative_conf_t *conf,
                                            uint32_t mode, size_t size);
static void      ngx_cooperative_free_aided(void *data);


/* The family is the keys of the server's certificates, and those named. */

ngx_int_t
ngx_cooperative_read_family(ngx_conf_t *cf, ngx_cooperative_conf_t *conf)
{
    ngx_str_t               *pattern;
    ngx_uint_t               i;
    struct keyref            first, ref;
    ngx_batchrsa_identity_t *certified;

    if (ngx_array_init(&conf->family, cf->pool, 8,
                       sizeof(ngx_cooperative_member_t))
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    certified = conf->server->members.elts;

    if (!keyref_from_pkey(&first, X509_get0_pubkey(certified[0].cert))) {
        return NGX_ERROR;
    }

    for (i = 0; i < conf->server->members.nelts; i++) {
        if (!keyref_from_pkey(&ref, X509_get0_pubkey(certified[i].cert))
            || ngx_cooperative_add_member(cf, conf, &ref, &first,
                                          "ssl_certificate")
                   != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    for (i = 0; conf->references && i < conf->references->nelts; i++) {
        pattern = (ngx_str_t *) conf->references->elts + i;

        if (ngx_cooperative_read_references(cf, conf, pattern, &first)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    if (conf->family.nelts < 2) {
        return ngx_cooperative_conf_error(
            cf, conf,
            "one key is no family: name the references of all its members "
            "in \"batchrsa_one_certificate\"");
    }

    ngx_qsort(conf->family.elts, conf->family.nelts,
              sizeof(ngx_cooperative_member_t), ngx_cooperative_compare);

    return ngx_cooperative_check_size(
        cf, conf, conf->modes & BATCHRSA_SIBLING_POWERS, first.modulus_size);
}


static ngx_int_t
ngx_cooperative_read_references(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                                ngx_str_t *pattern, struct keyref *first)
{
    size_t    i;
    glob_t    found;
    ngx_int_t rc;

    /* a pattern that matches nothing stays as it is, and fails to open */

    if (glob((char *) pattern->data, GLOB_NOCHECK, NULL, &found) != 0) {
        return ngx_cooperative_conf_error(cf, conf, "glob(\"%V\") failed",
                                          pattern);
    }

    rc = NGX_OK;

    for (i = 0; rc == NGX_OK && i < found.gl_pathc; i++) {
        rc = ngx_cooperative_read_reference(cf, conf, found.gl_pathv[i], first);
    }

    globfree(&found);

    return rc;
}


static ngx_int_t
ngx_cooperative_read_reference(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                               char *name, struct keyref *first)
{
    char          error[KEYREF_ERROR_BYTES];
    struct keyref ref;

    if (!keyref_read_public(&ref, name, error)) {
        return ngx_cooperative_conf_error(cf, conf, "%s", error);
    }

    return ngx_cooperative_add_member(cf, conf, &ref, first, name);
}


static ngx_int_t
ngx_cooperative_add_member(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                           struct keyref *ref, struct keyref *first, char *name)
{
    uint32_t                  exponent;
    ngx_uint_t                i;
    ngx_cooperative_member_t *member;

    if (ref->modulus_size != first->modulus_size
        || ngx_memcmp(ref->modulus, first->modulus, ref->modulus_size) != 0)
    {
        return ngx_cooperative_conf_error(
            cf, conf,
            "\"%s\" names a key outside the family of the first certificate",
            name);
    }

    exponent = ngx_cooperative_exponent_of(ref);

    if (!wire_exponent_is_listed(exponent)) {
        return ngx_cooperative_conf_error(
            cf, conf,
            "\"%s\" names a key whose exponent no client accepts: it must be "
            "a prime below 1024, or from 65537 to 66560",
            name);
    }

    member = conf->family.elts;

    for (i = 0; i < conf->family.nelts; i++) {
        if (member[i].exponent == exponent) {
            return NGX_OK;
        }
    }

    member = ngx_array_push(&conf->family);
    if (member == NULL) {
        return NGX_ERROR;
    }

    member->exponent = exponent;
    member->key = ref->id;

    return NGX_OK;
}


/* 0 if it has more than 32 bits. */

static uint32_t
ngx_cooperative_exponent_of(struct keyref *ref)
{
    size_t   i;
    uint32_t exponent;

    exponent = 0;

    for (i = 0; ref->exponent_size <= 4 && i < ref->exponent_size; i++) {
        exponent = exponent << 8 | ref->exponent[i];
    }

    return exponent;
}


static int
ngx_cooperative_compare(const void *one, const void *two)
{
    const ngx_cooperative_member_t *a = one;
    const ngx_cooperative_member_t *b = two;

    return (a->exponent > b->exponent) - (a->exponent < b->exponent);
}


ngx_int_t
ngx_cooperative_read_aided(ngx_conf_t *cf, ngx_cooperative_conf_t *conf)
{
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *certified;

    if (conf->aided_files) {
        return ngx_cooperative_load_aided(cf, conf);
    }

    certified = conf->server->members.elts;

    for (i = 0; i < conf->server->members.nelts; i++) {
        if (ngx_cooperative_check_aided(cf, conf, certified[i].cert) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_cooperative_load_aided(ngx_conf_t *cf, ngx_cooperative_conf_t *conf)
{
    char               *cert, *key;
    size_t              length;
    ngx_str_t          *name;
    ngx_pool_cleanup_t *cln;

    name = conf->aided_files->elts;
    cert = (char *) name[0].data;
    key = (char *) name[1].data;

    cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    conf->aided = SSL_CTX_new(TLS_server_method());
    if (conf->aided == NULL) {
        return ngx_cooperative_conf_error(cf, conf, "SSL_CTX_new() failed");
    }

    cln->handler = ngx_cooperative_free_aided;
    cln->data = conf->aided;

    /* an encrypted key is no reference, and OpenSSL must not prompt for it */

    SSL_CTX_set_default_passwd_cb_userdata(conf->aided, "");

    if (SSL_CTX_use_certificate_chain_file(conf->aided, cert) != 1) {
        return ngx_cooperative_conf_error(
            cf, conf, "cannot load certificate \"%s\"", cert);
    }

    if (ngx_cooperative_ensure_chain(conf->aided) != NGX_OK) {
        return ngx_cooperative_conf_error(cf, conf,
                                          "SSL_CTX_set0_chain() failed");
    }

    if (SSL_CTX_use_PrivateKey_file(conf->aided, key, SSL_FILETYPE_PEM) != 1
        || SSL_CTX_check_private_key(conf->aided) != 1
        || !EVP_PKEY_get_utf8_string_param(SSL_CTX_get0_privatekey(conf->aided),
                                           PROVIDER_PARAM_SOCKET, NULL, 0,
                                           &length))
    {
        return ngx_cooperative_conf_error(
            cf, conf, "\"%s\" is not the key reference of \"%s\"", key, cert);
    }

    return ngx_cooperative_check_aided(cf, conf,
                                       SSL_CTX_get0_certificate(conf->aided));
}


/*
 * Without a chain, if only an empty one, OpenSSL would send the server's extra
 * certificates. With stapling, those are the issuers of the whole family.
 */

static ngx_int_t
ngx_cooperative_ensure_chain(SSL_CTX *aided)
{
    STACK_OF(X509) * chain;

    chain = NULL;
    SSL_CTX_get0_chain_certs(aided, &chain);

    if (chain) {
        return NGX_OK;
    }

    chain = sk_X509_new_null();

    if (chain == NULL || SSL_CTX_set0_chain(aided, chain) == 0) {
        sk_X509_free(chain);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_cooperative_check_aided(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                            X509 *cert)
{
    BIGNUM    *modulus, *vector[AIDED_POWERS] = {NULL};
    EVP_PKEY  *key;
    ngx_uint_t i, valid;

    key = X509_get0_pubkey(cert);
    modulus = NULL;

    valid = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &modulus)
            && wire_read_vector(vector, cert, modulus);

    BN_free(modulus);

    for (i = 0; i < AIDED_POWERS; i++) {
        BN_free(vector[i]);
    }

    if (!valid) {
        return ngx_cooperative_conf_error(
            cf, conf,
            "the certificate has no valid vector for "
            "\"batchrsa_client_aided\": "
            "make its key with \"batchrsa keygen --client-aided\", and have "
            "the CA copy the request's extension");
    }

    return ngx_cooperative_check_size(cf, conf, BATCHRSA_CLIENT_AIDED,
                                      EVP_PKEY_get_size(key));
}


static ngx_int_t
ngx_cooperative_check_size(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                           uint32_t mode, size_t size)
{
    if (wire_layout(mode | (conf->modes & BATCHRSA_PUZZLES), size).size
        <= WIRE_MAX_EXCHANGE_SIZE)
    {
        return NGX_OK;
    }

    return ngx_cooperative_conf_error(
        cf, conf,
        "a key of %uz bits is too large for \"%s\": OpenSSL would not read "
        "the client's key exchange",
        size * 8,
        mode == BATCHRSA_CLIENT_AIDED ? "batchrsa_client_aided"
                                      : "batchrsa_sibling_powers");
}


static void
ngx_cooperative_free_aided(void *data)
{
    SSL_CTX_free(data);
}
