/* Prints the id of the key in a file, and the size and thumbprint that the daemon lists for it. */
#include <stdio.h>

#include "batchrsa.h"

/* The exit status is the batchrsa_error. */
int main(int argc, char **argv)
{
    struct batchrsa_key_id id;
    batchrsa_client *client = nullptr;
    batchrsa_keys *keys = nullptr;
    enum batchrsa_error error = batchrsa_key_id_from_file(argv[argc - 1], &id);
    if (error == BATCHRSA_OK) {
        error = batchrsa_open(nullptr, &client);
    }
    if (error == BATCHRSA_OK) {
        error = batchrsa_select_keys(client, &id, 0, &keys);
    }
    if (error == BATCHRSA_OK) {
        const struct batchrsa_key *key = batchrsa_keys_find(keys, &id);
        for (size_t i = 0; i < sizeof id.bytes; i++) {
            printf("%02x", id.bytes[i]);
        }
        printf(" %u %s\n", key->bits, key->thumbprint);
    }
    batchrsa_keys_free(keys);
    batchrsa_close(client);
    return (int)error;
}
