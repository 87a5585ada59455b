#include "keys/decode.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/ui.h>

#include "common/secret.h"
#include "keys/openssh.h"
#include "keys/other_formats.h"
#include "keys/pkcs8.h"
#include "keys/store.h"

#define NOT_A_KNOWN_FORM "not a key in PEM (as ASCII or UTF-8), DER or PKCS #12"

enum {
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_SCALAR_BYTES = 128,
    RSA_KEY_FIELDS = 9, /* in PKCS #1, for two primes */
};

struct key_decoder {
    const struct key_types *types;
    const char *passphrase_file;
    key_recaller *recall; /* or NULL */
    void *recall_context;
    OSSL_DECODER_CTX *context; /* NULL until a file needs it */
    UI_METHOD *asker;          /* give_passphrase(), as OSSL_STORE wants it */
    EVP_PKEY *result;
    bool encrypted;               /* the latest key asked for the passphrase */
    const char *passphrase_fault; /* why that could not be read, or NULL */
};

struct contents {
    uint8_t *bytes;
    size_t size;
};

static const char *read_whole(int descriptor, struct contents *contents)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        return strerror(errno);
    }
    if (!S_ISREG(status.st_mode)) {
        return S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file";
    }
    size_t room = status.st_size > MAX_FILE_BYTES ? MAX_FILE_BYTES + 1 : (size_t)status.st_size;
    contents->bytes = OPENSSL_malloc(room + 1);
    if (contents->bytes == NULL) {
        return strerror(ENOMEM);
    }
    ssize_t got = 1;
    while (contents->size < room && got > 0) {
        got = read(descriptor, contents->bytes + contents->size, room - contents->size);
        contents->size += got > 0 ? (size_t)got : 0;
    }
    contents->bytes[contents->size] = '\0';
    return got < 0 ? strerror(errno) : NULL;
}

/* Without stdio, whose buffers are not wiped. Returns NULL, or the cause of a failure. */
static const char *read_file(const char *path, struct contents *contents)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        return strerror(errno);
    }
    const char *fault = read_whole(descriptor, contents);
    close(descriptor);
    return fault;
}

const char *key_passphrase_read(const char *path, char *buffer, int room, int *length)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct contents contents = {0};
    const char *fault = read_file(path, &contents);
    if (fault == NULL && contents.bytes != NULL) {
        const char *line = (const char *)contents.bytes;
        if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0) {
            line += strlen(byte_order_mark);
        }
        int whole = (int)strcspn(line, "\r\n");
        *length = whole < room ? whole : room;
        memcpy(buffer, line, (size_t)*length);
    }
    OPENSSL_clear_free(contents.bytes, contents.size);
    return fault;
}

static int give_passphrase(char *buffer, int room, int writing, void *context)
{
    (void)writing;
    struct key_decoder *decoder = context;
    decoder->encrypted = true;
    int length = -1;
    if (decoder->passphrase_file != NULL) {
        decoder->passphrase_fault =
            key_passphrase_read(decoder->passphrase_file, buffer, room, &length);
    }
    return length;
}

static int give_empty_passphrase(char *buffer, int, int, void *)
{
    buffer[0] = '\0';
    return 0;
}

struct key_decoder *key_decoder_new(const struct key_types *types, const char *passphrase_file)
{
    struct key_decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder == NULL) {
        return NULL;
    }
    decoder->types = types;
    decoder->passphrase_file = passphrase_file;
    decoder->asker = UI_UTIL_wrap_read_pem_callback(give_passphrase, 0);
    if (decoder->asker == NULL) {
        key_decoder_free(decoder);
        return NULL;
    }
    return decoder;
}

static bool make_context(struct key_decoder *decoder)
{
    if (decoder->context == NULL) {
        decoder->context = OSSL_DECODER_CTX_new_for_pkey(&decoder->result, "DER", NULL, NULL,
                                                         EVP_PKEY_KEYPAIR, NULL, NULL);
    }
    return decoder->context != NULL;
}

void key_decoder_recall_with(struct key_decoder *decoder, key_recaller *recall, void *context)
{
    decoder->recall = recall;
    decoder->recall_context = context;
}

void key_decoder_free(struct key_decoder *decoder)
{
    if (decoder != NULL) {
        OSSL_DECODER_CTX_free(decoder->context);
        UI_destroy_method(decoder->asker);
        free(decoder);
    }
}

