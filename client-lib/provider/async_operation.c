/*
 * Private operations inside OpenSSL's async jobs.
 *
 * All operations share one connection, but programs expect a separate descriptor for each wait
 * context. No thread of ours can dispatch the responses, since HAProxy forbids new threads once it
 * runs. So the operations do it for each other:
 *
 * - A wait context's descriptor is an epoll set. During an operation, the set holds its timer.
 * - The set of the oldest operation, the poller, also holds the connection.
 * - Whichever operation is resumed reads all available responses, and fires their timers.
 * - A timer also fires periodically, in case the program does not resume the poller.
 */
#include "provider/async_operation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    FIRST_CHECK_MS = 50,
    LONGEST_CHECK_MS = 800,
};

/* Lives as long as its wait context. */
struct waiter {
    int epoll;
    struct async_operation *operation;
};

/* One operation. Not on the job's stack, because a program may drop a job without resuming it. */
struct async_operation {
    struct link link;
    struct endpoint *endpoint;
    unsigned generation;
    int epoll;
    int timer;
    long check_ms;
    batchrsa_ticket ticket; /* 0 unless it is pending */
    struct request_result result;
    uint8_t output[BATCHRSA_MAX_OUTPUT];
};

static void reject_operation(struct request_result *result, const char *cause)
{
    result->error = BATCHRSA_ERROR_ARGUMENT;
    snprintf(result->cause, sizeof result->cause, "%s", cause);
}

