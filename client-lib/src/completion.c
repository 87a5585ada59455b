#include "completion.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "error_cause.h"
#include "retry.h"

enum batchrsa_error client_set_error(batchrsa_client *client, enum batchrsa_error error,
                                     struct request_summary request, const char *format, ...)
{
    if (client == nullptr) {
        return error;
    }
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(client->error.cause, sizeof client->error.cause, format, arguments);
    va_end(arguments);
    client->error.code = error;
    error_format_message(client->error.message, error, request, client->address.sun_path,
                         client->error.cause);
    errno = saved_errno;
    return error;
}

const char *batchrsa_error_detail(const batchrsa_client *client)
{
    return client != nullptr ? client->error.message : "";
}

const char *error_get_cause(const batchrsa_client *client)
{
    const struct client_error *error = &client->error;
    /* A key server's message differs: it says that the key is missing on that host. */
    bool is_redundant = error->code == BATCHRSA_ERROR_KEY_NOT_LOADED
                            ? strstr(error->cause, " is not loaded") != nullptr
                            : strcmp(error->cause, batchrsa_strerror(error->code)) == 0;
    return is_redundant ? "" : error->cause;
}

void request_complete(batchrsa_client *client, struct pending_request *request,
                      enum batchrsa_error error, const char *cause, const uint8_t *output,
                      size_t size)
{
    if (error == BATCHRSA_OK) {
        client_clear_error(client);
    } else {
        client_set_error(client, error, request->summary, "%s", cause);
    }
    batchrsa_callback callback = request->callback;
    void *context = request->context;
    pending_remove(&client->pending, request);
    callback(context, error, output, size);
}

static void format_connect_failure(char *cause, size_t capacity, int connect_errno)
{
    char buffer[64];
    const char *description = strerror_r(connect_errno, buffer, sizeof buffer);
    if (connect_errno == ENOENT) {
        snprintf(cause, capacity,
                 "no such file: the daemon is stopped, or a chroot hides its socket");
    } else if (connect_errno == EAGAIN) {
        snprintf(cause, capacity, "its listen backlog is full");
    } else {
        snprintf(cause, capacity, "connect() by uid %u, gid %u: %s", geteuid(), getegid(),
                 description);
    }
}

/* Returns the error of a request that has no response, and writes its cause. */
static enum batchrsa_error diagnose_request(const batchrsa_client *client,
                                            const struct pending_request *request,
                                            char cause[static ERROR_CAUSE_SIZE])
{
    enum batchrsa_error error = request->error;
    if (error == BATCHRSA_OK) {
        bool delayed =
            request->delayed || (client->window.overloaded && request->state != PENDING_SENT);
        error = retry_diagnose_timeout(client->connect_error, client->disconnect_count, delayed);
    }
    cause[0] = '\0';
    if (client->connect_errno != 0 && error == client->connect_error) {
        format_connect_failure(cause, ERROR_CAUSE_SIZE, client->connect_errno);
    } else if (error == BATCHRSA_ERROR_OVERLOADED || request->error != BATCHRSA_OK) {
        snprintf(cause, ERROR_CAUSE_SIZE, "%s", client->rejection_message);
    }
    if (request->error == BATCHRSA_OK) {
        size_t length = strlen(cause);
        snprintf(cause + length, ERROR_CAUSE_SIZE - length, "%stimeout %" PRIu32 " ms",
                 length > 0 ? "; " : "", request->timeout_ms);
    }
    return error;
}

void request_expire(batchrsa_client *client, struct pending_request *request)
{
    char cause[ERROR_CAUSE_SIZE];
    enum batchrsa_error error = diagnose_request(client, request, cause);
    request_complete(client, request, error, cause, nullptr, 0);
}

void request_result_store(struct request_result *result, const batchrsa_client *client,
                          enum batchrsa_error error, const uint8_t *output, size_t size)
{
    result->error = error;
    if (error != BATCHRSA_OK) {
        memcpy(result->cause, client->error.cause, sizeof result->cause);
    } else if (size > result->output_capacity) {
        result->error = BATCHRSA_ERROR_BUFFER_TOO_SMALL;
        snprintf(result->cause, sizeof result->cause, "the result has %zu bytes, the buffer %zu",
                 size, result->output_capacity);
    } else if (size > 0) {
        memcpy(result->output, output, size);
        result->output_size = size;
    }
}

void request_result_store_errno(struct request_result *result, const char *function)
{
    result->error = BATCHRSA_ERROR_SYSTEM;
    snprintf(result->cause, sizeof result->cause, "%s: %m", function);
}
