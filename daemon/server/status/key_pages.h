/* The list of keys, a page at a time. */
#ifndef SERVER_KEY_PAGES_H
#define SERVER_KEY_PAGES_H

#include "server/connections/connection.h"

void key_pages_answer(struct connection *connection, const Batchrsa__Request *request);

#endif