/* The first KEY_FILE_BAD has the highest priority, and the first unsupported key the next. */
__attribute__((format(printf, 3, 4))) static void
conclude(struct key_file *file, enum key_file_kind kind, const char *format, ...)
{
    if (file->kind == KEY_FILE_BAD || (file->has_unsupported_key && kind != KEY_FILE_BAD)) {
        return;
    }
    file->kind = kind;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(file->cause, sizeof file->cause, format, arguments);
    va_end(arguments);
}

static void conclude_unsupported(const struct key_types *types, const char *type_name,
                                 struct key_file *file)
{
    conclude(file, KEY_FILE_OTHER, "not %s key, but %s", types->phrase, type_name);
    file->has_unsupported_key = true;
}

static void conclude_locked(const struct key_decoder *decoder, struct key_file *file)
{
    file->has_locked_key = true;
    if (decoder->passphrase_file == NULL) {
        conclude(file, KEY_FILE_BAD, "the key is encrypted, and no passphrase file is given");
    } else if (decoder->passphrase_fault != NULL) {
        conclude(file, KEY_FILE_BAD, "cannot read the passphrase file %s: %s",
                 decoder->passphrase_file, decoder->passphrase_fault);
    } else {
        conclude(file, KEY_FILE_BAD,
                 "cannot decrypt the key: wrong passphrase in %s, or a cipher that OpenSSL lacks",
                 decoder->passphrase_file);
    }
}

/*
 * An export fails only if there is a secret that does not fit the parameter: a seed, which is no
 * integer, or a scalar that is longer than its curve's order. The loader rejects the latter.
 */
static bool is_private(const EVP_PKEY *key)
{
    uint8_t scalar[MAX_SCALAR_BYTES];
    OSSL_PARAM secrets[] = {
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_D, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, scalar, sizeof scalar),
        OSSL_PARAM_END,
    };
    bool found = !EVP_PKEY_get_params(key, secrets) || OSSL_PARAM_modified(&secrets[0]) ||
                 OSSL_PARAM_modified(&secrets[1]);
    explicit_bzero(scalar, sizeof scalar);
    return found;
}

static void take_key(const struct key_types *types, EVP_PKEY *key, struct key_file *file)
{
    char curve[64];
    const char *type_name = EVP_PKEY_get0_type_name(key);
    if (types->has(type_name) && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL)) {
        type_name = curve;
    }
    if (!is_private(key)) {
        conclude(file, KEY_FILE_OTHER, "a public key, not a private one");
    } else if (!types->has(type_name)) {
        conclude_unsupported(types, type_name, file);
    } else if (file->count == KEY_FILE_MAX_KEYS) {
        conclude(file, KEY_FILE_BAD, "more than %d keys in one file", KEY_FILE_MAX_KEYS);
    } else if (EVP_PKEY_up_ref(key)) {
        file->keys[file->count++] = key;
    }
}

static bool has_the_shape_of_rsa(const uint8_t *der, int size)
{
    ASN1_SEQUENCE_ANY *fields = d2i_ASN1_SEQUENCE_ANY(NULL, &der, size);
    bool matches = sk_ASN1_TYPE_num(fields) >= RSA_KEY_FIELDS;
    sk_ASN1_TYPE_pop_free(fields, ASN1_TYPE_free);
    return matches;
}

/* A PKCS #8 key names its algorithm, even one that is newer than this OpenSSL. */
static bool conclude_other_algorithm(const struct key_types *types, const uint8_t *der, size_t size,
                                     struct key_file *file)
{
    PKCS8_PRIV_KEY_INFO *info = d2i_PKCS8_PRIV_KEY_INFO(NULL, &der, (long)size);
    const ASN1_OBJECT *algorithm = NULL;
    const uint8_t *key = NULL;
    int key_size = 0;
    char name[KEY_ERROR_BYTES / 2] = "";
    bool other = info != NULL && PKCS8_pkey_get0(&algorithm, &key, &key_size, NULL, info) &&
                 OBJ_obj2txt(name, sizeof name, algorithm, 0) > 0 && !types->has(name);
    if (other && has_the_shape_of_rsa(key, key_size)) {
        conclude(file, KEY_FILE_BAD, "damaged key: RSA's numbers under another algorithm's name");
    } else if (other) {
        conclude_unsupported(types, name, file);
    }
    PKCS8_PRIV_KEY_INFO_free(info);
    return other;
}

