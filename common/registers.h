/* Secrets that outlive their use in the processor's registers. */
#ifndef BASE_REGISTERS_H
#define BASE_REGISTERS_H

/*
 * Zeroes this thread's vector registers. They keep what memcpy() or a kernel last moved, and a
 * signal or a library's lazy binding would copy that to the stack, long after the stack was wiped.
 */
void registers_wipe(void);

#endif
