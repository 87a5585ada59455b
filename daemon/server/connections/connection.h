/* Clients' connections: frames in, frames out, and the limits on what may wait in between. */
#ifndef SERVER_CONNECTION_H
#define SERVER_CONNECTION_H

#include <uv.h>

#include "common/list.h"
#include "common/log.h"
#include "config/config.h"
#include "proto/frame.h"
#include "sched/scheduler.h"
#include "server/connections/buffer.h"
#include "server/connections/user.h"

enum {
    CONNECTION_READ_SIZE = 64 * 1024
};

struct connection {
    uv_poll_t poll; /* first */
    struct connections *all;
    int socket; /* -1 once closed; the memory lasts until the end of the loop's turn */
    int events; /* that the poll is watching */
    struct peer peer;
    struct user *user;
    struct sched_caller caller;
    uint64_t judged_at; /* the server's generation, when has_no_rule was set */
    bool has_no_rule;

    struct link requests; /* signatures and decryptions in flight */
    size_t unanswered;    /* those, and reloads */

    struct buffer input; /* the start of a frame, or whole frames too if `held_back` */
    struct buffer output;
    size_t charged;   /* to its user */
    bool held_back;   /* it has frames that wait for its answers to be read, or for a turn */
    bool blocked;     /* the socket is full */
    bool ended;       /* the client will send no more, but may still read */
    bool lost_answer; /* for lack of memory */
    bool progressed;  /* a frame came in or bytes went out, since it was last settled */
    uint64_t stalled_since;
    uint64_t opened_at;
    uint64_t operations; /* that it has asked for in all */
    unsigned listings;   /* pages that it has asked for in this turn */

    struct link in_all;
    struct link in_user;
    struct link in_deferred;
    struct link in_unsettled;
    struct link in_stalled;
};

/* The first is given a frame's body. False: it is malformed. */
typedef bool frame_handler(struct connection *connection, const uint8_t *body, size_t size);
typedef void close_handler(struct connection *connection);

struct connections {
    uv_loop_t *loop;
    const struct config *config;
    frame_handler *on_frame;
    close_handler *on_closing;
    uv_async_t *drained; /* NULL unless they are draining */
    struct users users;
    struct link open;
    struct link unsettled; /* they have new answers to write */
    struct link stalled;   /* they hold a buffer; the one that has stood still longest is first */
    struct link deferred;  /* they have input, but their user has had its share of this turn */
    uv_timer_t stall_timer;
    uv_idle_t next_turn;
    /* Other loops read these. */
    atomic_size_t count;
    _Atomic uint64_t accepted;
    _Atomic uint64_t refused;
    _Atomic uint64_t dropped;
    struct log_limit log;
    uint8_t scratch[CONNECTION_READ_SIZE]; /* all reading goes through this */
};

void connections_init(struct connections *all, uv_loop_t *loop, struct census *census,
                      const struct config *config, frame_handler *on_frame,
                      close_handler *on_closing);

/* Its stall-timeout also applies to the connections that are stalled already. */
void connections_configure(struct connections *all, const struct config *config);

/* Takes over the socket and the peer, unless it returns why it cannot. */
[[nodiscard]] const char *connection_open(struct connections *all, int socket,
                                          const struct peer *peer);

/* Closes it at once, and counts and logs that. */
void connection_drop(struct connection *connection, const char *cause);

/* For a request that may walk all the keys. */
void connection_count_listing(struct connection *connection);

/*
 * HAProxy balances connections, and clients keep theirs for ever. So an old one of a remote caller
 * is read no further, and closes once it is answered. The caller sends the rest again.
 */
void connection_count_operation(struct connection *connection);

/* Only queues the frame, and never closes the connection. A secret one stays out of swap. */
void connection_send(struct connection *connection, const ProtobufCMessage *message, bool secret);

/* Writes what was queued, once for each connection. It may close any of them. */
void connections_flush(struct connections *all);

void connections_read_all(struct connections *all);
/* Closes each connection once it has nothing due. The last to close, of any loop, signals. */
void connections_drain(struct connections *all, uv_async_t *drained);
void connections_close_all(struct connections *all);

#endif
