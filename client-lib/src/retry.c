#include "retry.h"

#include "common/units.h"

#define MIN_RETRY_DELAY MILLISECOND
#define MAX_RETRY_DELAY (50 * MILLISECOND)

enum {
    /* More than a crashing daemon can cause within a timeout. A proxy takes 0.1 s for them. */
    PROXY_DISCONNECT_COUNT = 8
};

uint64_t retry_get_next_delay(uint64_t previous)
{
    uint64_t delay = previous == 0 ? MIN_RETRY_DELAY : 2 * previous;
    return delay < MAX_RETRY_DELAY ? delay : MAX_RETRY_DELAY;
}

uint64_t retry_get_late_margin(uint64_t timeout)
{
    return timeout / 8;
}

enum batchrsa_error retry_diagnose_timeout(enum batchrsa_error connect_error,
                                           uint64_t disconnect_count, bool delayed)
{
    if (connect_error != BATCHRSA_ERROR_TIMED_OUT) {
        return connect_error;
    }
    if (disconnect_count >= PROXY_DISCONNECT_COUNT) {
        return BATCHRSA_ERROR_NO_KEY_SERVER;
    }
    return delayed ? BATCHRSA_ERROR_OVERLOADED : BATCHRSA_ERROR_TIMED_OUT;
}
