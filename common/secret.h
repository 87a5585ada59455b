/* Memory for secrets. */
#ifndef BASE_SECRET_H
#define BASE_SECRET_H

#include <stddef.h>

/*
 * Zeroed, 64-byte aligned memory that is left out of core files and, as far as RLIMIT_MEMLOCK
 * allows, out of swap. It takes whole pages and system calls: use it for what lives long. Returns
 * NULL when memory is short.
 */
[[nodiscard]] void *secret_alloc(size_t size);

/* secret_alloc() of header_size + count * item_size bytes. Returns NULL if that overflows. */
[[nodiscard]] void *secret_alloc_array(size_t header_size, size_t count, size_t item_size);

bool secret_is_locked(const void *memory);

/* Wipes and frees. Accepts NULL. */
void secret_free(void *memory);

/*
 * Where no limit stands in the way, locks all of the process's memory as it is touched. That also
 * covers what OpenSSL and GMP hold while a key loads.
 */
void secret_lock_process(void);

/* Locks as much of the calling thread's stack, below the caller, as secret_wipe_stack() wipes. */
void secret_lock_stack(void);

/* False if a stack could not be locked, and while any block in use could not. */
bool secret_all_locked(void);

/*
 * Makes GMP and OpenSSL wipe whatever they free. Call it first thing in main(): it fails once
 * OpenSSL has allocated anything.
 */
[[nodiscard]] bool secret_wipe_library_memory(void);

/*
 * For an object of OpenSSL's that keeps a secret for long. Until the next call, what OpenSSL
 * allocates on this thread is cut from `memory` while that lasts, and what it frees there is left
 * to the lender to wipe. The object must be freed under the same loan. NULL ends it.
 */
void secret_lend_to_openssl(void *memory, size_t size);

/*
 * Wipes the vector registers and the stack below the caller, where functions that have returned
 * left their temporaries.
 */
void secret_wipe_stack(void);

#endif
