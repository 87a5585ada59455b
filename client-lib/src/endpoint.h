/*
 * How any thread of a program that we are loaded into reaches a daemon. Connections belong to the
 * process, so they outlast keys, contexts and a reload of its config. In the static archive only.
 */
#ifndef CLIENT_LIB_ENDPOINT_H
#define CLIENT_LIB_ENDPOINT_H

#include "common/list.h"
#include "completion.h"

/* A connection that blocked threads share. One of them, the reader, receives all their responses.
 */
struct shared_connection {
    batchrsa_client *client;
    struct link waiting;
    bool has_reader;
};

/* One daemon. It is never freed, and the endpoints' lock guards all its fields. */
struct endpoint {
    struct endpoint *next;

    /* Once it has responded, its absence is taken for a restart and waited out. */
    bool has_responded;

    struct shared_connection connections[2]; /* without BATCHRSA_OPTION_HOLD_BACK, and with it */

    /* For the provider's async operations. It also holds the path, and connects only when used. */
    batchrsa_client *shared;
    struct link async_operations;
    struct async_operation *poller; /* the operation that watches the connection */
};

/* Never open or close a client under it: a fork takes the library's lock first, and then this. */
void endpoints_lock(void);
void endpoints_unlock(void);

/* Changes in the child of a fork. */
unsigned endpoints_generation(void);

/*
 * Call these two without the lock. The second blocks like batchrsa_call(), and takes a `result`
 * with its output buffer set.
 */
[[nodiscard]] enum batchrsa_error endpoint_find(const char *socket, struct endpoint **found);
void endpoint_call(struct endpoint *endpoint, const struct batchrsa_request *request,
                   bool hold_back, struct request_result *result);

/* Without the lock. Closes the connections on which no thread waits. */
void endpoint_disconnect(struct endpoint *endpoint);

#endif
