#include "keys/family.h"

#include <stdlib.h>

#include "common/allocation.h"

struct family *family_new(struct key *const *keys, size_t count)
{
    struct family *family = allocate_struct(sizeof *family, count, sizeof(struct key *));
    for (size_t i = 0; family != NULL && i < count; i++) {
        family->members[family->size++] = key_retain(keys[i]);
    }
    return family;
}

void family_free(struct family *family)
{
    if (family == NULL) {
        return;
    }
    for (size_t i = 0; i < family->size; i++) {
        key_release(family->members[i]);
    }
    free(family);
}
