/*
 * Gathers the X25519 agreements of one turn of the event loop.
 *
 * The read that would bring a client's share stalls until the turn's posted
 * events. If there are then enough to fill lanes, we peek at their shares and
 * agree on all at once. Each handshake then runs as ever, on nginx's stack, and
 * finds its answer ready when OpenSSL asks for it.
 */

#include "ngx_batchrsa_gather.h"

#include "ngx_batchrsa_openssl.h"
#include "speedups/ahead.h"
#include "speedups/flight.h"


/* more than a browser's ClientHello with its tickets */
#define NGX_BATCHRSA_PEEK_SIZE 4096

/* with the one that nginx accepts itself, two passes */
#define NGX_BATCHRSA_EXTRA_ACCEPTS (2 * X25519_LANES - 1)

/* A hello's shares, as bits. Without a guess, the better one is tried. */
#define NGX_BATCHRSA_PLAIN   1
#define NGX_BATCHRSA_HYBRID  2
#define NGX_BATCHRSA_NEITHER 4


typedef struct {
    ngx_connection_t *connection;
    ngx_queue_t       queue;

    /* of the listener's server, which decides on the version and the group */
    ngx_batchrsa_conf_t *conf;

    ngx_uint_t offered;
    u_char     plain[X25519_BYTES];
    u_char     hybrid[X25519_BYTES];
    ngx_uint_t lane;

    unsigned hello : 1; /* or else a ClientKeyExchange */
    unsigned queued : 1;
    unsigned considered : 1;
    unsigned has_lane : 1;
} ngx_batchrsa_held_t;


static void ngx_batchrsa_hold(SSL *ssl_conn, ngx_batchrsa_conf_t *conf,
                              ngx_uint_t hello);
static long ngx_batchrsa_hold_read(BIO *bio, int operation, const char *argp,
                                   size_t len, int argi, long argl, int ret,
                                   size_t *processed);
static void ngx_batchrsa_dequeue(void *data);
static void ngx_batchrsa_gather_handler(ngx_event_t *ev);
static void ngx_batchrsa_accept_more(ngx_listening_t *ls);
static void ngx_batchrsa_plan_pass(void);
static ngx_int_t  ngx_batchrsa_guess(ngx_batchrsa_held_t   *held,
                                     struct x25519_request *request);
static void       ngx_batchrsa_resume(ngx_batchrsa_held_t *held);
static ngx_uint_t ngx_batchrsa_share_taken(ngx_batchrsa_held_t *held);


ngx_uint_t ngx_batchrsa_gather_fewest;

static ngx_queue_t ngx_batchrsa_held = {&ngx_batchrsa_held, &ngx_batchrsa_held};
static ngx_uint_t  ngx_batchrsa_held_n;

static ngx_event_t ngx_batchrsa_gather_event = {
    .handler = ngx_batchrsa_gather_handler,
};


/* From the info callback. */

void
ngx_batchrsa_gather(SSL *ssl_conn, ngx_batchrsa_conf_t *conf, int where)
{
    if (ngx_batchrsa_gather_fewest == 0) {
        return;
    }

    if (where == SSL_CB_HANDSHAKE_START
        && SSL_get_state(ssl_conn) == TLS_ST_BEFORE
        && !(SSL_get_options(ssl_conn) & SSL_OP_NO_TLSv1_3))
    {
        ngx_batchrsa_hold(ssl_conn, conf, 1);
    }

    if (where == SSL_CB_ACCEPT_EXIT
        && SSL_get_state(ssl_conn) == TLS_ST_SW_SRVR_DONE
        && SSL_want_read(ssl_conn)
        && SSL_CIPHER_get_kx_nid(SSL_get_pending_cipher(ssl_conn))
               == NID_kx_ecdhe
        && SSL_get_negotiated_group(ssl_conn) == NID_X25519)
    {
        ngx_batchrsa_hold(ssl_conn, conf, 0);
    }
}


/* Makes the next read stall. If it cannot, the handshake goes on alone. */

