/*
 * libbatchrsa: signatures and RSA decryption with keys that batchrsad holds.
 * Build with `pkg-config --cflags --libs batchrsa`.
 *
 * Threads     One thread at a time may use a client. Give each thread its own.
 * Fork        A child may go on using its parent's clients. They lose the parent's connection and
 *             requests (no callback runs), so the child must ask for batchrsa_fd() again.
 * Restarts    The daemon need not be running. A client connects when it has a request, and after a
 *             lost connection it sends its requests again, until each one's timeout.
 * Overload    What the daemon cannot take yet waits in the client, until its timeout.
 * Manners     The library never prints, exits or raises SIGPIPE. It wipes its copies of plaintexts.
 * Growth      Later releases add enum values, and add fields at the end of structs. Start every
 *             request from BATCHRSA_REQUEST_INIT, and be ready for errors that you do not know.
 *             A request's fields beyond its struct_size count as 0, and one that sets a field which
 *             the library does not know is BATCHRSA_ERROR_ARGUMENT.
 */
#ifndef BATCHRSA_H
#define BATCHRSA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BATCHRSA_API __attribute__((visibility("default")))

#define BATCHRSA_DEFAULT_SOCKET "/run/batchrsa/batchrsa.sock"
#define BATCHRSA_DEFAULT_TIMEOUT_MS 5000
#define BATCHRSA_KEY_ID_SIZE 32
#define BATCHRSA_PREMASTER_SIZE 48
/* No signature or plaintext is longer. */
#define BATCHRSA_MAX_OUTPUT 1024
/* The longest message that Ed25519 signs. */
#define BATCHRSA_MAX_MESSAGE 16000

/* The library's release, such as "0.1.0". */
BATCHRSA_API const char *batchrsa_version(void);

/* ---- Errors ---- */

enum batchrsa_error {
    BATCHRSA_OK = 0,

    /* Found by the library. */
    BATCHRSA_ERROR_ARGUMENT = 1,      /* the call itself is wrong */
    BATCHRSA_ERROR_SYSTEM = 2,        /* out of memory or descriptors; see errno */
    BATCHRSA_ERROR_NO_DAEMON = 3,     /* nothing listens on the socket, or it is not in sight */
    BATCHRSA_ERROR_NO_PERMISSION = 4, /* this user may not open the socket */
    BATCHRSA_ERROR_TIMED_OUT = 5,     /* the daemon is there, but gave no answer in time */
    BATCHRSA_ERROR_PROTOCOL = 6,      /* its answer made no sense */
    BATCHRSA_ERROR_BUFFER_TOO_SMALL = 7,
    BATCHRSA_ERROR_KEY_FILE = 8,      /* unreadable, or holds no public key of our types */
    BATCHRSA_ERROR_NO_KEY_SERVER = 9, /* a proxy listens, and hung up until the timeout */

    /* Reported by the daemon. */
    BATCHRSA_ERROR_KEY_NOT_LOADED = 32,
    BATCHRSA_ERROR_OVERLOADED = 33,     /* see BATCHRSA_OPTION_HOLD_BACK */
    BATCHRSA_ERROR_REFUSED = 34,        /* its config forbids this caller, or this use of the key */
    BATCHRSA_ERROR_INPUT_LENGTH = 35,   /* of the ciphertext, digest or message */
    BATCHRSA_ERROR_INPUT_RANGE = 36,    /* the ciphertext is not below the modulus */
    BATCHRSA_ERROR_DECRYPTION = 37,     /* OAEP's only error */
    BATCHRSA_ERROR_BAD_PARAMETER = 38,  /* such as a salt too long for the key */
    BATCHRSA_ERROR_UNSUPPORTED = 39,    /* it does not know the operation or protocol version */
    BATCHRSA_ERROR_SMALL_EXPONENT = 40, /* PKCS #1 v1.5 decryption needs e >= 65537 */
    BATCHRSA_ERROR_DAEMON = 41,         /* any other failure inside the daemon */
    BATCHRSA_ERROR_RELOAD_FAILED = 42,  /* nothing changed */
    BATCHRSA_ERROR_RELOAD_PARTIAL = 43, /* done, but some key files could not be used */
};

/* A static phrase, such as "key not loaded". Never NULL. */
BATCHRSA_API const char *batchrsa_strerror(enum batchrsa_error error);

