#include "loadgen/run.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/err.h>

#include "common/command/cli.h"
#include "common/units.h"

#define PROGRESS_INTERVAL (250 * MILLISECOND)

/* A generator that has fallen behind must still read answers while it catches up. */
enum {
    MAX_ARRIVALS_PER_TURN = 256
};

struct pace {
    const struct options *options;
    uint64_t begin;
    uint64_t end;        /* RUN_NEVER if the run is counted in requests */
    double next_arrival; /* since begin */
    unsigned short random[3];
    uint64_t next_progress;
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

void run_catch_signals(void)
{
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool run_interrupted(void)
{
    return interrupted != 0;
}

void *run_alloc(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL) {
        exit(cli_fail("out of memory"));
    }
    return memory;
}

const char *run_openssl_cause(void)
{
    unsigned long error = ERR_peek_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return reason != NULL ? reason : "unknown error in OpenSSL";
}

void run_poll(struct pollfd *descriptors, size_t count, uint64_t until)
{
    uint64_t now = clock_now();
    uint64_t left = until > now ? until - now : 0;
    struct timespec limit = {.tv_sec = (time_t)(left / SECOND), .tv_nsec = (long)(left % SECOND)};
    ppoll(descriptors, count, &limit, NULL);
}

void run_count(json_t *counts, const char *name)
{
    json_t *count = json_object_get(counts, name);
    if (count == NULL) {
        json_object_set_new(counts, name, json_integer(1));
    } else {
        json_integer_set(count, json_integer_value(count) + 1);
    }
}

void run_succeed(struct run *run, uint64_t latency)
{
    histogram_add(&run->latency, latency);
}

void run_fail(struct run *run, enum failure kind, const char *cause)
{
    run->failed++;
    run->failures[kind]++;
    run_count(run->causes, cause);
}

static uint64_t in_flight(const struct run *run)
{
    return run->started - run->latency.count - run->failed;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool may_start(const struct run *run, const struct pace *pace, uint64_t time)
{
    uint64_t limit = pace->options->requests;
    return !interrupted && time < pace->end && (limit == 0 || run->started < limit);
}

/* Requests that fail at once leave their places empty until the next turn. */
static uint64_t refill(struct run *run, struct pace *pace, struct target *target)
{
    for (uint64_t places = pace->options->concurrency - in_flight(run); places > 0; places--) {
        uint64_t now = clock_now();
        if (!may_start(run, pace, now)) {
            return RUN_NEVER;
        }
        run->started++;
        target->start(target, run, now);
    }
    return in_flight(run) == 0 ? 0 : RUN_NEVER;
}

static void draw_arrival(const struct run *run, struct pace *pace)
{
    pace->next_arrival -= log1p(-erand48(pace->random)) * (double)SECOND / run->rate;
}

/* Like refill(), it returns when it wants its next turn. */
static uint64_t admit_arrivals(struct run *run, struct pace *pace, struct target *target)
{
    uint64_t now = clock_now();
    for (int turn = 0;; turn++) {
        uint64_t due = pace->begin + (uint64_t)pace->next_arrival;
        if (!may_start(run, pace, due)) {
            return RUN_NEVER;
        }
        if (due > now || turn == MAX_ARRIVALS_PER_TURN) {
            return due;
        }
        bool room = in_flight(run) < pace->options->max_in_flight;
        run->started++;
        if (room) {
            target->start(target, run, due);
        } else {
            run_fail(run, FAILURE_OTHER, "not sent: --max-in-flight reached");
        }
        draw_arrival(run, pace);
    }
}

static void show_progress(const struct run *run, struct pace *pace, uint64_t now)
{
    if (now < pace->next_progress) {
        return;
    }
    pace->next_progress = now + PROGRESS_INTERVAL;
    if (!isatty(STDERR_FILENO)) {
        return;
    }
    double elapsed = (double)(now - pace->begin);
    double done = pace->options->requests != 0
                      ? (double)(run->started - in_flight(run)) / (double)pace->options->requests
                      : fmin(1, elapsed / (double)pace->options->duration);
    fprintf(stderr, "\r%3.0f%%  %" PRIu64 " ok  %" PRIu64 " failed  %.0f a second\033[K",
            100 * done, run->latency.count, run->failed,
            (double)run->latency.count * (double)SECOND / elapsed);
}

static void drive(struct run *run, struct pace *pace, struct target *target)
{
    for (;;) {
        uint64_t next_turn =
            run->rate > 0 ? admit_arrivals(run, pace, target) : refill(run, pace, target);
        uint64_t now = clock_now();
        /* Arrivals that are still unsent this long after the end are given up. */
        if (now > pace->end && now - pace->end > SECOND && next_turn != RUN_NEVER) {
            run->fell_behind = true;
            pace->end = 0;
            continue;
        }
        if (next_turn == RUN_NEVER && in_flight(run) == 0) {
            if (interrupted || pace->end == RUN_NEVER || now >= pace->end) {
                return;
            }
            next_turn = pace->end;
        }
        show_progress(run, pace, now);
        target->wait(target, run, earlier(next_turn, pace->next_progress));
    }
}

static void time_drive(struct run *run, struct target *target, const struct options *options)
{
    uint64_t begin = clock_now();
    uint64_t cpu_before = clock_thread_cpu();
    struct pace pace = {
        .options = options,
        .begin = begin,
        .end = options->duration != 0 ? begin + options->duration : RUN_NEVER,
        .random = {0x330e, (unsigned short)options->seed, (unsigned short)(options->seed >> 16)},
        .next_progress = begin + PROGRESS_INTERVAL,
    };
    if (run->rate > 0) {
        draw_arrival(run, &pace);
    }
    drive(run, &pace, target);
    run->elapsed = clock_now() - begin;
    run->own_cpu = clock_thread_cpu() - cpu_before;
    if (isatty(STDERR_FILENO)) {
        fputs("\r\033[K", stderr);
    }
}

struct run *run_load(struct target *target, const struct options *options, double rate)
{
    struct run *run = run_alloc(1, sizeof *run);
    run->rate = rate;
    run->causes = json_object();
    run->exponents = json_object();
    run->terms = json_object();

    uint64_t before = 0;
    uint64_t after = 0;
    uint32_t pid_before = 0;
    uint32_t pid_after = 0;
    bool known = target->daemon_cpu != NULL && target->daemon_cpu(target, &before, &pid_before);
    time_drive(run, target, options);
    if (known && run->latency.count > 0 && target->daemon_cpu(target, &after, &pid_after) &&
        pid_after == pid_before && after > before) {
        run->daemon_cpu = after - before;
    }
    return run;
}

void run_free(struct run *run)
{
    json_decref(run->causes);
    json_decref(run->exponents);
    json_decref(run->terms);
    free(run);
}
