#include "cli/certbot/hooks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/certbot/process.h"
#include "cli/cli.h"

static void run_shell(const char *script, const char *hook)
{
    if (!run_program((const char *[]){"/bin/sh", "-c", script, hook, nullptr}, false)) {
        cli_warn("certbot hook failed: %s", hook);
    }
}

static bool is_hook_file(const char *path)
{
    struct stat status;
    return path[strlen(path) - 1] != '~' && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           access(path, X_OK) == 0;
}

static void run_hooks(const struct lineage *lineage, const char *subdirectory, const char *command)
{
    char *directory = cli_text("%s/renewal-hooks/%s", lineage->config_directory, subdirectory);
    struct string_list filenames = {};
    bool listed = string_list_read_directory(&filenames, directory);
    for (size_t i = 0; listed && i < filenames.count; i++) {
        char *path = cli_text("%s/%s", directory, filenames.items[i]);
        if (is_hook_file(path) && (command == nullptr || strcmp(path, command) != 0)) {
            run_shell("exec \"$0\"", path);
        }
        free(path);
    }
    if (command != nullptr) {
        run_shell(command, command);
    }
    string_list_clear(&filenames);
    free(directory);
}

static void set_names_variable(const char *variable, const struct string_list *names)
{
    char *value = string_list_join(names, " ");
    setenv(variable, value, true);
    free(value);
}

void run_pre_hooks(const struct lineage *lineage, const struct renewal_config *config)
{
    run_hooks(lineage, "pre", renewal_config_get(config, PARAMETER_SECTION, "pre_hook"));
}

void run_post_hooks(const struct lineage *lineage, const struct renewal_config *config,
                    const struct string_list *names, bool renewed)
{
    const struct string_list no_names = {};
    set_names_variable("RENEWED_DOMAINS", renewed ? names : &no_names);
    set_names_variable("FAILED_DOMAINS", renewed ? &no_names : names);
    run_hooks(lineage, "post", renewal_config_get(config, PARAMETER_SECTION, "post_hook"));
    unsetenv("RENEWED_DOMAINS");
    unsetenv("FAILED_DOMAINS");
}

void run_deploy_hooks(const struct lineage *lineage, const struct renewal_config *config,
                      const struct string_list *names)
{
    set_names_variable("RENEWED_DOMAINS", names);
    setenv("RENEWED_LINEAGE", lineage->directory, true);
    const char *command = renewal_config_get(config, PARAMETER_SECTION, "renew_hook");
    run_hooks(lineage, "deploy",
              command != nullptr ? command
                                 : renewal_config_get(config, PARAMETER_SECTION, "deploy_hook"));
    unsetenv("RENEWED_DOMAINS");
    unsetenv("RENEWED_LINEAGE");

    command = renewal_config_has(config, "installer", "nginx")    ? "nginx -s reload"
              : renewal_config_has(config, "installer", "apache") ? "apachectl graceful"
                                                                  : nullptr;
    if (command != nullptr) {
        run_shell(command, command);
    }
}
