#include "common/ct.h"

/*
 * Weak, so that the constant-time check can link its own pair against the very objects that are
 * released.
 */

__attribute__((weak)) void ct_declassify(const void *memory, size_t size)
{
    (void)memory;
    (void)size;
}

__attribute__((weak)) void ct_classify(const void *memory, size_t size)
{
    (void)memory;
    (void)size;
}
