#include "server/connections/buffer.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/secret_heap.h"

enum {
    LEAST_CAPACITY = 1024
};

uint8_t *buffer_extend(struct buffer *buffer, size_t size, bool secret)
{
    size_t kept = buffer->size;
    secret |= buffer->secret;
    if (size > buffer->capacity - buffer->start - kept || secret != buffer->secret) {
        size_t capacity;
        if (ckd_mul(&capacity, kept, 2) || ckd_add(&capacity, capacity, size)) {
            return NULL;
        }
        capacity = capacity < LEAST_CAPACITY ? LEAST_CAPACITY : capacity;
        uint8_t *memory = secret ? secret_take(capacity) : malloc(capacity);
        if (memory == NULL) {
            return NULL;
        }
        if (kept > 0) {
            memcpy(memory, buffer->memory + buffer->start, kept);
            buffer_consume(buffer, kept);
        }
        *buffer = (struct buffer){.memory = memory, .capacity = capacity, .secret = secret};
    }
    buffer->size = kept + size;
    return buffer->memory + buffer->start + kept;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    if (size == 0) {
        return;
    }
    explicit_bzero(buffer->memory + buffer->start, size);
    buffer->start += size;
    buffer->size -= size;
    if (buffer->size == 0) {
        (buffer->secret ? secret_give_back : free)(buffer->memory);
        *buffer = (struct buffer){0};
    }
}
