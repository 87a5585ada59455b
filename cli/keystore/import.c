/* Writes key files, has the daemon load them, and only then writes their references. */
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "algorithm.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "cli/keystore/encode.h"
#include "cli/keystore/filename.h"
#include "cli/keystore/store.h"

struct import_entry {
    struct import_entry *next;
    struct import_result result;
    char *name;
    char *label; /* for messages: the source path, or else the name */
    char *paths[KEY_PART_COUNT];
    char *reference_path;
    bool is_new;       /* this import created the key file */
    bool is_pending;   /* it wrote KEY_PART_PENDING instead */
    bool is_encrypted; /* the daemon has yet to show that it can decrypt the file */
};

struct key_import {
    struct keystore *store;
    struct import_options options;
    struct file_options key_file_options;
    struct import_entry *entries; /* in the order of addition */
    struct import_entry **tail;
    void *entries_by_name; /* a tsearch() tree */
};

static bool is_socket_group(const struct keystore *store, gid_t group)
{
    struct stat socket;
    return stat(keyref_socket(NULL, store->options.remote.socket), &socket) == 0 &&
           socket.st_gid == group && (socket.st_mode & S_IWGRP) != 0;
}

/* The daemon reads its directory as the owner or, if that is root, through the group. */
struct key_import *keystore_begin_import(struct keystore *store,
                                         const struct import_options *options)
{
    struct stat directory;
    if (fstat(store->key_directory_fd, &directory) != 0) {
        cli_warn("cannot stat %s: %s", store->options.key_directory, strerror(errno));
        return NULL;
    }
    bool through_group = directory.st_uid == 0 && directory.st_gid != 0;
    if (through_group && is_socket_group(store, directory.st_gid)) {
        cli_warn("%s has the group of the daemon's socket, so every client could read the keys. "
                 "Make the daemon's user its owner, with mode 0700",
                 store->options.key_directory);
        return NULL;
    }
    struct key_import *import = cli_need(malloc(sizeof *import));
    *import = (struct key_import){.store = store,
                                  .options = *options,
                                  .key_file_options = {.replace = true,
                                                       .hand_over = true,
                                                       .mode = through_group ? 0640 : 0600,
                                                       .owner = directory.st_uid,
                                                       .group = directory.st_gid},
                                  .tail = &import->entries};
    return import;
}

static struct import_entry *create_entry(const struct keystore *store,
                                         const struct import_request *request,
                                         const struct keyref *ref)
{
    struct import_entry *entry = cli_need(calloc(1, sizeof *entry));
    entry->result.ref = *ref;
    entry->name = cli_text("%s", request->name);
    entry->label =
        cli_text("%s", request->source_path != NULL ? request->source_path : request->name);
    /* The ID in the filename keeps a renewed key from replacing one that is still in use. */
    for (enum key_part part = 0; part < KEY_PART_COUNT; part++) {
        char *filename = format_key_filename(request->name, &ref->id, part);
        entry->paths[part] = cli_text("%s/%s", store->options.key_directory, filename);
        free(filename);
    }
    entry->reference_path =
        cli_text("%s/%s" REFERENCE_SUFFIX, store->options.reference_directory, request->name);
    return entry;
}

static void free_entry(void *item)
{
    struct import_entry *entry = item;
    for (enum key_part part = 0; part < KEY_PART_COUNT; part++) {
        free(entry->paths[part]);
    }
    free(entry->name);
    free(entry->label);
    free(entry->reference_path);
    free(entry);
}

void keystore_free_import(struct key_import *import)
{
    if (import != NULL) {
        tdestroy(import->entries_by_name, free_entry);
        free(import);
    }
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const struct import_entry *)left)->name,
                  ((const struct import_entry *)right)->name);
}

/* ---- Writing the key files ---- */

[[nodiscard]] static bool check_reference_conflict(const struct key_import *import,
                                                   const struct import_entry *entry)
{
    struct keyref existing;
    char error[KEYREF_ERROR_BYTES];
    if (import->options.for_hook || import->options.replace ||
        !path_exists(entry->reference_path) ||
        (keyref_read_public(&existing, entry->reference_path, error) &&
         memcmp(&existing.id, &entry->result.ref.id, sizeof existing.id) == 0)) {
        return true;
    }
    cli_warn("%s: %s exists and names another key. Use another --name, or --replace if its "
             "certificate changes too",
             entry->label, entry->reference_path);
    return false;
}

