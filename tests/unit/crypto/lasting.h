/*
 * For keys that a test keeps until its exit. LeakSanitizer does not look into secret memory, and
 * would take what they point to for lost.
 */
#ifndef TESTS_LASTING_H
#define TESTS_LASTING_H

#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer's names */
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define LASTING(expression)                                                                        \
    do {                                                                                           \
        if (__lsan_disable != NULL) {                                                              \
            __lsan_disable();                                                                      \
        }                                                                                          \
        (void)(expression);                                                                        \
        if (__lsan_enable != NULL) {                                                               \
            __lsan_enable();                                                                       \
        }                                                                                          \
    } while (0)

#endif
