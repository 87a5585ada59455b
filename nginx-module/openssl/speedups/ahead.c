#include "ahead.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "common/ct.h"

enum {
    /* Two cost the handshake that finds no share about what OpenSSL takes for one. */
    SHARE_PASSES = 2
};

enum lane_state {
    LANE_EMPTY,
    LANE_HAS_SHARE, /* and its secret */
    LANE_HAS_SECRET,
    LANE_TAKEN
};

/* All zeros is the empty state. */
struct store {
    size_t shares_left;
    struct x25519_column private_keys[SHARE_PASSES];
    struct x25519_column public_keys[SHARE_PASSES];
    struct pass {
        bool selecting;
        size_t selected;
        enum lane_state states[X25519_LANES];
        struct x25519_column private_keys;
        struct x25519_column public_keys;
        struct x25519_column peers;
        struct x25519_column secrets;
    } pass;
    uint8_t last_peer[X25519_BYTES];
};

static const struct x25519_kernel *kernel;
static struct store *store;
static pthread_t owner;

const struct x25519_kernel *ahead_best_kernel(void)
{
#if defined(__x86_64__)
    if (x25519_ifma.usable()) {
        return &x25519_ifma;
    }
    if (x25519_avx2.usable()) {
        return &x25519_avx2;
    }
#endif
    return NULL;
}

/* Both of its ways to a public key must give OpenSSL's, in every lane. */
static bool agrees_with_openssl(const struct x25519_kernel *chosen)
{
    struct x25519_column scalars;
    struct x25519_column bases = {0};
    for (size_t lane = 0; lane < X25519_LANES; lane++) {
        memset(scalars.lane[lane], (int)(0x5b + 0x27 * lane), X25519_BYTES);
        bases.lane[lane][0] = 9;
    }
    struct x25519_column by_table;
    struct x25519_column by_ladder;
    chosen->public_keys(&by_table, &scalars);
    chosen->agree(&by_ladder, &scalars, &bases);
    bool agrees = memcmp(&by_table, &by_ladder, sizeof by_table) == 0;
    for (size_t lane = 0; agrees && lane < X25519_LANES; lane++) {
        uint8_t expected[X25519_BYTES];
        size_t size = sizeof expected;
        EVP_PKEY *key =
            EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, scalars.lane[lane], X25519_BYTES);
        agrees = key != NULL && EVP_PKEY_get_raw_public_key(key, expected, &size) &&
                 memcmp(expected, by_table.lane[lane], sizeof expected) == 0;
        EVP_PKEY_free(key);
    }
    return agrees;
}

bool ahead_start(const struct x25519_kernel *chosen)
{
    chosen->prepare();
    if (!agrees_with_openssl(chosen)) {
        ERR_raise_data(ERR_LIB_USER, ERR_R_INTERNAL_ERROR, "X25519 on %s failed its self-test",
                       chosen->name);
        return false;
    }
    void *memory =
        mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        ERR_raise_data(ERR_LIB_SYS, errno, "mmap() for X25519's shares");
        return false;
    }
    if (madvise(memory, sizeof *store, MADV_WIPEONFORK) != 0 ||
        madvise(memory, sizeof *store, MADV_DONTDUMP) != 0) {
        ERR_raise_data(ERR_LIB_SYS, errno, "madvise() for X25519's shares");
        munmap(memory, sizeof *store);
        return false;
    }
    kernel = chosen;
    owner = pthread_self();
    store = memory;
    return true;
}

static bool serves_this_thread(void)
{
    return store != NULL && pthread_equal(owner, pthread_self());
}

static void move(uint8_t to[X25519_BYTES], uint8_t from[X25519_BYTES])
{
    memcpy(to, from, X25519_BYTES);
    explicit_bzero(from, X25519_BYTES);
}

static bool make_shares(void)
{
    if (RAND_priv_bytes((uint8_t *)store->private_keys, sizeof store->private_keys) != 1) {
        return false;
    }
    ct_classify(store->private_keys, sizeof store->private_keys);
    for (size_t pass = 0; pass < SHARE_PASSES; pass++) {
        /* OpenSSL's own keys are stored clamped. */
        for (size_t lane = 0; lane < X25519_LANES; lane++) {
            uint8_t *key = store->private_keys[pass].lane[lane];
            key[0] &= 0xf8;
            key[X25519_BYTES - 1] = (key[X25519_BYTES - 1] & 0x7f) | 0x40;
        }
        kernel->public_keys(&store->public_keys[pass], &store->private_keys[pass]);
    }
    /* They are sent in the clear. */
    ct_declassify(store->public_keys, sizeof store->public_keys);
    store->shares_left = (size_t)SHARE_PASSES * X25519_LANES;
    return true;
}

