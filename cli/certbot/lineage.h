/*
 * A lineage: certbot's directory CONFIG/live/NAME, with privkey.pem and fullchain.pem. The deploy
 * hook also accepts any other directory with those two files.
 */
#ifndef CLI_CERTBOT_LINEAGE_H
#define CLI_CERTBOT_LINEAGE_H

#define DEFAULT_CONFIG_DIRECTORY "/etc/letsencrypt"
#define DEFAULT_LIVE_DIRECTORY DEFAULT_CONFIG_DIRECTORY "/live"

/* All paths are absolute. */
struct lineage {
    char *name;
    char *directory;
    char *key_path;
    char *chain_path;
    char *config_directory;
    char *renewal_path;

    /* The three-prime state. The directory exists if, and only if, the lineage is enrolled. */
    char *state_directory;   /* CONFIG/batchrsa/NAME */
    char *current_path;      /* the three-prime key and its chain: one file, so they always match */
    char *bits_path;         /* the size of a key that was requested and is not yet issued */
    char *last_run_path;     /* its modification time is that of the last renewal check */
    char *post_hook_path;    /* exists from certbot's pre-hooks until its post-hooks have run */
    char *request_directory; /* the files of a certificate request in progress */
};

/* Reports an error if the last component of `path` is not a valid site name. */
[[nodiscard]] bool lineage_init(struct lineage *lineage, const char *path);
void lineage_clear(struct lineage *lineage);

/* True if the directory's parent is named "live". Otherwise the state paths are meaningless. */
bool is_in_live_directory(const struct lineage *lineage);

/*
 * True if no other user can replace the config directory or add files to it. Otherwise reports the
 * directory that is at fault.
 */
[[nodiscard]] bool check_config_directory_owner(const struct lineage *lineage);

/*
 * Takes the lock that certbot holds on its config directory while it runs, waiting up to 30
 * minutes. Returns a descriptor for unlock_certbot(), or -1 after reporting an error.
 */
[[nodiscard]] int lock_certbot(const struct lineage *lineage);
void unlock_certbot(const struct lineage *lineage, int descriptor);

#endif
