/* Finds the public key in a certificate, public key or key reference. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "boringssl_compat.h"
#include "keyref.h"

enum {
    MAX_FILE_SIZE = 1 << 20
};

/* Below, a function's result is NULL for success, and otherwise the cause. */
static const char unrecognised[] =
    "not a certificate, public key or key reference (in DER, or PEM as ASCII or UTF-8)";
static const char damaged[] = "the key reference is damaged";
static const char private_key[] =
    "this is a private key; give its certificate, public key or key reference";

static EVP_PKEY *decode_public_key(const uint8_t *der, long size)
{
    const uint8_t *cursor = der;
    X509 *certificate = d2i_X509(NULL, &cursor, size);
    if (certificate != NULL) {
        EVP_PKEY *key = X509_get_pubkey(certificate);
        X509_free(certificate);
        return key;
    }
    cursor = der;
    EVP_PKEY *key = d2i_PUBKEY(NULL, &cursor, size);
    cursor = der;
    return key != NULL ? key : d2i_PublicKey(EVP_PKEY_RSA, NULL, &cursor, size);
}

/* Reads a certificate or a SubjectPublicKeyInfo with no EVP_PKEY, which may lack RSA-PSS. */
static bool parse_key_info(struct keyref *ref, const uint8_t *der, long size)
{
    const uint8_t *cursor = der;
    X509 *certificate = d2i_X509(NULL, &cursor, size);
    if (certificate == NULL) {
        return keyref_from_public_der(ref, der, (size_t)size);
    }
    uint8_t *info = NULL;
    int info_size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &info);
    bool ok = info_size > 0 && keyref_from_public_der(ref, info, (size_t)info_size);
    OPENSSL_free(info);
    X509_free(certificate);
    return ok;
}

static const char *parse_der(struct keyref *ref, const uint8_t *der, long size)
{
    switch (keyref_parse_der(ref, der, (size_t)size)) {
    case KEYREF_OK:
        return NULL;
    case KEYREF_DAMAGED:
        return damaged;
    case KEYREF_TOO_NEW:
        return "the key reference needs a later release of batchrsa";
    case KEYREF_NOT_A_REFERENCE:
        break;
    }
    if (parse_key_info(ref, der, size)) {
        return NULL;
    }
    /* What remains is PKCS #1, an encoding that is not DER, or an unsupported key. */
    EVP_PKEY *key = decode_public_key(der, size);
    if (key == NULL) {
        return unrecognised;
    }
    bool usable = keyref_from_pkey(ref, key);
    EVP_PKEY_free(key);
    return usable ? NULL : "its key is not RSA of at most 8192 bits, P-256, P-384 or Ed25519";
}

static const char *parse_pem_block(struct keyref *ref, const char *label, const uint8_t *der,
                                   long size)
{
    if (strstr(label, "PRIVATE KEY") != NULL) {
        return private_key;
    }
    if (strstr(label, "PARAMETERS") != NULL) {
        return unrecognised; /* Diffie-Hellman's would pass for a PKCS #1 public key */
    }
    const char *cause = parse_der(ref, der, size);
    return cause == unrecognised && strcmp(label, KEYREF_PEM_LABEL) == 0 ? damaged : cause;
}

static const char *parse_pem(struct keyref *ref, const uint8_t *text, size_t size)
{
    BIO *in = BIO_new_mem_buf(text, (int)size);
    const char *cause = unrecognised;
    while (in != NULL && (cause == unrecognised || cause == private_key)) {
        char *label = NULL;
        char *header = NULL;
        uint8_t *der = NULL;
        long der_size = 0;
        if (!PEM_read_bio_ex(in, &label, &header, &der, &der_size,
                             PEM_FLAG_SECURE | PEM_FLAG_EAY_COMPATIBLE)) {
            if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
                cause = "its PEM text is damaged or cut short";
            }
            break;
        }
        const char *found = parse_pem_block(ref, label, der, der_size);
        cause = found == unrecognised ? cause : found;
        OPENSSL_secure_free(label);
        OPENSSL_secure_free(header);
        OPENSSL_secure_clear_free(der, (size_t)der_size);
    }
    BIO_free(in);
    return cause;
}

static const char *parse_content(struct keyref *ref, const uint8_t *content, size_t size)
{
    if (size == 0) {
        return "the file is empty";
    }
    ERR_set_mark();
    const char *cause = parse_pem(ref, content, size);
    if (cause == unrecognised) {
        cause = parse_der(ref, content, (long)size);
    }
    ERR_pop_to_mark();
    return cause;
}

static const char *parse_file(struct keyref *ref, FILE *file)
{
    uint8_t *content = OPENSSL_malloc(MAX_FILE_SIZE);
    if (content == NULL) {
        return strerror(ENOMEM);
    }
    /* The file may hold a private key too, so stdio gets no copy and ours is wiped. */
    setvbuf(file, NULL, _IONBF, 0);
    size_t size = fread(content, 1, MAX_FILE_SIZE, file);
    const char *cause = ferror(file) ? strerror(errno) : parse_content(ref, content, size);
    OPENSSL_clear_free(content, size);
    return cause;
}

bool keyref_read_public(struct keyref *ref, const char *path, char error[KEYREF_ERROR_BYTES])
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        snprintf(error, KEYREF_ERROR_BYTES, "%s: %s", path, strerror(errno));
        return false;
    }
    const char *cause = parse_file(ref, file);
    fclose(file);
    if (cause != NULL) {
        snprintf(error, KEYREF_ERROR_BYTES, "%s: %s", path, cause);
    }
    return cause == NULL;
}

enum batchrsa_error batchrsa_key_id_from_file(const char *path, struct batchrsa_key_id *id)
{
    if (path == NULL || id == NULL) {
        return BATCHRSA_ERROR_ARGUMENT;
    }
    struct keyref ref;
    char error[KEYREF_ERROR_BYTES];
    if (!keyref_read_public(&ref, path, error)) {
        return BATCHRSA_ERROR_KEY_FILE;
    }
    *id = ref.id;
    return BATCHRSA_OK;
}
