/* libbatchrsa's requests, answers and cancelling, against a scripted daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "client.h"
#include "scripted_daemon.h"

static void connect_stage(struct stage *stage)
{
    struct answer answer;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "");
    client_await_output(stage, &answer, "");
}

static void submit_sends_nothing_and_answers_come_in_any_order(void **state)
{
    struct stage *stage = *state;
    connect_stage(stage);
    struct answer first;
    struct answer second;
    client_submit(stage, LONG_TIMEOUT_MS, &first);
    client_submit(stage, LONG_TIMEOUT_MS, &second);
    assert_false(daemon_has_input(stage));
    assert_int_equal(batchrsa_pending(stage->client), 2);

    uint64_t first_id = daemon_read_id(stage);
    daemon_answer(stage, daemon_read_id(stage), "second");
    client_await_output(stage, &second, "second");
    assert_int_equal(first.calls, 0);
    daemon_answer(stage, first_id, "first");
    client_await_output(stage, &first, "first");
    assert_int_equal(batchrsa_pending(stage->client), 0);
}

static void parameters_reach_the_wire(void **state)
{
    struct stage *stage = *state;
    connect_stage(stage);
    struct answer answer = {0};
    struct batchrsa_request request = client_request(LONG_TIMEOUT_MS);
    request.key.bytes[31] = 7;
    request.hash = BATCHRSA_SHA512_256;
    request.mgf1_hash = BATCHRSA_SHA1;
    request.label = (const uint8_t *)"label";
    request.label_size = 5;
    assert_int_equal(batchrsa_submit(stage->client, &request, answer_record, &answer, NULL), 0);

    Batchrsa__Request *sent = daemon_read(stage);
    assert_int_equal(sent->version, 1);
    assert_in_range(sent->timeout_us, LONG_TIMEOUT_MS * 500ULL, LONG_TIMEOUT_MS * 1000ULL);
    assert_int_equal(sent->operation_case, BATCHRSA__REQUEST__OPERATION_DECRYPT);
    assert_int_equal(sent->decrypt->padding, BATCHRSA__PADDING__PADDING_OAEP);
    assert_int_equal(sent->decrypt->hash, BATCHRSA__HASH__HASH_SHA512_256);
    assert_int_equal(sent->decrypt->mgf1_hash, BATCHRSA__HASH__HASH_SHA1);
    assert_memory_equal(sent->decrypt->key_id.data, request.key.bytes, 32);
    assert_memory_equal(sent->decrypt->label.data, "label", 5);
    assert_int_equal(sent->decrypt->ciphertext.len, request.input_size);
    batchrsa__request__free_unpacked(sent, NULL);
}

static void a_cancelled_request_is_not_sent_and_its_late_answer_is_dropped(void **state)
{
    struct stage *stage = *state;
    connect_stage(stage);
    struct answer cancelled;
    struct answer next;
    batchrsa_cancel(stage->client, client_submit(stage, LONG_TIMEOUT_MS, &cancelled));
    batchrsa_flush(stage->client);
    assert_false(daemon_has_input(stage));

    batchrsa_ticket ticket = client_submit(stage, LONG_TIMEOUT_MS, &cancelled);
    uint64_t id = daemon_read_id(stage);
    batchrsa_cancel(stage->client, ticket);
    Batchrsa__Request *cancel = daemon_read(stage);
    assert_int_equal(cancel->operation_case, BATCHRSA__REQUEST__OPERATION_CANCEL);
    assert_int_equal(cancel->id, id);
    batchrsa__request__free_unpacked(cancel, NULL);

    client_submit(stage, LONG_TIMEOUT_MS, &next);
    batchrsa_cancel(stage->client, ticket);
    daemon_answer(stage, id, "late");
    daemon_answer(stage, daemon_read_id(stage), "next");
    client_await_output(stage, &next, "next");
    assert_int_equal(cancelled.calls, 0);
}

static void the_daemons_errors_are_told_apart(void **state)
{
    static const int cases[][2] = {
        {BATCHRSA__ERROR__ERROR_UNKNOWN_KEY, BATCHRSA_ERROR_KEY_NOT_LOADED},
        {BATCHRSA__ERROR__ERROR_OVERLOADED, BATCHRSA_ERROR_OVERLOADED},
        {BATCHRSA__ERROR__ERROR_NOT_PERMITTED, BATCHRSA_ERROR_REFUSED},
        {BATCHRSA__ERROR__ERROR_TIMED_OUT, BATCHRSA_ERROR_TIMED_OUT},
        {BATCHRSA__ERROR__ERROR_NONE, BATCHRSA_ERROR_PROTOCOL}, /* success without an output */
        {999, BATCHRSA_ERROR_DAEMON},
    };
    struct stage *stage = *state;
    connect_stage(stage);
    batchrsa_set_option(stage->client, BATCHRSA_OPTION_HOLD_BACK, 0);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct answer answer;
        client_submit(stage, LONG_TIMEOUT_MS, &answer);
        daemon_refuse(stage, daemon_read_id(stage), (Batchrsa__Error)cases[i][0]);
        client_await(stage, &answer, (enum batchrsa_error)cases[i][1]);
        const char *detail = batchrsa_error_detail(stage->client);
        assert_non_null(strstr(detail, stage->path));
        assert_true(cases[i][1] == BATCHRSA_ERROR_PROTOCOL ||
                    strstr(detail, DAEMONS_WORDS) != NULL);
    }
}

