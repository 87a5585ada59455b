#include "server/listeners/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "server/connections/admission.h"

enum {
    ACCEPTS_PER_TURN = 64,
    PAUSE_MS = 100,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
};

/* ---- Accepting ---- */

static void on_incoming(uv_poll_t *poll, int status, int events);

static void keep_a_spare(struct listeners *listeners)
{
    if (listeners->spare < 0) {
        listeners->spare = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    }
}

static void watch_all(uv_timer_t *pause)
{
    struct listeners *listeners = CONTAINER_OF(pause, struct listeners, pause);
    keep_a_spare(listeners);
    for (size_t i = 0; i < listeners->count; i++) {
        uv_poll_start(&listeners->each[i].poll, UV_READABLE, on_incoming);
    }
}

/* Returns 0, or why no client was taken off the queue. */
static int accept_one(struct listeners *listeners, const struct listener *listener)
{
    int client = accept4(listener->socket, NULL, NULL, SOCKET_FLAGS);
    if (client >= 0) {
        listeners->on_client(listeners->context, client, listener->proxied);
        return 0;
    }
    if ((errno != EMFILE && errno != ENFILE) || listeners->spare < 0) {
        return errno;
    }
    close(listeners->spare);
    listeners->spare = -1;
    client = accept4(listener->socket, NULL, NULL, SOCKET_FLAGS);
    int error = client < 0 ? errno : 0;
    if (client >= 0) {
        admission_reject_without_descriptors(listeners->connections, client);
    }
    keep_a_spare(listeners);
    return error;
}

static void on_incoming(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct listeners *listeners = poll->data;
    int error = -status;
    for (int i = 0; error == 0 && i < ACCEPTS_PER_TURN; i++) {
        error = accept_one(listeners, (struct listener *)poll);
    }
    if (error != 0 && error != EAGAIN && error != EINTR && error != ECONNABORTED) {
        /* The client is still waiting, so the loop would spin. */
        log_limited(&listeners->connections->log, "cannot accept: %s", strerror(error));
        uv_poll_stop(poll);
        uv_timer_start(&listeners->pause, watch_all, PAUSE_MS, 0);
    }
}

/* ---- Opening ---- */

/* The next place may have its file filled in. */
static bool add_listener(struct listeners *listeners, int socket, bool proxied)
{
    struct listener *listener = &listeners->each[listeners->count];
    int error = uv_poll_init(listeners->connections->loop, &listener->poll, socket);
    if (error != 0) {
        log_line(LOG_LEVEL_ERROR, "cannot watch the socket: %s", uv_strerror(error));
        socket_file_remove(&listener->file);
        close(socket);
        return false;
    }
    listener->poll.data = listeners;
    listener->socket = socket;
    listener->proxied = proxied;
    socket_watch_start(&listener->watch, socket);
    struct listener **first = proxied ? &listeners->proxied : &listeners->local;
    *first = *first != NULL ? *first : listener;
    listeners->count++;
    return true;
}

static struct socket_access access_for(const struct config *config, bool proxied)
{
    if (!proxied) {
        return (struct socket_access){config->socket_owner, config->socket_group,
                                      config->socket_mode};
    }
    /* Only root can give a file away. Whatever the mode, each caller's uid is checked. */
    bool may_own = geteuid() == 0 || geteuid() == config->proxy_user;
    return may_own ? (struct socket_access){config->proxy_user, CONFIG_NO_ID, S_IRUSR | S_IWUSR}
                   : (struct socket_access){CONFIG_NO_ID, CONFIG_NO_ID, DEFFILEMODE};
}

static bool open_own(struct listeners *listeners, const char *path, bool proxied)
{
    int socket = socket_file_open(&listeners->each[listeners->count].file, path,
                                  access_for(listeners->connections->config, proxied));
    return socket >= 0 && add_listener(listeners, socket, proxied);
}

static bool listens_at(int socket, const char *path)
{
    return path != NULL && sd_is_socket_unix(socket, SOCK_STREAM, 1, path, 0) > 0;
}

