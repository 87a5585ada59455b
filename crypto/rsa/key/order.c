/* Which members of a family may share a batch. */
#include <stdlib.h>
#include <string.h>

#include "rsa/key/rsa_key.h"

static int compare_exponents(const void *left, const void *right)
{
    const struct rsa_key *a = rsa_key_of(*(struct key *const *)left);
    const struct rsa_key *b = rsa_key_of(*(struct key *const *)right);
    return mpn_cmp(a->exponent, b->exponent, (mp_size_t)a->words);
}

static bool may_join_batches(const struct family *family, const struct rsa_key *key)
{
    if (family->batchable == FAMILY_MAX_BATCHABLE || key->exponent_bits > 32) {
        return false;
    }
    for (size_t i = 0; i < family->batchable; i++) {
        if (mpn_gcd_1(key->exponent, 1, rsa_member(family, i)->exponent[0]) != 1) {
            return false;
        }
    }
    return true;
}

void rsa_arrange(struct family *family)
{
    struct key **members = family->members;
    qsort(members, family->size, sizeof(struct key *), compare_exponents);
    for (size_t i = 0; i < family->size; i++) {
        struct key *key = members[i];
        if (may_join_batches(family, rsa_key_of(key))) {
            size_t place = family->batchable++;
            memmove(&members[place + 1], &members[place], (i - place) * sizeof(struct key *));
            members[place] = key;
        }
    }
}
