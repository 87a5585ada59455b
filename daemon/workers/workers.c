#include "workers/workers.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "common/allocation.h"
#include "common/secret.h"
#include "common/units.h"
#include "workers/wakeup.h"

enum {
    /* After this many consecutive requests that overlapped no other, the loop computes them. */
    SEQUENTIAL_THRESHOLD = 8,
};

/* The longest pass that the loop computes. Two wake-ups add little to a longer one. */
static const uint64_t LOOP_PASS_LIMIT = 2 * MILLISECOND;

struct worker {
    struct workers *workers;
    pthread_t thread;
    bool is_responsive; /* since the last successful workers_check_liveness() */
};

/* What a thread needs to run a pass. There are as many as workers. */
struct context {
    struct link link; /* first */
    struct toolbox tools;
};

struct workers {
    pthread_mutex_t mutex;
    struct scheduler *scheduler;
    struct wakeup wakeup;
    struct context *contexts;
    struct link free_contexts; /* the last is the most recently used */
    unsigned idle_count;       /* of workers in wakeup_wait() */
    bool is_signal_pending;    /* a worker was signalled, and has not yet taken the mutex */
    unsigned sequential_count;
    bool stopping;
    uint64_t faults;
    sem_t ready; /* a new worker has tried to lock its stack */
    unsigned started;
    unsigned count;
    struct worker threads[];
};

/* Returns how many results failed their check. */
static size_t compute(const struct toolbox *tools, const struct sched_pass *pass, uint64_t start)
{
    struct crypto_request *crypto_requests[BATCH_MAX_REQUESTS];
    unsigned batch_sizes[BATCH_MAX_WIDTH] = {0};
    for (size_t i = 0; i < pass->count; i++) {
        batch_sizes[pass->requests[i]->batch]++;
    }
    for (size_t i = 0; i < pass->count; i++) {
        struct request *request = (struct request *)pass->requests[i];
        crypto_requests[i] = request_get_crypto(request);
        crypto_requests[i]->batch = request->sched.batch;
        request->computed = true;
        request->wait = start - request->sched.arrival;
        request->batch_size = batch_sizes[request->sched.batch];
        batch_sizes[request->sched.batch] = 0;
    }
    const struct algorithm *algorithm = ((struct request *)pass->requests[0])->service->algorithm;
    return algorithm->run(tools->of[algorithm->slot],
                          &(struct crypto_pass){crypto_requests, pass->count, pass->members});
}

/* ---- With the mutex held ---- */

static bool has_idle_worker(const struct workers *workers)
{
    return workers->idle_count > 0 && !link_alone(&workers->free_contexts);
}

/*
 * Arranges for one idle worker to wake when the next pass is due. One is enough: after taking a
 * pass it comes here itself.
 */
static void unlock_and_wake(struct workers *workers)
{
    bool must_signal = false;
    if (has_idle_worker(workers) && !workers->is_signal_pending) {
        uint64_t now = clock_now();
        uint64_t due = scheduler_poll(workers->scheduler, now);
        must_signal = workers->is_signal_pending = due <= now;
        if (!must_signal) {
            wakeup_set_timer(&workers->wakeup, due, now);
        }
    }
    pthread_mutex_unlock(&workers->mutex);
    if (must_signal) {
        wakeup_signal(&workers->wakeup);
    }
}

static void wait_for_work(struct workers *workers)
{
    workers->idle_count++;
    unlock_and_wake(workers);
    wakeup_wait(&workers->wakeup);
    pthread_mutex_lock(&workers->mutex);
    workers->idle_count--;
    workers->is_signal_pending = false;
    wakeup_acknowledge_timer(&workers->wakeup, clock_now());
}

static void interrupt_workers(const struct workers *workers)
{
    for (unsigned i = 0; i < workers->started; i++) {
        wakeup_interrupt(workers->threads[i].thread);
    }
}

static void count_sequential_requests(struct workers *workers, const struct sched_pass *pass)
{
    const struct sched_stats *stats = scheduler_stats(workers->scheduler);
    bool is_sequential =
        pass->count == 1 && stats->queued + stats->running == 0 && !pass->has_unread_arrival;
    workers->sequential_count =
        is_sequential ? MIN(workers->sequential_count + 1, SEQUENTIAL_THRESHOLD) : 0;
}

