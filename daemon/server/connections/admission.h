/* Which new sockets become connections, and who gives way when connections run out. */
#ifndef SERVER_ADMISSION_H
#define SERVER_ADMISSION_H

#include "server/connections/connection.h"

/*
 * Takes over a non-blocking socket. At a limit, a user who has far more connections gives one up;
 * if there is none such, the socket is refused and closed. A `proxied` one starts with a header.
 */
void admission_take(struct connections *all, int socket, bool proxied);

/* Closes a socket that was accepted with the spare descriptor. */
void admission_reject_without_descriptors(struct connections *all, int socket);

#endif
