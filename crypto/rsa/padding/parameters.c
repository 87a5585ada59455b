#include "rsa/padding/parameters.h"

#include <openssl/objects.h>

#include "proto/frame.h"

static_assert((int)PROTOCOL_SALT_AS_DIGEST == (int)PADDING_SALT_DIGEST &&
                  (int)PROTOCOL_SALT_LONGEST == (int)PADDING_SALT_MAX,
              "salt lengths are passed on as they come");

/* `field` is the name of the hash's field in the protocol. */
static bool read_hash(Batchrsa__Hash id, const char *field, const struct padding *padding,
                      const struct hash **hash, struct request_error *error)
{
    if (id == BATCHRSA__HASH__HASH_UNSPECIFIED) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT), "%s is missing", field);
    }
    *hash = hash_by_id(id);
    if (*hash == nullptr) {
        return request_error_set(error, ERROR_CODE(UNSUPPORTED), "%s %d is not supported", field,
                                 id);
    }
    if (*hash == HASH(MD5_SHA1) && padding->scheme != PADDING_SIGN_PKCS1) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "%s %s is valid only for PKCS #1 v1.5 signatures", field,
                                 (*hash)->name);
    }
    return true;
}

static bool read_hashes(Batchrsa__Hash hash, Batchrsa__Hash mgf1_hash, struct padding *padding,
                        struct request_error *error)
{
    return read_hash(hash, "hash", padding, &padding->hash, error) &&
           read_hash(mgf1_hash == BATCHRSA__HASH__HASH_UNSPECIFIED ? hash : mgf1_hash, "mgf1_hash",
                     padding, &padding->mgf1_hash, error);
}

static bool reject_padding(Batchrsa__Padding padding, const char *expected,
                           struct request_error *error)
{
    static const char *const NAMES[] = {"missing", "PKCS #1 v1.5", "PSS", "OAEP"};
    if ((unsigned)padding > BATCHRSA__PADDING__PADDING_OAEP) {
        return request_error_set(error, ERROR_CODE(UNSUPPORTED), "padding %d is not supported",
                                 padding);
    }
    return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT), "padding is %s, expected %s",
                             NAMES[padding], expected);
}

static bool read_sign(const Batchrsa__Sign *sign, struct padding *padding,
                      struct request_error *error)
{
    if (sign->message.len > 0) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "an RSA key takes a digest, not a message");
    }
    if (sign->padding == BATCHRSA__PADDING__PADDING_PKCS1) {
        *padding = (struct padding){.scheme = PADDING_SIGN_PKCS1};
        return read_hashes(sign->hash, sign->hash, padding, error);
    }
    if (sign->padding != BATCHRSA__PADDING__PADDING_PSS) {
        return reject_padding(sign->padding, "PKCS #1 v1.5 or PSS to sign", error);
    }
    if (sign->salt_length < PROTOCOL_SALT_LONGEST) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "salt_length is %d, expected a number of bytes, -1 (the digest's "
                                 "length) or -2 (the maximum)",
                                 sign->salt_length);
    }
    *padding = (struct padding){.scheme = PADDING_SIGN_PSS, .salt_length = sign->salt_length};
    return read_hashes(sign->hash, sign->mgf1_hash, padding, error);
}

static bool read_decrypt(const Batchrsa__Decrypt *decrypt, struct padding *padding,
                         struct request_error *error)
{
    if (decrypt->padding == BATCHRSA__PADDING__PADDING_PKCS1) {
        *padding = (struct padding){.scheme = PADDING_DECRYPT_PKCS1};
        /* A caller that sends a label relies on its being checked. */
        return decrypt->label.len == 0 ||
               request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "label needs OAEP: PKCS #1 v1.5 has none");
    }
    if (decrypt->padding != BATCHRSA__PADDING__PADDING_OAEP) {
        return reject_padding(decrypt->padding, "PKCS #1 v1.5 or OAEP to decrypt", error);
    }
    *padding = (struct padding){.scheme = PADDING_DECRYPT_OAEP,
                                .label = decrypt->label.data,
                                .label_size = decrypt->label.len};
    return read_hashes(decrypt->hash, decrypt->mgf1_hash, padding, error);
}

