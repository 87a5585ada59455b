/* libbatchrsa when the daemon has no room. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "client.h"
#include "scripted_daemon.h"

#define OVERLOADED BATCHRSA__ERROR__ERROR_OVERLOADED

static void refused_requests_go_again_oldest_first_and_before_new_ones(void **state)
{
    struct stage *stage = *state;
    struct answer answers[4];
    batchrsa_ticket tickets[4];
    daemon_listen(stage);
    for (size_t i = 0; i < 3; i++) {
        tickets[i] = client_submit(stage, LONG_TIMEOUT_MS, &answers[i]);
    }
    daemon_accept(stage);
    for (size_t i = 0; i < 3; i++) {
        daemon_read_id(stage);
    }
    /* The daemon may also turn out a request that it had queued. */
    daemon_refuse(stage, tickets[2], OVERLOADED);
    daemon_refuse(stage, tickets[0], OVERLOADED);
    daemon_refuse(stage, tickets[1], OVERLOADED);
    client_turn(stage);
    tickets[3] = client_submit(stage, LONG_TIMEOUT_MS, &answers[3]);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(daemon_read_id(stage), tickets[i]);
        daemon_answer(stage, tickets[i], "done");
    }
    for (size_t i = 0; i < 4; i++) {
        client_await_output(stage, &answers[i], "done");
    }
}

static void a_refused_connection_is_made_again(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    for (int i = 0; i < 3; i++) {
        daemon_accept(stage);
        daemon_refuse(stage, 0, OVERLOADED);
        daemon_hang_up(stage);
    }
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "done");
    client_await_output(stage, &answer, "done");
}

static void only_what_was_held_back_ends_as_overloaded_and_not_before_its_timeout(void **state)
{
    enum {
        TIMEOUT_MS = 300
    };
    struct stage *stage = *state;
    struct answer taken;
    struct answer refused;
    daemon_listen(stage);
    uint64_t start = clock_now();
    batchrsa_ticket taken_ticket = client_submit(stage, LONG_TIMEOUT_MS, &taken);
    batchrsa_ticket refused_ticket = client_submit(stage, TIMEOUT_MS, &refused);
    daemon_accept(stage);
    daemon_refuse(stage, refused_ticket, OVERLOADED);
    client_await(stage, &refused, BATCHRSA_ERROR_OVERLOADED);
    assert_true(clock_now() - start >= TIMEOUT_MS * MILLISECOND);
    assert_non_null(strstr(batchrsa_error_detail(stage->client), DAEMONS_WORDS));
    assert_non_null(strstr(batchrsa_error_detail(stage->client), "300 ms"));

    daemon_refuse(stage, taken_ticket, BATCHRSA__ERROR__ERROR_TIMED_OUT);
    client_await(stage, &taken, BATCHRSA_ERROR_TIMED_OUT);
}

static void a_request_that_is_nearly_out_of_time_lets_the_others_pass(void **state)
{
    struct stage *stage = *state;
    struct answer answers[2];
    daemon_listen(stage);
    batchrsa_ticket late = client_submit(stage, LONG_TIMEOUT_MS, &answers[0]);
    batchrsa_ticket timely = client_submit(stage, LONG_TIMEOUT_MS, &answers[1]);
    daemon_accept(stage);
    pending_find(&stage->client->pending, late)->late_at = 0;
    daemon_refuse(stage, daemon_read_id(stage), OVERLOADED);
    daemon_refuse(stage, daemon_read_id(stage), OVERLOADED);
    assert_int_equal(daemon_read_id(stage), timely);
    assert_int_equal(daemon_read_id(stage), late);
}

static void a_closed_window_opens_by_one_after_a_pause(void **state)
{
    (void)state;
    struct window window;
    window_reset(&window);
    window_note_refusal(&window, 0, SECOND);
    window_probe(&window, SECOND + 9 * MILLISECOND);
    assert_false(window_has_room(&window, 0));
    window_probe(&window, SECOND + 50 * MILLISECOND);
    window_probe(&window, SECOND + 50 * MILLISECOND);
    assert_true(window_has_room(&window, 0));
    assert_false(window_has_room(&window, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(refused_requests_go_again_oldest_first_and_before_new_ones),
        STAGED(a_refused_connection_is_made_again),
        STAGED(only_what_was_held_back_ends_as_overloaded_and_not_before_its_timeout),
        STAGED(a_request_that_is_nearly_out_of_time_lets_the_others_pass),
        cmocka_unit_test(a_closed_window_opens_by_one_after_a_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
