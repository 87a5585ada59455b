/* The SSL_PRIVATE_KEY_METHOD, and the state that it keeps in each SSL's ex_data. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "batchrsa-tls.h"
#include "tls/request.h"

enum operation_state {
    OPERATION_NONE,
    OPERATION_PENDING,
    OPERATION_SUCCEEDED, /* output holds a result that the handshake has not consumed */
    OPERATION_FAILED,    /* or cancelled */
};

struct attachment {
    SSL *ssl;
    batchrsa_client *client;
    batchrsa_tls_resume_callback resume;
    batchrsa_tls_request_callback request_callback;
    void *context;

    enum operation_state state;
    batchrsa_client *pending_client;
    batchrsa_ticket ticket;
    size_t ciphertext_size; /* 0 for a signature */
    enum batchrsa_error error;
    char *error_detail; /* may be null */
    uint8_t *output;    /* allocated, so that an established connection does not keep it */
    size_t output_size;
};

static pthread_once_t ex_data_once = PTHREAD_ONCE_INIT;
static int ex_data_index = -1;

/* Cancels the request or wipes the result. */
static void end_operation(struct attachment *attachment, enum operation_state next_state)
{
    if (attachment->state == OPERATION_PENDING) {
        batchrsa_cancel(attachment->pending_client, attachment->ticket);
    }
    OPENSSL_clear_free(attachment->output, attachment->output_size);
    attachment->output = nullptr;
    attachment->output_size = 0;
    attachment->state = next_state;
}

static void free_attachment(void *, void *data, CRYPTO_EX_DATA *, int, long, void *)
{
    struct attachment *attachment = data;
    if (attachment != nullptr) {
        end_operation(attachment, OPERATION_NONE);
        free(attachment->error_detail);
        free(attachment);
    }
}

static void register_ex_data(void)
{
    ex_data_index = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, free_attachment);
}

static struct attachment *get_attachment(const SSL *ssl)
{
    pthread_once(&ex_data_once, register_ex_data);
    return ssl != nullptr && ex_data_index >= 0 ? SSL_get_ex_data(ssl, ex_data_index) : nullptr;
}

static void handle_response(void *context, enum batchrsa_error error, const uint8_t *output,
                            size_t output_size)
{
    struct attachment *attachment = context;
    if (error != BATCHRSA_OK) {
        attachment->error_detail = strdup(batchrsa_error_detail(attachment->pending_client));
    } else if ((attachment->output = OPENSSL_memdup(output, output_size)) != nullptr) {
        attachment->output_size = output_size;
    } else {
        error = output_size == 0 ? BATCHRSA_ERROR_PROTOCOL : BATCHRSA_ERROR_SYSTEM;
    }
    attachment->error = error;
    attachment->state = error == BATCHRSA_OK ? OPERATION_SUCCEEDED : OPERATION_FAILED;
    attachment->resume(attachment->context, attachment->ssl); /* may free attachment */
}

[[nodiscard]] static enum batchrsa_error submit_request(struct attachment *attachment,
                                                        struct batchrsa_request *request)
{
    if (!tls_get_key_id(attachment->ssl, &request->key)) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    batchrsa_client *client = attachment->client;
    if (attachment->request_callback != nullptr) {
        enum batchrsa_error error =
            attachment->request_callback(attachment->context, attachment->ssl, request, &client);
        if (error != BATCHRSA_OK) {
            return error;
        }
    }
    if (client == nullptr) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    attachment->pending_client = client;
    attachment->ciphertext_size =
        request->operation == BATCHRSA_DECRYPT_PREMASTER ? request->input_size : 0;
    return batchrsa_submit(client, request, handle_response, attachment, &attachment->ticket);
}

/* Submits request, unless error says that it could not be built. */
static enum ssl_private_key_result_t start_operation(SSL *ssl, struct batchrsa_request *request,
                                                     enum batchrsa_error error)
{
    struct attachment *attachment = get_attachment(ssl);
    if (attachment == nullptr) {
        return ssl_private_key_failure;
    }
    end_operation(attachment, OPERATION_FAILED); /* SSL_clear() may have abandoned one */
    free(attachment->error_detail);
    attachment->error_detail = nullptr;
    attachment->error = error == BATCHRSA_OK ? submit_request(attachment, request) : error;
    if (attachment->error != BATCHRSA_OK) {
        return ssl_private_key_failure;
    }
    attachment->state = OPERATION_PENDING;
    return ssl_private_key_retry;
}

