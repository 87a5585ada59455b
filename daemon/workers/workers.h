/*
 * The scheduler and the worker threads, under one mutex. A free worker takes the next pass itself,
 * so a pass is as full as it can be and the loop is not in its way.
 *
 * Waking a worker, and being woken by it, can add a third to the time of one operation. So while
 * requests are rare or come strictly one at a time, the loop computes the short ones itself, in
 * workers_wake(). Such a pass counts against the number of workers.
 */
#ifndef WORKERS_WORKERS_H
#define WORKERS_WORKERS_H

#include <stdint.h>

#include "workers/outbox.h"
#include "workers/request.h"

struct workers;

struct workers_stats {
    struct sched_stats scheduler;
    uint64_t faults;
};

/* NULL: no memory or descriptors. */
[[nodiscard]] struct workers *workers_new(const struct sched_config *config);
[[nodiscard]] bool workers_start(struct workers *workers);
/* Waits for the passes that are running. */
void workers_stop(struct workers *workers);
void workers_free(struct workers *workers);

/* The number of workers stays what it was. */
void workers_configure(struct workers *workers, const struct sched_config *config);
/* From now on no request is held back. */
void workers_drain(struct workers *workers);

/* For a service_host, whose context is the workers. */
[[nodiscard]] struct sched_queue *workers_add_queue(void *context, const struct workload *workload);
void workers_remove_queue(void *context, struct sched_queue *queue);

/* Leaves in the list those that there is no room for. It wakes nobody: call workers_wake(). */
void workers_submit(struct workers *workers, struct link *burst);

/* It may run a pass itself, and does not signal its own loop: collect from that outbox after it. */
void workers_wake(struct workers *workers, const struct outbox *loop);

/* False: a worker has it, and it will come back through its outbox. */
bool workers_cancel(struct workers *workers, struct sched_request *request);

/* Whether every worker has been responsive since the last call that returned true. */
bool workers_check_liveness(struct workers *workers);

struct workers_stats workers_stats(struct workers *workers);
size_t workers_queued_for(struct workers *workers, const struct service *service);

#endif
