/* The hello extension, and each connection's state. */
#include "cooperative/cooperative.h"

#include <string.h>

static int options_index = -1;
static int handshake_index = -1;

/* A provider is told nothing of the connection that it encrypts for. */
static thread_local const struct handshake *writing;

const struct handshake *hello_writing(void)
{
    return writing;
}

/*
 * After the server's "done", or our certificate. The states go by name, as their numbers differ
 * between releases of libssl.so.3.
 */
static bool exchange_may_follow(const SSL *ssl)
{
    const char *last = SSL_state_string(ssl);
    return strcmp(last, "TRSD") == 0 || strcmp(last, "TWCC") == 0;
}

/*
 * OpenSSL reports a step of its loop and then writes the next message, with no return to the
 * program between the two. So no other connection of this thread can come between.
 */
static void follow(const SSL *ssl, int where, int result)
{
    const struct handshake *handshake = SSL_get_ex_data(ssl, handshake_index);
    if (handshake != NULL && handshake->next_info_callback != NULL) {
        handshake->next_info_callback(ssl, where, result);
    }
    writing = where == SSL_CB_CONNECT_LOOP && exchange_may_follow(ssl) ? handshake : NULL;
}

static struct handshake *begin_handshake(SSL *ssl)
{
    struct handshake *handshake = SSL_get_ex_data(ssl, handshake_index);
    if (handshake == NULL) {
        handshake = OPENSSL_zalloc(sizeof *handshake);
        if (handshake == NULL || !SSL_set_ex_data(ssl, handshake_index, handshake)) {
            OPENSSL_free(handshake);
            return NULL;
        }
    }
    handshake->ssl = ssl;
    handshake->terms = (struct wire_terms){0};

    /* Taking the callback only now leaves the program free to set its own beforehand. */
    if (SSL_get_info_callback(ssl) != follow) {
        handshake->next_info_callback = SSL_get_info_callback(ssl) != NULL
                                            ? SSL_get_info_callback(ssl)
                                            : SSL_CTX_get_info_callback(SSL_get_SSL_CTX(ssl));
        SSL_set_info_callback(ssl, follow);
    }
    return handshake;
}

static int add_offer(SSL *ssl, unsigned type, unsigned context, const unsigned char **out,
                     size_t *size, X509 *certificate, size_t depth, int *alert, void *options)
{
    (void)type;
    (void)context;
    (void)certificate;
    (void)depth;
    struct handshake *handshake = begin_handshake(ssl);
    if (handshake == NULL) {
        *alert = SSL_AD_INTERNAL_ERROR;
        return -1;
    }
    handshake->options = *(const struct batchrsa_cooperative_options *)options;
    struct wire_offer offer = {handshake->options.modes, handshake->options.min_exponent};
    wire_write_offer(&offer, handshake->offer);
    *out = handshake->offer;
    *size = sizeof handshake->offer;
    return offer.modes != 0;
}

/* Nothing has authenticated the terms yet, and the premaster is encrypted before anything does. */
static bool accepts(const struct batchrsa_cooperative_options *options,
                    const struct batchrsa_cooperative_terms *asked)
{
    if (asked->modes & ~options->modes) {
        return cooperative_fail(COOPERATIVE_BAD_TERMS);
    }
    if ((asked->modes & BATCHRSA_ONE_CERTIFICATE) &&
        (!wire_exponent_is_listed(asked->exponent) || asked->exponent < options->min_exponent)) {
        return cooperative_fail(COOPERATIVE_BAD_EXPONENT);
    }
    /* Anybody can raise the ciphertext to a power, so a sibling needs no minimum. */
    if ((asked->modes & BATCHRSA_SIBLING_POWERS) &&
        !wire_exponent_is_listed(asked->sibling_exponent)) {
        return cooperative_fail(COOPERATIVE_BAD_EXPONENT);
    }
    if (asked->puzzle_bits > options->max_puzzle_bits) {
        return cooperative_fail(COOPERATIVE_PUZZLE_TOO_HARD);
    }
    return true;
}

static int parse_terms(SSL *ssl, unsigned type, unsigned context, const unsigned char *in,
                       size_t size, X509 *certificate, size_t depth, int *alert, void *unused)
{
    (void)type;
    (void)context;
    (void)certificate;
    (void)depth;
    (void)unused;
    struct handshake *handshake = SSL_get_ex_data(ssl, handshake_index);
    struct wire_terms terms;
    if (handshake == NULL || !wire_read_terms(&terms, in, size)) {
        *alert = SSL_AD_DECODE_ERROR;
        return cooperative_fail(COOPERATIVE_BAD_TERMS);
    }
    *alert = SSL_AD_ILLEGAL_PARAMETER;
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(ssl);
    if (cipher == NULL || SSL_CIPHER_get_kx_nid(cipher) != NID_kx_rsa) {
        return cooperative_fail(COOPERATIVE_BAD_TERMS);
    }
    if (!accepts(&handshake->options, &terms.asked)) {
        return 0;
    }
    handshake->terms = terms;
    return 1;
}

static void free_data(void *owner, void *data, CRYPTO_EX_DATA *all, int index, long number,
                      void *pointer)
{
    (void)owner;
    (void)all;
    (void)index;
    (void)number;
    (void)pointer;
    if (writing == data) {
        writing = NULL;
    }
    OPENSSL_free(data);
}

/* A copy made by SSL_dup() gets state of its own, with the program's callback. */
static int copy_handshake(CRYPTO_EX_DATA *to, const CRYPTO_EX_DATA *from, void **data, int index,
                          long number, void *pointer)
{
    (void)to;
    (void)from;
    (void)index;
    (void)number;
    (void)pointer;
    if (*data == NULL) {
        return 1;
    }
    *data = OPENSSL_memdup(*data, sizeof(struct handshake));
    return *data != NULL;
}

bool hello_init(void)
{
    options_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_data);
    handshake_index = SSL_get_ex_new_index(0, NULL, NULL, copy_handshake, free_data);
    return options_index >= 0 && handshake_index >= 0;
}

bool hello_attach(SSL_CTX *context, const struct batchrsa_cooperative_options *options)
{
    void *copy = OPENSSL_memdup(options, sizeof *options);
    if (copy == NULL || !SSL_CTX_set_ex_data(context, options_index, copy)) {
        OPENSSL_free(copy);
        return false;
    }
    return SSL_CTX_add_custom_ext(context, WIRE_EXTENSION_TYPE, WIRE_EXTENSION_CONTEXT, add_offer,
                                  NULL, copy, parse_terms, NULL);
}

const struct batchrsa_cooperative_terms *batchrsa_cooperative_terms(const SSL *ssl)
{
    static const struct batchrsa_cooperative_terms none;
    const struct handshake *handshake =
        handshake_index >= 0 ? SSL_get_ex_data(ssl, handshake_index) : NULL;
    return handshake != NULL ? &handshake->terms.asked : &none;
}
