#include "server/requests/request_table.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/secret_heap.h"
#include "server/requests/counter_cache.h"
#include "server/requests/response.h"
#include "server/state.h"
#include "server/timer.h"

enum {
    BUCKET_BITS = 12,
    BUCKET_COUNT = 1 << BUCKET_BITS,
    /* Enough to make the workers' mutex cheap, and read in under 0.1 ms. */
    MAX_UNSUBMITTED = 64,
    /* In flight, with Ed25519's messages: all that has no fixed size. */
    MAX_LABEL_BYTES = 4 << 20,
    /* A label up to this size is exempt from that limit. */
    SHORT_LABEL_BYTES = 256,
    /* One user may hold this multiple of the label bytes that are left for the others. */
    LABEL_SHARE_FACTOR = 7,
};

/* A sweep visits every request, so it is not made for each deadline that passes. */
static const uint64_t SWEEP_INTERVAL = 10 * MILLISECOND;

struct request_table {
    struct outbox outbox;
    struct link unsubmitted; /* requests that the workers do not have yet */
    unsigned unsubmitted_count;
    struct counter_cache counters;
    uv_check_t end_of_iteration;
    uv_timer_t deadline_timer;
    uint64_t next_deadline; /* that the timer is set for, or UINT64_MAX */
    struct log_limit overload_log;
    struct log_limit fault_log;
    /* The requests that have a connection, by connection and id. */
    uint64_t hash_factor;
    struct link buckets[BUCKET_COUNT];
};

static struct link *get_bucket(const struct connection *connection, uint64_t id)
{
    struct request_table *table = loop_of(connection)->requests;
    uint64_t hash = (id + (uintptr_t)connection * table->hash_factor) * table->hash_factor;
    return &table->buckets[hash >> (64 - BUCKET_BITS)];
}

static void log_overload(const struct connection *connection, const struct request_error *error)
{
    log_limited(&loop_of(connection)->requests->overload_log, "overloaded: refused %s: %s",
                PEER_LABEL(&connection->peer), error->message);
}

/* ---- Completion ---- */

static void detach_request(struct request *request)
{
    link_remove(&request->in_connection);
    link_remove(&request->in_table);
    struct connection *connection = request->connection;
    user_release(&connection->all->users, connection->user, HELD_LABEL_BYTES, request->label_size);
    connection->unanswered--;
    request->connection = nullptr;
}

void request_table_free_request(struct loop *loop, struct request *request)
{
    loop->in_flight--;
    explicit_bzero(request_get_crypto(request), request->crypto_size);
    counter_cache_add_references(&loop->requests->counters, request->service, -1);
    (request->permission == MAY_SIGN ? free : secret_give_back)(request);
}

/* Responds if the connection is still open, and frees the request. `error` is NULL on success. */
static void complete_request(struct loop *loop, struct request *request,
                             const struct request_error *error)
{
    struct connection *connection = request->connection;
    if (connection != nullptr) {
        detach_request(request);
        if (error == nullptr) {
            response_send_output(connection, request->id, request_get_crypto(request)->output,
                                 request->permission != MAY_SIGN);
        } else {
            request->service->history->errors++;
            response_send_error(connection, request->id, error);
        }
    }
    request_table_free_request(loop, request);
}

static void complete_expired_request(struct loop *loop, struct request *request)
{
    struct request_error error;
    request_error_set(&error, ERROR_CODE(TIMED_OUT),
                      "the request's timeout of %.6g ms expired in the daemon's queue",
                      (double)request->timeout / (double)MILLISECOND);
    complete_request(loop, request, &error);
}

static void complete_computed_request(struct loop *loop, struct request *request)
{
    const struct crypto_request *crypto = request_get_crypto(request);
    counter_cache_count_request(&loop->requests->counters, request);
    if (crypto->error == ERROR_CODE(NONE)) {
        complete_request(loop, request, nullptr);
        return;
    }
    if (crypto->error == ERROR_CODE(INTERNAL)) {
        log_limited(&loop->requests->fault_log,
                    "%s: no result: it failed its check twice, or there were no random bytes",
                    crypto->key->path);
    }
    struct request_error error;
    request_error_set(&error, crypto->error, "%s",
                      crypto->error == ERROR_CODE(DECRYPT_FAILED)
                          ? "decryption failed"
                          : "the daemon could not compute the result; see its log");
    complete_request(loop, request, &error);
}

