/*
 * The algorithms of OpenSSL's default provider, called directly. Ours stand in front of them, and
 * pass on whatever a handshake does not ask for.
 */
#ifndef HANDSHAKE_STOCK_H
#define HANDSHAKE_STOCK_H

#include <openssl/core_dispatch.h>
#include <openssl/types.h>

/* Known once an algorithm is found. Our provider has this context too, to share its functions. */
extern const OSSL_PROVIDER *stock_provider;
extern void *stock_context;

/* Returns the provider of the algorithm that a fetch of this name finds, or NULL. */
const OSSL_PROVIDER *stock_find_provider(int operation, const char *name);

/*
 * The algorithm that a fetch of this name finds, if that is the default provider's. NULL if there
 * is none, or if the operator has chosen another, such as an accelerator's.
 */
const OSSL_ALGORITHM *stock_algorithm(int operation, const char *name);

/* An entry whose function is NULL if the algorithm has none. */
const OSSL_DISPATCH *stock_entry(const OSSL_ALGORITHM *algorithm, int function);

/* For the tables of functions that OpenSSL takes. */
#define FUNCTION(id, function) {OSSL_FUNC_##id, (void (*)(void))(function)}

/* Fills each entry that has no function with the algorithm's own. */
void stock_complete(OSSL_DISPATCH *table, const OSSL_ALGORITHM *algorithm);

#endif