static bool read_premaster(const Batchrsa__Premaster *premaster, struct padding *padding,
                           struct request_error *error)
{
    if (premaster->client_version == 0 || premaster->client_version > UINT16_MAX) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "client_version is %#x, expected a TLS version such as 0x0303",
                                 premaster->client_version);
    }
    if (premaster->negotiated_version > UINT16_MAX) {
        return request_error_set(
            error, ERROR_CODE(INVALID_ARGUMENT),
            "negotiated_version is %#x, expected 0 or a TLS version such as 0x0303",
            premaster->negotiated_version);
    }
    *padding = (struct padding){.scheme = PADDING_DECRYPT_PREMASTER,
                                .client_version = (uint16_t)premaster->client_version,
                                .alternate_version = (uint16_t)premaster->negotiated_version};
    return true;
}

bool parameters_read(const Batchrsa__Request *message, struct padding *padding,
                     ProtobufCBinaryData *input, struct request_error *error)
{
    switch (message->operation_case) {
    case BATCHRSA__REQUEST__OPERATION_SIGN:
        *input = message->sign->digest;
        return read_sign(message->sign, padding, error);
    case BATCHRSA__REQUEST__OPERATION_DECRYPT:
        *input = message->decrypt->ciphertext;
        return read_decrypt(message->decrypt, padding, error);
    default:
        *input = message->premaster->ciphertext;
        return read_premaster(message->premaster, padding, error);
    }
}

static bool check_restricted_hash(const char *field, const struct hash *hash, int required_nid,
                                  struct request_error *error)
{
    return hash->nid == required_nid ||
           request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                             "%s is %s, but this RSA-PSS key is restricted to %s", field,
                             hash->name, OBJ_nid2ln(required_nid));
}

static bool check_pss_limits(const struct padding *padding, const struct rsa_key *key,
                             struct request_error *error)
{
    const struct pss_limits *limits = &key->limits;
    if (limits->pss_only && padding->scheme != PADDING_SIGN_PSS) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "padding must be PSS: an RSA-PSS key makes only PSS signatures");
    }
    if (limits->hash_nid == 0) {
        return true;
    }
    if (!check_restricted_hash("hash", padding->hash, limits->hash_nid, error) ||
        !check_restricted_hash("mgf1_hash", padding->mgf1_hash, limits->mgf1_hash_nid, error)) {
        return false;
    }
    int salt_length = pss_salt_length(padding, key);
    return salt_length >= limits->min_salt_length ||
           request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                             "salt_length is %d, but this RSA-PSS key requires at least %d",
                             salt_length, limits->min_salt_length);
}

static bool reject_long_hash(const struct padding *padding, const struct rsa_key *key,
                             struct request_error *error)
{
    return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                             "hash %s is too long for a key of %u bits", padding->hash->name,
                             key->base.bits);
}

static bool check_signature_fits(const struct padding *padding, const struct rsa_key *key,
                                 struct request_error *error)
{
    if (signature_fits(padding, key)) {
        return true;
    }
    struct padding unsalted = *padding;
    unsalted.salt_length = 0;
    if (!signature_fits(&unsalted, key)) {
        return reject_long_hash(padding, key, error);
    }
    return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                             "salt_length %d is too long for %s and a key of %u bits",
                             pss_salt_length(padding, key), padding->hash->name, key->base.bits);
}

bool parameters_check(const struct padding *padding, const struct rsa_key *key,
                      ProtobufCBinaryData input, struct request_error *error)
{
    if (!check_pss_limits(padding, key, error)) {
        return false;
    }
    if (padding_signs(padding)) {
        return request_check_digest_size(padding->hash, input.len, error) &&
               check_signature_fits(padding, key, error);
    }
    if (input.len != key->bytes) {
        return request_error_set(error, ERROR_CODE(WRONG_LENGTH),
                                 "ciphertext has %zu bytes, expected %zu", input.len, key->bytes);
    }
    if (padding->scheme == PADDING_DECRYPT_OAEP && key->bytes < 2 * padding->hash->size + 2) {
        return reject_long_hash(padding, key, error);
    }
    return rsa_accepts_var(key, input.data) ||
           request_error_set(error, ERROR_CODE(OUT_OF_RANGE),
                             "ciphertext is not below the modulus");
}
