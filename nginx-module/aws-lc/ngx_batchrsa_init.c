/* Connects the module to nginx's AWS-LC when it is loaded. */

#include "ngx_batchrsa_driver.h"
#include "ngx_batchrsa_imports.h"
#include "ngx_batchrsa_references.h"
#include "ngx_batchrsa_tls.h"


static void *ngx_batchrsa_speedups_create_conf(ngx_cycle_t *cycle);


/* clang-format off */

/* It has no effect here. It is accepted so that one file suits both builds. */

static ngx_command_t  ngx_batchrsa_speedups_commands[] = {

    { ngx_string("batchrsa_speedups"),
      NGX_MAIN_CONF|NGX_DIRECT_CONF|NGX_CONF_FLAG,
      ngx_conf_set_flag_slot,
      0,
      0,
      NULL },

      ngx_null_command
};


static ngx_core_module_t  ngx_batchrsa_speedups_module_ctx = {
    ngx_string("batchrsa_speedups"),
    ngx_batchrsa_speedups_create_conf,     /* create configuration */
    NULL                                   /* init configuration */
};


ngx_module_t  ngx_batchrsa_speedups_module = {
    NGX_MODULE_V1,
    &ngx_batchrsa_speedups_module_ctx,     /* module context */
    ngx_batchrsa_speedups_commands,        /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    NULL,                                  /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};

/* clang-format on */


static void *
ngx_batchrsa_speedups_create_conf(ngx_cycle_t *cycle)
{
    ngx_flag_t *enable;

    enable = ngx_palloc(cycle->pool, sizeof(ngx_flag_t));

    if (enable) {
        *enable = NGX_CONF_UNSET;
    }

    return enable;
}


/*
 * Neither nginx nor AWS-LC has a hook for loading a key, or for pausing a QUIC
 * handshake. So two of nginx's calls to AWS-LC go through this module.
 */

ngx_int_t
ngx_batchrsa_tls_init(ngx_log_t *log)
{
    static ngx_uint_t initialized;

    if (initialized) {
        return NGX_OK;
    }

    if (awslc_api_version_num() != AWSLC_API_VERSION) {
        ngx_log_error(NGX_LOG_EMERG, log, 0,
                      "nginx uses %s, but the batchrsa module was built for "
                      "AWS-LC " AWSLC_VERSION_NUMBER_STRING
                      ": build both against the same one",
                      OpenSSL_version(OPENSSL_VERSION));
        return NGX_ERROR;
    }

    if (ngx_batchrsa_init_driver(log) != NGX_OK
        || ngx_batchrsa_redirect_import(
               "SSL_get_error", (uintptr_t) ngx_batchrsa_get_ssl_error, log)
               != NGX_OK
        || ngx_batchrsa_redirect_import("PEM_read_bio_PrivateKey",
                                        (uintptr_t) ngx_batchrsa_load_key, log)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    initialized = 1;

    return NGX_OK;
}


/* AWS-LC needs no setup for a block or for a worker. */

ngx_int_t
ngx_batchrsa_tls_begin_block(ngx_conf_t *cf)
{
    return NGX_OK;
}


void
ngx_batchrsa_tls_init_process(void)
{
}
