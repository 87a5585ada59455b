/* Which file each key came from, and which keys are on their way out. */
#ifndef KEYRING_INVENTORY_H
#define KEYRING_INVENTORY_H

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "config/config.h"
#include "keys/key.h"

enum {
    LOAD_MAX_PROBLEMS = 24, /* that are kept for the report. All are logged */
    LOAD_PROBLEM_SIZE = 512,
};

struct origin_file {
    dev_t device;
    ino_t inode;
    bool is_required; /* a `keys` setting or a symlink names it, so deleting it is a load error */
};

/* A key that is in two files, or in two sections of the config, has two. */
struct origin {
    struct key *key;
    char *path;
    struct rule *rule;   /* the section that loads it; NULL if none does, or it is retiring */
    uint64_t retires_at; /* 0: in service */
    uint8_t digest[FILE_DIGEST_BYTES]; /* of the file when it gave the key, or zeros */
    struct origin_file file;           /* all zeros for a retiring key */
};

/* Besides its bytes, all that decides what a file gives. */
struct reading_terms {
    bool allow_small_keys;
    bool cooperative;
    struct stat passphrase_file;
};

/* In order of key id. A key's origins are all in service or all retiring. Starts as all zeros. */
struct inventory {
    struct origin *origins;
    size_t count;
    size_t capacity;
    struct reading_terms terms;
};

/* Starts as all zeros. */
struct load_report {
    size_t added;
    size_t removed;
    size_t problem_count;
    char problems[LOAD_MAX_PROBLEMS][LOAD_PROBLEM_SIZE];
    size_t unsupported_count; /* skipped files that hold a private key */
    char first_unsupported[LOAD_PROBLEM_SIZE];
    bool named_file_refused; /* one that a `keys` setting names itself */
    char error[CONFIG_ERROR_SIZE];
};

/*
 * Reads the config's keys. What `old` has from a file that is now refused stays in service, and its
 * other keys that are gone retire after `grace`. Unchanged keys stay the same objects, and
 * unchanged files are not decoded again.
 * False: report->error says why. The caller clears the result either way.
 */
[[nodiscard]] bool inventory_read(struct inventory *result, const struct inventory *old,
                                  const struct config *config, uint64_t grace,
                                  struct load_report *report);

/* Copies all but the keys whose grace has run out. False: no memory. */
bool inventory_prune(struct inventory *result, const struct inventory *old);

/* The first of a key's origins, or NULL. */
const struct origin *inventory_find(const struct inventory *inventory, const uint8_t *id);

/* When the next key's grace runs out, or UINT64_MAX. */
uint64_t inventory_next_retirement(const struct inventory *inventory);

void inventory_clear(struct inventory *inventory);

#endif
