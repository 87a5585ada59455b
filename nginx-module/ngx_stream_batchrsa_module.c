/*
 * The directives in stream, and the way to its servers. Stream may be absent,
 * or be loaded after us, so this file links to none of its symbols.
 */

#include "ngx_batchrsa_batch_delay.h"
#include "ngx_batchrsa_conf.h"

#include <ngx_stream.h>
#include <ngx_stream_ssl_module.h>


#if (nginx_version < 1025005)
typedef ngx_stream_ssl_conf_t ngx_stream_ssl_srv_conf_t;
#endif


static char *ngx_stream_batchrsa_find_servers(ngx_conf_t *cf, void *conf);
static ngx_batchrsa_conf_t *ngx_stream_batchrsa_bind(ngx_stream_conf_ctx_t *ctx,
                                                     ngx_module_t *ssl_module);
static ngx_int_t            ngx_stream_batchrsa_init(ngx_conf_t *cf);
static void ngx_stream_batchrsa_name_upstream_keys(ngx_conf_t  *cf,
                                                   ngx_array_t *servers);
static ngx_batchrsa_conf_t *ngx_stream_batchrsa_find_origin(ngx_connection_t *c,
                                                            ngx_str_t **key);


/* clang-format off */

static ngx_command_t  ngx_stream_batchrsa_commands[] = {

    { ngx_string("batchrsa"),
      NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF|NGX_CONF_FLAG,
      ngx_conf_set_flag_slot,
      NGX_STREAM_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, enable),
      NULL },

    { ngx_string("batchrsa_socket"),
      NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_str_slot,
      NGX_STREAM_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, socket),
      &ngx_batchrsa_socket_post },

    { ngx_string("batchrsa_timeout"),
      NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_msec_slot,
      NGX_STREAM_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, timeout),
      &ngx_batchrsa_timeout_post },

    { ngx_string("batchrsa_batch_delay"),
      NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF|NGX_CONF_TAKE1,
      ngx_batchrsa_set_batch_delay,
      NGX_STREAM_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("batchrsa_max_waiting"),
      NGX_STREAM_MAIN_CONF|NGX_STREAM_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_num_slot,
      NGX_STREAM_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, max_waiting),
      &ngx_batchrsa_max_waiting_bounds },

      ngx_null_command
};


static ngx_stream_module_t  ngx_stream_batchrsa_module_ctx = {
    NULL,                                  /* preconfiguration */
    ngx_stream_batchrsa_init,              /* postconfiguration */

    ngx_batchrsa_create_main_conf,         /* create main configuration */
    ngx_stream_batchrsa_find_servers,      /* init main configuration */

    ngx_batchrsa_create_conf,              /* create server configuration */
    ngx_batchrsa_merge_conf                /* merge server configuration */
};


