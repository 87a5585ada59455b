/* X25519 on lanes, the key schedule and the provider around them, against OpenSSL's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>

#include "nginx-module/openssl/speedups/ahead.h"
#include "nginx-module/openssl/speedups/flight.h"
#include "nginx-module/openssl/speedups/key_schedule.h"
#include "nginx-module/openssl/speedups/speedups.h"

static OSSL_LIB_CTX *stock; /* never has our provider */
static unsigned seed = 25519;

static const char *const ODD_POINTS[] = {
    /* Of low order. */
    "0000000000000000000000000000000000000000000000000000000000000000",
    "0100000000000000000000000000000000000000000000000000000000000000",
    "e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800",
    "5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157",
    "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
    "edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
    "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
    /* Not reduced, and good. */
    "f6ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
    "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
};

enum {
    ODD_POINT_COUNT = sizeof ODD_POINTS / sizeof ODD_POINTS[0]
};

static unsigned below(unsigned limit)
{
    return (unsigned)(rand_r(&seed) >> 8) % limit;
}

/* Some have long runs of ones or zeros, which strain the limbs. */
static void draw(uint8_t *bytes, size_t size)
{
    unsigned kind = below(4);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = kind > 1 || below(8) == 0 ? (uint8_t)below(256) : (uint8_t)-kind;
    }
}

static void from_hex(uint8_t bytes[X25519_BYTES], const char *hex)
{
    assert_true(OPENSSL_hexstr2buf_ex(bytes, X25519_BYTES, NULL, hex, 0));
}

/* The secret is zeros if it is refused. */
static void derive(OSSL_LIB_CTX *library, EVP_PKEY *own, const uint8_t *point, uint8_t *secret)
{
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key_ex(library, "X25519", NULL, point, X25519_BYTES);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, own, NULL);
    size_t size = X25519_BYTES;
    assert_int_equal(EVP_PKEY_derive_init(context), 1);
    assert_int_equal(EVP_PKEY_derive_set_peer(context, peer), 1);
    static const uint8_t zeros[X25519_BYTES];
    if (EVP_PKEY_derive(context, secret, &size) == 1) {
        assert_memory_not_equal(secret, zeros, X25519_BYTES);
    } else {
        memset(secret, 0, X25519_BYTES);
    }
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
}

static void assert_as_openssl(const uint8_t *scalar, const uint8_t *point, const uint8_t *found)
{
    EVP_PKEY *own = EVP_PKEY_new_raw_private_key_ex(stock, "X25519", NULL, scalar, X25519_BYTES);
    uint8_t expected[X25519_BYTES];
    derive(stock, own, point, expected);
    EVP_PKEY_free(own);
    assert_memory_equal(found, expected, X25519_BYTES);
}

static const uint8_t BASE[X25519_BYTES] = {9};

static void a_kernel_agrees_with_openssl(void **state)
{
    const struct x25519_kernel *kernel = *state;
    if (kernel == NULL || !kernel->usable()) {
        skip();
        return;
    }
    kernel->prepare();
    for (unsigned round = 0; round < 8 * ODD_POINT_COUNT; round++) {
        struct x25519_column scalars;
        struct x25519_column points;
        struct x25519_column publics;
        struct x25519_column secrets;
        for (size_t lane = 0; lane < X25519_LANES; lane++) {
            draw(scalars.lane[lane], X25519_BYTES);
            draw(points.lane[lane], X25519_BYTES);
        }
        from_hex(points.lane[round % X25519_LANES], ODD_POINTS[round % ODD_POINT_COUNT]);
        kernel->public_keys(&publics, &scalars);
        kernel->agree(&secrets, &scalars, &points);
        for (size_t lane = 0; lane < X25519_LANES; lane++) {
            assert_as_openssl(scalars.lane[lane], BASE, publics.lane[lane]);
            assert_as_openssl(scalars.lane[lane], points.lane[lane], secrets.lane[lane]);
        }
    }

    /* RFC 7748, section 5.2: each result is the next scalar. */
    struct x25519_column scalar = {{{9}}};
    struct x25519_column point = scalar;
    for (int i = 0; i < 1000; i++) {
        struct x25519_column result;
        kernel->agree(&result, &scalar, &point);
        point = scalar;
        scalar = result;
    }
    from_hex(point.lane[0], "684cf59ba83309552800ef566f2f4d3c1c3887c49360e3875f2eb94d99532c51");
    assert_memory_equal(scalar.lane[0], point.lane[0], X25519_BYTES);
}

/* ---- With the provider started ---- */

