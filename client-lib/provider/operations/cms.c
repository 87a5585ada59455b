#include "provider/operations/cms.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <openssl/provider.h>

enum {
    MAX_FRAME_COUNT = 16, /* twice the distance to the CMS function in a build without inlining */
};

static bool is_content_key_size(const struct provider *provider, size_t size)
{
    /* RC2 with 40 or 64 bits, and DES, are only in the legacy provider. */
    if (size == 5 || size == 8) {
        return OSSL_PROVIDER_available(provider->library, "legacy");
    }
    return size == 16 || size == 24 || size == 32;
}

/*
 * Other callers decrypt messages of any length, and only the call stack identifies CMS. It passes
 * no parameter in OpenSSL 3.0 or 4.0.1. The releases in between disable implicit rejection, but
 * so does .NET.
 */
static bool is_called_by_cms(void)
{
    void *frames[MAX_FRAME_COUNT];
    int frame_count = backtrace(frames, MAX_FRAME_COUNT);
    for (int i = 0; i < frame_count; i++) {
        Dl_info symbol;
        if (dladdr(frames[i], &symbol) && symbol.dli_sname != nullptr &&
            strcmp(symbol.dli_sname, "CMS_decrypt_set1_pkey_and_peer") == 0) {
            return true;
        }
    }
    return false;
}

bool cms_should_skip_recipient(const struct provider *provider, size_t plaintext_size)
{
    /*
     * Until there is a key to preserve, a wrong length is better than a failure: OpenSSL 4.1
     * reports it, whereas after a failure CMS decrypts the content with a random key.
     */
    static thread_local bool has_returned_content_key;
    if (is_content_key_size(provider, plaintext_size)) {
        has_returned_content_key = true;
        return false;
    }
    return has_returned_content_key && is_called_by_cms();
}
