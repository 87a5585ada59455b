#include "client.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "completion.h"
#include "connection.h"
#include "formats/keyref.h"
#include "poller.h"

static struct link clients = {&clients, &clients};
static pthread_mutex_t clients_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static int fork_handlers_error;

const char *batchrsa_version(void)
{
    return BATCHRSA_VERSION;
}

static void close_descriptors(batchrsa_client *client)
{
    close_descriptor(&client->socket);
    close_descriptor(&client->reserved_socket);
    poller_close(client);
}

static void lock_clients(void)
{
    pthread_mutex_lock(&clients_mutex);
}

static void unlock_clients(void)
{
    pthread_mutex_unlock(&clients_mutex);
}

/*
 * The descriptors go at once: later, the child may have closed them and reused their numbers. The
 * rest waits for the client's next use, since another thread may have been changing it.
 */
static void after_fork_in_child(void)
{
    for (struct link *link = clients.next; link != &clients; link = link->next) {
        batchrsa_client *client = CONTAINER_OF(link, batchrsa_client, link);
        close_descriptors(client);
        client->forked = true;
    }
    unlock_clients();
}

static void install_fork_handlers(void)
{
    fork_handlers_error = pthread_atfork(lock_clients, unlock_clients, after_fork_in_child);
}

void client_handle_fork(batchrsa_client *client)
{
    if (client->forked) {
        client->forked = false;
        connection_clear_buffers(client);
        pending_clear(&client->pending);
    }
}

void client_disconnect(batchrsa_client *client)
{
    close_descriptors(client);
    connection_clear_buffers(client);
}

enum batchrsa_error batchrsa_open(const char *socket_path, batchrsa_client **opened)
{
    if (opened == NULL) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    *opened = NULL;
    const char *path = keyref_socket(NULL, socket_path);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path[0] == '\0' || strlen(path) >= sizeof address.sun_path) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    memcpy(address.sun_path, path, strlen(path));

    pthread_once(&fork_handlers_once, install_fork_handlers);
    if (fork_handlers_error != 0) {
        errno = fork_handlers_error;
        return BATCHRSA_ERROR_SYSTEM;
    }
    /* The buffers follow the struct. Their pages cost nothing until they are used. */
    batchrsa_client *client = malloc(sizeof *client + RECEIVE_BUFFER_SIZE + SEND_BUFFER_SIZE);
    if (client == NULL) {
        return BATCHRSA_ERROR_SYSTEM;
    }
    *client = (batchrsa_client){
        .address = address,
        .timeout_ms = BATCHRSA_DEFAULT_TIMEOUT_MS,
        .hold_back = true,
        .socket = -1,
        .reserved_socket = -1,
        .connect_error = BATCHRSA_ERROR_TIMED_OUT,
        .receive_buffer = (uint8_t *)(client + 1),
        .send_buffer = (uint8_t *)(client + 1) + RECEIVE_BUFFER_SIZE,
        .epoll = -1,
        .timer = -1,
    };
    pending_init(&client->pending);
    lock_clients();
    list_append(&clients, &client->link);
    unlock_clients();
    *opened = client;
    return BATCHRSA_OK;
}

void batchrsa_close(batchrsa_client *client)
{
    if (client == NULL) {
        return;
    }
    lock_clients();
    link_remove(&client->link);
    close_descriptors(client);
    unlock_clients();
    connection_clear_buffers(client);
    pending_clear(&client->pending);
    free(client);
}

const char *batchrsa_socket_path(const batchrsa_client *client)
{
    return client->address.sun_path;
}

enum batchrsa_error batchrsa_set_option(batchrsa_client *client, enum batchrsa_option option,
                                        uint32_t value)
{
    if (client != NULL && option == BATCHRSA_OPTION_TIMEOUT_MS && value > 0) {
        client->timeout_ms = value;
        return BATCHRSA_OK;
    }
    if (client != NULL && option == BATCHRSA_OPTION_FAIL_FAST && value <= 1) {
        client->fail_fast = value == 1;
        return BATCHRSA_OK;
    }
    if (client != NULL && option == BATCHRSA_OPTION_HOLD_BACK && value <= 1) {
        client->hold_back = value == 1;
        return BATCHRSA_OK;
    }
    if (client != NULL && option == BATCHRSA_OPTION_BATCH_DELAY) {
        client->batch_delay.mode = value == BATCHRSA_DAEMON_BATCH_DELAY
                                       ? BATCHRSA_BATCH_DELAY_UNSET
                                       : BATCHRSA_BATCH_DELAY_EXACT;
        client->batch_delay.microseconds = value;
        return BATCHRSA_OK;
    }
    return client_set_error(client, BATCHRSA_ERROR_ARGUMENT,
                            summarize_operation("set option", nullptr),
                            "option %d does not take the value %" PRIu32, (int)option, value);
}
