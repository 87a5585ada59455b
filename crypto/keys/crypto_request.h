/* A request as an algorithm sees it: one operation with a private key. */
#ifndef KEYS_CRYPTO_REQUEST_H
#define KEYS_CRYPTO_REQUEST_H

#include "keys/key.h"
#include "keys/request_error.h"

/* The first member of the algorithm's own struct. */
struct crypto_request {
    /* Set by the server. */
    const struct key *key;
    void *prepared;  /* of the key's family */
    unsigned member; /* the key's index in its family */
    unsigned batch;  /* the index in its pass */

    /* Set when the algorithm accepts it. */
    unsigned queue;   /* an index into its family's queues */
    unsigned variant; /* private to the algorithm */

    /* Set by the pass. The code has no message, since a padding error must reveal nothing more. */
    Batchrsa__Error error;
    ProtobufCBinaryData output; /* inside the request */
};

/* The requests that a worker runs at once. All are of one lane class. */
struct crypto_pass {
    struct crypto_request **requests;
    size_t count;
    uint64_t members; /* of the tree, a bit each; some may have no request. 0: plain lanes */
};

#endif
