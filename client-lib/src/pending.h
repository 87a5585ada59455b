/* The requests that wait for an answer: by ticket, by deadline and in order of sending. No I/O. */
#ifndef CLIENT_LIB_PENDING_H
#define CLIENT_LIB_PENDING_H

#include "common/list.h"
#include "error_message.h"

/* Requests are sent from the first three queues, in this order. */
enum pending_state {
    PENDING_RETURNED, /* to be sent again, the oldest first */
    PENDING_NEW,
    PENDING_LATE, /* held back until little of their time is left */
    PENDING_SENT,
    PENDING_STATE_COUNT,
};

struct pending_request {
    struct link link;
    batchrsa_ticket ticket; /* also its id on the wire */
    uint64_t deadline;
    uint64_t late_at;
    uint32_t heap_index;
    enum pending_state state;
    uint32_t timeout_ms;
    bool delayed;              /* by overload */
    bool wants_message;        /* the callback gets the whole Response, not just its output */
    enum batchrsa_error error; /* unless OK, it has failed and waits only for its callback */
    struct request_summary summary;
    batchrsa_callback callback;
    void *context;
    size_t size;
    uint8_t message[]; /* the packed Request, without its id and timeout */
};

struct pending_slot {
    struct pending_request *request;
    uint32_t next_free;
};

struct pending_set {
    struct link queues[PENDING_STATE_COUNT];
    struct pending_slot *slots;    /* indexed by a ticket's low bits */
    struct pending_request **heap; /* the earliest deadline first */
    uint32_t count;
    uint32_t sent_count;
    uint32_t capacity;
    uint32_t first_free;
    uint64_t serial; /* a ticket's high bits: a late answer must not match its slot's next user */
};

void pending_init(struct pending_set *set);

/* Frees every request and the tables. The set stays usable, and old tickets stay dead. */
void pending_clear(struct pending_set *set);

/* A new, unsent request with room for its message. NULL when memory is short. */
[[nodiscard]] struct pending_request *pending_add(struct pending_set *set, size_t size,
                                                  uint64_t deadline);

/* Wipes and frees it. */
void pending_remove(struct pending_set *set, struct pending_request *request);

/* Both return NULL if there is none. */
[[nodiscard]] struct pending_request *pending_find(const struct pending_set *set,
                                                   batchrsa_ticket ticket);
struct pending_request *pending_earliest(const struct pending_set *set);

/* There must be one. */
struct pending_request *pending_last_sent(const struct pending_set *set);

/* The one whose turn it is, or NULL. */
struct pending_request *pending_next_unsent(const struct pending_set *set);

void pending_move(struct pending_set *set, struct pending_request *request,
                  enum pending_state state);
void pending_put_first(struct pending_set *set, struct pending_request *request);
void pending_return_all_sent(struct pending_set *set);

/* Gives every request this error, and makes it due now. */
void pending_fail_all(struct pending_set *set, enum batchrsa_error error, uint64_t now);

#endif
