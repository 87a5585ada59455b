/* Frames: a 4-byte big-endian length, then a protobuf message of that length. */
#ifndef PROTO_FRAME_H
#define PROTO_FRAME_H

#include <stddef.h>
#include <stdint.h>

#include "proto/batchrsa.pb-c.h"

enum {
    PROTOCOL_VERSION = 1,
    PROTOCOL_SALT_AS_DIGEST = -1,
    PROTOCOL_SALT_LONGEST = -2,
    PROTOCOL_MAX_MESSAGE = 16000, /* that Ed25519 signs */

    FRAME_HEADER_SIZE = 4,
    FRAME_MAX_BODY = 16384,
    FRAME_MAX_SIZE = FRAME_HEADER_SIZE + FRAME_MAX_BODY,
};

#define PROTOCOL_DEFAULT_SOCKET "/run/batchrsa/batchrsa.sock"

enum frame_state {
    FRAME_COMPLETE,
    FRAME_PARTIAL,
    FRAME_TOO_LONG,
};

struct frame {
    const uint8_t *body;
    size_t body_size;
    size_t size; /* with the header */
};

/*
 * Looks at the frame that data starts with. Of a partial frame only `size` is set: the bytes to
 * have before looking again.
 */
[[nodiscard]] enum frame_state frame_parse(const uint8_t *data, size_t size, struct frame *frame);

/* The bytes that frame_pack() will write, or 0 if the message is too long for a frame. */
[[nodiscard]] size_t frame_packed_size(const ProtobufCMessage *message);

/* out has room for frame_packed_size(), which was not 0. Returns that size. */
size_t frame_pack(const ProtobufCMessage *message, uint8_t *out);

#endif
