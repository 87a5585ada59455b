#include "cli/key_use.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "cli/cli.h"

static enum batchrsa_hash parse_hash(const char *name)
{
    EVP_MD *digest = EVP_MD_fetch(NULL, name, NULL);
    int type = digest != NULL ? EVP_MD_get_type(digest) : NID_undef;
    EVP_MD_free(digest);
    const struct hash *hash = hash_by_nid(type);
    if (hash != NULL) {
        return (enum batchrsa_hash)hash->id;
    }
    cli_bad_usage("unsupported hash '%s'", name);
}

void operation_take_option(struct operation *operation, int option)
{
    switch (option) {
    case 'k':
        operation->key_path = optarg;
        break;
    case 'p':
        operation->padding = optarg;
        break;
    case 'H':
        operation->request.hash = parse_hash(optarg);
        operation->hash_given = true;
        break;
    case 'm':
        operation->request.mgf1_hash = parse_hash(optarg);
        break;
    case 'F':
        if (operation->list_path != NULL) {
            cli_bad_usage("--files-from may be given once");
        }
        operation->list_path = optarg;
        break;
    case '0':
        operation->null_ends_names = true;
        break;
    case 'f':
        operation->force = true;
        break;
    case 's':
        operation->remote.socket = optarg;
        break;
    default:
        operation->remote.timeout_ms = parse_timeout(optarg);
    }
}

bool operation_read_key(struct operation *operation)
{
    if (operation->key_path == NULL) {
        cli_bad_usage("--key is required");
    }
    if (operation->null_ends_names && operation->list_path == NULL) {
        cli_bad_usage("--null needs --files-from");
    }
    if (!reference_read(&operation->ref, operation->key_path)) {
        return false;
    }
    operation->request.key = operation->ref.id;
    return true;
}

bool operation_is_pkcs1(const struct operation *operation, const char *other_padding)
{
    if (operation->padding == NULL) {
        cli_bad_usage("--padding is required with an RSA key: %s or pkcs1", other_padding);
    }
    if (strcmp(operation->padding, "pkcs1") == 0) {
        return true;
    }
    if (strcmp(operation->padding, other_padding) != 0) {
        cli_bad_usage("--padding is %s or pkcs1, not '%s'", other_padding, operation->padding);
    }
    if (operation->request.hash == BATCHRSA_MD5_SHA1 ||
        operation->request.mgf1_hash == BATCHRSA_MD5_SHA1) {
        cli_bad_usage("md5-sha1 is only for signatures with --padding pkcs1");
    }
    return false;
}

/* Less than size only at the end of the file, and -1 on failure. */
static ssize_t read_fully(int file, uint8_t *buffer, size_t size)
{
    size_t done = 0;
    for (ssize_t got = 1; got > 0 && done < size; done += (size_t)got) {
        got = read(file, buffer + done, size - done);
        if (got < 0) {
            return -1;
        }
    }
    return (ssize_t)done;
}

/* Returns the size of the digest, which is then in buffer, or -1. */
static ssize_t hash_file(EVP_MD_CTX *hasher, int file, batchrsa_client *client,
                         uint8_t buffer[INPUT_BYTES])
{
    errno = ENOMEM;
    bool ok = EVP_DigestInit_ex2(hasher, NULL, NULL);
    for (ssize_t size = INPUT_BYTES; ok && size == INPUT_BYTES;) {
        size = read_fully(file, buffer, INPUT_BYTES);
        ok = size >= 0 && EVP_DigestUpdate(hasher, buffer, (size_t)size);
        if (size == INPUT_BYTES && client != NULL) {
            batchrsa_poll(
                client); /* or other files' requests would wait here until they time out */
        }
    }
    unsigned size = 0;
    return ok && EVP_DigestFinal_ex(hasher, buffer, &size) ? (ssize_t)size : -1;
}

bool operation_read(struct operation *operation, int file, batchrsa_client *client,
                    uint8_t buffer[INPUT_BYTES], char cause[CAUSE_BYTES])
{
    ssize_t got = operation->hasher != NULL ? hash_file(operation->hasher, file, client, buffer)
                                            : read_fully(file, buffer, INPUT_BYTES);
    if (got < 0) {
        snprintf(cause, CAUSE_BYTES, "%s", strerror(errno));
        return false;
    }
    size_t size = (size_t)got;
    bool is_limit = operation->input_may_be_shorter;
    if (is_limit ? size > operation->input_size : size != operation->input_size) {
        snprintf(cause, CAUSE_BYTES, "%s has %s %zu bytes%s; the input has %s%zu",
                 operation->input_name, is_limit ? "at most" : "exactly", operation->input_size,
                 is_limit ? "" : ", in binary", size == INPUT_BYTES ? "at least " : "", size);
        return false;
    }
    operation->request.input = buffer;
    operation->request.input_size = size;
    return true;
}
