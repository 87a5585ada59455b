/* libbatchrsa against the table of cases that the Go and Python clients' tests also run. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <jansson.h>

#include "common/units.h"
#include "retry.h"
#include "window.h"

static json_t *cases;

/* The getters return 0 or false for an absent member. */
static uint64_t get_integer(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

static bool get_boolean(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static bool has_string(const json_t *object, const char *name, const char *expected)
{
    const char *actual = json_string_value(json_object_get(object, name));
    return actual != NULL && strcmp(actual, expected) == 0;
}

static json_t *get_nonempty_array(const json_t *object, const char *name)
{
    json_t *array = json_object_get(object, name);
    assert_true(json_array_size(array) > 0);
    return array;
}

static void apply_event(struct window *window, const json_t *step)
{
    uint64_t now = get_integer(step, "time_ms") * MILLISECOND;
    if (has_string(step, "event", "rejection")) {
        window_note_refusal(window, (uint32_t)get_integer(step, "in_flight"), now);
    } else if (has_string(step, "event", "response")) {
        window_note_answer(window, get_boolean(step, "queued"));
    } else if (has_string(step, "event", "probe")) {
        window_probe(window, now);
    } else {
        assert_true(has_string(step, "event", "none"));
    }
}

static void run_window_case(const json_t *test_case)
{
    struct window window;
    window_reset(&window);
    const json_t *steps = get_nonempty_array(test_case, "steps");
    for (size_t index = 0; index < json_array_size(steps); index++) {
        const json_t *step = json_array_get(steps, index);
        for (uint64_t i = 0; i == 0 || i < get_integer(step, "count"); i++) {
            apply_event(&window, step);
        }
        uint32_t size = 0;
        while (window_has_room(&window, size)) {
            size++;
        }
        if (size != get_integer(step, "size") ||
            window.overloaded != get_boolean(step, "overloaded")) {
            fail_msg("%s, step %zu: size %u, overloaded %d",
                     json_string_value(json_object_get(test_case, "name")), index, size,
                     window.overloaded);
        }
    }
}

static void test_window_cases(void **)
{
    const json_t *array = get_nonempty_array(cases, "window");
    for (size_t i = 0; i < json_array_size(array); i++) {
        run_window_case(json_array_get(array, i));
    }
}

static void test_probe_delays_cover_their_range(void **)
{
    uint64_t min_ms = UINT64_MAX;
    uint64_t max_ms = 0;
    for (uint64_t now = 0; now < 2000; now++) {
        struct window window = {};
        window_note_refusal(&window, 0, now);
        uint64_t delay_ms = (window.probe_at - now) / MILLISECOND;
        min_ms = delay_ms < min_ms ? delay_ms : min_ms;
        max_ms = delay_ms > max_ms ? delay_ms : max_ms;
    }
    const json_t *expected = json_object_get(cases, "probe_delay_ms");
    assert_int_equal(min_ms, get_integer(expected, "min"));
    assert_int_equal(max_ms + 1, get_integer(expected, "max"));
}

static void test_retry_delays(void **)
{
    const json_t *array = get_nonempty_array(cases, "retry_delays_ms");
    uint64_t delay = 0;
    for (size_t i = 0; i < json_array_size(array); i++) {
        assert_int_equal(delay, json_integer_value(json_array_get(array, i)) * MILLISECOND);
        delay = retry_get_next_delay(delay);
    }
}

static void test_late_margins(void **)
{
    const json_t *array = get_nonempty_array(cases, "late_margins");
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *test_case = json_array_get(array, i);
        assert_int_equal(retry_get_late_margin(get_integer(test_case, "timeout_ms") * MILLISECOND),
                         get_integer(test_case, "margin_ms") * MILLISECOND);
    }
}

static enum batchrsa_error get_error(const json_t *object, const char *name)
{
    static const struct {
        const char *name;
        enum batchrsa_error error;
    } errors[] = {
        {"ok", BATCHRSA_ERROR_TIMED_OUT}, /* as retry_diagnose_timeout() takes it */
        {"timed_out", BATCHRSA_ERROR_TIMED_OUT},
        {"overloaded", BATCHRSA_ERROR_OVERLOADED},
        {"no_key_server", BATCHRSA_ERROR_NO_KEY_SERVER},
        {"no_daemon", BATCHRSA_ERROR_NO_DAEMON},
        {"no_permission", BATCHRSA_ERROR_NO_PERMISSION},
    };
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++) {
        if (has_string(object, name, errors[i].name)) {
            return errors[i].error;
        }
    }
    fail_msg("member %s names no known error", name);
    return BATCHRSA_OK;
}

static void test_timeout_errors(void **)
{
    const json_t *array = get_nonempty_array(cases, "timeout_errors");
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *test_case = json_array_get(array, i);
        enum batchrsa_error actual = retry_diagnose_timeout(
            get_error(test_case, "connect"), get_integer(test_case, "disconnect_count"),
            get_boolean(test_case, "overloaded"));
        assert_int_equal(actual, get_error(test_case, "error"));
    }
}

int main(void)
{
    json_error_t error;
    cases = json_load_file("tests/support/client_policy.json", JSON_REJECT_DUPLICATES, &error);
    if (cases == NULL) {
        print_error("%s:%d: %s\n", error.source, error.line, error.text);
        return EXIT_FAILURE;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_window_cases),
        cmocka_unit_test(test_probe_delays_cover_their_range),
        cmocka_unit_test(test_retry_delays),
        cmocka_unit_test(test_late_margins),
        cmocka_unit_test(test_timeout_errors),
    };
    int failure_count = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(cases);
    return failure_count;
}
