/*
 * The callbacks that we put on each SSL_CTX. The certificate callback stays
 * with whoever set it. For a ClientHello, AWS-LC runs them in this order:
 *
 *   server name, info, certificate, (selection), status, (resumption), DoS
 *   protection, (key exchange).
 */

#include "certificates/ngx_batchrsa_identity.h"
#include "ngx_batchrsa_admission.h"
#include "ngx_batchrsa_driver.h"
#include "ngx_batchrsa_tls.h"


struct ngx_batchrsa_tls_conf_s {
    /* the callbacks that ours replaced, and forward to */
    void (*next_info_callback)(const SSL *ssl_conn, int where, int ret);
    int (*next_status_callback)(SSL *ssl_conn, void *arg);

    /* filled only if the server has several certificates and a reference */
    ngx_array_t identities;
    ngx_uint_t  has_local_key;
};


static ngx_int_t ngx_batchrsa_find_local_keys(ngx_conf_t          *cf,
                                              ngx_batchrsa_conf_t *conf);
static void      ngx_batchrsa_cleanup_identities(void *data);
static void ngx_batchrsa_info_callback(const SSL *ssl_conn, int where, int ret);
static void ngx_batchrsa_screen_hello(SSL *ssl_conn, ngx_batchrsa_conf_t *conf);
static void ngx_batchrsa_shed_references(SSL                 *ssl_conn,
                                         ngx_batchrsa_conf_t *conf);
static int  ngx_batchrsa_status_callback(SSL *ssl_conn, void *arg);
static ngx_int_t ngx_batchrsa_restore_certificate(SSL                 *ssl_conn,
                                                  ngx_batchrsa_conf_t *conf);
static int       ngx_batchrsa_admission_callback(const SSL_CLIENT_HELLO *hello);


/* Whether any server has had a local key beside a reference. */
static ngx_uint_t ngx_batchrsa_may_shed;


#define ngx_batchrsa_uses_reference(ssl_conn)                                  \
    ngx_batchrsa_tls_is_reference(SSL_get_privatekey(ssl_conn))


ngx_int_t
ngx_batchrsa_tls_hook(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    SSL_CTX *ctx;

    ctx = conf->ssl_conf.ssl->ctx;

    conf->tls = ngx_pcalloc(cf->pool, sizeof(ngx_batchrsa_tls_conf_t));
    if (conf->tls == NULL) {
        return NGX_ERROR;
    }

    if (SSL_CTX_set_ex_data(ctx, ngx_batchrsa_conf_index, conf) == 0) {
        ngx_ssl_error(NGX_LOG_EMERG, cf->log, 0,
                      "SSL_CTX_set_ex_data() failed");
        return NGX_ERROR;
    }

    conf->tls->next_info_callback = SSL_CTX_get_info_callback(ctx);
    SSL_CTX_set_info_callback(ctx, ngx_batchrsa_info_callback);

    if (conf->find_origin) {
        return NGX_OK;
    }

    SSL_CTX_set_dos_protection_cb(ctx, ngx_batchrsa_admission_callback);
    SSL_CTX_get_tlsext_status_cb(ctx, &conf->tls->next_status_callback);

    if (conf->tls->next_status_callback) {
        SSL_CTX_set_tlsext_status_cb(ctx, ngx_batchrsa_status_callback);
    }

    if (conf->references == 0 || conf->ssl_conf.ssl->certs.nelts < 2) {
        return NGX_OK;
    }

    return ngx_batchrsa_find_local_keys(cf, conf);
}


