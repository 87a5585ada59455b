/* A queue of bytes that wipes what leaves it, and holds no memory while it is empty. */
#ifndef SERVER_BUFFER_H
#define SERVER_BUFFER_H

#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros. */
struct buffer {
    uint8_t *memory;
    size_t capacity;
    size_t start;
    size_t size;
    bool secret; /* the memory is from secret_take() */
};

/* Adds size bytes, more than 0, at the end, for the caller to fill. NULL: no memory. */
[[nodiscard]] uint8_t *buffer_extend(struct buffer *buffer, size_t size, bool secret);

/* Takes size bytes off the front. */
void buffer_consume(struct buffer *buffer, size_t size);

#endif