void request_table_flush(struct loop *loop)
{
    struct request_table *table = loop->requests;
    if (table->unsubmitted_count > 0) {
        table->unsubmitted_count = 0;
        workers_submit(loop->server->workers, &table->unsubmitted);
    }
    if (!link_alone(&table->unsubmitted)) {
        const struct config *config = loop->server->config;
        struct request_error error;
        request_error_set(&error, ERROR_CODE(OVERLOADED),
                          "requests arrive faster than the workers (%u) serve them: the queue "
                          "exceeds max-queued (%" PRIu64 "), overload-wait (%" PRIu64
                          " ms) or half of the request's timeout",
                          loop->server->worker_count, config->max_queued,
                          config->overload_wait / MILLISECOND);
        while (!link_alone(&table->unsubmitted)) {
            struct request *request = (struct request *)list_pop(&table->unsubmitted);
            log_overload(request->connection, &error);
            complete_request(loop, request, &error);
        }
    }
    counter_cache_flush(&table->counters);
}

void request_table_collect(struct loop *loop)
{
    struct link finished;
    link_init(&finished);
    outbox_collect(&loop->requests->outbox, &finished);
    while (!link_alone(&finished)) {
        struct request *request = (struct request *)list_pop(&finished);
        (request->computed ? complete_computed_request : complete_expired_request)(loop, request);
    }
    request_table_flush(loop);
    if (server_lost_memory_lock(loop->server)) {
        log_line(LOG_LEVEL_WARNING, "the memlock limit " MEMLOCK_TOO_LOW);
    }
    connections_flush(&loop->connections);
}

static void on_requests_finished(uv_async_t *async)
{
    request_table_collect(loop_of(async));
}

void request_table_cancel(struct connection *connection, uint64_t id)
{
    struct loop *loop = loop_of(connection);
    struct link *bucket = get_bucket(connection, id);
    for (struct link *link = bucket->next; link != bucket; link = link->next) {
        struct request *request = CONTAINER_OF(link, struct request, in_table);
        if (request->connection != connection || request->id != id) {
            continue;
        }
        if (workers_cancel(loop->server->workers, &request->sched)) {
            struct request_error error;
            request_error_set(&error, ERROR_CODE(CANCELLED), "the request was cancelled");
            complete_request(loop, request, &error);
            request_table_flush(loop);
        }
        return;
    }
}

void request_table_abandon(struct connection *connection)
{
    struct loop *loop = loop_of(connection);
    request_table_flush(loop);
    while (!link_alone(&connection->requests)) {
        struct request *request =
            CONTAINER_OF(list_pop(&connection->requests), struct request, in_connection);
        detach_request(request);
        if (workers_cancel(loop->server->workers, &request->sched)) {
            request_table_free_request(loop, request);
        }
    }
    request_table_flush(loop);
}

/* ---- Deadlines. The scheduler drops the expired requests that it meets; this finds the rest ----
 */

static void on_deadline(uv_timer_t *timer);

static void schedule_sweep(struct request_table *table, uint64_t deadline)
{
    if (deadline < table->next_deadline) {
        table->next_deadline = deadline;
        timer_start_at(&table->deadline_timer, on_deadline, deadline);
    }
}

/* Returns the earliest deadline in the bucket that has not passed. */
static uint64_t sweep_bucket(struct loop *loop, struct link *bucket, uint64_t now)
{
    uint64_t earliest = UINT64_MAX;
    for (struct link *link = bucket->next; link != bucket;) {
        struct request *request = CONTAINER_OF(link, struct request, in_table);
        link = link->next;
        uint64_t deadline = request->sched.deadline;
        if (deadline > now) {
            earliest = MIN(deadline, earliest);
        } else if (deadline != 0 && workers_cancel(loop->server->workers, &request->sched)) {
            complete_expired_request(loop, request);
        }
    }
    return earliest;
}

static void on_deadline(uv_timer_t *timer)
{
    struct loop *loop = loop_of(timer);
    struct request_table *table = loop->requests;
    request_table_flush(loop);
    uint64_t now = clock_now();
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        uint64_t deadline = sweep_bucket(loop, &table->buckets[i], now);
        earliest = MIN(deadline, earliest);
    }
    table->next_deadline = UINT64_MAX;
    schedule_sweep(table, MAX(earliest, now + SWEEP_INTERVAL));
    request_table_flush(loop);
    connections_flush(&loop->connections);
}

