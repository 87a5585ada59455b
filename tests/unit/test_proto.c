/* Framing, and the arena. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "proto/arena.h"
#include "proto/frame.h"

static void the_documented_frame_is_packed_and_parsed(void **state)
{
    (void)state;
    static const uint8_t documented[] = {0, 0, 0, 6, 0x08, 1, 0x10, 7, 0x42, 0};
    Batchrsa__ListKeys list = BATCHRSA__LIST_KEYS__INIT;
    Batchrsa__Request request = BATCHRSA__REQUEST__INIT;
    request.version = PROTOCOL_VERSION;
    request.id = 7;
    request.operation_case = BATCHRSA__REQUEST__OPERATION_LIST_KEYS;
    request.list_keys = &list;
    uint8_t packed[2 * sizeof documented] = {0};
    assert_int_equal(frame_packed_size(&request.base), sizeof documented);
    assert_int_equal(frame_pack(&request.base, packed), sizeof documented);
    assert_memory_equal(packed, documented, sizeof documented);

    struct frame frame;
    for (size_t size = 0; size < sizeof documented; size++) {
        assert_int_equal(frame_parse(packed, size, &frame), FRAME_PARTIAL);
        assert_int_equal(frame.size,
                         size < FRAME_HEADER_SIZE ? FRAME_HEADER_SIZE : sizeof documented);
    }
    assert_int_equal(frame_parse(packed, sizeof packed, &frame), FRAME_COMPLETE);
    assert_ptr_equal(frame.body, packed + FRAME_HEADER_SIZE);
    assert_int_equal(frame.body_size, 6);
}

static void a_frame_takes_16_kib_and_no_more(void **state)
{
    (void)state;
    struct frame frame;
    assert_int_equal(frame_parse((const uint8_t[]){0, 0, 0x40, 0}, 4, &frame), FRAME_PARTIAL);
    assert_int_equal(frame_parse((const uint8_t[]){0, 0, 0x40, 1}, 4, &frame), FRAME_TOO_LONG);
    assert_int_equal(frame_parse((const uint8_t[]){255, 255, 255, 255}, 4, &frame), FRAME_TOO_LONG);

    static uint8_t output[FRAME_MAX_BODY];
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_OUTPUT;
    response.output = (ProtobufCBinaryData){FRAME_MAX_BODY - 3, output}; /* a tag and a length */
    assert_int_equal(frame_packed_size(&response.base), FRAME_MAX_SIZE);
    response.output.len++;
    assert_int_equal(frame_packed_size(&response.base), 0);
}

static void the_longest_answer_needs_no_heap_and_is_wiped(void **state)
{
    (void)state;
    uint8_t secret[1024];
    uint8_t packed[2 * sizeof secret];
    memset(secret, 's', sizeof secret);
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_OUTPUT;
    response.output = (ProtobufCBinaryData){sizeof secret, secret};
    size_t size = batchrsa__response__pack(&response, packed);

    static struct arena arena;
    arena_init(&arena);
    const Batchrsa__Response *unpacked = batchrsa__response__unpack(&arena.allocator, size, packed);
    assert_memory_equal(unpacked->output.data, secret, sizeof secret);
    assert_null(arena.blocks);
    arena_reset(&arena);
    assert_null(memchr(arena.space, 's', sizeof arena.space));
}

static void an_arena_grows_without_overlap(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 2000, 100, 3, 40000, 30000, 30000, 17};
    enum {
        COUNT = sizeof sizes / sizeof sizes[0]
    };
    uint8_t *blocks[COUNT];
    struct arena arena;
    arena_init(&arena);
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = memset(arena_alloc(&arena, sizes[i]), (int)i, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(blocks[i][0], i);
        assert_int_equal(blocks[i][sizes[i] - 1], i);
    }
    assert_null(arena_alloc(&arena, SIZE_MAX));
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_documented_frame_is_packed_and_parsed),
        cmocka_unit_test(a_frame_takes_16_kib_and_no_more),
        cmocka_unit_test(the_longest_answer_needs_no_heap_and_is_wiped),
        cmocka_unit_test(an_arena_grows_without_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
