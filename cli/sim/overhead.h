/* What a request costs outside its pass. */
#ifndef SIM_OVERHEAD_H
#define SIM_OVERHEAD_H

#include <stdint.h>

/*
 * Returns the CPU time, in nanoseconds, that an idle thread needs to wake in epoll, read a message
 * from a Unix socket and respond. Returns 0 if there are no descriptors or threads left.
 */
[[nodiscard]] uint64_t overhead_measure_wakeup(void);

#endif
