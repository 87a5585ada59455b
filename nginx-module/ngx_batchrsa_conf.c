/* A server's settings, in http, stream or mail. */

#include "ngx_batchrsa_conf.h"

#include "certificates/ngx_batchrsa_adoption.h"
#include "certificates/ngx_batchrsa_certificates.h"
#include "certificates/ngx_batchrsa_stapling.h"
#include "formats/keyref.h"
#include "ngx_batchrsa_peer.h"
#include "ngx_batchrsa_state.h"
#include "ngx_batchrsa_tls.h"


static char *ngx_batchrsa_check_socket(ngx_conf_t *cf, void *post, void *data);
static char *ngx_batchrsa_check_timeout(ngx_conf_t *cf, void *post, void *data);
static ngx_uint_t ngx_batchrsa_has_variables(ngx_batchrsa_ssl_conf_t *ssl_conf);
static ngx_int_t  ngx_batchrsa_register_sockets(ngx_conf_t          *cf,
                                                ngx_batchrsa_conf_t *conf);


ngx_conf_post_t ngx_batchrsa_socket_post = {ngx_batchrsa_check_socket};
ngx_conf_post_t ngx_batchrsa_timeout_post = {ngx_batchrsa_check_timeout};

ngx_conf_num_bounds_t ngx_batchrsa_max_waiting_bounds = {
    ngx_conf_check_num_bounds, 1, 16384};