static void
ngx_batchrsa_hold(SSL *ssl_conn, ngx_batchrsa_conf_t *conf, ngx_uint_t hello)
{
    BIO                 *socket;
    ngx_connection_t    *c;
    ngx_pool_cleanup_t  *cln;
    ngx_batchrsa_held_t *held;

    c = ngx_ssl_get_connection(ssl_conn);
    socket = SSL_get_rbio(ssl_conn);

    if (c->type != SOCK_STREAM || !SSL_is_server(ssl_conn) || c->ssl->handshaked
        || socket == NULL || BIO_get_callback_ex(socket))
    {
        return;
    }

    /* once for each flight, however many pieces it comes in */

    for (cln = c->pool->cleanup; cln; cln = cln->next) {
        if (cln->handler == ngx_batchrsa_dequeue
            && ((ngx_batchrsa_held_t *) cln->data)->hello == hello)
        {
            return;
        }
    }

    cln = ngx_pool_cleanup_add(c->pool, sizeof(ngx_batchrsa_held_t));
    if (cln == NULL) {
        return;
    }

    held = cln->data;
    ngx_memzero(held, sizeof(ngx_batchrsa_held_t));

    held->connection = c;
    held->conf = conf;
    held->hello = hello;

    cln->handler = ngx_batchrsa_dequeue;

    BIO_set_callback_arg(socket, (char *) held);
    BIO_set_callback_ex(socket, ngx_batchrsa_hold_read);
}


static long
ngx_batchrsa_hold_read(BIO *bio, int operation, const char *argp, size_t len,
                       int argi, long argl, int ret, size_t *processed)
{
    ngx_batchrsa_held_t *held;

    if (operation != BIO_CB_READ) {
        return ret;
    }

    held = (ngx_batchrsa_held_t *) BIO_get_callback_arg(bio);

    if (!held->queued) {
        held->queued = 1;
        ngx_queue_insert_tail(&ngx_batchrsa_held, &held->queue);
        ngx_batchrsa_held_n++;

        ngx_batchrsa_gather_event.log = ngx_cycle->log;
        ngx_post_event(&ngx_batchrsa_gather_event, &ngx_posted_events);
    }

    BIO_clear_retry_flags(bio);
    BIO_set_retry_read(bio);

    return -1;
}


static void
ngx_batchrsa_dequeue(void *data)
{
    ngx_batchrsa_held_t *held = data;

    if (held->queued) {
        held->queued = 0;
        ngx_queue_remove(&held->queue);
        ngx_batchrsa_held_n--;
    }
}


#define ngx_batchrsa_first_held()                                              \
    (ngx_queue_data(ngx_queue_head(&ngx_batchrsa_held), ngx_batchrsa_held_t,   \
                    queue))


/* Any handler may close any connection, so only the queue is trusted. */

static void
ngx_batchrsa_gather_handler(ngx_event_t *ev)
{
    if (ngx_batchrsa_held_n) {
        ngx_batchrsa_accept_more(
            ngx_batchrsa_first_held()->connection->listening);
    }

    while (ngx_batchrsa_held_n) {
        if (!ngx_batchrsa_first_held()->considered) {
            ngx_batchrsa_plan_pass();
        }

        ngx_batchrsa_resume(ngx_batchrsa_first_held());
    }

    ahead_end();
}


/*
 * nginx accepts one connection in a turn. So however far behind it is, a turn
 * has one ClientHello, and the others lie in the listener's queue. We take a
 * few of those for the next turn. A queue means that no other worker is idle.
 */

static void
ngx_batchrsa_accept_more(ngx_listening_t *ls)
{
    socklen_t       len;
    ngx_uint_t      n, spare;
    ngx_event_t    *rev;
    struct tcp_info info;

    if (ngx_use_accept_mutex || ls == NULL || ls->fd == (ngx_socket_t) -1
        || ls->connection == NULL)
    {
        return;
    }

    len = sizeof(info);

    if (getsockopt(ls->fd, IPPROTO_TCP, TCP_INFO, &info, &len) == -1) {
        return;
    }

    /* for a listener, this is the length of its queue */

    n = ngx_min(info.tcpi_unacked, NGX_BATCHRSA_EXTRA_ACCEPTS);
    rev = ls->connection->read;

    /* nginx itself holds back when short of connections or descriptors */

    while (n-- && rev->active && ngx_accept_disabled < 0) {
        spare = ngx_cycle->free_connection_n;

        rev->handler(rev);

        if (ngx_cycle->free_connection_n == spare) {
            return;
        }
    }
}


/* Gives lanes to the first in the queue, if there are enough. */

