#include "cooperative/wire.h"

#include <string.h>

#include <openssl/err.h>
#include <openssl/x509.h>

#include "formats/asn1_string.h"

enum {
    VERSION = 1,
    LIST_SPAN = 1024,
    LIST_SECOND_START = 65536,
};

static uint8_t *put_number(uint8_t *out, uint32_t value)
{
    for (int shift = 24; shift >= 0; shift -= 8) {
        *out++ = (uint8_t)(value >> shift);
    }
    return out;
}

static uint32_t get_number(const uint8_t *in)
{
    return (uint32_t)in[0] << 24 | (uint32_t)in[1] << 16 | (uint32_t)in[2] << 8 | in[3];
}

void wire_write_offer(const struct wire_offer *offer, uint8_t out[WIRE_OFFER_SIZE])
{
    out[0] = VERSION;
    out[1] = (uint8_t)offer->modes;
    put_number(out + 2, offer->min_exponent);
}

/* A later client may offer more modes, and append what they need. */
bool wire_read_offer(struct wire_offer *offer, const uint8_t *in, size_t size)
{
    if (size < WIRE_OFFER_SIZE || in[0] != VERSION) {
        return false;
    }
    offer->modes = in[1] & BATCHRSA_ALL_MODES;
    offer->min_exponent = get_number(in + 2);
    return true;
}

static size_t terms_size(uint32_t modes)
{
    return 2 + (modes & BATCHRSA_ONE_CERTIFICATE ? 4 : 0) +
           (modes & BATCHRSA_SIBLING_POWERS ? 4 : 0) +
           (modes & BATCHRSA_PUZZLES ? 1 + sizeof(struct wire_puzzle) : 0);
}

size_t wire_write_terms(const struct wire_terms *terms, uint8_t out[WIRE_MAX_TERMS_SIZE])
{
    const struct batchrsa_cooperative_terms *asked = &terms->asked;
    *out++ = VERSION;
    *out++ = (uint8_t)asked->modes;
    if (asked->modes & BATCHRSA_ONE_CERTIFICATE) {
        out = put_number(out, asked->exponent);
    }
    if (asked->modes & BATCHRSA_SIBLING_POWERS) {
        out = put_number(out, asked->sibling_exponent);
    }
    if (asked->modes & BATCHRSA_PUZZLES) {
        *out++ = (uint8_t)asked->puzzle_bits;
        memcpy(out, &terms->puzzle, sizeof terms->puzzle);
    }
    return terms_size(asked->modes);
}

/* A client-aided key is no member of a family. */
static bool modes_go_together(uint32_t modes)
{
    return (modes & ~BATCHRSA_ALL_MODES) == 0 &&
           !((modes & BATCHRSA_CLIENT_AIDED) &&
             (modes & (BATCHRSA_ONE_CERTIFICATE | BATCHRSA_SIBLING_POWERS)));
}

bool wire_read_terms(struct wire_terms *terms, const uint8_t *in, size_t size)
{
    if (size < 2 || in[0] != VERSION || !modes_go_together(in[1]) || size != terms_size(in[1])) {
        return false;
    }
    *terms = (struct wire_terms){.asked.modes = in[1]};
    struct batchrsa_cooperative_terms *asked = &terms->asked;
    in += 2;
    if (asked->modes & BATCHRSA_ONE_CERTIFICATE) {
        asked->exponent = get_number(in);
        in += 4;
    }
    if (asked->modes & BATCHRSA_SIBLING_POWERS) {
        asked->sibling_exponent = get_number(in);
        in += 4;
    }
    if (asked->modes & BATCHRSA_PUZZLES) {
        asked->puzzle_bits = *in++;
        memcpy(&terms->puzzle, in, sizeof terms->puzzle);
    }
    return true;
}

struct wire_layout wire_layout(uint32_t modes, size_t modulus_size)
{
    size_t powers = (modes & BATCHRSA_SIBLING_POWERS ? 1 : 0) +
                    (modes & BATCHRSA_CLIENT_AIDED ? AIDED_POWERS : 0);
    struct wire_layout layout = {.powers = modulus_size, .solution = (1 + powers) * modulus_size};
    layout.size = layout.solution + (modes & BATCHRSA_PUZZLES ? WIRE_PUZZLE_SIZE : 0);
    return layout;
}

bool wire_exponent_is_listed(uint32_t exponent)
{
    bool in_range = (exponent >= 3 && exponent < LIST_SPAN) ||
                    (exponent >= LIST_SECOND_START && exponent < LIST_SECOND_START + LIST_SPAN);
    if (!in_range) {
        return false;
    }
    for (uint32_t divisor = 2; divisor * divisor <= exponent; divisor++) {
        if (exponent % divisor == 0) {
            return false;
        }
    }
    return true;
}

void wire_set_last_bits(uint8_t start[WIRE_PUZZLE_SIZE], uint32_t bits, uint32_t value)
{
    uint8_t *last = start + WIRE_PUZZLE_SIZE - 4;
    uint32_t mask = (uint32_t)((UINT64_C(1) << bits) - 1);
    put_number(last, (get_number(last) & ~mask) | (value & mask));
}

static ASN1_SEQUENCE_ANY *read_extension(const X509 *certificate)
{
    ASN1_OBJECT *name = OBJ_txt2obj(AIDED_EXTENSION_OID, 1);
    int index = name != NULL ? X509_get_ext_by_OBJ(certificate, name, -1) : -1;
    ASN1_OBJECT_free(name);
    if (index < 0) {
        return NULL;
    }
    const ASN1_OCTET_STRING *value = X509_EXTENSION_get_data(X509_get_ext(certificate, index));
    const uint8_t *der = ASN1_STRING_get0_data(value);
    /* The caller's words for a malformed vector say more than the parser's. */
    ERR_set_mark();
    ASN1_SEQUENCE_ANY *items =
        d2i_ASN1_SEQUENCE_ANY(NULL, &der, (long)ASN1_STRING_get_length(value));
    ERR_pop_to_mark();
    return items;
}

bool wire_read_vector(BIGNUM *vector[AIDED_POWERS], const X509 *certificate, const BIGNUM *modulus)
{
    ASN1_SEQUENCE_ANY *items = read_extension(certificate);
    bool ok = items != NULL && sk_ASN1_TYPE_num(items) == AIDED_POWERS;
    for (int i = 0; ok && i < AIDED_POWERS; i++) {
        const ASN1_TYPE *item = sk_ASN1_TYPE_value(items, i);
        if (ASN1_TYPE_get(item) == V_ASN1_INTEGER) {
            vector[i] = ASN1_INTEGER_to_BN(item->value.integer, NULL);
        }
        /* The bound also limits the work that a server can ask for. */
        ok = vector[i] != NULL && !BN_is_negative(vector[i]) && !BN_is_zero(vector[i]) &&
             BN_num_bits(vector[i]) <= BN_num_bits(modulus);
    }
    sk_ASN1_TYPE_pop_free(items, ASN1_TYPE_free);
    return ok;
}
