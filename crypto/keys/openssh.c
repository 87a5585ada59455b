#include "keys/openssh.h"

#include <stdio.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

enum {
    UINT32_SIZE = 4,
    ED25519_KEY_SIZE = 32,
    MAX_MPINT_SIZE = 2049, /* 16384 bits, OpenSSH's own limit, and a sign byte */
};

/* Unread input. A read past the end sets `bytes` to null, and all later reads fail too. */
struct span {
    const uint8_t *bytes;
    size_t size;
};

static struct span read_bytes(struct span *input, size_t size)
{
    if (input->bytes == nullptr || size > input->size) {
        *input = (struct span){};
        return *input;
    }
    struct span field = {input->bytes, size};
    *input = (struct span){input->bytes + size, input->size - size};
    return field;
}

static uint32_t read_uint32(struct span *input)
{
    struct span field = read_bytes(input, UINT32_SIZE);
    uint32_t value = 0;
    for (size_t i = 0; i < field.size; i++) {
        value = value << 8 | field.bytes[i];
    }
    return value;
}

static struct span read_string(struct span *input)
{
    uint32_t size = read_uint32(input);
    return read_bytes(input, size);
}

/* Returns a number that `pool` owns, or null. */
static BIGNUM *read_mpint(struct span *input, BN_CTX *pool)
{
    struct span field = read_string(input);
    BIGNUM *number = BN_CTX_get(pool);
    if (number == nullptr || field.size == 0 || field.size > MAX_MPINT_SIZE) {
        return nullptr;
    }
    BN_set_flags(number, BN_FLG_CONSTTIME);
    return BN_bin2bn(field.bytes, (int)field.size, number);
}

static bool equals_text(struct span field, const char *text)
{
    return field.bytes != nullptr && field.size == strlen(text) &&
           memcmp(field.bytes, text, field.size) == 0;
}

static bool push_number(OSSL_PARAM_BLD *builder, const char *name, const BIGNUM *number)
{
    return number != nullptr && OSSL_PARAM_BLD_push_BN(builder, name, number);
}

/* Returns d mod (prime - 1), which `pool` owns, or null. */
static BIGNUM *compute_crt_exponent(const BIGNUM *d, const BIGNUM *prime, BN_CTX *pool)
{
    BIGNUM *order = BN_CTX_get(pool);
    BIGNUM *exponent = BN_CTX_get(pool);
    bool is_computed = exponent != nullptr && BN_sub(order, prime, BN_value_one()) &&
                       BN_mod(exponent, d, order, pool);
    return is_computed ? exponent : nullptr;
}

static bool read_rsa_fields(struct span *input, OSSL_PARAM_BLD *builder, BN_CTX *pool)
{
    const BIGNUM *n = read_mpint(input, pool);
    const BIGNUM *e = read_mpint(input, pool);
    const BIGNUM *d = read_mpint(input, pool);
    const BIGNUM *q_inverse = read_mpint(input, pool);
    const BIGNUM *p = read_mpint(input, pool);
    const BIGNUM *q = read_mpint(input, pool);
    return push_number(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_E, e) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_D, d) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_FACTOR1, p) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_FACTOR2, q) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_COEFFICIENT1, q_inverse) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_EXPONENT1, compute_crt_exponent(d, p, pool)) &&
           push_number(builder, OSSL_PKEY_PARAM_RSA_EXPONENT2, compute_crt_exponent(d, q, pool));
}

static bool read_ecdsa_fields(struct span *input, OSSL_PARAM_BLD *builder, BN_CTX *pool)
{
    read_string(input); /* the curve, which the type's name also gives */
    struct span point = read_string(input);
    return push_number(builder, OSSL_PKEY_PARAM_PRIV_KEY, read_mpint(input, pool)) &&
           OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.bytes,
                                            point.size);
}

static bool read_ed25519_fields(struct span *input, OSSL_PARAM_BLD *builder, BN_CTX *)
{
    struct span public_key = read_string(input);
    struct span seed_and_public_key = read_string(input);
    return public_key.size == ED25519_KEY_SIZE &&
           seed_and_public_key.size == (size_t)2 * ED25519_KEY_SIZE &&
           OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, public_key.bytes,
                                            ED25519_KEY_SIZE) &&
           OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PRIV_KEY,
                                            seed_and_public_key.bytes, ED25519_KEY_SIZE);
}

