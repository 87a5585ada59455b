/*
 * A worker's connections to the daemon. libbatchrsa does the timeouts,
 * reconnects and sends again, all behind one descriptor.
 *
 * The descriptors for every socket that the configuration names are created
 * when the worker starts, since it may have none to spare later.
 */

#include "ngx_batchrsa_peer.h"


static void     *ngx_batchrsa_create_socket_list(ngx_cycle_t *cycle);
static ngx_int_t ngx_batchrsa_open_peers(ngx_cycle_t *cycle);
static void      ngx_batchrsa_close_peers(ngx_cycle_t *cycle);
static ngx_int_t ngx_batchrsa_watch_peer(ngx_batchrsa_peer_t *peer);
static void      ngx_batchrsa_read_handler(ngx_event_t *ev);
static void      ngx_batchrsa_flush_handler(ngx_event_t *ev);


/* clang-format off */

static ngx_core_module_t  ngx_batchrsa_peer_module_ctx = {
    ngx_string("batchrsa_peer"),
    ngx_batchrsa_create_socket_list,       /* create configuration */
    NULL                                   /* init configuration */
};


ngx_module_t  ngx_batchrsa_peer_module = {
    NGX_MODULE_V1,
    &ngx_batchrsa_peer_module_ctx,         /* module context */
    NULL,                                  /* module directives */
    NGX_CORE_MODULE,                       /* module type */
    NULL,                                  /* init master */
    NULL,                                  /* init module */
    ngx_batchrsa_open_peers,               /* init process */
    NULL,                                  /* init thread */
    NULL,                                  /* exit thread */
    ngx_batchrsa_close_peers,              /* exit process */
    NULL,                                  /* exit master */
    NGX_MODULE_V1_PADDING
};

/* clang-format on */


#define ngx_batchrsa_get_socket_list(cycle)                                    \
    ((ngx_array_t *) ngx_get_conf((cycle)->conf_ctx, ngx_batchrsa_peer_module))


static ngx_batchrsa_peer_t *ngx_batchrsa_peers;


static void *
ngx_batchrsa_create_socket_list(ngx_cycle_t *cycle)
{
    return ngx_array_create(cycle->pool, 1, sizeof(char *));
}


ngx_int_t
ngx_batchrsa_register_socket(ngx_conf_t *cf, const char *path)
{
    ngx_uint_t   i;
    const char **entry;
    ngx_array_t *sockets;

    sockets = ngx_batchrsa_get_socket_list(cf->cycle);
    entry = sockets->elts;

    for (i = 0; i < sockets->nelts; i++) {
        if (ngx_strcmp(entry[i], path) == 0) {
            return NGX_OK;
        }
    }

    entry = ngx_array_push(sockets);
    if (entry == NULL) {
        return NGX_ERROR;
    }

    *entry = (char *) ngx_pstrdup(
        cf->pool, &(ngx_str_t){ngx_strlen(path) + 1, (u_char *) path});

    return *entry ? NGX_OK : NGX_ERROR;
}


/* After a failure here, the first handshake tries again and logs the error. */

static ngx_int_t
ngx_batchrsa_open_peers(ngx_cycle_t *cycle)
{
    ngx_uint_t           i;
    const char         **path;
    ngx_array_t         *sockets;
    ngx_batchrsa_peer_t *peer;

    if (ngx_process == NGX_PROCESS_HELPER) {
        return NGX_OK;
    }

    sockets = ngx_batchrsa_get_socket_list(cycle);
    path = sockets->elts;

    for (i = 0; i < sockets->nelts; i++) {
        (void) ngx_batchrsa_get_peer(path[i], 0, &peer);
    }

    return NGX_OK;
}


enum batchrsa_error
ngx_batchrsa_get_peer(const char *path, ngx_uint_t blocking,
                      ngx_batchrsa_peer_t **found)
{
    enum batchrsa_error  error;
    ngx_batchrsa_peer_t *peer;

    for (peer = ngx_batchrsa_peers; peer; peer = peer->next) {
        if (peer->blocking == blocking
            && ngx_strcmp(batchrsa_socket_path(peer->client), path) == 0)
        {
            *found = peer;
            return BATCHRSA_OK;
        }
    }

    peer = ngx_calloc(sizeof(ngx_batchrsa_peer_t), ngx_cycle->log);
    if (peer == NULL) {
        return BATCHRSA_ERROR_SYSTEM;
    }

    error = batchrsa_open(path, &peer->client);

    if (error == BATCHRSA_OK && ngx_batchrsa_watch_peer(peer) != NGX_OK) {
        batchrsa_close(peer->client);
        error = BATCHRSA_ERROR_SYSTEM;
    }

    if (error != BATCHRSA_OK) {
        ngx_free(peer);
        return error;
    }

    /* under overload, a quick refusal frees the connection for other work */

    (void) batchrsa_set_option(peer->client, BATCHRSA_OPTION_HOLD_BACK, 0);

    /* the worker does not stand still for a daemon that has never been there */

    (void) batchrsa_set_option(peer->client, BATCHRSA_OPTION_FAIL_FAST,
                               blocking);

    peer->blocking = blocking;
    peer->next = ngx_batchrsa_peers;
    ngx_batchrsa_peers = peer;

    *found = peer;

    return BATCHRSA_OK;
}


static ngx_int_t
ngx_batchrsa_watch_peer(ngx_batchrsa_peer_t *peer)
{
    ngx_connection_t *c;

    c = &peer->connection;

    c->fd = batchrsa_fd(peer->client);

    if (c->fd == -1
        || (ngx_cycle->files && (ngx_uint_t) c->fd >= ngx_cycle->files_n))
    {
        return NGX_ERROR;
    }

    c->data = peer;
    c->log = ngx_cycle->log;
    c->read = &peer->read;
    c->write = &peer->write;

    peer->read.handler = ngx_batchrsa_read_handler;
    peer->read.data = c;
    peer->read.log = c->log;
    peer->read.index = NGX_INVALID_INDEX;

    peer->write = peer->read;
    peer->write.write = 1;

    peer->flush.handler = ngx_batchrsa_flush_handler;
    peer->flush.data = peer;
    peer->flush.log = c->log;

    if (ngx_handle_read_event(c->read, 0) != NGX_OK) {
        return NGX_ERROR;
    }

    if (ngx_cycle->files) {
        ngx_cycle->files[c->fd] = c;
    }

    return NGX_OK;
}


static void
ngx_batchrsa_read_handler(ngx_event_t *ev)
{
    ngx_connection_t    *c = ev->data;
    ngx_batchrsa_peer_t *peer = c->data;

    ev->ready = 0;

    (void) batchrsa_poll(peer->client);
}


static void
ngx_batchrsa_flush_handler(ngx_event_t *ev)
{
    ngx_batchrsa_peer_t *peer = ev->data;

    batchrsa_flush(peer->client);
}


static void
ngx_batchrsa_close_peers(ngx_cycle_t *cycle)
{
    ngx_batchrsa_peer_t *peer;

    while (ngx_batchrsa_peers) {
        peer = ngx_batchrsa_peers;
        ngx_batchrsa_peers = peer->next;

        batchrsa_close(peer->client);
        ngx_free(peer);
    }
}
