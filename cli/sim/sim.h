/* Runs the daemon's own scheduler on a virtual clock. The same setup gives the same result. */
#ifndef SIM_SIM_H
#define SIM_SIM_H

#include "cli/sim/arrivals.h"
#include "cli/sim/machine.h"
#include "sched/scheduler.h"

/* Requests for one family. */
struct sim_load {
    const struct machine *machine;
    enum pattern pattern;
    double rate;          /* per second, on one connection; or else... */
    unsigned concurrency; /* ...callers that each wait for their answer */
    uint64_t batch_delay; /* of each request */
    uint64_t give_up;     /* each request's timeout. 0: none */
};

struct sim_setup {
    struct sched_config config;
    struct sim_load load;
    struct sim_load beside; /* if it has a machine: more of the same user's, while `load` lasts */
    uint64_t round_trip;    /* the time that a request and its answer spend outside the scheduler */
    size_t requests;        /* of `load`. At least 1 */
    uint32_t seed;
};

/* Times are from sending to the answer, over the requests of `load` that were served in time. */
struct sim_result {
    struct sched_stats stats;
    double per_second; /* served in time */
    double beside_per_second;
    double utilisation; /* of the workers */
    double cpu_time;    /* per request served, with the wake-ups of loops and workers */
    double per_batch;   /* requests */
    double per_pass;
    uint64_t mean;
    uint64_t p50;
    uint64_t p90;
    uint64_t p99;
    uint64_t max;
};

/* False: no memory. */
[[nodiscard]] bool sim_run(const struct sim_setup *setup, struct sim_result *result);

#endif
