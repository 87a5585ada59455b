/*
 * Loads the keys, at the start and again. A reload builds the next config and keyring on another
 * thread; the loop goes on serving from the old ones, and then swaps two pointers.
 */
#ifndef SERVER_RELOAD_H
#define SERVER_RELOAD_H

#include "server/connections/connection.h"

struct server;

/* NULL: no memory. free() it once the loop has closed its handles. */
[[nodiscard]] struct reloader *reloader_new(struct server *server);

bool reloader_is_busy(struct reloader *reloader);

/* On the calling thread. False: the daemon must not start, and the cause is logged. */
[[nodiscard]] bool reloader_load_first(struct server *server);

/* For SIGHUP, and for a client, which is answered when the reload is done. */
void reloader_start(struct server *server);
void reloader_ask(struct connection *connection, const Batchrsa__Request *request);

/* The connection is closing. */
void reloader_abandon(struct connection *connection);

#endif
