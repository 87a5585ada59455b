/* Converts between the arguments of an SSL_PRIVATE_KEY_METHOD and the daemon's requests. */
#ifndef CLIENT_LIB_TLS_REQUEST_H
#define CLIENT_LIB_TLS_REQUEST_H

#include "batchrsa-tls.h"

/* Computes the id of the key in the certificate that ssl has selected. */
[[nodiscard]] bool tls_get_key_id(const SSL *ssl, struct batchrsa_key_id *id);

/* Sets all of request but its key. Its input points to message or to digest. */
[[nodiscard]] enum batchrsa_error tls_build_signature_request(uint16_t algorithm,
                                                              const uint8_t *message, size_t size,
                                                              uint8_t digest[EVP_MAX_MD_SIZE],
                                                              struct batchrsa_request *request);

/* Sets all of request but its key. Its input points to ciphertext. */
void tls_build_premaster_request(const SSL *ssl, const uint8_t *ciphertext, size_t size,
                                 struct batchrsa_request *request);

/* Writes a PKCS #1 v1.5 encryption block of block_size bytes that contains the premaster. */
[[nodiscard]] bool tls_pad_premaster(const uint8_t *premaster, size_t premaster_size,
                                     uint8_t *block, size_t block_size);

#endif
