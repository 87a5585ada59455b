/* batchrsa certbot-hook: certbot's deploy hook for nginx. */
#include <stdlib.h>

#include "cli/certbot/deploy.h"
#include "cli/certbot/lineage.h"
#include "cli/certbot/process.h"
#include "cli/certbot/site_directory.h"
#include "cli/cli.h"

static const char help[] =
    "Usage: batchrsa certbot-hook [--catch-up] LINEAGE...\n"
    "Import the key of each directory, such as /etc/letsencrypt/live/example.com, and write the\n"
    "site file that nginx uses as its certificate and key. Run by certbot, without LINEAGE, it\n"
    "updates the renewed lineage if that has a site file.\n"
    "\n"
    "  --catch-up  only update site files that are out of date, and resume interrupted runs.\n"
    "              Without LINEAGE: for all sites\n"
    "\n"
    "Settings, in the environment or in " SETTINGS_PATH ":\n"
    "  BATCHRSA_KEYS         the daemon's key directory (/etc/batchrsa/keys)\n"
    "  BATCHRSA_REFS         the references of batchrsa import (/etc/batchrsa/refs)\n"
    "  BATCHRSA_SITES        the site files (/etc/batchrsa/sites)\n"
    "  BATCHRSA_NGINX_CONF   the file that has nginx's user directive (/etc/nginx/nginx.conf)\n"
    "  BATCHRSA_NGINX_USER   the user of nginx's workers (the directive's, or www-data)\n"
    "  BATCHRSA_NGINX_GROUP  their group (the directive's, or the user's own)\n"
    "  BATCHRSA_SOCKET       the daemon's socket\n";

/* Keys that the operator did not deploy, such as a mail server's, stay out of nginx's reach. */
static bool is_deployed(const char *path)
{
    struct lineage lineage;
    bool deployed = lineage_init(&lineage, path) && has_site_file(lineage.name);
    lineage_clear(&lineage);
    return deployed;
}

int cli_certbot_hook(int argc, char **argv)
{
    static const struct option long_options[] = {{"catch-up", no_argument, nullptr, 'c'}, {}};
    initialize_process("certbot-hook", argc, argv);
    bool catch_up = false;
    while (cli_option(argc, argv, long_options, help) != -1) {
        catch_up = true;
    }
    const char *renewed_lineage = get_setting("RENEWED_LINEAGE", nullptr);
    if (optind == argc && renewed_lineage == nullptr) {
        if (!catch_up) {
            cli_bad_usage("give at least one lineage, such as %s/example.com",
                          DEFAULT_LIVE_DIRECTORY);
        }
        return catch_up_all_sites() ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    struct string_list paths = {};
    if (optind == argc && is_deployed(renewed_lineage)) {
        string_list_append(&paths, cli_text("%s", renewed_lineage));
    }
    for (int i = optind; i < argc; i++) {
        string_list_append(&paths, cli_text("%s", argv[i]));
    }
    bool ok = deploy_lineages(&paths, catch_up);
    string_list_clear(&paths);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
