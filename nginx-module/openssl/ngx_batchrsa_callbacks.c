/*
 * The callbacks that we put on each SSL_CTX. We take only those that
 * OpenSSL lets us read first, and pass every call on, on nginx's own stack.
 * The others, the certificate callback above all, stay with whoever set them.
 */

#include "ngx_batchrsa_driver.h"
#include "ngx_batchrsa_gather.h"
#include "ngx_batchrsa_screening.h"
#include "ngx_batchrsa_selection.h"
#include "ngx_batchrsa_speedups.h"
#include "ngx_batchrsa_stall.h"
#include "ngx_batchrsa_tls.h"


typedef struct {
    ngx_batchrsa_conf_t *conf;
    const SSL           *ssl_conn;
    int                  where;
    int                  ret;
} ngx_batchrsa_info_call_t;

typedef struct {
    ngx_batchrsa_conf_t *conf;
    const SSL           *ssl_conn;
    const char          *line;
} ngx_batchrsa_keylog_call_t;

typedef struct {
    ngx_batchrsa_conf_t *conf;
    const SSL           *ssl_conn;
    const SSL_CTX       *ctx;
    int                  op;
    int                  bits;
    int                  nid;
    void                *other;
    void                *ex;
    int                  allowed;
} ngx_batchrsa_security_call_t;


static void ngx_batchrsa_info_callback(const SSL *ssl_conn, int where, int ret);
static void ngx_batchrsa_call_info(void *data);
static int  ngx_batchrsa_security_callback(const SSL     *ssl_conn,
                                           const SSL_CTX *ctx, int op, int bits,
                                           int nid, void *other, void *ex);
static void ngx_batchrsa_call_security(void *data);
static void ngx_batchrsa_keylog_callback(const SSL *ssl_conn, const char *line);
static void ngx_batchrsa_call_keylog(void *data);


ngx_int_t
ngx_batchrsa_tls_hook(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    SSL_CTX *ctx;

    ctx = conf->ssl_conf.ssl->ctx;

    conf->tls = ngx_pcalloc(cf->pool, sizeof(ngx_batchrsa_tls_conf_t));
    if (conf->tls == NULL) {
        return NGX_ERROR;
    }

    if (conf->enable) {
        ngx_batchrsa_want_speedups(cf->cycle);
    }

    if (SSL_CTX_set_ex_data(ctx, ngx_batchrsa_conf_index, conf) == 0) {
        ngx_ssl_error(NGX_LOG_EMERG, cf->log, 0,
                      "SSL_CTX_set_ex_data() failed");
        return NGX_ERROR;
    }

    conf->tls->next_info_callback = SSL_CTX_get_info_callback(ctx);
    SSL_CTX_set_info_callback(ctx, ngx_batchrsa_info_callback);

    conf->tls->next_security_callback = SSL_CTX_get_security_callback(ctx);
    SSL_CTX_set_security_callback(ctx, ngx_batchrsa_security_callback);

    SSL_CTX_get_tlsext_status_cb(ctx, &conf->tls->next_status_callback);

    if (conf->tls->next_status_callback && conf->find_origin == NULL) {
        ngx_batchrsa_hook_status(ctx, conf);
    }

    conf->tls->next_keylog_callback = SSL_CTX_get_keylog_callback(ctx);

    if (conf->tls->next_keylog_callback) {
        SSL_CTX_set_keylog_callback(ctx, ngx_batchrsa_keylog_callback);
    }

#ifdef SSL_OP_NO_TX_CERTIFICATE_COMPRESSION
    conf->compressed =
        !(SSL_CTX_get_options(ctx) & SSL_OP_NO_TX_CERTIFICATE_COMPRESSION);
#endif

    return NGX_OK;
}


/* "loop" comes before each message, and "exit" before nginx goes on. */