/*
 * Returns false if `der` is no unencrypted key. OSSL_STORE could do this too, but it sets its
 * decoders up again for each file, and does not report a PEM block that it skips.
 */
static bool decode_plain_key(struct key_decoder *decoder, const uint8_t *der, size_t size,
                             const struct pkcs8_der *public_field, struct key_file *file)
{
    if (conclude_other_algorithm(decoder->types, der, size, file)) {
        return true;
    }
    if (!make_context(decoder)) {
        conclude(file, KEY_FILE_BAD, "%s", strerror(ENOMEM));
        return true;
    }
    OSSL_DECODER_from_data(decoder->context, &der, &size);
    if (decoder->result == NULL) {
        return false;
    }
    if (pkcs8_check_public_field(public_field, decoder->result)) {
        take_key(decoder->types, decoder->result, file);
    } else {
        conclude(file, KEY_FILE_BAD, "damaged key: its public key does not match its private key");
    }
    EVP_PKEY_free(decoder->result);
    decoder->result = NULL;
    return true;
}

/* Returns false if `der` is no key, encrypted or not. */
static bool decode_key(struct key_decoder *decoder, const uint8_t *der, size_t size,
                       pem_password_cb *get_passphrase, struct key_file *file)
{
    struct pkcs8_der plaintext = {};
    struct pkcs8_der version_1 = {};
    struct pkcs8_der public_field = {};
    if (pkcs8_decrypt(der, size, get_passphrase, decoder, &plaintext)) {
        der = plaintext.bytes;
        size = plaintext.size;
    }
    if (size > 0 && pkcs8_convert_version_2(der, size, &version_1, &public_field)) {
        der = version_1.bytes;
        size = version_1.size;
    }
    bool is_decoded = size > 0 && decode_plain_key(decoder, der, size, &public_field, file);
    if (!is_decoded && decoder->encrypted) {
        conclude_locked(decoder, file);
    }
    OPENSSL_clear_free(plaintext.bytes, plaintext.size);
    OPENSSL_clear_free(version_1.bytes, version_1.size);
    OPENSSL_free(public_field.bytes);
    return is_decoded || decoder->encrypted;
}

static void decode_openssh_key(const struct key_types *types, const uint8_t *bytes, size_t size,
                               struct key_file *file)
{
    struct openssh_key decoded;
    switch (openssh_decode_key(bytes, size, &decoded)) {
    case OPENSSH_OK:
        take_key(types, decoded.key, file);
        break;
    case OPENSSH_UNSUPPORTED:
        conclude_unsupported(types, decoded.type_name, file);
        break;
    case OPENSSH_ENCRYPTED:
        conclude(file, KEY_FILE_BAD,
                 "an encrypted OpenSSH key: decrypt a copy with ssh-keygen -p -N '' -f COPY");
        break;
    case OPENSSH_MALFORMED:
        conclude(file, KEY_FILE_BAD, "damaged key: malformed OpenSSH key");
        break;
    }
    EVP_PKEY_free(decoded.key);
}

/* Takes over `form`, in which the file had its latest key. NULL means that memory was short. */
static void keep_encrypted_form(BIO *form, struct key_file *file)
{
    file->encrypted[file->count - 1] = form;
    if (form == NULL) {
        conclude(file, KEY_FILE_BAD, "%s", strerror(ENOMEM));
    }
}

static BIO *form_new(const char *label, const char *header, const uint8_t *der, long size)
{
    BIO *form = BIO_new(BIO_s_mem());
    if (form == NULL || (label != NULL ? PEM_write_bio(form, label, header, der, size)
                                       : BIO_write(form, der, (int)size)) <= 0) {
        BIO_free(form);
        return NULL;
    }
    return form;
}

