#include "kernel/scalar/openssl.h"

#include <endian.h>
#include <string.h>

#include <openssl/bn.h>
#include <openssl/err.h>

#include "common/secret.h"

size_t openssl_room_cells(size_t words)
{
    /* Three numbers, and OpenSSL's structures around them. */
    return 3 * words + 32;
}

static size_t room_bytes(const struct openssl_modulus *modulus)
{
    return openssl_room_cells(modulus->words) * sizeof(cell);
}

/* OpenSSL skips leading zero bytes one by one, so it is given a 1 above them, and then drops that.
 */
static bool to_number(BIGNUM *number, const cell *words, size_t count)
{
    cell little_endian[KERNEL_MAX_WORDS + 1];
    for (size_t i = 0; i < count; i++) {
        little_endian[i] = htole64(words[i]);
    }
    little_endian[count] = htole64(1);
    int bytes = (int)(count * sizeof(cell));
    if (number == NULL || BN_lebin2bn((const uint8_t *)little_endian, bytes + 1, number) == NULL) {
        return false;
    }
    BN_set_flags(number, BN_FLG_CONSTTIME);
    return BN_mask_bits(number, 8 * bytes) == 1;
}

static bool from_number(cell *words, size_t count, const BIGNUM *number)
{
    bool fits = BN_bn2lebinpad(number, (uint8_t *)words, (int)(count * sizeof(cell))) >= 0;
    for (size_t i = 0; i < count; i++) {
        words[i] = le64toh(words[i]);
    }
    return fits;
}

static bool copy_into_room_var(struct openssl_modulus *modulus, const BIGNUM *value,
                               BN_MONT_CTX *context)
{
    secret_lend_to_openssl(modulus->room, room_bytes(modulus));
    modulus->value = BN_dup(value);
    modulus->context = BN_MONT_CTX_new();
    bool ok = modulus->value != NULL && modulus->context != NULL &&
              BN_MONT_CTX_copy(modulus->context, context) != NULL;
    secret_lend_to_openssl(NULL, 0);
    if (ok) {
        BN_set_flags(modulus->value, BN_FLG_CONSTTIME);
    }
    return ok;
}

bool openssl_modulus_init_var(struct openssl_modulus *modulus, const cell *value, size_t words)
{
    modulus->words = words;
    BIGNUM *number = BN_new();
    BN_MONT_CTX *context = BN_MONT_CTX_new();
    BN_CTX *scratch = BN_CTX_new();
    /* This makes the thread's error queue, which an error would otherwise put into the room. */
    ERR_clear_error();
    bool ok = context != NULL && scratch != NULL && to_number(number, value, words) &&
              BN_MONT_CTX_set(context, number, scratch) == 1 &&
              copy_into_room_var(modulus, number, context);
    BN_CTX_free(scratch);
    BN_MONT_CTX_free(context);
    BN_clear_free(number);
    return ok;
}

void openssl_modulus_clear(struct openssl_modulus *modulus)
{
    secret_lend_to_openssl(modulus->room, room_bytes(modulus));
    BN_MONT_CTX_free(modulus->context);
    BN_clear_free(modulus->value);
    secret_lend_to_openssl(NULL, 0);
}

static bool raise_numbers(struct openssl_power *powers, size_t count, BN_CTX *scratch)
{
    BIGNUM *bases[2];
    BIGNUM *exponents[2];
    BIGNUM *results[2];
    for (size_t i = 0; i < count; i++) {
        size_t words = powers[i].modulus->words;
        results[i] = BN_CTX_get(scratch);
        bases[i] = BN_CTX_get(scratch);
        exponents[i] = BN_CTX_get(scratch);
        if (!to_number(bases[i], powers[i].number, words) ||
            !to_number(exponents[i], powers[i].exponent, words)) {
            return false;
        }
    }
    const struct openssl_modulus *first = powers[0].modulus;
    const struct openssl_modulus *last = powers[count - 1].modulus;
    bool ok = count == 1
                  ? BN_mod_exp_mont_consttime(results[0], bases[0], exponents[0], first->value,
                                              scratch, first->context)
                  : BN_mod_exp_mont_consttime_x2(results[0], bases[0], exponents[0], first->value,
                                                 first->context, results[1], bases[1], exponents[1],
                                                 last->value, last->context, scratch);
    for (size_t i = 0; ok && i < count; i++) {
        ok = from_number(powers[i].number, powers[i].modulus->words, results[i]);
    }
    return ok;
}

void openssl_raise(struct openssl_power *powers, size_t count)
{
    bool ok = false;
    BN_CTX *scratch = BN_CTX_new();
    if (scratch != NULL) {
        BN_CTX_start(scratch);
        ok = raise_numbers(powers, count == 1 ? 1 : 2, scratch);
        BN_CTX_end(scratch);
    }
    BN_CTX_free(scratch); /* it wipes its numbers */
    for (size_t i = 0; !ok && i < count; i++) {
        memset(powers[i].number, 0, sizeof powers[i].number);
        ERR_clear_error();
    }
}
