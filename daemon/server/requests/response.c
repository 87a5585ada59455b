#include "server/requests/response.h"

#include <stdarg.h>
#include <stdio.h>

#include "server/state.h"

const char *response_get_error_name(Batchrsa__Error code)
{
    static const char *const NAMES[ERROR_KINDS] = {
        [ERROR_CODE(NONE)] = "none",
        [ERROR_CODE(UNSUPPORTED_VERSION)] = "unsupported_version",
        [ERROR_CODE(UNSUPPORTED)] = "unsupported",
        [ERROR_CODE(INVALID_ARGUMENT)] = "invalid_argument",
        [ERROR_CODE(UNKNOWN_KEY)] = "unknown_key",
        [ERROR_CODE(WRONG_LENGTH)] = "wrong_length",
        [ERROR_CODE(OUT_OF_RANGE)] = "out_of_range",
        [ERROR_CODE(DECRYPT_FAILED)] = "decrypt_failed",
        [ERROR_CODE(SMALL_EXPONENT)] = "small_exponent",
        [ERROR_CODE(NOT_PERMITTED)] = "not_permitted",
        [ERROR_CODE(OVERLOADED)] = "overloaded",
        [ERROR_CODE(TIMED_OUT)] = "timed_out",
        [ERROR_CODE(CANCELLED)] = "cancelled",
        [ERROR_CODE(SHUTTING_DOWN)] = "shutting_down",
        [ERROR_CODE(INTERNAL)] = "internal",
        [ERROR_CODE(RELOAD_FAILED)] = "reload_failed",
    };
    return NAMES[code];
}

static void queue_response(struct connection *connection, uint64_t id, Batchrsa__Response *response,
                           bool is_secret)
{
    response->version = PROTOCOL_VERSION;
    response->id = id;
    connection_send(connection, &response->base, is_secret);
}

void response_send(struct connection *connection, uint64_t id, Batchrsa__Response *response)
{
    queue_response(connection, id, response, false);
}

void response_send_output(struct connection *connection, uint64_t id, ProtobufCBinaryData output,
                          bool is_secret)
{
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_OUTPUT;
    response.output = output;
    queue_response(connection, id, &response, is_secret);
}

void response_send_error(struct connection *connection, uint64_t id,
                         const struct request_error *error)
{
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.error = error->code;
    response.message = (char *)error->message;
    loop_of(connection)->errors[error->code]++;
    response_send(connection, id, &response);
}

void response_send_failure(struct connection *connection, uint64_t id, Batchrsa__Error code,
                           const char *format, ...)
{
    struct request_error error;
    va_list arguments;
    va_start(arguments, format);
    error.code = code;
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    response_send_error(connection, id, &error);
}
