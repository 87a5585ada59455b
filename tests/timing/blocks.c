#include "tests/timing/blocks.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/rand.h>

const char *flaw_name(enum flaw flaw)
{
    static const char *const names[] = {
        [FLAW_NONE] = "valid (control)",
        [FLAW_FIRST_BYTE] = "first byte",
        [FLAW_TYPE] = "block type",
        [FLAW_SHORT_FILLER] = "short filler",
        [FLAW_NO_SEPARATOR] = "no separator",
        [FLAW_LEADING_ZEROS] = "leading zeros",
        [FLAW_LENGTH] = "premaster length",
        [FLAW_VERSION] = "premaster version",
        [FLAW_LABEL] = "label",
    };
    return names[flaw];
}

void random_bytes(void *bytes, size_t size)
{
    if (RAND_bytes(bytes, (int)size) != 1) {
        abort();
    }
}

/*
 * A reply shows its length, and copying it takes time. So valid messages here have the lengths that
 * rejections have: any at all for PKCS #1 v1.5, and none for OAEP.
 */
static size_t message_length(enum padding_scheme scheme, enum flaw flaw)
{
    if (scheme == PADDING_DECRYPT_PREMASTER) {
        return flaw == FLAW_LENGTH ? 2 * PADDING_PREMASTER_BYTES : PADDING_PREMASTER_BYTES;
    }
    uint32_t number = 0;
    random_bytes(&number, sizeof number);
    return number % (BLOCK_BYTES - 10);
}

static void make_pkcs1_block(enum padding_scheme scheme, enum flaw flaw, uint8_t *block)
{
    random_bytes(block, BLOCK_BYTES);
    for (size_t i = 0; i < BLOCK_BYTES; i++) {
        block[i] += block[i] == 0;
    }
    uint8_t *message = block + BLOCK_BYTES - message_length(scheme, flaw);
    block[1] = flaw == FLAW_TYPE ? 1 : 2;
    message[-1] = flaw == FLAW_NO_SEPARATOR;
    if (scheme == PADDING_DECRYPT_PREMASTER) {
        message[0] = TLS_VERSION >> 8;
        message[1] = (TLS_VERSION & 0xff) - (flaw == FLAW_VERSION);
    }
    if (flaw == FLAW_SHORT_FILLER) {
        block[5] = 0;
    }
}

static void make_oaep_block(enum flaw flaw, uint8_t *block)
{
    size_t seed_size = HASH(SHA256)->size;
    size_t data_size = BLOCK_BYTES - 1 - seed_size;
    uint8_t *seed = block + 1;
    uint8_t *data = seed + seed_size;
    random_bytes(seed, seed_size);
    memset(data, 0, data_size);
    data[data_size - 1] = flaw != FLAW_NO_SEPARATOR;
    if (!hash_bytes(HASH(SHA256), seed, flaw == FLAW_LABEL ? seed_size : 0, data) ||
        !hash_mgf1_xor(HASH(SHA256), seed, seed_size, data, data_size) ||
        !hash_mgf1_xor(HASH(SHA256), data, data_size, seed, seed_size)) {
        abort();
    }
}

void make_block(enum padding_scheme scheme, enum flaw flaw, uint8_t block[BLOCK_BYTES])
{
    if (scheme == PADDING_DECRYPT_OAEP) {
        make_oaep_block(flaw, block);
    } else {
        make_pkcs1_block(scheme, flaw, block);
    }
    block[0] = flaw == FLAW_FIRST_BYTE;
    if (flaw == FLAW_LEADING_ZEROS) {
        memset(block, 0, BLOCK_BYTES / 4);
    }
}
