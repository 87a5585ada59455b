/*
 * Times the released objects on pairs of inputs, one valid and one not, in random order. It does so
 * for the unpadding alone, and for the whole operation from ciphertext to answer. Then it plants a
 * leak in each, which the same test must find.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "common/units.h"
#include "rsa/batch/batch.h"
#include "rsa/key/generate.h"
#include "tests/timing/blocks.h"
#include "tests/timing/statistics.h"

enum {
    CHUNK_PAIRS = 100,
    UNPADDING_PAIRS = 200000,
    OPERATION_PAIRS = 4000,
    /* Chance passes this once in 1.7 million comparisons. */
    SCORE_LIMIT = 5,
};

struct subject {
    struct rsa_key *key;
    struct prepared *family;
    struct batch_worker *worker;
};

struct comparison {
    enum padding_scheme scheme;
    enum flaw flaw;
};

struct trial {
    struct comparison comparison;
    bool whole;             /* with the private-key operation */
    unsigned planted_steps; /* that a wrong block type costs, by a branch on it */
    size_t pairs;
};

struct input {
    uint8_t ciphertext[BLOCK_BYTES];
    uint8_t block[BLOCK_BYTES];
};

static const struct comparison comparisons[] = {
    {PADDING_DECRYPT_PKCS1, FLAW_NONE},         {PADDING_DECRYPT_PKCS1, FLAW_FIRST_BYTE},
    {PADDING_DECRYPT_PKCS1, FLAW_TYPE},         {PADDING_DECRYPT_PKCS1, FLAW_SHORT_FILLER},
    {PADDING_DECRYPT_PKCS1, FLAW_NO_SEPARATOR}, {PADDING_DECRYPT_PKCS1, FLAW_LEADING_ZEROS},
    {PADDING_DECRYPT_PREMASTER, FLAW_TYPE},     {PADDING_DECRYPT_PREMASTER, FLAW_LENGTH},
    {PADDING_DECRYPT_PREMASTER, FLAW_VERSION},  {PADDING_DECRYPT_OAEP, FLAW_FIRST_BYTE},
    {PADDING_DECRYPT_OAEP, FLAW_LABEL},         {PADDING_DECRYPT_OAEP, FLAW_NO_SEPARATOR},
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "timing: cannot %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void encrypt_block(const struct rsa_key *key, struct input *input)
{
    mpz_t number;
    mpz_t modulus;
    mpz_init(number);
    mpz_import(number, BLOCK_BYTES, 1, 1, 0, 0, input->block);
    mpz_powm_ui(number, number, rsa_small_exponent(key),
                mpz_roinit_n(modulus, key->modulus, (mp_size_t)key->words));
    memset(input->ciphertext, 0, BLOCK_BYTES);
    size_t size = (mpz_sizeinbase(number, 2) + 7) / 8;
    mpz_export(input->ciphertext + BLOCK_BYTES - size, NULL, 1, 1, 0, 0, number);
    mpz_clear(number);
}

static void make_input(const struct subject *subject, const struct trial *trial, enum flaw flaw,
                       struct input *input)
{
    make_block(trial->comparison.scheme, flaw, input->block);
    if (trial->whole) {
        encrypt_block(subject->key, input);
        memset(input->block, 0, BLOCK_BYTES);
    } else {
        /* The unpadding only hashes the ciphertext. */
        random_bytes(input->ciphertext, BLOCK_BYTES);
    }
}

static void planted_leak(const uint8_t *block, unsigned steps)
{
    if (block[1] != 2) {
        for (volatile unsigned step = 0; step < steps; step++) {
        }
    }
}

/* Works on a copy, so that every input is timed at the same address. */
__attribute__((noinline)) static int64_t
time_input(const struct subject *subject, const struct trial *trial, const struct input *given)
{
    static alignas(64) struct input input;
    input = *given;
    struct padding padding = {.scheme = trial->comparison.scheme,
                              .hash = HASH(SHA256),
                              .mgf1_hash = HASH(SHA256),
                              .client_version = TLS_VERSION};
    struct batch_request item = {
        .prepared = subject->family, .input = input.ciphertext, .output = input.block};
    size_t size = 0;
    uint64_t start = clock_now();
    if (trial->whole) {
        batch_run(subject->worker, &item, 1, 0);
        require(item.ok, "decrypt");
    }
    if (trial->planted_steps > 0) {
        planted_leak(input.block, trial->planted_steps);
    }
    /* Both valid and invalid paddings are timed, so the result is not checked. */
    (void)padding_decode(&padding, subject->key, input.ciphertext, input.block, &size);
    return (int64_t)(clock_now() - start);
}

/* Making inputs and sorting out their times stay apart from timing, which never knows the kind. */
static void measure_chunk(const struct subject *subject, const struct trial *trial,
                          int64_t *differences, double *total)
{
    static struct input inputs[CHUNK_PAIRS][2];
    uint8_t coins[CHUNK_PAIRS];
    int64_t times[CHUNK_PAIRS][2];
    random_bytes(coins, sizeof coins);
    for (size_t i = 0; i < CHUNK_PAIRS; i++) {
        for (int place = 0; place < 2; place++) {
            bool flawed = place == coins[i] % 2;
            make_input(subject, trial, flawed ? trial->comparison.flaw : FLAW_NONE,
                       &inputs[i][place]);
        }
    }
    for (size_t i = 0; i < 2 * CHUNK_PAIRS; i++) {
        times[i / 2][i % 2] = time_input(subject, trial, &inputs[i / 2][i % 2]);
    }
    for (size_t i = 0; i < CHUNK_PAIRS; i++) {
        int flawed = coins[i] % 2;
        differences[i] = times[i][flawed] - times[i][1 - flawed];
        *total += (double)times[i][1 - flawed];
    }
}

static const char *scheme_name(enum padding_scheme scheme)
{
    if (scheme == PADDING_DECRYPT_OAEP) {
        return "OAEP";
    }
    return scheme == PADDING_DECRYPT_PKCS1 ? "PKCS #1" : "premaster";
}

/* Prints a row. True if it finds a leak just where one is planted. */
static bool run_trial(const struct subject *subject, const struct trial *trial)
{
    int64_t *differences = calloc(trial->pairs, sizeof *differences);
    require(differences != NULL, "allocate");
    double total = 0;
    for (size_t done = 0; done < trial->pairs; done += CHUNK_PAIRS) {
        measure_chunk(subject, trial, differences + done, &total);
    }
    struct finding finding = judge(differences, trial->pairs);
    free(differences);
    bool leaks = fabs(finding.score) > SCORE_LIMIT;
    bool planted = trial->planted_steps > 0;
    const char *verdicts[2][2] = {{"same", "LEAK"}, {"MISSED", "found"}};
    printf("%-10s %-18s %9.0f %+10.2f %8.2f %+7.1f  %s\n", scheme_name(trial->comparison.scheme),
           planted ? "a planted leak" : flaw_name(trial->comparison.flaw),
           total / (double)trial->pairs, finding.mean, finding.margin, finding.score,
           verdicts[planted][leaks]);
    fflush(stdout);
    return leaks == planted;
}

static bool run_table(const struct subject *subject, const char *title, struct trial trial)
{
    printf("\n%s, %zu pairs a row, in nanoseconds\n", title, trial.pairs);
    printf("%-10s %-18s %9s %10s %8s %7s\n", "padding", "valid against", "time", "difference",
           "margin", "score");
    bool ok = true;
    for (size_t i = 0; i < sizeof comparisons / sizeof comparisons[0]; i++) {
        struct trial clean = {comparisons[i], trial.whole, 0, trial.pairs};
        ok &= run_trial(subject, &clean);
    }
    trial.comparison = (struct comparison){PADDING_DECRYPT_PKCS1, FLAW_TYPE};
    return run_trial(subject, &trial) && ok;
}

int main(int argc, char **argv)
{
    uint64_t scale = 1;
    if (argc > 2 || (argc == 2 && !parse_number(argv[1], 1, 1000, &scale))) {
        fputs("Usage: timing [SCALE]\nSCALE, 1 to 1000, multiplies the measurements.\n", stderr);
        return 2;
    }
    EVP_PKEY *source = NULL;
    char cause[KEY_ERROR_BYTES];
    const char *error = NULL;
    require(generate_family(8 * BLOCK_BYTES, 2, 65537, 1, &source), "generate a key");
    struct subject subject = {.key = rsa_key_new(source, "timing", cause)};
    require(subject.key != NULL, "load the key");
    struct key *member = &subject.key->base;
    struct family *family = family_new(&member, 1);
    struct batch_engine *engine = batch_engine_new("auto", "inversion-free", &error);
    require(family != NULL && engine != NULL, "start the engine");
    subject.family = prepared_new(engine, family);
    subject.worker = batch_worker_new();
    require(subject.family != NULL && subject.worker != NULL, "allocate");

    printf("RSA-2048, kernel %s. A score beyond %d either way is a leak.\n",
           prepared_shape(subject.family)->kernel, SCORE_LIMIT);
    bool ok = run_table(&subject, "The unpadding alone",
                        (struct trial){.planted_steps = 4, .pairs = scale * UNPADDING_PAIRS});
    ok &= run_table(
        &subject, "The whole operation",
        (struct trial){.whole = true, .planted_steps = 4000, .pairs = scale * OPERATION_PAIRS});
    puts(ok ? "\nNo leak was found but the planted ones." : "\nFAILED");

    batch_worker_free(subject.worker);
    prepared_free(subject.family);
    batch_engine_free(engine);
    family_free(family);
    key_release(member);
    EVP_PKEY_free(source);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
