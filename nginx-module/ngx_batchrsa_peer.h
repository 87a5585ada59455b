/* A worker's connections to the daemon. */

#ifndef NGX_BATCHRSA_PEER_H
#define NGX_BATCHRSA_PEER_H


#include "ngx_batchrsa.h"


#define NGX_BATCHRSA_DETAIL_SIZE 200


/* One private operation: the request, and the buffer for its result. */

typedef struct {
    struct batchrsa_request request;
    const char             *socket;

    u_char *output;
    size_t  output_capacity;
    size_t  output_size;

    enum batchrsa_error error;
    char detail[NGX_BATCHRSA_DETAIL_SIZE]; /* the daemon's message, or "" */
} ngx_batchrsa_call_t;


typedef struct ngx_batchrsa_peer_s ngx_batchrsa_peer_t;

/*
 * The connection is not one of worker_connections: a storm that uses those up
 * must not cut off the daemon, nor may a worker's shutdown close it early.
 */

struct ngx_batchrsa_peer_s {
    batchrsa_client     *client;
    ngx_connection_t     connection;
    ngx_event_t          read;
    ngx_event_t          write;
    ngx_event_t          flush;
    ngx_batchrsa_peer_t *next;

    /* calls that block have a connection of their own */
    ngx_uint_t          blocking;
    enum batchrsa_error silence; /* why one waited in vain, until an answer */
    struct batchrsa_request probe;
    uint8_t                 probe_input[BATCHRSA_MAX_OUTPUT];
};


#define ngx_batchrsa_keep_detail(call, text)                                   \
    (void) ngx_cpystrn((u_char *) (call)->detail, (u_char *) (text),           \
                       sizeof((call)->detail))


extern ngx_module_t ngx_batchrsa_peer_module;

/* Makes each worker create its descriptors for this socket when it starts. */
[[nodiscard]] ngx_int_t ngx_batchrsa_register_socket(ngx_conf_t *cf,
                                                     const char *path);

[[nodiscard]] enum batchrsa_error
ngx_batchrsa_get_peer(const char *path, ngx_uint_t blocking,
                      ngx_batchrsa_peer_t **found);


#endif /* NGX_BATCHRSA_PEER_H */
