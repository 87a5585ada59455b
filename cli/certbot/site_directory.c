#include "cli/certbot/site_directory.h"

#include <string.h>
#include <unistd.h>

#include "cli/certbot/certificate.h"
#include "cli/certbot/filesystem.h"
#include "cli/certbot/process.h"
#include "cli/cli.h"
#include "cli/keystore/keystore.h"

const char *get_site_directory(void)
{
    return get_setting("BATCHRSA_SITES", DEFAULT_SITE_DIRECTORY);
}

bool has_site_file(const char *name)
{
    char path[PATH_MAX];
    return FORMAT_SITE_PATH(path, SITE_FILE, name) && access(path, F_OK) == 0;
}

static bool read_lineage_link(const char *name, char target[PATH_MAX])
{
    char path[PATH_MAX];
    ssize_t length =
        FORMAT_SITE_PATH(path, LINEAGE_LINK, name) ? readlink(path, target, PATH_MAX - 1) : -1;
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool write_lineage_link(const struct lineage *lineage)
{
    char path[PATH_MAX];
    return (read_lineage_link(lineage->name, path) && strcmp(path, lineage->directory) == 0) ||
           (FORMAT_SITE_PATH(path, LINEAGE_LINK, lineage->name) &&
            replace_symlink(lineage->directory, path));
}

/*
 * A site without a lineage link belongs to certbot's lineage of its name, unless it has a newer
 * certificate than that: then another ACME client has taken the site over.
 */
static bool find_default_lineage(const char *name, char directory[PATH_MAX])
{
    char path[PATH_MAX];
    struct pem_chain live = {};
    struct pem_chain served = {};
    bool found = path_format(directory, DEFAULT_LIVE_DIRECTORY "/%s", name) &&
                 path_format(path, "%s/fullchain.pem", directory) && path_exists(path) &&
                 !(pem_chain_read(&live, path) && FORMAT_SITE_PATH(path, SITE_FILE, name) &&
                   pem_chain_read(&served, path) && is_issued_after(served.leaf, live.leaf));
    pem_chain_clear(&live);
    pem_chain_clear(&served);
    return found;
}

bool list_deployed_lineages(struct string_list *paths)
{
    struct string_list filenames = {};
    bool ok = string_list_read_directory(&filenames, get_site_directory());
    for (size_t i = 0; i < filenames.count; i++) {
        char *name = filenames.items[i];
        char *suffix = strrchr(name, '.');
        if (name[0] == '.' || suffix == nullptr || strcmp(suffix, ".pem") != 0) {
            continue;
        }
        *suffix = '\0';
        char directory[PATH_MAX];
        if (read_lineage_link(name, directory) ? path_exists(directory)
                                               : find_default_lineage(name, directory)) {
            string_list_append(paths, cli_text("%s", directory));
        }
    }
    string_list_clear(&filenames);
    return ok;
}
