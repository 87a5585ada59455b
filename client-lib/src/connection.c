#include "connection.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "completion.h"
#include "poller.h"
#include "proto/arena.h"
#include "retry.h"

/* Callbacks that submit and flush could otherwise keep one poll going for ever. */
enum {
    MAX_READS_PER_POLL = 8
};

/* The first try after a connection that worked comes at once, and later ones ever more slowly. */
static void schedule_retry(batchrsa_client *client, uint64_t now)
{
    client->retry_at = now + client->retry_delay;
    client->retry_delay = retry_get_next_delay(client->retry_delay);
}

void connection_clear_buffers(batchrsa_client *client)
{
    explicit_bzero(client->receive_buffer, client->receive_size);
    explicit_bzero(client->send_buffer, client->send_size);
    client->receive_size = 0;
    client->send_size = 0;
    client->draining = false;
    client->unread = false;
}

static void close_connection(batchrsa_client *client)
{
    poller_remove_socket(client);
    close_descriptor(&client->socket);
    connection_clear_buffers(client);
    pending_return_all_sent(&client->pending);
    schedule_retry(client, clock_now());
}

static enum batchrsa_error convert_connect_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
        return BATCHRSA_ERROR_NO_PERMISSION;
    case EAGAIN: /* it listens, but its backlog is full */
        return BATCHRSA_ERROR_TIMED_OUT;
    case ENOMEM:
    case ENOBUFS:
        return BATCHRSA_ERROR_SYSTEM;
    default:
        return BATCHRSA_ERROR_NO_DAEMON;
    }
}

void connection_reserve_socket(batchrsa_client *client)
{
    if (client->socket < 0 && client->reserved_socket < 0) {
        client->reserved_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    }
}

/* On a Unix socket, a non-blocking connect() succeeds or fails at once. */
static enum batchrsa_error open_socket(batchrsa_client *client)
{
    connection_reserve_socket(client);
    int descriptor = client->reserved_socket;
    client->reserved_socket = -1;
    client->socket = descriptor;
    if (client->socket < 0) {
        return BATCHRSA_ERROR_SYSTEM;
    }
    if (connect(client->socket, (struct sockaddr *)&client->address, sizeof client->address) != 0) {
        return convert_connect_errno(errno);
    }
    return poller_add_socket(client) ? BATCHRSA_OK : BATCHRSA_ERROR_SYSTEM;
}

static void try_connecting(batchrsa_client *client, uint64_t now)
{
    enum batchrsa_error error = open_socket(client);
    client->connect_errno = error == BATCHRSA_OK ? 0 : errno;
    if (error == BATCHRSA_OK) {
        client->has_connected = true;
        client->connect_error = BATCHRSA_ERROR_TIMED_OUT;
        return;
    }
    close_descriptor(&client->socket);
    client->connect_error = error;
    schedule_retry(client, now);
    /* For a client that has connected before, a restart is likelier than a permanent failure. */
    bool is_fatal = error == BATCHRSA_ERROR_NO_PERMISSION ||
                    (client->fail_fast && error != BATCHRSA_ERROR_TIMED_OUT);
    if (is_fatal && !client->has_connected) {
        pending_fail_all(&client->pending, error, now);
    }
}

/*
 * Joined protobuf messages read as one, so the id and the time that is left can follow a request
 * that was packed long before.
 */
static void append_request(batchrsa_client *client, const struct pending_request *request,
                           uint64_t now)
{
    Batchrsa__Request stamp = BATCHRSA__REQUEST__INIT;
    stamp.id = request->ticket;
    stamp.timeout_us = (request->deadline - now + 999) / 1000;

    uint8_t *frame = client->send_buffer + client->send_size;
    uint8_t *body = frame + FRAME_HEADER_SIZE;
    memcpy(body, request->message, request->size);
    size_t size = request->size + batchrsa__request__pack(&stamp, body + request->size);
    uint32_t header = htobe32((uint32_t)size);
    memcpy(frame, &header, sizeof header);
    client->send_size += FRAME_HEADER_SIZE + size;
}

/* Whether the next request must wait for the window to open. */
static bool is_window_full(const batchrsa_client *client)
{
    const struct pending_request *request = pending_next_unsent(&client->pending);
    /* Status, list and reload requests do not enter the daemon's queues. */
    return client->hold_back && request != NULL && (request->delayed || !request->wants_message) &&
           !window_has_room(&client->window, client->pending.sent_count);
}

/*
 * In a lasting overload the oldest request is always about to expire. If it went first, the daemon
 * would work only on answers that come too late.
 */
