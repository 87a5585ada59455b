#include "ngx_batchrsa_rotation.h"

#include "ngx_batchrsa_tls.h"


ngx_batchrsa_identity_t *
ngx_batchrsa_find_member(ngx_batchrsa_conf_t *conf, SSL *ssl_conn)
{
    ngx_uint_t               i;
    ngx_batchrsa_identity_t *member;

    member = conf->members.elts;

    for (i = 0; i < conf->members.nelts; i++) {
        if (member[i].cert == SSL_get_certificate(ssl_conn)) {
            return &member[i];
        }
    }

    return NULL;
}


ngx_int_t
ngx_batchrsa_rotate_certificate(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                                ngx_uint_t pss)
{
    ngx_batchrsa_identity_t *member;

    do {
        member = conf->members.elts;
        member += (conf->turn[pss]++ + ngx_worker) % conf->members.nelts;
    } while (member->pss != pss);

    return ngx_batchrsa_tls_use_identity(c, conf, member);
}
