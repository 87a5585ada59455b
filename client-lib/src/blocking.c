/* The blocking form: the non-blocking one, with a loop of its own. */
#include "blocking.h"

#include <poll.h>

#include "completion.h"
#include "connection.h"
#include "request.h"

struct blocking_request {
    batchrsa_client *client;
    struct request_summary summary;
    struct request_result result; /* a copy: other requests may complete in the same poll */
    Batchrsa__Response **response;
};

/* Sleeps on the socket itself, so that a client that only blocks needs one descriptor. */
static void sleep_until_work(const batchrsa_client *client)
{
    uint64_t due = connection_get_next_deadline(client);
    uint64_t now = clock_now();
    if (due <= now) {
        return;
    }
    struct timespec limit = {
        .tv_sec = (time_t)((due - now) / SECOND),
        .tv_nsec = (long)((due - now) % SECOND),
    };
    struct pollfd socket = {
        .fd = client->socket,
        .events = connection_wants_write(client) ? POLLIN | POLLOUT : POLLIN,
    };
    ppoll(&socket, 1, &limit, NULL);
}

[[nodiscard]] static enum batchrsa_error wait_for_result(const struct blocking_request *request,
                                                         batchrsa_ticket ticket)
{
    batchrsa_client *client = request->client;
    batchrsa_flush(client);
    while (pending_find(&client->pending, ticket) != nullptr) {
        sleep_until_work(client);
        batchrsa_poll(client);
    }
    if (request->result.error != BATCHRSA_OK) {
        return client_set_error(client, request->result.error, request->summary, "%s",
                                request->result.cause);
    }
    client_clear_error(client);
    return BATCHRSA_OK;
}

[[nodiscard]] static enum batchrsa_error check_may_block(batchrsa_client *client,
                                                         struct request_summary summary)
{
    if (client == nullptr || client->polling) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "a callback may not make a blocking call");
    }
    return BATCHRSA_OK;
}

static void store_output(void *context, enum batchrsa_error error, const uint8_t *output,
                         size_t size)
{
    struct blocking_request *request = context;
    request_result_store(&request->result, request->client, error, output, size);
}

enum batchrsa_error batchrsa_call(batchrsa_client *client, const struct batchrsa_request *request,
                                  uint8_t *output, size_t *output_size)
{
    struct request_summary summary = summarize_operation("request", nullptr);
    if (output == nullptr || output_size == nullptr) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "output or output_size is NULL");
    }
    /* The error stays if a callback forks, and the child loses the request. */
    struct blocking_request blocking = {
        .client = client,
        .result = {.output = output,
                   .output_capacity = *output_size,
                   .error = BATCHRSA_ERROR_TIMED_OUT},
    };
    batchrsa_ticket ticket = 0;
    enum batchrsa_error error = check_may_block(client, summary);
    if (error == BATCHRSA_OK) {
        error = batchrsa_submit(client, request, store_output, &blocking, &ticket);
    }
    if (error == BATCHRSA_OK) {
        blocking.summary = summarize_request(request);
        error = wait_for_result(&blocking, ticket);
    }
    if (error == BATCHRSA_OK) {
        *output_size = blocking.result.output_size;
    }
    return error;
}

static void store_response(void *context, enum batchrsa_error error, const uint8_t *body,
                           size_t size)
{
    struct blocking_request *request = context;
    request_result_store(&request->result, request->client, error, nullptr, 0);
    if (body != nullptr) {
        *request->response = batchrsa__response__unpack(nullptr, size, body);
        if (*request->response == nullptr) {
            request_result_store_errno(&request->result, "malloc");
        }
    }
}

enum batchrsa_error client_exchange(batchrsa_client *client, Batchrsa__Request *request,
                                    struct request_summary summary, Batchrsa__Response **response)
{
    *response = nullptr;
    struct blocking_request blocking = {
        .client = client,
        .summary = summary,
        .result.error = BATCHRSA_ERROR_TIMED_OUT,
        .response = response,
    };
    struct pending_request *queued = nullptr;
    enum batchrsa_error error = check_may_block(client, summary);
    if (error == BATCHRSA_OK) {
        error = request_queue(client, request, summary, 0, store_response, &blocking, &queued);
    }
    if (queued == nullptr) {
        return error;
    }
    queued->wants_message = true;
    pending_put_first(&client->pending, queued);
    return wait_for_result(&blocking, queued->ticket);
}

enum batchrsa_error client_read_pages(batchrsa_client *client, Batchrsa__Request *request,
                                      struct request_summary summary, ProtobufCBinaryData *token,
                                      page_reader *read_page, void *context)
{
    Batchrsa__Response *page = NULL;
    enum batchrsa_error error = BATCHRSA_OK;
    do {
        Batchrsa__Response *previous = page; /* owns the token */
        error = client_exchange(client, request, summary, &page);
        batchrsa__response__free_unpacked(previous, NULL);
        if (error != BATCHRSA_OK) {
            break;
        }
        error = read_page(context, page, token);
        if (error != BATCHRSA_OK) {
            client_set_error(client, error, summary, "cannot process a page of the result");
        }
    } while (error == BATCHRSA_OK && token->len > 0);
    batchrsa__response__free_unpacked(page, NULL);
    return error;
}