/* While the loop computes, requests wait in their sockets, where the scheduler cannot see them. */
static bool loop_has_input(const struct outbox *outbox)
{
    struct pollfd events = {.fd = uv_backend_fd(outbox->signal.loop), .events = POLLIN};
    return poll(&events, 1, 0) != 0;
}

/* Unlocks the mutex while it computes. `loop` is the calling loop's outbox, or NULL on a worker. */
static void execute_pass(struct workers *workers, const struct outbox *loop,
                         struct sched_pass *pass, uint64_t now)
{
    struct context *context = (struct context *)workers->free_contexts.previous;
    link_remove(&context->link);
    unlock_and_wake(workers);
    uint64_t cpu_before = clock_thread_cpu();
    size_t faults = compute(&context->tools, pass, now);
    uint64_t cost = clock_thread_cpu() - cpu_before;
    pass->has_unread_arrival = loop != NULL && loop_has_input(loop);

    pthread_mutex_lock(&workers->mutex);
    scheduler_done(workers->scheduler, pass, faults == 0 ? cost : 0, clock_now());
    count_sequential_requests(workers, pass);
    workers->faults += faults;
    list_append(&workers->free_contexts, &context->link);
    pthread_mutex_unlock(&workers->mutex);

    struct link done;
    link_init(&done);
    for (size_t i = 0; i < pass->count; i++) {
        list_append(&done, &pass->requests[i]->link);
    }
    outbox_deliver(&done, loop);
    secret_wipe_stack();
    pthread_mutex_lock(&workers->mutex);
}

/* False: no pass is due, or as many are running as there are workers. */
static bool execute_next_pass(struct workers *workers, const struct outbox *loop)
{
    if (link_alone(&workers->free_contexts)) {
        return false;
    }
    struct sched_pass pass;
    uint64_t now = clock_now();
    bool has_pass = scheduler_next(workers->scheduler, now, &pass);
    outbox_deliver(&pass.expired, loop);
    if (has_pass) {
        execute_pass(workers, loop, &pass, now);
    }
    return has_pass;
}

/* ---- Threads ---- */

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    prctl(PR_SET_NAME, "batchrsad-work", 0, 0, 0);
    wakeup_register_thread();
    secret_lock_stack();
    sem_post(&workers->ready);

    pthread_mutex_lock(&workers->mutex);
    while (!workers->stopping) {
        worker->is_responsive = true;
        if (!execute_next_pass(workers, NULL)) {
            wait_for_work(workers);
        }
    }
    pthread_mutex_unlock(&workers->mutex);
    return NULL;
}

struct workers *workers_new(const struct sched_config *config)
{
    struct workers *workers =
        allocate_struct(sizeof *workers, config->workers, sizeof(struct worker));
    if (workers == NULL) {
        return NULL;
    }
    /* It is held for far less time than a sleep takes, so a waiter spins first. */
    workers->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    workers->count = config->workers;
    link_init(&workers->free_contexts);
    sem_init(&workers->ready, 0, 0);
    workers->scheduler = scheduler_new(config);
    workers->contexts = calloc(config->workers, sizeof *workers->contexts);
    if (!wakeup_open(&workers->wakeup) || workers->scheduler == NULL || workers->contexts == NULL) {
        workers_free(workers);
        return NULL;
    }
    return workers;
}

static bool start_worker(struct workers *workers, unsigned index)
{
    struct context *context = &workers->contexts[index];
    struct worker *worker = &workers->threads[index];
    *worker = (struct worker){.workers = workers, .is_responsive = true};
    if (!toolbox_init(&context->tools) ||
        pthread_create(&worker->thread, NULL, run_worker, worker) != 0) {
        toolbox_clear(&context->tools);
        return false;
    }
    while (sem_wait(&workers->ready) != 0) {
    }
    pthread_mutex_lock(&workers->mutex);
    list_append(&workers->free_contexts, &context->link);
    unlock_and_wake(workers);
    return true;
}

