/*
 * The state of a client. The files that share it are layered, and each calls only later ones:
 *
 *   blocking.c     waits for one request
 *   events.c       batchrsa_fd(), batchrsa_flush() and batchrsa_poll()
 *   request.c      validates, queues and cancels requests
 *   client.c       open, options, fork and close
 *   connection.c   connects, sends and receives
 *   completion.c   runs a request's callback
 *   poller.c       the epoll set and its timer
 */
#ifndef CLIENT_LIB_CLIENT_STATE_H
#define CLIENT_LIB_CLIENT_STATE_H

#include <sys/un.h>

#include "common/units.h"
#include "error_message.h"
#include "pending.h"
#include "proto/frame.h"
#include "window.h"

#define NEVER UINT64_MAX

enum {
    RECEIVE_BUFFER_SIZE = 2 * FRAME_MAX_SIZE,
    SEND_BUFFER_SIZE = 4 * FRAME_MAX_SIZE,
    /* The most that an id and a timeout add to a packed Request: two tags and two varints. */
    STAMP_MAX_SIZE = 22,
};

/* The failure that a callback or a returning call reports. After a success the texts are "". */
struct client_error {
    enum batchrsa_error code;
    char cause[ERROR_CAUSE_SIZE];
    char message[ERROR_MESSAGE_SIZE];
};

struct batchrsa_client {
    struct link link; /* among all clients, for fork */
    struct sockaddr_un address;
    uint32_t timeout_ms;
    struct batchrsa_batch_delay batch_delay;
    bool fail_fast;
    bool hold_back;
    bool forked;      /* the requests and the buffers are still the parent's */
    bool polling;     /* a callback may be running */
    bool needs_flush; /* something was submitted or cancelled */
    struct pending_set pending;
    struct window window;

    int socket;
    int reserved_socket; /* unconnected, for the next connect(); only after batchrsa_fd() */
    bool has_connected;
    bool draining; /* the daemon accepts no more requests on this connection, but may respond */
    bool unread;   /* the last poll did not empty the socket */
    /* Of the last connection attempt; BATCHRSA_ERROR_TIMED_OUT if it succeeded. */
    enum batchrsa_error connect_error;
    int connect_errno;         /* of the last connection attempt; 0 if it succeeded */
    uint64_t disconnect_count; /* since the last byte was received */
    uint64_t retry_at;
    uint64_t retry_delay;
    uint8_t *receive_buffer;
    size_t receive_size;
    uint8_t *send_buffer;
    size_t send_size;

    /* Created by the first batchrsa_fd(): an epoll descriptor over the socket and the timer. */
    int epoll;
    int timer;
    uint32_t watched_events;
    uint64_t timer_due;

    struct client_error error;
    /* The daemon's message for its last overload error, or for rejecting the connection. */
    char rejection_message[ERROR_CAUSE_SIZE];
};

#endif
