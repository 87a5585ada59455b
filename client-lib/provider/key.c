/* Allocation of struct provider_key, and contexts for the ordinary key that it wraps. */
#include "provider/provider.h"

struct provider_key *provider_key_new(struct provider *provider, const char *type)
{
    struct provider_key *key = OPENSSL_zalloc(sizeof *key);
    if (key != NULL) {
        key->provider = provider;
        key->type = type;
    }
    return key;
}

void provider_key_free(struct provider_key *key)
{
    if (key != NULL) {
        EVP_PKEY_free(key->ordinary);
        OPENSSL_free(key);
    }
}

EVP_PKEY_CTX *provider_key_maker(const struct provider *provider, const char *type)
{
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(provider->library, type, OTHER_PROVIDERS);
    if (maker == NULL) {
        provider_fail(provider, REASON_NO_ORDINARY_KEYS, "load the default provider too");
    }
    return maker;
}

EVP_PKEY_CTX *provider_key_context(const struct provider_key *key)
{
    return EVP_PKEY_CTX_new_from_pkey(key->provider->library, key->ordinary, OTHER_PROVIDERS);
}

struct provider_key *provider_key_from_reference(struct provider *provider,
                                                 const struct keyref *ref)
{
    const char *socket = keyref_socket(ref, provider->socket[0] != '\0' ? provider->socket : NULL);
    struct provider_key *key = provider_key_new(provider, ref->type->name);
    if (key == NULL) {
        return NULL;
    }
    key->ordinary = keyref_public_key_in(ref, provider_key_maker(provider, key->type));
    bool made = key->ordinary != NULL;
    if (made && OPENSSL_strlcpy(key->socket, socket, sizeof key->socket) >= sizeof key->socket) {
        made = provider_fail(provider, BATCHRSA_ERROR_ARGUMENT, "socket is too long: %s", socket);
    }
    if (!made) {
        provider_key_free(key);
        return NULL;
    }
    key->id = ref->id;
    key->pss = ref->pss;
    memcpy(key->recorded_socket, ref->socket, sizeof ref->socket);
    key->reference = ref->type;
    key->has_public = true;
    key->has_private = true;
    return key;
}
