/* The signature that the project's own programs ask of a key when the user names none. */
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "keyref.h"

static const EVP_MD *digest_of(const struct batchrsa_request *request)
{
    const struct hash *hash = hash_by_id(request->hash);
    return hash != NULL ? EVP_get_digestbynid(hash->nid) : NULL;
}

EVP_MD_CTX *keyref_plan_signature(const struct keyref *ref, struct batchrsa_request *request)
{
    const struct keyref_pss *pss = &ref->pss;
    bool restricted = pss->hash != BATCHRSA_HASH_UNSET;
    request->operation = ref->type->signature;
    request->hash = restricted ? pss->hash : ref->type->hash;
    request->mgf1_hash = pss->mgf1_hash;
    if (pss->only) {
        request->salt_length =
            restricted ? pss->min_salt_length : EVP_MD_get_size(digest_of(request));
    }

    /* A verifier takes its padding and MGF1 hash from the key. */
    EVP_PKEY *key = keyref_public_key(ref);
    EVP_MD_CTX *verifier = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    bool ok = key != NULL && verifier != NULL &&
              EVP_DigestVerifyInit(verifier, &settings, digest_of(request), NULL, key) > 0 &&
              (!pss->only || EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, request->salt_length) > 0);
    EVP_PKEY_free(key);
    if (!ok) {
        EVP_MD_CTX_free(verifier);
        return NULL;
    }
    return verifier;
}

bool keyref_set_message(struct batchrsa_request *request, const uint8_t *message, size_t size,
                        uint8_t digest[HASH_MAX_BYTES])
{
    const EVP_MD *type = digest_of(request);
    request->input = type != NULL ? digest : message;
    request->input_size = type != NULL ? (size_t)EVP_MD_get_size(type) : size;
    return type == NULL || EVP_Digest(message, size, digest, NULL, type, NULL);
}
