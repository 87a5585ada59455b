/*
 * The adapter's functions, on two SSLs that a BIO pair connects. The arguments are an RSA and an
 * ECDSA certificate whose keys the daemon at $BATCHRSA_SOCKET holds.
 */
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>
#include <openssl/err.h>

#include "batchrsa-tls.h"

enum {
    TIMEOUT_MS = 120'000
};

struct fixture {
    batchrsa_client *client;
    SSL *local; /* uses the daemon's key */
    SSL *peer;
    int resume_count;
};

static const char *certificate_path;
static const char *ecdsa_certificate_path;

static int set_up(void **state)
{
    struct fixture *fixture = calloc(1, sizeof *fixture);
    assert_int_equal(batchrsa_open(nullptr, &fixture->client), BATCHRSA_OK);
    assert_int_equal(batchrsa_set_option(fixture->client, BATCHRSA_OPTION_TIMEOUT_MS, TIMEOUT_MS),
                     BATCHRSA_OK);
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    assert_true(SSL_CTX_use_certificate_chain_file(context, certificate_path));
    SSL_CTX_set_private_key_method(context, &batchrsa_tls_key_method);
    fixture->local = SSL_new(context);
    fixture->peer = SSL_new(context);
    SSL_CTX_free(context);
    BIO *local_bio = nullptr;
    BIO *peer_bio = nullptr;
    assert_true(BIO_new_bio_pair(&local_bio, 0, &peer_bio, 0));
    SSL_set_bio(fixture->local, local_bio, local_bio);
    SSL_set_bio(fixture->peer, peer_bio, peer_bio);
    SSL_set_accept_state(fixture->local);
    SSL_set_connect_state(fixture->peer);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    SSL_free(fixture->local);
    SSL_free(fixture->peer);
    batchrsa_close(fixture->client);
    free(fixture);
    return 0;
}

static void count_resume(void *context, SSL *)
{
    ((struct fixture *)context)->resume_count++;
}

static void attach_ssl(struct fixture *fixture, SSL *ssl)
{
    assert_int_equal(batchrsa_tls_attach(ssl, fixture->client, count_resume, fixture), BATCHRSA_OK);
}

static int step_handshake(SSL *ssl)
{
    return SSL_get_error(ssl, SSL_do_handshake(ssl));
}

/* Exchanges flights until the local SSL stops for another reason than input, and returns that. */
static int run_handshake(struct fixture *fixture)
{
    int result = SSL_ERROR_WANT_READ;
    for (int flight = 0; flight < 8 && result == SSL_ERROR_WANT_READ; flight++) {
        step_handshake(fixture->peer);
        result = step_handshake(fixture->local);
    }
    return result;
}

static void wait_for_responses(struct fixture *fixture)
{
    struct pollfd poll_fd = {.fd = batchrsa_fd(fixture->client), .events = POLLIN};
    batchrsa_flush(fixture->client);
    while (batchrsa_pending(fixture->client) > 0) {
        assert_int_equal(poll(&poll_fd, 1, TIMEOUT_MS), 1);
        batchrsa_poll(fixture->client);
    }
}

static void start_operation(struct fixture *fixture)
{
    attach_ssl(fixture, fixture->local);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_WANT_PRIVATE_KEY_OPERATION);
    assert_true(batchrsa_tls_is_pending(fixture->local));
}

static void finish_handshake(struct fixture *fixture)
{
    wait_for_responses(fixture);
    assert_false(batchrsa_tls_is_pending(fixture->local));
    assert_int_equal(run_handshake(fixture), SSL_ERROR_NONE);
    assert_int_equal(step_handshake(fixture->peer), SSL_ERROR_NONE);
}

static void test_repeated_handshake_call_submits_one_request(void **state)
{
    struct fixture *fixture = *state;
    start_operation(fixture);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_WANT_PRIVATE_KEY_OPERATION);
    assert_int_equal(batchrsa_pending(fixture->client), 1);
    finish_handshake(fixture);
    assert_int_equal(fixture->resume_count, 1);
}

static void test_unattached_ssl_fails(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(run_handshake(fixture), SSL_ERROR_SSL);
    assert_int_equal(batchrsa_tls_get_error(fixture->local, nullptr), BATCHRSA_ERROR_ARGUMENT);
    assert_int_equal(batchrsa_tls_set_request_callback(fixture->local, nullptr),
                     BATCHRSA_ERROR_ARGUMENT);
    assert_int_equal(batchrsa_tls_attach(fixture->local, fixture->client, nullptr, nullptr),
                     BATCHRSA_ERROR_ARGUMENT);
}

static void test_free_cancels_pending_operation(void **state)
{
    struct fixture *fixture = *state;
    start_operation(fixture);
    batchrsa_flush(fixture->client);
    SSL_free(fixture->local);
    fixture->local = nullptr;
    assert_int_equal(batchrsa_pending(fixture->client), 0);
}

static void test_cancel_fails_pending_handshake(void **state)
{
    struct fixture *fixture = *state;
    start_operation(fixture);
    batchrsa_tls_cancel(fixture->local);
    assert_int_equal(batchrsa_pending(fixture->client), 0);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_SSL);
    assert_int_equal(fixture->resume_count, 0);
}

static void test_cancel_discards_unconsumed_result(void **state)
{
    struct fixture *fixture = *state;
    start_operation(fixture);
    wait_for_responses(fixture);
    batchrsa_tls_cancel(fixture->local);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_SSL);
}

static void free_local_ssl(void *context, SSL *ssl)
{
    SSL_free(ssl);
    ((struct fixture *)context)->local = nullptr;
}

