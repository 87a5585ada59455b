/* Runs when a key is loaded. This is the only place in batch/ where mpz_* sees a secret. */
#include "rsa/batch/prepared.h"

#include <math.h>
#include <sys/param.h>

#include "common/secret.h"
#include "kernel/lanes.h"
#include "kernel/registry.h"

size_t blinding_cells(const struct prepared *family)
{
    return family->family->size * family->shape.width * family->key->prime_count *
           blinding_pair_cells(family);
}

static size_t words_for(unsigned bits)
{
    return (bits + 63) / 64;
}

static void describe(struct prepared *prepared)
{
    const struct kernel *kernel = &prepared->chosen->kernel;
    unsigned primes = prepared->key->prime_count;
    unsigned width = 1;
    while (width * primes % kernel->lanes != 0) {
        width++;
    }
    prepared->shape = (struct lane_shape){
        .kernel = kernel_name(kernel->kind),
        .lane_class = (kernel->limbs * KERNEL_KINDS + kernel->kind) * (KEY_MAX_PRIMES + 1) + primes,
        .lanes = kernel->lanes,
        .parts = primes,
        .width = width,
    };
}

static void lay_out(struct prepared *prepared, struct cell_layout *layout)
{
    const struct kernel *kernel = &prepared->chosen->kernel;
    const struct rsa_key *key = prepared->key;
    for (unsigned i = 0; i < key->prime_count; i++) {
        struct prepared_prime *prime = &prepared->primes[i];
        prime->words = words_for(key->primes[i].bits);
        prime->constants = cells_take(layout, lanes_modulus_cells(kernel));
        prime->cofactor = cells_take(layout, key->words);
        prime->cofactor_inverse = cells_take(layout, prime->words);
        prime->order = cells_take(layout, prime->words);
        prime->order_reciprocal = cells_take(layout, prime->words + 1);
        prime->unblinding = cells_take(layout, prime->words);
        if (prepared->chosen->may_use_openssl) {
            prime->for_openssl.room = cells_take(layout, openssl_room_cells(prime->words));
        }
    }
    prepared->blinding_pairs = cells_take(layout, blinding_cells(prepared));
    if (prepared->family->batchable > 1) {
        prepared->root_exponents =
            cells_take(layout, (size_t)CACHED_ROOT_EXPONENTS * key->prime_count * kernel->words);
    }
}

/* False when memory is short. */
static bool prepare_prime_var(struct prepared *prepared, unsigned index)
{
    const struct rsa_key *key = prepared->key;
    struct prepared_prime *prime = &prepared->primes[index];
    mpz_t modulus;
    mpz_t value;
    mpz_roinit_n(modulus, key->modulus, (mp_size_t)key->words);
    mpz_roinit_n(value, key->primes[index].value, (mp_size_t)prime->words);
    lanes_prepare_var(&prepared->chosen->kernel, prime->constants, value);

    mpz_t number;
    mpz_t order;
    mpz_inits(number, order, NULL);
    mpz_divexact(number, modulus, value);
    prime->cofactor_words = mpz_size(number);
    words_from_mpz_var(prime->cofactor, prime->cofactor_words, number);
    mpz_invert(number, number, value);
    words_from_mpz_var(prime->cofactor_inverse, prime->words, number);

    mpz_sub_ui(number, value, 2);
    words_from_mpz_var(prime->unblinding, prime->words, number);

    mpz_sub_ui(order, value, 1);
    words_from_mpz_var(prime->order, prime->words, order);
    mpz_ui_pow_ui(number, 2, 128 * prime->words);
    mpz_tdiv_q(number, number, order);
    words_from_mpz_var(prime->order_reciprocal, prime->words + 1, number);
    mpz_clears(number, order, NULL);
    return !prepared->chosen->may_use_openssl ||
           openssl_modulus_init_var(&prime->for_openssl, key->primes[index].value, prime->words);
}

struct prepared *prepared_new(struct batch_engine *engine, const struct family *family)
{
    const struct rsa_key *key = rsa_member(family, 0);
    struct prepared outline = {
        .engine = engine,
        .family = family,
        .key = key,
        .prime_bits = key->primes[key->prime_count - 1].bits,
    };
    outline.chosen = engine_kernel(engine, outline.prime_bits);
    if (outline.chosen == NULL) {
        return NULL;
    }
    describe(&outline);

    struct cell_layout layout = {0};
    cells_take(&layout, words_for(8 * sizeof outline));
    size_t header_cells = layout.used;
    lay_out(&outline, &layout);
    struct prepared *prepared = secret_alloc_array(0, layout.used, sizeof(cell));
    if (prepared == NULL) {
        return NULL;
    }
    *prepared = outline;
    layout = (struct cell_layout){.block = (cell *)prepared, .used = header_cells};
    lay_out(prepared, &layout);
    pthread_mutex_init(&prepared->roots_lock, NULL);
    bool ok = true;
    for (unsigned i = 0; ok && i < key->prime_count; i++) {
        ok = prepare_prime_var(prepared, i);
    }
    secret_wipe_stack();
    if (!ok) {
        prepared_free(prepared);
        return NULL;
    }
    return prepared;
}

void prepared_free(struct prepared *prepared)
{
    if (prepared == NULL) {
        return;
    }
    for (unsigned i = 0; prepared->chosen->may_use_openssl && i < prepared->shape.parts; i++) {
        openssl_modulus_clear(&prepared->primes[i].for_openssl);
    }
    pthread_mutex_destroy(&prepared->roots_lock);
    secret_free(prepared);
}

const struct lane_shape *prepared_shape(const struct prepared *prepared)
{
    return &prepared->shape;
}

/* Size 1 is plain lanes. */
static uint64_t round_estimate(const struct prepared *prepared, unsigned size, unsigned jobs)
{
    /* In squarings, fitted to the plans of consecutive primes. */
    const double per_tree_bit_and_level = 2.4;
    const double per_leaf = 16;
    double exponent_bits = 0;
    for (unsigned i = 0; i < size && i < prepared->family->size; i++) {
        exponent_bits += rsa_member(prepared->family, i)->exponent_bits;
    }
    double squarings = per_leaf * size + exponent_bits * (1 + per_tree_bit_and_level * log2(size));
    return choice_root_time(prepared->chosen, jobs) +
           (uint64_t)(squarings * (double)choice_square_time(prepared->chosen, jobs));
}

struct workload prepared_workload(const struct prepared *prepared)
{
    const struct family *family = prepared->family;
    struct workload workload = {
        .size = family->size,
        .batchable = family->batchable,
        .bits = prepared->key->base.bits,
        .shape = prepared->shape,
    };
    for (unsigned size = 1; size <= MIN(MAX(family->batchable, 1), BATCH_MAX_SIZE); size++) {
        workload.round_estimate[size] = round_estimate(prepared, size, prepared->shape.lanes);
    }
    for (unsigned jobs = 1; jobs < prepared->shape.lanes; jobs++) {
        float share = (float)round_estimate(prepared, 1, jobs) / (float)workload.round_estimate[1];
        workload.round_saving[jobs] = 1 - MIN(share, 1);
    }
    return workload;
}
