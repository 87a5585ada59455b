/*
 * X25519, written once over the field of the file that includes it. That file gives:
 *
 *   multiply, square, multiply_add_small   take factors, and give a product
 *   add, subtract                          take products, and give a factor
 *   tighten                                makes a product a factor as well
 *   choose                                 one of a row's limbs, by each lane's index
 *
 * A number that was loaded or chosen is both. A result may be stored over an argument.
 */
#include <string.h>

#include "common/registers.h"

enum {
    WORDS = 4,
    DIGITS = 63, /* of four bits, above the three that clamping clears */
    STACK_BYTES = 16384
};

#define MASK(i) ((UINT64_C(1) << WIDTH(i)) - 1)

INLINE void copy(number out, const number a)
{
    EACH(i, LIMBS)
    {
        out[i] = a[i];
    }
}

INLINE void copy_where(number out, const number a, limb mask)
{
    PIN(mask);
    EACH(i, LIMBS)
    {
        out[i] ^= (out[i] ^ a[i]) & mask;
    }
}

INLINE void swap_where(number a, number b, limb mask)
{
    PIN(mask);
    EACH(i, LIMBS)
    {
        limb change = (a[i] ^ b[i]) & mask;
        a[i] ^= change;
        b[i] ^= change;
    }
}

/* For where speed matters less than size. The product is tightened. */
OUTLINE void times(number out, const number a, const number b)
{
    multiply(out, a, b);
    tighten(out);
}

/* out = a^(2^count) b */
OUTLINE void shift_in(number out, const number a, int count, const number b)
{
    number power;
    copy(power, a);
    for (; count > 0; count--) {
        square(power, power);
        tighten(power);
    }
    times(out, power, b);
}

/* z^(p - 2), so 0 gives 0. The exponent is 250 ones and then 01011. */
OUTLINE void invert(number out, const number z)
{
    number two;
    number nine;
    number eleven;
    number ones_5;
    number ones_10;
    number ones_50;
    number ones;
    times(two, z, z);
    shift_in(nine, two, 2, z);
    times(eleven, nine, two);
    shift_in(ones_5, eleven, 1, nine);
    shift_in(ones_10, ones_5, 5, ones_5);
    shift_in(ones, ones_10, 10, ones_10);
    shift_in(ones, ones, 20, ones);
    shift_in(ones_50, ones, 10, ones_10);
    shift_in(ones, ones_50, 50, ones_50);
    shift_in(ones, ones, 100, ones);
    shift_in(ones, ones, 50, ones_50);
    shift_in(out, ones, 5, eleven);
}

OUTLINE void read_words(limb words[WORDS], const struct x25519_column *column)
{
    for (int lane = 0; lane < X25519_LANES; lane++) {
        uint64_t own[WORDS];
        memcpy(own, column->lane[lane], sizeof own);
        EACH(i, WORDS)
        {
            words[i][lane] = own[i];
        }
    }
}

INLINE void read_scalars(limb words[WORDS], const struct x25519_column *column)
{
    read_words(words, column);
    words[0] &= ~UINT64_C(7);
    words[WORDS - 1] = (words[WORDS - 1] & UINT64_MAX >> 1) | UINT64_C(1) << 62;
}

/* The position is public. */
INLINE limb bits_at(const limb words[WORDS], int position, int count)
{
    int word = position >> 6;
    int shift = position & 63;
    limb bits = words[word] >> shift;
    if (shift + count > 64) {
        bits |= words[word + 1] << (64 - shift);
    }
    return bits & ((UINT64_C(1) << count) - 1);
}

/* Bit 255 is left out. */
OUTLINE void load(number out, const limb words[WORDS])
{
    int position = 0;
    EACH(i, LIMBS)
    {
        out[i] = bits_at(words, position, WIDTH(i));
        position += WIDTH(i);
    }
}

/* The least residue of a tightened product, which is below twice the prime. */
OUTLINE void store(struct x25519_column *out, const number a)
{
    limb excess = splat(19);
    EACH(i, LIMBS)
    {
        excess = (a[i] + excess) >> WIDTH(i);
    }
    limb words[WORDS] = {0};
    limb up = -excess & 19;
    int position = 0;
    EACH(i, LIMBS)
    {
        up += a[i];
        limb bits = up & MASK(i);
        up >>= WIDTH(i);
        words[position >> 6] |= bits << (position & 63);
        if ((position & 63) + WIDTH(i) > 64) {
            words[(position >> 6) + 1] |= bits >> (64 - (position & 63));
        }
        position += WIDTH(i);
    }
    for (int lane = 0; lane < X25519_LANES; lane++) {
        const uint64_t own[WORDS] = {words[0][lane], words[1][lane], words[2][lane],
                                     words[3][lane]};
        memcpy(out->lane[lane], own, sizeof own);
    }
}