static EVP_PKEY *new_share(struct x25519_share *share)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
    assert_string_equal(OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)), "batchrsa-x25519");
    size_t size = X25519_BYTES;
    assert_true(EVP_PKEY_get_raw_private_key(key, share->private_key, &size));
    assert_true(EVP_PKEY_get_raw_public_key(key, share->public_key, &size));
    assert_as_openssl(share->private_key, BASE, share->public_key);
    return key;
}

static void need_lanes(void)
{
    if (ahead_best_kernel() == NULL) {
        skip();
    }
}

static void give_the_points_back(struct x25519_column *out, const struct x25519_column *scalars,
                                 const struct x25519_column *points)
{
    (void)scalars;
    *out = *points;
}

static void a_faulty_kernel_is_not_started(void **state)
{
    (void)state;
    need_lanes();
    struct x25519_kernel faulty = *ahead_best_kernel();
    faulty.agree = give_the_points_back;
    ERR_clear_error();
    assert_false(ahead_start(&faulty));
    const char *reason = "";
    assert_int_not_equal(ERR_get_error_all(NULL, NULL, NULL, &reason, NULL), 0);
    assert_non_null(strstr(reason, "failed its self-test"));
}

static void no_share_is_used_twice_even_across_a_fork(void **state)
{
    (void)state;
    need_lanes();
    struct x25519_share shares[40];
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    EVP_PKEY_free(new_share(&shares[0]));
    if (fork() == 0) {
        EVP_PKEY_free(new_share(&shares[1]));
        _exit(write(ends[1], &shares[1], sizeof shares[1]) < 0);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &shares[1], sizeof shares[1]), sizeof shares[1]);
    close(ends[0]);
    wait(NULL);
    for (size_t i = 2; i < sizeof shares / sizeof shares[0]; i++) {
        EVP_PKEY_free(new_share(&shares[i]));
        for (size_t earlier = 0; earlier < i; earlier++) {
            assert_memory_not_equal(&shares[i], &shares[earlier], X25519_BYTES);
        }
    }
}

/* Lane 1 has a point of low order, and lane 2 is asked for another than was guessed. */
static void a_bad_share_or_guess_spoils_no_other_lane(void **state)
{
    (void)state;
    need_lanes();
    struct x25519_request requests[X25519_LANES] = {0};
    for (size_t lane = 0; lane < X25519_LANES; lane++) {
        draw(requests[lane].peer, X25519_BYTES);
        requests[lane].peer[5] = 0x55;
    }
    from_hex(requests[1].peer, ODD_POINTS[2]);
    assert_true(ahead_agree(requests, X25519_LANES));
    requests[2].peer[0] ^= 1;
    for (size_t lane = 0; lane < X25519_LANES; lane++) {
        struct x25519_share share;
        uint8_t secret[X25519_BYTES];
        ahead_select(lane);
        EVP_PKEY *key = new_share(&share);
        derive(NULL, key, requests[lane].peer, secret);
        assert_as_openssl(share.private_key, requests[lane].peer, secret);
        assert_false(ahead_take_secret(share.private_key, requests[lane].peer, secret));
        assert_int_equal(ahead_deselect(), lane == 0 || lane == 3);
        EVP_PKEY_free(key);
    }
    ahead_end();
}

/* Returns whether our own code answered. */
static bool assert_derives_as_openssl(const char *name, key_schedule *ours,
                                      const OSSL_PARAM *params, size_t size)
{
    uint8_t outputs[3][256] = {0};
    int results[2];
    for (int is_ours = 0; is_ours < 2; is_ours++) {
        EVP_KDF *kdf = EVP_KDF_fetch(is_ours ? NULL : stock, name, NULL);
        assert_string_equal(OSSL_PROVIDER_get0_name(EVP_KDF_get0_provider(kdf)),
                            is_ours ? "batchrsa-kdf" : "default");
        EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
        results[is_ours] = EVP_KDF_derive(context, outputs[is_ours], size, params);
        EVP_KDF_CTX_free(context);
        EVP_KDF_free(kdf);
    }
    assert_int_equal(results[0], results[1]);
    if (results[0] == 1) {
        assert_memory_equal(outputs[0], outputs[1], sizeof outputs[0]);
    }
    return ours(params, outputs[2], size);
}