/* ---- Clients ---- */

typedef struct batchrsa_client batchrsa_client;

/*
 * Makes a client, without connecting yet. A NULL socket_path means $BATCHRSA_SOCKET, else
 * BATCHRSA_DEFAULT_SOCKET. Fails with BATCHRSA_ERROR_ARGUMENT if the path is empty or longer than
 * a Unix socket's may be (107 bytes).
 */
BATCHRSA_API enum batchrsa_error batchrsa_open(const char *socket_path, batchrsa_client **opened);

/* Drops waiting requests without their callbacks. Accepts NULL. Not for use in a callback. */
BATCHRSA_API void batchrsa_close(batchrsa_client *client);

BATCHRSA_API const char *batchrsa_socket_path(const batchrsa_client *client);

/*
 * A complete message for the failure that a callback is reporting, or that a call has just
 * returned. It names the operation, the key, the socket and any limit that was reached:
 *
 *   sign: key 5f0c41d7a9e2 is not loaded in the daemon at /run/batchrsa/batchrsa.sock
 *
 * It is "" after a successful request, and valid until the client's next use. The wording may
 * change: programs test the error code.
 */
BATCHRSA_API const char *batchrsa_error_detail(const batchrsa_client *client);

enum batchrsa_option {
    /* For later requests that set no timeout of their own. At least 1. */
    BATCHRSA_OPTION_TIMEOUT_MS = 1,
    /*
     * 1 suits commands that a person waits for: until the client has connected once, a missing
     * daemon fails requests at once. With 0, the default, they wait for it until their timeout.
     */
    BATCHRSA_OPTION_FAIL_FAST = 2,
    /*
     * With 1, the default, requests that the daemon has no room for wait in the client, and fail
     * with BATCHRSA_ERROR_OVERLOADED only at their timeout. With 0 they fail with it at once, which
     * suits a server that would rather shed load than queue it.
     */
    BATCHRSA_OPTION_HOLD_BACK = 3,
    /*
     * The maximum time, in microseconds, that the daemon defers a request to fill a pass. It
     * applies to later requests that set no batch_delay of their own. With 0 they are never
     * deferred. The default is BATCHRSA_DAEMON_BATCH_DELAY. The daemon's `max-wait` caps every
     * value.
     */
    BATCHRSA_OPTION_BATCH_DELAY = 4,
};

/* A value of BATCHRSA_OPTION_BATCH_DELAY: the daemon's `batch-delay` setting applies. */
#define BATCHRSA_DAEMON_BATCH_DELAY UINT32_MAX

BATCHRSA_API enum batchrsa_error batchrsa_set_option(batchrsa_client *client,
                                                     enum batchrsa_option option, uint32_t value);

/* ---- Keys ---- */

enum batchrsa_hash {
    BATCHRSA_HASH_UNSET = 0,
    BATCHRSA_SHA1 = 1,
    BATCHRSA_SHA224 = 2,
    BATCHRSA_SHA256 = 3,
    BATCHRSA_SHA384 = 4,
    BATCHRSA_SHA512 = 5,
    BATCHRSA_SHA512_224 = 6,
    BATCHRSA_SHA512_256 = 7,
    BATCHRSA_MD5_SHA1 = 8, /* for BATCHRSA_SIGN_PKCS1 in TLS 1.0 and 1.1 */
    BATCHRSA_SHA3_224 = 9,
    BATCHRSA_SHA3_256 = 10,
    BATCHRSA_SHA3_384 = 11,
    BATCHRSA_SHA3_512 = 12,
};

/*
 * Names a key: the SHA-256 of its DER SubjectPublicKeyInfo. RSA's is written as rsaEncryption, and
 * ECDSA's with a named curve and an uncompressed point.
 */
struct batchrsa_key_id {
    uint8_t bytes[BATCHRSA_KEY_ID_SIZE];
};

/* From a certificate, a public key or a key reference, in PEM or DER. Needs no daemon. */
BATCHRSA_API enum batchrsa_error batchrsa_key_id_from_file(const char *path,
                                                           struct batchrsa_key_id *id);

enum batchrsa_key_type {
    BATCHRSA_KEY_RSA = 0,
    BATCHRSA_KEY_P256 = 1,
    BATCHRSA_KEY_P384 = 2,
    BATCHRSA_KEY_ED25519 = 3,
};

