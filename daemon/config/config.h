/* The daemon's settings. */
#ifndef CONFIG_CONFIG_H
#define CONFIG_CONFIG_H

#include <stddef.h>
#include <stdint.h>

#include "config/policy.h"
#include "keys/key.h"
#include "sched/scheduler.h"

#define CONFIG_DEFAULT_FILE "/etc/batchrsa/batchrsad.conf"
#define CONFIG_DEFAULT_KEYS "/etc/batchrsa/keys"
#define CONFIG_DEFAULT_MONITOR "batchrsa-exporter"
#define CONFIG_DEFAULT_PROXY "haproxy"
#define CONFIG_NO_ID UINT32_MAX

enum {
    CONFIG_DEFAULT_MODE = 0660,
    CONFIG_ERROR_SIZE = 1024,
    CONFIG_MAX_WORKERS = 1024,
    CONFIG_MAX_LOOPS = 64,
};

/* One `keys` setting. */
struct key_source {
    char *path;
    struct rule *rule; /* of its [family] section, or NULL */
};

/* docs/configuration.md describes the fields. It never changes: a reload makes a new one. */
struct config {
    struct key_source *sources;
    size_t source_count;
    struct access_policy *access;
    bool file_sets_something;
    char *passphrase_file;
    uint64_t allow_small_keys;
    uint64_t allow_small_exponent_pkcs1;
    uint64_t cooperative;
    uint64_t grace;

    char *socket;
    uint64_t socket_owner; /* or CONFIG_NO_ID */
    uint64_t socket_group; /* or CONFIG_NO_ID */
    uint64_t socket_mode;
    char *proxy_socket;    /* or NULL */
    uint64_t proxy_user;   /* or CONFIG_NO_ID */
    uint64_t monitor_user; /* or CONFIG_NO_ID */
    uint64_t workers;
    uint64_t loops;
    uint64_t log_level;

    uint64_t max_connections;
    uint64_t max_in_flight;
    uint64_t max_queued;
    uint64_t max_unsent;
    uint64_t max_buffered;
    uint64_t stall_timeout;
    uint64_t rebalance_after;
    uint64_t max_keys;

    uint64_t kernel;
    uint64_t tree;
    uint64_t policy;
    uint64_t batch;
    uint64_t timeout;
    uint64_t batch_delay;
    uint64_t max_wait;
    uint64_t overload_wait;
};

extern const char *const kernel_names[];
extern const char *const tree_names[];

void config_free(struct config *config);

struct sched_config config_for_scheduler(const struct config *config, unsigned workers);
struct key_settings config_for_keys(const struct config *config);

/* ---- For those who fill it in ---- */

/* A relative path is taken from `folder`, unless that is NULL. The first gives a copy. */
[[nodiscard]] char *config_resolve(const char *path, const char *folder);
[[nodiscard]] bool config_add_source(struct config *config, const char *path, const char *folder,
                                     struct rule *rule);

#endif
