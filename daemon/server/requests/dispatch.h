/* Sends each frame to its operation. */
#ifndef SERVER_DISPATCH_H
#define SERVER_DISPATCH_H

#include "server/connections/connection.h"

/* False: it is not a request at all, so there is no id to answer. Never closes the connection. */
[[nodiscard]] bool dispatch(struct connection *connection, const uint8_t *body, size_t size);

#endif
