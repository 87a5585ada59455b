#include "cli/certbot/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/bio.h>
#include <openssl/crypto.h>

#include "cli/cli.h"
#include "cli/files.h"

enum {
    MAX_FILE_BYTES = 1024 * 1024,
    MAX_OPEN_DIRECTORIES = 8,
};

BIO *create_buffer(void)
{
    return cli_need(BIO_new(BIO_s_secmem()));
}

void append_bytes(BIO *buffer, const void *bytes, size_t size)
{
    size_t written = 0;
    if (size > 0 && !BIO_write_ex(buffer, bytes, size, &written)) {
        exit(cli_fail("out of memory"));
    }
}

void append_buffer(BIO *buffer, BIO *suffix)
{
    char *bytes = nullptr;
    long size = BIO_get_mem_data(suffix, &bytes);
    append_bytes(buffer, bytes, size);
}

bool buffer_ends_with(BIO *buffer, BIO *suffix)
{
    char *bytes = nullptr;
    char *suffix_bytes = nullptr;
    long size = BIO_get_mem_data(buffer, &bytes);
    long suffix_size = BIO_get_mem_data(suffix, &suffix_bytes);
    return suffix_size == 0 ||
           (size >= suffix_size &&
            CRYPTO_memcmp(bytes + size - suffix_size, suffix_bytes, suffix_size) == 0);
}

bool buffers_equal(BIO *left, BIO *right)
{
    return BIO_ctrl_pending(left) == BIO_ctrl_pending(right) && buffer_ends_with(left, right);
}

BIO *read_file(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    BIO *contents = create_buffer();
    char block[4096];
    ssize_t size = -1;
    while (descriptor >= 0 && (size = read(descriptor, block, sizeof block)) > 0) {
        append_bytes(contents, block, size);
        if (BIO_ctrl_pending(contents) > MAX_FILE_BYTES) {
            errno = EFBIG;
            break;
        }
    }
    if (size != 0) {
        cli_warn("cannot read %s: %s", path, strerror(errno));
        BIO_free(contents);
        contents = nullptr;
    }
    OPENSSL_cleanse(block, sizeof block);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return contents;
}

bool write_state_file(const char *path, const char *text)
{
    const struct file_options options = {.replace = true, .mode = 0600};
    if (!file_write_bytes(path, text, strlen(text), &options)) {
        cli_warn("cannot write %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

bool replace_symlink(const char *target, const char *path)
{
    char *temporary_path = cli_text("%s.tmp", path);
    unlink(temporary_path);
    bool ok = symlink(target, temporary_path) == 0 && rename(temporary_path, path) == 0;
    if (!ok) {
        cli_warn("cannot create the link %s: %s", path, strerror(errno));
    }
    free(temporary_path);
    return ok;
}

bool sync_directory(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = descriptor >= 0 && fsync(descriptor) == 0;
    if (!ok) {
        cli_warn("cannot sync %s: %s", path, strerror(errno));
    }
    if (descriptor >= 0) {
        close(descriptor);
    }
    return ok;
}

static int delete_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

bool delete_tree(const char *path)
{
    if (path_exists(path) &&
        nftw(path, delete_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) != 0) {
        cli_warn("cannot delete %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}
