#include "ngx_batchrsa_handshake.h"

#include "ngx_batchrsa_operation.h"
#include "ngx_batchrsa_quic.h"


static void       ngx_batchrsa_resume_handler(ngx_event_t *ev);
static void       ngx_batchrsa_connection_handler(ngx_event_t *ev);
static ngx_uint_t ngx_batchrsa_is_connected(ngx_connection_t *c,
                                            ngx_event_t      *ev);
static void       ngx_batchrsa_log_disconnect(ngx_connection_t *c);
static void       ngx_batchrsa_run_handshake(ngx_batchrsa_handshake_t *hs);
static void ngx_batchrsa_hand_back(ngx_batchrsa_handshake_t *hs, ngx_int_t rc);
static void ngx_batchrsa_cleanup_handshake(void *data);


ngx_batchrsa_handshake_t *
ngx_batchrsa_create_handshake(SSL                         *ssl_conn,
                              const ngx_batchrsa_driver_t *driver)
{
    ngx_connection_t         *c;
    ngx_pool_cleanup_t       *cln;
    ngx_batchrsa_handshake_t *hs;

    hs = ngx_batchrsa_get_handshake(ssl_conn);
    if (hs) {
        return hs;
    }

    c = ngx_ssl_get_connection(ssl_conn);

    if (c == NULL || c->pool == NULL) {
        return NULL;
    }

    cln = ngx_pool_cleanup_add(c->pool, sizeof(ngx_batchrsa_handshake_t));
    if (cln == NULL) {
        return NULL;
    }

    hs = cln->data;

    *hs = (ngx_batchrsa_handshake_t){
        .state = ngx_batchrsa_st_negotiating,
        .connection = c,
        .connection_number = c->number,
        .ssl_conn = ssl_conn,
        .driver = driver,
        .tls = ngx_pcalloc(c->pool, driver->context_size),
        .resume = {.handler = ngx_batchrsa_resume_handler,
                   .data = hs,
                   .log = c->log},
    };

    if (hs->tls == NULL || ngx_batchrsa_quic_init(hs) != NGX_OK
        || SSL_set_ex_data(ssl_conn, ngx_batchrsa_handshake_index, hs) == 0)
    {
        return NULL;
    }

    cln->handler = ngx_batchrsa_cleanup_handshake;

    return hs;
}


void
ngx_batchrsa_stall_handshake(ngx_batchrsa_handshake_t *hs)
{
    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_stall);
    ngx_post_event(&hs->resume, &ngx_posted_events);
}


/* In the states "stalled" and "ready". */

static void
ngx_batchrsa_resume_handler(ngx_event_t *ev)
{
    ngx_batchrsa_handshake_t *hs = ev->data;
    ngx_connection_t         *c = hs->connection;

    if (c->ssl == NULL || c->ssl->connection != hs->ssl_conn) {
        /* closed, but its pool lives on, as an upstream's does in stream */

        ngx_batchrsa_cleanup_handshake(hs);
        return;
    }

    if (hs->state == ngx_batchrsa_st_stalled) {
        ngx_batchrsa_transition(hs, ngx_batchrsa_ev_take_over);

        hs->nginx_handler = c->read->handler;
        hs->driver->take_over(hs);
    }

    ngx_batchrsa_run_handshake(hs);
}


/* Over TCP, in the states "running", "waiting" and "ready". */

static void
ngx_batchrsa_connection_handler(ngx_event_t *ev)
{
    ngx_connection_t         *c;
    ngx_batchrsa_handshake_t *hs;

    c = ev->data;
    hs = ngx_batchrsa_get_handshake(c->ssl->connection);

    ngx_log_debug1(NGX_LOG_DEBUG_EVENT, c->log, 0,
                   "batchrsa connection handler: %d", ev->write);

    if (ev->timedout || c->close) {
        ngx_batchrsa_hand_back(hs, NGX_ERROR);

    } else if (hs->state == ngx_batchrsa_st_running) {
        ngx_batchrsa_run_handshake(hs);

    } else if (!ngx_batchrsa_is_connected(c, ev)) {
        ngx_batchrsa_log_disconnect(c);
        ngx_batchrsa_hand_back(hs, NGX_ERROR);
    }
}


