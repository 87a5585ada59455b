#include "rsa/rsa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rsa/padding/parameters.h"

enum {
    SAFE_PKCS1_EXPONENT = 65537,
};

struct rsa_request {
    struct crypto_request base;
    struct padding padding;
    uint8_t digest[HASH_MAX_BYTES];
    uint8_t blocks[]; /* the output, then the input, key.bytes each; then OAEP's label */
};

void *rsa_engine_new(const struct key_settings *settings, const char **error)
{
    return batch_engine_new(settings->kernel, settings->tree, error);
}

void rsa_engine_free(void *engine)
{
    batch_engine_free(engine);
}

void *rsa_tools_new(void)
{
    struct rsa_tools *tools = malloc(sizeof *tools);
    if (tools == NULL) {
        return NULL;
    }
    *tools = (struct rsa_tools){batch_worker_new(), padding_context_new()};
    if (tools->batch == NULL || tools->padding == NULL) {
        rsa_tools_free(tools);
        return NULL;
    }
    return tools;
}

void rsa_tools_free(void *tools)
{
    struct rsa_tools *own = tools;
    batch_worker_free(own->batch);
    padding_context_free(own->padding);
    free(own);
}

/* ---- Keys ---- */

struct key *rsa_load(const EVP_PKEY *source, const char *path, const struct key_settings *settings,
                     char error[KEY_ERROR_BYTES])
{
    struct key *key = (struct key *)rsa_key_new(source, path, error);
    if (key != NULL && key->bits < KEY_MIN_BITS && !settings->allow_small_keys) {
        snprintf(error, KEY_ERROR_BYTES, "the key has %u bits: below %d needs --allow-small-keys",
                 key->bits, KEY_MIN_BITS);
        key_release(key);
        return NULL;
    }
    return key;
}

void *rsa_prepare(void *engine, const struct family *family, const void *before, const char **error)
{
    (void)before;
    struct prepared *prepared = prepared_new(engine, family);
    *error = batch_engine_fault(engine);
    return prepared;
}

void rsa_release(void *prepared)
{
    prepared_free(prepared);
}

bool rsa_cost(const void *prepared, unsigned queue, struct workload *workload)
{
    *workload = prepared_workload(prepared);
    return queue == 0;
}

static Batchrsa__Hash wire_hash(int nid)
{
    const struct hash *hash = hash_by_nid(nid);
    return hash != NULL ? hash->id : BATCHRSA__HASH__HASH_UNSPECIFIED;
}

void rsa_describe_key(const struct key *key, Batchrsa__Key *wire, Batchrsa__PssLimits *limits)
{
    const struct rsa_key *own = rsa_key_of(key);
    wire->exponent = own->exponent_bits <= 64 ? rsa_small_exponent(own) : 0;
    if (own->limits.pss_only) {
        batchrsa__pss_limits__init(limits);
        limits->hash = wire_hash(own->limits.hash_nid);
        limits->mgf1_hash = wire_hash(own->limits.mgf1_hash_nid);
        limits->min_salt_length = (uint32_t)own->limits.min_salt_length;
        wire->pss = limits;
        wire->may_decrypt = false;
        wire->may_premaster = false;
    }
}

void rsa_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire)
{
    wire->primes = prepared_shape(prepared)->parts;
    wire->kernel = (char *)prepared_shape(prepared)->kernel;
}

/* ---- Requests ---- */

size_t rsa_request_size(const struct key *key, const Batchrsa__Request *message)
{
    bool decrypts = message->operation_case == BATCHRSA__REQUEST__OPERATION_DECRYPT;
    return sizeof(struct rsa_request) + 2 * rsa_key_of(key)->bytes +
           (decrypts ? message->decrypt->label.len : 0);
}

uint8_t *rsa_request_input(struct crypto_request *request)
{
    return ((struct rsa_request *)request)->blocks + rsa_key_of(request->key)->bytes;
}

