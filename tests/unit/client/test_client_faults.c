/* libbatchrsa when the daemon is missing, hung, restarted or wrong, and across fork. */
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/units.h"
#include "scripted_daemon.h"

enum {
    SHORT_TIMEOUT_MS = 20,
    NOBODY = 65534
};

static enum batchrsa_error call(batchrsa_client *client, uint32_t timeout_ms, size_t room)
{
    struct batchrsa_request request = client_request(timeout_ms);
    uint8_t output[BATCHRSA_MAX_OUTPUT];
    return batchrsa_call(client, &request, output, &room);
}

static int exit_status(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void a_missing_daemon_is_waited_for_until_the_timeout(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    uint64_t begin = clock_now();
    client_submit(stage, SHORT_TIMEOUT_MS, &answer);
    client_await(stage, &answer, BATCHRSA_ERROR_NO_DAEMON);
    assert_true(clock_now() - begin >= SHORT_TIMEOUT_MS * MILLISECOND);
    assert_int_equal(call(stage->client, SHORT_TIMEOUT_MS, 1), BATCHRSA_ERROR_NO_DAEMON);
}

static void fail_fast_does_not_wait(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    assert_int_equal(batchrsa_set_option(stage->client, BATCHRSA_OPTION_FAIL_FAST, 1), 0);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    batchrsa_flush(stage->client);
    assert_int_equal(answer.calls, 0);
    client_await(stage, &answer, BATCHRSA_ERROR_NO_DAEMON);
}

static void a_closed_door_is_reported_at_once(void **state)
{
    struct stage *stage = *state;
    daemon_listen(stage);
    assert_int_equal(chmod(stage->path, 0), 0);
    pid_t child = fork();
    if (child == 0) {
        _exit(geteuid() == 0 && setuid(NOBODY) != 0 ? 255
                                                    : (int)call(stage->client, LONG_TIMEOUT_MS, 1));
    }
    assert_int_equal(exit_status(child), BATCHRSA_ERROR_NO_PERMISSION);
}

static void the_daemon_may_start_later(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    client_turn(stage);
    client_turn(stage);
    daemon_listen(stage);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "at last");
    client_await_output(stage, &answer, "at last");
}

static void a_hung_daemon_times_out_each_request_at_its_own_time(void **state)
{
    struct stage *stage = *state;
    struct answer patient;
    struct answer hasty;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &patient);
    batchrsa_flush(stage->client);
    batchrsa_ticket late = client_submit(stage, SHORT_TIMEOUT_MS, &hasty);
    client_await(stage, &hasty, BATCHRSA_ERROR_TIMED_OUT);
    assert_int_equal(call(stage->client, SHORT_TIMEOUT_MS, 1), BATCHRSA_ERROR_TIMED_OUT);

    daemon_accept(stage);
    daemon_answer(stage, late, "late");
    daemon_answer(stage, daemon_read_id(stage), "in time");
    client_await_output(stage, &patient, "in time");
    assert_int_equal(hasty.calls, 1);
}

static void a_full_backlog_does_not_block(void **state)
{
    enum {
        CLIENTS = 16
    };
    struct stage *stage = *state;
    daemon_listen(stage);
    for (int i = 0; i < CLIENTS; i++) {
        batchrsa_client *client = NULL;
        assert_int_equal(batchrsa_open(stage->path, &client), BATCHRSA_OK);
        assert_int_equal(call(client, 1, 1), BATCHRSA_ERROR_TIMED_OUT);
        batchrsa_close(client);
    }
}

static void unanswered_requests_are_sent_again_after_a_restart(void **state)
{
    struct stage *stage = *state;
    struct answer answered;
    struct answer lost;
    int descriptor = batchrsa_fd(stage->client);
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answered);
    client_submit(stage, LONG_TIMEOUT_MS, &lost);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "before");
    Batchrsa__Request *first = daemon_read(stage);
    daemon_write(stage, "\0\0\0\x20half", 8);
    daemon_hang_up(stage);

    daemon_accept(stage);
    Batchrsa__Request *second = daemon_read(stage);
    assert_int_equal(second->id, first->id);
    assert_true(second->timeout_us < first->timeout_us);
    assert_false(daemon_has_input(stage));
    daemon_answer(stage, second->id, "after");
    client_await_output(stage, &lost, "after");
    client_await_output(stage, &answered, "before");
    assert_int_equal(batchrsa_fd(stage->client), descriptor);
    batchrsa__request__free_unpacked(first, NULL);
    batchrsa__request__free_unpacked(second, NULL);
}

static void writing_to_a_closed_connection_raises_no_sigpipe(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    signal(SIGPIPE, SIG_DFL);
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "one");
    client_await_output(stage, &answer, "one");

    daemon_hang_up(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "two");
    client_await_output(stage, &answer, "two");
}

