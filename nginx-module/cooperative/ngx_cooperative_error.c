/* Reports an error in a server's configuration. */

#include "ngx_cooperative.h"


ngx_int_t
ngx_cooperative_conf_error(ngx_conf_t *cf, ngx_cooperative_conf_t *conf,
                           const char *fmt, ...)
{
    u_char  text[NGX_MAX_CONF_ERRSTR], *last;
    va_list args;

    va_start(args, fmt);
    last = ngx_vslprintf(text, text + sizeof(text), fmt, args);
    va_end(args);

    ngx_ssl_error(NGX_LOG_EMERG, cf->log, 0, "%*s, for the server in %s:%ui",
                  (size_t) (last - text), text, conf->server->ssl_conf.file,
                  conf->server->ssl_conf.line);

    return NGX_ERROR;
}