bool rsa_accept(struct crypto_request *request, const Batchrsa__Request *message,
                const struct key_settings *settings, struct request_error *error)
{
    struct rsa_request *own = (struct rsa_request *)request;
    const struct rsa_key *key = rsa_key_of(request->key);
    struct padding *padding = &own->padding;
    ProtobufCBinaryData input;
    if (!parameters_read(message, padding, &input, error)) {
        return false;
    }
    if (padding->scheme == PADDING_DECRYPT_PKCS1 && rsa_small_exponent(key) < SAFE_PKCS1_EXPONENT &&
        !settings->allow_small_exponent_pkcs1) {
        return request_error_set(
            error, ERROR_CODE(SMALL_EXPONENT),
            "PKCS #1 v1.5 decryption with exponent %u, which is below %d, needs "
            "--allow-small-exponent-pkcs1",
            (unsigned)rsa_small_exponent(key), SAFE_PKCS1_EXPONENT);
    }
    if (!parameters_check(padding, key, input, error)) {
        return false;
    }
    memcpy(padding_signs(padding) ? own->digest : rsa_request_input(request), input.data,
           input.len);
    if (padding->label_size > 0) {
        padding->label = memcpy(own->blocks + 2 * key->bytes, padding->label, padding->label_size);
    }
    return true;
}

bool rsa_check(struct crypto_request *request, const Batchrsa__Request *message,
               const struct key_settings *settings, struct request_error *error)
{
    const Batchrsa__Premaster *premaster = message->premaster;
    if (message->operation_case == BATCHRSA__REQUEST__OPERATION_PREMASTER &&
        (premaster->sibling_exponent != 0 || premaster->sibling_power.len > 0 ||
         premaster->aided_powers.len > 0)) {
        return request_error_set(error, ERROR_CODE(UNSUPPORTED),
                                 "a client's powers need the setting cooperative");
    }
    return rsa_accept(request, message, settings, error);
}

void rsa_pad(const struct rsa_tools *tools, const struct crypto_pass *set,
             struct batch_request *batch_requests)
{
    for (size_t i = 0; i < set->count; i++) {
        struct crypto_request *request = set->requests[i];
        struct rsa_request *own = (struct rsa_request *)request;
        const struct rsa_key *key = rsa_key_of(request->key);
        uint8_t *block = rsa_request_input(request);
        if (padding_signs(&own->padding) &&
            !padding_encode(tools->padding, &own->padding, key, own->digest, block)) {
            /* It keeps its place in the pass, with the number 1. */
            memset(block, 0, key->bytes);
            block[key->bytes - 1] = 1;
            request->error = BATCHRSA__ERROR__ERROR_INTERNAL;
        }
        batch_requests[i] = (struct batch_request){
            .prepared = request->prepared,
            .member = request->member,
            .batch = request->batch,
            .input = block,
            .output = own->blocks,
        };
    }
}

void rsa_unpad(const struct crypto_pass *set, const struct batch_request *batch_requests)
{
    for (size_t i = 0; i < set->count; i++) {
        struct crypto_request *request = set->requests[i];
        const struct padding *padding = &((struct rsa_request *)request)->padding;
        const struct rsa_key *key = rsa_key_of(request->key);
        request->output = (ProtobufCBinaryData){key->bytes, batch_requests[i].output};
        if (!batch_requests[i].ok) {
            request->error = BATCHRSA__ERROR__ERROR_INTERNAL;
        } else if (!padding_signs(padding) &&
                   !padding_decode(padding, key, batch_requests[i].input, batch_requests[i].output,
                                   &request->output.len)) {
            request->error = BATCHRSA__ERROR__ERROR_DECRYPT_FAILED;
        }
    }
}

size_t rsa_run(void *tools, const struct crypto_pass *set)
{
    struct batch_request batch_requests[BATCH_MAX_REQUESTS];
    rsa_pad(tools, set, batch_requests);
    size_t faults =
        batch_run(((struct rsa_tools *)tools)->batch, batch_requests, set->count, set->members);
    rsa_unpad(set, batch_requests);
    return faults;
}