bool workers_start(struct workers *workers)
{
    secret_lock_stack();
    while (workers->started < workers->count && start_worker(workers, workers->started)) {
        workers->started++;
    }
    return workers->started == workers->count;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    workers->stopping = true;
    interrupt_workers(workers);
    pthread_mutex_unlock(&workers->mutex);
    for (unsigned i = 0; i < workers->started; i++) {
        pthread_join(workers->threads[i].thread, NULL);
    }
    link_init(&workers->free_contexts);
    for (; workers->started > 0; workers->started--) {
        toolbox_clear(&workers->contexts[workers->started - 1].tools);
    }
}

void workers_free(struct workers *workers)
{
    scheduler_free(workers->scheduler);
    wakeup_close(&workers->wakeup);
    sem_destroy(&workers->ready);
    pthread_mutex_destroy(&workers->mutex);
    free(workers->contexts);
    free(workers);
}

/* ---- For the loops ---- */

void workers_configure(struct workers *workers, const struct sched_config *config)
{
    struct sched_config same_workers = *config;
    same_workers.workers = workers->count;
    pthread_mutex_lock(&workers->mutex);
    scheduler_configure(workers->scheduler, &same_workers);
    unlock_and_wake(workers);
}

void workers_drain(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    scheduler_drain(workers->scheduler);
    unlock_and_wake(workers);
}

struct sched_queue *workers_add_queue(void *context, const struct workload *workload)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->mutex);
    struct sched_queue *queue = scheduler_add_queue(workers->scheduler, workload);
    pthread_mutex_unlock(&workers->mutex);
    return queue;
}

void workers_remove_queue(void *context, struct sched_queue *queue)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->mutex);
    sched_queue_release(queue);
    pthread_mutex_unlock(&workers->mutex);
}

void workers_submit(struct workers *workers, struct link *burst)
{
    struct link refused;
    link_init(&refused);
    pthread_mutex_lock(&workers->mutex);
    uint64_t now = clock_now(); /* under the mutex, or the scheduler's time could run backwards */
    struct link *link = NULL;
    while ((link = list_pop(burst)) != NULL) {
        if (!scheduler_submit(workers->scheduler, (struct sched_request *)link, now)) {
            list_append(&refused, link);
        }
    }
    pthread_mutex_unlock(&workers->mutex);
    list_splice(burst, &refused);
}

void workers_wake(struct workers *workers, const struct outbox *loop)
{
    pthread_mutex_lock(&workers->mutex);
    struct sched_lone lone = scheduler_lone(workers->scheduler);
    if (lone.cost <= LOOP_PASS_LIMIT &&
        (lone.rare || workers->sequential_count == SEQUENTIAL_THRESHOLD)) {
        execute_next_pass(workers, loop);
    }
    unlock_and_wake(workers);
}

bool workers_cancel(struct workers *workers, struct sched_request *request)
{
    pthread_mutex_lock(&workers->mutex);
    bool cancelled = scheduler_cancel(workers->scheduler, request);
    pthread_mutex_unlock(&workers->mutex);
    return cancelled;
}

bool workers_check_liveness(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    bool all_alive = true;
    for (unsigned i = 0; i < workers->started; i++) {
        all_alive &= workers->threads[i].is_responsive;
    }
    for (unsigned i = 0; all_alive && i < workers->started; i++) {
        workers->threads[i].is_responsive = false;
    }
    interrupt_workers(workers);
    pthread_mutex_unlock(&workers->mutex);
    return all_alive;
}

struct workers_stats workers_stats(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    struct workers_stats stats = {*scheduler_stats(workers->scheduler), workers->faults};
    pthread_mutex_unlock(&workers->mutex);
    return stats;
}

size_t workers_queued_for(struct workers *workers, const struct service *service)
{
    size_t queued = 0;
    pthread_mutex_lock(&workers->mutex);
    for (size_t i = 0; i < FAMILY_MAX_QUEUES && service->queues[i] != NULL; i++) {
        queued += sched_queue_length(service->queues[i]);
    }
    pthread_mutex_unlock(&workers->mutex);
    return queued;
}