/* ---- Adding requests ---- */

/* Workers are woken once per loop iteration, when all requests that have arrived are queued. */
static void on_end_of_iteration(uv_check_t *check)
{
    uv_check_stop(check);
    struct loop *loop = loop_of(check);
    request_table_flush(loop);
    workers_wake(loop->server->workers, &loop->requests->outbox);
    request_table_collect(loop);
}

struct request *request_table_allocate(struct connection *connection,
                                       const struct request *prototype, struct request_error *error)
{
    struct loop *loop = loop_of(connection);
    struct request *request = nullptr;
    size_t size = 0;
    if (!ckd_add(&size, sizeof *request, prototype->crypto_size)) {
        request = (prototype->permission == MAY_SIGN ? malloc : secret_take)(size);
    }
    if (request == nullptr) {
        request_error_set(error, ERROR_CODE(OVERLOADED), "the daemon is out of memory");
        log_overload(connection, error);
        return nullptr;
    }
    *request = *prototype;
    request->sched.caller = &connection->caller;
    request->outbox = &loop->requests->outbox;
    counter_cache_add_references(&loop->requests->counters, request->service, 1);
    loop->in_flight++;
    uv_check_start(&loop->requests->end_of_iteration, on_end_of_iteration);
    return request;
}

[[nodiscard]] static bool check_limits(const struct connection *connection,
                                       const struct request *request, struct request_error *error)
{
    uint64_t max_in_flight = server_of(connection)->config->max_in_flight;
    if (connection->unanswered >= max_in_flight) {
        return request_error_set(
            error, ERROR_CODE(OVERLOADED),
            "the connection has max-in-flight (%" PRIu64 ") requests outstanding", max_in_flight);
    }
    size_t user_bytes = connection->user->held[HELD_LABEL_BYTES];
    size_t total_bytes = connection->all->users.held[HELD_LABEL_BYTES];
    if (request->label_size > SHORT_LABEL_BYTES &&
        user_bytes / LABEL_SHARE_FACTOR + total_bytes > MAX_LABEL_BYTES) {
        return request_error_set(error, ERROR_CODE(OVERLOADED),
                                 "too many long labels or messages are in flight: this user has "
                                 "%zu bytes of them, and all users share %d",
                                 user_bytes, MAX_LABEL_BYTES);
    }
    return true;
}

bool request_table_add(struct connection *connection, struct request *request,
                       struct request_error *error)
{
    struct request_table *table = loop_of(connection)->requests;
    if (!check_limits(connection, request, error)) {
        log_overload(connection, error);
        return false;
    }
    request->sched.queue = request->service->queues[request_get_crypto(request)->queue];
    if (request->timeout != 0) {
        request->sched.deadline = clock_now() + request->timeout;
        schedule_sweep(table, request->sched.deadline);
    }
    request->connection = connection;
    connection->unanswered++;
    user_hold(&connection->all->users, connection->user, HELD_LABEL_BYTES, request->label_size);
    list_append(&connection->requests, &request->in_connection);
    list_append(get_bucket(connection, request->id), &request->in_table);
    list_append(&table->unsubmitted, &request->sched.link);
    if (++table->unsubmitted_count == MAX_UNSUBMITTED) {
        request_table_flush(loop_of(connection));
    }
    return true;
}

struct request_table *request_table_new(void)
{
    return calloc(1, sizeof(struct request_table));
}

void request_table_attach(struct request_table *table, struct loop *loop)
{
    loop->requests = table;
    outbox_init(&table->outbox, &loop->uv, on_requests_finished);
    link_init(&table->unsubmitted);
    table->counters.total = &loop->work;
    uv_check_init(&loop->uv, &table->end_of_iteration);
    uv_timer_init(&loop->uv, &table->deadline_timer);
    table->next_deadline = UINT64_MAX;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        link_init(&table->buckets[i]);
    }
    /* Clients choose the ids, and must not be able to choose the buckets. */
    uv_random(nullptr, nullptr, &table->hash_factor, sizeof table->hash_factor, 0, nullptr);
    table->hash_factor |= 1;
}
