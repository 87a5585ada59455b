/* The environment of the certbot subcommands, and the programs that they run. */
#ifndef CLI_CERTBOT_PROCESS_H
#define CLI_CERTBOT_PROCESS_H

#include <sys/types.h>

#define SETTINGS_PATH "/etc/default/batchrsa-certbot"

/*
 * Sets the umask and PATH, disables core files, and loads the variables of SETTINGS_PATH. That is a
 * shell file, so if it exists, the subcommand is executed again by a shell that has sourced it.
 */
void initialize_process(const char *subcommand, int argc, char **argv);

/* Returns the environment variable `name`, or `default_value` if it is unset or empty. */
const char *get_setting(const char *name, const char *default_value);

/* Returns true if the child exits with status 0. */
[[nodiscard]] bool wait_for_child(pid_t pid);

/*
 * Runs a program from PATH, with no input, and returns true if it exits with status 0. With
 * `quiet`, its standard error is discarded.
 */
[[nodiscard]] bool run_program(const char *const *argv, bool quiet);

#endif
