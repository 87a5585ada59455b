/*
 * Starts speedups/ in each worker. OpenSSL chooses its algorithms for a whole
 * process, so the directive is in the main context, and the master, which may
 * next read a configuration without it, keeps OpenSSL's own.
 */

#include "ngx_batchrsa_speedups.h"

#include "ngx_batchrsa_gather.h"
#include "ngx_batchrsa_tls.h"
#include "speedups/ahead.h"
#include "speedups/speedups.h"


typedef struct {
    ngx_flag_t enable;
    ngx_flag_t wanted; /* a server has "batchrsa on" */
} ngx_batchrsa_speedups_conf_t;


static void     *ngx_batchrsa_speedups_create_conf(ngx_cycle_t *cycle);
static void      ngx_batchrsa_end_prefetch(void *data);
static ngx_int_t ngx_batchrsa_speedups_init_process(ngx_cycle_t *cycle);


/* clang-format off */

static ngx_command_t  ngx_batchrsa_speedups_commands[] = {

    { ngx_string("batchrsa_speedups"),
      NGX_MAIN_CONF|NGX_DIRECT_CONF|NGX_CONF_FLAG,
      ngx_conf_set_flag_slot,
      0,
      offsetof(ngx_batchrsa_speedups_conf_t, enable),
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
    ngx_batchrsa_speedups_init_process,    /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};

/* clang-format on */


#define ngx_batchrsa_speedups_get_conf(cycle)                                  \
    ((ngx_batchrsa_speedups_conf_t *) ngx_get_conf(                            \
        (cycle)->conf_ctx, ngx_batchrsa_speedups_module))


static void *
ngx_batchrsa_speedups_create_conf(ngx_cycle_t *cycle)
{
    ngx_batchrsa_speedups_conf_t *conf;

    conf = ngx_pcalloc(cycle->pool, sizeof(ngx_batchrsa_speedups_conf_t));
    if (conf == NULL) {
        return NULL;
    }

    conf->enable = NGX_CONF_UNSET;

    return conf;
}


void
ngx_batchrsa_want_speedups(ngx_cycle_t *cycle)
{
    ngx_batchrsa_speedups_get_conf(cycle)->wanted = 1;
}


/*
 * From OpenSSL 4.1 an SSL_CTX keeps the TLS1-PRF that it fetched in the master.
 * nginx destroys temp_pool after it has read a configuration, valid or not.
 */

ngx_int_t
ngx_batchrsa_tls_begin_block(ngx_conf_t *cf)
{
    ngx_pool_cleanup_t *cln;

    if (OpenSSL_version_num() < 0x40100000
        || ngx_batchrsa_speedups_get_conf(cf->cycle)->enable == 0)
    {
        return NGX_OK;
    }

    cln = ngx_pool_cleanup_add(cf->temp_pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_batchrsa_end_prefetch;
    speedups_begin_prefetch();

    return NGX_OK;
}


static void
ngx_batchrsa_end_prefetch(void *data)
{
    speedups_end_prefetch();
}


static ngx_int_t
ngx_batchrsa_speedups_init_process(ngx_cycle_t *cycle)
{
    struct speedups               started;
    ngx_batchrsa_speedups_conf_t *conf;

    conf = ngx_batchrsa_speedups_get_conf(cycle);

    if (conf->enable == 0 || !conf->wanted || ngx_process == NGX_PROCESS_HELPER)
    {
        return NGX_OK;
    }

    ERR_clear_error();

    started = speedups_start(ahead_best_kernel());

    if (ERR_peek_error()) {
        ngx_ssl_error(NGX_LOG_WARN, cycle->log, 0,
                      "batchrsa: could not start the speedups");
    }

    ngx_log_error(NGX_LOG_INFO, cycle->log, 0,
                  "batchrsa: key schedule: %s, X25519: %s",
                  started.key_schedule ? "batchrsa" : "OpenSSL",
                  started.x25519 ? started.x25519->name : "OpenSSL");

    ngx_batchrsa_gather_fewest = started.x25519 ? started.x25519->fewest : 0;

    return NGX_OK;
}