static void a_plaintext_that_comes_in_pieces_is_joined_and_then_wiped(void **state)
{
    static const char secret[] = "the secret plaintext";
    struct stage *stage = *state;
    memset(stage->client->receive_buffer, 0, RECEIVE_BUFFER_SIZE);
    connect_stage(stage);
    struct answer answer;
    client_submit(stage, LONG_TIMEOUT_MS, &answer);

    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.id = daemon_read_id(stage);
    response.result_case = BATCHRSA__RESPONSE__RESULT_OUTPUT;
    response.output = (ProtobufCBinaryData){.len = strlen(secret), .data = (uint8_t *)secret};
    uint8_t frame[64];
    size_t size = frame_pack(&response.base, frame);
    for (size_t i = 0; i < size; i++) {
        daemon_write(stage, &frame[i], 1);
        client_turn(stage);
    }
    client_await_output(stage, &answer, secret);
    assert_null(memmem(stage->client->receive_buffer, RECEIVE_BUFFER_SIZE, "secret", 6));
}

/* Far more than the socket holds, so that sending has to wait for room again and again. */
static void thousands_of_requests_each_get_their_own_answer(void **state)
{
    enum {
        COUNT = 3000
    };
    static struct answer answers[COUNT];
    static uint64_t ids[COUNT];
    struct stage *stage = *state;
    connect_stage(stage);
    for (size_t i = 0; i < COUNT; i++) {
        client_submit(stage, LONG_TIMEOUT_MS, &answers[i]);
    }
    for (size_t i = 0; i < COUNT; i++) {
        ids[i] = daemon_read_id(stage);
    }
    for (size_t step = 0; step < COUNT; step++) {
        size_t i = step * 7 % COUNT;
        char text[16];
        snprintf(text, sizeof text, "%zu", i);
        daemon_answer(stage, ids[i], text);
        client_await_output(stage, &answers[i], text);
    }
}

struct chain {
    struct stage *stage;
    batchrsa_ticket victim;
    struct answer next;
    enum batchrsa_error blocking_error;
};

static void cancel_and_submit(void *context, enum batchrsa_error error, const uint8_t *output,
                              size_t size)
{
    (void)error;
    (void)output;
    struct chain *chain = context;
    batchrsa_cancel(chain->stage->client, chain->victim);
    client_submit(chain->stage, LONG_TIMEOUT_MS, &chain->next);
    batchrsa_flush(chain->stage->client);
    assert_int_equal(batchrsa_poll(chain->stage->client), 0);

    struct batchrsa_request request = client_request(1);
    uint8_t room[1];
    chain->blocking_error = batchrsa_call(chain->stage->client, &request, room, &size);
}

