/* A server's settings, in http or stream. */

#include "ngx_cooperative.h"


/* On average 32,768 hashes: some milliseconds of a server-class client. */
#define NGX_COOPERATIVE_DEFAULT_BITS 16


static uint32_t  ngx_cooperative_modes(ngx_cooperative_conf_t *conf);
static ngx_int_t ngx_cooperative_init_server(ngx_conf_t             *cf,
                                             ngx_cooperative_conf_t *conf);


/* clang-format off */

ngx_conf_enum_t  ngx_cooperative_aided_values[] = {
    { ngx_string("off"), NGX_COOPERATIVE_OFF },
    { ngx_string("always"), NGX_COOPERATIVE_ALWAYS },
    { ngx_string("overload"), NGX_COOPERATIVE_OVERLOAD },
    { ngx_null_string, 0 }
};

ngx_conf_enum_t  ngx_cooperative_puzzle_values[] = {
    { ngx_string("off"), NGX_COOPERATIVE_OFF },
    { ngx_string("on"), NGX_COOPERATIVE_ON },
    { ngx_string("require"), NGX_COOPERATIVE_REQUIRE },
    { ngx_null_string, 0 }
};

/* clang-format on */

ngx_conf_num_bounds_t ngx_cooperative_bits_bounds = {
    ngx_conf_check_num_bounds, 1, BATCHRSA_MAX_PUZZLE_BITS};

ngx_conf_num_bounds_t ngx_cooperative_overload_bounds = {
    ngx_conf_check_num_bounds, 1, 16384};


/* Keeps the arguments as full paths; a lone "off" leaves none. */

char *
ngx_cooperative_set_files(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t    *value, *name;
    ngx_uint_t    i;
    ngx_array_t **files;

    files = (ngx_array_t **) ((char *) conf + cmd->offset);

    if (*files != NGX_CONF_UNSET_PTR) {
        return "is duplicate";
    }

    *files = ngx_array_create(cf->pool, cf->args->nelts, sizeof(ngx_str_t));
    if (*files == NULL) {
        return NGX_CONF_ERROR;
    }

    value = cf->args->elts;

    if (cf->args->nelts == 2 && ngx_strcmp(value[1].data, "off") == 0) {
        return NGX_CONF_OK;
    }

    for (i = 1; i < cf->args->nelts; i++) {
        name = ngx_array_push(*files);
        if (name == NULL) {
            return NGX_CONF_ERROR;
        }

        *name = value[i];

        if (ngx_conf_full_name(cf->cycle, name, 1) != NGX_OK) {
            return NGX_CONF_ERROR;
        }
    }

    return NGX_CONF_OK;
}


/* The main configuration is the list of the servers' own. */

void *
ngx_cooperative_create_main_conf(ngx_conf_t *cf)
{
    return ngx_array_create(cf->pool, 4, sizeof(ngx_cooperative_conf_t *));
}


void *
ngx_cooperative_create_conf(ngx_conf_t *cf)
{
    ngx_cooperative_conf_t *conf;

    conf = ngx_pcalloc(cf->pool, sizeof(ngx_cooperative_conf_t));
    if (conf == NULL) {
        return NULL;
    }

    conf->references = NGX_CONF_UNSET_PTR;
    conf->sibling_powers = NGX_CONF_UNSET;
    conf->client_aided = NGX_CONF_UNSET_UINT;
    conf->aided_files = NGX_CONF_UNSET_PTR;
    conf->puzzles = NGX_CONF_UNSET_UINT;
    conf->puzzle_max_bits = NGX_CONF_UNSET;
    conf->overload = NGX_CONF_UNSET;

    return conf;
}


/* srv_conf has the server's settings by module; batchrsa names the main one. */

