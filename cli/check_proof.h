/* Proofs that the daemon holds a key: it works on random bytes, and the public key judges. */
#ifndef CLI_CHECK_PROOF_H
#define CLI_CHECK_PROOF_H

#include "cli/remote.h"

/* In the usual way of the key's type, and within the limits of an RSA-PSS key. */
[[nodiscard]] bool prove_signing(const struct remote *remote, const char *name,
                                 const struct keyref *ref, const struct remote_key *key);

/* With OAEP, or as a TLS key exchange if the key may do only that. */
[[nodiscard]] bool prove_decryption(const struct remote *remote, const char *name,
                                    const struct keyref *ref, const struct remote_key *key);

#endif