static void the_key_schedules_agree_with_openssl(void **state)
{
    (void)state;
    static char *const names[] = {"SHA2-256", "SHA2-384", "SHA2-512"};
    unsigned answered[2] = {0};
    for (int round = 0; round < 2000; round++) {
        uint8_t bytes[3][300];
        draw(bytes[0], sizeof bytes);
        unsigned hash = below(3);
        size_t sizes[4];
        for (size_t i = 0; i < 4; i++) {
            sizes[i] = below(5) > 0 ? 32 + 16 * hash : 1 + below(i == 3 ? 200 : 300);
        }
        int mode = below(2) ? EVP_KDF_HKDF_MODE_EXPAND_ONLY : EVP_KDF_HKDF_MODE_EXTRACT_ONLY;
        OSSL_PARAM digest = OSSL_PARAM_construct_utf8_string("digest", names[hash], 0);
        OSSL_PARAM tls13[8] = {digest, OSSL_PARAM_int("mode", &mode),
                               OSSL_PARAM_octet_string("prefix", "tls13 ", 6),
                               OSSL_PARAM_octet_string("label", bytes[2] + 9, 1 + below(20))};
        static const char *const optional[] = {"key", "salt", "data"};
        for (size_t i = 0, count = 4; i < 3; i++) {
            if (below(4) > 0) {
                tls13[count++] = OSSL_PARAM_construct_octet_string(optional[i], bytes[i], sizes[i]);
            }
        }
        answered[0] += assert_derives_as_openssl("TLS13-KDF", key_schedule_tls13, tls13, sizes[3]);

        OSSL_PARAM tls12[] = {digest,
                              OSSL_PARAM_octet_string("secret", bytes[0], sizes[0]),
                              OSSL_PARAM_octet_string("seed", bytes[1], sizes[1]),
                              OSSL_PARAM_octet_string("seed", NULL, 0),
                              OSSL_PARAM_octet_string("seed", bytes[2], sizes[2]),
                              OSSL_PARAM_END};
        answered[1] += assert_derives_as_openssl("TLS1-PRF", key_schedule_tls12, tls12, sizes[3]);
    }
    assert_in_range(answered[0], 500, 1500);
    assert_in_range(answered[1], 500, 1500);
}

static SSL *new_client(const char *group)
{
    SSL_CTX *context = SSL_CTX_new_ex(stock, NULL, TLS_client_method());
    SSL *client = SSL_CTX_set1_groups_list(context, group) ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (client != NULL) {
        SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_connect(client);
    }
    return client;
}

static void a_hellos_share_is_found_and_nothing_is_read_past_its_end(void **state)
{
    SSL *client = new_client(*state);
    if (client == NULL) {
        skip();
    }
    uint8_t *hello = NULL;
    size_t size = (size_t)BIO_get_mem_data(SSL_get_wbio(client), (char **)&hello);
    struct flight_shares shares = flight_hello_shares(hello, size);
    EVP_PKEY *key = NULL;
    uint8_t *encoded = NULL;
    assert_true(SSL_get_tmp_key(client, &key));
    size_t encoded_size = EVP_PKEY_get1_encoded_public_key(key, &encoded);
    const uint8_t *found = encoded_size == X25519_BYTES ? shares.plain : shares.hybrid;
    assert_non_null(found);
    assert_memory_equal(found, encoded + encoded_size - X25519_BYTES, X25519_BYTES);
    OPENSSL_free(encoded);
    EVP_PKEY_free(key);

    for (int round = 0; round < 20000; round++) {
        size_t cut = below(2) ? size : 1 + below((unsigned)size);
        uint8_t *changed = OPENSSL_memdup(hello, cut);
        changed[below((unsigned)cut)] = (uint8_t)below(256);
        shares = flight_hello_shares(changed, cut);
        const uint8_t *all[] = {shares.plain, shares.hybrid,
                                flight_key_exchange_share(changed, cut)};
        for (size_t i = 0; i < 3; i++) {
            assert_true(all[i] == NULL ||
                        (all[i] > changed && all[i] + X25519_BYTES <= changed + cut));
        }
        OPENSSL_free(changed);
    }
    SSL_free(client);
}

/* Runs check(argument) in a child process, since the providers cannot be unloaded. */
static void assert_true_in_child(bool (*check)(const void *), const void *argument)
{
    if (fork() == 0) {
        _exit(!check(argument));
    }
    int status = -1;
    wait(&status);
    assert_int_equal(status, 0);
}

static bool check_fips_mode(const void *argument)
{
    (void)argument;
    EVP_default_properties_enable_fips(NULL, 1);
    struct speedups started = speedups_start(ahead_best_kernel());
    return !started.key_schedule && started.x25519 == NULL &&
           EVP_default_properties_is_fips_enabled(NULL);
}

