/* The types of key. Each is a folder, and a row of the table in algorithm.c. */
#ifndef ALGORITHM_H
#define ALGORITHM_H

#include <openssl/types.h>

#include "keys/crypto_request.h"
#include "keys/family.h"
#include "keys/read.h"

/* Rows of one slot share an engine, for the process, and a set of tools, for each worker. */
enum algorithm_slot {
    SLOT_RSA,
    SLOT_EC,
    ALGORITHM_SLOTS,
};

enum {
    FAMILY_MAX_QUEUES = 2
};

struct algorithm {
    const char *const *type_names; /* OpenSSL's names for its keys and curves, and then NULL */
    bool cooperative;              /* it serves only under that setting, in place of a later row */
    enum algorithm_slot slot;

    /* A slot's last row has those that it needs. NULL is a failure: no memory, unless there is an
     * error. */
    void *(*engine_new)(const struct key_settings *settings, const char **error);
    void (*engine_free)(void *engine);
    void *(*tools_new)(void);
    void (*tools_free)(void *tools);

    /* Loading. One thread at a time does it. */
    key_loader *load;
    /* Orders the members, and says how many are batchable. */
    void (*arrange)(struct family *family);
    /* `before` is what the result replaces, or NULL. An error lasts as long as the engine. */
    void *(*prepare)(void *engine, const struct family *family, const void *before,
                     const char **error);
    void (*release)(void *prepared);
    /* False: the family has no such queue. */
    bool (*cost)(const void *prepared, unsigned queue, struct workload *workload);

    /* What callers are shown beyond struct key. `limits` is room for the key's, if it has any. */
    void (*describe_key)(const struct key *key, Batchrsa__Key *wire, Batchrsa__PssLimits *limits);
    void (*describe_family)(const void *prepared, Batchrsa__FamilyStatus *wire);

    /* Requests. The message is a signature, decryption or premaster that its caller may ask for. */
    size_t (*request_size)(const struct key *key, const Batchrsa__Request *message);
    bool (*check)(struct crypto_request *request, const Batchrsa__Request *message,
                  const struct key_settings *settings, struct request_error *error);
    /* On a worker. Returns how many results failed their check, and were computed again. */
    size_t (*run)(void *tools, const struct crypto_pass *set);
};

/* For a key_reader: the types of all rows, and the way into the right one. */
extern const struct key_types algorithm_types;
key_loader algorithm_load;

/* For what only RSA keys can do, such as growing into a family. */
extern const struct key_types rsa_types;

/* Whether loading this key file would read another, such as its .split. */
bool algorithm_reads_beside(const char *path, const struct key_settings *settings);

/* What to log of a file in a key folder that holds no key: `cause`, a better one, or NULL. */
const char *algorithm_explain_skip(const char *path, const char *cause,
                                   const struct key_settings *settings);

/* As the row's cost(), in a lane class that no other row has. */
[[nodiscard]] bool algorithm_cost(const struct algorithm *algorithm, const void *prepared,
                                  unsigned queue, struct workload *workload);

/* Both start as all zeros, and may be cleared after a failure. */
struct engines {
    void *of[ALGORITHM_SLOTS];
};

struct toolbox {
    void *of[ALGORITHM_SLOTS];
};

/* Returns NULL, or a message for the user. */
[[nodiscard]] const char *engines_init(struct engines *engines,
                                       const struct key_settings *settings);
void engines_clear(struct engines *engines);

/* False: no memory. */
[[nodiscard]] bool toolbox_init(struct toolbox *toolbox);
void toolbox_clear(struct toolbox *toolbox);

#endif
