/* No secret stays in a vector register, from where a signal would copy it to the stack. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/secret.h"

enum {
    MARK = 0xa5,
    WIDEST_REGISTER = 64,
    MOST_REGISTERS = 32
};

static uint8_t marks[WIDEST_REGISTER];
static uint8_t saved[MOST_REGISTERS][WIDEST_REGISTER];

#define FIRST_8 "0,1,2,3,4,5,6,7"
#define FIRST_16 FIRST_8 ",8,9,10,11,12,13,14,15"
#define LAST_16 "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

/* Runs an instruction for each register number n. The code around it holds no vector values. */
#define FOR_EACH(numbers, instruction)                                                             \
    __asm__ volatile(".irp n, " numbers "\n" instruction "\n.endr"                                 \
                     :                                                                             \
                     : [marks] "r"(marks), [saved] "r"(saved)                                      \
                     : "memory")

/* Marks the registers that a call may change, calls `between`, and saves them. */
static void mark_and_save(void (*between)(void))
{
#if defined(__x86_64__)
    /* NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare assembly text */
    if (__builtin_cpu_supports("avx512f")) {
        FOR_EACH(FIRST_16 "," LAST_16, "vmovdqu64 (%[marks]), %%zmm\\n");
        between();
        FOR_EACH(FIRST_16 "," LAST_16, "vmovdqu64 %%zmm\\n, 64*\\n(%[saved])");
    } else if (__builtin_cpu_supports("avx")) {
        FOR_EACH(FIRST_16, "vmovdqu (%[marks]), %%ymm\\n");
        between();
        FOR_EACH(FIRST_16, "vmovdqu %%ymm\\n, 64*\\n(%[saved])");
    } else {
        FOR_EACH(FIRST_16, "movdqu (%[marks]), %%xmm\\n");
        between();
        FOR_EACH(FIRST_16, "movdqu %%xmm\\n, 64*\\n(%[saved])");
    }
#elif defined(__aarch64__)
    FOR_EACH(FIRST_8 "," LAST_16, "ldr q\\n, [%[marks]]");
    between();
    FOR_EACH(FIRST_8 "," LAST_16, "str q\\n, [%[saved], #64*\\n]");
#else
    (void)between;
    skip();
#endif
}

static size_t marked_registers_after(void (*between)(void))
{
    memset(marks, MARK, sizeof marks);
    memset(saved, 0, sizeof saved);
    mark_and_save(between);
    size_t count = 0;
    for (size_t i = 0; i < MOST_REGISTERS; i++) {
        count += memmem(saved[i], sizeof saved[i], marks, sizeof(uint64_t)) != NULL;
    }
    return count;
}

static void do_nothing(void)
{
}

static void wiping_the_stack_wipes_the_registers_too(void **state)
{
    (void)state;
    assert_in_range(marked_registers_after(do_nothing), 1, MOST_REGISTERS);
    assert_int_equal(marked_registers_after(secret_wipe_stack), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wiping_the_stack_wipes_the_registers_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