static char *
ngx_batchrsa_check_socket(ngx_conf_t *cf, void *post, void *data)
{
    ngx_str_t *path = data;

    struct sockaddr_un address;

    /* as sockets are written elsewhere in nginx */

    if (ngx_batchrsa_has_prefix(path, "unix:")) {
        path->data += sizeof("unix:") - 1;
        path->len -= sizeof("unix:") - 1;
    }

    if (path->len == 0) {
        return "is empty";
    }

    if (ngx_conf_full_name(cf->cycle, path, 0) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    if (path->len >= sizeof(address.sun_path)) {
        return "is too long for the path of a Unix socket";
    }

    return NGX_CONF_OK;
}


static char *
ngx_batchrsa_check_timeout(ngx_conf_t *cf, void *post, void *data)
{
    ngx_msec_t *timeout = data;

    if (*timeout == 0 || *timeout > (ngx_msec_t) 3600 * 1000) {
        return "must be between 1ms and 1h";
    }

    return NGX_CONF_OK;
}


void *
ngx_batchrsa_create_main_conf(ngx_conf_t *cf)
{
    ngx_batchrsa_main_conf_t *main_conf;

    main_conf = ngx_pcalloc(cf->pool, sizeof(ngx_batchrsa_main_conf_t));

    if (main_conf == NULL || ngx_batchrsa_tls_begin_block(cf) != NGX_OK
        || ngx_array_init(&main_conf->servers, cf->pool, 4,
                          sizeof(ngx_batchrsa_conf_t *))
               != NGX_OK)
    {
        return NULL;
    }

    main_conf->older = cf->pool->cleanup;

    return main_conf;
}


void *
ngx_batchrsa_create_conf(ngx_conf_t *cf)
{
    ngx_batchrsa_conf_t *conf;

    conf = ngx_pcalloc(cf->pool, sizeof(ngx_batchrsa_conf_t));
    if (conf == NULL) {
        return NULL;
    }

    conf->release = BATCHRSA_VERSION;
    conf->enable = NGX_CONF_UNSET;
    conf->timeout = NGX_CONF_UNSET_MSEC;
    conf->max_waiting = NGX_CONF_UNSET;

    conf->ssl_conf.block = "server";
    conf->ssl_conf.file = cf->conf_file->file.name.data;
    conf->ssl_conf.line = cf->conf_file->line;

    return conf;
}


/* The SSL module has not merged its own settings yet. */

char *
ngx_batchrsa_merge_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_batchrsa_conf_t *prev = parent;
    ngx_batchrsa_conf_t *conf = child;

    ngx_batchrsa_ssl_conf_t *ssl_conf;

    conf->inherited = (conf->enable == NGX_CONF_UNSET);

    ngx_conf_merge_value(conf->enable, prev->enable, 0);
    ngx_conf_merge_str_value(conf->socket, prev->socket, "");
    ngx_conf_merge_msec_value(conf->timeout, prev->timeout,
                              BATCHRSA_DEFAULT_TIMEOUT_MS);
    ngx_conf_merge_value(conf->max_waiting, prev->max_waiting, 0);

    if (conf->batch_delay.mode == BATCHRSA_BATCH_DELAY_UNSET) {
        conf->batch_delay = prev->batch_delay;
    }

    ssl_conf = &conf->ssl_conf;

    ngx_conf_merge_ptr_value(ssl_conf->certificates,
                             prev->ssl_conf.certificates, NULL);
    ngx_conf_merge_ptr_value(ssl_conf->certificate_keys,
                             prev->ssl_conf.certificate_keys, NULL);

    if (ssl_conf->certificates == NULL || ssl_conf->certificate_keys == NULL) {
        return NGX_CONF_OK;
    }

    conf->variables = ngx_batchrsa_has_variables(ssl_conf);

    if (!conf->enable || conf->variables) {
        return NGX_CONF_OK;
    }

    if (ngx_batchrsa_read_certificates(cf, conf) != NGX_OK
        || ngx_batchrsa_defer_stapling(cf, conf, prev) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


/* nginx ignores a key that has no certificate. */

static ngx_uint_t
ngx_batchrsa_has_variables(ngx_batchrsa_ssl_conf_t *ssl_conf)
{
    ngx_str_t *cert, *key;
    ngx_uint_t i, n;

    cert = ssl_conf->certificates->elts;
    key = ssl_conf->certificate_keys->elts;
    n = ngx_min(ssl_conf->certificates->nelts,
                ssl_conf->certificate_keys->nelts);

    for (i = 0; i < n; i++) {
        if (ngx_strchr(cert[i].data, '$') || ngx_strchr(key[i].data, '$')) {
            return 1;
        }
    }

    return 0;
}


/* All are hooked: a variable or another module may give any a reference. */

ngx_int_t
ngx_batchrsa_init_servers(ngx_conf_t *cf, ngx_batchrsa_main_conf_t *main_conf)
{
    ngx_uint_t            i;
    ngx_batchrsa_conf_t **conf;

    conf = main_conf->servers.elts;

    for (i = 0; i < main_conf->servers.nelts; i++) {
        if (conf[i]->ssl_conf.ssl->ctx
            && (ngx_batchrsa_adopt_certificates(cf, conf[i]) != NGX_OK
                || ngx_batchrsa_init_stapling(cf, conf[i]) != NGX_OK
                || ngx_batchrsa_tls_hook(cf, conf[i]) != NGX_OK))
        {
            return NGX_ERROR;
        }

        /* a server without TLS may use its socket towards an upstream */

        if (ngx_batchrsa_register_sockets(cf, conf[i]) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/*
 * The modules that connect out keep their SSL_CTX in private structures. But
 * all have nginx free it, so we find it among the cleanups that the block
 * added.
 */

ngx_int_t
ngx_batchrsa_init_clients(ngx_conf_t *cf, ngx_batchrsa_main_conf_t *main_conf,
                          ngx_batchrsa_conf_t   *block,
                          ngx_batchrsa_origin_pt find_origin)
{
    ngx_ssl_t           *ssl;
    ngx_pool_cleanup_t  *cln;
    ngx_batchrsa_conf_t *conf;

    for (cln = cf->pool->cleanup; cln != main_conf->older; cln = cln->next) {
        ssl = cln->data;

        if (cln->handler != ngx_ssl_cleanup_ctx
            || ngx_batchrsa_get_ctx_conf(ssl->ctx))
        {
            continue;
        }

        conf = ngx_pcalloc(cf->pool, sizeof(ngx_batchrsa_conf_t));
        if (conf == NULL) {
            return NGX_ERROR;
        }

        conf->find_origin = find_origin;

        /* for a connection that leads back to no server */

        conf->socket = block->socket;
        conf->batch_delay = block->batch_delay;
        conf->timeout = block->timeout;
        ngx_conf_init_msec_value(conf->timeout, BATCHRSA_DEFAULT_TIMEOUT_MS);

        conf->ssl_conf.ssl = ssl;
        conf->ssl_conf.block = "block";
        conf->ssl_conf.name = block->ssl_conf.name;
        conf->ssl_conf.file = block->ssl_conf.file;
        conf->ssl_conf.line = block->ssl_conf.line;

        if (ngx_batchrsa_tls_hook(cf, conf) != NGX_OK
            || ngx_batchrsa_add_reference_socket(
                   cf, conf, SSL_CTX_get0_privatekey(ssl->ctx))
                   != NGX_OK
            || ngx_batchrsa_register_sockets(cf, conf) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* Registers every socket that the configuration lets us predict for conf. */

static ngx_int_t
ngx_batchrsa_register_sockets(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    ngx_str_t *path;
    ngx_uint_t i;

    if (conf->socket.len) {
        return ngx_batchrsa_register_socket(cf, (char *) conf->socket.data);
    }

    if (conf->enable && conf->variables) {
        return ngx_batchrsa_register_socket(cf, keyref_socket(NULL, NULL));
    }

    if (conf->reference_sockets == NULL) {
        return NGX_OK;
    }

    path = conf->reference_sockets->elts;

    for (i = 0; i < conf->reference_sockets->nelts; i++) {
        if (ngx_batchrsa_register_socket(cf, (char *) path[i].data) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


ngx_module_t *
ngx_batchrsa_find_module(ngx_conf_t *cf, char *name)
{
    ngx_module_t **module;

    for (module = cf->cycle->modules; *module; module++) {
        if (ngx_strcmp((*module)->name, name) == 0) {
            break;
        }
    }

    return *module;
}
