/*
 * What the parts of the server share. Each connection belongs to one event loop. The first loop
 * also accepts, reloads and stops the daemon, and changes what all loops read only in a pause.
 */
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include <pthread.h>

#include "common/secret.h"
#include "config/load.h"
#include "keyring/keyring.h"
#include "server/listeners/listener.h"
#include "workers/workers.h"

enum {
    ERROR_KINDS = BATCHRSA__ERROR__ERROR_RELOAD_FAILED + 1
};

struct loop {
    uv_loop_t uv; /* first */
    struct server *server;
    struct connections connections;
    struct request_table *requests;
    struct log_limit denial_log;
    struct log_limit unknown_key_log;
    struct log_limit retiring_key_log;

    /* For the status, which any loop may be asked for. */
    _Atomic uint64_t errors[ERROR_KINDS];
    _Atomic uint64_t retiring_key_requests;
    atomic_size_t in_flight;
    struct shared_work work;

    /* For loops.c. */
    pthread_t thread;
    uv_async_t call;
    struct link arrivals;
    atomic_size_t arrival_count;
};

struct server {
    struct loop *loops;
    unsigned loop_count;
    struct loop_threads *threads;
    struct census census;
    struct command_line *command_line;
    struct config *config;
    struct key_settings key_settings; /* of that config */
    struct keyring *keyring;
    uint64_t generation; /* of the keyring and config, from 1 */
    struct service_host host;
    struct workers *workers;
    struct listeners listeners;
    struct reloader *reloader;

    /* What a reload cannot change. */
    uint64_t workers_setting;
    uint64_t loops_setting;
    unsigned worker_count;
    const char *kernel;
    const char *tree;

    uv_timer_t watchdog;
    uv_timer_t drain_timer;
    uv_async_t drained;
    bool draining;
    atomic_bool told_of_swap;
    struct log_limit watchdog_log;

    /* For the status. */
    uint64_t started_at;
    uint64_t reloads;
    uint64_t reloads_failed;
    size_t key_problems; /* at the last load, and likewise: */
    size_t uncovered_keys;
};

static inline struct loop *loop_of(const void *handle)
{
    return (struct loop *)((const uv_handle_t *)handle)->loop;
}

static inline struct server *server_of(const void *handle)
{
    return loop_of(handle)->server;
}

#define MEMLOCK_TOO_LOW "is too low to keep all keys and plaintexts out of swap"

/* True once, when some secret is first found in memory that could not be locked. */
static inline bool server_lost_memory_lock(struct server *server)
{
    return !secret_all_locked() && !atomic_exchange(&server->told_of_swap, true);
}

#endif
