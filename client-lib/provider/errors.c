/* The provider's entries in OpenSSL's error queue. */
#include "provider/provider.h"

int provider_fail(const struct provider *provider, int reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    provider->new_error(provider->handle);
    provider->set_error(provider->handle, (uint32_t)reason, format, arguments);
    va_end(arguments);
    return 0;
}

static const char *get_reason_text(int reason)
{
    switch (reason) {
    case REASON_NOT_OFFERED:
        return "not possible with a batchrsa key";
    case REASON_BAD_SETTING:
        return "bad batchrsa setting in openssl.cnf";
    case REASON_DAMAGED_REFERENCE:
        return "damaged key reference";
    case REASON_NEWER_REFERENCE:
        return "key reference needs a newer batchrsa";
    case REASON_NO_ORDINARY_KEYS:
        return "no other provider offers RSA or elliptic keys";
    case REASON_RESTRICTED:
        return "not allowed with this RSA-PSS key";
    case REASON_STAYS_IN_DAEMON:
        return "the private key stays in batchrsad";
    default:
        return batchrsa_strerror((enum batchrsa_error)reason);
    }
}

const OSSL_ITEM *provider_get_reason_strings(struct provider *provider)
{
    for (int reason = 1; reason < REASON_END; reason++) {
        provider->reasons[reason - 1] = (OSSL_ITEM){reason, (void *)get_reason_text(reason)};
    }
    return provider->reasons;
}