static struct pending_request *choose_request(batchrsa_client *client, uint64_t now)
{
    struct pending_request *request = pending_next_unsent(&client->pending);
    while (client->window.overloaded && request != NULL && request->state != PENDING_LATE &&
           request->late_at <= now) {
        pending_move(&client->pending, request, PENDING_LATE);
        request = pending_next_unsent(&client->pending);
    }
    return is_window_full(client) ? NULL : request;
}

static void fill_send_buffer(batchrsa_client *client, uint64_t now)
{
    for (struct pending_request *request; (request = choose_request(client, now)) != NULL;) {
        size_t capacity = SEND_BUFFER_SIZE - client->send_size;
        if (capacity < FRAME_HEADER_SIZE + request->size + STAMP_MAX_SIZE) {
            return;
        }
        if (request->deadline > now) {
            append_request(client, request, now);
        }
        request->delayed |= client->window.overloaded && !request->wants_message;
        pending_move(&client->pending, request, PENDING_SENT);
    }
}

/* A daemon that has stopped reading is not told. It drops the request at its deadline. */
void connection_queue_cancel(batchrsa_client *client, batchrsa_ticket ticket)
{
    Batchrsa__Cancel cancel = BATCHRSA__CANCEL__INIT;
    Batchrsa__Request message = BATCHRSA__REQUEST__INIT;
    message.version = PROTOCOL_VERSION;
    message.id = ticket;
    message.operation_case = BATCHRSA__REQUEST__OPERATION_CANCEL;
    message.cancel = &cancel;
    if (frame_packed_size(&message.base) <= SEND_BUFFER_SIZE - client->send_size) {
        client->send_size += frame_pack(&message.base, client->send_buffer + client->send_size);
    }
}

/* Drops a buffer's first bytes, and leaves no stale copy behind the rest. */
static void consume(uint8_t *buffer, size_t *used, size_t count)
{
    *used -= count;
    memmove(buffer, buffer + count, *used);
    explicit_bzero(buffer + *used, count);
}

void connection_send(batchrsa_client *client, uint64_t now)
{
    if (is_window_full(client)) {
        window_probe(&client->window, now);
    }
    if (client->socket < 0 && client->pending.count > 0 && now >= client->retry_at &&
        !is_window_full(client)) {
        try_connecting(client, now);
    }
    while (client->socket >= 0 && !client->draining) {
        fill_send_buffer(client, now);
        if (client->send_size == 0) {
            return;
        }
        ssize_t sent = send(client->socket, client->send_buffer, client->send_size, MSG_NOSIGNAL);
        if (sent < 0) {
            /* The socket stays open: answers, or the reason for a refusal, may wait in it. */
            client->draining = errno != EAGAIN;
            return;
        }
        consume(client->send_buffer, &client->send_size, (size_t)sent);
    }
}

bool connection_wants_write(const batchrsa_client *client)
{
    return client->send_size > 0 && !client->draining;
}

uint64_t connection_get_next_deadline(const batchrsa_client *client)
{
    if (client->unread || (client->draining && client->pending.sent_count == 0)) {
        return 1; /* in the past; 0 would disarm the timer */
    }
    const struct pending_request *earliest = pending_earliest(&client->pending);
    if (earliest == NULL) {
        return NEVER;
    }
    uint64_t due = NEVER;
    if (is_window_full(client)) {
        due = client->window.probe_at + 1;
    } else if (client->socket < 0) {
        due = client->retry_at + 1;
    }
    return due < earliest->deadline ? due : earliest->deadline;
}

static void set_rejection_message(batchrsa_client *client, const char *message)
{
    snprintf(client->rejection_message, sizeof client->rejection_message, "%s", message);
}

/* Closes the connection, and fails every request at the next poll. */
static void fail_connection(batchrsa_client *client, enum batchrsa_error error, const char *cause)
{
    set_rejection_message(client, cause);
    close_connection(client);
    pending_fail_all(&client->pending, error, clock_now());
}

static bool is_retryable_overload(const batchrsa_client *client, const Batchrsa__Response *response)
{
    return client->hold_back && response->error == BATCHRSA__ERROR__ERROR_OVERLOADED;
}

static void defer_request(batchrsa_client *client, struct pending_request *request)
{
    request->delayed = true;
    pending_move(&client->pending, request, PENDING_RETURNED);
    window_note_refusal(&client->window, client->pending.sent_count, clock_now());
}

