/*
 * Signs a SHA-256 digest with a key that batchrsad holds.
 *
 *   cc sign.c $(pkg-config --cflags --libs batchrsa) -o sign
 *   openssl dgst -sha256 -binary message | ./sign site.crt > signature
 */
#include <stdio.h>

#include <batchrsa.h>

static int fail(enum batchrsa_error error)
{
    fprintf(stderr, "sign: %s\n", batchrsa_strerror(error));
    return 1;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: sign PUBLIC < digest > signature\n", stderr);
        return 2;
    }
    uint8_t digest[64];
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.operation = BATCHRSA_SIGN_PKCS1;
    request.hash = BATCHRSA_SHA256;
    request.input = digest;
    request.input_size = fread(digest, 1, sizeof digest, stdin);
    enum batchrsa_error error = batchrsa_key_id_from_file(argv[1], &request.key);
    if (error != BATCHRSA_OK) {
        return fail(error);
    }

    batchrsa_client *client = NULL;
    error = batchrsa_open(NULL, &client);
    if (error != BATCHRSA_OK) {
        return fail(error);
    }
    uint8_t signature[BATCHRSA_MAX_OUTPUT];
    size_t size = sizeof signature;
    error = batchrsa_call(client, &request, signature, &size);
    if (error != BATCHRSA_OK) {
        fprintf(stderr, "%s\n", batchrsa_error_detail(client));
    }
    batchrsa_close(client);
    if (error != BATCHRSA_OK) {
        return 1;
    }
    return fwrite(signature, 1, size, stdout) == size && fflush(stdout) == 0 ? 0 : 1;
}
