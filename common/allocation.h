/* Overflow-checked sizes for a struct that ends in a flexible array member. */
#ifndef PROTO_ALLOCATION_H
#define PROTO_ALLOCATION_H

#include <errno.h>
#include <stdckdint.h>
#include <stdlib.h>

/* Sets *size to header_size + count * item_size. On overflow, sets errno and returns false. */
[[nodiscard]] static inline bool compute_struct_size(size_t *size, size_t header_size, size_t count,
                                                     size_t item_size)
{
    if (ckd_mul(size, count, item_size) || ckd_add(size, *size, header_size)) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

/* calloc() of header_size + count * item_size bytes. Returns NULL if that overflows. */
[[nodiscard]] static inline void *allocate_struct(size_t header_size, size_t count,
                                                  size_t item_size)
{
    size_t size;
    return compute_struct_size(&size, header_size, count, item_size) ? calloc(1, size) : NULL;
}

#endif
