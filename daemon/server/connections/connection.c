#include "server/connections/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/registers.h"
#include "common/units.h"
#include "server/connections/proxy_header.h"
#include "server/timer.h"

enum {
    /* Each may walk all the keys and have next to no answer, so max-unsent does not bound them. */
    LISTINGS_PER_TURN = 64,
    /* Against 1 for a request. */
    READ_EFFORT = 8,
    LISTING_EFFORT = 128,
    /* So that at most one in this many of a quiet caller's requests waits for a TLS handshake. */
    OPERATIONS_BEFORE_REBALANCING = 100,
};

static void on_ready(uv_poll_t *poll, int status, int events);

void connection_count_listing(struct connection *connection)
{
    connection->listings++;
    user_count_effort(&connection->all->users, connection->user, LISTING_EFFORT);
}

void connection_count_operation(struct connection *connection)
{
    uint64_t age = connection->all->config->rebalance_after;
    if (connection->peer.is_remote && ++connection->operations >= OPERATIONS_BEFORE_REBALANCING &&
        age > 0 && clock_now() - connection->opened_at >= age) {
        connection->ended = true;
    }
}

static void join_user(struct connection *connection, struct user *user)
{
    connection->user = user;
    connection->caller.user = &user->account->sched;
    list_append(&user->connections, &connection->in_user);
}

static void leave_user(struct connection *connection)
{
    struct users *users = &connection->all->users;
    link_remove(&connection->in_user);
    user_release(users, connection->user, HELD_BUFFER_BYTES, connection->charged);
    connection->charged = 0;
    users_leave(users, connection->user);
}

/* ---- Closing ---- */

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct connection, poll));
}

static void close_connection(struct connection *connection)
{
    struct connections *all = connection->all;
    all->on_closing(connection);
    link_remove(&connection->in_all);
    link_remove(&connection->in_deferred);
    link_remove(&connection->in_unsettled);
    link_remove(&connection->in_stalled);
    buffer_consume(&connection->input, connection->input.size);
    buffer_consume(&connection->output, connection->output.size);
    peer_clear(&connection->peer);
    leave_user(connection);
    all->count--;

    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->socket);
    connection->socket = -1;
    if (--all->users.census->connections == 0 && all->drained != NULL) {
        uv_async_send(all->drained);
    }
}

void connection_drop(struct connection *connection, const char *cause)
{
    struct connections *all = connection->all;
    all->dropped++;
    log_limited(&all->log, "closed the connection of %s: %s", PEER_LABEL(&connection->peer), cause);
    close_connection(connection);
}

/* ---- Stalled connections ---- */

static struct connection *longest_stalled(struct connections *all)
{
    return link_alone(&all->stalled)
               ? NULL
               : CONTAINER_OF(all->stalled.next, struct connection, in_stalled);
}

static void on_stall_timer(uv_timer_t *timer)
{
    struct connections *all = CONTAINER_OF(timer, struct connections, stall_timer);
    struct connection *connection = NULL;
    while ((connection = longest_stalled(all)) != NULL) {
        uint64_t limit = connection->stalled_since + all->config->stall_timeout;
        if (limit > clock_now()) {
            timer_start_at(timer, on_stall_timer, limit);
            return;
        }
        connection_drop(connection, connection->output.size > 0 || connection->held_back
                                        ? "it has not read its answers within stall-timeout"
                                        : "it has not finished a frame within stall-timeout");
    }
}

/* Of the user who holds the most. */
static struct connection *longest_stalled_hoarder(struct connections *all)
{
    const struct user *user = users_holding_most(&all->users, HELD_BUFFER_BYTES);
    struct link *link = all->stalled.next;
    while (CONTAINER_OF(link, struct connection, in_stalled)->user != user) {
        link = link->next;
    }
    return CONTAINER_OF(link, struct connection, in_stalled);
}

/* Counts what the connection holds. Past the limit, those that have stood still longest must go. */
static void charge(struct connection *connection)
{
    struct connections *all = connection->all;
    user_release(&all->users, connection->user, HELD_BUFFER_BYTES, connection->charged);
    connection->charged = connection->input.capacity + connection->output.capacity;
    user_hold(&all->users, connection->user, HELD_BUFFER_BYTES, connection->charged);

    if (connection->progressed || connection->charged == 0) {
        link_remove(&connection->in_stalled);
    }
    connection->progressed = false;
    if (connection->charged > 0 && link_alone(&connection->in_stalled)) {
        connection->stalled_since = clock_now();
        if (link_alone(&all->stalled)) {
            timer_start_at(&all->stall_timer, on_stall_timer,
                           connection->stalled_since + all->config->stall_timeout);
        }
        list_append(&all->stalled, &connection->in_stalled);
    }
    while (all->users.held[HELD_BUFFER_BYTES] > all->config->max_buffered) {
        connection_drop(longest_stalled_hoarder(all),
                        "max-buffered is reached, and it has stood still the longest");
    }
}

/* ---- Writing ---- */

static void unsettle(struct connection *connection)
{
    if (link_alone(&connection->in_unsettled)) {
        list_append(&connection->all->unsettled, &connection->in_unsettled);
    }
}

