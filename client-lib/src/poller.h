/* The descriptor of batchrsa_fd(): an epoll set over the socket and a timer. */
#ifndef CLIENT_LIB_POLLER_H
#define CLIENT_LIB_POLLER_H

#include "client_state.h"

/* Returns false, with errno set, on failure. */
[[nodiscard]] bool poller_open(batchrsa_client *client);
void poller_close(batchrsa_client *client);

/* These two do nothing before poller_open(), or without a socket. */
[[nodiscard]] bool poller_add_socket(batchrsa_client *client);
void poller_remove_socket(batchrsa_client *client);

/* Makes the open poller readable at `deadline`, and when the socket is writable if wants_write. */
void poller_update(batchrsa_client *client, bool wants_write, uint64_t deadline, uint64_t now);

/* Closes *descriptor unless it is -1, and sets it to -1. */
void close_descriptor(int *descriptor);

#endif
