/* A stream of frames. The first byte says how it is cut into writes. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/live_server.h"

enum {
    MOST_WRITES = 32
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0) {
        live_server_converse(data + 1, size - 1, size / (1 + data[0] % MOST_WRITES) + 1);
    }
    return 0;
}
