/* The end of a request: its error in the client, its callback, and its stored result. */
#ifndef CLIENT_LIB_COMPLETION_H
#define CLIENT_LIB_COMPLETION_H

#include "client_state.h"

/*
 * Sets the failure that batchrsa_error_detail() describes, and returns `error`. The format gives
 * its cause. `client` may be NULL. errno is preserved.
 */
[[gnu::format(printf, 4, 5)]] enum batchrsa_error client_set_error(batchrsa_client *client,
                                                                   enum batchrsa_error error,
                                                                   struct request_summary request,
                                                                   const char *format, ...);

static inline void client_clear_error(batchrsa_client *client)
{
    client->error.code = BATCHRSA_OK;
    client->error.cause[0] = '\0';
    client->error.message[0] = '\0';
}

/* Frees the request, then runs its callback. `cause` explains an error, and may be "". */
void request_complete(batchrsa_client *client, struct pending_request *request,
                      enum batchrsa_error error, const char *cause, const uint8_t *output,
                      size_t size);

/* Completes a request whose deadline has passed, with the error that identifies the cause. */
void request_expire(batchrsa_client *client, struct pending_request *request);

/* The result of a request, for a caller that is suspended until its callback has run. */
struct request_result {
    uint8_t *output;
    size_t output_capacity;
    size_t output_size;
    enum batchrsa_error error;
    char cause[ERROR_CAUSE_SIZE];
};

/* Stores the arguments of a callback of `client`, or the error that one of its calls returned. */
void request_result_store(struct request_result *result, const batchrsa_client *client,
                          enum batchrsa_error error, const uint8_t *output, size_t size);

/* Stores BATCHRSA_ERROR_SYSTEM, with the name of the function that failed and errno. */
void request_result_store_errno(struct request_result *result, const char *function);

#endif