/* Both are factors, and both are spoiled. */
INLINE void store_quotient(struct x25519_column *out, number above, number below)
{
    invert(below, below);
    times(above, above, below);
    store(out, above);
}

/*
 * Montgomery's ladder, with RFC 7748's names. The sum of the two points is the same in either
 * order, so nothing is swapped: a mask picks the one to double.
 */
OUTLINE void ladder(struct x25519_column *out, const struct x25519_column *scalars,
                    const struct x25519_column *points)
{
    limb words[WORDS];
    number x1;
    number x2 = {splat(1)};
    number z2 = {0};
    number x3;
    number z3 = {splat(1)};
    read_words(words, points);
    load(x1, words);
    copy(x3, x1);
    read_scalars(words, scalars);

    limb previous = {0};
    for (int position = 254; position >= 0; position--) {
        number a;
        number b;
        number c;
        number d;
        add(a, x2, z2);
        subtract(b, x2, z2);
        add(c, x3, z3);
        subtract(d, x3, z3);

        number da;
        number cb;
        multiply(da, d, a);
        multiply(cb, c, b);

        limb bit = -bits_at(words, position, 1);
        copy_where(a, c, bit ^ previous);
        copy_where(b, d, bit ^ previous);
        previous = bit;
        square(a, a);
        square(b, b);

        add(x3, da, cb);
        subtract(z3, da, cb);
        square(z3, z3);
        square(x3, x3);

        number e;
        subtract(e, a, b);
        multiply_add_small(z2, e, 121665, a);
        tighten(a);
        tighten(b);
        tighten(z3);
        tighten(z2);
        multiply(x2, a, b);
        multiply(z3, z3, x1);
        multiply(z2, z2, e);
    }
    /* The last bit is 0, so the result is the point that was doubled. */
    tighten(x2);
    tighten(z2);
    store_quotient(out, x2, z2);
}

/*
 * A public key is a multiple of one point, so a table saves the doublings. That needs the Edwards
 * form of the curve, -x^2 + y^2 = 1 + d x^2 y^2, where one formula adds any two points.
 *
 * With B for the base point, P = 4B, and a scalar of 8 times the sum of digit[i] 16^i, the key is
 *
 *     (16^63 - 1) P + the sum of (2 digit[i] - 15) 16^i P.
 *
 * Each factor is odd, so a row holds 1, 3, ... 15 times 16^i P, and a mask gives the sign.
 */

/* The point (x/z, y/z), with t = xy/z. Each is a tightened product. */
struct point {
    number x;
    number y;
    number z;
    number t;
};

/* A point to be added: (y + x) / 2, (y - x) / 2 and dxy. */
struct addend {
    number plus;
    number minus;
    number cross;
};

struct row {
    table_limb plus[LIMBS][CHOICES];
    table_limb minus[LIMBS][CHOICES];
    table_limb cross[LIMBS][CHOICES];
};

static alignas(64) struct row table[DIGITS];
static struct point table_start;

/* Adds, or subtracts in the lanes of the mask. Spoils the addend. */
OUTLINE void add_to(struct point *point, struct addend *addend, limb negative)
{
    number a;
    number b;
    number c;
    swap_where(addend->plus, addend->minus, negative);
    subtract(a, point->y, point->x);
    add(b, point->y, point->x);
    multiply(a, a, addend->minus);
    multiply(b, b, addend->plus);
    multiply(c, point->t, addend->cross);

    number e;
    number f;
    number g;
    number h;
    subtract(e, b, a);
    add(h, b, a);
    subtract(f, point->z, c);
    add(g, point->z, c);
    swap_where(f, g, negative);
    multiply(point->x, e, f);
    multiply(point->y, g, h);
    multiply(point->z, f, g);
    multiply(point->t, e, h);
    tighten(point->x);
    tighten(point->y);
    tighten(point->z);
    tighten(point->t);
}

/* Adds 2 digit - 15 times the row's point. */
INLINE void add_digit(struct point *point, const struct row *row, limb digit)
{
    limb negative = (digit >> 3) - 1;
    limb index = (digit ^ negative) & (CHOICES - 1);
    struct addend addend;
    EACH(i, LIMBS)
    {
        addend.plus[i] = choose(row->plus[i], index);
        addend.minus[i] = choose(row->minus[i], index);
        addend.cross[i] = choose(row->cross[i], index);
    }
    add_to(point, &addend, negative);
}

