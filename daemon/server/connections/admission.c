#include "server/connections/admission.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#include "keys/request_error.h"
#include "server/process.h"

enum {
    /* The loop's, the sockets', and enough for a reload to read folders and files. */
    RESERVED_DESCRIPTORS = 32,
    /* Past the limit, so that `status` and `reload` still work. */
    OPERATOR_CONNECTIONS = 4,
    IDLE_SEARCH = 1024,
};

/* Tells a socket that is about to be closed why it is not served. */
static void send_rejection(int socket, const struct request_error *error)
{
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.version = PROTOCOL_VERSION;
    response.error = error->code;
    response.message = (char *)error->message;
    uint8_t frame[FRAME_MAX_SIZE];
    send(socket, frame, frame_pack(&response.base, frame), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void reject_socket(struct connections *all, int socket, const struct request_error *error)
{
    all->refused++;
    log_limited(&all->log, "refused a connection: %s", error->message);
    send_rejection(socket, error);
    close(socket);
}

static bool set_descriptor_error(struct request_error *error)
{
    return request_error_set(error, ERROR_CODE(OVERLOADED),
                             "the daemon is out of file descriptors: its limit is %zu",
                             process_descriptor_limit());
}

void admission_reject_without_descriptors(struct connections *all, int socket)
{
    struct request_error error;
    set_descriptor_error(&error);
    reject_socket(all, socket, &error);
}

[[nodiscard]] static bool check_limits(const struct connections *all, const struct peer *peer,
                                       struct request_error *error)
{
    const struct census *census = all->users.census;
    size_t count = census->connections;
    size_t extra = peer->is_operator ? OPERATOR_CONNECTIONS : 0;
    if (count >= all->config->max_connections + extra) {
        return request_error_set(error, ERROR_CODE(OVERLOADED),
                                 "max-connections is reached: its value is %" PRIu64,
                                 all->config->max_connections);
    }
    if (count > 0 && count + RESERVED_DESCRIPTORS + census->loop_descriptors - extra >=
                         process_descriptor_limit()) {
        return set_descriptor_error(error);
    }
    return true;
}

/* Returns the least recently active connection with no pending response, scanning at most
 * IDLE_SEARCH, or else the least recently active one. */
static struct connection *select_victim(const struct user *user)
{
    struct link *link = user->connections.next;
    for (int i = 0; i < IDLE_SEARCH && link != &user->connections; i++, link = link->next) {
        struct connection *connection = CONTAINER_OF(link, struct connection, in_user);
        if (connection->unanswered == 0 && connection->output.size == 0) {
            return connection;
        }
    }
    return CONTAINER_OF(user->connections.next, struct connection, in_user);
}

/* Closes a connection of the user who has the most, if that is two more than `peer` has. */
static bool evict_connection(struct connections *all, const struct peer *peer)
{
    const struct user *own = users_find(&all->users, peer);
    struct user *largest = users_holding_most(&all->users, HELD_CONNECTIONS);
    if (largest == nullptr ||
        largest->held[HELD_CONNECTIONS] <= (own != nullptr ? own->held[HELD_CONNECTIONS] : 0) + 1) {
        return false;
    }
    struct request_error error;
    request_error_set(&error, ERROR_CODE(OVERLOADED),
                      "connections have run out, and this user has the most: %zu",
                      largest->held[HELD_CONNECTIONS]);
    struct connection *victim = select_victim(largest);
    if (victim->output.size == 0) {
        send_rejection(victim->socket, &error);
    }
    connection_drop(victim, error.message);
    return true;
}

[[nodiscard]] static bool admit_socket(struct connections *all, struct peer *peer, int socket,
                                       bool proxied, struct request_error *error)
{
    if (!peer_read(peer, socket)) {
        return request_error_set(error, ERROR_CODE(OVERLOADED), "the caller cannot be identified");
    }
    if (proxied) {
        if (!peer_is_user(peer, all->config->proxy_user)) {
            return request_error_set(error, ERROR_CODE(NOT_PERMITTED),
                                     "the proxy socket is for the proxy-user only, not for uid %u",
                                     peer->credentials.uid);
        }
        peer_make_remote(peer);
    }
    if (!check_limits(all, peer, error) && !evict_connection(all, peer)) {
        return false;
    }
    const char *message = connection_open(all, socket, peer);
    return message == nullptr || request_error_set(error, ERROR_CODE(OVERLOADED), "%s", message);
}

void admission_take(struct connections *all, int socket, bool proxied)
{
    struct peer peer = {};
    struct request_error error;
    if (!admit_socket(all, &peer, socket, proxied, &error)) {
        peer_clear(&peer);
        reject_socket(all, socket, &error);
    }
}
