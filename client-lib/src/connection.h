/* The socket: connecting, reconnecting, and transferring frames without blocking. */
#ifndef CLIENT_LIB_CONNECTION_H
#define CLIENT_LIB_CONNECTION_H

#include "client_state.h"

/* Connects if necessary, and sends queued requests as far as the window and the socket allow. */
void connection_send(batchrsa_client *client, uint64_t now);
void connection_queue_cancel(batchrsa_client *client, batchrsa_ticket ticket);

/* Returns the number of callbacks that ran. */
size_t connection_receive(batchrsa_client *client);

/* Creates reserved_socket if there is no socket, so that the next connect() cannot hit EMFILE. */
void connection_reserve_socket(batchrsa_client *client);

/* Wipes and empties both buffers. */
void connection_clear_buffers(batchrsa_client *client);

bool connection_wants_write(const batchrsa_client *client);

/* Returns when batchrsa_poll() has work even without input. It may be in the past, or NEVER. */
uint64_t connection_get_next_deadline(const batchrsa_client *client);

#endif
