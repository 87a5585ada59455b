/* The batchrsa command: finds the subcommand and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "common/secret.h"

static const struct command {
    const char *name;
    const char *full_name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
#define COMMAND(name, function, summary) {name, "batchrsa " name, function, summary},
#include "cli/commands.def"
#undef COMMAND
    {NULL, NULL, NULL, NULL},
};

static void print_help(FILE *stream)
{
    fputs("Usage: batchrsa COMMAND [OPTION]...\n"
          "Make RSA key families, and use and manage the keys that batchrsad holds.\n"
          "\n"
          "Commands:\n",
          stream);
    for (const struct command *command = commands; command->name != NULL; command++) {
        fprintf(stream, "  %-14s%s\n", command->name, command->summary);
    }
    fputs("\n"
          "Options:\n"
          "  --help      print this help, or after a command, that command's\n"
          "  --version   print the version\n",
          stream);
}

int main(int argc, char **argv)
{
    if (!secret_wipe_library_memory()) {
        return cli_fail("cannot make OpenSSL wipe the memory that it frees");
    }
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return cli_end(EXIT_SUCCESS);
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("batchrsa " BATCHRSA_VERSION);
        return cli_end(EXIT_SUCCESS);
    }
    for (const struct command *command = commands; command->name != NULL; command++) {
        if (strcmp(argv[1], command->name) == 0) {
            cli_begin(command->full_name);
            /* getopt_long() starts its messages with this. */
            argv[1] = (char *)command->full_name;
            return cli_end(command->run(argc - 1, argv + 1));
        }
    }
    cli_bad_usage("unknown command '%s'", argv[1]);
}
