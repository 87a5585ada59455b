#include "keys/pkcs8.h"

#include <string.h>

#include <openssl/pkcs12.h>

enum {
    VERSION_1 = 0,
    VERSION_2 = 1,
    REQUIRED_FIELD_COUNT = 3, /* version, privateKeyAlgorithm and privateKey */
    PUBLIC_KEY_TAG = V_ASN1_CONTEXT_SPECIFIC | 1,
    ED25519_PUBLIC_KEY_SIZE = 32,
};

bool pkcs8_decrypt(const uint8_t *der, size_t size, pem_password_cb *get_passphrase, void *context,
                   struct pkcs8_der *plaintext)
{
    X509_SIG *encrypted = d2i_X509_SIG(nullptr, &der, (long)size);
    if (encrypted == nullptr) {
        return false;
    }
    const X509_ALGOR *algorithm = nullptr;
    const ASN1_OCTET_STRING *ciphertext = nullptr;
    X509_SIG_get0(encrypted, &algorithm, &ciphertext);

    char passphrase[PEM_BUFSIZE];
    int passphrase_length = get_passphrase(passphrase, sizeof passphrase, 0, context);
    ASN1_TYPE *content = nullptr;
    if (passphrase_length >= 0) {
        content = PKCS12_item_decrypt_d2i(algorithm, ASN1_ITEM_rptr(ASN1_ANY), passphrase,
                                          passphrase_length, ciphertext, 1);
    }
    explicit_bzero(passphrase, sizeof passphrase);
    int content_size = content != nullptr ? i2d_ASN1_TYPE(content, &plaintext->bytes) : 0;
    plaintext->size = content_size > 0 ? (size_t)content_size : 0;
    ASN1_TYPE_free(content);
    X509_SIG_free(encrypted);
    return true;
}

static bool is_version_2(const ASN1_SEQUENCE_ANY *fields)
{
    return sk_ASN1_TYPE_num(fields) >= REQUIRED_FIELD_COUNT &&
           ASN1_TYPE_get(sk_ASN1_TYPE_value(fields, 0)) == V_ASN1_INTEGER &&
           ASN1_TYPE_get(sk_ASN1_TYPE_value(fields, 1)) == V_ASN1_SEQUENCE &&
           ASN1_TYPE_get(sk_ASN1_TYPE_value(fields, 2)) == V_ASN1_OCTET_STRING &&
           ASN1_INTEGER_get(sk_ASN1_TYPE_value(fields, 0)->value.integer) == VERSION_2;
}

/* RFC 5958 tags the field implicitly. Rust's ring before 0.17 wrote an explicit tag. */
static void extract_public_field(const ASN1_TYPE *field, struct pkcs8_der *public_field)
{
    uint8_t *bytes = nullptr;
    int size = i2d_ASN1_TYPE(field, &bytes);
    if (size > 0 && (bytes[0] & ~V_ASN1_CONSTRUCTED) == PUBLIC_KEY_TAG) {
        *public_field = (struct pkcs8_der){bytes, (size_t)size};
    } else {
        OPENSSL_free(bytes);
    }
}

bool pkcs8_convert_version_2(const uint8_t *der, size_t size, struct pkcs8_der *version_1,
                             struct pkcs8_der *public_field)
{
    ASN1_SEQUENCE_ANY *fields = d2i_ASN1_SEQUENCE_ANY(nullptr, &der, (long)size);
    ASN1_TYPE *last_field = nullptr;
    int encoded_size = 0;
    if (is_version_2(fields) &&
        ASN1_INTEGER_set(sk_ASN1_TYPE_value(fields, 0)->value.integer, VERSION_1)) {
        if (sk_ASN1_TYPE_num(fields) > REQUIRED_FIELD_COUNT) {
            last_field = sk_ASN1_TYPE_pop(fields);
        }
        while (sk_ASN1_TYPE_num(fields) > REQUIRED_FIELD_COUNT) {
            ASN1_TYPE_free(sk_ASN1_TYPE_pop(fields));
        }
        encoded_size = i2d_ASN1_SEQUENCE_ANY(fields, &version_1->bytes);
    }
    if (encoded_size > 0) {
        version_1->size = (size_t)encoded_size;
        if (last_field != nullptr) {
            extract_public_field(last_field, public_field);
        }
    }
    ASN1_TYPE_free(last_field);
    sk_ASN1_TYPE_pop_free(fields, ASN1_TYPE_free);
    return encoded_size > 0;
}

bool pkcs8_check_public_field(const struct pkcs8_der *public_field, const EVP_PKEY *key)
{
    if (public_field->size == 0 || !EVP_PKEY_is_a(key, "ED25519")) {
        return true;
    }
    uint8_t expected[ED25519_PUBLIC_KEY_SIZE];
    size_t size = sizeof expected;
    /* With either kind of tag, the key is the end of the field. */
    return EVP_PKEY_get_raw_public_key(key, expected, &size) && public_field->size > size &&
           memcmp(public_field->bytes + public_field->size - size, expected, size) == 0;
}
