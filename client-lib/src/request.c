#include "request.h"

#include <string.h>
#include <sys/param.h>

#include "client.h"
#include "completion.h"
#include "connection.h"
#include "proto/cooperative.h"
#include "retry.h"

/* The protocol's numbers for hashes and salts are the API's, so they pass through unchanged. */
static_assert((int)BATCHRSA_SHA1 == (int)BATCHRSA__HASH__HASH_SHA1, "hashes differ");
static_assert((int)BATCHRSA_MD5_SHA1 == (int)BATCHRSA__HASH__HASH_MD5_SHA1, "hashes differ");
static_assert((int)BATCHRSA_SHA3_512 == (int)BATCHRSA__HASH__HASH_SHA3_512, "hashes differ");
static_assert(BATCHRSA_SALT_DIGEST == PROTOCOL_SALT_AS_DIGEST, "salts differ");
static_assert(BATCHRSA_SALT_MAX == PROTOCOL_SALT_LONGEST, "salts differ");
static_assert(BATCHRSA_MAX_MESSAGE == PROTOCOL_MAX_MESSAGE, "limits differ");

enum {
    /* All that ordinary operations read. Every later field means "none" when it is 0. */
    SMALLEST_REQUEST = offsetof(struct batchrsa_request, sibling_power),
    LARGEST_REQUEST = 4096, /* more is a struct_size that was never set */
};

struct message {
    Batchrsa__Request request;
    union {
        Batchrsa__Sign sign;
        Batchrsa__Decrypt decrypt;
        Batchrsa__Premaster premaster;
    };
};

static ProtobufCBinaryData bytes(const uint8_t *data, size_t size)
{
    return (ProtobufCBinaryData){.len = size, .data = (uint8_t *)data};
}

static void build_sign(struct message *message, const struct batchrsa_request *request)
{
    Batchrsa__Sign *sign = &message->sign;
    batchrsa__sign__init(sign);
    sign->key_id = bytes(request->key.bytes, sizeof request->key.bytes);
    if (request->operation == BATCHRSA_SIGN_ED25519) {
        sign->message = bytes(request->input, request->input_size);
    } else {
        sign->digest = bytes(request->input, request->input_size);
    }
    if (request->operation == BATCHRSA_SIGN_PKCS1) {
        sign->padding = BATCHRSA__PADDING__PADDING_PKCS1;
        sign->hash = (Batchrsa__Hash)request->hash;
    }
    if (request->operation == BATCHRSA_SIGN_PSS) {
        sign->padding = BATCHRSA__PADDING__PADDING_PSS;
        sign->hash = (Batchrsa__Hash)request->hash;
        sign->mgf1_hash = (Batchrsa__Hash)request->mgf1_hash;
        sign->salt_length = request->salt_length;
    }
    message->request.operation_case = BATCHRSA__REQUEST__OPERATION_SIGN;
    message->request.sign = sign;
}

static void build_decrypt(struct message *message, const struct batchrsa_request *request)
{
    Batchrsa__Decrypt *decrypt = &message->decrypt;
    batchrsa__decrypt__init(decrypt);
    decrypt->key_id = bytes(request->key.bytes, sizeof request->key.bytes);
    decrypt->ciphertext = bytes(request->input, request->input_size);
    decrypt->padding = BATCHRSA__PADDING__PADDING_PKCS1;
    if (request->operation == BATCHRSA_DECRYPT_OAEP) {
        decrypt->padding = BATCHRSA__PADDING__PADDING_OAEP;
        decrypt->hash = (Batchrsa__Hash)request->hash;
        decrypt->mgf1_hash = (Batchrsa__Hash)request->mgf1_hash;
        decrypt->label = bytes(request->label, request->label_size);
    }
    message->request.operation_case = BATCHRSA__REQUEST__OPERATION_DECRYPT;
    message->request.decrypt = decrypt;
}

static void build_premaster(struct message *message, const struct batchrsa_request *request)
{
    Batchrsa__Premaster *premaster = &message->premaster;
    batchrsa__premaster__init(premaster);
    premaster->key_id = bytes(request->key.bytes, sizeof request->key.bytes);
    premaster->ciphertext = bytes(request->input, request->input_size);
    premaster->client_version = request->client_version;
    premaster->negotiated_version = request->alternate_version;
    if (request->sibling_power != NULL) {
        premaster->sibling_exponent = request->sibling_exponent;
        premaster->sibling_power = bytes(request->sibling_power, request->input_size);
    }
    if (request->aided_powers != NULL) {
        premaster->aided_powers = bytes(request->aided_powers, AIDED_POWERS * request->input_size);
    }
    message->request.operation_case = BATCHRSA__REQUEST__OPERATION_PREMASTER;
    message->request.premaster = premaster;
}

static bool build_message(struct message *message, const struct batchrsa_request *request)
{
    batchrsa__request__init(&message->request);
    switch (request->operation) {
    case BATCHRSA_SIGN_PKCS1:
    case BATCHRSA_SIGN_PSS:
    case BATCHRSA_SIGN_ECDSA:
    case BATCHRSA_SIGN_ED25519:
        build_sign(message, request);
        return true;
    case BATCHRSA_DECRYPT_OAEP:
    case BATCHRSA_DECRYPT_PKCS1:
        build_decrypt(message, request);
        return true;
    case BATCHRSA_DECRYPT_PREMASTER:
        build_premaster(message, request);
        return true;
    }
    return false;
}

