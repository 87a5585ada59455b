/* The threads of the event loops after the first. Only the first loop's thread calls these. */
#ifndef SERVER_LOOPS_H
#define SERVER_LOOPS_H

#include "server/state.h"

/* False: no memory or threads. loops_stop() is due either way. */
[[nodiscard]] bool loops_start(struct server *server);

/* The other loops, and all that is on them, are the caller's from then on. */
void loops_stop(struct server *server);

/* Likewise, but only until loops_resume(). Every request that was read is with the workers. */
void loops_pause(struct server *server);
void loops_resume(struct server *server);

/* Gives a new client's socket to the loop that has the fewest. `server` is a struct server. */
void loops_hand_over(void *server, int socket, bool proxied);

#endif
