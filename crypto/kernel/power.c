/* Exponentiation on lanes. */
#include "kernel/lanes.h"

/* Bits position .. position + width - 1 of each lane's exponent, which ends at `bits`. */
static void read_window(const struct lanes *lanes, cell *digits, const cell *exponents,
                        unsigned bits, unsigned position, unsigned width)
{
    size_t count = lanes->kernel->lanes;
    unsigned shift = position % 64;
    const cell *low = exponents + position / 64 * count;
    bool straddles = shift + width > 64 && position - shift + 64 < bits;
    for (size_t lane = 0; lane < count; lane++) {
        cell high = straddles ? low[count + lane] << (64 - shift) : 0;
        digits[lane] = (low[lane] >> shift | high) & ((1U << width) - 1);
    }
}

/* A fixed window: the same operations, on the same addresses, for every exponent. */
void lanes_power(struct lanes *lanes, cell *result, const cell *base, const cell *exponents,
                 unsigned bits)
{
    const struct kernel *kernel = lanes->kernel;
    unsigned width = lanes->window_bits;
    unsigned entries = 1U << width;
    size_t size = lanes->vector_cells;
    cell *table = lanes->table;
    lanes_copy(lanes, table, lanes->one);
    lanes_copy(lanes, table + size, base);
    for (size_t i = 2; i < entries; i += 2) {
        lanes_square(lanes, table + i * size, table + i / 2 * size);
        lanes_multiply(lanes, table + (i + 1) * size, table + i * size, table + size);
    }

    unsigned position = 0;
    while (position + width < bits) {
        position += width;
    }
    cell *digits = lanes->spare_words[0];
    read_window(lanes, digits, exponents, bits, position, width);
    kernel->lookup(kernel, result, table, entries, digits);
    while (position > 0) {
        position -= width;
        read_window(lanes, digits, exponents, bits, position, width);
        for (unsigned i = 0; i < width; i++) {
            lanes_square(lanes, result, result);
        }
        kernel->lookup(kernel, lanes->spare, table, entries, digits);
        lanes_multiply(lanes, result, result, lanes->spare);
    }
}

/* base in the lanes whose exponent has this bit, and 1 in the others. NULL if none has it. */
static const cell *factor_for_bit_var(struct lanes *lanes, const cell *base, const cell *exponents,
                                      unsigned bit)
{
    size_t count = lanes->kernel->lanes;
    ct_mask has_bit[KERNEL_MAX_LANES] = {0};
    size_t total = 0;
    for (size_t lane = 0; lane < count; lane++) {
        cell value = exponents[bit / 64 * count + lane] >> bit % 64 & 1;
        has_bit[lane] = 0 - value;
        total += value;
    }
    if (total == 0) {
        return NULL;
    }
    if (total == count) {
        return base;
    }
    lanes_copy(lanes, lanes->spare, lanes->one);
    lanes_copy_where(lanes, lanes->spare, base, has_bit);
    return lanes->spare;
}

void lanes_power_var(struct lanes *lanes, cell *result, const cell *base, const cell *exponents,
                     unsigned bits)
{
    cell *kept_base = lanes->table;
    lanes_copy(lanes, kept_base, base);
    const cell *top = factor_for_bit_var(lanes, kept_base, exponents, bits - 1);
    lanes_copy(lanes, result, top != NULL ? top : lanes->one);
    for (unsigned bit = bits - 1; bit-- > 0;) {
        lanes_square(lanes, result, result);
        const cell *factor = factor_for_bit_var(lanes, kept_base, exponents, bit);
        if (factor != NULL) {
            lanes_multiply(lanes, result, result, factor);
        }
    }
}
