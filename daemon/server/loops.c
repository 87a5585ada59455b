#include "server/loops.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "server/connections/admission.h"
#include "server/requests/request_table.h"

struct loop_threads {
    pthread_mutex_t mutex; /* also for each loop's arrivals */
    pthread_cond_t changed;
    unsigned started;
    unsigned parked;
    unsigned last_chosen;
    bool pausing;
    bool stopping;
};

struct arrival {
    struct link link; /* first */
    int socket;
    bool proxied;
};

static void open_arrivals(struct loop *loop)
{
    struct link arrivals;
    link_init(&arrivals);
    pthread_mutex_lock(&loop->server->threads->mutex);
    list_splice(&arrivals, &loop->arrivals);
    pthread_mutex_unlock(&loop->server->threads->mutex);
    struct arrival *arrival = NULL;
    while ((arrival = (struct arrival *)list_pop(&arrivals)) != NULL) {
        admission_take(&loop->connections, arrival->socket, arrival->proxied);
        loop->arrival_count--;
        free(arrival);
    }
}

/* False: the loop is to stop. */
static bool wait_out_pause(struct loop_threads *threads)
{
    pthread_mutex_lock(&threads->mutex);
    if (threads->pausing) {
        threads->parked++;
        pthread_cond_broadcast(&threads->changed);
        while (threads->pausing) {
            pthread_cond_wait(&threads->changed, &threads->mutex);
        }
        threads->parked--;
    }
    bool go_on = !threads->stopping;
    pthread_mutex_unlock(&threads->mutex);
    return go_on;
}

static void on_call(uv_async_t *call)
{
    open_arrivals(loop_of(call));
    if (!wait_out_pause(server_of(call)->threads)) {
        uv_stop(call->loop);
    }
}

static void *run(void *argument)
{
    struct loop *loop = argument;
    prctl(PR_SET_NAME, "batchrsad-loop", 0, 0, 0);
    secret_lock_stack();
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    secret_wipe_stack();
    return NULL;
}

bool loops_start(struct server *server)
{
    struct loop_threads *threads = server->threads = malloc(sizeof *threads);
    if (threads == NULL) {
        return false;
    }
    *threads = (struct loop_threads){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER};
    for (; threads->started + 1 < server->loop_count; threads->started++) {
        struct loop *loop = &server->loops[threads->started + 1];
        link_init(&loop->arrivals);
        if (uv_async_init(&loop->uv, &loop->call, on_call) != 0 ||
            pthread_create(&loop->thread, NULL, run, loop) != 0) {
            return false;
        }
    }
    return true;
}

/* With the mutex held. */
static void call_all(struct server *server)
{
    for (unsigned i = 1; i <= server->threads->started; i++) {
        uv_async_send(&server->loops[i].call);
    }
}

void loops_stop(struct server *server)
{
    struct loop_threads *threads = server->threads;
    if (threads == NULL) {
        return;
    }
    pthread_mutex_lock(&threads->mutex);
    threads->stopping = true;
    call_all(server);
    pthread_mutex_unlock(&threads->mutex);
    for (; threads->started > 0; threads->started--) {
        pthread_join(server->loops[threads->started].thread, NULL);
        open_arrivals(&server->loops[threads->started]);
    }
}

void loops_pause(struct server *server)
{
    struct loop_threads *threads = server->threads;
    pthread_mutex_lock(&threads->mutex);
    threads->pausing = true;
    call_all(server);
    while (threads->parked < threads->started) {
        pthread_cond_wait(&threads->changed, &threads->mutex);
    }
    pthread_mutex_unlock(&threads->mutex);
    for (unsigned i = 0; i < server->loop_count; i++) {
        if (i > 0 && i <= threads->started) {
            open_arrivals(&server->loops[i]);
        }
        request_table_flush(&server->loops[i]);
    }
}

void loops_resume(struct server *server)
{
    struct loop_threads *threads = server->threads;
    for (unsigned i = 0; i < server->loop_count; i++) {
        connections_flush(&server->loops[i].connections);
    }
    pthread_mutex_lock(&threads->mutex);
    threads->pausing = false;
    pthread_cond_broadcast(&threads->changed);
    pthread_mutex_unlock(&threads->mutex);
}

/* Equals take turns, so that at a limit no one loop's users make all the room. */
static struct loop *least_loaded(struct server *server)
{
    struct loop_threads *threads = server->threads;
    unsigned count = threads->started + 1;
    unsigned after = threads->last_chosen;
    size_t least = SIZE_MAX;
    for (unsigned step = 1; step <= count; step++) {
        const struct loop *loop = &server->loops[(after + step) % count];
        size_t load = loop->connections.count + loop->arrival_count;
        if (load < least) {
            least = load;
            threads->last_chosen = (after + step) % count;
        }
    }
    return &server->loops[threads->last_chosen];
}

void loops_hand_over(void *server, int socket, bool proxied)
{
    struct loop *first = ((struct server *)server)->loops;
    struct loop *loop = least_loaded(server);
    struct arrival *arrival = loop == first ? NULL : malloc(sizeof *arrival);
    if (arrival == NULL) {
        admission_take(&first->connections, socket, proxied);
        return;
    }
    *arrival = (struct arrival){.socket = socket, .proxied = proxied};
    loop->arrival_count++;
    pthread_mutex_lock(&loop->server->threads->mutex);
    list_append(&loop->arrivals, &arrival->link);
    pthread_mutex_unlock(&loop->server->threads->mutex);
    uv_async_send(&loop->call);
}
