/*
 * A signature or decryption in flight. It is an object apart from its connection, and either may
 * end first.
 */
#ifndef WORKERS_REQUEST_H
#define WORKERS_REQUEST_H

#include "keyring/service.h"

struct connection;
struct outbox;

struct request {
    alignas(max_align_t) struct sched_request sched; /* first */

    /* The loop's alone. */
    uint64_t id;
    struct connection *connection; /* NULL once that has closed */
    struct link in_connection;
    struct link in_table;
    unsigned permission; /* the MAY_ bit of its operation */
    uint64_t timeout;    /* 0: none */
    size_t label_size;
    size_t crypto_size; /* of the crypto_request that follows */

    struct service *service; /* retained */
    struct outbox *outbox;   /* its loop's */

    /* Set by the worker. */
    bool computed;
    uint64_t wait;
    unsigned batch_size; /* in one request of each batch; 0 in the others */
};

/* It follows the request, in one block of memory. */
static inline struct crypto_request *request_get_crypto(struct request *request)
{
    return (struct crypto_request *)(request + 1);
}

#endif