static void test_resume_callback_may_free_ssl(void **state)
{
    struct fixture *fixture = *state;
    start_operation(fixture);
    assert_int_equal(batchrsa_tls_attach(fixture->local, nullptr, free_local_ssl, fixture),
                     BATCHRSA_OK);
    wait_for_responses(fixture);
    assert_null(fixture->local);
}

static enum batchrsa_error select_client(void *context, SSL *, struct batchrsa_request *request,
                                         batchrsa_client **client)
{
    struct batchrsa_key_id expected;
    assert_int_equal(batchrsa_key_id_from_file(certificate_path, &expected), BATCHRSA_OK);
    assert_memory_equal(&request->key, &expected, sizeof expected);
    *client = ((struct fixture *)context)->client;
    return BATCHRSA_OK;
}

static void test_request_callback_selects_client(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(batchrsa_tls_attach(fixture->local, nullptr, count_resume, fixture),
                     BATCHRSA_OK);
    assert_int_equal(batchrsa_tls_set_request_callback(fixture->local, select_client), BATCHRSA_OK);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_WANT_PRIVATE_KEY_OPERATION);
    finish_handshake(fixture);
}

static enum batchrsa_error reject_request(void *, SSL *, struct batchrsa_request *,
                                          batchrsa_client **)
{
    return BATCHRSA_ERROR_OVERLOADED;
}

static void test_request_callback_error_fails_handshake(void **state)
{
    struct fixture *fixture = *state;
    attach_ssl(fixture, fixture->local);
    assert_int_equal(batchrsa_tls_set_request_callback(fixture->local, reject_request),
                     BATCHRSA_OK);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_SSL);
    assert_int_equal(batchrsa_tls_get_error(fixture->local, nullptr), BATCHRSA_ERROR_OVERLOADED);
    assert_int_equal(batchrsa_pending(fixture->client), 0);
}

static void test_key_exchange_with_client_version_above_negotiated(void **state)
{
    struct fixture *fixture = *state;
    assert_true(SSL_set_min_proto_version(fixture->local, TLS1_VERSION));
    assert_true(SSL_set_min_proto_version(fixture->peer, TLS1_VERSION));
    assert_true(SSL_set_max_proto_version(fixture->local, TLS1_1_VERSION));
    assert_true(SSL_set_strict_cipher_list(fixture->peer, "AES128-SHA"));
    start_operation(fixture);
    finish_handshake(fixture);
    assert_int_equal(SSL_version(fixture->local), TLS1_1_VERSION);
}

static void test_md5_sha1_signature_in_tls_1_1(void **state)
{
    struct fixture *fixture = *state;
    assert_true(SSL_set_min_proto_version(fixture->local, TLS1_VERSION));
    assert_true(SSL_set_min_proto_version(fixture->peer, TLS1_VERSION));
    assert_true(SSL_set_max_proto_version(fixture->peer, TLS1_1_VERSION));
    assert_true(SSL_set_strict_cipher_list(fixture->peer, "ECDHE-RSA-AES128-SHA"));
    start_operation(fixture);
    finish_handshake(fixture);
}

static int accept_certificate(int, X509_STORE_CTX *)
{
    return 1;
}

static void test_client_certificate(void **state)
{
    struct fixture *fixture = *state;
    SSL_set_verify(fixture->local, SSL_VERIFY_PEER, accept_certificate);
    attach_ssl(fixture, fixture->peer);
    start_operation(fixture);
    wait_for_responses(fixture);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_WANT_READ);
    assert_true(batchrsa_tls_is_pending(fixture->peer));
    finish_handshake(fixture);
    assert_int_equal(fixture->resume_count, 2);
}

static int use_ecdsa_certificate(SSL *ssl, void *)
{
    return SSL_use_certificate_file(ssl, ecdsa_certificate_path, SSL_FILETYPE_PEM);
}

static void test_certificate_callback_selects_key(void **state)
{
    struct fixture *fixture = *state;
    SSL_set_cert_cb(fixture->local, use_ecdsa_certificate, nullptr);
    start_operation(fixture);
    finish_handshake(fixture);
    assert_int_equal(SSL_get_peer_signature_algorithm(fixture->peer),
                     SSL_SIGN_ECDSA_SECP256R1_SHA256);
}

static void test_only_last_certificate_is_served(void **state)
{
    struct fixture *fixture = *state;
    assert_true(use_ecdsa_certificate(fixture->local, nullptr));
    assert_true(SSL_set1_sigalgs_list(fixture->peer, "RSA-PSS+SHA256"));
    attach_ssl(fixture, fixture->local);
    assert_int_equal(run_handshake(fixture), SSL_ERROR_SSL);
    assert_int_equal(ERR_GET_REASON(ERR_get_error()), SSL_R_NO_COMMON_SIGNATURE_ALGORITHMS);
}

#define FIXTURE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc != 3) {
        return 2;
    }
    certificate_path = argv[1];
    ecdsa_certificate_path = argv[2];
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_repeated_handshake_call_submits_one_request),
        FIXTURE_TEST(test_unattached_ssl_fails),
        FIXTURE_TEST(test_free_cancels_pending_operation),
        FIXTURE_TEST(test_cancel_fails_pending_handshake),
        FIXTURE_TEST(test_cancel_discards_unconsumed_result),
        FIXTURE_TEST(test_resume_callback_may_free_ssl),
        FIXTURE_TEST(test_request_callback_selects_client),
        FIXTURE_TEST(test_request_callback_error_fails_handshake),
        FIXTURE_TEST(test_key_exchange_with_client_version_above_negotiated),
        FIXTURE_TEST(test_md5_sha1_signature_in_tls_1_1),
        FIXTURE_TEST(test_client_certificate),
        FIXTURE_TEST(test_certificate_callback_selects_key),
        FIXTURE_TEST(test_only_last_certificate_is_served),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