/* The marker precedes the key file. A key that the operator imports is no longer the hook's. */
[[nodiscard]] static bool update_marker(const struct key_import *import,
                                        const struct import_entry *entry)
{
    const char *path = entry->paths[KEY_PART_MARKER];
    if (!import->options.for_hook) {
        return store_delete_path(path);
    }
    if (entry->is_new && !file_write_bytes(path, "", 0, &import->key_file_options)) {
        cli_warn("cannot write %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

/* Returns NULL if keys are stored unencrypted. */
static const char *get_storage_passphrase_file(const struct key_import *import)
{
    return import->options.decrypt ? NULL : import->options.passphrase_file;
}

/* The split precedes the key file, so that the daemon never sees the key without it. */
[[nodiscard]] static bool copy_split(const struct key_import *import,
                                     const struct import_entry *entry, const char *source_path)
{
    char path[PATH_MAX];
    if (source_path == NULL || !split_find(source_path, path)) {
        return true;
    }
    if (get_storage_passphrase_file(import) != NULL) {
        cli_warn("%s: cannot store a client-aided key encrypted, because %s reveals the key. Use "
                 "--decrypt",
                 source_path, path);
        return false;
    }
    struct split split;
    const char *error = split_read(&split, path);
    if (error != NULL) {
        cli_warn("%s: %s", path, error);
    }
    bool ok = error == NULL && file_write_and_free(entry->paths[KEY_PART_SPLIT],
                                                   encode_split(&split), &import->key_file_options);
    split_clear(&split);
    return ok;
}

static void decode_key_file(const char *path, const char *passphrase_file, struct key_file *file)
{
    struct key_decoder *decoder = cli_need(key_decoder_new(&algorithm_types, passphrase_file));
    key_file_decode(decoder, path, file);
    key_decoder_free(decoder);
}

/* Compares the private parts and RSA-PSS restrictions too, which EVP_PKEY_eq() does not. */
static bool is_same_private_key(const EVP_PKEY *left, const EVP_PKEY *right)
{
    BIO *left_pem = encode_private_key(left, NULL);
    BIO *right_pem = encode_private_key(right, NULL);
    char *left_bytes = NULL;
    char *right_bytes = NULL;
    long size = left_pem != NULL ? BIO_get_mem_data(left_pem, &left_bytes) : 0;
    bool same = size > 0 && right_pem != NULL &&
                BIO_get_mem_data(right_pem, &right_bytes) == size &&
                CRYPTO_memcmp(left_bytes, right_bytes, (size_t)size) == 0;
    BIO_free(left_pem);
    BIO_free(right_pem);
    return same;
}

/* Reuses existing ciphertext, so that a repeated import changes nothing. The caller frees it. */
[[nodiscard]] static BIO *get_ciphertext(const struct import_entry *entry,
                                         const struct import_request *request,
                                         const char *passphrase_file)
{
    if (request->ciphertext != NULL) {
        return BIO_up_ref(request->ciphertext) ? request->ciphertext : NULL;
    }
    struct key_file stored;
    decode_key_file(entry->paths[KEY_PART_KEY], passphrase_file, &stored);
    BIO *ciphertext = stored.count == 1 && stored.encrypted[0] != NULL &&
                              is_same_private_key(stored.keys[0], request->key) &&
                              BIO_up_ref(stored.encrypted[0])
                          ? stored.encrypted[0]
                          : encode_private_key(request->key, passphrase_file);
    key_file_clear(&stored);
    return ciphertext;
}

static const char *get_written_path(const struct import_entry *entry)
{
    return entry->paths[entry->is_pending ? KEY_PART_PENDING : KEY_PART_KEY];
}

/* An existing file is never replaced by one that the daemon may be unable to decrypt. */
[[nodiscard]] static bool write_encrypted_key(const struct key_import *import,
                                              struct import_entry *entry,
                                              const struct import_request *request)
{
    if (import->options.offline && !entry->is_new) {
        cli_warn("%s: %s stays as it is, because --offline cannot verify that the daemon decrypts "
                 "a replacement",
                 entry->label, entry->paths[KEY_PART_KEY]);
        return true;
    }
    if (import->options.offline) {
        cli_warn("%s: stored encrypted, so the daemon needs its passphrase-file", entry->label);
    }
    entry->is_encrypted = true;
    entry->is_pending = !entry->is_new;
    return file_write_and_free(get_written_path(entry),
                               get_ciphertext(entry, request, import->options.passphrase_file),
                               &import->key_file_options);
}

static bool is_encrypted_file(const char *path)
{
    struct key_file file;
    decode_key_file(path, NULL, &file);
    bool is_encrypted = file.has_locked_key;
    key_file_clear(&file);
    return is_encrypted;
}

/* Only options.decrypt replaces an encrypted file with plaintext. */
[[nodiscard]] static bool write_plaintext_key(const struct key_import *import,
                                              struct import_entry *entry,
                                              const struct import_request *request)
{
    if (!entry->is_new && !import->options.decrypt &&
        is_encrypted_file(entry->paths[KEY_PART_KEY])) {
        entry->is_encrypted = true;
        return true;
    }
    return file_write_and_free(entry->paths[KEY_PART_KEY], encode_private_key(request->key, NULL),
                               &import->key_file_options);
}

[[nodiscard]] static bool write_key_files(const struct key_import *import,
                                          struct import_entry *entry,
                                          const struct import_request *request)
{
    struct stat previous;
    entry->is_new = lstat(entry->paths[KEY_PART_KEY], &previous) != 0;
    bool ok =
        update_marker(import, entry) && copy_split(import, entry, request->source_path) &&
        (get_storage_passphrase_file(import) != NULL ? write_encrypted_key(import, entry, request)
                                                     : write_plaintext_key(import, entry, request));
    if (ok && !entry->is_new) {
        /* Deletion compares the modification time with the daemon's start time. */
        const struct timespec times[] = {previous.st_atim, previous.st_mtim};
        utimensat(AT_FDCWD, get_written_path(entry), times, AT_SYMLINK_NOFOLLOW);
    }
    return ok;
}

const struct import_result *keystore_add_key(struct key_import *import,
                                             const struct import_request *request)
{
    struct keyref ref;
    if (!reference_from_key(&ref, request->key, import->store->options.remote.socket)) {
        return NULL;
    }
    struct import_entry *entry = create_entry(import->store, request, &ref);
    struct import_entry **found = tfind(entry, &import->entries_by_name, compare_entries);
    const struct import_result *result = NULL;
    if (found != NULL && memcmp(&(*found)->result.ref.id, &ref.id, sizeof ref.id) == 0) {
        result = &(*found)->result;
    } else if (found != NULL) {
        cli_warn("%s: its name is that of %s too. Import it alone, with --name", entry->label,
                 (*found)->label);
    } else if (check_reference_conflict(import, entry) && write_key_files(import, entry, request)) {
        cli_need(tsearch(entry, &import->entries_by_name, compare_entries));
        *import->tail = entry;
        import->tail = &entry->next;
        return &entry->result;
    }
    free_entry(entry);
    return result;
}

/* ---- Committing ---- */

/* Deletes only files that this import created. */
static void roll_back_entry(const struct import_entry *entry)
{
    unlink(entry->paths[KEY_PART_PENDING]);
    if (!entry->is_new || unlink(entry->paths[KEY_PART_KEY]) != 0) {
        cli_warn("%s: %s stays in place", entry->label, entry->paths[KEY_PART_KEY]);
        return;
    }
    unlink(entry->paths[KEY_PART_SPLIT]);
    unlink(entry->paths[KEY_PART_MARKER]);
}

static void print_daemon_messages(char *const *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cli_warn("the daemon says: %s", lines[i]);
    }
}

/* Returns the report, which the caller frees, or NULL if the daemon did not reload. */
[[nodiscard]] static struct batchrsa_reload_report *load_keys(const struct key_import *import)
{
    batchrsa_client *client = store_get_client(import->store);
    struct batchrsa_reload_report *report = NULL;
    enum batchrsa_error error =
        client != NULL ? store_reload_daemon(import->store, &report) : BATCHRSA_ERROR_ARGUMENT;
    if (error == BATCHRSA_OK) {
        print_daemon_messages(report->problems, report->problem_count);
        print_daemon_messages(report->notes, report->note_count);
        return report;
    }
    if (report != NULL && report->failure[0] != '\0') {
        cli_warn("the daemon says: %s", report->failure);
    }
    batchrsa_reload_report_free(report);
    bool is_key_server = remote_is_key_server(error); /* then no key belongs on this host */
    if (is_key_server) {
        remote_explain_operator("nothing is imported", client, error);
    } else if (client != NULL) {
        remote_explain_request("not loaded", client, error);
        cli_warn("no reference is written. Run this again");
    }
    for (const struct import_entry *entry = import->entries; entry != NULL; entry = entry->next) {
        if (is_key_server || entry->is_encrypted) {
            roll_back_entry(entry);
        }
    }
    return NULL;
}

/* A loaded key does not prove that this file was decrypted: another file may hold the key too. */
static bool may_be_rejected(const struct batchrsa_reload_report *report,
                            const struct import_entry *entry)
{
    const char *id_and_suffix = strrchr(get_written_path(entry), '-');
    for (size_t i = 0; i < report->problem_count; i++) {
        if (strstr(report->problems[i], id_and_suffix) != NULL) {
            return true;
        }
    }
    return report->refused_files > report->problem_count;
}

/* A key that the config reserves for other users counts as loaded. */
[[nodiscard]] static bool check_key_loaded(const struct keystore *store,
                                           const struct import_entry *entry)
{
    struct remote_key found;
    enum batchrsa_error error = remote_find_key(store->client, &entry->result.ref, &found);
    if ((error == BATCHRSA_OK && !found.retiring) || error == BATCHRSA_ERROR_REFUSED) {
        if (found.uncovered) {
            cli_warn("%s: no section of the daemon's config covers it, so it is closed to "
                     "users other than root and the daemon's",
                     entry->label);
        }
        return true;
    }
    bool is_absent = error == BATCHRSA_OK || error == BATCHRSA_ERROR_KEY_NOT_LOADED;
    if (is_absent) {
        cli_warn("%s: the daemon did not load it. Check that %s is one of the daemon's key "
                 "directories, and that its user can read it",
                 entry->label, store->options.key_directory);
    } else {
        remote_explain_request(entry->label, store->client, error);
    }
    if (is_absent || entry->is_encrypted) {
        roll_back_entry(entry);
    }
    return false;
}

[[nodiscard]] static bool confirm_entry(const struct keystore *store,
                                        const struct import_entry *entry,
                                        const struct batchrsa_reload_report *report)
{
    if (entry->is_encrypted && may_be_rejected(report, entry)) {
        cli_warn("%s: the daemon cannot decrypt the key file. Restart the daemon with the "
                 "passphrase in its passphrase-file, or use --decrypt to store the key unencrypted",
                 entry->label);
        roll_back_entry(entry);
        return false;
    }
    if (!check_key_loaded(store, entry)) {
        return false;
    }
    if (entry->is_pending && (rename(get_written_path(entry), entry->paths[KEY_PART_KEY]) != 0 ||
                              fsync(store->key_directory_fd) != 0)) {
        cli_warn("cannot write %s: %s", entry->paths[KEY_PART_KEY], strerror(errno));
        roll_back_entry(entry);
        return false;
    }
    return true;
}

[[nodiscard]] static bool write_reference(const struct key_import *import,
                                          const struct import_entry *entry)
{
    /* An import into another key directory holds another lock, and may share this reference. */
    struct file_options options = {.replace = path_exists(entry->reference_path), .mode = 0644};
    if (!check_reference_conflict(import, entry) ||
        !folder_make(import->store->options.reference_directory, 0755) ||
        !file_write_and_free(entry->reference_path, encode_reference(&entry->result.ref),
                             &options)) {
        return false;
    }
    cli_print("%s -> %s", entry->label, entry->reference_path);
    return true;
}

bool keystore_commit_import(struct key_import *import)
{
    struct batchrsa_reload_report *report = NULL;
    if (!import->options.offline && import->entries != NULL) {
        report = load_keys(import);
        if (report == NULL) {
            return false;
        }
    }
    bool ok = true;
    for (struct import_entry *entry = import->entries; entry != NULL; entry = entry->next) {
        entry->result.committed = (report == NULL || confirm_entry(import->store, entry, report)) &&
                                  (import->options.for_hook || write_reference(import, entry));
        ok &= entry->result.committed;
    }
    batchrsa_reload_report_free(report);
    return ok;
}
