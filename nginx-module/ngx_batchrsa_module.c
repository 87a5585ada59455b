/* What nginx finds when it loads the file, and what lasts while it runs. */

#include "ngx_batchrsa_conf.h"
#include "ngx_batchrsa_log.h"
#include "ngx_batchrsa_peer.h"
#include "ngx_batchrsa_state.h"
#include "ngx_batchrsa_tls.h"


#define NGX_BATCHRSA_EXPORT __attribute__((visibility("default")))


static void     *ngx_batchrsa_load(ngx_cycle_t *cycle);
static char     *ngx_batchrsa_init_conf(ngx_cycle_t *cycle, void *conf);
static void      ngx_batchrsa_unload(void *data);
static ngx_int_t ngx_batchrsa_init_module(ngx_cycle_t *cycle);
static ngx_int_t ngx_batchrsa_init_process(ngx_cycle_t *cycle);
static void      ngx_batchrsa_exit_process(ngx_cycle_t *cycle);


/* clang-format off */

static ngx_core_module_t  ngx_batchrsa_module_ctx = {
    ngx_string("batchrsa"),
    ngx_batchrsa_load,                     /* create configuration */
    ngx_batchrsa_init_conf                 /* init configuration */
};


static ngx_module_t  ngx_batchrsa_module = {
    NGX_MODULE_V1,
    &ngx_batchrsa_module_ctx,              /* module context */
    NULL,                                  /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    ngx_batchrsa_init_module,              /* init module */
    ngx_batchrsa_init_process,             /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    ngx_batchrsa_exit_process,             /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


static ngx_module_t  *ngx_batchrsa_modules[] = {
    &ngx_batchrsa_module,
    &ngx_batchrsa_peer_module,
    &ngx_batchrsa_speedups_module,
    &ngx_http_batchrsa_module,
    &ngx_stream_batchrsa_module,
    &ngx_mail_batchrsa_module,
    NULL
};


/* Every module file exports this name, so in our code it might be another's. */

NGX_BATCHRSA_EXPORT extern ngx_module_t  *ngx_modules[
    sizeof(ngx_batchrsa_modules) / sizeof(ngx_module_t *)]
    __attribute__((alias("ngx_batchrsa_modules")));


NGX_BATCHRSA_EXPORT char  *ngx_module_names[] = {
    "ngx_batchrsa_module",
    "ngx_batchrsa_peer_module",
    "ngx_batchrsa_speedups_module",
    "ngx_http_batchrsa_module",
    "ngx_stream_batchrsa_module",
    "ngx_mail_batchrsa_module",
    NULL
};


/* Ours read each server's certificates before its SSL module does. */

NGX_BATCHRSA_EXPORT char  *ngx_module_order[] = {
    "ngx_http_batchrsa_module",
    "ngx_http_ssl_module",
    "ngx_stream_batchrsa_module",
    "ngx_stream_ssl_module",
    "ngx_mail_batchrsa_module",
    "ngx_mail_ssl_module",
    NULL
};

/* clang-format on */


static ngx_uint_t ngx_batchrsa_cycles;


static void *
ngx_batchrsa_load(ngx_cycle_t *cycle)
{
    ngx_pool_cleanup_t *cln;

    cln = ngx_pool_cleanup_add(cycle->pool, 0);
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_batchrsa_unload;
    ngx_batchrsa_cycles++;

    if (ngx_batchrsa_tls_init(cycle->log) != NGX_OK
        || ngx_batchrsa_create_indexes(cycle->log) != NGX_OK)
    {
        return NULL;
    }

    /* this module has no settings, but NULL would mean failure */

    return cln;
}


static char *
ngx_batchrsa_init_conf(ngx_cycle_t *cycle, void *conf)
{
    ngx_conf_t cf = {.cycle = cycle, .pool = cycle->pool, .log = cycle->log};

    if (ngx_mail_batchrsa_init(&cf) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


/*
 * OpenSSL keeps the provider, so this file stays mapped when a reload drops
 * it. Its indexes may then go to other modules: take new ones if it returns.
 */

static void
ngx_batchrsa_unload(void *data)
{
    ngx_module_t **module;

    if (--ngx_batchrsa_cycles) {
        return;
    }

    for (module = ngx_batchrsa_modules; *module; module++) {
        (*module)->index = NGX_MODULE_UNSET_INDEX;
        (*module)->ctx_index = NGX_MODULE_UNSET_INDEX;
    }
}


/*
 * nginx numbers a protocol's modules only when it meets that block. If ours
 * stayed unnumbered, a reload that drops it and adds the block would size its
 * tables by that "number", and crash the master.
 */

static ngx_int_t
ngx_batchrsa_init_module(ngx_cycle_t *cycle)
{
    (void) ngx_count_modules(cycle, ngx_http_batchrsa_module.type);
    (void) ngx_count_modules(cycle, ngx_stream_batchrsa_module.type);
    (void) ngx_count_modules(cycle, ngx_mail_batchrsa_module.type);

    return NGX_OK;
}


static ngx_int_t
ngx_batchrsa_init_process(ngx_cycle_t *cycle)
{
    ngx_batchrsa_tls_init_process();

    return NGX_OK;
}


static void
ngx_batchrsa_exit_process(ngx_cycle_t *cycle)
{
    ngx_batchrsa_log_flush();
}
