#include "tls/request.h"

#include <string.h>

#include <openssl/bytestring.h>
#include <openssl/sha.h>

#include "proto/hash.h"

enum {
    /* A SubjectPublicKeyInfo with the longest modulus and exponent */
    MAX_PUBLIC_KEY_SIZE = 2 * BATCHRSA_MAX_OUTPUT + 64,
    MIN_PADDING_SIZE = 11, /* RFC 8017, 7.2.1 */
};

/*
 * EVP_marshal_public_key() writes the form that an id hashes for every key type that libssl
 * supports. Unlike keyref_from_pkey(), it neither allocates nor validates the key again.
 */
bool tls_get_key_id(const SSL *ssl, struct batchrsa_key_id *id)
{
    const X509 *certificate = SSL_get_certificate(ssl);
    const EVP_PKEY *key = certificate != nullptr ? X509_get0_pubkey(certificate) : nullptr;
    uint8_t der[MAX_PUBLIC_KEY_SIZE];
    size_t size = 0;
    CBB builder;
    CBB_init_fixed(&builder, der, sizeof der);
    if (key == nullptr || !EVP_marshal_public_key(&builder, key) ||
        !CBB_finish(&builder, nullptr, &size)) {
        CBB_cleanup(&builder);
        return false;
    }
    SHA256(der, size, id->bytes);
    return true;
}

enum batchrsa_error tls_build_signature_request(uint16_t algorithm, const uint8_t *message,
                                                size_t size, uint8_t digest[EVP_MAX_MD_SIZE],
                                                struct batchrsa_request *request)
{
    *request = (struct batchrsa_request)BATCHRSA_REQUEST_INIT;
    switch (SSL_get_signature_algorithm_key_type(algorithm)) {
    case EVP_PKEY_RSA:
        request->operation =
            SSL_is_signature_algorithm_rsa_pss(algorithm) ? BATCHRSA_SIGN_PSS : BATCHRSA_SIGN_PKCS1;
        break;
    case EVP_PKEY_EC:
        request->operation = BATCHRSA_SIGN_ECDSA;
        break;
    case EVP_PKEY_ED25519:
        request->operation = BATCHRSA_SIGN_ED25519;
        request->input = message;
        request->input_size = size;
        return BATCHRSA_OK;
    default:
        return BATCHRSA_ERROR_UNSUPPORTED;
    }

    const EVP_MD *digest_type = SSL_get_signature_algorithm_digest(algorithm);
    const struct hash *hash =
        digest_type != nullptr ? hash_by_nid(EVP_MD_type(digest_type)) : nullptr;
    if (hash == nullptr) {
        return BATCHRSA_ERROR_UNSUPPORTED;
    }
    request->hash = (enum batchrsa_hash)hash->id;
    request->input = digest;
    request->input_size = hash->size;
    return EVP_Digest(message, size, digest, nullptr, digest_type, nullptr) ? BATCHRSA_OK
                                                                            : BATCHRSA_ERROR_SYSTEM;
}

/*
 * libssl does not expose the version of the ClientHello. It is the negotiated version, unless the
 * client offered more than the server enables: then it is TLS 1.2, or TLS 1.3 in the legacy field.
 * libssl compares the premaster with the exact version again, in constant time.
 */
void tls_build_premaster_request(const SSL *ssl, const uint8_t *ciphertext, size_t size,
                                 struct batchrsa_request *request)
{
    uint16_t version = (uint16_t)SSL_version(ssl);
    *request = (struct batchrsa_request)BATCHRSA_REQUEST_INIT;
    request->operation = BATCHRSA_DECRYPT_PREMASTER;
    request->input = ciphertext;
    request->input_size = size;
    request->client_version = version;
    if (SSL_is_dtls(ssl)) {
        request->alternate_version = DTLS1_2_VERSION;
    } else {
        request->alternate_version = version < TLS1_2_VERSION ? TLS1_2_VERSION : TLS1_3_VERSION;
    }
}

/* The daemon has replaced a malformed premaster, so the padding is the same for every input. */
bool tls_pad_premaster(const uint8_t *premaster, size_t premaster_size, uint8_t *block,
                       size_t block_size)
{
    if (premaster_size != BATCHRSA_PREMASTER_SIZE ||
        block_size < premaster_size + MIN_PADDING_SIZE) {
        return false;
    }
    size_t padding_size = block_size - premaster_size;
    memset(block, 0xff, padding_size);
    block[0] = 0;
    block[1] = 2;
    block[padding_size - 1] = 0;
    memcpy(block + padding_size, premaster, premaster_size);
    return true;
}
