/* The directives in stream. It may be absent, so we link to none of it. */

#include "ngx_cooperative.h"

#include <ngx_stream.h>


static char     *ngx_stream_cooperative_merge_conf(ngx_conf_t *cf, void *parent,
                                                   void *child);
static ngx_int_t ngx_stream_cooperative_init(ngx_conf_t *cf);


/* clang-format off */

static ngx_command_t  ngx_stream_cooperative_commands[] = {
    ngx_cooperative_commands(NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF,
                             NGX_STREAM_SRV_CONF_OFFSET),
    ngx_null_command
};


static ngx_stream_module_t  ngx_stream_cooperative_module_ctx = {
    NULL,                                  /* preconfiguration */
    ngx_stream_cooperative_init,           /* postconfiguration */

    ngx_cooperative_create_main_conf,      /* create main configuration */
    NULL,                                  /* init main configuration */

    ngx_cooperative_create_conf,           /* create server configuration */
    ngx_stream_cooperative_merge_conf      /* merge server configuration */
};


ngx_module_t  ngx_stream_batchrsa_cooperative_module = {
    NGX_MODULE_V1,
    &ngx_stream_cooperative_module_ctx,    /* module context */
    ngx_stream_cooperative_commands,       /* module directives */
    NGX_STREAM_MODULE,                     /* module type */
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


static char *
ngx_stream_cooperative_merge_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_stream_conf_ctx_t *ctx = cf->ctx;

    return ngx_cooperative_merge_conf(
        cf, ctx->main_conf[ngx_stream_batchrsa_cooperative_module.ctx_index],
        ctx->srv_conf, parent, child, "ngx_stream_batchrsa_module");
}


static ngx_int_t
ngx_stream_cooperative_init(ngx_conf_t *cf)
{
    return ngx_cooperative_init_servers(
        cf, ngx_stream_conf_get_module_main_conf(
                cf, ngx_stream_batchrsa_cooperative_module));
}
