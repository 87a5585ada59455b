/* The requests in flight on one event loop: to the workers, and back to their connections. */
#ifndef SERVER_REQUESTS_REQUEST_TABLE_H
#define SERVER_REQUESTS_REQUEST_TABLE_H

#include "server/connections/connection.h"
#include "workers/request.h"

struct loop;

/* NULL: no memory. free() it once the loop has closed its handles. */
[[nodiscard]] struct request_table *request_table_new(void);
void request_table_attach(struct request_table *table, struct loop *loop);

/* Returns a copy of `prototype`, followed by prototype->crypto_size uninitialized bytes. */
[[nodiscard]] struct request *request_table_allocate(struct connection *connection,
                                                     const struct request *prototype,
                                                     struct request_error *error);

/* On success the table owns the request, and responds to it exactly once. */
[[nodiscard]] bool request_table_add(struct connection *connection, struct request *request,
                                     struct request_error *error);

/* Wipes and frees a request that is not in the table. */
void request_table_free_request(struct loop *loop, struct request *request);

void request_table_cancel(struct connection *connection, uint64_t id);

/* The connection is closing: its requests are dropped now, or when their pass ends. */
void request_table_abandon(struct connection *connection);

/* Responds to the requests that the workers have finished. */
void request_table_collect(struct loop *loop);

/* Submits all added requests to the workers, and publishes the loop's cached counters. */
void request_table_flush(struct loop *loop);

#endif
