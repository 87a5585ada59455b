#include "kernel/lanes.h"

#include <string.h>
#include <sys/param.h>

/* What follows the kernel's modulus constants: so many numbers of kernel->words words. */
enum constant {
    CONSTANT_MODULUS,
    CONSTANT_ONE,
    CONSTANT_RADIX,
    CONSTANT_CHUNK,
    CONSTANTS,
};

enum {
    CELLS_PER_LINE = 8,
    MAX_WINDOW_BITS = 5,
};

cell *cells_take(struct cell_layout *layout, size_t count)
{
    cell *cells = layout->block == NULL ? NULL : layout->block + layout->used;
    layout->used += (count + CELLS_PER_LINE - 1) & ~(size_t)(CELLS_PER_LINE - 1);
    return cells;
}

static size_t constant_position(const struct kernel *kernel, enum constant constant)
{
    return kernel->modulus_cells + (size_t)constant * kernel->words;
}

static const cell *constant_words(const struct lanes *lanes, enum constant constant)
{
    return lanes->constants + constant * lanes->word_cells;
}

size_t lanes_modulus_cells(const struct kernel *kernel)
{
    return constant_position(kernel, CONSTANTS);
}

void lanes_prepare_var(const struct kernel *kernel, cell *constants, const mpz_t modulus)
{
    const unsigned powers_of_two[CONSTANTS] = {
        [CONSTANT_ONE] = kernel->radix_bits,
        [CONSTANT_RADIX] = 2 * kernel->radix_bits,
        [CONSTANT_CHUNK] = kernel->radix_bits + 64 * kernel->words,
    };
    kernel->prepare_var(kernel, constants, modulus);
    words_from_mpz_var(constants + constant_position(kernel, CONSTANT_MODULUS), kernel->words,
                       modulus);
    mpz_t power;
    mpz_init(power);
    for (enum constant constant = CONSTANT_ONE; constant < CONSTANTS; constant++) {
        mpz_ui_pow_ui(power, 2, powers_of_two[constant]);
        mpz_mod(power, power, modulus);
        words_from_mpz_var(constants + constant_position(kernel, constant), kernel->words, power);
    }
    mpz_clear(power);
}

static void take_form(struct lanes *lanes, const struct kernel *form)
{
    lanes->kernel = form;
    lanes->vector_cells = (size_t)form->limbs * form->lanes;
    lanes->word_cells = (size_t)form->words * form->lanes;
    /* A wider window saves multiplications, but each one then scans a table twice as long. */
    bool scans_are_cheap = form->words > 16 || form->lanes <= KERNEL_NARROW_LANES;
    lanes->window_bits = scans_are_cheap ? MAX_WINDOW_BITS : MAX_WINDOW_BITS - 1;
}

void lanes_init(struct lanes *lanes, const struct kernel *kernel, struct cell_layout *layout)
{
    take_form(lanes, kernel);
    lanes->modulus =
        cells_take(layout, (size_t)kernel->modulus_cells * kernel->lanes + KERNEL_MODULUS_EXTRA);
    lanes->constants = cells_take(layout, CONSTANTS * lanes->word_cells);
    lanes->one = cells_take(layout, lanes->vector_cells);
    lanes->radix = cells_take(layout, lanes->vector_cells);
    lanes->chunk = cells_take(layout, lanes->vector_cells);
    lanes->spare = cells_take(layout, lanes->vector_cells);
    lanes->spare_words[0] = cells_take(layout, lanes->word_cells);
    lanes->spare_words[1] = cells_take(layout, lanes->word_cells);
    size_t narrow_cells = (size_t)(kernel->limbs + KERNEL_MAX_PADDING) * KERNEL_NARROW_LANES;
    size_t table_cells =
        MAX(lanes->vector_cells << lanes->window_bits, narrow_cells << MAX_WINDOW_BITS);
    /* The table is also the scratch space of an inversion. */
    size_t invert_cells = 3 * (size_t)kernel->words + (size_t)mpn_sec_invert_itch(kernel->words);
    lanes->table = cells_take(layout, MAX(table_cells, invert_cells));
}

void lanes_set_moduli(struct lanes *lanes, const struct kernel *form, const cell *const *constants,
                      unsigned in_use)
{
    take_form(lanes, form);
    lanes->in_use = in_use;
    form->set_moduli(form, lanes->modulus, constants, in_use);
    for (unsigned lane = 0; lane < form->lanes; lane++) {
        lanes_put(lanes, lanes->constants, lane, constants[lane] + form->modulus_cells,
                  (size_t)CONSTANTS * form->words);
    }
    lanes_load_raw(lanes, lanes->one, constant_words(lanes, CONSTANT_ONE));
    lanes_load_raw(lanes, lanes->radix, constant_words(lanes, CONSTANT_RADIX));
    lanes_load_raw(lanes, lanes->chunk, constant_words(lanes, CONSTANT_CHUNK));
}

