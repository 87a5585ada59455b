#include "cli/check_proof.h"

#include <string.h>

#include <openssl/evp.h>
#include <openssl/prov_ssl.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "cli/cli.h"

static bool randomize(uint8_t *bytes, int size)
{
    if (RAND_bytes(bytes, size) != 1) {
        cli_warn("the system gave no random bytes");
        return false;
    }
    return true;
}

bool prove_signing(const struct remote *remote, const char *name, const struct keyref *ref,
                   const struct remote_key *key)
{
    /* Where the file claims no limits, as a plain public key does, the daemon's hold. */
    struct keyref limited = *ref;
    if (ref->pss.hash == BATCHRSA_HASH_UNSET && key->pss.only) {
        limited.type = &key_type_pss;
        limited.pss = key->pss;
    }
    uint8_t message[32];
    uint8_t digest[HASH_MAX_BYTES];
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    EVP_MD_CTX *verifier = keyref_plan_signature(&limited, &request);
    if (verifier == NULL) {
        cli_warn("%s: cannot verify this key's signatures", name);
        return false;
    }
    uint8_t signature[BATCHRSA_MAX_OUTPUT];
    size_t size = 0;
    bool ok = randomize(message, sizeof message) &&
              keyref_set_message(&request, message, sizeof message, digest) &&
              remote_call(remote, name, ref, &request, signature, &size);
    if (ok && EVP_DigestVerify(verifier, signature, size, message, sizeof message) != 1) {
        cli_warn("%s: the daemon's signature does not verify", name);
        ok = false;
    }
    EVP_MD_CTX_free(verifier);
    return ok;
}

static bool encrypt_secret(const struct keyref *ref, bool oaep,
                           const uint8_t secret[BATCHRSA_PREMASTER_SIZE], uint8_t *ciphertext)
{
    EVP_PKEY *key = keyref_public_key(ref);
    EVP_PKEY_CTX *context = key != NULL ? EVP_PKEY_CTX_new(key, NULL) : NULL;
    size_t size = ref->modulus_size;
    bool ok = context != NULL && EVP_PKEY_encrypt_init(context) == 1;
    if (ok && oaep) {
        ok = EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) == 1 &&
             EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha256()) == 1;
    }
    ok = ok && EVP_PKEY_encrypt(context, ciphertext, &size, secret, BATCHRSA_PREMASTER_SIZE) == 1;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    return ok;
}

bool prove_decryption(const struct remote *remote, const char *name, const struct keyref *ref,
                      const struct remote_key *key)
{
    /* Shaped like a premaster secret, which suits OAEP as well as any message. */
    uint8_t secret[BATCHRSA_PREMASTER_SIZE] = {TLS1_2_VERSION >> 8, TLS1_2_VERSION & 0xff};
    uint8_t ciphertext[BATCHRSA_MAX_OUTPUT];
    if (!randomize(secret + 2, sizeof secret - 2)) {
        return false;
    }
    if (!encrypt_secret(ref, key->may_decrypt, secret, ciphertext)) {
        cli_warn("%s: cannot encrypt to this key", name);
        return false;
    }
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.operation = key->may_decrypt ? BATCHRSA_DECRYPT_OAEP : BATCHRSA_DECRYPT_PREMASTER;
    request.client_version = TLS1_2_VERSION;
    request.input = ciphertext;
    request.input_size = ref->modulus_size;
    uint8_t plaintext[BATCHRSA_MAX_OUTPUT];
    size_t size = 0;
    if (!remote_call(remote, name, ref, &request, plaintext, &size)) {
        return false;
    }
    if (size != sizeof secret || memcmp(plaintext, secret, size) != 0) {
        cli_warn("%s: the daemon's decryption is wrong", name);
        return false;
    }
    return true;
}
