#include "endpoint.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct endpoint *endpoints;
static unsigned generation;

void endpoints_lock(void)
{
    pthread_mutex_lock(&lock);
}

void endpoints_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

unsigned endpoints_generation(void)
{
    return generation;
}

static void clear_waiters(struct endpoint *endpoint)
{
    link_init(&endpoint->async_operations);
    endpoint->poller = NULL;
    for (size_t i = 0; i < 2; i++) {
        link_init(&endpoint->connections[i].waiting);
        endpoint->connections[i].has_reader = false;
    }
}

/* The clients drop the parent's connections and requests by themselves. */
static void reset_in_child(void)
{
    generation++;
    for (struct endpoint *endpoint = endpoints; endpoint != NULL; endpoint = endpoint->next) {
        clear_waiters(endpoint);
    }
    endpoints_unlock();
}

static void install_fork_handlers(void)
{
    pthread_atfork(endpoints_lock, endpoints_unlock, reset_in_child);
}

/* The caller holds the lock. */
static struct endpoint *known_endpoint(const char *socket)
{
    struct endpoint *endpoint = endpoints;
    while (endpoint != NULL && strcmp(batchrsa_socket_path(endpoint->shared), socket) != 0) {
        endpoint = endpoint->next;
    }
    return endpoint;
}

static void endpoint_free(struct endpoint *endpoint)
{
    batchrsa_close(endpoint->shared);
    batchrsa_close(endpoint->connections[0].client);
    batchrsa_close(endpoint->connections[1].client);
    free(endpoint);
}

static enum batchrsa_error add_endpoint(const char *socket, struct endpoint **added)
{
    struct endpoint *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        return BATCHRSA_ERROR_SYSTEM;
    }
    enum batchrsa_error error = batchrsa_open(socket, &fresh->shared);
    for (uint32_t hold_back = 0; hold_back < 2 && error == BATCHRSA_OK; hold_back++) {
        error = batchrsa_open(socket, &fresh->connections[hold_back].client);
        batchrsa_set_option(fresh->connections[hold_back].client, BATCHRSA_OPTION_HOLD_BACK,
                            hold_back);
    }
    if (error != BATCHRSA_OK) {
        endpoint_free(fresh);
        return error;
    }
    clear_waiters(fresh);

    endpoints_lock();
    struct endpoint *rival = known_endpoint(socket);
    if (rival == NULL) {
        fresh->next = endpoints;
        endpoints = fresh;
    }
    endpoints_unlock();

    *added = rival != NULL ? rival : fresh;
    if (rival != NULL) {
        endpoint_free(fresh);
    }
    return BATCHRSA_OK;
}

enum batchrsa_error endpoint_find(const char *socket, struct endpoint **found)
{
    pthread_once(&fork_handlers_once, install_fork_handlers);
    endpoints_lock();
    *found = known_endpoint(socket);
    endpoints_unlock();
    return *found != NULL ? BATCHRSA_OK : add_endpoint(socket, found);
}

/* The request of a blocked thread. */
struct thread_request {
    struct link link;
    sem_t wake;
    bool reads;
    bool is_complete;
    const batchrsa_client *client;
    struct request_result *result;
};

static void complete_request(void *context, enum batchrsa_error error, const uint8_t *output,
                             size_t size)
{
    struct thread_request *waiter = context;
    request_result_store(waiter->result, waiter->client, error, output, size);
    waiter->is_complete = true;
    link_remove(&waiter->link);
    sem_post(&waiter->wake);
}

/* The newest request completes last, so its thread reads for longest. */
static void select_reader(struct shared_connection *connection)
{
    connection->has_reader = !link_alone(&connection->waiting);
    if (connection->has_reader) {
        struct thread_request *newest =
            CONTAINER_OF(connection->waiting.previous, struct thread_request, link);
        newest->reads = true;
        sem_post(&newest->wake);
    }
}

/* Unlocks while it sleeps. */
static void wait_for_completion(struct shared_connection *connection, struct thread_request *waiter,
                                int descriptor)
{
    list_append(&connection->waiting, &waiter->link);
    waiter->reads = !connection->has_reader;
    connection->has_reader = true;
    while (!waiter->is_complete) {
        bool reads = waiter->reads;
        endpoints_unlock();
        if (reads) {
            poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, -1);
        } else {
            sem_wait(&waiter->wake);
        }
        endpoints_lock();
        if (reads) {
            batchrsa_poll(connection->client);
        }
    }
    if (waiter->reads) {
        select_reader(connection);
    }
}

void endpoint_call(struct endpoint *endpoint, const struct batchrsa_request *request,
                   bool hold_back, struct request_result *result)
{
    struct shared_connection *connection = &endpoint->connections[hold_back];
    struct thread_request waiter = {.client = connection->client, .result = result};
    /* Other threads will write to this stack. */
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sem_init(&waiter.wake, 0, 0);

    endpoints_lock();
    batchrsa_set_option(connection->client, BATCHRSA_OPTION_FAIL_FAST, !endpoint->has_responded);
    int descriptor = batchrsa_fd(connection->client);
    enum batchrsa_error error = descriptor < 0 ? BATCHRSA_ERROR_SYSTEM
                                               : batchrsa_submit(connection->client, request,
                                                                 complete_request, &waiter, NULL);
    if (error == BATCHRSA_OK) {
        batchrsa_flush(connection->client);
        wait_for_completion(connection, &waiter, descriptor);
        endpoint->has_responded |= result->error == BATCHRSA_OK;
    } else if (descriptor < 0) {
        request_result_store_errno(result, "batchrsa_fd");
    } else {
        request_result_store(result, connection->client, error, nullptr, 0);
    }
    endpoints_unlock();

    sem_destroy(&waiter.wake);
    pthread_setcancelstate(cancel_state, NULL);
}

void endpoint_disconnect(struct endpoint *endpoint)
{
    endpoints_lock();
    for (size_t i = 0; i < 2; i++) {
        if (!endpoint->connections[i].has_reader) {
            client_disconnect(endpoint->connections[i].client);
        }
    }
    endpoints_unlock();
}