/* Handles a response with id 0, which rejects the whole connection. */
static void handle_connection_error(batchrsa_client *client, const Batchrsa__Response *response)
{
    Batchrsa__Error error = response->error;
    if (is_retryable_overload(client, response)) {
        while (client->pending.sent_count > 0) {
            defer_request(client, pending_last_sent(&client->pending));
        }
        close_connection(client);
    } else if (error == BATCHRSA__ERROR__ERROR_SHUTTING_DOWN) {
        close_connection(client);
    } else if (error == BATCHRSA__ERROR__ERROR_NONE) {
        fail_connection(client, BATCHRSA_ERROR_PROTOCOL, "it has neither an id nor an error");
    } else {
        fail_connection(client, error_from_wire(error), response->message);
    }
}

/* Returns whether a callback ran. */
static bool handle_response(batchrsa_client *client, const Batchrsa__Response *response,
                            const struct frame *frame)
{
    struct pending_request *request = pending_find(&client->pending, response->id);
    if (response->error == BATCHRSA__ERROR__ERROR_SHUTTING_DOWN) {
        client->draining = true;
        if (request != NULL) {
            pending_move(&client->pending, request, PENDING_RETURNED);
        }
        return false;
    }
    if (is_retryable_overload(client, response)) {
        if (request != NULL) {
            defer_request(client, request);
        }
        return false;
    }
    client->retry_delay = 0;
    if (request == NULL) {
        return false; /* cancelled or timed out */
    }
    if (response->error == BATCHRSA__ERROR__ERROR_TIMED_OUT && request->delayed) {
        request_expire(client, request);
        return true;
    }
    window_note_answer(&client->window, client->pending.count > client->pending.sent_count);
    enum batchrsa_error error = error_from_wire(response->error);
    if (request->wants_message) {
        request_complete(client, request, error, response->message, frame->body, frame->body_size);
    } else if (error != BATCHRSA_OK) {
        request_complete(client, request, error, response->message, NULL, 0);
    } else if (response->result_case != BATCHRSA__RESPONSE__RESULT_OUTPUT ||
               response->output.len > BATCHRSA_MAX_OUTPUT) {
        request_complete(client, request, BATCHRSA_ERROR_PROTOCOL,
                         "its output is missing or too long", NULL, 0);
    } else {
        /* protobuf-c gives NULL for an empty plaintext, which callers could not pass to memcpy. */
        const uint8_t *output = response->output.len > 0 ? response->output.data : frame->body;
        request_complete(client, request, BATCHRSA_OK, "", output, response->output.len);
    }
    return true;
}

/* Any frame may close the connection, which empties the receive buffer. */
static size_t handle_frames(batchrsa_client *client)
{
    struct arena arena;
    arena_init(&arena);
    size_t callbacks = 0;
    size_t offset = 0;
    while (client->socket >= 0 && offset <= client->receive_size) {
        struct frame frame;
        enum frame_state state =
            frame_parse(client->receive_buffer + offset, client->receive_size - offset, &frame);
        if (state == FRAME_PARTIAL) {
            consume(client->receive_buffer, &client->receive_size, offset);
            break;
        }
        const Batchrsa__Response *response = NULL;
        if (state == FRAME_COMPLETE) {
            offset += frame.size;
            response = batchrsa__response__unpack(&arena.allocator, frame.body_size, frame.body);
        }
        if (response != NULL && response->error == BATCHRSA__ERROR__ERROR_OVERLOADED) {
            set_rejection_message(client, response->message);
        }
        if (response == NULL) {
            fail_connection(client, BATCHRSA_ERROR_PROTOCOL, "its frame cannot be decoded");
        } else if (response->id == 0) {
            handle_connection_error(client, response);
        } else {
            callbacks += handle_response(client, response, &frame);
        }
        arena_reset(&arena);
    }
    return callbacks;
}

size_t connection_receive(batchrsa_client *client)
{
    size_t callbacks = 0;
    client->unread = client->socket >= 0;
    for (int reads = 0; client->unread && client->socket >= 0 && reads < MAX_READS_PER_POLL;
         reads++) {
        size_t capacity = RECEIVE_BUFFER_SIZE - client->receive_size;
        ssize_t size =
            recv(client->socket, client->receive_buffer + client->receive_size, capacity, 0);
        if (size > 0) {
            client->disconnect_count = 0;
            client->receive_size += (size_t)size;
            /* An edge-triggered loop would never hear of an end of file behind a short read. */
            client->unread = (size_t)size == capacity || client->epoll >= 0;
            callbacks += handle_frames(client);
        } else if (size < 0 && errno == EAGAIN) {
            client->unread = false;
        } else {
            client->disconnect_count++;
            close_connection(client);
        }
    }
    if (client->draining && !client->unread && client->pending.sent_count == 0) {
        close_connection(client);
    }
    return callbacks;
}
