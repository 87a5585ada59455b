/* batchrsa nginx-conf: prints the nginx lines for a family's folder. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "cli/remote.h"

static const char help[] =
    "Usage: batchrsa nginx-conf DIR\n"
    "Print the lines that make an nginx server block use the family that keygen made in DIR.\n"
    "Each reference in DIR/public needs its certificate beside it: e65537.crt for e65537.ref.\n"
    "It prints nothing unless they all match.\n";

static bool find_public_folder(const char *given, char folder[PATH_MAX])
{
    /* An absolute path keeps its links, which the operator may mean to switch later. */
    char resolved[PATH_MAX];
    if (realpath(given, resolved) == NULL) {
        cli_warn("%s: %s", given, strerror(errno));
        return false;
    }
    const char *top = given[0] == '/' ? given : resolved;
    int length = (int)strlen(top);
    while (length > 0 && top[length - 1] == '/') {
        length--;
    }
    return path_format(folder, "%.*s/public", length, top) &&
           (path_exists(folder) || path_format(folder, "%.*s", length, top));
}

static bool read_pair(const char *folder, const char *stem, struct keyref *ref)
{
    char path[PATH_MAX];
    struct keyref certified;
    if (!path_format(path, "%s/%s.ref", folder, stem) || !reference_read(ref, path) ||
        !path_format(path, "%s/%s.crt", folder, stem)) {
        return false;
    }
    if (strchr(path, '$') != NULL) {
        cli_warn("%s: nginx would take the $ for a variable. Rename it", path);
        return false;
    }
    if (!path_exists(path)) {
        cli_warn("%s is missing. Have %s.csr signed, and save the certificate there", path, stem);
        return false;
    }
    if (!reference_read(&certified, path)) {
        return false;
    }
    if (memcmp(&certified.id, &ref->id, sizeof ref->id) != 0) {
        cli_warn("%s is not for the key of %s.ref. In a chain, the server's certificate is first",
                 path, stem);
        return false;
    }
    return true;
}

static bool check_pairs(const char *folder, const struct stems *stems)
{
    struct keyref first = {0};
    bool ok = true;
    for (size_t i = 0; i < stems->count; i++) {
        struct keyref ref;
        if (!read_pair(folder, stems->items[i], &ref)) {
            ok = false;
        } else if (ref.modulus_size == 0) {
            continue; /* a key of another type stands beside the family */
        } else if (first.modulus_size == 0) {
            first = ref;
        } else if (ref.bits != first.bits ||
                   memcmp(ref.modulus, first.modulus, ref.modulus_size) != 0) {
            cli_warn("%s/%s.ref is of another family than those before it", folder,
                     stems->items[i]);
            ok = false;
        }
    }
    return ok;
}

static void print_directive(const char *name, const char *folder, const char *stem,
                            const char *ending)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s/%s.%s", folder, stem, ending)) {
        exit(EXIT_FAILURE);
    }
    const char *quote = strpbrk(path, " \t\r\n\"'\\;{}#") != NULL ? "\"" : "";
    printf("%-19s %s", name, quote);
    for (const char *next = path; *next != '\0'; next++) {
        printf("%s%c", *next == '"' || *next == '\\' ? "\\" : "", *next);
    }
    printf("%s;\n", quote);
}

int cli_nginx_conf(int argc, char **argv)
{
    static const struct option no_options[] = {{0}};
    cli_option(argc, argv, no_options, help);
    if (argc - optind != 1) {
        cli_bad_usage("give one family's folder");
    }
    char folder[PATH_MAX];
    if (!find_public_folder(argv[optind], folder)) {
        return EXIT_FAILURE;
    }
    struct stems stems = {0};
    stems_find(&stems, folder, ".ref");
    if (stems.count == 0) {
        cli_warn("no key references in %s: %s", folder, strerror(errno));
    }
    bool ok = stems.count > 0 && check_pairs(folder, &stems);
    if (ok) {
        puts("batchrsa on;");
    }
    for (size_t i = 0; ok && i < stems.count; i++) {
        print_directive("ssl_certificate", folder, stems.items[i], "crt");
        print_directive("ssl_certificate_key", folder, stems.items[i], "ref");
    }
    stems_clear(&stems);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
