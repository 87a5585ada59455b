/* Starts and stops the daemon's parts. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/state.h"

/* Takes the config over, and loads its keys. NULL: the cause is logged. */
[[nodiscard]] struct server *server_new(struct command_line *command_line, struct config *config);

/* Starts the workers, and the loops after the first. Connections can be served from then on. */
[[nodiscard]] bool server_start(struct server *server);

/* Stops listening. The first loop stops once all that was received has been answered. */
void server_drain(struct server *server);

/* False: a reload is stuck on some file, and server_free() would wait for it. */
bool server_await_reload(struct server *server);

/* Also closes every handle that is still on its loop. */
void server_free(struct server *server);

#endif