void connection_send(struct connection *connection, const ProtobufCMessage *message, bool secret)
{
    size_t size = frame_packed_size(message);
    uint8_t *frame = size == 0 ? NULL : buffer_extend(&connection->output, size, secret);
    if (frame == NULL) {
        connection->lost_answer = true;
    } else {
        frame_pack(message, frame);
    }
    unsettle(connection);
}

/* False: the client has gone. */
static bool write_output(struct connection *connection)
{
    struct buffer *output = &connection->output;
    if (output->size == 0 || connection->blocked) {
        return true;
    }
    ssize_t sent =
        send(connection->socket, output->memory + output->start, output->size, MSG_NOSIGNAL);
    if (sent > 0) {
        buffer_consume(output, (size_t)sent);
        connection->progressed = true;
    }
    connection->blocked = output->size > 0;
    return sent >= 0 || errno == EAGAIN || errno == EINTR;
}

static bool has_room(const struct connection *connection)
{
    return connection->output.size < connection->all->config->max_unsent;
}

static void watch(struct connection *connection)
{
    bool in_line = !link_alone(&connection->in_deferred);
    bool reading = !connection->ended && !connection->held_back && has_room(connection) && !in_line;
    /* Frames that were held back resume on a later turn, so that other clients come between. */
    bool writing = connection->blocked || (connection->held_back && !in_line);
    int events = (reading ? UV_READABLE : 0) | (writing ? UV_WRITABLE : 0);
    if (events != connection->events) {
        connection->events = events;
        uv_poll_start(&connection->poll, events, on_ready);
    }
}

static void settle(struct connection *connection)
{
    if (connection->lost_answer) {
        connection_drop(connection, "there is no memory for an answer");
        return;
    }
    bool alive = write_output(connection);
    bool nothing_due = connection->unanswered == 0 && connection->output.size == 0 &&
                       !connection->held_back && link_alone(&connection->in_deferred);
    if (!alive || (nothing_due && (connection->ended || connection->all->drained != NULL))) {
        close_connection(connection);
        return;
    }
    watch(connection);
    charge(connection);
}

void connections_flush(struct connections *all)
{
    struct link *link = NULL;
    while ((link = list_pop(&all->unsettled)) != NULL) {
        settle(CONTAINER_OF(link, struct connection, in_unsettled));
    }
    /* Copying a reply leaves its plaintext in them. */
    registers_wipe();
}

/* ---- Reading ---- */

/* Returns what is wrong, or NULL. So do the next two. */
static const char *keep_for_later(struct connection *connection, const uint8_t *data, size_t size)
{
    uint8_t *kept = size > 0 ? buffer_extend(&connection->input, size, false) : NULL;
    if (kept != NULL) {
        memcpy(kept, data, size);
    }
    return kept == NULL && size > 0 ? "there is no memory for its frame" : NULL;
}

/* Handles whole frames while there is room for their answers. */
static const char *handle_frames(struct connection *connection, const uint8_t *data, size_t size)
{
    struct frame frame;
    enum frame_state state = FRAME_PARTIAL;
    struct connections *all = connection->all;
    connection->listings = 0;
    for (size_t handled = 0; (state = frame_parse(data, size, &frame)) == FRAME_COMPLETE;
         handled++) {
        if (!has_room(connection) || connection->listings == LISTINGS_PER_TURN ||
            (handled > 0 && user_must_wait(&all->users, connection->user))) {
            break;
        }
        user_count_effort(&all->users, connection->user, 1);
        if (!all->on_frame(connection, frame.body, frame.body_size)) {
            return "it sent a malformed frame";
        }
        connection->progressed = true;
        data += frame.size;
        size -= frame.size;
    }
    if (state == FRAME_TOO_LONG) {
        return "it sent a frame of over 16 KiB";
    }
    connection->held_back = state == FRAME_COMPLETE;
    return keep_for_later(connection, data, size);
}

/* No frame of a remote caller is looked at before it has a name. */
static const char *handle_input(struct connection *connection, const uint8_t *data, size_t size)
{
    if (!connection->peer.is_remote || connection->peer.name[0] != '\0') {
        return handle_frames(connection, data, size);
    }
    struct proxy_header header;
    const char *fault = proxy_header_parse(data, size, &header);
    if (fault != NULL || header.size == 0) {
        return fault != NULL ? fault : keep_for_later(connection, data, size);
    }
    memcpy(connection->peer.name, header.name, sizeof header.name);
    struct user *user = users_join(&connection->all->users, &connection->peer);
    if (user == NULL) {
        return "the daemon is out of memory";
    }
    leave_user(connection);
    join_user(connection, user);
    connection->progressed = true;
    return handle_frames(connection, data + header.size, size - header.size);
}

/* A client that has only shut down its sending side still wants its answers. */
static bool has_hung_up(const struct connection *connection)
{
    struct pollfd probe = {.fd = connection->socket};
    return poll(&probe, 1, 0) != 0;
}