static bool add_to_epoll(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* Also clears a timer that has fired. */
static void set_timer(const struct async_operation *operation, long nanoseconds)
{
    struct itimerspec when = {.it_value.tv_nsec = nanoseconds};
    timerfd_settime(operation->timer, 0, &when, NULL);
}

static void schedule_check(struct async_operation *operation)
{
    set_timer(operation, operation->check_ms * 1000000);
    if (operation->check_ms < LONGEST_CHECK_MS) {
        operation->check_ms *= 2;
    }
}

static void select_poller(struct endpoint *endpoint)
{
    if (endpoint->poller != NULL || link_alone(&endpoint->async_operations)) {
        return;
    }
    struct async_operation *oldest =
        CONTAINER_OF(endpoint->async_operations.next, struct async_operation, link);
    if (add_to_epoll(oldest->epoll, batchrsa_fd(endpoint->shared))) {
        endpoint->poller = oldest;
    }
}

static void stop_waiting(struct async_operation *operation)
{
    struct endpoint *endpoint = operation->endpoint;
    link_remove(&operation->link);
    operation->ticket = 0;
    if (endpoint->poller == operation) {
        epoll_ctl(operation->epoll, EPOLL_CTL_DEL, batchrsa_fd(endpoint->shared), NULL);
        endpoint->poller = NULL;
    }
}

static void complete_operation(void *context, enum batchrsa_error error, const uint8_t *output,
                               size_t size)
{
    struct async_operation *operation = context;
    request_result_store(&operation->result, operation->endpoint->shared, error, output, size);
    operation->endpoint->has_responded |= error == BATCHRSA_OK;
    stop_waiting(operation);
    set_timer(operation, 1);
}

/* On failure, stores the error in the result. */
[[nodiscard]] static bool submit_request(struct async_operation *operation,
                                         const struct batchrsa_request *request)
{
    struct endpoint *endpoint = operation->endpoint;
    endpoints_lock();
    batchrsa_set_option(endpoint->shared, BATCHRSA_OPTION_FAIL_FAST, !endpoint->has_responded);
    enum batchrsa_error error = batchrsa_submit(endpoint->shared, request, complete_operation,
                                                operation, &operation->ticket);
    if (error == BATCHRSA_OK) {
        list_append(&endpoint->async_operations, &operation->link);
        batchrsa_flush(endpoint->shared);
        select_poller(endpoint);
    } else {
        request_result_store(&operation->result, endpoint->shared, error, nullptr, 0);
    }
    endpoints_unlock();
    return error == BATCHRSA_OK;
}

/* A job can be resumed for any reason, so this checks whether the response has arrived. */
static bool poll_operation(struct async_operation *operation)
{
    if (operation->generation != endpoints_generation()) {
        reject_operation(&operation->result, "the job was started before a fork");
        return true;
    }
    endpoints_lock();
    if (operation->ticket != 0) {
        batchrsa_poll(operation->endpoint->shared);
        select_poller(operation->endpoint);
    }
    bool is_complete = operation->ticket == 0;
    if (!is_complete) {
        schedule_check(operation);
    }
    endpoints_unlock();
    return is_complete;
}

static void destroy_operation(struct waiter *waiter)
{
    struct async_operation *operation = waiter->operation;
    /* After a fork the set is still the parent's too, and must be left as it is. */
    if (operation->generation == endpoints_generation()) {
        endpoints_lock();
        if (operation->ticket != 0) {
            batchrsa_cancel(operation->endpoint->shared, operation->ticket);
            batchrsa_flush(operation->endpoint->shared);
            stop_waiting(operation);
            select_poller(operation->endpoint);
        }
        endpoints_unlock();
        epoll_ctl(operation->epoll, EPOLL_CTL_DEL, operation->timer, NULL);
    }
    close(operation->timer);
    explicit_bzero(operation->output, operation->result.output_size);
    free(operation);
    waiter->operation = NULL;
}

static struct async_operation *create_operation(struct waiter *waiter, struct endpoint *endpoint)
{
    struct async_operation *operation = calloc(1, sizeof *operation);
    if (operation == NULL) {
        return NULL;
    }
    operation->endpoint = endpoint;
    operation->generation = endpoints_generation();
    operation->epoll = waiter->epoll;
    operation->check_ms = FIRST_CHECK_MS;
    operation->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (operation->timer < 0) {
        free(operation);
        return NULL;
    }
    waiter->operation = operation;
    if (!add_to_epoll(operation->epoll, operation->timer)) {
        destroy_operation(waiter);
        return NULL;
    }
    schedule_check(operation);
    return operation;
}

/* The one place that closes the descriptor: HAProxy keeps it until it frees the wait context. */
static void free_waiter(ASYNC_WAIT_CTX *wait_context, const void *key, OSSL_ASYNC_FD fd, void *data)
{
    (void)wait_context;
    (void)key;
    struct waiter *waiter = data;
    if (waiter->operation != NULL) {
        destroy_operation(waiter);
    }
    close(fd);
    free(waiter);
}

static struct waiter *find_waiter(ASYNC_WAIT_CTX *wait_context)
{
    static const char key;
    OSSL_ASYNC_FD fd = -1;
    void *known = NULL;
    if (ASYNC_WAIT_CTX_get_fd(wait_context, &key, &fd, &known)) {
        return known;
    }
    struct waiter *waiter = calloc(1, sizeof *waiter);
    if (waiter == NULL) {
        return NULL;
    }
    waiter->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (waiter->epoll < 0) {
        free(waiter);
        return NULL;
    }
    if (!ASYNC_WAIT_CTX_set_wait_fd(wait_context, &key, waiter->epoll, waiter, free_waiter)) {
        free_waiter(wait_context, &key, waiter->epoll, waiter);
        return NULL;
    }
    return waiter;
}

void async_operation_run(struct endpoint *endpoint, ASYNC_WAIT_CTX *wait_context,
                         const struct batchrsa_request *request, struct request_result *result)
{
    struct waiter *waiter = find_waiter(wait_context);
    if (waiter != NULL && waiter->operation != NULL) {
        reject_operation(result, "another job is paused with the same ASYNC_WAIT_CTX");
        return;
    }
    struct async_operation *operation = waiter != NULL ? create_operation(waiter, endpoint) : NULL;
    if (operation == NULL) {
        request_result_store_errno(result, "creating the job's descriptors");
        return;
    }
    operation->result.output = operation->output;
    operation->result.output_capacity = MIN(result->output_capacity, sizeof operation->output);
    if (submit_request(operation, request)) {
        do {
            ASYNC_pause_job();
        } while (!poll_operation(operation));
    }
    result->error = operation->result.error;
    if (result->error != BATCHRSA_OK) {
        memcpy(result->cause, operation->result.cause, sizeof result->cause);
    } else {
        result->output_size = operation->result.output_size;
        memcpy(result->output, operation->output, result->output_size);
    }
    destroy_operation(waiter);
}