static bool next_share(uint8_t private_key[X25519_BYTES], uint8_t public_key[X25519_BYTES])
{
    if (store->shares_left == 0 && !make_shares()) {
        return false;
    }
    size_t next = --store->shares_left;
    move(private_key, store->private_keys[next / X25519_LANES].lane[next % X25519_LANES]);
    move(public_key, store->public_keys[next / X25519_LANES].lane[next % X25519_LANES]);
    return true;
}

static enum lane_state fill_lane(size_t lane, const struct x25519_request *request)
{
    struct pass *pass = &store->pass;
    uint8_t *private_key = pass->private_keys.lane[lane];
    memcpy(pass->peers.lane[lane], request->peer, X25519_BYTES);
    if (request->own == NULL) {
        return next_share(private_key, pass->public_keys.lane[lane]) ? LANE_HAS_SHARE : LANE_EMPTY;
    }
    return EVP_PKEY_get_octet_string_param(request->own, OSSL_PKEY_PARAM_PRIV_KEY, private_key,
                                           X25519_BYTES, NULL)
               ? LANE_HAS_SECRET
               : LANE_EMPTY;
}

bool ahead_agree(const struct x25519_request *requests, size_t count)
{
    if (!serves_this_thread() || count < kernel->fewest || count > X25519_LANES) {
        return false;
    }
    struct pass *pass = &store->pass;
    ahead_end();
    for (size_t lane = 0; lane < count; lane++) {
        pass->states[lane] = fill_lane(lane, &requests[lane]);
    }
    kernel->agree(&pass->secrets, &pass->private_keys, &pass->peers);
    return true;
}

void ahead_select(size_t lane)
{
    store->pass.selecting = true;
    store->pass.selected = lane;
}

bool ahead_deselect(void)
{
    struct pass *pass = &store->pass;
    size_t lane = pass->selected;
    bool taken = pass->states[lane] == LANE_TAKEN;
    explicit_bzero(pass->private_keys.lane[lane], X25519_BYTES);
    explicit_bzero(pass->secrets.lane[lane], X25519_BYTES);
    pass->states[lane] = LANE_EMPTY;
    pass->selecting = false;
    return taken;
}

void ahead_end(void)
{
    explicit_bzero(&store->pass, sizeof store->pass);
}

bool ahead_last_peer_was(const uint8_t peer[X25519_BYTES])
{
    return memcmp(store->last_peer, peer, X25519_BYTES) == 0;
}

static bool selected_lane_is(enum lane_state state)
{
    return store->pass.selecting && store->pass.states[store->pass.selected] == state;
}

bool ahead_take_share(struct x25519_share *share)
{
    if (!serves_this_thread()) {
        return false;
    }
    if (!selected_lane_is(LANE_HAS_SHARE)) {
        return next_share(share->private_key, share->public_key);
    }
    struct pass *pass = &store->pass;
    memcpy(share->private_key, pass->private_keys.lane[pass->selected], X25519_BYTES);
    memcpy(share->public_key, pass->public_keys.lane[pass->selected], X25519_BYTES);
    pass->states[pass->selected] = LANE_HAS_SECRET;
    return true;
}

bool ahead_take_secret(const uint8_t private_key[X25519_BYTES], const uint8_t peer[X25519_BYTES],
                       uint8_t secret[X25519_BYTES])
{
    static const uint8_t zeros[X25519_BYTES];
    if (!serves_this_thread()) {
        return false;
    }
    memcpy(store->last_peer, peer, X25519_BYTES);

    struct pass *pass = &store->pass;
    size_t lane = pass->selected;
    if (!selected_lane_is(LANE_HAS_SECRET) ||
        memcmp(pass->peers.lane[lane], peer, X25519_BYTES) != 0) {
        return false;
    }
    int other_key = CRYPTO_memcmp(pass->private_keys.lane[lane], private_key, X25519_BYTES);
    int nonzero = CRYPTO_memcmp(pass->secrets.lane[lane], zeros, X25519_BYTES);
    ct_mask usable = ct_is_zero((unsigned)other_key) & ~ct_is_zero((unsigned)nonzero);
    /* The public keys tell whether the key is this one, and the peer's whether its order is low. */
    ct_declassify(&usable, sizeof usable);
    if (!usable) {
        return false;
    }
    move(secret, pass->secrets.lane[lane]);
    explicit_bzero(pass->private_keys.lane[lane], X25519_BYTES);
    pass->states[lane] = LANE_TAKEN;
    return true;
}