static void decode_pem_key(struct key_decoder *decoder, const char *label, char *header,
                           uint8_t *der, long size, struct key_file *file)
{
    /* Made first, since decrypting overwrites the block. */
    BIO *form = form_new(label, header, der, size);
    size_t before = file->count;
    decoder->encrypted = false;
    EVP_CIPHER_INFO cipher;
    if (!PEM_get_EVP_CIPHER_INFO(header, &cipher)) {
        conclude(file, KEY_FILE_BAD, "the key's PEM header is damaged, or names an unknown cipher");
    } else if (!PEM_do_header(&cipher, der, &size, give_passphrase, decoder)) {
        conclude_locked(decoder, file);
    } else if (!decode_key(decoder, der, (size_t)size, give_passphrase, file)) {
        conclude(file, KEY_FILE_BAD, "damaged key: OpenSSL cannot decode it");
    }
    if (file->count > before && decoder->encrypted) {
        keep_encrypted_form(form, file);
    } else {
        BIO_free(form);
    }
}

static void decode_pem_block(struct key_decoder *decoder, const char *label, char *header,
                             uint8_t *der, long size, struct key_file *file)
{
    char type_name[32] = "";
    const char *ending = strstr(label, " PRIVATE KEY");
    snprintf(type_name, sizeof type_name, "%.*s", ending != NULL ? (int)(ending - label) : 0,
             label);
    if (decoder->types->has(type_name) || strcmp(label, PEM_STRING_PKCS8) == 0 ||
        strcmp(label, PEM_STRING_PKCS8INF) == 0) {
        decode_pem_key(decoder, label, header, der, size, file);
    } else if (strcmp(label, "OPENSSH PRIVATE KEY") == 0) {
        decode_openssh_key(decoder->types, der, (size_t)size, file);
    } else if (ending != NULL && strcmp(ending, " PRIVATE KEY") == 0) {
        conclude_unsupported(decoder->types, type_name, file);
    } else if (file->kind == KEY_FILE_UNKNOWN) {
        conclude(file, KEY_FILE_OTHER, "not %s private key, but %.60s", decoder->types->phrase,
                 label);
    }
}

static size_t count_occurrences(const struct contents *contents, const char *text)
{
    size_t count = 0;
    const uint8_t *end = contents->bytes + contents->size;
    const uint8_t *next = contents->bytes;
    while ((next = memmem(next, (size_t)(end - next), text, strlen(text))) != NULL) {
        count++;
        next++;
    }
    return count;
}

/* OpenSSL accepts lines that end with LF or CR LF, but not with CR alone. */
static void convert_cr_line_endings(const struct contents *contents)
{
    if (memchr(contents->bytes, '\n', contents->size) != NULL) {
        return;
    }
    for (size_t i = 0; i < contents->size; i++) {
        contents->bytes[i] = contents->bytes[i] == '\r' ? '\n' : contents->bytes[i];
    }
}

static void decode_pem(struct key_decoder *decoder, const struct contents *contents,
                       struct key_file *file)
{
    convert_cr_line_endings(contents);
    BIO *input = BIO_new_mem_buf(contents->bytes, (int)contents->size);
    char *label = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long size = 0;
    size_t private_blocks = 0;
    while (input != NULL && PEM_read_bio(input, &label, &header, &der, &size)) {
        private_blocks += strstr(label, "PRIVATE KEY") != NULL;
        decode_pem_block(decoder, label, header, der, size, file);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)size);
    }
    BIO_free(input);
    /* OpenSSL stops at a broken block, and passes in silence over one whose first line is. */
    bool key_lost = count_occurrences(contents, "PRIVATE KEY-----") > 2 * private_blocks;
    if (key_lost || (file->kind == KEY_FILE_UNKNOWN && file->count == 0)) {
        conclude(file, key_lost ? KEY_FILE_BAD : KEY_FILE_UNKNOWN,
                 "damaged PEM: cut short, indented, or with line breaks lost or added");
    }
}

/* If the MAC is valid, OSSL_STORE rejected only the key's PKCS #8 version or algorithm. */
static void decode_rejected_bundle(struct key_decoder *decoder, const struct contents *contents,
                                   const struct pkcs8_der *encrypted_key, struct key_file *file)
{
    /* OSSL_STORE asks for the passphrase only if the empty one is wrong. */
    pem_password_cb *get_passphrase = decoder->encrypted ? give_passphrase : give_empty_passphrase;
    if (encrypted_key->size > 0 &&
        store_verify_mac(contents->bytes, contents->size, get_passphrase, decoder) &&
        decode_key(decoder, encrypted_key->bytes, encrypted_key->size, get_passphrase, file)) {
        return;
    }
    if (decoder->encrypted) {
        conclude_locked(decoder, file);
    } else {
        conclude(file, KEY_FILE_BAD,
                 "a PKCS #12 bundle that is damaged, or has a passphrase but no MAC");
    }
}

