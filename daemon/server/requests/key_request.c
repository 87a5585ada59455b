#include "server/requests/key_request.h"

#include <inttypes.h>
#include <sys/param.h>

#include "server/requests/key_access.h"
#include "server/requests/request_table.h"
#include "server/requests/response.h"
#include "server/state.h"

/* A longer time would overflow in nanoseconds. It is over 35 years. */
static const uint64_t MAX_DURATION_US = UINT64_C(1) << 50;

/* The fields that the three kinds of message have in common. */
struct operation_fields {
    ProtobufCBinaryData key_id;
    unsigned permission; /* a MAY_ bit */
    const char *name;    /* as the config spells it */
    size_t label_size;   /* of OAEP's label or Ed25519's message */
};

static struct operation_fields get_operation_fields(const Batchrsa__Request *message)
{
    switch (message->operation_case) {
    case BATCHRSA__REQUEST__OPERATION_SIGN:
        return (struct operation_fields){message->sign->key_id, MAY_SIGN, "sign",
                                         message->sign->message.len};
    case BATCHRSA__REQUEST__OPERATION_DECRYPT:
        return (struct operation_fields){message->decrypt->key_id, MAY_DECRYPT, "decrypt",
                                         message->decrypt->label.len};
    default:
        return (struct operation_fields){message->premaster->key_id, MAY_PREMASTER, "premaster", 0};
    }
}

static uint64_t get_batch_delay(const Batchrsa__Request *message, const struct config *config)
{
    switch (message->batch_delay_case) {
    case BATCHRSA__REQUEST__BATCH_DELAY_BATCH_DELAY_US:
        return MIN(message->batch_delay_us, MAX_DURATION_US) * MICROSECOND;
    case BATCHRSA__REQUEST__BATCH_DELAY_MIN_BATCH_DELAY_US:
        return config->batch_delay == 0
                   ? 0
                   : MAX(MIN(message->min_batch_delay_us, MAX_DURATION_US) * MICROSECOND,
                         config->batch_delay);
    default:
        return config->batch_delay;
    }
}

/* The request succeeds, but the caller will fail once the grace period ends. */
static void record_retiring_key_use(struct connection *connection, const struct keyring_key *entry,
                                    const char *operation_name)
{
    struct loop *loop = loop_of(connection);
    loop->retiring_key_requests++;
    /* A key's first use bypasses the rate limit, so that a busy key does not hide another. */
    bool was_used =
        atomic_exchange(&entry->record->members[entry->member].used_while_retiring, true);
    uint64_t now = clock_now();
    uint64_t retires_at = entry->origin->retires_at;
    log_limited(was_used ? &loop->retiring_key_log : &(struct log_limit){},
                "removed key still in use: %s with %s, by %s; its grace period ends in %" PRIu64
                " s",
                operation_name, entry->origin->path, PEER_LABEL(&connection->peer),
                retires_at > now ? (retires_at - now) / SECOND : 0);
}

[[nodiscard]] static bool start_request(struct connection *connection,
                                        const Batchrsa__Request *message,
                                        const struct operation_fields *operation,
                                        const struct keyring_key *entry,
                                        struct request_error *error)
{
    if ((key_access_get_permissions(connection, entry) & operation->permission) == 0) {
        key_access_log_denial(connection, operation->name, entry->origin->path);
        return request_error_set(error, ERROR_CODE(NOT_PERMITTED),
                                 "the daemon's config does not permit this caller the operation "
                                 "\"%s\" with this key",
                                 operation->name);
    }
    if (entry->record->retiring > 0 && entry->origin->retires_at != 0) {
        record_retiring_key_use(connection, entry, operation->name);
    }

    const struct server *server = server_of(connection);
    struct service *service = entry->record->service;
    struct request prototype = {
        .sched = {.member = entry->member, .batch_delay = get_batch_delay(message, server->config)},
        .id = message->id,
        .permission = operation->permission,
        .label_size = operation->label_size,
        .crypto_size = service->algorithm->request_size(entry->key, message),
        .service = service,
    };
    if (message->timeout_us > 0 && message->timeout_us < MAX_DURATION_US) {
        prototype.timeout = message->timeout_us * MICROSECOND;
    }
    struct request *request = request_table_allocate(connection, &prototype, error);
    if (request == nullptr) {
        return false;
    }
    struct crypto_request *crypto = request_get_crypto(request);
    *crypto = (struct crypto_request){
        .key = entry->key, .prepared = service->prepared, .member = entry->member};
    if (!service->algorithm->check(crypto, message, &server->key_settings, error) ||
        !request_table_add(connection, request, error)) {
        request_table_free_request(loop_of(connection), request);
        return false;
    }
    return true;
}

void key_request_handle(struct connection *connection, const Batchrsa__Request *message)
{
    connection_count_operation(connection);
    struct operation_fields operation = get_operation_fields(message);
    struct request_error error;
    const struct keyring_key *entry =
        key_access_find(connection, operation.key_id, operation.name, &error);
    if (entry != nullptr) {
        if (start_request(connection, message, &operation, entry, &error)) {
            return;
        }
        entry->record->service->history->errors++;
    }
    response_send_error(connection, message->id, &error);
}
