#include "common/secret.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdckdint.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include <gmp.h>
#include <openssl/crypto.h>

#include "common/allocation.h"
#include "common/registers.h"

enum {
    HEADER_BYTES = 64, /* holds a struct header, and keeps what follows aligned */
    STACK_WIPE_BYTES = 64 * 1024,
};

struct header {
    size_t total;
    bool locked;
};

static atomic_size_t unlocked_blocks;

void *secret_alloc(size_t size)
{
    size_t total;
    if (ckd_add(&total, size, (size_t)HEADER_BYTES)) {
        return NULL;
    }
    uint8_t *block = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) {
        return NULL;
    }
    madvise(block, total, MADV_DONTDUMP);
    struct header header = {total, mlock(block, total) == 0};
    atomic_fetch_add(&unlocked_blocks, !header.locked);
    memcpy(block, &header, sizeof header);
    return block + HEADER_BYTES;
}

void *secret_alloc_array(size_t header_size, size_t count, size_t item_size)
{
    size_t size;
    return compute_struct_size(&size, header_size, count, item_size) ? secret_alloc(size) : NULL;
}

bool secret_is_locked(const void *memory)
{
    struct header header;
    memcpy(&header, (const uint8_t *)memory - HEADER_BYTES, sizeof header);
    return header.locked;
}

void secret_free(void *memory)
{
    if (memory == NULL) {
        return;
    }
    uint8_t *block = (uint8_t *)memory - HEADER_BYTES;
    struct header header;
    memcpy(&header, block, sizeof header);
    explicit_bzero(block, header.total);
    munmap(block, header.total);
    atomic_fetch_sub(&unlocked_blocks, !header.locked);
}

/* A capability lifts the limit too, but only in the first user namespace. So it is tried. */
static bool may_lock_without_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
        return false;
    }
    size_t size;
    if (limit.rlim_cur == RLIM_INFINITY || ckd_add(&size, limit.rlim_cur, 1 << 20)) {
        return true;
    }
    void *probe = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (probe == MAP_FAILED) {
        return false;
    }
    bool locked = mlock2(probe, size, MLOCK_ONFAULT) == 0;
    munmap(probe, size);
    return locked;
}

void secret_lock_process(void)
{
    /* Under a limit, this would make allocations fail. */
    if (may_lock_without_limit()) {
        mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
    }
}

__attribute__((noinline)) void secret_lock_stack(void)
{
    /* The main thread's stack exists only as far as it has been touched. */
    uint8_t area[STACK_WIPE_BYTES];
    explicit_bzero(area, sizeof area);
    atomic_fetch_add(&unlocked_blocks, mlock(area, sizeof area) != 0);
}

bool secret_all_locked(void)
{
    return atomic_load(&unlocked_blocks) == 0;
}

static void wiping_free(void *memory)
{
    if (memory != NULL) {
        explicit_bzero(memory, malloc_usable_size(memory));
        free(memory);
    }
}

/* realloc() may move a block and leave the old one as it was. */
static void *wiping_realloc(void *memory, size_t size)
{
    void *moved = malloc(size > 0 ? size : 1);
    if (moved != NULL && memory != NULL) {
        size_t old_size = malloc_usable_size(memory);
        memcpy(moved, memory, old_size < size ? old_size : size);
        wiping_free(memory);
    }
    return moved;
}

static void *gmp_reallocate(void *memory, size_t old_size, size_t size)
{
    (void)old_size;
    void *moved = wiping_realloc(memory, size);
    if (moved == NULL) {
        abort(); /* GMP has no way to take a failure */
    }
    return moved;
}

static void gmp_release(void *memory, size_t size)
{
    (void)size;
    wiping_free(memory);
}

static thread_local struct {
    uint8_t *memory;
    size_t size;
    size_t used;
} loan;

void secret_lend_to_openssl(void *memory, size_t size)
{
    loan.memory = memory;
    loan.size = size;
    loan.used = 0;
}

static bool is_lent(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)loan.memory < loan.size;
}

static void *openssl_allocate(size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    if (loan.used >= loan.size || size > loan.size - loan.used) {
        return wiping_realloc(NULL, size);
    }
    void *memory = loan.memory + loan.used;
    loan.used += roundup(size, alignof(max_align_t));
    return memory;
}

static void *openssl_reallocate(void *memory, size_t size, const char *file, int line)
{
    if (!is_lent(memory)) {
        return wiping_realloc(memory, size);
    }
    void *moved = openssl_allocate(size, file, line);
    size_t rest = (size_t)(loan.memory + loan.size - (uint8_t *)memory);
    return moved == NULL ? NULL : memmove(moved, memory, MIN(size, rest));
}

static void openssl_release(void *memory, const char *file, int line)
{
    (void)file;
    (void)line;
    if (!is_lent(memory)) {
        wiping_free(memory);
    }
}

bool secret_wipe_library_memory(void)
{
    mp_set_memory_functions(NULL, gmp_reallocate, gmp_release);
    return CRYPTO_set_mem_functions(openssl_allocate, openssl_reallocate, openssl_release) == 1;
}

__attribute__((noinline)) void secret_wipe_stack(void)
{
    uint8_t area[STACK_WIPE_BYTES];
    registers_wipe();
    explicit_bzero(area, sizeof area);
}