/* One read, so that no client keeps the loop to itself. */
static void serve(struct connection *connection)
{
    uint8_t *scratch = connection->all->scratch;
    size_t size = connection->input.size;
    ssize_t received = 0;
    user_count_effort(&connection->all->users, connection->user, READ_EFFORT);
    link_remove(&connection->in_deferred);
    link_remove(&connection->in_user);
    list_append(&connection->user->connections, &connection->in_user);
    if (!connection->held_back) {
        received = recv(connection->socket, scratch + size, CONNECTION_READ_SIZE - size, 0);
        connection->ended = received == 0;
        if ((received < 0 && errno != EAGAIN && errno != EINTR) ||
            (connection->ended && has_hung_up(connection))) {
            close_connection(connection);
            return;
        }
    }
    if (size > 0) {
        memcpy(scratch, connection->input.memory + connection->input.start, size);
        buffer_consume(&connection->input, size);
    }
    size += received > 0 ? (size_t)received : 0;
    const char *fault = handle_input(connection, scratch, size);
    explicit_bzero(scratch, size);
    if (fault != NULL) {
        write_output(connection);
        connection_drop(connection, fault);
        return;
    }
    unsettle(connection);
}

/* In their order, so that a user's own connections take turns too. */
static void on_next_turn(uv_idle_t *idle)
{
    struct connections *all = CONTAINER_OF(idle, struct connections, next_turn);
    struct link *next = NULL;
    for (struct link *link = all->deferred.next; link != &all->deferred; link = next) {
        next = link->next;
        struct connection *connection = CONTAINER_OF(link, struct connection, in_deferred);
        if (!user_must_wait(&all->users, connection->user)) {
            serve(connection);
        }
    }
    if (link_alone(&all->deferred)) {
        uv_idle_stop(idle);
    }
    connections_flush(all);
}

static void serve_in_turn(struct connection *connection)
{
    struct connections *all = connection->all;
    if (!user_must_wait(&all->users, connection->user)) {
        serve(connection);
    } else if (link_alone(&connection->in_deferred)) {
        list_append(&all->deferred, &connection->in_deferred);
        uv_idle_start(&all->next_turn, on_next_turn);
        unsettle(connection);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = CONTAINER_OF(poll, struct connection, poll);
    if (status < 0) {
        close_connection(connection);
        return;
    }
    if (events & UV_WRITABLE) {
        connection->blocked = false;
        unsettle(connection);
    }
    if ((events & UV_READABLE) || (connection->held_back && has_room(connection))) {
        serve_in_turn(connection);
    }
    connections_flush(connection->all);
}

/* ---- Opening ---- */

const char *connection_open(struct connections *all, int socket, const struct peer *peer)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct user *user = connection != NULL ? users_join(&all->users, peer) : NULL;
    if (user == NULL) {
        free(connection);
        return "the daemon is out of memory";
    }
    if (uv_poll_init(all->loop, &connection->poll, socket) != 0) {
        users_leave(&all->users, user);
        free(connection);
        return "the daemon cannot watch another socket";
    }
    connection->all = all;
    connection->peer = *peer;
    connection->socket = socket;
    connection->opened_at = clock_now();
    join_user(connection, user);
    link_init(&connection->requests);
    link_init(&connection->in_deferred);
    link_init(&connection->in_unsettled);
    link_init(&connection->in_stalled);
    list_append(&all->open, &connection->in_all);
    all->users.census->connections++;
    all->count++;
    all->accepted++;
    watch(connection);
    return NULL;
}

/* ---- All of them ---- */

void connections_init(struct connections *all, uv_loop_t *loop, struct census *census,
                      const struct config *config, frame_handler *on_frame,
                      close_handler *on_closing)
{
    all->loop = loop;
    all->config = config;
    all->on_frame = on_frame;
    all->on_closing = on_closing;
    users_init(&all->users, loop, census);
    link_init(&all->open);
    link_init(&all->unsettled);
    link_init(&all->stalled);
    link_init(&all->deferred);
    uv_timer_init(all->loop, &all->stall_timer);
    uv_idle_init(all->loop, &all->next_turn);
}

void connections_configure(struct connections *all, const struct config *config)
{
    all->config = config;
    uv_timer_start(&all->stall_timer, on_stall_timer, 0, 0);
}

/* The visit may close any connection. */
static void visit_all(struct connections *all, void (*visit)(struct connection *))
{
    struct link waiting;
    link_init(&waiting);
    list_splice(&waiting, &all->open);
    struct link *link = NULL;
    while ((link = list_pop(&waiting)) != NULL) {
        list_append(&all->open, link);
        visit(CONTAINER_OF(link, struct connection, in_all));
    }
}

static void read_now(struct connection *connection)
{
    struct connections *all = connection->all;
    if (!connection->ended && has_room(connection)) {
        serve(connection);
    }
    connections_flush(all);
}

void connections_read_all(struct connections *all)
{
    visit_all(all, read_now);
}

void connections_drain(struct connections *all, uv_async_t *drained)
{
    all->drained = drained;
    visit_all(all, settle);
}

void connections_close_all(struct connections *all)
{
    all->drained = NULL;
    visit_all(all, close_connection);
}
