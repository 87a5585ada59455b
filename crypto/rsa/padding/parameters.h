/* Turns a sign, decrypt or premaster message into a padding, and judges all that is public in it.
 */
#ifndef RSA_PADDING_PARAMETERS_H
#define RSA_PADDING_PARAMETERS_H

#include "keys/crypto_request.h"
#include "rsa/padding/padding.h"

/* The padding, and the digest or ciphertext, point into the message. */
[[nodiscard]] bool parameters_read(const Batchrsa__Request *message, struct padding *padding,
                                   ProtobufCBinaryData *input, struct request_error *error);

/* Whether they fit each other, the key, and what the key's file allows. */
[[nodiscard]] bool parameters_check(const struct padding *padding, const struct rsa_key *key,
                                    ProtobufCBinaryData input, struct request_error *error);

#endif
