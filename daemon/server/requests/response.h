/* Queues responses on a connection. */
#ifndef SERVER_REQUESTS_RESPONSE_H
#define SERVER_REQUESTS_RESPONSE_H

#include "keys/request_error.h"
#include "server/connections/connection.h"

/* Such as "unknown_key". */
const char *response_get_error_name(Batchrsa__Error code);

/* Sets the response's version and id. */
void response_send(struct connection *connection, uint64_t id, Batchrsa__Response *response);

/* A secret output stays out of swap. */
void response_send_output(struct connection *connection, uint64_t id, ProtobufCBinaryData output,
                          bool is_secret);

/* These two also count the error for the status. */
void response_send_error(struct connection *connection, uint64_t id,
                         const struct request_error *error);
[[gnu::format(printf, 4, 5)]] void response_send_failure(struct connection *connection, uint64_t id,
                                                         Batchrsa__Error code, const char *format,
                                                         ...);

#endif
