/* Who may do what with a family: the [family] sections of the config. */
#ifndef CONFIG_ACCESS_H
#define CONFIG_ACCESS_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

enum {
    MAY_SIGN = 1,
    MAY_DECRYPT = 2,
    MAY_PREMASTER = 4,
    MAY_DO_ALL = MAY_SIGN | MAY_DECRYPT | MAY_PREMASTER,

    RULE_NAME_SIZE = 41,
    RULE_SUMMARY_SIZE = 200,
    PEER_NAME_SIZE = 65, /* X.509 allows a common name 64 characters */
    PEER_LABEL_SIZE = 96,
};

struct id_list {
    id_t *ids;
    size_t count;
};

struct name_list {
    char (*names)[PEER_NAME_SIZE];
    size_t count;
};

/* It never changes once the config is read. A retiring key keeps it past its config. */
struct rule {
    atomic_uint references;
    char name[RULE_NAME_SIZE];
    unsigned operations;
    struct id_list users;
    struct id_list groups;
    struct name_list clients;
    bool admits_all_users; /* `users = *` */
    bool lists_clients;    /* even if none */
    bool has_keys;
    char summary[RULE_SUMMARY_SIZE]; /* for people, as in "[web] users=www-data,haproxy" */
};

/* Starts as all zeros. It retains its rules. */
struct rule_set {
    struct rule **rules;
    size_t count;
};

/* A caller: as the kernel saw it when it connected, or as HAProxy names it. */
struct peer {
    struct ucred credentials; /* a remote caller's ids are PEER_NO_ID */
    struct id_list groups;    /* supplementary */
    bool is_operator;         /* root, or the daemon's own user */
    bool is_remote;
    char name[PEER_NAME_SIZE]; /* a remote caller's, once its header has come. Else empty */
};

#define PEER_NO_ID ((id_t) - 1)

/* These take a name or a number. False: there is none such. */
[[nodiscard]] bool find_user(const char *name, id_t *id);
[[nodiscard]] bool find_group(const char *name, id_t *id);

/* It has every operation, and names no caller. */
[[nodiscard]] struct rule *rule_new(const char *name);
/* Both accept NULL. */
struct rule *rule_retain(struct rule *rule);
void rule_release(struct rule *rule);

/* Reads `operations`, `users`, `groups` or `clients`. False: error says what is wrong. */
[[nodiscard]] bool rule_read(struct rule *rule, const char *name, const char *value, char *error,
                             size_t size);

/* A rule that names no caller is for root and the daemon's user only. */
bool rule_names_callers(const struct rule *rule);

/* Whether `rule` evidently grants local callers all that `other` does. */
bool rule_includes(const struct rule *rule, const struct rule *other);

/* Does nothing to a rule that is in the set. False: no memory. */
[[nodiscard]] bool rule_set_add(struct rule_set *set, struct rule *rule);
/* Returns NULL if no rule is called `name`. */
[[nodiscard]] struct rule *rule_set_find(const struct rule_set *set, const char *name);
void rule_set_clear(struct rule_set *set);

/* Returns the MAY_ bits of the operations that the rule grants to the peer. */
[[nodiscard]] unsigned rule_grants(const struct rule *rule, const struct peer *peer);

[[nodiscard]] bool peer_read(struct peer *peer, int socket);
void peer_clear(struct peer *peer);

/* Makes it a remote caller that has no name yet, and nothing of the proxy's own user. */
void peer_make_remote(struct peer *peer);

/* Whether it is a local caller with this uid. */
bool peer_is_user(const struct peer *peer, uint64_t uid);

/* For the log. Returns `label`. */
const char *peer_describe(const struct peer *peer, char label[PEER_LABEL_SIZE]);
#define PEER_LABEL(peer) peer_describe(peer, (char[PEER_LABEL_SIZE]){0})

#endif
