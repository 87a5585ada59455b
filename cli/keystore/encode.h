/* Encodes keys and references in PEM. Only the files of this directory include it. */
#ifndef CLI_KEYSTORE_ENCODE_H
#define CLI_KEYSTORE_ENCODE_H

#include <openssl/types.h>

#include "formats/keyref.h"
#include "rsa/cooperative/split.h"

/* Each returns a memory BIO that the caller frees, or NULL on failure, which it reports. */

/* PKCS #8, encrypted unless passphrase_file is NULL. */
[[nodiscard]] BIO *encode_private_key(const EVP_PKEY *key, const char *passphrase_file);
[[nodiscard]] BIO *encode_split(const struct split *split);
[[nodiscard]] BIO *encode_reference(const struct keyref *ref);

#endif
