/* Runs sign or decrypt over its inputs: standard input, or any number of files. */
#ifndef CLI_BULK_H
#define CLI_BULK_H

#include "cli/key_use.h"

/* The files are the operands, from optind on, and those of --files-from. Returns the exit status.
 */
[[nodiscard]] int bulk_run(struct operation *operation, int argc, char **argv);

#endif
