/* The directives in http, and what nginx finds when it loads the file. */

#include "ngx_cooperative.h"

#include <ngx_http.h>


#define NGX_COOPERATIVE_EXPORT __attribute__((visibility("default")))


static char     *ngx_http_cooperative_merge_conf(ngx_conf_t *cf, void *parent,
                                                 void *child);
static ngx_int_t ngx_http_cooperative_init(ngx_conf_t *cf);


/* clang-format off */

static ngx_command_t  ngx_http_cooperative_commands[] = {
    ngx_cooperative_commands(NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF,
                             NGX_HTTP_SRV_CONF_OFFSET),
    ngx_null_command
};


static ngx_http_module_t  ngx_http_cooperative_module_ctx = {
    NULL,                                  /* preconfiguration */
    ngx_http_cooperative_init,             /* postconfiguration */

    ngx_cooperative_create_main_conf,      /* create main configuration */
    NULL,                                  /* init main configuration */

    ngx_cooperative_create_conf,           /* create server configuration */
    ngx_http_cooperative_merge_conf,       /* merge server configuration */

    NULL,                                  /* create location configuration */
    NULL                                   /* merge location configuration */
};


ngx_module_t  ngx_http_batchrsa_cooperative_module = {
    NGX_MODULE_V1,
    &ngx_http_cooperative_module_ctx,      /* module context */
    ngx_http_cooperative_commands,         /* module directives */
    NGX_HTTP_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    NULL,                                  /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    NULL,                                  /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};


NGX_COOPERATIVE_EXPORT ngx_module_t  *ngx_modules[] = {
    &ngx_http_batchrsa_cooperative_module,
    &ngx_stream_batchrsa_cooperative_module,
    NULL
};


NGX_COOPERATIVE_EXPORT char  *ngx_module_names[] = {
    "ngx_http_batchrsa_cooperative_module",
    "ngx_stream_batchrsa_cooperative_module",
    NULL
};

/* clang-format on */


static char *
ngx_http_cooperative_merge_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_conf_ctx_t *ctx = cf->ctx;

    return ngx_cooperative_merge_conf(
        cf, ctx->main_conf[ngx_http_batchrsa_cooperative_module.ctx_index],
        ctx->srv_conf, parent, child, "ngx_http_batchrsa_module");
}


static ngx_int_t
ngx_http_cooperative_init(ngx_conf_t *cf)
{
    return ngx_cooperative_init_servers(
        cf, ngx_http_conf_get_module_main_conf(
                cf, ngx_http_batchrsa_cooperative_module));
}