/* The library makes these, and a list owns them. Numbers are big-endian, without leading zeros. */
struct batchrsa_key {
    struct batchrsa_key_id id;
    unsigned bits;
    const uint8_t *modulus; /* it and the exponent are empty unless the type is RSA */
    size_t modulus_size;    /* also the size of a signature or ciphertext */
    const uint8_t *exponent;
    size_t exponent_size;
    size_t family; /* within one list, equal for the keys that share a modulus; counts from 0 */
    unsigned uses; /* what the daemon lets this caller do with it: BATCHRSA_USE_... */
    /* Its RFC 7638 id, as text: the "kid" of a token's header and of `batchrsa jwks`. */
    const char *thumbprint;

    /* The library's sizeof. Check it before you read a field that came later than this one. */
    size_t struct_size;
    int pss_only; /* an RSA-PSS key: it makes PSS signatures and nothing else */
    /* What such a key insists on. With BATCHRSA_HASH_UNSET, any hashes and salt will do. */
    enum batchrsa_hash pss_hash;
    enum batchrsa_hash pss_mgf1_hash;
    uint32_t pss_min_salt_length;
    /* No rule of the daemon's config grants it, so only root and the daemon's user may use it. */
    int uncovered;
    uint32_t reserved; /* It leaves no padding for a later field to land in */

    const uint8_t *public_key; /* the DER SubjectPublicKeyInfo whose hash is the id */
    size_t public_key_size;
    enum batchrsa_key_type type;
    int retiring; /* a reload has removed it, and it answers only until its grace period ends */
    const uint8_t *point; /* ECDSA: 4, x and y. Ed25519: its 32 bytes. RSA: empty */
    size_t point_size;

    /* With BATCHRSA_SELECT_DETAILS. Otherwise they are 0. */
    const char *const *paths; /* of the first three of the daemon's files that hold it */
    size_t path_count;
    const char *const *rules; /* for people: the first six that decide who may use it */
    size_t rule_count;
    uint64_t last_used; /* its family, in Unix time. 0: not since the daemon started */
    /*
     * Bit i is set if paths[i] may be deleted: no `keys` setting names the file, and no symlink
     * that the daemon reads points to it. Bit path_count covers the key's unlisted files.
     */
    uint64_t deletable_path_mask;
};

#define BATCHRSA_USE_SIGN 1U
#define BATCHRSA_USE_DECRYPT 2U
#define BATCHRSA_USE_PREMASTER 4U

/* The daemon's keys at one moment. It does not depend on its client; threads may share it. */
typedef struct batchrsa_keys batchrsa_keys;

/*
 * Lists the keys of every type: skip the types that you do not know. Blocks. A family's members are
 * adjacent in the list, by ascending exponent. A key that is not RSA is a family of one.
 */
BATCHRSA_API enum batchrsa_error batchrsa_list_keys(batchrsa_client *client, batchrsa_keys **keys);

/* For batchrsa_select_keys(): list the retiring keys too. */
#define BATCHRSA_SELECT_RETIRING 1U
/* For root and the daemon's user: list others' keys too, and fill in each key's details. */
#define BATCHRSA_SELECT_DETAILS 2U

/*
 * As batchrsa_list_keys(), with flags. Unless family_of is NULL, it lists only that key's family,
 * and fails with BATCHRSA_ERROR_KEY_NOT_LOADED or BATCHRSA_ERROR_REFUSED if this caller has no such
 * key.
 */
BATCHRSA_API enum batchrsa_error batchrsa_select_keys(batchrsa_client *client,
                                                      const struct batchrsa_key_id *family_of,
                                                      unsigned flags, batchrsa_keys **keys);

BATCHRSA_API void batchrsa_keys_free(batchrsa_keys *keys);
BATCHRSA_API size_t batchrsa_keys_count(const batchrsa_keys *keys);

/* Both return NULL if there is no such key. */
BATCHRSA_API const struct batchrsa_key *batchrsa_keys_at(const batchrsa_keys *keys, size_t index);
BATCHRSA_API const struct batchrsa_key *batchrsa_keys_find(const batchrsa_keys *keys,
                                                           const struct batchrsa_key_id *id);