ngx_module_t  ngx_stream_batchrsa_module = {
    NGX_MODULE_V1,
    &ngx_stream_batchrsa_module_ctx,       /* module context */
    ngx_stream_batchrsa_commands,          /* module directives */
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
ngx_stream_batchrsa_find_servers(ngx_conf_t *cf, void *conf)
{
    ngx_batchrsa_main_conf_t *main_conf = conf;

    ngx_uint_t                   i;
    ngx_module_t                *core_module, *ssl_module;
    ngx_batchrsa_conf_t        **server;
    ngx_stream_conf_ctx_t       *ctx;
    ngx_stream_core_srv_conf_t **cscfp;
    ngx_stream_core_main_conf_t *cmcf;
#if (nginx_version >= 1025005)
    ngx_stream_server_name_t *names;
#endif

    core_module = ngx_batchrsa_find_module(cf, "ngx_stream_core_module");
    ssl_module = ngx_batchrsa_find_module(cf, "ngx_stream_ssl_module");

    if (core_module == NULL || ssl_module == NULL) {
        /* a stream without TLS has no keys */

        return NGX_CONF_OK;
    }

    ctx = cf->ctx;

    (void) ngx_stream_batchrsa_bind(ctx, ssl_module);

    cmcf = ctx->main_conf[core_module->ctx_index];
    cscfp = cmcf->servers.elts;

    for (i = 0; i < cmcf->servers.nelts; i++) {
        server = ngx_array_push(&main_conf->servers);
        if (server == NULL) {
            return NGX_CONF_ERROR;
        }

        *server = ngx_stream_batchrsa_bind(cscfp[i]->ctx, ssl_module);

#if (nginx_version >= 1025005)
        if (cscfp[i]->server_names.nelts) {
            names = cscfp[i]->server_names.elts;
            (*server)->ssl_conf.name = names[0].name;
        }
#endif
    }

    return NGX_CONF_OK;
}


static ngx_batchrsa_conf_t *
ngx_stream_batchrsa_bind(ngx_stream_conf_ctx_t *ctx, ngx_module_t *ssl_module)
{
    ngx_batchrsa_conf_t       *conf;
    ngx_stream_ssl_srv_conf_t *sscf;

    conf = ctx->srv_conf[ngx_stream_batchrsa_module.ctx_index];
    sscf = ctx->srv_conf[ssl_module->ctx_index];

    conf->ssl_conf.ssl = &sscf->ssl;
    conf->ssl_conf.certificates = sscf->certificates;
    conf->ssl_conf.certificate_keys = sscf->certificate_keys;

#if (nginx_version >= 1027002)
    conf->ssl_conf.stapling = &sscf->stapling;
    conf->ssl_conf.stapling_verify = &sscf->stapling_verify;
    conf->ssl_conf.stapling_file = &sscf->stapling_file;
    conf->ssl_conf.stapling_responder = &sscf->stapling_responder;
#endif

#if (nginx_version >= 1029001)
    conf->ssl_conf.compression = &sscf->certificate_compression;
#endif

    return conf;
}


static ngx_int_t
ngx_stream_batchrsa_init(ngx_conf_t *cf)
{
    ngx_batchrsa_conf_t      *block;
    ngx_batchrsa_main_conf_t *main_conf;

    main_conf =
        ngx_stream_conf_get_module_main_conf(cf, ngx_stream_batchrsa_module);
    block = ngx_stream_conf_get_module_srv_conf(cf, ngx_stream_batchrsa_module);

    ngx_str_set(&block->ssl_conf.name, "stream");

    if (ngx_batchrsa_init_servers(cf, main_conf) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_stream_batchrsa_name_upstream_keys(cf, &main_conf->servers);

    return ngx_batchrsa_init_clients(cf, main_conf, block,
                                     ngx_stream_batchrsa_find_origin);
}


/* The proxy's structure is private, but its directive tells the place. */

static void
ngx_stream_batchrsa_name_upstream_keys(ngx_conf_t *cf, ngx_array_t *servers)
{
    char                        *proxy_conf;
    ngx_uint_t                   i;
    ngx_module_t                *core_module, *proxy_module;
    ngx_command_t               *cmd;
    ngx_batchrsa_conf_t        **server;
    ngx_stream_conf_ctx_t       *ctx;
    ngx_stream_complex_value_t  *key;
    ngx_stream_core_srv_conf_t **cscfp;
    ngx_stream_core_main_conf_t *cmcf;

    core_module = ngx_batchrsa_find_module(cf, "ngx_stream_core_module");
    proxy_module = ngx_batchrsa_find_module(cf, "ngx_stream_proxy_module");

    if (core_module == NULL || proxy_module == NULL) {
        return;
    }

    cmd = proxy_module->commands;

    while (cmd->name.len
           && ngx_strcmp(cmd->name.data, "proxy_ssl_certificate_key") != 0)
    {
        cmd++;
    }

    ctx = cf->ctx;
    cmcf = ctx->main_conf[core_module->ctx_index];
    cscfp = cmcf->servers.elts;
    server = servers->elts;

    for (i = 0; cmd->name.len && i < servers->nelts; i++) {
        proxy_conf = cscfp[i]->ctx->srv_conf[proxy_module->ctx_index];
        key = *(ngx_stream_complex_value_t **) (proxy_conf + cmd->offset);

        server[i]->ssl_conf.upstream_key = key ? &key->value : NULL;
    }
}


static ngx_batchrsa_conf_t *
ngx_stream_batchrsa_find_origin(ngx_connection_t *c, ngx_str_t **key)
{
    ngx_stream_session_t *s = c->data;

    ngx_batchrsa_conf_t *conf;

    if (s == NULL || s->signature != NGX_STREAM_MODULE) {
        return NULL;
    }

    conf = ngx_stream_get_module_srv_conf(s, ngx_stream_batchrsa_module);
    *key = conf->ssl_conf.upstream_key;

    return conf;
}