static void a_callback_may_cancel_and_submit_but_not_block(void **state)
{
    struct stage *stage = *state;
    connect_stage(stage);
    struct chain chain = {.stage = stage};
    struct answer victim;
    struct batchrsa_request request = client_request(LONG_TIMEOUT_MS);
    assert_int_equal(batchrsa_submit(stage->client, &request, cancel_and_submit, &chain, NULL), 0);
    chain.victim = client_submit(stage, LONG_TIMEOUT_MS, &victim);
    daemon_answer(stage, daemon_read_id(stage), "");
    daemon_answer(stage, daemon_read_id(stage), "in the same read");

    assert_int_equal(daemon_read_id(stage), chain.victim);
    daemon_answer(stage, daemon_read_id(stage), "next");
    client_await_output(stage, &chain.next, "next");
    assert_int_equal(victim.calls, 0);
    assert_int_equal(chain.blocking_error, BATCHRSA_ERROR_ARGUMENT);
}

static enum batchrsa_error try_submit(struct stage *stage, const struct batchrsa_request *request)
{
    static struct answer unused;
    return batchrsa_submit(stage->client, request, answer_record, &unused, NULL);
}

static void a_bad_request_is_refused_before_it_is_queued(void **state)
{
    static const uint8_t big[FRAME_MAX_BODY];
    struct stage *stage = *state;
    struct batchrsa_request request = client_request(0);
    request.label = big;
    request.label_size = sizeof big - 100;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_ARGUMENT);

    request = client_request(0);
    request.input = big;
    request.input_size = sizeof big;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_INPUT_LENGTH);

    request = client_request(0);
    request.operation = (enum batchrsa_operation)0;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_ARGUMENT);

    request = client_request(0);
    request.struct_size = 0;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_ARGUMENT);
    assert_int_equal(batchrsa_pending(stage->client), 0);
}

static void a_request_from_a_later_header_works_unless_it_uses_a_new_field(void **state)
{
    struct {
        struct batchrsa_request known;
        uint64_t added;
    } later = {client_request(0), 0};
    later.known.struct_size = sizeof later;
    assert_int_equal(try_submit(*state, &later.known), BATCHRSA_OK);
    later.added = 1;
    assert_int_equal(try_submit(*state, &later.known), BATCHRSA_ERROR_ARGUMENT);
}

static void a_request_from_an_earlier_header_is_read_no_further_than_its_size(void **state)
{
    static const uint8_t other_data[4 * 256] = {1};
    struct stage *stage = *state;
    connect_stage(stage);
    struct batchrsa_request request = client_request(LONG_TIMEOUT_MS);
    request.operation = BATCHRSA_DECRYPT_PREMASTER;
    request.struct_size = offsetof(struct batchrsa_request, sibling_power);
    request.sibling_power = other_data;
    request.aided_powers = other_data;
    request.reserved = 1;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_OK);
    Batchrsa__Request *sent = daemon_read(stage);
    assert_int_equal(sent->premaster->ciphertext.len, request.input_size);
    assert_int_equal(sent->premaster->sibling_power.len + sent->premaster->aided_powers.len, 0);
    batchrsa__request__free_unpacked(sent, NULL);

    request.struct_size--;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_ARGUMENT);
}

static void assert_sent_batch_delay(struct stage *stage, struct batchrsa_batch_delay requested,
                                    Batchrsa__Request__BatchDelayCase expected_case,
                                    uint64_t expected_us)
{
    struct batchrsa_request request = client_request(LONG_TIMEOUT_MS);
    request.batch_delay = requested;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_OK);
    Batchrsa__Request *sent = daemon_read(stage);
    assert_int_equal(sent->batch_delay_case, expected_case);
    assert_int_equal(sent->batch_delay_us, expected_us); /* both fields share this storage */
    batchrsa__request__free_unpacked(sent, NULL);
}