char *
ngx_cooperative_merge_conf(ngx_conf_t *cf, ngx_array_t *confs, void **srv_conf,
                           ngx_cooperative_conf_t *prev,
                           ngx_cooperative_conf_t *conf, char *batchrsa)
{
    ngx_module_t           **module;
    ngx_cooperative_conf_t **entry;

    conf->inherited = (ngx_cooperative_modes(conf) == 0);

    ngx_conf_merge_ptr_value(conf->references, prev->references, NULL);
    ngx_conf_merge_value(conf->sibling_powers, prev->sibling_powers, 0);
    ngx_conf_merge_uint_value(conf->client_aided, prev->client_aided,
                              NGX_COOPERATIVE_OFF);
    ngx_conf_merge_ptr_value(conf->aided_files, prev->aided_files, NULL);
    ngx_conf_merge_uint_value(conf->puzzles, prev->puzzles,
                              NGX_COOPERATIVE_OFF);
    ngx_conf_merge_value(conf->puzzle_max_bits, prev->puzzle_max_bits,
                         NGX_COOPERATIVE_DEFAULT_BITS);
    ngx_conf_merge_value(conf->overload, prev->overload, 0);

    conf->modes = ngx_cooperative_modes(conf);

    for (module = cf->cycle->modules; *module; module++) {
        if (ngx_strcmp((*module)->name, batchrsa) == 0) {
            conf->server = srv_conf[(*module)->ctx_index];
        }
    }

    if (conf->server == NULL
        || ngx_strcmp(conf->server->release, BATCHRSA_VERSION) != 0)
    {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "the module for cooperating clients needs "
                      "ngx_http_batchrsa_module.so of its own release, "
                      "which is " BATCHRSA_VERSION);
        return NGX_CONF_ERROR;
    }

    entry = ngx_array_push(confs);
    if (entry == NULL) {
        return NGX_CONF_ERROR;
    }

    *entry = conf;

    return NGX_CONF_OK;
}


/* What is not set counts as off. */

static uint32_t
ngx_cooperative_modes(ngx_cooperative_conf_t *conf)
{
    uint32_t modes;

    modes = 0;

    if (conf->references != NGX_CONF_UNSET_PTR && conf->references
        && conf->references->nelts)
    {
        modes |= BATCHRSA_ONE_CERTIFICATE;
    }

    if (conf->sibling_powers == 1) {
        modes |= BATCHRSA_SIBLING_POWERS;
    }

    if (conf->client_aided == NGX_COOPERATIVE_ALWAYS
        || conf->client_aided == NGX_COOPERATIVE_OVERLOAD)
    {
        modes |= BATCHRSA_CLIENT_AIDED;
    }

    if (conf->puzzles == NGX_COOPERATIVE_ON
        || conf->puzzles == NGX_COOPERATIVE_REQUIRE)
    {
        modes |= BATCHRSA_PUZZLES;
    }

    return modes;
}


/*
 * OpenSSL reads the offer in the default server, and SNI may then pick any
 * other. So if one server has a mode, all must know the extension.
 */

ngx_int_t
ngx_cooperative_init_servers(ngx_conf_t *cf, ngx_array_t *confs)
{
    ngx_uint_t               i, used;
    ngx_cooperative_conf_t **conf;

    conf = confs->elts;
    used = 0;

    for (i = 0; i < confs->nelts; i++) {
        if (ngx_cooperative_init_server(cf, conf[i]) != NGX_OK) {
            return NGX_ERROR;
        }

        used |= conf[i]->modes;
    }

    for (i = 0; used && i < confs->nelts; i++) {
        if (conf[i]->server->ssl_conf.ssl->ctx
            && ngx_cooperative_hook_server(cf, conf[i]) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_cooperative_init_server(ngx_conf_t *cf, ngx_cooperative_conf_t *conf)
{
    if (conf->server->members.nelts == 0) {
        conf->modes = 0;

        if (!conf->inherited) {
            return ngx_cooperative_conf_error(
                cf, conf,
                "cooperating clients need \"batchrsa on\" and a key reference, "
                "named without variables");
        }

        if (conf->server->enable && conf->server->variables
            && conf->puzzles == NGX_COOPERATIVE_REQUIRE)
        {
            ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                          "certificates with variables have no puzzles, so a "
                          "flood can get round \"batchrsa_puzzles require\" "
                          "through the server in %s:%ui",
                          conf->server->ssl_conf.file,
                          conf->server->ssl_conf.line);
        }

        return NGX_OK;
    }

    if ((conf->modes & (BATCHRSA_ONE_CERTIFICATE | BATCHRSA_SIBLING_POWERS))
        && ngx_cooperative_read_family(cf, conf) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if ((conf->modes & BATCHRSA_CLIENT_AIDED)
        && ngx_cooperative_read_aided(cf, conf) != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (conf->server->max_waiting && conf->overload > conf->server->max_waiting)
    {
        return ngx_cooperative_conf_error(
            cf, conf,
            "\"batchrsa_overload\" is above \"batchrsa_max_waiting\", "
            "and would never be reached");
    }

    return NGX_OK;
}
