/* batchrsa sign: has the daemon sign standard input, or files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "cli/bulk.h"
#include "cli/cli.h"

static const char help[] =
    "Usage: batchrsa sign --key PUBLIC [OPTION]... FILE...\n"
    "   or: batchrsa sign --key PUBLIC [OPTION]... < message > signature\n"
    "Sign with a key that the daemon holds. Each FILE gets a FILE.sig.\n"
    "\n"
    "  --padding NAME       required with an RSA key: pss, or pkcs1 for PKCS #1 v1.5, which\n"
    "                       also takes --hash md5-sha1\n"
    "  --salt-length N      for pss: a number of bytes, digest (default) or max\n"
    "  --digest             each input is a ready digest, in binary. Not for "
    "Ed25519\n" OPERATION_HELP;

static int32_t parse_salt_length(const char *text)
{
    if (strcmp(text, "digest") == 0) {
        return BATCHRSA_SALT_DIGEST;
    }
    if (strcmp(text, "max") == 0) {
        return BATCHRSA_SALT_MAX;
    }
    return (int32_t)cli_number("--salt-length", text, 0, BATCHRSA_MAX_OUTPUT);
}

/* What the user left open follows the limits of an RSA-PSS key. */
static void follow_limits(struct operation *operation, const struct keyref_pss *limits,
                          bool salt_given)
{
    struct batchrsa_request *request = &operation->request;
    if (!operation->hash_given) {
        request->hash = limits->hash;
    }
    if (request->mgf1_hash == BATCHRSA_HASH_UNSET) {
        request->mgf1_hash = limits->mgf1_hash;
    }
    if (!salt_given && limits->min_salt_length > (int)hash_by_id(request->hash)->size) {
        request->salt_length = limits->min_salt_length;
    }
}

static void choose_signature(struct operation *operation, bool salt_given)
{
    struct batchrsa_request *request = &operation->request;
    const struct keyref *ref = &operation->ref;
    request->operation = ref->type->signature;
    if (ref->type->id != BATCHRSA_KEY_RSA) {
        if (operation->padding != NULL) {
            cli_bad_usage("--padding is only for RSA keys");
        }
    } else if (operation->padding != NULL || !ref->pss.only) {
        request->operation =
            operation_is_pkcs1(operation, "pss") ? BATCHRSA_SIGN_PKCS1 : BATCHRSA_SIGN_PSS;
    }
    if (request->operation != BATCHRSA_SIGN_PSS && (request->salt_length != BATCHRSA_SALT_DIGEST ||
                                                    request->mgf1_hash != BATCHRSA_HASH_UNSET)) {
        cli_bad_usage("--salt-length and --mgf1-hash are only for --padding pss");
    }
    if (ref->pss.hash != BATCHRSA_HASH_UNSET) {
        follow_limits(operation, &ref->pss, salt_given);
    }
}

static int sign_messages(struct operation *operation, bool is_digest, int argc, char **argv)
{
    if (operation->hash_given || is_digest) {
        cli_bad_usage("Ed25519 signs the message itself, so it takes no --hash or --digest");
    }
    operation->input_name = "a message for Ed25519";
    operation->input_size = BATCHRSA_MAX_MESSAGE;
    operation->input_may_be_shorter = true;
    return bulk_run(operation, argc, argv);
}

static int sign_digests(struct operation *operation, bool is_digest, int argc, char **argv)
{
    const struct hash *hash = hash_by_id(operation->request.hash);
    char name[64];
    snprintf(name, sizeof name, "a digest of %s", hash->name);
    struct operation complete = *operation;
    complete.input_name = name;
    complete.input_size = hash->size;
    if (is_digest) {
        return bulk_run(&complete, argc, argv);
    }
    EVP_MD *type = EVP_MD_fetch(NULL, hash->openssl_name, NULL);
    complete.hasher = EVP_MD_CTX_new();
    int status =
        type != NULL && complete.hasher != NULL && EVP_DigestInit_ex2(complete.hasher, type, NULL)
            ? bulk_run(&complete, argc, argv)
            : cli_fail("OpenSSL cannot compute %s", hash->name);
    EVP_MD_CTX_free(complete.hasher);
    EVP_MD_free(type);
    return status;
}

int cli_sign(int argc, char **argv)
{
    static const struct option options[] = {
        OPERATION_OPTIONS,
        {"salt-length", required_argument, NULL, 'l'},
        {"digest", no_argument, NULL, 'd'},
        {0},
    };
    struct operation operation = {.request = BATCHRSA_REQUEST_INIT, .ending = ".sig", .mode = 0666};
    bool salt_given = false;
    bool is_digest = false;
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'l') {
            operation.request.salt_length = parse_salt_length(optarg);
            salt_given = true;
        } else if (option == 'd') {
            is_digest = true;
        } else {
            operation_take_option(&operation, option);
        }
    }
    if (!operation_read_key(&operation)) {
        return EXIT_FAILURE;
    }
    choose_signature(&operation, salt_given);
    return operation.ref.type->hash == BATCHRSA_HASH_UNSET
               ? sign_messages(&operation, is_digest, argc, argv)
               : sign_digests(&operation, is_digest, argc, argv);
}