static void
ngx_batchrsa_plan_pass(void)
{
    ngx_uint_t            i, n, left;
    ngx_queue_t          *q;
    ngx_batchrsa_held_t  *held, *members[X25519_LANES];
    struct x25519_request requests[X25519_LANES];

    n = 0;
    left = ngx_batchrsa_held_n;

    for (q = ngx_queue_head(&ngx_batchrsa_held);
         left && n < X25519_LANES && n + left >= ngx_batchrsa_gather_fewest;
         q = ngx_queue_next(q), left--)
    {
        held = ngx_queue_data(q, ngx_batchrsa_held_t, queue);
        held->considered = 1;

        if (ngx_batchrsa_guess(held, &requests[n]) == NGX_OK) {
            members[n++] = held;
        }
    }

    if (ahead_agree(requests, n)) {
        for (i = 0; i < n; i++) {
            members[i]->has_lane = 1;
            members[i]->lane = i;
        }
    }

    for (i = 0; i < n; i++) {
        EVP_PKEY_free(requests[i].own);
    }
}


/*
 * Of a hello's shares, OpenSSL will probably take the one that it took when
 * this listener was last offered the same.
 */

static ngx_int_t
ngx_batchrsa_guess(ngx_batchrsa_held_t *held, struct x25519_request *request)
{
    u_char               flight[NGX_BATCHRSA_PEEK_SIZE];
    ssize_t              n;
    ngx_uint_t           taken;
    const u_char        *share;
    ngx_connection_t    *c;
    struct flight_shares shares;

    c = held->connection;
    request->own = NULL;

    n = recv(c->fd, flight, sizeof(flight), MSG_PEEK);

    if (n <= 0 || c->ssl == NULL) {
        return NGX_DECLINED;
    }

    if (!held->hello) {
        share = flight_key_exchange_share(flight, n);

        if (share == NULL
            || SSL_get_tmp_key(c->ssl->connection, &request->own) == 0)
        {
            return NGX_DECLINED;
        }

        ngx_memcpy(request->peer, share, X25519_BYTES);

        return NGX_OK;
    }

    shares = flight_hello_shares(flight, n);

    if (shares.plain) {
        held->offered |= NGX_BATCHRSA_PLAIN;
        ngx_memcpy(held->plain, shares.plain, X25519_BYTES);
    }

    if (shares.hybrid && OPENSSL_VERSION_PREREQ(3, 5)) {
        held->offered |= NGX_BATCHRSA_HYBRID;
        ngx_memcpy(held->hybrid, shares.hybrid, X25519_BYTES);
    }

    taken = held->conf->tls->share_taken[held->offered];

    if (held->offered == 0 || taken == NGX_BATCHRSA_NEITHER) {
        return NGX_DECLINED;
    }

    share = ((taken ? taken : held->offered) & NGX_BATCHRSA_HYBRID)
                ? held->hybrid
                : held->plain;

    ngx_memcpy(request->peer, share, X25519_BYTES);

    return NGX_OK;
}


static void
ngx_batchrsa_resume(ngx_batchrsa_held_t *held)
{
    ngx_connection_t   *c;
    ngx_batchrsa_held_t was;

    ngx_batchrsa_dequeue(held);

    /* the handler may free it */

    was = *held;
    c = held->connection;

    if (c->ssl == NULL) {
        return;
    }

    BIO_set_callback_ex(SSL_get_rbio(c->ssl->connection), NULL);

    if (was.has_lane) {
        ahead_select(was.lane);
    }

    c->read->ready = 1;
    c->read->handler(c->read);

    if (was.has_lane && ahead_deselect()) {
        ngx_log_debug1(NGX_LOG_DEBUG_EVENT, ngx_cycle->log, 0,
                       "batchrsa agreement from lane %ui", was.lane);
    }

    if (was.offered) {
        was.conf->tls->share_taken[was.offered] =
            ngx_batchrsa_share_taken(&was);
    }
}


static ngx_uint_t
ngx_batchrsa_share_taken(ngx_batchrsa_held_t *held)
{
    ngx_uint_t plain, hybrid;

    plain = ahead_last_peer_was(held->plain) ? NGX_BATCHRSA_PLAIN : 0;
    hybrid = ahead_last_peer_was(held->hybrid) ? NGX_BATCHRSA_HYBRID : 0;

    if (plain && hybrid) {
        /* a client may send one key in both, which tells nothing */

        return held->conf->tls->share_taken[held->offered] & held->offered;
    }

    return ((plain | hybrid) & held->offered) ? (plain | hybrid)
                                              : NGX_BATCHRSA_NEITHER;
}
