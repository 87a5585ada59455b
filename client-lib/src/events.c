/* The calls that an event loop makes. */
#include "client.h"
#include "completion.h"
#include "connection.h"
#include "poller.h"

static void update_poller(batchrsa_client *client, uint64_t now)
{
    if (client->epoll >= 0) {
        connection_reserve_socket(client);
        poller_update(client, connection_wants_write(client), connection_get_next_deadline(client),
                      now);
    }
}

int batchrsa_fd(batchrsa_client *client)
{
    client_handle_fork(client);
    if (client->epoll < 0 && poller_open(client)) {
        update_poller(client, clock_now());
    }
    return client->epoll;
}

void batchrsa_flush(batchrsa_client *client)
{
    client_handle_fork(client);
    if (client->needs_flush) {
        client->needs_flush = false;
        uint64_t now = clock_now();
        connection_send(client, now);
        update_poller(client, now);
    }
}

static size_t expire_requests(batchrsa_client *client, uint64_t now)
{
    size_t callbacks = 0;
    struct pending_request *request = NULL;
    while (!client->forked && (request = pending_earliest(&client->pending)) != NULL &&
           request->deadline <= now) {
        request_expire(client, request);
        callbacks++;
    }
    return callbacks;
}

size_t batchrsa_poll(batchrsa_client *client)
{
    client_handle_fork(client);
    if (client->polling) {
        return 0;
    }
    client->polling = true;
    /* Responses first: one that has arrived is delivered, however late the caller polls. */
    size_t callbacks = connection_receive(client);
    if (!client->unread) {
        callbacks += expire_requests(client, clock_now());
    }
    client->polling = false;
    client->needs_flush = true;
    batchrsa_flush(client);
    return callbacks;
}
