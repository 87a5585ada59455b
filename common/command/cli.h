/* Options and messages, for batchrsa and batchrsa-loadgen. No part of the library. */
#ifndef COMMAND_CLI_H
#define COMMAND_CLI_H

#include <getopt.h>
#include <stdint.h>

enum {
    EXIT_USAGE = 2,
};

/* Prints "PROGRAM: message" on standard error. Control characters in it are escaped. */
__attribute__((format(printf, 1, 2))) void cli_warn(const char *format, ...);

/* The same, and returns EXIT_FAILURE. */
__attribute__((format(printf, 1, 2))) int cli_fail(const char *format, ...);

/* The same, with a pointer to --help, and exits with EXIT_USAGE. */
__attribute__((format(printf, 1, 2), noreturn)) void cli_bad_usage(const char *format, ...);

/* A line on standard output, with control characters escaped. */
__attribute__((format(printf, 1, 2))) void cli_print(const char *format, ...);

/* These exit if memory is short. The first returns its argument; the caller frees the text. */
__attribute__((returns_nonnull)) void *cli_need(void *allocated);
__attribute__((format(printf, 1, 2), returns_nonnull)) char *cli_text(const char *format, ...);

/*
 * The next option's val, or -1 after the last, as from getopt_long(). For --help and -h, which need
 * no entry, it prints the help and exits; for an unknown option it complains and exits.
 */
int cli_option(int argc, char **argv, const struct option *options, const char *help);

/* These exit with EXIT_USAGE on a bad value. The flag, such as "--bits", is for the message. */
uint64_t cli_number(const char *flag, const char *text, uint64_t min, uint64_t max);
uint64_t cli_duration(const char *flag, const char *text);

/* Exits with EXIT_USAGE if anything but options was given. */
void cli_no_operands(int argc, char **argv);

/* For main(): names the program in messages, and flushes its output at the end. */
void cli_begin(const char *name);
int cli_end(int status);

#endif