static void request_batch_delay_overrides_the_client_option(void **state)
{
    constexpr auto absent = BATCHRSA__REQUEST__BATCH_DELAY__NOT_SET;
    constexpr auto exact = BATCHRSA__REQUEST__BATCH_DELAY_BATCH_DELAY_US;
    constexpr auto minimum = BATCHRSA__REQUEST__BATCH_DELAY_MIN_BATCH_DELAY_US;
    const struct batchrsa_batch_delay unset = {};
    const struct batchrsa_batch_delay zero = {BATCHRSA_BATCH_DELAY_EXACT, 0};
    const struct batchrsa_batch_delay at_least = {BATCHRSA_BATCH_DELAY_AT_LEAST, 4000};
    struct stage *stage = *state;
    connect_stage(stage);
    assert_sent_batch_delay(stage, unset, absent, 0);

    assert_int_equal(batchrsa_set_option(stage->client, BATCHRSA_OPTION_BATCH_DELAY, 7000), 0);
    assert_sent_batch_delay(stage, unset, exact, 7000);
    assert_sent_batch_delay(stage, zero, exact, 0);
    assert_sent_batch_delay(stage, at_least, minimum, 4000);

    assert_int_equal(batchrsa_set_option(stage->client, BATCHRSA_OPTION_BATCH_DELAY, 0), 0);
    assert_sent_batch_delay(stage, unset, exact, 0);
    batchrsa_set_option(stage->client, BATCHRSA_OPTION_BATCH_DELAY, BATCHRSA_DAEMON_BATCH_DELAY);
    assert_sent_batch_delay(stage, unset, absent, 0);

    struct batchrsa_request request = client_request(0);
    request.batch_delay.mode = (enum batchrsa_batch_delay_mode)3;
    assert_int_equal(try_submit(stage, &request), BATCHRSA_ERROR_ARGUMENT);
}

/* Installed programs have these offsets compiled in. A new field follows the last, with no gap. */
static void the_structs_grow_only_at_their_ends(void **state)
{
    (void)state;
    if (sizeof(void *) != 8) {
        skip();
    }
    assert_int_equal(offsetof(struct batchrsa_request, label_size), 88);
    assert_int_equal(offsetof(struct batchrsa_request, reserved), 116);
    assert_int_equal(offsetof(struct batchrsa_request, batch_delay), 120);
    assert_int_equal(offsetof(struct batchrsa_key, thumbprint), 88);
    assert_int_equal(offsetof(struct batchrsa_key, reserved), 124);
    assert_int_equal(sizeof(struct batchrsa_key_id), 32);
}

static void requests_fall_due_in_order_of_deadline(void **state)
{
    (void)state;
    enum {
        COUNT = 1000
    };
    struct pending_set set;
    pending_init(&set);
    batchrsa_ticket tickets[COUNT];
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t deadline = i * 377 % COUNT;
        tickets[deadline] = pending_add(&set, 0, deadline)->ticket;
    }
    for (uint64_t deadline = 1; deadline < COUNT; deadline += 2) {
        pending_remove(&set, pending_find(&set, tickets[deadline]));
    }
    for (uint64_t deadline = 0; deadline < COUNT; deadline += 2) {
        assert_int_equal(pending_earliest(&set)->ticket, tickets[deadline]);
        pending_remove(&set, pending_earliest(&set));
    }
    assert_null(pending_earliest(&set));
    pending_clear(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(submit_sends_nothing_and_answers_come_in_any_order),
        STAGED(parameters_reach_the_wire),
        STAGED(a_cancelled_request_is_not_sent_and_its_late_answer_is_dropped),
        STAGED(the_daemons_errors_are_told_apart),
        STAGED(a_plaintext_that_comes_in_pieces_is_joined_and_then_wiped),
        STAGED(thousands_of_requests_each_get_their_own_answer),
        STAGED(a_callback_may_cancel_and_submit_but_not_block),
        STAGED(a_bad_request_is_refused_before_it_is_queued),
        STAGED(a_request_from_a_later_header_works_unless_it_uses_a_new_field),
        STAGED(a_request_from_an_earlier_header_is_read_no_further_than_its_size),
        STAGED(request_batch_delay_overrides_the_client_option),
        cmocka_unit_test(the_structs_grow_only_at_their_ends),
        cmocka_unit_test(requests_fall_due_in_order_of_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