static void nothing_is_replaced_in_fips_mode(void **state)
{
    (void)state;
    assert_true_in_child(check_fips_mode, NULL);
}

static bool is_our_kdf(const EVP_KDF *kdf)
{
    return strcmp(OSSL_PROVIDER_get0_name(EVP_KDF_get0_provider(kdf)), "batchrsa-kdf") == 0;
}

struct query_case {
    const char *query;
    bool expects_speedups;
};

static bool check_query_case(const void *argument)
{
    const struct query_case *expected = argument;
    EVP_set_default_properties(NULL, expected->query);
    struct speedups started = speedups_start(ahead_best_kernel());
    return started.key_schedule == expected->expects_speedups &&
           is_our_kdf(EVP_KDF_fetch(NULL, "TLS1-PRF", NULL)) == expected->expects_speedups &&
           started.x25519 == (expected->expects_speedups ? ahead_best_kernel() : NULL);
}

static void result_matches_what_the_default_query_fetches(void **state)
{
    (void)state;
    static const struct query_case cases[] = {
        {"", true},
        {"?provider=default", true},
        {"?provider=tpm2", true},
        {"provider=default", false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_true_in_child(check_query_case, &cases[i]);
    }
}

static bool derive_tls12(EVP_KDF *kdf, uint8_t output[static 48])
{
    const OSSL_PARAM params[] = {OSSL_PARAM_construct_utf8_string("digest", "SHA2-256", 0),
                                 OSSL_PARAM_octet_string("secret", "secret", 6),
                                 OSSL_PARAM_octet_string("seed", "seed", 4), OSSL_PARAM_END};
    return EVP_KDF_derive(EVP_KDF_CTX_new(kdf), output, 48, params) == 1;
}

static bool check_prefetch(const void *argument)
{
    (void)argument;
    speedups_begin_prefetch();
    speedups_begin_prefetch();
    EVP_KDF *prefetched = EVP_KDF_fetch(NULL, "TLS1-PRF", NULL);
    speedups_end_prefetch();
    EVP_KDF *fetched_later = EVP_KDF_fetch(NULL, "TLS1-PRF", NULL);
    uint8_t expected[48];
    uint8_t before_start[48];
    uint8_t after_start[48];
    return is_our_kdf(prefetched) && !is_our_kdf(fetched_later) &&
           derive_tls12(fetched_later, expected) && derive_tls12(prefetched, before_start) &&
           speedups_start(ahead_best_kernel()).key_schedule &&
           derive_tls12(prefetched, after_start) && memcmp(before_start, expected, 48) == 0 &&
           memcmp(after_start, expected, 48) == 0;
}

static void prefetched_kdf_is_ours_and_works_before_and_after_start(void **state)
{
    (void)state;
    assert_true_in_child(check_prefetch, NULL);
}

static int start_provider(void **state)
{
    (void)state;
    struct speedups started = speedups_start(ahead_best_kernel());
    return !started.key_schedule || started.x25519 != ahead_best_kernel();
}

#if defined(__x86_64__)
#define KERNEL(name) {#name, a_kernel_agrees_with_openssl, NULL, NULL, (void *)&x25519_##name}
#else
#define KERNEL(name) {#name, a_kernel_agrees_with_openssl, NULL, NULL, NULL}
#endif

int main(void)
{
    stock = OSSL_LIB_CTX_new();
    const struct CMUnitTest alone[] = {
        KERNEL(avx2),
        KERNEL(ifma),
        KERNEL(ifma_in_c),
        cmocka_unit_test(nothing_is_replaced_in_fips_mode),
        cmocka_unit_test(result_matches_what_the_default_query_fetches),
        cmocka_unit_test(prefetched_kdf_is_ours_and_works_before_and_after_start),
        cmocka_unit_test(a_faulty_kernel_is_not_started),
        cmocka_unit_test_prestate(a_hellos_share_is_found_and_nothing_is_read_past_its_end,
                                  "X25519"),
        cmocka_unit_test_prestate(a_hellos_share_is_found_and_nothing_is_read_past_its_end,
                                  "X25519MLKEM768"),
    };
    const struct CMUnitTest started[] = {
        cmocka_unit_test(no_share_is_used_twice_even_across_a_fork),
        cmocka_unit_test(a_bad_share_or_guess_spoils_no_other_lane),
        cmocka_unit_test(the_key_schedules_agree_with_openssl),
    };
    int failed = cmocka_run_group_tests(alone, NULL, NULL);
    failed += cmocka_run_group_tests(started, start_provider, NULL);
    OSSL_LIB_CTX_free(stock);
    return failed != 0;
}
