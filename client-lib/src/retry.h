/*
 * Reconnect delays and timeout errors. No I/O; times are in nanoseconds.
 * tests/support/client_policy.json specifies them for the C, Go and Python clients.
 */
#ifndef CLIENT_LIB_RETRY_H
#define CLIENT_LIB_RETRY_H

#include <stdint.h>

#include "batchrsa.h"

/* Returns the reconnect delay that follows `previous`, which is 0 after a response. */
uint64_t retry_get_next_delay(uint64_t previous);

/* Returns the remaining time below which a queued request yields to others in an overload. */
uint64_t retry_get_late_margin(uint64_t timeout);

/*
 * Returns the error of a request whose timeout has expired. `connect_error` is from the last
 * connection attempt, or BATCHRSA_ERROR_TIMED_OUT if that succeeded. `disconnect_count` counts the
 * disconnects since the last response. `delayed` is set if overload has delayed the request.
 */
enum batchrsa_error retry_diagnose_timeout(enum batchrsa_error connect_error,
                                           uint64_t disconnect_count, bool delayed);

#endif
