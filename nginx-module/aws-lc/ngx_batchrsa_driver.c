#include "ngx_batchrsa_driver.h"

#include <stdckdint.h>

#include "ngx_batchrsa_operation.h"
#include "ngx_batchrsa_references.h"
#include "tls/request.h"


/* Freed when the result is consumed: an open connection does not keep it. */

typedef struct {
    ngx_batchrsa_call_t call;
    ngx_uint_t          succeeded;
    u_char              output[BATCHRSA_MAX_OUTPUT];
    u_char              input[];
} ngx_batchrsa_operation_t;


struct ngx_batchrsa_tls_handshake_s {
    const ngx_batchrsa_reference_t *reference;
    ngx_batchrsa_operation_t       *operation;
    uint16_t                        hello_version;

    /* from the stall to the release, SSL_free() resets hs->ssl_conn */
    ngx_uint_t watches_ssl;
};


static enum ssl_private_key_result_t
ngx_batchrsa_start_signature(SSL *ssl_conn, uint8_t *output, size_t *size,
                             size_t capacity, uint16_t algorithm,
                             const uint8_t *message, size_t message_size);
static enum ssl_private_key_result_t
ngx_batchrsa_start_decryption(SSL *ssl_conn, uint8_t *output, size_t *size,
                              size_t capacity, const uint8_t *ciphertext,
                              size_t ciphertext_size);
static enum ssl_private_key_result_t
ngx_batchrsa_queue_request(SSL *ssl_conn, struct batchrsa_request *request);
static enum ssl_private_key_result_t
ngx_batchrsa_complete_operation(SSL *ssl_conn, uint8_t *output, size_t *size,
                                size_t capacity);
static ngx_uint_t ngx_batchrsa_copy_result(ngx_batchrsa_call_t *call,
                                           uint8_t *output, size_t *size,
                                           size_t capacity);