static void
ngx_batchrsa_info_callback(const SSL *ssl_conn, int where, int ret)
{
    ngx_batchrsa_info_call_t  call = {ngx_batchrsa_get_conf(ssl_conn), ssl_conn,
                                      where, ret};
    ngx_uint_t                may_operate;
    ngx_batchrsa_handshake_t *hs;

    if (call.conf == NULL) {
        return;
    }

    hs = ngx_batchrsa_current_handshake;

    if (hs && hs->state == ngx_batchrsa_st_aborted) {
        if (where & SSL_CB_EXIT) {
            ngx_batchrsa_fiber_exit(hs->tls->fiber);
        }

        return;
    }

    if (call.conf->tls->next_info_callback) {
        ngx_batchrsa_call_out(ngx_batchrsa_call_info, &call);
    }

    ngx_batchrsa_gather((SSL *) ssl_conn, call.conf, where);
    ngx_batchrsa_track_selection((SSL *) ssl_conn, call.conf, where);

    hs = ngx_batchrsa_get_handshake(ssl_conn);
    if (hs == NULL) {
        return;
    }

    if (where == SSL_CB_ACCEPT_EXIT && ERR_peek_error()) {
        ngx_batchrsa_explain_failure(hs, call.conf);
    }

    ngx_batchrsa_track_stall(hs, where);

    /* without a fiber, this tells the provider's hook whose operation is next
     */

    if (hs->tls->fiber == NULL) {
        may_operate = (where & SSL_CB_LOOP)
                      && (hs->state == ngx_batchrsa_st_blocking
                          || hs->state == ngx_batchrsa_st_rejected);

        ngx_batchrsa_current_handshake = may_operate ? hs : NULL;
    }
}


static void
ngx_batchrsa_call_info(void *data)
{
    ngx_batchrsa_info_call_t *call = data;

    call->conf->tls->next_info_callback(call->ssl_conn, call->where, call->ret);
}


/* OpenSSL asks about each algorithm and cipher that the client shares. */

static int
ngx_batchrsa_security_callback(const SSL *ssl_conn, const SSL_CTX *ctx, int op,
                               int bits, int nid, void *other, void *ex)
{
    ngx_batchrsa_security_call_t call = {NULL, ssl_conn, ctx, op, bits,
                                         nid,  other,    ex,  0};

    call.conf =
        ngx_batchrsa_get_ctx_conf(ssl_conn ? SSL_get_SSL_CTX(ssl_conn) : ctx);

    if (call.conf) {
        ngx_batchrsa_call_out(ngx_batchrsa_call_security, &call);
    }

    if (!call.allowed) {
        return 0;
    }

    if (op == SSL_SECOP_SIGALG_SHARED) {
        return ngx_batchrsa_screen_algorithm((SSL *) ssl_conn, call.conf, NULL);
    }

    /* TLS 1.3 takes its cipher before it knows the server, for any key */

    if (op == SSL_SECOP_CIPHER_SHARED && SSL_version(ssl_conn) < TLS1_3_VERSION)
    {
        return ngx_batchrsa_screen_algorithm((SSL *) ssl_conn, call.conf,
                                             other);
    }

    return 1;
}


static void
ngx_batchrsa_call_security(void *data)
{
    ngx_batchrsa_security_call_t *call = data;

    call->allowed = call->conf->tls->next_security_callback(
        call->ssl_conn, call->ctx, call->op, call->bits, call->nid, call->other,
        call->ex);
}


static void
ngx_batchrsa_keylog_callback(const SSL *ssl_conn, const char *line)
{
    ngx_batchrsa_keylog_call_t call = {ngx_batchrsa_get_conf(ssl_conn),
                                       ssl_conn, line};

    ngx_batchrsa_call_out(ngx_batchrsa_call_keylog, &call);
}


static void
ngx_batchrsa_call_keylog(void *data)
{
    ngx_batchrsa_keylog_call_t *call = data;

    call->conf->tls->next_keylog_callback(call->ssl_conn, call->line);
}
