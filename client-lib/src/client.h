/* A client's lifetime: open, options, fork and close. */
#ifndef CLIENT_LIB_CLIENT_H
#define CLIENT_LIB_CLIENT_H

#include "client_state.h"

/*
 * In the child of a fork, drops the parent's requests and buffers. Every public call that uses
 * requests or descriptors calls this first.
 */
void client_handle_fork(batchrsa_client *client);

/* Closes the descriptors of a client with no requests. Its next use creates them again. */
void client_disconnect(batchrsa_client *client);

#endif