void lanes_put(const struct lanes *lanes, cell *words, unsigned lane, const cell *from,
               size_t count)
{
    size_t stride = lanes->kernel->lanes;
    for (size_t i = 0; i < count; i++) {
        words[i * stride + lane] = from[i];
    }
}

void lanes_get(const struct lanes *lanes, cell *to, const cell *words, unsigned lane, size_t count)
{
    size_t stride = lanes->kernel->lanes;
    for (size_t i = 0; i < count; i++) {
        to[i] = words[i * stride + lane];
    }
}

/* Horner's rule, from the top chunk down. It needs no division by the secret modulus. */
void lanes_load(struct lanes *lanes, cell *vector, const cell *words, size_t chunks)
{
    memset(vector, 0, lanes->vector_cells * sizeof(cell));
    for (size_t i = chunks; i-- > 0;) {
        lanes->kernel->absorb(lanes->kernel, vector, words + i * lanes->word_cells, lanes->modulus);
        lanes_multiply(lanes, vector, vector, i > 0 ? lanes->chunk : lanes->radix);
    }
}

void lanes_load_raw(const struct lanes *lanes, cell *vector, const cell *words)
{
    memset(vector, 0, lanes->vector_cells * sizeof(cell));
    lanes->kernel->absorb(lanes->kernel, vector, words, lanes->modulus);
}

void lanes_store_raw(const struct lanes *lanes, cell *words, const cell *vector)
{
    lanes->kernel->extract(lanes->kernel, words, vector, lanes->modulus);
}

void lanes_store(struct lanes *lanes, cell *words, const cell *vector)
{
    memset(words, 0, lanes->word_cells * sizeof(cell));
    for (unsigned lane = 0; lane < lanes->kernel->lanes; lane++) {
        words[lane] = 1;
    }
    lanes_load_raw(lanes, lanes->spare, words);
    lanes_multiply(lanes, lanes->spare, vector, lanes->spare);
    lanes_store_raw(lanes, words, lanes->spare);
}

void lanes_copy(const struct lanes *lanes, cell *result, const cell *a)
{
    memmove(result, a, lanes->vector_cells * sizeof(cell));
}

void lanes_invert(struct lanes *lanes, cell *result, const cell *a)
{
    size_t words = lanes->kernel->words;
    cell *value = lanes->table;
    cell *modulus = value + words;
    cell *inverse = modulus + words;
    cell *scratch = inverse + words;
    lanes_store_raw(lanes, lanes->spare_words[0], a);
    memset(lanes->spare_words[1], 0, lanes->word_cells * sizeof(cell));
    for (unsigned lane = 0; lane < lanes->in_use; lane++) {
        lanes_get(lanes, value, lanes->spare_words[0], lane, words);
        lanes_get(lanes, modulus, constant_words(lanes, CONSTANT_MODULUS), lane, words);
        mpn_sec_invert(inverse, value, modulus, (mp_size_t)words, 2 * 64 * words, scratch);
        lanes_put(lanes, lanes->spare_words[1], lane, inverse, words);
    }
    /* The inverse of a R is two factors of R short of Montgomery form. */
    lanes_load(lanes, result, lanes->spare_words[1], 1);
    lanes_multiply(lanes, result, result, lanes->radix);
}

static void words_are_zero(const struct lanes *lanes, ct_mask *masks, const cell *words)
{
    size_t count = lanes->kernel->lanes;
    for (size_t lane = 0; lane < count; lane++) {
        cell any = 0;
        for (size_t i = 0; i < lanes->kernel->words; i++) {
            any |= words[i * count + lane];
        }
        masks[lane] = ct_is_zero(any);
    }
}

void lanes_is_zero(struct lanes *lanes, ct_mask *masks, const cell *a)
{
    lanes_store_raw(lanes, lanes->spare_words[0], a);
    words_are_zero(lanes, masks, lanes->spare_words[0]);
}

static void equals_words(struct lanes *lanes, ct_mask *masks, const cell *a, const cell *words)
{
    cell *difference = lanes->spare_words[0];
    lanes_store_raw(lanes, difference, a);
    mpn_xor_n(difference, difference, words, (mp_size_t)lanes->word_cells);
    words_are_zero(lanes, masks, difference);
}

void lanes_is_one(struct lanes *lanes, ct_mask *masks, const cell *a)
{
    equals_words(lanes, masks, a, constant_words(lanes, CONSTANT_ONE));
}

void lanes_equal(struct lanes *lanes, ct_mask *masks, const cell *a, const cell *b)
{
    lanes_store_raw(lanes, lanes->spare_words[1], b);
    equals_words(lanes, masks, a, lanes->spare_words[1]);
}

void lanes_copy_where(const struct lanes *lanes, cell *result, const cell *a, const ct_mask *masks)
{
    size_t count = lanes->kernel->lanes;
    size_t limbs = lanes->kernel->limbs;
    for (size_t lane = 0; lane < count; lane++) {
        ct_mask mask = masks[lane];
        for (size_t i = 0; i < limbs; i++) {
            size_t at = i * count + lane;
            result[at] = ct_select(mask, a[at], result[at]);
        }
    }
}
