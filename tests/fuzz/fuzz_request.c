/* One request, in a frame that is always right. */
#include <string.h>

#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/live_server.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t frame[FRAME_MAX_SIZE];
    if (size <= FRAME_MAX_BODY) {
        frame[2] = (uint8_t)(size >> 8);
        frame[3] = (uint8_t)size;
        memcpy(frame + FRAME_HEADER_SIZE, data, size);
        live_server_converse(frame, FRAME_HEADER_SIZE + size, sizeof frame);
    }
    return 0;
}
