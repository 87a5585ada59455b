/* Signing, decrypting and hashing, in one part or many. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/x509.h>

#include "pkcs11/mechanisms.h"
#include "proto/hash.h"

enum {
    DER_HEADER_SIZE = 2, /* of a value shorter than 128 bytes */
};

/* ---- The request and its answer ---- */

/* The daemon writes the DigestInfo again, so only its one usual encoding is taken. */
static const struct hash *hash_of_digest_info(const uint8_t *der, size_t size)
{
    ERR_set_mark();
    const unsigned char *end = der;
    X509_SIG *info = d2i_X509_SIG(NULL, &end, (long)size);
    const struct hash *hash = NULL;
    if (info != NULL && end == der + size && i2d_X509_SIG(info, NULL) == (int)size) {
        const X509_ALGOR *algorithm = NULL;
        const ASN1_OCTET_STRING *digest = NULL;
        X509_SIG_get0(info, &algorithm, &digest);
        hash = hash_by_nid(OBJ_obj2nid(algorithm->algorithm));
        if (hash != NULL &&
            (hash == HASH(MD5_SHA1) || algorithm->parameter == NULL ||
             algorithm->parameter->type != V_ASN1_NULL ||
             (size_t)i2d_ASN1_OCTET_STRING(digest, NULL) != DER_HEADER_SIZE + hash->size ||
             memcmp(ASN1_STRING_get0_data(digest), end - hash->size, hash->size) != 0)) {
            hash = NULL;
        }
    }
    X509_SIG_free(info);
    ERR_pop_to_mark();
    return hash;
}

/* CKM_RSA_PKCS would sign any bytes. That is raw RSA, which the daemon does not offer. */
static CK_RV name_hash(struct batchrsa_request *request)
{
    const struct hash *hash = hash_of_digest_info(request->input, request->input_size);
    if (hash == NULL && request->input_size == HASH(MD5_SHA1)->size) {
        hash = HASH(MD5_SHA1);
    }
    if (hash == NULL) {
        return CKR_DATA_INVALID;
    }
    request->hash = (enum batchrsa_hash)hash->id;
    request->input += request->input_size - hash->size;
    request->input_size = hash->size;
    return CKR_OK;
}

/* From DER to r and s side by side, in place. */
static CK_RV flatten_ecdsa(uint8_t *signature, size_t *size, size_t flat_size)
{
    const unsigned char *next = signature;
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &next, (long)*size);
    int half = (int)flat_size / 2;
    bool ok = pair != NULL && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, half) == half &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + half, half) == half;
    ECDSA_SIG_free(pair);
    *size = flat_size;
    return ok ? CKR_OK : CKR_DEVICE_ERROR;
}

/*
 * PKCS #11 cannot return a message, so one goes to stderr, at most once in REPORT_INTERVAL for each
 * error code. Errors that an input causes are not reported: a remote peer may choose the input.
 */
static void report_failure(const struct endpoint *daemon, const struct batchrsa_request *request,
                           const struct request_result *result)
{
    static constexpr uint64_t REPORT_INTERVAL = 10 * SECOND;
    static _Atomic uint64_t next_report_times[64];
    CK_RV status = status_of(result->error);
    if (status == CKR_DATA_LEN_RANGE || status == CKR_ENCRYPTED_DATA_INVALID) {
        return;
    }
    _Atomic uint64_t *next_time = &next_report_times[result->error % 64];
    uint64_t now = clock_now();
    uint64_t due = *next_time;
    if (now >= due && atomic_compare_exchange_strong(next_time, &due, now + REPORT_INTERVAL)) {
        char message[ERROR_MESSAGE_SIZE];
        fprintf(stderr, "batchrsa: %s\n",
                error_format_message(message, result->error, summarize_request(request),
                                     batchrsa_socket_path(daemon->shared), result->cause));
    }
}

