#include "batch_delay.h"

#include <stdlib.h>

#include "common/units.h"

#define MAX_BATCH_DELAY (3600 * SECOND)

static_assert(MAX_BATCH_DELAY / MICROSECOND < BATCHRSA_DAEMON_BATCH_DELAY);

bool batch_delay_parse(const char *text, struct batchrsa_batch_delay *delay)
{
    uint64_t nanoseconds = 0;
    if (!parse_duration(text, &nanoseconds) || nanoseconds > MAX_BATCH_DELAY) {
        return false;
    }
    delay->mode = BATCHRSA_BATCH_DELAY_EXACT;
    delay->microseconds = (uint32_t)(nanoseconds / MICROSECOND);
    return true;
}

bool batch_delay_read_environment(struct batchrsa_batch_delay *delay)
{
    const char *text = secure_getenv(BATCH_DELAY_VARIABLE);
    *delay = (struct batchrsa_batch_delay){};
    return text == nullptr || text[0] == '\0' || batch_delay_parse(text, delay);
}
