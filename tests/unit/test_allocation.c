/* The allocators reject sizes that overflow, and never return a smaller block than requested. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/allocation.h"
#include "common/secret.h"
#include "common/secret_heap.h"
#include "proto/arena.h"

enum {
    MIN_OVERHEAD_BYTES = 16 /* every allocator's header or alignment is at least this large */
};

static void test_sizes_near_size_max_are_rejected(void **)
{
    struct arena arena;
    arena_init(&arena);
    for (size_t distance = 0; distance < MIN_OVERHEAD_BYTES; distance++) {
        assert_null(secret_alloc(SIZE_MAX - distance));
        assert_null(secret_take(SIZE_MAX - distance));
        assert_null(arena_alloc(&arena, SIZE_MAX - distance));
    }
    arena_reset(&arena);
}

static void test_array_size_overflow_is_rejected(void **)
{
    assert_null(secret_alloc_array(0, SIZE_MAX / 8 + 2, 8));
    assert_null(secret_alloc_array(16, SIZE_MAX / 8, 8));
    assert_null(allocate_struct(0, SIZE_MAX / 8 + 2, 8));
    assert_null(allocate_struct(16, SIZE_MAX / 8, 8));
}

static void test_array_is_zeroed_for_header_and_items(void **)
{
    static const uint8_t expected[5000 + 3 * 4096];
    uint8_t *memory = secret_alloc_array(5000, 3, 4096);
    assert_non_null(memory);
    assert_memory_equal(memory, expected, sizeof expected);
    secret_free(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_near_size_max_are_rejected),
        cmocka_unit_test(test_array_size_overflow_is_rejected),
        cmocka_unit_test(test_array_is_zeroed_for_header_and_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
