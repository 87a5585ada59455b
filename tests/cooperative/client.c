/*
 * cooperative-client HOST:PORT CA
 *
 * Uses the library as a program would: on blocking sockets, from several threads, with an info
 * callback of its own. Each thread fetches a page, resumes that session, and prints both terms.
 * Then it copies a used connection, and replaces an info callback when it must not.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#include "batchrsa-cooperative.h"

enum {
    THREADS = 4
};

static const char *address;
static thread_local unsigned handshakes_done;

#define REQUIRE(condition) require(condition, #condition)

static void require(bool condition, const char *text)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", text);
        ERR_print_errors_fp(stderr);
        _Exit(EXIT_FAILURE);
    }
}

static void count_handshake(const SSL *ssl, int where, int result)
{
    (void)ssl;
    (void)result;
    handshakes_done += where == SSL_CB_HANDSHAKE_DONE;
}

static SSL *with_connection(SSL *ssl)
{
    BIO *connection = BIO_new_connect(address);
    REQUIRE(ssl != NULL && connection != NULL &&
            X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), "localhost", 0));
    SSL_set_bio(ssl, connection, connection);
    return ssl;
}

static SSL_SESSION *fetch(SSL_CTX *context, SSL_SESSION *session)
{
    static const char request[] = "GET / HTTP/1.0\r\n\r\n";
    SSL *ssl = with_connection(SSL_new(context));
    REQUIRE(SSL_set_session(ssl, session));
    REQUIRE(SSL_connect(ssl) == 1);

    char reply[64] = "";
    REQUIRE(SSL_write(ssl, request, sizeof request - 1) > 0);
    REQUIRE(SSL_read(ssl, reply, sizeof reply - 1) > 0 && strstr(reply, " 200 ") != NULL);

    const struct batchrsa_cooperative_terms *terms = batchrsa_cooperative_terms(ssl);
    printf("%s modes %u exponent %u sibling %u\n", SSL_session_reused(ssl) ? "resumed" : "full",
           terms->modes, terms->exponent, terms->sibling_exponent);
    SSL_SESSION *next = SSL_get1_session(ssl);
    SSL_set_shutdown(ssl, SSL_SENT_SHUTDOWN);
    SSL_free(ssl);
    return next;
}

static void *visit_twice(void *context)
{
    SSL_SESSION *session = fetch(context, NULL);
    SSL_SESSION_free(fetch(context, session));
    SSL_SESSION_free(session);
    REQUIRE(handshakes_done == 2);
    return NULL;
}

static void check_a_copy_outlives_its_original(SSL_CTX *context)
{
    SSL *original = with_connection(SSL_new(context));
    REQUIRE(SSL_connect(original) == 1);
    uint32_t first = batchrsa_cooperative_terms(original)->exponent;
    REQUIRE(SSL_clear(original) && SSL_set_session(original, NULL));
    SSL *copy = SSL_dup(original);
    REQUIRE(copy != original);
    SSL_free(original);

    REQUIRE(SSL_connect(with_connection(copy)) == 1 && handshakes_done == 2);
    REQUIRE(batchrsa_cooperative_terms(copy)->exponent > first);
    SSL_free(copy);
}

static void replace_callback(const SSL *ssl, int where, int result)
{
    (void)result;
    if (where == SSL_CB_CONNECT_LOOP && strcmp(SSL_state_string(ssl), "TRSH") == 0) {
        SSL_set_info_callback((SSL *)ssl, count_handshake);
    }
}

static void check_a_replaced_callback_is_named(SSL_CTX *context)
{
    SSL *ssl = with_connection(SSL_new(context));
    SSL_set_info_callback(ssl, replace_callback);
    REQUIRE(SSL_connect(ssl) != 1);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    REQUIRE(reason != NULL && strstr(reason, "info callback") != NULL);
    SSL_free(ssl);
}

static void require_refusal(const struct batchrsa_cooperative_options *options)
{
    REQUIRE(batchrsa_cooperative_context(options) == NULL);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    REQUIRE(reason != NULL && strstr(reason, "bad options") != NULL);
}

static void check_options(void)
{
    const struct batchrsa_cooperative_options usual = BATCHRSA_COOPERATIVE_OPTIONS_INIT;
    struct batchrsa_cooperative_options bad[] = {usual, usual, usual, usual, usual};
    bad[0].struct_size = 0;
    bad[1].modes = 16;
    bad[2].min_exponent = 1;
    bad[3].max_puzzle_bits = BATCHRSA_MAX_PUZZLE_BITS + 1;
    bad[4].reserved = 1;
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        require_refusal(&bad[i]);
    }

    struct {
        struct batchrsa_cooperative_options known;
        uint64_t field;
    } later = {usual, 0};
    later.known.struct_size = sizeof later;
    SSL_CTX *context = batchrsa_cooperative_context(&later.known);
    REQUIRE(context != NULL && SSL_CTX_get_verify_mode(context) == SSL_VERIFY_PEER);
    SSL_CTX_free(context);
    later.field = 1;
    require_refusal(&later.known);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    address = argv[1];
    check_options();

    SSL_CTX *context = batchrsa_cooperative_context(NULL);
    REQUIRE(context != NULL && SSL_CTX_load_verify_file(context, argv[2]));
    SSL_CTX_set_info_callback(context, count_handshake);
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, visit_twice, context) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    check_a_copy_outlives_its_original(context);
    check_a_replaced_callback_is_named(context);
    SSL_CTX_free(context);
    return EXIT_SUCCESS;
}