static enum ssl_private_key_result_t start_signature(SSL *ssl, uint8_t *, size_t *, size_t,
                                                     uint16_t algorithm, const uint8_t *message,
                                                     size_t size)
{
    struct batchrsa_request request;
    uint8_t digest[EVP_MAX_MD_SIZE];
    enum batchrsa_error error =
        tls_build_signature_request(algorithm, message, size, digest, &request);
    return start_operation(ssl, &request, error);
}

static enum ssl_private_key_result_t start_decryption(SSL *ssl, uint8_t *, size_t *, size_t,
                                                      const uint8_t *ciphertext, size_t size)
{
    struct batchrsa_request request;
    tls_build_premaster_request(ssl, ciphertext, size, &request);
    return start_operation(ssl, &request, BATCHRSA_OK);
}

[[nodiscard]] static bool copy_result(const struct attachment *attachment, uint8_t *output,
                                      size_t *size, size_t capacity)
{
    bool is_premaster = attachment->ciphertext_size > 0;
    *size = is_premaster ? attachment->ciphertext_size : attachment->output_size;
    if (*size > capacity) {
        return false;
    }
    if (is_premaster) {
        return tls_pad_premaster(attachment->output, attachment->output_size, output, *size);
    }
    memcpy(output, attachment->output, *size);
    return true;
}

static enum ssl_private_key_result_t complete_operation(SSL *ssl, uint8_t *output, size_t *size,
                                                        size_t capacity)
{
    struct attachment *attachment = get_attachment(ssl);
    if (attachment != nullptr && attachment->state == OPERATION_PENDING) {
        return ssl_private_key_retry;
    }
    if (attachment == nullptr || attachment->state != OPERATION_SUCCEEDED) {
        return ssl_private_key_failure;
    }
    if (!copy_result(attachment, output, size, capacity)) {
        attachment->error = BATCHRSA_ERROR_PROTOCOL;
        end_operation(attachment, OPERATION_FAILED);
        return ssl_private_key_failure;
    }
    end_operation(attachment, OPERATION_NONE);
    return ssl_private_key_success;
}

const SSL_PRIVATE_KEY_METHOD batchrsa_tls_key_method = {
    .sign = start_signature,
    .decrypt = start_decryption,
    .complete = complete_operation,
};

enum batchrsa_error batchrsa_tls_attach(SSL *ssl, batchrsa_client *client,
                                        batchrsa_tls_resume_callback resume, void *context)
{
    if (ssl == nullptr || resume == nullptr) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    struct attachment *attachment = get_attachment(ssl);
    if (attachment == nullptr) {
        attachment = calloc(1, sizeof *attachment);
        if (attachment == nullptr || ex_data_index < 0 ||
            !SSL_set_ex_data(ssl, ex_data_index, attachment)) {
            free(attachment);
            return BATCHRSA_ERROR_SYSTEM;
        }
    }
    attachment->ssl = ssl;
    attachment->client = client;
    attachment->resume = resume;
    attachment->context = context;
    return BATCHRSA_OK;
}

enum batchrsa_error batchrsa_tls_set_request_callback(SSL *ssl,
                                                      batchrsa_tls_request_callback callback)
{
    struct attachment *attachment = get_attachment(ssl);
    if (attachment == nullptr) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    attachment->request_callback = callback;
    return BATCHRSA_OK;
}

int batchrsa_tls_is_pending(const SSL *ssl)
{
    const struct attachment *attachment = get_attachment(ssl);
    return attachment != nullptr && attachment->state == OPERATION_PENDING;
}

void batchrsa_tls_cancel(SSL *ssl)
{
    struct attachment *attachment = get_attachment(ssl);
    if (attachment != nullptr) {
        end_operation(attachment, OPERATION_FAILED);
    }
}

enum batchrsa_error batchrsa_tls_get_error(const SSL *ssl, const char **detail)
{
    const struct attachment *attachment = get_attachment(ssl);
    if (detail != nullptr) {
        bool has_detail = attachment != nullptr && attachment->error_detail != nullptr;
        *detail = has_detail ? attachment->error_detail : "";
    }
    return attachment != nullptr ? attachment->error : BATCHRSA_ERROR_ARGUMENT;
}