OUTLINE void comb(struct x25519_column *out, const struct x25519_column *scalars)
{
    limb words[WORDS];
    read_scalars(words, scalars);
    struct point point = table_start;
    for (int i = 0; i < DIGITS; i++) {
        add_digit(&point, &table[i], bits_at(words, 3 + 4 * i, 4));
    }
    /* On the Montgomery curve it is (1 + y) / (1 - y). */
    number above;
    number below;
    add(above, point.z, point.y);
    subtract(below, point.z, point.y);
    store_quotient(out, above, below);
}

/* The rest of the table's code sees only public values. */

OUTLINE void load_constant(number out, uint64_t high, uint64_t upper, uint64_t lower, uint64_t low)
{
    const limb words[WORDS] = {splat(low), splat(lower), splat(upper), splat(high)};
    load(out, words);
}

OUTLINE void make_addend(struct addend *out, const struct point *point)
{
    number twice_d;
    load_constant(twice_d, 0x2406d9dc56dffce7, 0x198e80f2eef3d130, 0x00e0149a8283b156,
                  0xebd69b9426b2f159);
    number scale;
    add(scale, point->z, point->z);
    invert(scale, scale);
    add(out->plus, point->y, point->x);
    subtract(out->minus, point->y, point->x);
    times(out->cross, point->t, twice_d);
    times(out->plus, out->plus, scale);
    times(out->minus, out->minus, scale);
    times(out->cross, out->cross, scale);
}

/* To the lanes of the mask, adds the point `count` times. */
OUTLINE void add_where(struct point *point, struct addend *addend, int count, limb mask)
{
    struct point sum = *point;
    for (; count > 0; count--) {
        add_to(&sum, addend, splat(0));
    }
    copy_where(point->x, sum.x, mask);
    copy_where(point->y, sum.y, mask);
    copy_where(point->z, sum.z, mask);
    copy_where(point->t, sum.t, mask);
}

OUTLINE void write_choices(struct row *row, int first, const struct point *points)
{
    struct addend addends;
    make_addend(&addends, points);
    for (int i = 0; i < LIMBS; i++) {
        for (int lane = 0; lane < X25519_LANES; lane++) {
            row->plus[i][first + lane] = (table_limb)addends.plus[i][lane];
            row->minus[i][first + lane] = (table_limb)addends.minus[i][lane];
            row->cross[i][first + lane] = (table_limb)addends.cross[i][lane];
        }
    }
}

/* Fills the row of the point, which is the same in each lane, and multiplies that by 16. */
OUTLINE void write_row(struct row *row, struct point *point)
{
    const limb all = splat(UINT64_MAX);
    struct addend once;
    make_addend(&once, point);

    struct point odd = *point;
    add_where(&odd, &once, 2, (limb){0, UINT64_MAX, 0, UINT64_MAX});
    add_where(&odd, &once, 4, (limb){0, 0, UINT64_MAX, UINT64_MAX});
    write_choices(row, 0, &odd);
    add_where(&odd, &once, 8, all);
    write_choices(row, X25519_LANES, &odd);

    add_digit(point, row, splat(15));
}

OUTLINE void prepare(void)
{
    struct point point = {.z = {splat(1)}};
    load_constant(point.x, 0x216936d3cd6e53fe, 0xc0a4e231fdd6dc5c, 0x692cc7609525a7b2,
                  0xc9562d608f25d51a);
    load_constant(point.y, 0x6666666666666666, 0x6666666666666666, 0x6666666666666666,
                  0x6666666666666658);
    times(point.t, point.x, point.y);
    struct addend base;
    make_addend(&base, &point);
    add_where(&point, &base, 3, splat(UINT64_MAX));

    for (int i = 0; i < DIGITS; i++) {
        write_row(&table[i], &point);
    }
    add_digit(&point, &table[0], splat(7));
    table_start = point;
}

/* Covers the frames of the call that has just returned. */
static __attribute__((noinline)) void wipe_traces(void)
{
    uint8_t stack[STACK_BYTES];
    registers_wipe();
    explicit_bzero(stack, sizeof stack);
}

static void public_keys(struct x25519_column *out, const struct x25519_column *scalars)
{
    comb(out, scalars);
    wipe_traces();
}

static void agree(struct x25519_column *out, const struct x25519_column *scalars,
                  const struct x25519_column *points)
{
    ladder(out, scalars, points);
    wipe_traces();
}
