#include "server/requests/dispatch.h"

#include "proto/arena.h"
#include "server/reload/reload.h"
#include "server/requests/key_access.h"
#include "server/requests/key_request.h"
#include "server/requests/request_table.h"
#include "server/requests/response.h"
#include "server/state.h"
#include "server/status/key_pages.h"
#include "server/status/status.h"

typedef void handler(struct connection *connection, const Batchrsa__Request *request);

/* All that a client may ask and have answered. */
static handler *const handlers[] = {
    [BATCHRSA__REQUEST__OPERATION_SIGN] = key_request_handle,
    [BATCHRSA__REQUEST__OPERATION_DECRYPT] = key_request_handle,
    [BATCHRSA__REQUEST__OPERATION_PREMASTER] = key_request_handle,
    [BATCHRSA__REQUEST__OPERATION_LIST_KEYS] = key_pages_answer,
    [BATCHRSA__REQUEST__OPERATION_GET_STATUS] = status_answer,
    [BATCHRSA__REQUEST__OPERATION_RELOAD] = reloader_ask,
};

/*
 * An unknown field inside an operation may change what is asked for, so it cannot be ignored as
 * those beside the operation are. The operations are a union of messages: any member reads it.
 */
static bool is_understood(const Batchrsa__Request *request)
{
    size_t operation = request->operation_case;
    return operation < sizeof handlers / sizeof handlers[0] && handlers[operation] != NULL &&
           ((const ProtobufCMessage *)request->sign)->n_unknown_fields == 0;
}

/* The exporter faces the network, so being able to open the socket must not let it use a key. */
static bool exceeds_monitoring(const struct connection *connection,
                               const Batchrsa__Request *request)
{
    return peer_is_user(&connection->peer, server_of(connection)->config->monitor_user) &&
           request->operation_case != BATCHRSA__REQUEST__OPERATION_GET_STATUS;
}

static bool uses_a_key(const Batchrsa__Request *request)
{
    return is_understood(request) && handlers[request->operation_case] == key_request_handle;
}

static void route(struct connection *connection, const Batchrsa__Request *request)
{
    /* A cancel or a status must find the requests that were sent before it. */
    if (!uses_a_key(request)) {
        request_table_flush(loop_of(connection));
    }
    if (request->version != PROTOCOL_VERSION) {
        response_send_failure(connection, request->id, ERROR_CODE(UNSUPPORTED_VERSION),
                              "protocol version is %u, expected %d", request->version,
                              PROTOCOL_VERSION);
    } else if (request->operation_case == BATCHRSA__REQUEST__OPERATION_CANCEL) {
        request_table_cancel(connection, request->id); /* never answered, not even with an error */
    } else if (!is_understood(request)) {
        response_send_failure(connection, request->id, ERROR_CODE(UNSUPPORTED),
                              "batchrsad %s does not support the operation or one of its fields",
                              BATCHRSA_VERSION);
    } else if (server_of(connection)->draining) {
        response_send_failure(connection, request->id, ERROR_CODE(SHUTTING_DOWN),
                              "the daemon is stopping");
    } else if (exceeds_monitoring(connection, request)) {
        key_access_log_denial(connection, "more than the status as monitor-user", NULL);
        response_send_failure(connection, request->id, ERROR_CODE(NOT_PERMITTED),
                              "the monitor-user may only ask for the status");
    } else {
        handlers[request->operation_case](connection, request);
    }
}

bool dispatch(struct connection *connection, const uint8_t *body, size_t size)
{
    struct arena arena;
    arena_init(&arena);
    const Batchrsa__Request *request = batchrsa__request__unpack(&arena.allocator, size, body);
    bool well_formed = request != NULL && request->id != 0;
    if (well_formed) {
        route(connection, request);
    }
    arena_reset(&arena);
    return well_formed;
}
