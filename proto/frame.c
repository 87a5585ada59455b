#include "proto/frame.h"

enum frame_state frame_parse(const uint8_t *data, size_t size, struct frame *frame)
{
    frame->size = FRAME_HEADER_SIZE;
    if (size < FRAME_HEADER_SIZE) {
        return FRAME_PARTIAL;
    }
    uint32_t length = 0;
    for (size_t i = 0; i < FRAME_HEADER_SIZE; i++) {
        length = length << 8 | data[i];
    }
    if (length > FRAME_MAX_BODY) {
        return FRAME_TOO_LONG;
    }
    frame->size += length;
    if (size < frame->size) {
        return FRAME_PARTIAL;
    }
    frame->body = data + FRAME_HEADER_SIZE;
    frame->body_size = length;
    return FRAME_COMPLETE;
}

size_t frame_packed_size(const ProtobufCMessage *message)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    return length > FRAME_MAX_BODY ? 0 : FRAME_HEADER_SIZE + length;
}

size_t frame_pack(const ProtobufCMessage *message, uint8_t *out)
{
    size_t length = protobuf_c_message_pack(message, out + FRAME_HEADER_SIZE);
    for (size_t i = 0; i < FRAME_HEADER_SIZE; i++) {
        out[i] = (uint8_t)(length >> 8 * (FRAME_HEADER_SIZE - 1 - i));
    }
    return FRAME_HEADER_SIZE + length;
}