/*
 * Deals out the family of member, one key a call, round robin. Requests share a batch only if
 * their keys differ, so ask before each signature; for a token, before its header names the key.
 * Does no I/O. Returns NULL if member is not in the list.
 */
BATCHRSA_API const struct batchrsa_key *batchrsa_keys_next(batchrsa_keys *keys,
                                                           const struct batchrsa_key_id *member);

/* ---- Requests ---- */

enum batchrsa_operation {
    BATCHRSA_SIGN_PKCS1 = 1,
    BATCHRSA_SIGN_PSS = 2,
    BATCHRSA_DECRYPT_OAEP = 3,
    /* Bad padding is no error: it gives a pseudo-random plaintext (implicit rejection). */
    BATCHRSA_DECRYPT_PKCS1 = 4,
    /* A TLS ClientKeyExchange. Always gives 48 bytes, whatever the padding. */
    BATCHRSA_DECRYPT_PREMASTER = 5,
    /* Takes a digest of 16 to 64 bytes, and gives DER. */
    BATCHRSA_SIGN_ECDSA = 6,
    /* Takes the message itself, of at most BATCHRSA_MAX_MESSAGE bytes, and gives 64. */
    BATCHRSA_SIGN_ED25519 = 7,
};

#define BATCHRSA_SALT_DIGEST (-1) /* as long as the digest */
#define BATCHRSA_SALT_MAX (-2)    /* as long as fits */

enum batchrsa_batch_delay_mode {
    BATCHRSA_BATCH_DELAY_UNSET = 0,    /* the client's BATCHRSA_OPTION_BATCH_DELAY */
    BATCHRSA_BATCH_DELAY_EXACT = 1,    /* microseconds */
    BATCHRSA_BATCH_DELAY_AT_LEAST = 2, /* raises the daemon's setting, unless that is 0 */
};

/* The maximum time that the daemon defers one request to fill a pass. */
struct batchrsa_batch_delay {
    enum batchrsa_batch_delay_mode mode;
    uint32_t microseconds;
};

/* Fields that the operation does not use are ignored. */
struct batchrsa_request {
    size_t struct_size;
    enum batchrsa_operation operation;
    struct batchrsa_key_id key;
    uint32_t timeout_ms;  /* 0: the client's */
    const uint8_t *input; /* the digest or message to sign, or the ciphertext */
    size_t input_size;
    enum batchrsa_hash hash;      /* RSA signatures and OAEP */
    enum batchrsa_hash mgf1_hash; /* PSS and OAEP; unset: the same as hash */
    int32_t salt_length;          /* PSS: bytes, or BATCHRSA_SALT_... */
    uint16_t client_version;      /* premaster: the ClientHello's version, such as 0x0303 */
    uint16_t alternate_version;   /* premaster: another version to accept, or 0 */
    const uint8_t *label;         /* OAEP */
    size_t label_size;

    /* premaster: what a cooperating client sent beside it, or NULL. See cooperating-clients.md. */
    const uint8_t *sibling_power; /* input_size bytes: the input raised to sibling_exponent */
    const uint8_t *aided_powers;  /* 4 * input_size bytes */
    uint32_t sibling_exponent;
    uint32_t reserved; /* 0. It leaves no padding for a later field to land in */

    struct batchrsa_batch_delay batch_delay;
};

/* clang-format off */
#define BATCHRSA_REQUEST_INIT {                                                                    \
    sizeof(struct batchrsa_request), BATCHRSA_SIGN_PKCS1, {{0}}, 0, NULL, 0,                       \
    BATCHRSA_SHA256, BATCHRSA_HASH_UNSET, BATCHRSA_SALT_DIGEST, 0, 0, NULL, 0, NULL, NULL, 0, 0,   \
    {BATCHRSA_BATCH_DELAY_UNSET, 0} }
/* clang-format on */

/* ---- The blocking form ---- */

/*
 * Waits for the answer, or the timeout. *output_size is the room in output, and becomes the
 * result's size. Callbacks of requests submitted earlier may run meanwhile. No call that blocks may
 * be made from a callback of the same client.
 */
BATCHRSA_API enum batchrsa_error batchrsa_call(batchrsa_client *client,
                                               const struct batchrsa_request *request,
                                               uint8_t *output, size_t *output_size);

