/* batchrsa check: proves that keys answer, for a given user. */
#include "cli/check.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/check_proof.h"
#include "cli/cli.h"
#include "cli/remote.h"

static const char help[] =
    "Usage: batchrsa check [OPTION]... REF...\n"
    "Use each key in the daemon, verify the result, and say what is wrong. REF is a key\n"
    "reference, a certificate or a public key. Exits with 0 only if every key answers.\n"
    "\n"
    "  --user NAME      connect as this user, such as nginx's workers' (needs root)\n"
    "  --group NAME     and with this group in place of the user's own, as nginx does\n"
    "  --sign           fail for a key that may not sign, instead of decrypting with it\n"
    "  --socket PATH    default: $BATCHRSA_SOCKET, the reference's, or\n"
    "                   " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --timeout TIME   for each key (default 5s)\n"
    "  --wait           wait that long for a daemon that is starting\n"
    "  --quiet          print only what is wrong\n";

struct settings {
    struct check_settings check;
    const char *user;
    const char *group;
};

struct subject {
    bool readable;
    struct keyref ref;
};

#define UNCOVERED                                                                                  \
    "no section covers this key, so the daemon's config closes it to other users. Name it in a "   \
    "[family] section"

/*
 * With the groups that the user has now, as nginx's new workers would. The effective ids are all
 * that a socket goes by, and changing only them leaves a way back to root.
 */
bool check_switch_user(const char *user, const char *group_name)
{
    const struct passwd *account = getpwnam(user);
    if (account == NULL) {
        cli_warn("there is no user '%s'", user);
        return false;
    }
    uid_t uid = account->pw_uid;
    gid_t gid = account->pw_gid;
    if (group_name != NULL) {
        const struct group *group = getgrnam(group_name);
        if (group == NULL) {
            cli_warn("there is no group '%s'", group_name);
            return false;
        }
        gid = group->gr_gid;
    }
    if (uid == geteuid() && (group_name == NULL || gid == getegid())) {
        return true;
    }
    if (initgroups(user, gid) != 0 || setegid(gid) != 0 || seteuid(uid) != 0) {
        cli_warn("cannot become %s: %s. --user needs root", user, strerror(errno));
        return false;
    }
    return true;
}

static void switch_user(uid_t uid)
{
    if (seteuid(uid) != 0) {
        exit(cli_fail("cannot change the user: %s", strerror(errno)));
    }
}

/*
 * The daemon hides a key from those who may not use it, so root asks what became of it. Root asks
 * only now, because its own refusal would count as an error in the status.
 */
static void explain_hidden(const struct remote *remote, const char *path, const char *socket,
                           const struct keyref *ref)
{
    uid_t user = geteuid();
    switch_user(0);
    batchrsa_client *client = remote_open(remote, path, socket);
    struct remote_key key = {0};
    enum batchrsa_error error =
        client != NULL ? remote_find_key(client, ref, &key) : BATCHRSA_ERROR_SYSTEM;
    bool loaded = error == BATCHRSA_OK || error == BATCHRSA_ERROR_REFUSED;
    if (!loaded) {
        remote_explain_request(path, client, error);
    }
    batchrsa_close(client);
    switch_user(user);
    if (key.uncovered) {
        cli_warn("%s: no permission: " UNCOVERED, path);
    } else if (loaded) {
        remote_explain_key(path, socket, &ref->id, "lookup", BATCHRSA_ERROR_REFUSED);
    }
}

static bool look_up(const struct remote *remote, const char *path, const struct keyref *ref,
                    struct remote_key *key)
{
    const char *socket = keyref_socket(ref, remote->socket);
    batchrsa_client *client = remote_open(remote, path, socket);
    if (client == NULL) {
        return false;
    }
    enum batchrsa_error error = remote_find_key(client, ref, key);
    bool hidden = error == BATCHRSA_ERROR_KEY_NOT_LOADED || error == BATCHRSA_ERROR_REFUSED;
    if (hidden && getuid() == 0 && geteuid() != 0) {
        explain_hidden(remote, path, socket, ref);
    } else if (error != BATCHRSA_OK) {
        remote_explain_request(path, client, error);
    }
    batchrsa_close(client);
    return error == BATCHRSA_OK;
}

bool check_key(const struct check_settings *settings, const char *path, const struct keyref *ref)
{
    const struct remote *remote = &settings->remote;
    struct remote_key key;
    if (!look_up(remote, path, ref, &key)) {
        return false;
    }
    bool signs = key.may_sign || settings->must_sign || !(key.may_decrypt || key.may_premaster);
    if (!(signs ? prove_signing(remote, path, ref, &key)
                : prove_decryption(remote, path, ref, &key))) {
        return false;
    }
    /* It answers, so a readiness probe must pass. */
    if (key.retiring) {
        cli_warn("%s: warning: key retiring. Its file is gone from the daemon's folders, so it "
                 "answers only until its grace period ends or the daemon restarts",
                 path);
    }
    if (key.uncovered) {
        cli_warn("%s: warning: " UNCOVERED, path);
    }
    if (!settings->quiet) {
        printf("%s: ok%s\n", path, signs ? "" : ", but only to decrypt");
    }
    return true;
}

/* Files are read before the user changes, as nginx's master reads them for its workers. */
static bool check_all(const struct settings *settings, char **paths, struct subject *subjects,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        subjects[i].readable = reference_read(&subjects[i].ref, paths[i]);
    }
    if (settings->user != NULL && !check_switch_user(settings->user, settings->group)) {
        return false;
    }
    bool all_ok = true;
    for (size_t i = 0; i < count; i++) {
        all_ok &= subjects[i].readable && check_key(&settings->check, paths[i], &subjects[i].ref);
    }
    return all_ok;
}

int cli_check(int argc, char **argv)
{
    static const struct option options[] = {
        {"user", required_argument, NULL, 'u'},    {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'}, {"wait", no_argument, NULL, 'w'},
        {"quiet", no_argument, NULL, 'q'},         {"group", required_argument, NULL, 'g'},
        {"sign", no_argument, NULL, 'S'},          {0},
    };
    struct settings settings = {0};
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'u') {
            settings.user = optarg;
        } else if (option == 'g') {
            settings.group = optarg;
        } else if (option == 'S') {
            settings.check.must_sign = true;
        } else if (option == 's') {
            settings.check.remote.socket = optarg;
        } else if (option == 't') {
            settings.check.remote.timeout_ms = parse_timeout(optarg);
        } else if (option == 'w') {
            settings.check.remote.waits_for_daemon = true;
        } else {
            settings.check.quiet = true;
        }
    }
    if (settings.group != NULL && settings.user == NULL) {
        cli_bad_usage("--group needs --user");
    }
    if (optind == argc) {
        cli_bad_usage("give at least one key reference");
    }
    size_t count = (size_t)(argc - optind);
    struct subject *subjects = calloc(count, sizeof *subjects);
    if (subjects == NULL) {
        return cli_fail("out of memory");
    }
    bool ok = check_all(&settings, argv + optind, subjects, count);
    free(subjects);
    switch_user(getuid()); /* LeakSanitizer cannot trace a process of mixed ids */
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
