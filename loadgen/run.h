/* One run: it starts requests at the chosen pace, and counts how they end. */
#ifndef LOADGEN_RUN_H
#define LOADGEN_RUN_H

#include <poll.h>

#include <jansson.h>

#include "loadgen/histogram.h"
#include "loadgen/options.h"

#define RUN_NEVER UINT64_MAX

enum failure {
    FAILURE_WRONG,
    FAILURE_OVERLOADED,
    FAILURE_TIMED_OUT,
    FAILURE_OTHER,
    FAILURE_KINDS,
};

struct run {
    double rate; /* 0 in a closed loop */
    uint64_t started;
    uint64_t failed;
    uint64_t failures[FAILURE_KINDS];
    json_t *causes;           /* of failures, each with its count */
    json_t *exponents;        /* of the certificates that a TLS server sent, each with its count */
    json_t *terms;            /* that a TLS server set a cooperating client, each with its count */
    struct histogram latency; /* of the requests that succeeded */
    uint64_t elapsed;
    uint64_t own_cpu;
    uint64_t daemon_cpu; /* 0 if unknown */
    bool fell_behind;    /* the generator could not keep up with the rate */
};

/* What is loaded: the daemon, or a TLS server. */
struct target {
    /* Each start ends in one run_succeed() or run_fail(), at once or during a later wait. */
    void (*start)(struct target *target, struct run *run, uint64_t intended_time);
    /* Sends what was started, and handles what comes back. Returns by the given time. */
    void (*wait)(struct target *target, struct run *run, uint64_t until);
    /* May be NULL. The daemon's CPU time and process id, or false. */
    bool (*daemon_cpu)(struct target *target, uint64_t *time, uint32_t *pid);
    void (*free)(struct target *target);
};

/* These say why before they return NULL. */
[[nodiscard]] struct target *daemon_target_new(const struct options *options);
[[nodiscard]] struct target *tls_target_new(const struct options *options);

/* After SIGINT or SIGTERM a run starts nothing more, and ends as usual. A second one kills. */
void run_catch_signals(void);
bool run_interrupted(void);

[[nodiscard]] struct run *run_load(struct target *target, const struct options *options,
                                   double rate);
void run_free(struct run *run);

void run_succeed(struct run *run, uint64_t latency);
void run_fail(struct run *run, enum failure kind, const char *cause);

/* For targets. */
void run_count(json_t *counts, const char *name);
void run_poll(struct pollfd *descriptors, size_t count, uint64_t until);
/* The first reason in the error queue of OpenSSL, which it empties. */
const char *run_openssl_cause(void);
/* Zeroed. Exits when memory is short. */
void *run_alloc(size_t count, size_t size);

#endif
