/* batchrsa_error_detail() names the operation, the key, the socket and the limit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "completion.h"
#include "error_cause.h"
#include "error_message.h"
#include "scripted_daemon.h"

#define KEY_PREFIX "5f0c41d7a9e2"

static const struct batchrsa_key_id key_id = {{0x5f, 0x0c, 0x41, 0xd7, 0xa9, 0xe2, 0x77}};

static void assert_occurs_once(const char *message, const char *value)
{
    const char *first = strstr(message, value);
    if (first == nullptr || strstr(first + 1, value) != nullptr) {
        fail_msg("expected '%s' once in '%s'", value, message);
    }
}

static void assert_detail_names(const struct stage *stage, const char *operation, const char *value)
{
    const char *detail = batchrsa_error_detail(stage->client);
    assert_occurs_once(detail, operation);
    assert_occurs_once(detail, KEY_PREFIX);
    assert_occurs_once(detail, stage->path);
    assert_occurs_once(detail, value);
}

static struct batchrsa_request create_request(enum batchrsa_operation operation,
                                              uint32_t timeout_ms)
{
    struct batchrsa_request request = client_request(timeout_ms);
    request.operation = operation;
    request.key = key_id;
    return request;
}

static void assert_call_fails(const struct stage *stage, const struct batchrsa_request *request,
                              enum batchrsa_error expected)
{
    uint8_t output[BATCHRSA_MAX_OUTPUT];
    size_t size = sizeof output;
    assert_int_equal(batchrsa_call(stage->client, request, output, &size), expected);
}

static void test_expired_request_names_its_timeout(void **state)
{
    struct stage *stage = *state;
    struct batchrsa_request request = create_request(BATCHRSA_SIGN_PSS, 17);
    assert_call_fails(stage, &request, BATCHRSA_ERROR_NO_DAEMON);
    assert_detail_names(stage, "sign", "17 ms");

    daemon_listen(stage);
    request = create_request(BATCHRSA_DECRYPT_OAEP, 0);
    batchrsa_close(stage->client);
    assert_int_equal(batchrsa_open(stage->path, &stage->client), BATCHRSA_OK);
    batchrsa_set_option(stage->client, BATCHRSA_OPTION_TIMEOUT_MS, 23);
    assert_call_fails(stage, &request, BATCHRSA_ERROR_TIMED_OUT);
    assert_detail_names(stage, "decrypt", "23 ms");
}

static void test_immediate_failure_names_no_timeout(void **state)
{
    struct stage *stage = *state;
    batchrsa_set_option(stage->client, BATCHRSA_OPTION_FAIL_FAST, 1);
    batchrsa_keys *keys = nullptr;
    assert_int_equal(batchrsa_select_keys(stage->client, &key_id, 0, &keys),
                     BATCHRSA_ERROR_NO_DAEMON);
    assert_detail_names(stage, "lookup", batchrsa_strerror(BATCHRSA_ERROR_NO_DAEMON));
    assert_null(strstr(batchrsa_error_detail(stage->client), "timeout"));
}

static void test_oversized_input_names_the_limit(void **state)
{
    static const uint8_t input[BATCHRSA_MAX_OUTPUT + 1];
    struct stage *stage = *state;
    struct batchrsa_request request = create_request(BATCHRSA_DECRYPT_PREMASTER, 0);
    request.input = input;
    request.input_size = sizeof input;
    assert_call_fails(stage, &request, BATCHRSA_ERROR_INPUT_LENGTH);
    assert_detail_names(stage, "premaster", "1025");
    assert_detail_names(stage, "premaster", "1024");
}

static void test_connection_error_has_the_daemon_message_until_a_success(void **state)
{
    struct stage *stage = *state;
    struct answer response = {0};
    struct batchrsa_request request = create_request(BATCHRSA_SIGN_PKCS1, LONG_TIMEOUT_MS);
    daemon_listen(stage);
    assert_int_equal(batchrsa_submit(stage->client, &request, answer_record, &response, nullptr),
                     BATCHRSA_OK);
    daemon_accept(stage);
    daemon_read_id(stage);
    daemon_refuse(stage, 0, BATCHRSA__ERROR__ERROR_NOT_PERMITTED);
    client_await(stage, &response, BATCHRSA_ERROR_REFUSED);
    assert_detail_names(stage, "sign", DAEMONS_WORDS);
    assert_string_equal(error_get_cause(stage->client), DAEMONS_WORDS);

    daemon_hang_up(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &response);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "signature");
    client_await_output(stage, &response, "signature");
    assert_string_equal(batchrsa_error_detail(stage->client), "");
}

static void test_message_does_not_repeat_the_daemon(void **state)
{
    (void)state;
    static const struct {
        enum batchrsa_error error;
        const char *cause;
        const char *expected_once;
    } cases[] = {
        {BATCHRSA_ERROR_KEY_NOT_LOADED, "", "not loaded"},
        {BATCHRSA_ERROR_KEY_NOT_LOADED, "key " KEY_PREFIX " is not loaded", "not loaded"},
        {BATCHRSA_ERROR_KEY_NOT_LOADED, "key " KEY_PREFIX " is not loaded, or hidden", "hidden"},
        {BATCHRSA_ERROR_KEY_NOT_LOADED, "key " KEY_PREFIX " is not on the server", "server"},
        {BATCHRSA_ERROR_DECRYPTION, "decryption failed", "failed"},
        {BATCHRSA_ERROR_REFUSED, "", "config"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char message[ERROR_MESSAGE_SIZE];
        error_format_message(message, cases[i].error, summarize_operation("sign", &key_id),
                             "/run/a.sock", cases[i].cause);
        assert_occurs_once(message, "sign");
        assert_occurs_once(message, KEY_PREFIX);
        assert_occurs_once(message, "/run/a.sock");
        assert_occurs_once(message, cases[i].expected_once);
    }
}

static void test_cause_of_unknown_key_is_kept_unless_redundant(void **state)
{
    static const char remote_cause[] = "key " KEY_PREFIX " is not on the key server";
    struct stage *stage = *state;
    struct request_summary summary = summarize_operation("sign", &key_id);
    client_set_error(stage->client, BATCHRSA_ERROR_KEY_NOT_LOADED, summary, "%s", remote_cause);
    assert_string_equal(error_get_cause(stage->client), remote_cause);

    client_set_error(stage->client, BATCHRSA_ERROR_KEY_NOT_LOADED, summary,
                     "key " KEY_PREFIX " is not loaded");
    assert_string_equal(error_get_cause(stage->client), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(test_expired_request_names_its_timeout),
        STAGED(test_immediate_failure_names_no_timeout),
        STAGED(test_oversized_input_names_the_limit),
        STAGED(test_connection_error_has_the_daemon_message_until_a_success),
        STAGED(test_cause_of_unknown_key_is_kept_unless_redundant),
        cmocka_unit_test(test_message_does_not_repeat_the_daemon),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
