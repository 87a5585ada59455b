/* Where workers leave a loop's finished requests. */
#ifndef WORKERS_OUTBOX_H
#define WORKERS_OUTBOX_H

#include <pthread.h>

#include <uv.h>

#include "common/list.h"

struct outbox {
    uv_async_t signal;
    pthread_mutex_t mutex;
    struct link done;
};

void outbox_init(struct outbox *outbox, uv_loop_t *loop, uv_async_cb on_finished);

/* Empties the list into its requests' outboxes, and signals each but `awake`, which may be NULL. */
void outbox_deliver(struct link *requests, const struct outbox *awake);

/* Appends the requests that were computed or dropped as late, oldest first. */
void outbox_collect(struct outbox *outbox, struct link *list);

#endif
