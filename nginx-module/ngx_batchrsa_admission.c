#include "ngx_batchrsa_admission.h"

#include "certificates/ngx_batchrsa_rotation.h"
#include "ngx_batchrsa_log.h"


/* within what the daemon accepts from one connection by default */
#define NGX_BATCHRSA_DEFAULT_MAX_WAITING 1024


static ngx_uint_t ngx_batchrsa_get_waiting_limit(ngx_batchrsa_conf_t *conf);


/* By default, half of a worker's connections stay free for other work. */

static ngx_uint_t
ngx_batchrsa_get_waiting_limit(ngx_batchrsa_conf_t *conf)
{
    if (conf->max_waiting) {
        return conf->max_waiting;
    }

    return ngx_min(ngx_cycle->connection_n / 2,
                   NGX_BATCHRSA_DEFAULT_MAX_WAITING);
}


ngx_uint_t
ngx_batchrsa_is_overloaded(ngx_batchrsa_conf_t *conf)
{
    return ngx_batchrsa_waiting_count >= ngx_batchrsa_get_waiting_limit(conf);
}


void
ngx_batchrsa_reject_overload(ngx_batchrsa_handshake_t *hs,
                             ngx_batchrsa_conf_t      *conf)
{
    ngx_batchrsa_log_overload(hs->connection, conf,
                              ngx_batchrsa_get_waiting_limit(conf));
    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);
}


ngx_int_t
ngx_batchrsa_admit_hello(ngx_batchrsa_handshake_t *hs,
                         ngx_batchrsa_conf_t      *conf)
{
    if (conf->extension && hs->admitted_by != conf) {
        hs->admitted_by = conf;

        if (conf->extension->admit(conf->extension, hs->connection,
                                   ngx_batchrsa_waiting_count,
                                   ngx_batchrsa_get_waiting_limit(conf))
            != NGX_OK)
        {
            ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);
        }
    }

    return hs->state == ngx_batchrsa_st_rejected ? NGX_DECLINED : NGX_OK;
}


/*
 * Rotation follows the TLS library's selection, so it skips a handshake that
 * resumes, uses ECDSA, or has a certificate from another module.
 */

void
ngx_batchrsa_present_certificate(ngx_batchrsa_handshake_t *hs,
                                 ngx_batchrsa_conf_t      *conf)
{
    u_char                  *staple;
    ngx_connection_t        *c;
    ngx_batchrsa_identity_t *member;

    if (hs->presented_by == conf
        || ngx_batchrsa_admit_hello(hs, conf) != NGX_OK)
    {
        return;
    }

    hs->presented_by = conf;

    c = hs->connection;
    member = ngx_batchrsa_find_member(conf, hs->ssl_conn);

    /* another module's staple is valid only for the current certificate */

    if (SSL_get_tlsext_status_ocsp_resp(hs->ssl_conn, &staple) > 0) {
        member = NULL;
    }

    if (member && conf->members.nelts > 1
        && ngx_batchrsa_rotate_certificate(c, conf, member->pss) != NGX_OK)
    {
        ngx_ssl_error(NGX_LOG_ERR, c->log, 0,
                      "batchrsa: cannot rotate the certificate");
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);
        return;
    }

    if (conf->extension
        && conf->extension->present(conf->extension, c, member != NULL)
               != NGX_OK)
    {
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);
    }
}


ngx_int_t
ngx_batchrsa_admit_request(ngx_batchrsa_handshake_t *hs,
                           ngx_batchrsa_conf_t      *conf,
                           struct batchrsa_request  *request)
{
    if (conf->extension
        && conf->extension->amend(conf->extension, hs->connection,
                                  ngx_batchrsa_waiting_count,
                                  ngx_batchrsa_get_waiting_limit(conf), request)
               != NGX_OK)
    {
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_fail);
        return NGX_DECLINED;
    }

    /* the count may have reached the limit since the ClientHello */

    if (hs->state == ngx_batchrsa_st_running
        && ngx_batchrsa_is_overloaded(conf))
    {
        ngx_batchrsa_reject_overload(hs, conf);
        return NGX_DECLINED;
    }

    return NGX_OK;
}
