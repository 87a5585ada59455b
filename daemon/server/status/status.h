/* The daemon's counters and families, a page at a time. */
#ifndef SERVER_STATUS_H
#define SERVER_STATUS_H

#include "server/connections/connection.h"

void status_answer(struct connection *connection, const Batchrsa__Request *request);

#endif