static const struct key_layout {
    const char *ssh_name;
    const char *openssl_name;
    const char *curve_name; /* or null */
    bool (*read_fields)(struct span *input, OSSL_PARAM_BLD *builder, BN_CTX *pool);
} key_layouts[] = {
    {"ssh-rsa", "RSA", nullptr, read_rsa_fields},
    {"ecdsa-sha2-nistp256", "EC", "P-256", read_ecdsa_fields},
    {"ecdsa-sha2-nistp384", "EC", "P-384", read_ecdsa_fields},
    {"ecdsa-sha2-nistp521", "EC", "P-521", read_ecdsa_fields},
    {"ssh-ed25519", "ED25519", nullptr, read_ed25519_fields},
};

static const struct key_layout *find_layout(struct span type_name)
{
    for (size_t i = 0; i < sizeof key_layouts / sizeof key_layouts[0]; i++) {
        if (equals_text(type_name, key_layouts[i].ssh_name)) {
            return &key_layouts[i];
        }
    }
    return nullptr;
}

/* Returns null on failure. The algorithm's loader checks that the fields are consistent. */
static EVP_PKEY *build_key(const struct key_layout *layout, struct span *input)
{
    BN_CTX *pool = BN_CTX_secure_new();
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *params = nullptr;
    if (pool != nullptr && builder != nullptr) {
        BN_CTX_start(pool);
        if (layout->read_fields(input, builder, pool) &&
            (layout->curve_name == nullptr ||
             OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME,
                                             layout->curve_name, 0))) {
            params = OSSL_PARAM_BLD_to_param(builder);
        }
        BN_CTX_end(pool);
    }
    EVP_PKEY *key = nullptr;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(nullptr, layout->openssl_name, nullptr);
    if (params != nullptr && context != nullptr && EVP_PKEY_fromdata_init(context) > 0) {
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params);
    }
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    BN_CTX_free(pool);
    return key;
}

enum openssh_result openssh_decode_key(const uint8_t *bytes, size_t size,
                                       struct openssh_key *decoded)
{
    static const char magic[] = "openssh-key-v1";
    *decoded = (struct openssh_key){};
    if (size < sizeof magic || memcmp(bytes, magic, sizeof magic) != 0) {
        return OPENSSH_MALFORMED;
    }
    struct span input = {bytes + sizeof magic, size - sizeof magic};
    struct span cipher_name = read_string(&input);
    read_string(&input); /* the KDF's name */
    read_string(&input); /* the KDF's options */
    uint32_t key_count = read_uint32(&input);
    struct span public_section = read_string(&input);
    struct span private_section = read_string(&input);
    struct span type_name = read_string(&public_section);
    if (key_count != 1 || private_section.bytes == nullptr || type_name.size == 0) {
        return OPENSSH_MALFORMED;
    }
    snprintf(decoded->type_name, sizeof decoded->type_name, "%.*s", (int)type_name.size,
             (const char *)type_name.bytes);
    if (!equals_text(type_name, decoded->type_name)) {
        return OPENSSH_MALFORMED; /* it has a null byte, or exceeds SSH's limit of 64 */
    }

    const struct key_layout *layout = find_layout(type_name);
    if (!equals_text(cipher_name, "none")) {
        return layout != nullptr ? OPENSSH_ENCRYPTED : OPENSSH_UNSUPPORTED;
    }
    uint32_t check_value = read_uint32(&private_section);
    if (read_uint32(&private_section) != check_value ||
        !equals_text(read_string(&private_section), decoded->type_name)) {
        return OPENSSH_MALFORMED;
    }
    if (layout == nullptr) {
        return OPENSSH_UNSUPPORTED;
    }
    decoded->key = build_key(layout, &private_section);
    return decoded->key != nullptr ? OPENSSH_OK : OPENSSH_MALFORMED;
}
