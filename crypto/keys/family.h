/* The keys of one family id. A family never changes once it is shared: a reload makes a new one. */
#ifndef KEYS_FAMILY_H
#define KEYS_FAMILY_H

#include "keys/key.h"
#include "workload.h"

struct family {
    size_t size;
    size_t batchable; /* the first so many members may share a batch. The others run alone */
    struct key *members[];
};

/* The keys are distinct, and are retained. None is batchable yet. NULL: no memory. */
[[nodiscard]] struct family *family_new(struct key *const *keys, size_t count);
void family_free(struct family *family);

#endif