static enum ssl_private_key_result_t ngx_batchrsa_fail_handshake(SSL *ssl_conn);
static void      ngx_batchrsa_free_operation(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_driver_take_over(ngx_batchrsa_handshake_t *hs);
static ngx_int_t ngx_batchrsa_driver_run(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_driver_abort(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_driver_release(ngx_batchrsa_handshake_t *hs);
static void ngx_batchrsa_handle_ssl_free(void *ssl_conn, void *data,
                                         CRYPTO_EX_DATA *ex_data, int index,
                                         long argl, void *argp);


const ngx_batchrsa_driver_t ngx_batchrsa_aws_lc_driver = {
    .context_size = sizeof(ngx_batchrsa_tls_handshake_t),
    .take_over = ngx_batchrsa_driver_take_over,
    .run = ngx_batchrsa_driver_run,
    .abort = ngx_batchrsa_driver_abort,
    .release = ngx_batchrsa_driver_release,
};

static const SSL_PRIVATE_KEY_METHOD ngx_batchrsa_key_method = {
    .sign = ngx_batchrsa_start_signature,
    .decrypt = ngx_batchrsa_start_decryption,
    .complete = ngx_batchrsa_complete_operation,
};

static int ngx_batchrsa_watcher_index;


ngx_int_t
ngx_batchrsa_init_driver(ngx_log_t *log)
{
    ngx_batchrsa_watcher_index =
        SSL_get_ex_new_index(0, NULL, NULL, NULL, ngx_batchrsa_handle_ssl_free);

    if (ngx_batchrsa_watcher_index == -1) {
        ngx_ssl_error(NGX_LOG_EMERG, log, 0, "SSL_get_ex_new_index() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


void
ngx_batchrsa_arm_key_method(ngx_batchrsa_handshake_t *hs,
                            uint16_t                  hello_version)
{
    hs->tls->hello_version = hello_version;
    hs->tls->reference =
        ngx_batchrsa_find_reference(SSL_get_privatekey(hs->ssl_conn));

    SSL_set_private_key_method(hs->ssl_conn, &ngx_batchrsa_key_method);
    ngx_batchrsa_transition(hs, ngx_batchrsa_ev_arm);
}


int
ngx_batchrsa_get_ssl_error(const SSL *ssl_conn, int rc)
{
    int error;

    error = SSL_get_error(ssl_conn, rc);

    if (error == SSL_ERROR_WANT_PRIVATE_KEY_OPERATION
        && SSL_get_ex_data(ssl_conn, ngx_batchrsa_watcher_index))
    {
        return SSL_ERROR_WANT_READ;
    }

    return error;
}


/* The key method fixes these types.
 * NOLINTBEGIN(readability-non-const-parameter) */

static enum ssl_private_key_result_t
ngx_batchrsa_start_signature(SSL *ssl_conn, uint8_t *output, size_t *size,
                             size_t capacity, uint16_t algorithm,
                             const uint8_t *message, size_t message_size)
{
    uint8_t                 digest[EVP_MAX_MD_SIZE];
    struct batchrsa_request request;

    if (tls_build_signature_request(algorithm, message, message_size, digest,
                                    &request)
        != BATCHRSA_OK)
    {
        return ngx_batchrsa_fail_handshake(ssl_conn);
    }

    return ngx_batchrsa_queue_request(ssl_conn, &request);
}


static enum ssl_private_key_result_t
ngx_batchrsa_start_decryption(SSL *ssl_conn, uint8_t *output, size_t *size,
                              size_t capacity, const uint8_t *ciphertext,
                              size_t ciphertext_size)
{
    struct batchrsa_request request;

    tls_build_premaster_request(ssl_conn, ciphertext, ciphertext_size,
                                &request);

    /* the adapter has to infer the version that the premaster must contain */

    request.client_version =
        ngx_batchrsa_get_handshake(ssl_conn)->tls->hello_version;
    request.alternate_version = 0;

    return ngx_batchrsa_queue_request(ssl_conn, &request);
}

/* NOLINTEND(readability-non-const-parameter) */


/* Copies request and its input, and stalls the handshake. */

static enum ssl_private_key_result_t
ngx_batchrsa_queue_request(SSL *ssl_conn, struct batchrsa_request *request)
{
    size_t                    size;
    ngx_batchrsa_handshake_t *hs;
    ngx_batchrsa_operation_t *operation;

    hs = ngx_batchrsa_get_handshake(ssl_conn);

    if (hs->state != ngx_batchrsa_st_armed
        || ckd_add(&size, sizeof(*operation), request->input_size))
    {
        return ngx_batchrsa_fail_handshake(ssl_conn);
    }

    operation = ngx_palloc(hs->connection->pool, size);

    if (operation == NULL
        || SSL_set_ex_data(ssl_conn, ngx_batchrsa_watcher_index, hs) == 0)
    {
        return ngx_batchrsa_fail_handshake(ssl_conn);
    }

    ngx_memcpy(operation->input, request->input, request->input_size);

    request->input = operation->input;
    request->key = hs->tls->reference->id;

    operation->succeeded = 0;
    operation->call = (ngx_batchrsa_call_t){
        .request = *request,
        .socket = hs->tls->reference->socket,
        .output = operation->output,
        .output_capacity = sizeof(operation->output),
    };

    hs->tls->operation = operation;
    hs->tls->watches_ssl = 1;

    ngx_batchrsa_stall_handshake(hs);

    return ssl_private_key_retry;
}


static enum ssl_private_key_result_t
ngx_batchrsa_complete_operation(SSL *ssl_conn, uint8_t *output, size_t *size,
                                size_t capacity)
{
    ngx_uint_t                copied;
    ngx_batchrsa_handshake_t *hs;
    ngx_batchrsa_operation_t *operation;

    hs = ngx_batchrsa_get_handshake(ssl_conn);

    if (hs->state != ngx_batchrsa_st_released) {
        return ssl_private_key_retry;
    }

    operation = hs->tls->operation;

    copied =
        operation->succeeded
        && ngx_batchrsa_copy_result(&operation->call, output, size, capacity);

    ngx_batchrsa_free_operation(hs);

    return copied ? ssl_private_key_success
                  : ngx_batchrsa_fail_handshake(ssl_conn);
}


/*
 * AWS-LC expects a decrypted block of capacity bytes. That is the size of the
 * largest member's modulus, which may exceed the ciphertext's after rotation.
 */

static ngx_uint_t
ngx_batchrsa_copy_result(ngx_batchrsa_call_t *call, uint8_t *output,
                         size_t *size, size_t capacity)
{
    if (call->request.operation == BATCHRSA_DECRYPT_PREMASTER) {
        *size = capacity;

        return tls_pad_premaster(call->output, call->output_size, output,
                                 capacity);
    }

    if (call->output_size > capacity) {
        return 0;
    }

    *size = call->output_size;
    ngx_memcpy(output, call->output, call->output_size);

    return 1;
}


/* AWS-LC sends no alert when a key method fails. */

static enum ssl_private_key_result_t
ngx_batchrsa_fail_handshake(SSL *ssl_conn)
{
    (void) SSL_send_fatal_alert(ssl_conn, SSL_AD_INTERNAL_ERROR);

    return ssl_private_key_failure;
}


static void
ngx_batchrsa_free_operation(ngx_batchrsa_handshake_t *hs)
{
    ngx_batchrsa_driver_abort(hs);

    (void) ngx_pfree(hs->connection->pool, hs->tls->operation);
    hs->tls->operation = NULL;
}


/* The handshake needs no preparation: it is already at its operation. */

static void
ngx_batchrsa_driver_take_over(ngx_batchrsa_handshake_t *hs)
{
}


/* Once the operation has ended, NGX_AGAIN makes nginx continue the handshake.
 */

static ngx_int_t
ngx_batchrsa_driver_run(ngx_batchrsa_handshake_t *hs)
{
    ngx_int_t                 rc;
    ngx_batchrsa_operation_t *operation;

    operation = hs->tls->operation;

    rc = (hs->state == ngx_batchrsa_st_running)
             ? ngx_batchrsa_start_operation(hs, &operation->call)
             : ngx_batchrsa_finish_operation(hs, &operation->call);

    operation->succeeded = (rc == NGX_OK);

    return NGX_AGAIN;
}


/* The output may be a premaster secret. */

static void
ngx_batchrsa_driver_abort(ngx_batchrsa_handshake_t *hs)
{
    ngx_explicit_memzero(hs->tls->operation->output,
                         hs->tls->operation->call.output_size);
}


static void
ngx_batchrsa_driver_release(ngx_batchrsa_handshake_t *hs)
{
    if (hs->tls->watches_ssl) {
        hs->tls->watches_ssl = 0;
        (void) SSL_set_ex_data(hs->ssl_conn, ngx_batchrsa_watcher_index, NULL);
    }
}


/*
 * In stream, an upstream connection's pool outlives it. An SSL has no reference
 * count, so the next connection's could get the same address.
 */

static void
ngx_batchrsa_handle_ssl_free(void *ssl_conn, void *data,
                             CRYPTO_EX_DATA *ex_data, int index, long argl,
                             void *argp)
{
    ngx_batchrsa_handshake_t *hs = data;

    if (hs) {
        hs->tls->watches_ssl = 0;
        hs->ssl_conn = NULL;
    }
}
