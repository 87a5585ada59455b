/*
 * Recipient selection for CMS decryption without a certificate.
 *
 * CMS_decrypt_set1_pkey() decrypts every recipient's encrypted key and keeps the last success.
 * With implicit rejection other recipients' keys decrypt too, to bytes of a pseudo-random length,
 * and would replace the real key. Failing on a length that no cipher uses prevents 99% of that.
 *
 * The decision depends only on the length of the daemon's output, which the caller receives anyway,
 * so it is no padding oracle. A decision that was always right would be one.
 */
#ifndef PROVIDER_CMS_H
#define PROVIDER_CMS_H

#include "provider/provider.h"

/* Call it after each PKCS #1 v1.5 decryption. Returns true if that decryption must fail. */
[[nodiscard]] bool cms_should_skip_recipient(const struct provider *provider,
                                             size_t plaintext_size);

#endif
