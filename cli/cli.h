#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "common/command/cli.h"

/* The subcommands. argv[0] is "batchrsa NAME". Each returns the exit status. */
#define COMMAND(name, function, summary) int function(int argc, char **argv);
#include "cli/commands.def"
#undef COMMAND

#endif