static ngx_uint_t
ngx_batchrsa_is_connected(ngx_connection_t *c, ngx_event_t *ev)
{
    char    byte;
    ssize_t n;

    if (c->read->pending_eof) {
        return 0;
    }

    if (ev->write) {
        return ngx_handle_write_event(ev, 0) == NGX_OK;
    }

    n = recv(c->fd, &byte, 1, MSG_PEEK);

    if (n == 0 || (n == -1 && ngx_socket_errno != NGX_EAGAIN)) {
        return 0;
    }

    /* with poll or select, this disables the event while data is unread */

    ev->ready = (n > 0);

    return ngx_handle_read_event(ev, 0) == NGX_OK;
}


/* Logs what nginx logs when its own read finds the connection closed. */

static void
ngx_batchrsa_log_disconnect(ngx_connection_t *c)
{
    int       err;
    socklen_t len;

    len = sizeof(err);

    if (getsockopt(c->fd, SOL_SOCKET, SO_ERROR, &err, &len) == -1) {
        err = 0;
    }

    (void) ngx_connection_error(c, err,
                                "peer closed connection in SSL handshake");
}


static void
ngx_batchrsa_run_handshake(ngx_batchrsa_handshake_t *hs)
{
    ngx_int_t         rc;
    ngx_connection_t *c;

    c = hs->connection;

    ngx_batchrsa_quic_unmute(hs);

    rc = hs->driver->run(hs);

    if (hs->state == ngx_batchrsa_st_aborted) {
        ngx_batchrsa_log_disconnect(c);
        ngx_batchrsa_hand_back(hs, NGX_ERROR);

    } else if (hs->quic && ngx_batchrsa_is_paused(hs)) {
        ngx_batchrsa_quic_mute(hs);

    } else if (ngx_batchrsa_is_paused(hs)
               || (hs->state == ngx_batchrsa_st_running && rc == NGX_AGAIN
                   && hs->quic == NULL && !c->ssl->in_ocsp))
    {
        /* the operation may need the peer's next flight, as RSA key exchange
         * does */

        c->read->handler = ngx_batchrsa_connection_handler;
        c->write->handler = ngx_batchrsa_connection_handler;

    } else {
        ngx_batchrsa_hand_back(hs, rc);
    }
}


ngx_int_t
ngx_batchrsa_continue_handshake(ngx_batchrsa_handshake_t *hs)
{
    return hs->quic ? ngx_batchrsa_quic_continue(hs->connection)
                    : ngx_ssl_handshake(hs->connection);
}


/*
 * With NGX_AGAIN nginx continues the handshake, and otherwise it handles the
 * result. It may close the connection, which frees hs.
 */

static void
ngx_batchrsa_hand_back(ngx_batchrsa_handshake_t *hs, ngx_int_t rc)
{
    ngx_connection_t *c;

    c = hs->connection;

    ngx_batchrsa_cleanup_handshake(hs);

    if (hs->quic) {
        if (rc != NGX_AGAIN || ngx_batchrsa_quic_continue(c) != NGX_AGAIN) {
            ngx_batchrsa_quic_close(c);
        }

        return;
    }

    ERR_clear_error();

    c->read->handler = hs->nginx_handler;
    c->write->handler = hs->nginx_handler;

    if (rc == NGX_AGAIN) {
        hs->nginx_handler(c->read);
        return;
    }

    c->ssl->handler(c);
}


void
ngx_batchrsa_release_handshake(ngx_batchrsa_handshake_t *hs)
{
    hs->driver->release(hs);
    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_release);
}


/*
 * Valid in every state. As the pool's cleanup it may find the handshake paused:
 * nginx closes an upstream connection as soon as its own client disconnects.
 */

static void
ngx_batchrsa_cleanup_handshake(void *data)
{
    ngx_batchrsa_handshake_t *hs = data;

    if (hs->resume.posted) {
        ngx_delete_posted_event(&hs->resume);
    }

    if (ngx_batchrsa_is_paused(hs)) {
        ngx_batchrsa_abort_operation(hs);
        hs->driver->abort(hs);
    }

    ngx_batchrsa_release_handshake(hs);
}