/* *size is the capacity of `output`, and becomes the size of the result. */
[[nodiscard]] static CK_RV call_daemon(struct endpoint *daemon,
                                       const struct batchrsa_request *request, uint8_t *output,
                                       size_t *size)
{
    struct request_result result = {.output = output, .output_capacity = *size};
    endpoint_call(daemon, request, true, &result);
    if (result.error == BATCHRSA_OK) {
        *size = result.output_size;
    } else {
        report_failure(daemon, request, &result);
    }
    return status_of(result.error);
}

static CK_RV ask_daemon(const struct session *session, const struct operation *operation,
                        const uint8_t *input, size_t input_size, uint8_t *output, size_t *size)
{
    struct batchrsa_request request = operation->request;
    request.input = input;
    request.input_size = input_size;
    request.batch_delay = session->batch_delay;
    bool is_ecdsa = request.operation == BATCHRSA_SIGN_ECDSA;
    if (is_ecdsa) {
        request.input_size = MIN(input_size, operation->output_size / 2); /* as ECDSA does */
    }
    CK_RV status = CKR_OK;
    if (request.operation == BATCHRSA_SIGN_PKCS1 && operation->hashing == NULL) {
        status = name_hash(&request);
    }
    if (status == CKR_OK) {
        status = call_daemon(session->daemon, &request, output, size);
    }
    return status == CKR_OK && is_ecdsa ? flatten_ecdsa(output, size, operation->output_size)
                                        : status;
}

/* ---- The steps of an operation ---- */

static CK_RV begin(CK_SESSION_HANDLE handle, enum activity activity, const CK_MECHANISM *mechanism,
                   CK_OBJECT_HANDLE key)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    if (status != CKR_OK) {
        return status;
    }
    struct operation *operation = &session->operations[activity];
    if (mechanism == NULL) {
        operation_clear(operation); /* how version 3 of the standard cancels one */
        return session_return(session, CKR_OK);
    }
    if (operation->is_active) {
        return session_return(session, CKR_OPERATION_ACTIVE);
    }
    state_lock();
    status = mechanism_start(operation, activity, mechanism, object_at(key));
    state_leave();
    operation->is_active = true;
    if (status != CKR_OK) {
        operation_clear(operation);
    }
    return session_return(session, status);
}

static CK_RV absorb(struct operation *operation, const uint8_t *data, size_t size)
{
    struct bytes *input = &operation->input;
    if (size == 0 || data == NULL) {
        return size == 0 ? CKR_OK : CKR_ARGUMENTS_BAD;
    }
    if (operation->hashing != NULL) {
        return EVP_DigestUpdate(operation->hashing, data, size) ? CKR_OK : CKR_GENERAL_ERROR;
    }
    if (size > BATCHRSA_MAX_MESSAGE - input->size) {
        return CKR_DATA_LEN_RANGE;
    }
    unsigned char *grown = OPENSSL_clear_realloc(input->data, input->size, input->size + size);
    if (grown == NULL) {
        return CKR_HOST_MEMORY;
    }
    memcpy(grown + input->size, data, size);
    *input = (struct bytes){grown, input->size + size};
    return CKR_OK;
}

static CK_RV select_input_mode(struct operation *operation, enum input_mode mode)
{
    if (!operation->is_active) {
        return CKR_OPERATION_NOT_INITIALIZED;
    }
    if (operation->input_mode != INPUT_UNDECIDED && operation->input_mode != mode) {
        return CKR_OPERATION_ACTIVE;
    }
    operation->input_mode = mode;
    return CKR_OK;
}

static CK_RV add_part(CK_SESSION_HANDLE handle, enum activity activity, const uint8_t *data,
                      size_t size)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    if (status != CKR_OK) {
        return status;
    }
    struct operation *operation = &session->operations[activity];
    status = select_input_mode(operation, INPUT_MULTI_PART);
    if (status == CKR_OK) {
        status = absorb(operation, data, size);
    }
    if (status != CKR_OK) {
        operation_clear(operation);
    }
    return session_return(session, status);
}

