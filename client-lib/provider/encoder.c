/*
 * Writes a reference where a program writes or prints a private key: as the reference that it is.
 * Only our own keys come by here, and the ordinary ones among them are passed on.
 */
#include "common/hex.h"
#include "provider/provider.h"

#include <openssl/encoder.h>

struct encoder {
    struct provider *provider;
    const char *output;    /* OpenSSL's names for the format */
    const char *structure; /* NULL for text */
    bool (*write_reference)(const struct keyref *ref, const struct provider_key *key, BIO *out);
    char *cipher; /* NULL unless the key is to be encrypted */
    char *cipher_properties;
};

static bool write_pem(const struct keyref *ref, const struct provider_key *key, BIO *out)
{
    (void)key;
    return keyref_write_pem(ref, out);
}

static bool write_text(const struct keyref *ref, const struct provider_key *key, BIO *out)
{
    char id[2 * BATCHRSA_KEY_ID_SIZE + 1];
    hex_encode(id, ref->id.bytes, sizeof ref->id.bytes);
    return BIO_printf(out, "Key reference: the private key is in batchrsad\nSocket: %s\nId: %s\n",
                      key->socket, id) > 0 &&
           EVP_PKEY_print_public(out, key->ordinary, 0, NULL) > 0;
}

static void *pem_new(struct provider *provider)
{
    struct encoder encoder = {
        .provider = provider,
        .output = "PEM",
        .structure = "PrivateKeyInfo",
        .write_reference = write_pem,
    };
    return OPENSSL_memdup(&encoder, sizeof encoder);
}

static void *text_new(struct provider *provider)
{
    struct encoder encoder = {
        .provider = provider, .output = "TEXT", .write_reference = write_text};
    return OPENSSL_memdup(&encoder, sizeof encoder);
}

static void encoder_free(struct encoder *encoder)
{
    if (encoder != NULL) {
        OPENSSL_free(encoder->cipher);
        OPENSSL_free(encoder->cipher_properties);
        OPENSSL_free(encoder);
    }
}

static bool read_text(const OSSL_PARAM params[], const char *name, char **text)
{
    const OSSL_PARAM *param = OSSL_PARAM_locate_const(params, name);
    if (param == NULL) {
        return true;
    }
    OPENSSL_free(*text);
    *text = NULL;
    return param->data == NULL || OSSL_PARAM_get_utf8_string(param, text, 0);
}

static int set_params(struct encoder *encoder, const OSSL_PARAM params[])
{
    return read_text(params, OSSL_ENCODER_PARAM_CIPHER, &encoder->cipher) &&
           read_text(params, OSSL_ENCODER_PARAM_PROPERTIES, &encoder->cipher_properties);
}

static const OSSL_PARAM *settable_params(void *provider)
{
    static const OSSL_PARAM settable[] = {
        OSSL_PARAM_utf8_string(OSSL_ENCODER_PARAM_CIPHER, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_ENCODER_PARAM_PROPERTIES, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)provider;
    return settable;
}

static int does_selection(void *provider, int selection)
{
    (void)provider;
    return (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) != 0;
}

static bool encode_reference(const struct encoder *encoder, const struct provider_key *key,
                             BIO *out)
{
    if (encoder->cipher != NULL) {
        return provider_fail(encoder->provider, REASON_STAYS_IN_DAEMON,
                             "a reference has no secret to encrypt");
    }
    struct keyref ref;
    if (!keyref_from_pkey(&ref, key->ordinary)) {
        return false;
    }
    OPENSSL_strlcpy(ref.socket, key->recorded_socket, sizeof ref.socket);
    return encoder->write_reference(&ref, key, out);
}

static bool pass_on(const struct encoder *encoder, const struct provider_key *key, BIO *out,
                    int selection, OSSL_PASSPHRASE_CALLBACK *ask, void *ask_argument)
{
    OSSL_ENCODER_CTX *other = OSSL_ENCODER_CTX_new_for_pkey(
        key->ordinary, selection, encoder->output, encoder->structure, OTHER_PROVIDERS);
    bool written =
        other != NULL && OSSL_ENCODER_CTX_set_passphrase_cb(other, ask, ask_argument) &&
        (encoder->cipher == NULL ||
         OSSL_ENCODER_CTX_set_cipher(other, encoder->cipher, encoder->cipher_properties)) &&
        OSSL_ENCODER_to_bio(other, out);
    OSSL_ENCODER_CTX_free(other);
    return written;
}

static int encode(const struct encoder *encoder, OSSL_CORE_BIO *to, const struct provider_key *key,
                  const OSSL_PARAM described[], int selection, OSSL_PASSPHRASE_CALLBACK *ask,
                  void *ask_argument)
{
    (void)described;
    BIO *out = key != NULL ? BIO_new_from_core_bio(encoder->provider->library, to) : NULL;
    if (out == NULL) {
        return 0;
    }
    bool written = key->reference != NULL
                       ? encode_reference(encoder, key, out)
                       : pass_on(encoder, key, out, selection, ask, ask_argument);
    BIO_free(out);
    return written;
}

const OSSL_DISPATCH provider_pem_encoder[] = {
    DISPATCH(ENCODER_NEWCTX, pem_new),
    DISPATCH(ENCODER_FREECTX, encoder_free),
    DISPATCH(ENCODER_SET_CTX_PARAMS, set_params),
    DISPATCH(ENCODER_SETTABLE_CTX_PARAMS, settable_params),
    DISPATCH(ENCODER_DOES_SELECTION, does_selection),
    DISPATCH(ENCODER_ENCODE, encode),
    DISPATCH_END,
};

const OSSL_DISPATCH provider_text_encoder[] = {
    DISPATCH(ENCODER_NEWCTX, text_new),
    DISPATCH(ENCODER_FREECTX, encoder_free),
    DISPATCH(ENCODER_DOES_SELECTION, does_selection),
    DISPATCH(ENCODER_ENCODE, encode),
    DISPATCH_END,
};
