/*
 * The directives in mail, and the way to its servers. Mail may be absent, or be
 * loaded after us, so this file links to none of its symbols.
 */

#include "ngx_batchrsa_batch_delay.h"
#include "ngx_batchrsa_conf.h"

#include <ngx_mail.h>
#include <ngx_mail_ssl_module.h>


static char *ngx_mail_batchrsa_find_servers(ngx_conf_t *cf, void *conf);
static ngx_batchrsa_conf_t *ngx_mail_batchrsa_bind(ngx_mail_conf_ctx_t *ctx,
                                                   ngx_module_t *ssl_module);


/* clang-format off */

static ngx_command_t  ngx_mail_batchrsa_commands[] = {

    { ngx_string("batchrsa"),
      NGX_MAIL_MAIN_CONF|NGX_MAIL_SRV_CONF|NGX_CONF_FLAG,
      ngx_conf_set_flag_slot,
      NGX_MAIL_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, enable),
      NULL },

    { ngx_string("batchrsa_socket"),
      NGX_MAIL_MAIN_CONF|NGX_MAIL_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_str_slot,
      NGX_MAIL_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, socket),
      &ngx_batchrsa_socket_post },

    { ngx_string("batchrsa_timeout"),
      NGX_MAIL_MAIN_CONF|NGX_MAIL_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_msec_slot,
      NGX_MAIL_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, timeout),
      &ngx_batchrsa_timeout_post },

    { ngx_string("batchrsa_batch_delay"),
      NGX_MAIL_MAIN_CONF|NGX_MAIL_SRV_CONF|NGX_CONF_TAKE1,
      ngx_batchrsa_set_batch_delay,
      NGX_MAIL_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("batchrsa_max_waiting"),
      NGX_MAIL_MAIN_CONF|NGX_MAIL_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_num_slot,
      NGX_MAIL_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, max_waiting),
      &ngx_batchrsa_max_waiting_bounds },

      ngx_null_command
};


static ngx_mail_module_t  ngx_mail_batchrsa_module_ctx = {
    NULL,                                  /* protocol */

    ngx_batchrsa_create_main_conf,         /* create main configuration */
    ngx_mail_batchrsa_find_servers,        /* init main configuration */

    ngx_batchrsa_create_conf,              /* create server configuration */
    ngx_batchrsa_merge_conf                /* merge server configuration */
};


ngx_module_t  ngx_mail_batchrsa_module = {
    NGX_MODULE_V1,
    &ngx_mail_batchrsa_module_ctx,         /* module context */
    ngx_mail_batchrsa_commands,            /* module directives */
    NGX_MAIL_MODULE,                       /* module type */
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
ngx_mail_batchrsa_find_servers(ngx_conf_t *cf, void *conf)
{
    ngx_batchrsa_main_conf_t *main_conf = conf;

    ngx_uint_t                 i;
    ngx_module_t              *core_module, *ssl_module;
    ngx_batchrsa_conf_t      **server;
    ngx_mail_conf_ctx_t       *ctx;
    ngx_mail_core_srv_conf_t **cscfp;
    ngx_mail_core_main_conf_t *cmcf;

    core_module = ngx_batchrsa_find_module(cf, "ngx_mail_core_module");
    ssl_module = ngx_batchrsa_find_module(cf, "ngx_mail_ssl_module");

    if (core_module == NULL || ssl_module == NULL) {
        return NGX_CONF_OK;
    }

    ctx = cf->ctx;

    (void) ngx_mail_batchrsa_bind(ctx, ssl_module);

    cmcf = ctx->main_conf[core_module->ctx_index];
    cscfp = cmcf->servers.elts;

    for (i = 0; i < cmcf->servers.nelts; i++) {
        server = ngx_array_push(&main_conf->servers);
        if (server == NULL) {
            return NGX_CONF_ERROR;
        }

        *server = ngx_mail_batchrsa_bind(cscfp[i]->ctx, ssl_module);

        (*server)->ssl_conf.name = cscfp[i]->server_name;
    }

    return NGX_CONF_OK;
}


static ngx_batchrsa_conf_t *
ngx_mail_batchrsa_bind(ngx_mail_conf_ctx_t *ctx, ngx_module_t *ssl_module)
{
    ngx_batchrsa_conf_t *conf;
    ngx_mail_ssl_conf_t *sslcf;

    conf = ctx->srv_conf[ngx_mail_batchrsa_module.ctx_index];
    sslcf = ctx->srv_conf[ssl_module->ctx_index];

    conf->lenient = 1;

    conf->ssl_conf.ssl = &sslcf->ssl;
    conf->ssl_conf.certificates = sslcf->certificates;
    conf->ssl_conf.certificate_keys = sslcf->certificate_keys;

    return conf;
}


ngx_int_t
ngx_mail_batchrsa_init(ngx_conf_t *cf)
{
    ngx_module_t        *mail_module;
    ngx_mail_conf_ctx_t *ctx;

    mail_module = ngx_batchrsa_find_module(cf, "ngx_mail_module");
    ctx = mail_module ? (void *) cf->cycle->conf_ctx[mail_module->index] : NULL;

    if (ctx == NULL) {
        return NGX_OK;
    }

    return ngx_batchrsa_init_servers(
        cf, ctx->main_conf[ngx_mail_batchrsa_module.ctx_index]);
}