static void decode_with_store(struct key_decoder *decoder, const struct contents *contents,
                              struct key_file *file)
{
    struct store_result found;
    store_read(contents->bytes, contents->size, decoder->asker, decoder, &found);
    int type = found.object != NULL ? OSSL_STORE_INFO_get_type(found.object) : 0;
    if (found.bundled_keys > 1) {
        conclude(file, KEY_FILE_BAD,
                 "a PKCS #12 bundle of %d keys: convert it to PEM with openssl pkcs12",
                 found.bundled_keys);
    } else if (type == OSSL_STORE_INFO_PKEY) {
        take_key(decoder->types, OSSL_STORE_INFO_get0_PKEY(found.object), file);
    } else if (type == OSSL_STORE_INFO_CERT && found.bundled_keys == 0 && !found.has_unknown_part) {
        conclude(file, KEY_FILE_OTHER, "a certificate, not a private key");
    } else if (type == OSSL_STORE_INFO_PUBKEY) {
        conclude(file, KEY_FILE_OTHER, "a public key, not a private one");
    } else if (found.is_bundle && found.lacks_cipher) {
        conclude(file, KEY_FILE_BAD,
                 "a PKCS #12 bundle with a legacy cipher, such as RC2: install OpenSSL's legacy "
                 "provider, or export it with AES");
    } else if (found.is_bundle || decoder->encrypted) {
        decode_rejected_bundle(decoder, contents, &found.encrypted_key, file);
    }
    OSSL_STORE_INFO_free(found.object);
    OPENSSL_free(found.encrypted_key.bytes);
}

static void decode_binary(struct key_decoder *decoder, const struct contents *contents,
                          struct key_file *file)
{
    decoder->encrypted = false;
    if (!decode_key(decoder, contents->bytes, contents->size, give_passphrase, file)) {
        decode_with_store(decoder, contents, file);
    }
    if (file->count > 0 && decoder->encrypted) {
        keep_encrypted_form(form_new(NULL, NULL, contents->bytes, (long)contents->size), file);
    }
}

/* By its bytes, since a file can be replaced within one tick of its clock. */
static bool is_recalled(const struct key_decoder *decoder, const char *path,
                        const struct contents *contents, struct key_file *file)
{
    return SHA256(contents->bytes, contents->size, file->digest) != NULL &&
           decoder->recall != NULL && decoder->recall(decoder->recall_context, path, file->digest);
}

void key_file_decode(struct key_decoder *decoder, const char *path, struct key_file *file)
{
    *file = (struct key_file){.kind = KEY_FILE_UNKNOWN, .cause = NOT_A_KNOWN_FORM};
    struct contents contents = {0};
    const char *fault = read_file(path, &contents);
    const struct other_format *other_format = other_format_find(contents.bytes, contents.size);
    if (fault != NULL) {
        conclude(file, KEY_FILE_BAD, "%s", fault);
    } else if (contents.size == 0 || contents.size > MAX_FILE_BYTES) {
        conclude(file, KEY_FILE_UNKNOWN, contents.size == 0 ? "an empty file" : "over 1 MiB");
    } else if (is_recalled(decoder, path, &contents, file)) {
        file->kind = KEY_FILE_RECALLED;
    } else if (count_occurrences(&contents, "-----BEGIN ") > 0) {
        decode_pem(decoder, &contents, file);
    } else {
        decode_binary(decoder, &contents, file);
    }
    if (other_format != NULL && file->kind == KEY_FILE_UNKNOWN && file->count == 0) {
        conclude(file, KEY_FILE_UNKNOWN, "%s", other_format->message);
        file->has_unsupported_key = other_format->is_private_key;
    }
    OPENSSL_clear_free(contents.bytes, contents.size);
    if (file->kind == KEY_FILE_BAD) {
        key_file_clear(file);
    } else if (file->count > 0) {
        file->kind = KEY_FILE_PRIVATE;
    }
    ERR_clear_error();
    secret_wipe_stack();
}

void key_file_clear(struct key_file *file)
{
    while (file->count > 0) {
        file->count--;
        EVP_PKEY_free(file->keys[file->count]);
        BIO_free(file->encrypted[file->count]);
    }
}
