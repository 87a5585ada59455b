#ifndef PROVIDER_ASYNC_OPERATION_H
#define PROVIDER_ASYNC_OPERATION_H

#include <openssl/async.h>

#include "endpoint.h"

/* As endpoint_call(), but pauses the current OpenSSL job instead of blocking the thread. */
void async_operation_run(struct endpoint *endpoint, ASYNC_WAIT_CTX *wait_context,
                         const struct batchrsa_request *request, struct request_result *result);

#endif
