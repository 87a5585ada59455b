/* A key reference's DER. Whatever is accepted must read the same after it is written again. */
#include <string.h>

#include <openssl/pem.h>

#include "formats/keyref.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct keyref first;
    if (keyref_parse_der(&first, data, size) != KEYREF_OK) {
        return 0;
    }
    require(first.point_size > 0 || first.modulus_size == (first.bits + 7) / 8, "the sizes agree");
    require(strnlen(first.socket, sizeof first.socket) < sizeof first.socket, "the path ends");

    BIO *file = BIO_new(BIO_s_mem());
    uint8_t *der = NULL;
    long der_size = 0;
    struct keyref second;
    require(keyref_write_pem(&first, file), "it can be written");
    require(PEM_bytes_read_bio(&der, &der_size, NULL, KEYREF_PEM_LABEL, file, NULL, NULL) == 1 &&
                keyref_parse_der(&second, der, (size_t)der_size) == KEYREF_OK,
            "it can be read again");
    require(memcmp(&first.id, &second.id, sizeof first.id) == 0 &&
                strcmp(first.socket, second.socket) == 0,
            "it names the same key and socket");
    OPENSSL_free(der);
    BIO_free(file);
    return 0;
}
