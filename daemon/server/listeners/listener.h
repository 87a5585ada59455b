/* The listening sockets: those that systemd hands over, or else the daemon's own. */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include <uv.h>

#include "server/connections/connection.h"
#include "server/listeners/socket_file.h"
#include "server/listeners/socket_watch.h"

enum {
    MAX_LISTENERS = 8
};

struct listener {
    uv_poll_t poll; /* first */
    int socket;
    bool proxied;
    struct socket_file file; /* all zeros if the socket is systemd's */
    struct socket_watch watch;
};

/* Takes over a new client's non-blocking socket. */
typedef void client_handler(void *context, int socket, bool proxied);

struct listeners {
    struct connections *connections; /* the first loop's: for that loop, its config and refusals */
    client_handler *on_client;
    void *context;
    struct listener each[MAX_LISTENERS + 2];
    size_t count;
    struct listener *local; /* the first of each kind. There may be no proxied one */
    struct listener *proxied;
    int spare; /* given up for a moment, to refuse a client when there is no other descriptor */
    uv_timer_t pause;
};

static inline bool listener_is_inherited(const struct listener *listener)
{
    return listener->file.path[0] == '\0';
}

void listeners_init(struct listeners *listeners, struct connections *connections,
                    client_handler *on_client, void *context);

/* False: the cause is logged. */
[[nodiscard]] bool listeners_open(struct listeners *listeners);

/* Gives the daemon's own sockets the config's owner, group and mode. False: the cause is logged. */
[[nodiscard]] bool listeners_set_access(struct listeners *listeners);

/* The name of a socket setting that is made but has no effect on inherited sockets, or NULL. */
const char *listeners_ignored_setting(const struct listeners *listeners);
#define LISTENERS_IGNORED "is ignored: change the socket with `systemctl edit batchrsad.socket`"

/* The name of a socket's setting that has changed since the socket was opened, or NULL. */
const char *listeners_outdated_setting(const struct listeners *listeners);

/* Removes its own socket files. Those of systemd stay, and keep clients for the next run. */
void listeners_close(struct listeners *listeners);

/* Whether the config names remote callers that have no way in. */
bool listeners_lack_proxy(const struct listeners *listeners);
#define LISTENERS_NO_PROXY "cannot connect: enable batchrsad-proxy.socket, or set proxy-socket"

#endif
