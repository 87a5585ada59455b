/* The linked-in provider, through which OpenSSL loads key references. */

#include "ngx_batchrsa_tls.h"

#include <openssl/provider.h>

#include "provider/embed.h"


#define NGX_BATCHRSA_PROVIDER "batchrsa-nginx"


static ngx_int_t ngx_batchrsa_check_openssl(ngx_log_t *log);
static ngx_int_t ngx_batchrsa_load_provider(ngx_log_t *log);


static OSSL_PROVIDER *ngx_batchrsa_provider;


ngx_int_t
ngx_batchrsa_tls_init(ngx_log_t *log)
{
    if (ngx_batchrsa_provider) {
        return NGX_OK;
    }

    if (ngx_batchrsa_check_openssl(log) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_batchrsa_load_provider(log);
}


/*
 * We pass OpenSSL's objects to and from nginx, so both must use one copy of it.
 * The first lookup finds nginx's, and the second the one that we link to.
 */

static ngx_int_t
ngx_batchrsa_check_openssl(ngx_log_t *log)
{
    if (ngx_dlsym(RTLD_DEFAULT, "OpenSSL_version_num")
        == ngx_dlsym(RTLD_NEXT, "OpenSSL_version_num"))
    {
        return NGX_OK;
    }

    ngx_log_error(NGX_LOG_EMERG, log, 0,
                  "nginx does not use the shared OpenSSL that the batchrsa "
                  "module was built for (" OPENSSL_VERSION_STR "): "
                  "build both against the same one");

    return NGX_ERROR;
}


static ngx_int_t
ngx_batchrsa_load_provider(ngx_log_t *log)
{
    /* The RSA that is fetched first stays the default. */

    EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(NULL, "RSA", NULL));

    if (OSSL_PROVIDER_add_builtin(NULL, NGX_BATCHRSA_PROVIDER,
                                  batchrsa_provider_init)
        == 0)
    {
        ngx_ssl_error(NGX_LOG_EMERG, log, 0,
                      "OSSL_PROVIDER_add_builtin() failed");
        return NGX_ERROR;
    }

    ngx_batchrsa_provider =
        OSSL_PROVIDER_try_load(NULL, NGX_BATCHRSA_PROVIDER, 1);

    if (ngx_batchrsa_provider == NULL) {
        ngx_ssl_error(NGX_LOG_EMERG, log, 0, "OSSL_PROVIDER_try_load() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_uint_t
ngx_batchrsa_tls_is_reference(const EVP_PKEY *key)
{
    return batchrsa_provider_is_reference(key);
}


ngx_int_t
ngx_batchrsa_tls_get_socket(const EVP_PKEY *key,
                            char path[static NGX_BATCHRSA_SOCKET_SIZE])
{
    return batchrsa_provider_get_socket(key, path, NGX_BATCHRSA_SOCKET_SIZE)
               ? NGX_OK
               : NGX_DECLINED;
}