static CK_RV compute(struct session *session, enum activity activity, const uint8_t *data,
                     size_t data_size, uint8_t *output, size_t *size)
{
    struct operation *operation = &session->operations[activity];
    if (activity == DECRYPTING) {
        return data == NULL || data_size != operation->output_size
                   ? CKR_ENCRYPTED_DATA_LEN_RANGE
                   : ask_daemon(session, operation, data, data_size, output, size);
    }
    CK_RV status = absorb(operation, data, data_size);
    if (status != CKR_OK) {
        return status;
    }
    if (operation->hashing == NULL) {
        const struct bytes *input = &operation->input;
        return ask_daemon(session, operation, input->data, input->size, output, size);
    }
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned digest_size = 0;
    if (!EVP_DigestFinal_ex(operation->hashing, activity == DIGESTING ? output : digest,
                            &digest_size)) {
        return CKR_GENERAL_ERROR;
    }
    if (activity == DIGESTING) {
        *size = digest_size;
        return CKR_OK;
    }
    return ask_daemon(session, operation, digest, digest_size, output, size);
}

/* A question about the size, or too little room, leaves the operation as it was. */
static CK_RV finish(CK_SESSION_HANDLE handle, enum activity activity, enum input_mode mode,
                    const uint8_t *data, size_t data_size, uint8_t *room, CK_ULONG *room_size)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    if (status != CKR_OK) {
        return status;
    }
    struct operation *operation = &session->operations[activity];
    status = select_input_mode(operation, mode);
    if (status != CKR_OK || room_size == NULL) {
        operation_clear(operation);
        return session_return(session, status != CKR_OK ? status : CKR_ARGUMENTS_BAD);
    }
    /* Only a plaintext's size is not known beforehand. */
    if (room == NULL || (activity != DECRYPTING && *room_size < operation->output_size)) {
        *room_size = operation->output_size;
        return session_return(session, room == NULL ? CKR_OK : CKR_BUFFER_TOO_SMALL);
    }
    uint8_t output[BATCHRSA_MAX_OUTPUT];
    size_t size = sizeof output;
    status = compute(session, activity, data, data_size, output, &size);
    if (status == CKR_OK) {
        status = give_array(room, room_size, output, size, 1);
    }
    explicit_bzero(output, sizeof output);
    if (status != CKR_BUFFER_TOO_SMALL) {
        operation_clear(operation);
    }
    return session_return(session, status);
}

/* ---- The standard's names for them ---- */

CK_RV C_SignInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key)
{
    return begin(session, SIGNING, mechanism, key);
}

CK_RV C_SignUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG size)
{
    return add_part(session, SIGNING, part, size);
}

CK_RV C_SignFinal(CK_SESSION_HANDLE session, CK_BYTE *signature, CK_ULONG *size)
{
    return finish(session, SIGNING, INPUT_MULTI_PART, NULL, 0, signature, size);
}

CK_RV C_Sign(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_size, CK_BYTE *signature,
             CK_ULONG *size)
{
    return finish(session, SIGNING, INPUT_SINGLE_PART, data, data_size, signature, size);
}

CK_RV C_DecryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key)
{
    return begin(session, DECRYPTING, mechanism, key);
}

CK_RV C_Decrypt(CK_SESSION_HANDLE session, CK_BYTE *ciphertext, CK_ULONG ciphertext_size,
                CK_BYTE *plaintext, CK_ULONG *size)
{
    return finish(session, DECRYPTING, INPUT_SINGLE_PART, ciphertext, ciphertext_size, plaintext,
                  size);
}

CK_RV C_DigestInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism)
{
    return begin(session, DIGESTING, mechanism, CK_INVALID_HANDLE);
}

CK_RV C_DigestUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG size)
{
    return add_part(session, DIGESTING, part, size);
}

CK_RV C_DigestFinal(CK_SESSION_HANDLE session, CK_BYTE *digest, CK_ULONG *size)
{
    return finish(session, DIGESTING, INPUT_MULTI_PART, NULL, 0, digest, size);
}

CK_RV C_Digest(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_size, CK_BYTE *digest,
               CK_ULONG *size)
{
    return finish(session, DIGESTING, INPUT_SINGLE_PART, data, data_size, digest, size);
}
