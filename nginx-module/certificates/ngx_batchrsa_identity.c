#include "ngx_batchrsa_identity.h"


/* A "data:" name is the key itself. */

u_char *
ngx_batchrsa_printable_name(ngx_str_t *name)
{
    return ngx_batchrsa_has_prefix(name, "data:") ? (u_char *) "data:"
                                                  : name->data;
}


ngx_uint_t
ngx_batchrsa_is_rsa(EVP_PKEY *key)
{
    return key && (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS"));
}


ngx_int_t
ngx_batchrsa_add_identity(ngx_array_t *identities, X509    *cert,
                          STACK_OF(X509) * chain, EVP_PKEY *key)
{
    ngx_batchrsa_identity_t *identity;

    identity = ngx_array_push(identities);
    if (identity == NULL) {
        return NGX_ERROR;
    }

    identity->chain = chain ? X509_chain_up_ref(chain) : sk_X509_new_null();
    identity->cert = cert;
    identity->key = key;

    X509_up_ref(cert);
    EVP_PKEY_up_ref(key);

    return identity->chain ? NGX_OK : NGX_ERROR;
}


void
ngx_batchrsa_free_identity(ngx_batchrsa_identity_t *identity)
{
    X509_free(identity->cert);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);

    ERR_clear_error();
}


void
ngx_batchrsa_free_identities(ngx_array_t *identities)
{
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *identity;

    identity = identities->elts;

    for (i = 0; i < identities->nelts; i++) {
        ngx_batchrsa_free_identity(&identity[i]);
    }
}
