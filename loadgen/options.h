/* The command line. */
#ifndef LOADGEN_OPTIONS_H
#define LOADGEN_OPTIONS_H

#include "batchrsa-cooperative.h"
#include "batchrsa.h"
#include "proto/hash.h"

enum {
    MAX_REPEATS = 256,
    MAX_STEPS = 1000,
    MAX_CONNECTIONS = 1000
};

struct words {
    const char *items[MAX_REPEATS];
    size_t count;
};

struct daemon_options {
    const char *socket;
    enum batchrsa_operation operation; /* of RSA keys */
    bool any_type;                     /* ECDSA and Ed25519 keys sign as well */
    const struct hash *hash;
    struct words keys;
    size_t connections;
    struct batchrsa_batch_delay batch_delay;
};

struct tls_options {
    const char *address; /* NULL unless the load is handshakes */
    int version;         /* 0: any */
    const char *cipher;
    const char *group;
    const char *server_name;
    const char *certificate;
    const char *certificate_key;
    struct words authorities;
    struct batchrsa_cooperative_options cooperative; /* without modes: an ordinary client */
};

struct options {
    uint64_t requests; /* one of these two is 0 */
    uint64_t duration;
    uint64_t concurrency; /* 0 if there are rates */
    double rates[MAX_STEPS];
    size_t rate_count;
    bool sweep;
    uint64_t max_in_flight;
    uint64_t timeout;
    uint64_t seed;
    bool json;
    struct daemon_options daemon;
    struct tls_options tls;
};

/* Exits on --help, --version and bad usage. */
void options_parse(struct options *options, int argc, char **argv);

#endif
