/* The DER of key references and of the public keys in them. */
#include "keyref.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/asn1t.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include "asn1_string.h"
#include "boringssl_compat.h"

static const char magic[] = KEYREF_MAGIC;

static const struct key_type *const key_types[] = {
    &key_type_rsa, &key_type_pss, &key_type_p256, &key_type_p384, &key_type_ed25519, NULL};

enum {
    NEWEST_VERSION = 3
};
enum {
    FIELD_MAGIC,
    FIELD_VERSION,
    FIELD_PUBLIC_KEY,
    FIELD_SOCKET
};

/* For reading a SubjectPublicKeyInfo: X509_PUBKEY would run every provider's decoders on it. */
typedef struct {
    X509_ALGOR *algorithm;
    ASN1_BIT_STRING *numbers;
} key_info;

/* clang-format off */
ASN1_SEQUENCE(key_info) = {
    ASN1_SIMPLE(key_info, algorithm, X509_ALGOR),
    ASN1_SIMPLE(key_info, numbers, ASN1_BIT_STRING),
} static_ASN1_SEQUENCE_END(key_info)

X509_PUBKEY *keyref_make_key_info(const struct keyref *ref, bool for_id)
/* clang-format on */
{
    X509_PUBKEY *info = X509_PUBKEY_new();
    if (info == NULL || !ref->type->write(ref, for_id, info)) {
        X509_PUBKEY_free(info);
        return NULL;
    }
    return info;
}

static bool compute_id(struct keyref *ref)
{
    uint8_t *der = NULL;
    X509_PUBKEY *info = keyref_make_key_info(ref, true);
    int size = info != NULL ? i2d_X509_PUBKEY(info, &der) : 0;
    bool ok = size > 0 && EVP_Digest(der, (size_t)size, ref->id.bytes, NULL, EVP_sha256(), NULL);
    X509_PUBKEY_free(info);
    OPENSSL_free(der);
    return ok;
}

bool keyref_knows_type(unsigned id)
{
    size_t i = 0;
    while (key_types[i] != NULL && key_types[i]->id != id) {
        i++;
    }
    return key_types[i] != NULL;
}

bool keyref_from_pkey(struct keyref *ref, const EVP_PKEY *key)
{
    uint8_t *der = NULL;
    int size = i2d_PUBKEY(key, &der);
    bool ok = size > 0 && keyref_from_public_der(ref, der, (size_t)size);
    OPENSSL_free(der);
    return ok;
}

bool keyref_from_public_der(struct keyref *ref, const uint8_t *der, size_t size)
{
    key_info *info = (key_info *)ASN1_item_d2i(NULL, &der, (long)size, ASN1_ITEM_rptr(key_info));
    bool ok = false;
    for (size_t i = 0; info != NULL && !ok && key_types[i] != NULL; i++) {
        *ref = (struct keyref){.type = key_types[i]};
        ok = OBJ_obj2nid(info->algorithm->algorithm) == ref->type->nid &&
             ref->type->read(ref, info->algorithm->parameter, info->numbers);
    }
    ASN1_item_free((ASN1_VALUE *)info, ASN1_ITEM_rptr(key_info));
    return ok && compute_id(ref);
}

/* ---- References ---- */

const char *keyref_socket(const struct keyref *ref, const char *override)
{
    if (override != NULL) {
        return override;
    }
    const char *from_environment = secure_getenv("BATCHRSA_SOCKET");
    if (from_environment != NULL && from_environment[0] != '\0') {
        return from_environment;
    }
    return ref != NULL && ref->socket[0] != '\0' ? ref->socket : BATCHRSA_DEFAULT_SOCKET;
}

bool keyref_set_socket(struct keyref *ref, const char *path)
{
    path = keyref_socket(NULL, path);
    char folder[KEYREF_SOCKET_BYTES] = "";
    bool relative = path[0] != '/';
    if (path[0] == '\0' || (relative && getcwd(folder, sizeof folder) == NULL)) {
        return false;
    }
    char whole[KEYREF_SOCKET_BYTES] = "";
    int length = snprintf(whole, sizeof whole, "%s%s%s", folder, relative ? "/" : "", path);
    if (length < 0 || (size_t)length >= sizeof whole) {
        return false;
    }
    memcpy(ref->socket, whole, sizeof whole);
    return true;
}

/* NULL if the field is missing, or of another type. */
static const ASN1_STRING *field(const ASN1_SEQUENCE_ANY *fields, int index, int type)
{
    const ASN1_TYPE *value = sk_ASN1_TYPE_value(fields, index);
    return value != NULL && ASN1_TYPE_get(value) == type ? value->value.asn1_string : NULL;
}

static bool copy_socket(struct keyref *ref, const ASN1_STRING *socket)
{
    size_t length = ASN1_STRING_get_length(socket);
    if (length >= sizeof ref->socket) {
        return false;
    }
    if (length > 0) {
        memcpy(ref->socket, ASN1_STRING_get0_data(socket), length);
    }
    return strlen(ref->socket) == length;
}

static enum keyref_result parse_fields(struct keyref *ref, const ASN1_SEQUENCE_ANY *fields)
{
    const ASN1_STRING *version = field(fields, FIELD_VERSION, V_ASN1_INTEGER);
    const ASN1_STRING *key = field(fields, FIELD_PUBLIC_KEY, V_ASN1_SEQUENCE);
    const ASN1_STRING *socket = field(fields, FIELD_SOCKET, V_ASN1_OCTET_STRING);
    long number = version != NULL ? ASN1_INTEGER_get(version) : 0;
    if (number > NEWEST_VERSION) {
        return KEYREF_TOO_NEW;
    }
    bool ok =
        number >= 1 && key != NULL && socket != NULL &&
        keyref_from_public_der(ref, ASN1_STRING_get0_data(key), ASN1_STRING_get_length(key)) &&
        copy_socket(ref, socket);
    return ok ? KEYREF_OK : KEYREF_DAMAGED;
}

/* Looks at the first field alone, since what is not ours may be a private key: none is copied. */
static bool starts_with_magic(const uint8_t *der, size_t size)
{
    if (size < 2 || der[0] != (V_ASN1_SEQUENCE | V_ASN1_CONSTRUCTED)) {
        return false;
    }
    size_t start = 2 + (der[1] > 0x80 ? der[1] - 0x80U : 0);
    return size >= start + 2 + strlen(magic) && der[start] == V_ASN1_UTF8STRING &&
           der[start + 1] == strlen(magic) && memcmp(der + start + 2, magic, strlen(magic)) == 0;
}

enum keyref_result keyref_parse_der(struct keyref *ref, const uint8_t *der, size_t size)
{
    if (!starts_with_magic(der, size)) {
        return KEYREF_NOT_A_REFERENCE;
    }
    ERR_set_mark();
    ASN1_SEQUENCE_ANY *fields = d2i_ASN1_SEQUENCE_ANY(NULL, &der, (long)size);
    enum keyref_result result = fields != NULL ? parse_fields(ref, fields) : KEYREF_DAMAGED;
    sk_ASN1_TYPE_pop_free(fields, ASN1_TYPE_free);
    ERR_pop_to_mark();
    return result;
}
