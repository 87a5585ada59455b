#include "key_schedule.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/params.h>

#include "hmac.h"

enum {
    MOST_SEEDS = 5,
    LONGEST_SEED = 200 /* five stay within the 1,024 bytes that OpenSSL 3.0 takes */
};

/* A string that was not given has no data. */
struct tls13_input {
    int mode;
    const struct hash *hash;
    struct bytes key;
    struct bytes salt;
    struct bytes prefix;
    struct bytes label;
    struct bytes data;
};

static bool is(const OSSL_PARAM *param, const char *name)
{
    return param->key[0] == name[0] && strcmp(param->key, name) == 0;
}

static bool take_once(const OSSL_PARAM *param, struct bytes *string)
{
    if (param->data_type != OSSL_PARAM_OCTET_STRING || param->data == NULL ||
        string->data != NULL) {
        return false;
    }
    *string = (struct bytes){param->data, param->data_size};
    return true;
}

static bool take_hash_once(const OSSL_PARAM *param, const struct hash **hash)
{
    if (*hash != NULL) {
        return false;
    }
    *hash = hash_named(param);
    return *hash != NULL;
}

static bool take_tls13(const OSSL_PARAM *param, struct tls13_input *input)
{
    if (is(param, OSSL_KDF_PARAM_MODE)) {
        return input->mode == 0 && param->data_type == OSSL_PARAM_INTEGER &&
               OSSL_PARAM_get_int(param, &input->mode) && input->mode != 0;
    }
    if (is(param, OSSL_KDF_PARAM_DIGEST)) {
        return take_hash_once(param, &input->hash);
    }
    struct bytes *string = is(param, OSSL_KDF_PARAM_KEY)      ? &input->key
                           : is(param, OSSL_KDF_PARAM_SALT)   ? &input->salt
                           : is(param, OSSL_KDF_PARAM_PREFIX) ? &input->prefix
                           : is(param, OSSL_KDF_PARAM_LABEL)  ? &input->label
                           : is(param, OSSL_KDF_PARAM_DATA)   ? &input->data
                                                              : NULL;
    return string != NULL && take_once(param, string);
}

/* HKDF-Expand-Label. A handshake never needs more than one block of it. */
static bool expand(const struct tls13_input *input, struct bytes secret, struct bytes context,
                   uint8_t *out, size_t size)
{
    const struct hash *hash = input->hash;
    size_t label_size = input->prefix.size + input->label.size;
    if (secret.size != hash->size || size == 0 || size > hash->size || label_size > UINT8_MAX ||
        context.size > UINT8_MAX) {
        return false;
    }
    const uint8_t sizes[] = {0, (uint8_t)size, (uint8_t)label_size};
    const uint8_t context_size = (uint8_t)context.size;
    const uint8_t counter = 1;
    const struct bytes parts[] = {
        {sizes, sizeof sizes}, input->prefix, input->label,
        {&context_size, 1},    context,       {&counter, 1},
    };
    uint8_t block[HASH_MOST_BYTES];
    bool ok = hmac(hash, secret, parts, sizeof parts / sizeof parts[0], block);
    if (ok) {
        memcpy(out, block, size);
    }
    explicit_bzero(block, sizeof block);
    return ok;
}

/* The next secret, from the one before it (the salt) and a key. Zeros stand in for either. */
static bool extract(const struct tls13_input *input, uint8_t *out, size_t size)
{
    static const uint8_t zeros[HASH_MOST_BYTES];
    const struct hash *hash = input->hash;
    struct bytes key = input->key.data != NULL ? input->key : (struct bytes){zeros, hash->size};
    if (size != hash->size || key.size == 0) {
        return false;
    }
    uint8_t salt[HASH_MOST_BYTES] = {0};
    bool ok = input->salt.data == NULL ||
              expand(input, input->salt, (struct bytes){hash->of_nothing, size}, salt, size);
    ok = ok && hmac(hash, (struct bytes){salt, size}, &key, 1, out);
    explicit_bzero(salt, sizeof salt);
    return ok;
}

bool key_schedule_tls13(const OSSL_PARAM *params, uint8_t *out, size_t size)
{
    struct tls13_input input = {0};
    for (; params->key != NULL; params++) {
        if (!take_tls13(params, &input)) {
            return false;
        }
    }
    if (input.hash == NULL || input.prefix.size == 0 || input.label.size == 0) {
        return false;
    }
    if (input.mode == EVP_KDF_HKDF_MODE_EXPAND_ONLY) {
        return expand(&input, input.key, input.data, out, size);
    }
    return input.mode == EVP_KDF_HKDF_MODE_EXTRACT_ONLY && extract(&input, out, size);
}

/* P_hash. The first part is left for A(i), and the others are the seed. */
static bool stretch(const struct hash *hash, struct bytes secret, struct bytes *parts, size_t count,
                    uint8_t *out, size_t size)
{
    uint8_t chain[HASH_MOST_BYTES];
    uint8_t block[HASH_MOST_BYTES];
    parts[0] = (struct bytes){chain, hash->size};
    bool ok = true;
    for (size_t done = 0; ok && done < size; done += hash->size) {
        ok = done == 0 ? hmac(hash, secret, parts + 1, count - 1, chain)
                       : hmac(hash, secret, parts, 1, chain);
        ok = ok && hmac(hash, secret, parts, count, block);
        if (ok) {
            memcpy(out + done, block, size - done < hash->size ? size - done : hash->size);
        }
    }
    parts[0] = (struct bytes){0};
    explicit_bzero(chain, sizeof chain);
    explicit_bzero(block, sizeof block);
    return ok;
}

bool key_schedule_tls12(const OSSL_PARAM *params, uint8_t *out, size_t size)
{
    const struct hash *hash = NULL;
    struct bytes secret = {0};
    struct bytes parts[1 + MOST_SEEDS] = {0};
    size_t count = 1;
    for (; params->key != NULL; params++) {
        bool ok = false;
        if (is(params, OSSL_KDF_PARAM_DIGEST)) {
            ok = take_hash_once(params, &hash);
        } else if (is(params, OSSL_KDF_PARAM_SECRET)) {
            ok = take_once(params, &secret);
        } else if (is(params, OSSL_KDF_PARAM_SEED)) {
            ok = params->data_size == 0 ||
                 (count <= MOST_SEEDS && params->data_size <= LONGEST_SEED &&
                  take_once(params, &parts[count++]));
        }
        if (!ok) {
            return false;
        }
    }
    return hash != NULL && secret.size > 0 && secret.size <= hash->block_size && count > 1 &&
           size > 0 && stretch(hash, secret, parts, count, out, size);
}