/* Returns false if requested.mode is unknown. */
[[nodiscard]] static bool set_batch_delay(Batchrsa__Request *message, const batchrsa_client *client,
                                          struct batchrsa_batch_delay requested)
{
    struct batchrsa_batch_delay delay =
        requested.mode == BATCHRSA_BATCH_DELAY_UNSET ? client->batch_delay : requested;
    switch (delay.mode) {
    case BATCHRSA_BATCH_DELAY_UNSET:
        return true;
    case BATCHRSA_BATCH_DELAY_EXACT:
        message->batch_delay_case = BATCHRSA__REQUEST__BATCH_DELAY_BATCH_DELAY_US;
        message->batch_delay_us = delay.microseconds;
        return true;
    case BATCHRSA_BATCH_DELAY_AT_LEAST:
        message->batch_delay_case = BATCHRSA__REQUEST__BATCH_DELAY_MIN_BATCH_DELAY_US;
        message->min_batch_delay_us = delay.microseconds;
        return true;
    }
    return false;
}

/*
 * Copies the caller's struct, which may be of any release. Fields that it lacks become 0. One that
 * we lack must be 0, or we would do something else than was asked.
 */
static bool copy_request(struct batchrsa_request *request, const struct batchrsa_request *given)
{
    if (given == NULL || given->struct_size < SMALLEST_REQUEST ||
        given->struct_size > LARGEST_REQUEST) {
        return false;
    }
    for (size_t i = sizeof *request; i < given->struct_size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return false;
        }
    }
    *request = (struct batchrsa_request){0};
    memcpy(request, given, MIN(given->struct_size, sizeof *request));
    return request->reserved == 0;
}

[[nodiscard]] static enum batchrsa_error check_buffers(batchrsa_client *client,
                                                       const struct batchrsa_request *request)
{
    if (request->input == nullptr && request->input_size > 0) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summarize_request(request),
                                "input is NULL, but input_size is %zu", request->input_size);
    }
    if (request->operation == BATCHRSA_DECRYPT_OAEP && request->label_size > 0 &&
        (request->label == nullptr || request->label_size > FRAME_MAX_BODY)) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summarize_request(request),
                                "label is NULL, or label_size %zu exceeds %d", request->label_size,
                                FRAME_MAX_BODY);
    }
    size_t max_size =
        request->operation == BATCHRSA_SIGN_ED25519 ? BATCHRSA_MAX_MESSAGE : BATCHRSA_MAX_OUTPUT;
    if (request->input_size > max_size) {
        return client_set_error(client, BATCHRSA_ERROR_INPUT_LENGTH, summarize_request(request),
                                "input has %zu bytes, expected at most %zu", request->input_size,
                                max_size);
    }
    return BATCHRSA_OK;
}

enum batchrsa_error request_queue(batchrsa_client *client, Batchrsa__Request *message,
                                  struct request_summary summary, uint32_t timeout_ms,
                                  batchrsa_callback callback, void *context,
                                  struct pending_request **queued)
{
    client_handle_fork(client);
    message->version = PROTOCOL_VERSION;
    size_t size = batchrsa__request__get_packed_size(message);
    if (size > FRAME_MAX_BODY - STAMP_MAX_SIZE) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "the encoded request has %zu bytes, expected at most %d", size,
                                FRAME_MAX_BODY - STAMP_MAX_SIZE);
    }
    timeout_ms = timeout_ms != 0 ? timeout_ms : client->timeout_ms;
    uint64_t timeout = MILLISECOND * timeout_ms;
    if (client->pending.count == 0) {
        window_reset(&client->window);
    }
    struct pending_request *request = pending_add(&client->pending, size, clock_now() + timeout);
    if (request == nullptr) {
        return client_set_error(client, BATCHRSA_ERROR_SYSTEM, summary, "%u requests are pending",
                                client->pending.count);
    }
    batchrsa__request__pack(message, request->message);
    request->late_at = request->deadline - retry_get_late_margin(timeout);
    request->timeout_ms = timeout_ms;
    request->summary = summary;
    request->callback = callback;
    request->context = context;
    client->needs_flush = true;
    *queued = request;
    return BATCHRSA_OK;
}

enum batchrsa_error batchrsa_submit(batchrsa_client *client, const struct batchrsa_request *request,
                                    batchrsa_callback callback, void *context,
                                    batchrsa_ticket *ticket)
{
    struct batchrsa_request copy;
    if (!copy_request(&copy, request)) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT,
                                summarize_operation("request", nullptr),
                                "it is not from BATCHRSA_REQUEST_INIT, or sets a field that "
                                "libbatchrsa " BATCHRSA_VERSION " does not have");
    }
    enum batchrsa_error error = check_buffers(client, &copy);
    if (error != BATCHRSA_OK) {
        return error;
    }
    struct request_summary summary = summarize_request(&copy);
    if (client == nullptr || callback == nullptr) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary, "callback is NULL");
    }
    struct message message;
    if (!build_message(&message, &copy)) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary, "operation %d is unknown",
                                (int)copy.operation);
    }
    if (!set_batch_delay(&message.request, client, copy.batch_delay)) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "batch_delay.mode %d is unknown", (int)copy.batch_delay.mode);
    }
    struct pending_request *queued = nullptr;
    error = request_queue(client, &message.request, summary, copy.timeout_ms, callback, context,
                          &queued);
    if (queued != nullptr && ticket != nullptr) {
        *ticket = queued->ticket;
    }
    return error;
}

void batchrsa_cancel(batchrsa_client *client, batchrsa_ticket ticket)
{
    client_handle_fork(client);
    struct pending_request *request = pending_find(&client->pending, ticket);
    if (request == NULL) {
        return;
    }
    if (request->state == PENDING_SENT) {
        connection_queue_cancel(client, ticket);
        client->needs_flush = true;
    }
    pending_remove(&client->pending, request);
}

size_t batchrsa_pending(const batchrsa_client *client)
{
    return client->forked ? 0 : client->pending.count;
}
