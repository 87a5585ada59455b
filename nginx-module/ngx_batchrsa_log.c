/*
 * Why handshakes fail, without a line for each. A server's first failure of a
 * cause is logged at once, and a count of the rest follows once a period.
 */

#include "ngx_batchrsa_log.h"

#include "certificates/ngx_batchrsa_identity.h"
#include "certificates/ngx_batchrsa_rotation.h"


#define NGX_BATCHRSA_LOG_PERIOD 10000

/* Beyond this many in a period, failures are only counted, all together. */
#define NGX_BATCHRSA_TALLIES 64


typedef struct {
    ngx_batchrsa_conf_t *conf; /* set from its first line until it goes quiet */
    const char          *cause;
    struct batchrsa_key_id key; /* zero unless the cause lies with the key */
    ngx_uint_t             unlogged; /* failures since the last line */
} ngx_batchrsa_tally_t;


static const char *ngx_batchrsa_advice(enum batchrsa_error error);
static u_char     *ngx_batchrsa_name_key(u_char *p, u_char *last, SSL *ssl_conn,
                                         ngx_batchrsa_conf_t *conf,
                                         ngx_str_t           *upstream_key);
static ngx_uint_t  ngx_batchrsa_log_is_due(ngx_batchrsa_tally_t *failure);
static void        ngx_batchrsa_log_period_handler(ngx_event_t *ev);
static ngx_uint_t  ngx_batchrsa_log_counts(void);


#define NGX_BATCHRSA_SERVER "%s \"%V\" in %s:%ui"

#define ngx_batchrsa_server(conf)                                              \
    (conf)->ssl_conf.block, &(conf)->ssl_conf.name, (conf)->ssl_conf.file,     \
        (conf)->ssl_conf.line


static ngx_batchrsa_tally_t ngx_batchrsa_tallies[NGX_BATCHRSA_TALLIES];
static ngx_uint_t           ngx_batchrsa_untallied;

static ngx_connection_t ngx_batchrsa_no_connection = {.fd = -1};

static ngx_event_t ngx_batchrsa_log_event = {
    .data = &ngx_batchrsa_no_connection,
    .handler = ngx_batchrsa_log_period_handler,
    .cancelable = 1,
};


void
ngx_batchrsa_log_failure(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                         ngx_batchrsa_call_t *call, ngx_str_t *upstream_key)
{
    u_char id[2 * BATCHRSA_KEY_ID_SIZE], origin[NGX_MAX_CONF_ERRSTR], *last;
    ngx_batchrsa_tally_t tally = {.conf = conf,
                                  .cause = batchrsa_strerror(call->error)};

    if (call->error == BATCHRSA_ERROR_INPUT_LENGTH
        || call->error == BATCHRSA_ERROR_INPUT_RANGE)
    {
        ngx_log_error(NGX_LOG_INFO, c->log, 0,
                      "batchrsa: client sent a bad key exchange: %s",
                      tally.cause);
        return;
    }

    if (call->error == BATCHRSA_ERROR_KEY_NOT_LOADED
        || call->error == BATCHRSA_ERROR_REFUSED)
    {
        tally.key = call->request.key;
    }

    if (!ngx_batchrsa_log_is_due(&tally)) {
        return;
    }

    (void) ngx_hex_dump(id, call->request.key.bytes, BATCHRSA_KEY_ID_SIZE);
    last = ngx_batchrsa_name_key(origin, origin + sizeof(origin),
                                 c->ssl->connection, conf, upstream_key);

    ngx_log_error(NGX_LOG_ERR, c->log, 0,
                  "batchrsa: handshake failed: %s%s%s (" NGX_BATCHRSA_SERVER
                  ", %*s, key %*s, socket %s)%s",
                  tally.cause, *call->detail ? ": " : "", call->detail,
                  ngx_batchrsa_server(conf), (size_t) (last - origin), origin,
                  sizeof(id), id, call->socket,
                  ngx_batchrsa_advice(call->error));
}


static const char *
ngx_batchrsa_advice(enum batchrsa_error error)
{
    switch (error) {

    case BATCHRSA_ERROR_NO_DAEMON:
        return "; start batchrsad, or HAProxy if the keys are on key servers, "
               "or correct \"batchrsa_socket\"";

    case BATCHRSA_ERROR_NO_KEY_SERVER:
        return "; this host's HAProxy logs why each is down";

    case BATCHRSA_ERROR_NO_PERMISSION:
        return "; name the socket's group in nginx's \"user\" directive, and "
               "check the modes of the socket and its folder";

    case BATCHRSA_ERROR_TIMED_OUT:
        return "; batchrsad hangs, or is too slow for \"batchrsa_timeout\"";

    case BATCHRSA_ERROR_OVERLOADED:
        return "; see \"batchrsa status\"";

    case BATCHRSA_ERROR_KEY_NOT_LOADED:
        return "; give batchrsad the key, or let nginx's workers use it: "
               "batchrsad's log says which";

    case BATCHRSA_ERROR_REFUSED:
        return "; see batchrsad's log";

    case BATCHRSA_ERROR_UNSUPPORTED:
        return "; cooperating clients need batchrsad's \"cooperative\" "
               "setting, and a client-aided key its .split file";

    default:
        return "";
    }
}


/* Only the certificate tells which file a variable or another module chose. */

