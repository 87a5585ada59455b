/*
 * Decides which requests make the next pass, and when.
 *
 * It is pure: time is an argument, in nanoseconds, and it has no threads, clocks or system calls.
 * Hold one mutex around every call, and read the clock inside it so that time never runs backwards.
 * Only the functions that can return NULL allocate.
 *
 * A worker's loop is:
 *
 *     bool run = scheduler_next(scheduler, now, &pass);
 *     answer pass.expired, if any;
 *     if (run) { unlock; compute; lock; scheduler_done(...); and only then answer }
 *     else { sleep until scheduler_due(), or until woken }
 *
 * After submitting requests, and after taking a pass, have one idle worker wake at the time that
 * scheduler_poll() returns.
 */
#ifndef SCHED_SCHEDULER_H
#define SCHED_SCHEDULER_H

#include <stddef.h>
#include <stdint.h>

#include "common/list.h"
#include "common/units.h"
#include "workload.h"

#define SCHEDULER_NEVER UINT64_MAX
#define SCHEDULER_DEFAULT_BATCH_DELAY (2 * MILLISECOND)

/* ---- Settings ---- */

enum policy {
    POLICY_ADAPTIVE,
    POLICY_FIXED,
    POLICY_DEADLINE,
};

extern const char *const policy_names[]; /* ends with NULL */

struct sched_config {
    enum policy policy;
    unsigned workers;       /* at least 1 */
    unsigned batch;         /* the b of `fixed`, and a cap for the others. 0: BATCH_MAX_SIZE */
    uint64_t timeout;       /* `fixed`: how long the oldest request waits for a batch */
    uint64_t max_wait;      /* the others: the maximum time that any request is deferred */
    uint64_t overload_wait; /* `adaptive` sheds when a long queue is this far behind. 0: never */
    size_t max_queued;      /* at least 1. No user or busy caller gets all of it */
};

struct sched_config sched_config_default(void);

struct scheduler;

[[nodiscard]] struct scheduler *scheduler_new(const struct sched_config *config);
/* Remove every queue first. */
void scheduler_free(struct scheduler *scheduler);
/* Queued requests stay queued, under the new settings. */
void scheduler_configure(struct scheduler *scheduler, const struct sched_config *config);
/* For shutdown: from now on no request is held back. */
void scheduler_drain(struct scheduler *scheduler);

/* ---- Requests and callers. Embed them in your own objects, zeroed ---- */

struct sched_queue;
struct sched_request;

enum {
    SCHED_USER_HINTS = 16,
};

/* Users share the queue and the workers equally. As below, and all private. */
struct sched_user {
    size_t queued;
    size_t callers; /* that have a request queued */
    uint64_t next_turn;
    uint64_t next_express_turn;
    uint64_t served_until; /* the turn after the last of its requests that ran */
    uint64_t admitted_cost;
    uint64_t overloaded_until;
    struct sched_request
        *newest[SCHED_USER_HINTS]; /* by member: where to look for its next place */
};

/* A connection. It may be freed whenever none of its requests is queued. */
struct sched_caller {
    struct sched_user *user; /* set this. The rest is private */
    size_t queued;
    size_t admitted_weight;
    struct link backlog; /* valid while it has a request queued */
};

struct sched_request {
    struct link link; /* first. Yours while the request is not queued */

    /* Set these before scheduler_submit(). */
    struct sched_queue *queue;
    struct sched_caller *caller;
    unsigned member;      /* an index into the family's members */
    uint64_t deadline;    /* when the caller gives up. 0: never */
    uint64_t batch_delay; /* `adaptive`: the maximum time that it is deferred to fill a pass */

    /* Set by the scheduler. */
    unsigned batch;   /* in a pass: for batch_request.batch */
    uint64_t arrival; /* the `now` of scheduler_submit() */

    /* Private. */
    struct link *list; /* that it is queued in, or NULL */
    uint64_t turn;
    uint64_t cost;
    unsigned weight;     /* against its caller's window */
    uint64_t held_since; /* its arrival, or that of a request which it has overtaken */
};

/* False: not queued; answer "overloaded". */
[[nodiscard]] bool scheduler_submit(struct scheduler *scheduler, struct sched_request *request,
                                    uint64_t now);

/* True: it was queued, and is yours again. False: it is not queued, as when it is in a pass. */
bool scheduler_cancel(struct scheduler *scheduler, struct sched_request *request);

/* ---- Queues: one for each family, or for each kind of its requests ---- */

[[nodiscard]] struct sched_queue *scheduler_add_queue(struct scheduler *scheduler,
                                                      const struct workload *workload);

/* None of its requests is queued. Passes that are running may still go to scheduler_done(). */
void sched_queue_release(struct sched_queue *queue);

/* ---- Passes ---- */

struct sched_group;

struct sched_pass {
    size_t count;
    struct sched_request *requests[BATCH_MAX_REQUESTS];
    unsigned batches;
    uint64_t members; /* the tree's members, a bit each; some may have no request. 0: plain lanes */
    struct link expired; /* requests dropped as past their deadlines */

    /* Set this before scheduler_done() if input arrived that the thread could not read. */
    bool has_unread_arrival;

    /* Private. */
    struct sched_group *group;
    size_t group_request_count; /* the other requests are of groups that share its lanes */
    bool new_plan;
};

/* For a free worker. True: run the pass. Either way, answer pass->expired. */
bool scheduler_next(struct scheduler *scheduler, uint64_t now, struct sched_pass *pass);

/* When scheduler_next() is next worth calling: maybe in the past, or SCHEDULER_NEVER. O(1). */
uint64_t scheduler_due(const struct scheduler *scheduler);

/* Applies the policy to new arrivals without starting a pass, then returns scheduler_due(). */
uint64_t scheduler_poll(struct scheduler *scheduler, uint64_t now);

struct sched_lone {
    uint64_t cost; /* that its pass should have. SCHEDULER_NEVER: there is no such request */
    bool rare;     /* requests like it are so far apart that the next is unlikely to meet it */
};

/* About the request that is queued, if there is only one and none is running. */
struct sched_lone scheduler_lone(const struct scheduler *scheduler);

/*
 * Once for each pass, before its answers are sent. `cost` is the worker's CPU time for it, padding
 * included, or 0 if the pass was not run as given. It does not touch the requests.
 */
void scheduler_done(struct scheduler *scheduler, const struct sched_pass *pass, uint64_t cost,
                    uint64_t now);

/* ---- Counters ---- */

enum {
    SCHED_WAIT_BUCKETS = 24,
};

struct sched_stats {
    size_t queued;  /* now */
    size_t running; /* requests in passes, now */
    uint64_t submitted;
    uint64_t shed;
    uint64_t expired;
    uint64_t cancelled;
    uint64_t served; /* requests put into passes */
    uint64_t plain_passes;
    uint64_t tree_passes;
    uint64_t batches[BATCH_MAX_SIZE + 1]; /* by the requests in them */
    uint64_t lanes_used;                  /* lane use is lanes_used / lanes_offered */
    uint64_t lanes_offered;
    uint64_t busy;     /* the sum of the passes' costs */
    uint64_t wait_max; /* from arrival to the start of the pass */
    uint64_t
        waits[SCHED_WAIT_BUCKETS]; /* [i]: under 2^i us and in no earlier one; last: the rest */
};

const struct sched_stats *scheduler_stats(const struct scheduler *scheduler);

size_t sched_queue_length(const struct sched_queue *queue);

#endif
