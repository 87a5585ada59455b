#include "rsa/padding/padding.h"

#include <string.h>

#include "common/ct.h"

bool padding_decode(const struct padding *padding, const struct rsa_key *key,
                    const uint8_t *ciphertext, uint8_t *block, size_t *message_size)
{
    ct_mask valid = ct_from_bit(1);
    size_t size = 0;
    if (padding->scheme == PADDING_DECRYPT_OAEP) {
        size = oaep_decode(padding, key, block, &valid);
    } else if (padding->scheme == PADDING_DECRYPT_PKCS1) {
        size = pkcs1_decode(key, ciphertext, block);
    } else {
        size = premaster_decode(padding, key, ciphertext, block);
    }
    /* The reply tells its caller both: whether OAEP gave its one error, and the output's length. */
    ct_declassify(&valid, sizeof valid);
    ct_declassify(&size, sizeof size);
    memmove(block, block + key->bytes - size, size);
    explicit_bzero(block + size, key->bytes - size);
    *message_size = size;
    return valid != 0;
}
