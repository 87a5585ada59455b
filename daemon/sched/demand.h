/*
 * Predicts the arrivals of a set of requests that can share a pass.
 *
 * The mean rate is not sufficient. N callers that each wait for their response may send thousands
 * of requests a second, yet none arrives while N are outstanding. So for each number of outstanding
 * requests, the arrivals that were observed are compared with those that the mean rate predicted.
 * The ratio is about 1 for independent arrivals, and 0 when every caller is blocked. Requests that
 * are submitted together count as one burst, since no policy can act between them.
 */
#ifndef SCHED_DEMAND_H
#define SCHED_DEMAND_H

#include <stddef.h>
#include <stdint.h>

enum {
    DEMAND_LEVELS = 64,
};

struct demand_level {
    float observed; /* exponentially decaying sums, in bursts */
    float predicted;
    uint16_t probe_interval; /* see count_toward_probe() */
    uint16_t blocked_count;
};

struct demand {
    double rate; /* requests per nanosecond, an exponential moving average */
    double burst_rate;
    uint64_t last_arrival;
    uint64_t last_completion;
    size_t outstanding;                        /* queued or running */
    struct demand_level levels[DEMAND_LEVELS]; /* by `outstanding` modulo DEMAND_LEVELS */
};

void demand_init(struct demand *demand);

/* `rate_memory` is the time constant of the rate's moving average. */
void demand_add_request(struct demand *demand, uint64_t now, uint64_t rate_memory);

/* For every request that leaves the queue. Those of a pass then count again as running. */
void demand_drop_request(struct demand *demand);
void demand_start_requests(struct demand *demand, size_t count);

/* `has_unread_arrival`: a request arrived during the pass, and has not been submitted yet. */
void demand_complete_requests(struct demand *demand, size_t count, bool has_unread_arrival,
                              uint64_t now);

/* Whether `count` more requests are likely to arrive within `duration`. */
bool demand_predicts_arrivals(const struct demand *demand, size_t count, uint64_t duration);

/* Whether the mean rate alone makes an arrival likely within `duration`. */
bool demand_is_dense(const struct demand *demand, uint64_t duration);

/* The time at which the absence of further events contradicts the mean rate. */
uint64_t demand_get_idle_deadline(const struct demand *demand);

#endif
