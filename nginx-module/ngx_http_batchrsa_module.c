/* The directives in http, and the way to its servers. */

#include "ngx_batchrsa_batch_delay.h"
#include "ngx_batchrsa_conf.h"
#include "ngx_batchrsa_state.h"

#include <ngx_http.h>


static ngx_int_t ngx_http_batchrsa_add_variables(ngx_conf_t *cf);
static ngx_int_t ngx_http_batchrsa_waiting_variable(
    ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data);
static char *ngx_http_batchrsa_find_servers(ngx_conf_t *cf, void *conf);
static ngx_batchrsa_conf_t *ngx_http_batchrsa_bind(ngx_http_conf_ctx_t *ctx);
static ngx_int_t            ngx_http_batchrsa_init(ngx_conf_t *cf);
static ngx_batchrsa_conf_t *ngx_http_batchrsa_find_origin(ngx_connection_t *c,
                                                          ngx_str_t **key);


/* clang-format off */

static ngx_command_t  ngx_http_batchrsa_commands[] = {

    { ngx_string("batchrsa"),
      NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF|NGX_CONF_FLAG,
      ngx_conf_set_flag_slot,
      NGX_HTTP_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, enable),
      NULL },

    { ngx_string("batchrsa_socket"),
      NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_str_slot,
      NGX_HTTP_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, socket),
      &ngx_batchrsa_socket_post },

    { ngx_string("batchrsa_timeout"),
      NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_msec_slot,
      NGX_HTTP_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, timeout),
      &ngx_batchrsa_timeout_post },

    { ngx_string("batchrsa_batch_delay"),
      NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF|NGX_CONF_TAKE1,
      ngx_batchrsa_set_batch_delay,
      NGX_HTTP_SRV_CONF_OFFSET,
      0,
      NULL },

    { ngx_string("batchrsa_max_waiting"),
      NGX_HTTP_MAIN_CONF|NGX_HTTP_SRV_CONF|NGX_CONF_TAKE1,
      ngx_conf_set_num_slot,
      NGX_HTTP_SRV_CONF_OFFSET,
      offsetof(ngx_batchrsa_conf_t, max_waiting),
      &ngx_batchrsa_max_waiting_bounds },

      ngx_null_command
};


static ngx_http_module_t  ngx_http_batchrsa_module_ctx = {
    ngx_http_batchrsa_add_variables,       /* preconfiguration */
    ngx_http_batchrsa_init,                /* postconfiguration */

    ngx_batchrsa_create_main_conf,         /* create main configuration */
    ngx_http_batchrsa_find_servers,        /* init main configuration */

    ngx_batchrsa_create_conf,              /* create server configuration */
    ngx_batchrsa_merge_conf,               /* merge server configuration */

    NULL,                                  /* create location configuration */
    NULL                                   /* merge location configuration */
};


ngx_module_t  ngx_http_batchrsa_module = {
    NGX_MODULE_V1,
    &ngx_http_batchrsa_module_ctx,         /* module context */
    ngx_http_batchrsa_commands,            /* module directives */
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

/* clang-format on */


static ngx_int_t
ngx_http_batchrsa_add_variables(ngx_conf_t *cf)
{
    ngx_str_t            name = ngx_string("batchrsa_waiting");
    ngx_http_variable_t *var;

    var = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOCACHEABLE);
    if (var == NULL) {
        return NGX_ERROR;
    }

    var->get_handler = ngx_http_batchrsa_waiting_variable;

    return NGX_OK;
}


static ngx_int_t
ngx_http_batchrsa_waiting_variable(ngx_http_request_t        *r,
                                   ngx_http_variable_value_t *v, uintptr_t data)
{
    v->data = ngx_pnalloc(r->pool, NGX_INT_T_LEN);
    if (v->data == NULL) {
        return NGX_ERROR;
    }

    v->len = ngx_sprintf(v->data, "%ui", ngx_batchrsa_waiting_count) - v->data;
    v->valid = 1;
    v->no_cacheable = 1;
    v->not_found = 0;

    return NGX_OK;
}


static char *
ngx_http_batchrsa_find_servers(ngx_conf_t *cf, void *conf)
{
    ngx_batchrsa_main_conf_t *main_conf = conf;

    ngx_uint_t                 i;
    ngx_batchrsa_conf_t      **server;
    ngx_http_core_srv_conf_t **cscfp;
    ngx_http_core_main_conf_t *cmcf;
    ngx_http_server_name_t    *names;

    (void) ngx_http_batchrsa_bind(cf->ctx);

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    cscfp = cmcf->servers.elts;

    for (i = 0; i < cmcf->servers.nelts; i++) {
        server = ngx_array_push(&main_conf->servers);
        if (server == NULL) {
            return NGX_CONF_ERROR;
        }

        *server = ngx_http_batchrsa_bind(cscfp[i]->ctx);

        if (cscfp[i]->server_names.nelts) {
            names = cscfp[i]->server_names.elts;
            (*server)->ssl_conf.name = names[0].name;
        }
    }

    return NGX_CONF_OK;
}


static ngx_batchrsa_conf_t *
ngx_http_batchrsa_bind(ngx_http_conf_ctx_t *ctx)
{
    ngx_batchrsa_conf_t     *conf;
    ngx_http_ssl_srv_conf_t *sscf;

    conf = ctx->srv_conf[ngx_http_batchrsa_module.ctx_index];
    sscf = ctx->srv_conf[ngx_http_ssl_module.ctx_index];

    conf->ssl_conf.ssl = &sscf->ssl;
    conf->ssl_conf.certificates = sscf->certificates;
    conf->ssl_conf.certificate_keys = sscf->certificate_keys;

    conf->ssl_conf.stapling = &sscf->stapling;
    conf->ssl_conf.stapling_verify = &sscf->stapling_verify;
    conf->ssl_conf.stapling_file = &sscf->stapling_file;
    conf->ssl_conf.stapling_responder = &sscf->stapling_responder;

#if (nginx_version >= 1029001)
    conf->ssl_conf.compression = &sscf->certificate_compression;
#endif

    return conf;
}


static ngx_int_t
ngx_http_batchrsa_init(ngx_conf_t *cf)
{
    ngx_batchrsa_conf_t      *block;
    ngx_batchrsa_main_conf_t *main_conf;

    main_conf =
        ngx_http_conf_get_module_main_conf(cf, ngx_http_batchrsa_module);
    block = ngx_http_conf_get_module_srv_conf(cf, ngx_http_batchrsa_module);

    ngx_str_set(&block->ssl_conf.name, "http");

    if (ngx_batchrsa_init_servers(cf, main_conf) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_batchrsa_init_clients(cf, main_conf, block,
                                     ngx_http_batchrsa_find_origin);
}


/* proxy, grpc and uwsgi share one structure. A script's socket has none. */

static ngx_batchrsa_conf_t *
ngx_http_batchrsa_find_origin(ngx_connection_t *c, ngx_str_t **key)
{
    ngx_http_request_t *r = c->data;

    if (r == NULL || r->signature != NGX_HTTP_MODULE) {
        return NULL;
    }

    if (r->upstream && r->upstream->peer.connection == c
        && r->upstream->conf->ssl_certificate_key)
    {
        *key = &r->upstream->conf->ssl_certificate_key->value;
    }

    return ngx_http_get_module_srv_conf(r, ngx_http_batchrsa_module);
}