static ngx_int_t
ngx_batchrsa_find_local_keys(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf)
{
    ngx_uint_t               i;
    ngx_array_t             *identities;
    ngx_pool_cleanup_t      *cln;
    ngx_batchrsa_identity_t *identity;

    identities = &conf->tls->identities;
    cln = ngx_pool_cleanup_add(cf->pool, 0);

    if (cln == NULL
        || ngx_array_init(identities, cf->pool, 2,
                          sizeof(ngx_batchrsa_identity_t))
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    cln->handler = ngx_batchrsa_cleanup_identities;
    cln->data = identities;

    if (ngx_batchrsa_tls_list_certificates(conf->ssl_conf.ssl, identities)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    identity = identities->elts;

    for (i = 0; i < identities->nelts; i++) {
        conf->tls->has_local_key |=
            !ngx_batchrsa_tls_is_reference(identity[i].key);
    }

    ngx_batchrsa_may_shed |= conf->tls->has_local_key;

    return NGX_OK;
}


static void
ngx_batchrsa_cleanup_identities(void *data)
{
    ngx_batchrsa_free_identities(data);
}


static void
ngx_batchrsa_info_callback(const SSL *ssl_conn, int where, int ret)
{
    ngx_batchrsa_conf_t      *conf;
    ngx_batchrsa_handshake_t *hs;

    conf = ngx_batchrsa_get_conf(ssl_conn);
    if (conf == NULL) {
        return;
    }

    if (conf->tls->next_info_callback) {
        conf->tls->next_info_callback(ssl_conn, where, ret);
    }

    switch (where) {

    case SSL_CB_HANDSHAKE_START:
        /* a client has one certificate, and nginx has set it by now */

        if (!SSL_is_server(ssl_conn) && ngx_batchrsa_uses_reference(ssl_conn)) {
            hs = ngx_batchrsa_create_handshake((SSL *) ssl_conn,
                                               &ngx_batchrsa_aws_lc_driver);
            if (hs) {
                ngx_batchrsa_arm_key_method(hs, 0);
            }
        }

        break;

    case SSL_CB_ACCEPT_LOOP:
        if (ngx_batchrsa_may_shed && ngx_batchrsa_waiting_count) {
            ngx_batchrsa_screen_hello((SSL *) ssl_conn, conf);
        }

        break;

    case SSL_CB_ACCEPT_EXIT:
        hs = ngx_batchrsa_get_handshake(ssl_conn);

        if (hs && hs->state == ngx_batchrsa_st_shedding && ERR_peek_error()) {
            ngx_batchrsa_reject_overload(hs, conf);
        }

        break;

    default:
        break;
    }
}


/*
 * AWS-LC needs a suitable certificate even for a session that it then resumes,
 * so a client that offers a ticket keeps all. Its extensions can be read only
 * before the server is selected, which is one state before the certificate is.
 */

static void
ngx_batchrsa_screen_hello(SSL *ssl_conn, ngx_batchrsa_conf_t *conf)
{
    size_t            size;
    const u_char     *data;
    ngx_connection_t *c;

    /* of the last connection that offered a ticket */
    static ngx_atomic_uint_t connection_number;

    c = ngx_ssl_get_connection(ssl_conn);

    if (SSL_client_hello_get0_ext(ssl_conn, TLSEXT_TYPE_pre_shared_key, &data,
                                  &size)
        || (SSL_client_hello_get0_ext(ssl_conn, TLSEXT_TYPE_session_ticket,
                                      &data, &size)
            && size > 0))
    {
        connection_number = c->number;
    }

    if (conf->tls->has_local_key && c->number != connection_number
        && ngx_batchrsa_is_overloaded(conf)
        && ngx_strcmp(SSL_state_string_long(ssl_conn),
                      "TLS server select_certificate")
               == 0)
    {
        ngx_batchrsa_shed_references(ssl_conn, conf);
    }
}


/* Leaves only the certificates whose keys nginx holds. */

static void
ngx_batchrsa_shed_references(SSL *ssl_conn, ngx_batchrsa_conf_t *conf)
{
    int                       type, previous_type;
    X509                    **cert;
    ngx_uint_t                i;
    ngx_batchrsa_identity_t  *identity;
    ngx_batchrsa_handshake_t *hs;

    hs = ngx_batchrsa_create_handshake(ssl_conn, &ngx_batchrsa_aws_lc_driver);
    if (hs == NULL) {
        return;
    }

    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_shed);

    /*
     * AWS-LC accepts no certificate after SSL_certs_clear(). So this selects
     * each slot, and removes its key by setting the key method.
     */

    cert = conf->ssl_conf.ssl->certs.elts;
    previous_type = EVP_PKEY_NONE;

    for (i = 0; i < conf->ssl_conf.ssl->certs.nelts; i++) {
        type = EVP_PKEY_id(X509_get0_pubkey(cert[i]));

        if (type != previous_type && SSL_use_certificate(ssl_conn, cert[i])) {
            SSL_set_private_key_method(ssl_conn, NULL);
        }

        previous_type = type;
    }

    identity = conf->tls->identities.elts;

    for (i = 0; i < conf->tls->identities.nelts; i++) {
        if (!ngx_batchrsa_tls_is_reference(identity[i].key)
            && ngx_batchrsa_tls_use_identity(hs->connection, conf, &identity[i])
                   != NGX_OK)
        {
            ngx_batchrsa_reject_overload(hs, conf);
            return;
        }
    }
}


/* The staple must be that of the member that is sent. */

static int
ngx_batchrsa_status_callback(SSL *ssl_conn, void *arg)
{
    ngx_batchrsa_conf_t      *conf;
    ngx_batchrsa_handshake_t *hs;

    conf = ngx_batchrsa_get_conf(ssl_conn);

    if (ngx_batchrsa_restore_certificate(ssl_conn, conf) != NGX_OK) {
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }

    if (ngx_batchrsa_uses_reference(ssl_conn)) {
        hs = ngx_batchrsa_create_handshake(ssl_conn,
                                           &ngx_batchrsa_aws_lc_driver);
        if (hs == NULL) {
            return SSL_TLSEXT_ERR_ALERT_FATAL;
        }

        ngx_batchrsa_present_certificate(hs, conf);
    }

    return conf->tls->next_status_callback(ssl_conn, arg);
}


/*
 * nginx keeps a certificate's staple and compressed form with its own X509.
 * When one slot's certificate is replaced, AWS-LC drops the X509 of every slot,
 * and later parses a copy for each connection.
 */

static ngx_int_t
ngx_batchrsa_restore_certificate(SSL *ssl_conn, ngx_batchrsa_conf_t *conf)
{
    X509      *current, **cert;
    ngx_uint_t i, count;

    cert = conf->ssl_conf.ssl->certs.elts;
    count = conf->ssl_conf.ssl->certs.nelts;
    current =
        (conf->references && count > 1) ? SSL_get_certificate(ssl_conn) : NULL;

    for (i = 0; current && i < count; i++) {
        if (cert[i] == current) {
            return NGX_OK;
        }
    }

    for (i = count; current && i > 0; i--) {
        if (X509_cmp(cert[i - 1], current) == 0) {
            return SSL_use_certificate(ssl_conn, cert[i - 1]) ? NGX_OK
                                                              : NGX_ERROR;
        }
    }

    return NGX_OK;
}


/* Returns 0 to reject the handshake. */

static int
ngx_batchrsa_admission_callback(const SSL_CLIENT_HELLO *hello)
{
    ngx_batchrsa_conf_t      *conf;
    ngx_batchrsa_handshake_t *hs;

    conf = ngx_batchrsa_get_conf(hello->ssl);

    if (!SSL_session_reused(hello->ssl)
        && ngx_batchrsa_restore_certificate(hello->ssl, conf) != NGX_OK)
    {
        return 0;
    }

    if (SSL_session_reused(hello->ssl)
        || !ngx_batchrsa_uses_reference(hello->ssl))
    {
        hs = ngx_batchrsa_get_handshake(hello->ssl);

        if (hs) {
            ngx_batchrsa_transition(hs, ngx_batchrsa_ev_deselect);
        }

        return hs == NULL || hs->state != ngx_batchrsa_st_rejected;
    }

    hs = ngx_batchrsa_create_handshake(hello->ssl, &ngx_batchrsa_aws_lc_driver);
    if (hs == NULL) {
        return 0;
    }

    if (ngx_batchrsa_is_overloaded(conf)) {
        ngx_batchrsa_reject_overload(hs, conf);
        return 0;
    }

    ngx_batchrsa_present_certificate(hs, conf);

    if (hs->state == ngx_batchrsa_st_rejected) {
        return 0;
    }

    ngx_batchrsa_arm_key_method(hs, hello->version);

    return 1;
}
