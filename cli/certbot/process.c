#include "cli/certbot/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/certbot/string_list.h"
#include "cli/cli.h"
#include "cli/private_key.h"

#define SETTINGS_LOADED_VARIABLE "BATCHRSA_CERTBOT_SETTINGS_LOADED"

[[noreturn]] static void execute_with_settings(const char *subcommand, int argc, char **argv)
{
    char *executable = realpath("/proc/self/exe", nullptr);
    struct string_list command = {};
    string_list_append(&command, cli_text("sh"));
    string_list_append(&command, cli_text("-eac"));
    string_list_append(&command, cli_text(". %s; %s=1; exec \"$0\" \"$@\"", SETTINGS_PATH,
                                          SETTINGS_LOADED_VARIABLE));
    string_list_append(&command, executable != nullptr ? executable : cli_text("batchrsa"));
    string_list_append(&command, cli_text("%s", subcommand));
    for (int i = 1; i < argc; i++) {
        string_list_append(&command, cli_text("%s", argv[i]));
    }
    execv("/bin/sh", command.items);
    exit(cli_fail("cannot run /bin/sh: %s", strerror(errno)));
}

void initialize_process(const char *subcommand, int argc, char **argv)
{
    if (getenv(SETTINGS_LOADED_VARIABLE) == nullptr && access(SETTINGS_PATH, R_OK) == 0) {
        execute_with_settings(subcommand, argc, argv);
    }
    unsetenv(SETTINGS_LOADED_VARIABLE);
    /* cron's PATH has neither nginx nor a certbot from pip or snap. */
    char *search_path = cli_text("%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/snap/bin",
                                 get_setting("PATH", "/usr/bin:/bin"));
    setenv("PATH", search_path, true);
    free(search_path);
    umask(022);
    signal(SIGCHLD, SIG_DFL);
    forbid_core_files();
}

const char *get_setting(const char *name, const char *default_value)
{
    const char *value = getenv(name);
    return value != nullptr && value[0] != '\0' ? value : default_value;
}

bool wait_for_child(pid_t pid)
{
    int status = 0;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

bool run_program(const char *const *argv, bool quiet)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (quiet) {
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    }
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    fflush(stdout);
    pid_t pid = 0;
    int error = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        cli_warn("cannot run %s: %s", argv[0], strerror(error));
    }
    return error == 0 && wait_for_child(pid);
}