static u_char *
ngx_batchrsa_name_key(u_char *p, u_char *last, SSL *ssl_conn,
                      ngx_batchrsa_conf_t *conf, ngx_str_t *upstream_key)
{
    char                     subject[256];
    ngx_str_t               *key;
    ngx_uint_t               i, n;
    ngx_batchrsa_identity_t *member;

    member = SSL_is_server(ssl_conn) ? ngx_batchrsa_find_member(conf, ssl_conn)
                                     : NULL;

    if (member) {
        return ngx_slprintf(p, last, "reference \"%s\"",
                            ngx_batchrsa_printable_name(&member->reference));
    }

    key = upstream_key;
    n = (key != NULL);

    if (SSL_is_server(ssl_conn) && (conf->variables || conf->lenient)) {
        key = conf->ssl_conf.certificate_keys->elts;
        n = conf->ssl_conf.certificates->nelts;
    }

    for (i = 0; i < n; i++) {
        p = ngx_slprintf(p, last, "%s \"%s\" ", i ? "or" : "reference",
                         ngx_batchrsa_printable_name(&key[i]));
    }

    subject[0] = '\0';

    (void) X509_NAME_oneline(
        X509_get_subject_name(SSL_get_certificate(ssl_conn)), subject,
        sizeof(subject));

    return ngx_slprintf(p, last, "%sfor %scertificate \"%s\"",
                        n ? "" : "reference ",
                        SSL_is_server(ssl_conn) ? "" : "client ", subject);
}


void
ngx_batchrsa_log_overload(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                          ngx_uint_t limit)
{
    ngx_batchrsa_tally_t tally = {
        .conf = conf, .cause = "too many are waiting for the daemon"};

    if (ngx_batchrsa_log_is_due(&tally)) {
        ngx_log_error(NGX_LOG_ERR, c->log, 0,
                      "batchrsa: handshake failed: %s (" NGX_BATCHRSA_SERVER
                      "); \"batchrsa_max_waiting\" is %ui",
                      tally.cause, ngx_batchrsa_server(conf), limit);
    }
}


void
ngx_batchrsa_log_blocking(ngx_connection_t *c, ngx_batchrsa_conf_t *conf)
{
    static time_t next_warning_time;

    if (ngx_time() < next_warning_time) {
        return;
    }

    next_warning_time = ngx_time() + NGX_BATCHRSA_LOG_PERIOD / 1000;

    ngx_log_error(
        NGX_LOG_WARN, c->log, 0,
        "batchrsa: %s cannot pause with " NGINX_VER " and %s, so "
        "the worker blocks until the daemon responds (" NGX_BATCHRSA_SERVER ")",
        c->type == SOCK_DGRAM ? "a QUIC handshake"
        : c->ssl->handshaked  ? "a renegotiation"
                              : "a handshake",
        OpenSSL_version(OPENSSL_VERSION), ngx_batchrsa_server(conf));
}


/* A worker that exits still owes its counts. */

void
ngx_batchrsa_log_flush(void)
{
    (void) ngx_batchrsa_log_counts();
}


static ngx_uint_t
ngx_batchrsa_log_is_due(ngx_batchrsa_tally_t *failure)
{
    ngx_uint_t            i;
    ngx_batchrsa_tally_t *tally, *vacant;

    vacant = NULL;

    for (i = 0; i < NGX_BATCHRSA_TALLIES; i++) {
        tally = &ngx_batchrsa_tallies[i];

        if (tally->conf == NULL) {
            vacant = vacant ? vacant : tally;

        } else if (tally->conf == failure->conf
                   && tally->cause == failure->cause
                   && ngx_memcmp(&tally->key, &failure->key, sizeof(tally->key))
                          == 0)
        {
            tally->unlogged++;
            return 0;
        }
    }

    if (vacant == NULL) {
        ngx_batchrsa_untallied++;
        return 0;
    }

    *vacant = *failure;

    if (!ngx_batchrsa_log_event.timer_set) {
        ngx_batchrsa_log_event.log = ngx_cycle->log;
        ngx_add_timer(&ngx_batchrsa_log_event, NGX_BATCHRSA_LOG_PERIOD);
    }

    return 1;
}


static void
ngx_batchrsa_log_period_handler(ngx_event_t *ev)
{
    if (ngx_batchrsa_log_counts()) {
        ngx_add_timer(ev, NGX_BATCHRSA_LOG_PERIOD);
    }
}


static ngx_uint_t
ngx_batchrsa_log_counts(void)
{
    ngx_uint_t            i, lines;
    ngx_batchrsa_tally_t *tally;

    lines = 0;

    for (i = 0; i < NGX_BATCHRSA_TALLIES; i++) {
        tally = &ngx_batchrsa_tallies[i];

        if (tally->unlogged == 0) {
            tally->conf = NULL;
            continue;
        }

        ngx_log_error(
            NGX_LOG_ERR, ngx_cycle->log, 0,
            "batchrsa: %ui more handshakes failed: %s (" NGX_BATCHRSA_SERVER
            ")",
            tally->unlogged, tally->cause, ngx_batchrsa_server(tally->conf));

        tally->unlogged = 0;
        lines++;
    }

    if (ngx_batchrsa_untallied) {
        ngx_log_error(
            NGX_LOG_ERR, ngx_cycle->log, 0,
            "batchrsa: %ui more handshakes failed, for other servers or keys",
            ngx_batchrsa_untallied);

        ngx_batchrsa_untallied = 0;
    }

    return lines;
}