/* A proxy's socket that is taken for a local one serves nobody: a PROXY header is no frame. */
static bool adopt(struct listeners *listeners)
{
    char **names = NULL;
    int count = sd_listen_fds_with_names(0, &names);
    bool adopted = true;
    for (int i = 0; i < count; i++) {
        int socket = SD_LISTEN_FDS_START + i;
        if (adopted &&
            (count > MAX_LISTENERS || sd_is_socket_unix(socket, SOCK_STREAM, 1, NULL, 0) <= 0)) {
            log_line(LOG_LEVEL_ERROR,
                     "socket activation must pass up to %d listening Unix stream sockets",
                     MAX_LISTENERS);
            adopted = false;
        }
        bool proxied = strcmp(names[i], "proxy") == 0 ||
                       listens_at(socket, listeners->connections->config->proxy_socket);
        adopted = adopted && add_listener(listeners, socket, proxied);
        free(names[i]);
    }
    free(names);
    return adopted;
}

void listeners_init(struct listeners *listeners, struct connections *connections,
                    client_handler *on_client, void *context)
{
    listeners->on_client = on_client;
    listeners->context = context;
    listeners->connections = connections;
    listeners->spare = -1;
    uv_timer_init(listeners->connections->loop, &listeners->pause);
}

bool listeners_open(struct listeners *listeners)
{
    const struct config *config = listeners->connections->config;
    /* The local one comes last, since scripts take it as the sign that the daemon is up. */
    if (!adopt(listeners) ||
        (listeners->proxied == NULL && config->proxy_socket != NULL &&
         !open_own(listeners, config->proxy_socket, true)) ||
        (listeners->local == NULL && !open_own(listeners, config->socket, false))) {
        return false;
    }
    watch_all(&listeners->pause);
    return true;
}

/* ---- After a reload ---- */

bool listeners_set_access(struct listeners *listeners)
{
    bool all_set = true;
    for (size_t i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->each[i];
        struct socket_access access = access_for(listeners->connections->config, listener->proxied);
        bool changed = false;
        all_set &= listener_is_inherited(listener) ||
                   socket_file_set_access(&listener->file, access, &changed);
        if (changed) {
            socket_watch_start(&listener->watch, listener->socket);
        }
    }
    return all_set;
}

static bool is_outdated(const struct listener *listener, const char *path)
{
    if (listener == NULL) {
        return path != NULL;
    }
    return !listener_is_inherited(listener) &&
           (path == NULL || strcmp(path, listener->file.path) != 0);
}

const char *listeners_outdated_setting(const struct listeners *listeners)
{
    const struct config *config = listeners->connections->config;
    if (listeners->count == 0) {
        return NULL;
    }
    if (is_outdated(listeners->local, config->socket)) {
        return "socket";
    }
    return is_outdated(listeners->proxied, config->proxy_socket) ? "proxy-socket" : NULL;
}

bool listeners_lack_proxy(const struct listeners *listeners)
{
    const struct rule_set *sections = &listeners->connections->config->access->sections;
    bool has_clients = false;
    for (size_t i = 0; i < sections->count; i++) {
        has_clients |= sections->rules[i]->clients.count > 0;
    }
    return has_clients && listeners->proxied == NULL;
}

const char *listeners_ignored_setting(const struct listeners *listeners)
{
    const struct config *config = listeners->connections->config;
    if (listeners->count == 0 || !listener_is_inherited(listeners->local)) {
        return NULL;
    }
    if (config->socket_owner != CONFIG_NO_ID) {
        return "socket-owner";
    }
    if (config->socket_group != CONFIG_NO_ID) {
        return "socket-group";
    }
    if (config->socket_mode != CONFIG_DEFAULT_MODE) {
        return "socket-mode";
    }
    for (size_t i = 0; i < listeners->count; i++) {
        if (listens_at(listeners->each[i].socket, config->socket)) {
            return NULL;
        }
    }
    return strcmp(config->socket, PROTOCOL_DEFAULT_SOCKET) != 0 ? "socket" : NULL;
}

void listeners_close(struct listeners *listeners)
{
    for (; listeners->count > 0; listeners->count--) {
        struct listener *listener = &listeners->each[listeners->count - 1];
        /* While it still listens, no other daemon can have taken the path for stale. */
        bool removed = socket_file_remove(&listener->file);
        /* Clients that have connected and are not accepted yet have nowhere else to go. */
        for (int i = 0; removed && i < SOMAXCONN && accept_one(listeners, listener) == 0; i++) {
        }
        uv_close((uv_handle_t *)&listener->poll, NULL);
        close(listener->socket);
    }
    if (listeners->spare >= 0) {
        close(listeners->spare);
        listeners->spare = -1;
    }
    uv_timer_stop(&listeners->pause);
}
