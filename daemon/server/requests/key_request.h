/* Turns a signature, decryption or premaster message into a request, or responds with an error. */
#ifndef SERVER_REQUESTS_KEY_REQUEST_H
#define SERVER_REQUESTS_KEY_REQUEST_H

#include "server/connections/connection.h"

void key_request_handle(struct connection *connection, const Batchrsa__Request *message);

#endif
