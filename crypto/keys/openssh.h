/* Decodes OpenSSH's private key format, "openssh-key-v1", which OpenSSL does not read. */
#ifndef KEYS_OPENSSH_H
#define KEYS_OPENSSH_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/types.h>

enum openssh_result {
    OPENSSH_OK,
    OPENSSH_MALFORMED,
    OPENSSH_ENCRYPTED,   /* with bcrypt_pbkdf, which OpenSSL lacks */
    OPENSSH_UNSUPPORTED, /* such as a DSA key, or a handle for a FIDO token */
};

struct openssh_key {
    EVP_PKEY *key;      /* for OPENSSH_OK. The caller frees it */
    char type_name[65]; /* such as "ssh-ed25519", unless the result is OPENSSH_MALFORMED */
};

/* `bytes` is the content of an OPENSSH PRIVATE KEY block. */
[[nodiscard]] enum openssh_result openssh_decode_key(const uint8_t *bytes, size_t size,
                                                     struct openssh_key *decoded);

#endif