static void a_daemon_that_shuts_down_finishes_what_it_has_started(void **state)
{
    struct stage *stage = *state;
    struct answer started;
    struct answer turned_away;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &started);
    client_submit(stage, LONG_TIMEOUT_MS, &turned_away);
    daemon_accept(stage);
    uint64_t started_id = daemon_read_id(stage);
    daemon_refuse(stage, daemon_read_id(stage), BATCHRSA__ERROR__ERROR_SHUTTING_DOWN);
    client_turn(stage);
    assert_false(daemon_has_input(stage));
    daemon_answer(stage, started_id, "old daemon");

    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "new daemon");
    client_await_output(stage, &turned_away, "new daemon");
    client_await_output(stage, &started, "old daemon");
}

static void without_holding_back_a_refused_connection_fails_its_requests(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    batchrsa_set_option(stage->client, BATCHRSA_OPTION_HOLD_BACK, 0);
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_refuse(stage, 0, BATCHRSA__ERROR__ERROR_OVERLOADED);
    daemon_hang_up(stage);
    client_await(stage, &answer, BATCHRSA_ERROR_OVERLOADED);
}

static void nonsense_fails_the_requests_and_the_client_recovers(void **state)
{
    static const uint8_t nonsense[][6] = {
        {'H', 'T', 'T', 'P', '/', '1'}, {0, 0, 0, 2, 0xff, 0xff}, {0, 0, 0, 0, 0, 0}};
    struct stage *stage = *state;
    struct answer answer;
    daemon_listen(stage);
    for (size_t i = 0; i < sizeof nonsense / sizeof nonsense[0]; i++) {
        client_submit(stage, LONG_TIMEOUT_MS, &answer);
        daemon_accept(stage);
        daemon_write(stage, nonsense[i], sizeof nonsense[i]);
        client_await(stage, &answer, BATCHRSA_ERROR_PROTOCOL);
    }
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "sense");
    client_await_output(stage, &answer, "sense");
}

static void an_idle_client_is_silent_even_without_its_daemon(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "done");
    daemon_hang_up(stage);
    client_await_output(stage, &answer, "done");

    struct pollfd watched[] = {{.fd = batchrsa_fd(stage->client), .events = POLLIN},
                               {.fd = stage->listener, .events = POLLIN}};
    assert_int_equal(poll(watched, 2, 10), 0);
}

/* As a process that daemonises does, the child reuses the number of the client's descriptor. */
static int use_in_child(struct stage *stage, int descriptor, const struct answer *parents)
{
    bool ok = batchrsa_pending(stage->client) == 0 && dup2(STDERR_FILENO, descriptor) >= 0 &&
              call(stage->client, LONG_TIMEOUT_MS, 1) == BATCHRSA_ERROR_BUFFER_TOO_SMALL &&
              call(stage->client, LONG_TIMEOUT_MS, 5) == BATCHRSA_OK && parents->calls == 0;
    batchrsa_close(stage->client);
    return ok && fcntl(descriptor, F_GETFD) >= 0 ? 0 : 1;
}

static void a_child_gets_its_own_connection_and_leaves_the_parents_alone(void **state)
{
    struct stage *stage = *state;
    struct answer answer;
    daemon_listen(stage);
    client_submit(stage, LONG_TIMEOUT_MS, &answer);
    daemon_accept(stage);
    uint64_t parents_id = daemon_read_id(stage);
    int parents_connection = dup(stage->connection);
    int descriptor = batchrsa_fd(stage->client);

    pid_t child = fork();
    if (child == 0) {
        _exit(use_in_child(stage, descriptor, &answer));
    }
    daemon_accept(stage);
    daemon_answer(stage, daemon_read_id(stage), "child");
    daemon_answer(stage, daemon_read_id(stage), "child");
    assert_int_equal(exit_status(child), 0);

    daemon_hang_up(stage);
    stage->connection = parents_connection;
    assert_false(daemon_has_input(stage));
    daemon_answer(stage, parents_id, "parent");
    client_await_output(stage, &answer, "parent");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(a_missing_daemon_is_waited_for_until_the_timeout),
        STAGED(fail_fast_does_not_wait),
        STAGED(a_closed_door_is_reported_at_once),
        STAGED(the_daemon_may_start_later),
        STAGED(a_hung_daemon_times_out_each_request_at_its_own_time),
        STAGED(a_full_backlog_does_not_block),
        STAGED(unanswered_requests_are_sent_again_after_a_restart),
        STAGED(writing_to_a_closed_connection_raises_no_sigpipe),
        STAGED(a_daemon_that_shuts_down_finishes_what_it_has_started),
        STAGED(without_holding_back_a_refused_connection_fails_its_requests),
        STAGED(nonsense_fails_the_requests_and_the_client_recovers),
        STAGED(an_idle_client_is_silent_even_without_its_daemon),
        STAGED(a_child_gets_its_own_connection_and_leaves_the_parents_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
