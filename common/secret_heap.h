/* Secret memory for what is small and comes and goes, such as plaintexts. */
#ifndef BASE_SECRET_HEAP_H
#define BASE_SECRET_HEAP_H

#include <stddef.h>

/* As malloc(), from blocks of secret_alloc(). */
[[nodiscard]] void *secret_take(size_t size);

/* Its caller has wiped what it wrote there. */
void secret_give_back(void *memory);

#endif
