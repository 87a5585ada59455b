#include "cli/keystore/encode.h"

#include <openssl/pem.h>
#include <openssl/pkcs12.h>

#include "cli/cli.h"
#include "keys/decode.h"

enum {
    PBKDF2_ROUNDS = 100000, /* the daemon computes them for each key that it decodes */
    PBKDF2_SALT_BYTES = 16,
};

static BIO *finish_encoding(BIO *pem, bool encoded, const char *object_name)
{
    if (!encoded) {
        cli_warn("OpenSSL cannot encode the %s", object_name);
        BIO_free(pem);
        return NULL;
    }
    return pem;
}

[[nodiscard]] static bool write_encrypted_key(BIO *pem, const EVP_PKEY *key, const char *passphrase,
                                              int length)
{
    PKCS8_PRIV_KEY_INFO *plain = EVP_PKEY2PKCS8(key);
    X509_SIG *encrypted = NULL;
    if (plain != NULL) {
        encrypted = PKCS8_encrypt(-1, EVP_aes_256_cbc(), passphrase, length, NULL,
                                  PBKDF2_SALT_BYTES, PBKDF2_ROUNDS, plain);
    }
    bool ok = encrypted != NULL && PEM_write_bio_PKCS8(pem, encrypted);
    X509_SIG_free(encrypted);
    PKCS8_PRIV_KEY_INFO_free(plain);
    return ok;
}

BIO *encode_private_key(const EVP_PKEY *key, const char *passphrase_file)
{
    char passphrase[PEM_BUFSIZE];
    int length = 0;
    if (passphrase_file != NULL) {
        const char *error = key_passphrase_read(passphrase_file, passphrase, PEM_BUFSIZE, &length);
        if (error != NULL || length == 0) {
            cli_warn("%s: %s", passphrase_file, error != NULL ? error : "its first line is empty");
            return NULL;
        }
    }
    BIO *pem = cli_need(BIO_new(BIO_s_secmem()));
    bool encoded = passphrase_file != NULL
                       ? write_encrypted_key(pem, key, passphrase, length)
                       : PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    OPENSSL_cleanse(passphrase, sizeof passphrase);
    return finish_encoding(pem, encoded, "private key");
}

BIO *encode_split(const struct split *split)
{
    BIO *pem = cli_need(BIO_new(BIO_s_secmem()));
    return finish_encoding(pem, split_write(split, pem), "split exponent");
}

BIO *encode_reference(const struct keyref *ref)
{
    BIO *pem = cli_need(BIO_new(BIO_s_mem()));
    return finish_encoding(pem, keyref_write_pem(ref, pem), "key reference");
}