/* ---- The non-blocking form ----
 *
 * None of these calls blocks. In an event loop:
 *
 *   once                      watch batchrsa_fd() for reading
 *   at any time               batchrsa_submit(), batchrsa_cancel()
 *   before the loop sleeps    batchrsa_flush()
 *   when the fd is readable   batchrsa_poll()
 */

/*
 * A descriptor that turns readable when batchrsa_poll() has work: an answer, a timeout, or another
 * try at connecting. So the loop needs no timer. It stays the same until batchrsa_close() or a
 * fork, and may be watched edge-triggered. Never read or close it. Returns -1, with errno set, if
 * descriptors have run out. From this call on, the client also keeps a descriptor for its
 * connection, so it can connect and reconnect in a process that has reached its limit.
 */
BATCHRSA_API int batchrsa_fd(batchrsa_client *client);

/*
 * Runs exactly once for each request that was submitted and not cancelled, and only inside
 * batchrsa_poll() or a blocking call. output is wiped when it returns. It may submit, cancel and
 * flush.
 */
typedef void (*batchrsa_callback)(void *context, enum batchrsa_error error, const uint8_t *output,
                                  size_t output_size);

/* Names a submitted request. Never 0. */
typedef uint64_t batchrsa_ticket;

/*
 * Copies the request into a queue, and sends nothing. ticket may be NULL. If this call fails, the
 * callback never runs.
 */
BATCHRSA_API enum batchrsa_error batchrsa_submit(batchrsa_client *client,
                                                 const struct batchrsa_request *request,
                                                 batchrsa_callback callback, void *context,
                                                 batchrsa_ticket *ticket);

/*
 * Sends what is queued, in one write, and connects first if need be. It runs no callback: failures
 * come through batchrsa_poll(). With nothing queued it costs no system call.
 */
BATCHRSA_API void batchrsa_flush(batchrsa_client *client);

/* Runs the callbacks that are due, then flushes. Returns how many ran. Harmless at any time. */
BATCHRSA_API size_t batchrsa_poll(batchrsa_client *client);

/*
 * The request's callback will not run, and its context may be freed at once. The daemon is told at
 * the next flush. The ticket of a request that has ended is ignored.
 */
BATCHRSA_API void batchrsa_cancel(batchrsa_client *client, batchrsa_ticket ticket);

/* How many requests wait for their callback. */
BATCHRSA_API size_t batchrsa_pending(const batchrsa_client *client);

/* ---- The daemon ---- */

/*
 * One figure of the daemon's status, named by its path in the protocol's status message, such as
 * "daemon.cpu_us" or "families.0.bits". It is text if text is not NULL, and number otherwise.
 */
typedef void (*batchrsa_status_callback)(void *context, const char *name, const char *text,
                                         double number);

/* Blocks, and runs the callback for each figure. */
BATCHRSA_API enum batchrsa_error batchrsa_status(batchrsa_client *client,
                                                 batchrsa_status_callback callback, void *context);

/* For batchrsa_reload(): wipe removed keys at once, without their grace period. */
#define BATCHRSA_RELOAD_NO_GRACE 1U

/*
 * Has the daemon read its config and keys again, and blocks until it has. Unless report is NULL,
 * *report becomes NULL or lines of text for the operator; free() it.
 */
BATCHRSA_API enum batchrsa_error batchrsa_reload(batchrsa_client *client, unsigned flags,
                                                 char **report);

/* The library makes this. Later releases add fields at its end. */
struct batchrsa_reload_report {
    const char *failure; /* why nothing changed, and then the rest is 0; else "" */
    unsigned keys;       /* in service now, without the retiring ones */
    unsigned added;
    unsigned removed;
    unsigned retiring;
    size_t refused_files;
    char *const *problems; /* why they were refused, for as many as fit in the answer */
    size_t problem_count;
    char *const *notes; /* such as settings that wait for a restart */
    size_t note_count;
};

/* As batchrsa_reload(), for a program to read. *report is NULL if the daemon did not answer. */
BATCHRSA_API enum batchrsa_error
batchrsa_reload_with_report(batchrsa_client *client, unsigned flags,
                            struct batchrsa_reload_report **report);

/* Accepts NULL. */
BATCHRSA_API void batchrsa_reload_report_free(struct batchrsa_reload_report *report);

#ifdef __cplusplus
}
#endif

#endif
