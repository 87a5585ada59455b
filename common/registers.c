#include "common/registers.h"

#if defined(__x86_64__)

#define LOW_REGISTERS                                                                              \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",       \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/* glibc's memcpy() prefers these, and little else ever overwrites them. */
__attribute__((target("avx512f"))) static void wipe_high_registers(void)
{
    __asm__ volatile(".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "vpxord %%zmm\\n, %%zmm\\n, %%zmm\\n\n"
                     ".endr"
                     :
                     :
                     : "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23",
                       "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31");
}

void registers_wipe(void)
{
    if (__builtin_cpu_supports("avx512f")) {
        wipe_high_registers();
    }
    /* NOLINTNEXTLINE(bugprone-branch-clone): the check does not compare assembly text */
    if (__builtin_cpu_supports("avx")) {
        __asm__ volatile("vzeroall" : : : LOW_REGISTERS);
    } else {
        __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "pxor %%xmm\\n, %%xmm\\n\n"
                         ".endr"
                         :
                         :
                         : LOW_REGISTERS);
    }
}

#elif defined(__aarch64__)

/* The compiler restores the low halves of v8 to v15, which belong to the caller. */
void registers_wipe(void)
{
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,"
                     "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                     "movi v\\n\\().16b, #0\n"
                     ".endr"
                     :
                     :
                     : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11",
                       "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22",
                       "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
}

#else

/* Not written for other processors. docs/security.md says so. */
void registers_wipe(void)
{
}

#endif
