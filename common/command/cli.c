#include "common/command/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"

enum {
    MAX_MESSAGE_BYTES = 8192,
    MAX_OPTIONS = 32,
    OPTION_HELP = -2,
};

static const char *program = "batchrsa";

void cli_begin(const char *name)
{
    program = name;
}

int cli_end(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        return cli_fail("cannot write to standard output: %s", strerror(errno));
    }
    return status;
}

__attribute__((format(printf, 2, 0))) static void put_line(FILE *stream, const char *format,
                                                           va_list arguments)
{
    char message[MAX_MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    for (const unsigned char *next = (const unsigned char *)message; *next != '\0'; next++) {
        if (*next < ' ' || *next == 0x7f) {
            fprintf(stream, "\\x%02x", *next);
        } else {
            fputc(*next, stream);
        }
    }
    fputc('\n', stream);
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", program);
    put_line(stderr, format, arguments);
}

void cli_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_line(stdout, format, arguments);
    va_end(arguments);
}

void *cli_need(void *allocated)
{
    if (allocated == NULL) {
        exit(cli_fail("out of memory"));
    }
    return allocated;
}

char *cli_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return cli_need(length >= 0 ? text : NULL);
}

void cli_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

__attribute__((noreturn)) static void point_to_help(void)
{
    fprintf(stderr, "Try '%s --help'.\n", program);
    exit(EXIT_USAGE);
}

void cli_bad_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    point_to_help();
}

int cli_option(int argc, char **argv, const struct option *options, const char *help)
{
    struct option all[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, OPTION_HELP}};
    for (size_t i = 0; i < MAX_OPTIONS && options[i].name != NULL; i++) {
        all[i + 1] = options[i];
    }
    int index = -1;
    int option = getopt_long(argc, argv, "h", all, &index);
    if (option == OPTION_HELP || (option == 'h' && index < 0)) {
        fputs(help, stdout);
        exit(cli_end(EXIT_SUCCESS));
    }
    if (option == '?') {
        point_to_help();
    }
    return option;
}

uint64_t cli_number(const char *flag, const char *text, uint64_t min, uint64_t max)
{
    uint64_t value = 0;
    if (!parse_number(text, min, max, &value)) {
        cli_bad_usage("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag, min, max,
                      text);
    }
    return value;
}

uint64_t cli_duration(const char *flag, const char *text)
{
    uint64_t value = 0;
    if (!parse_duration(text, &value)) {
        cli_bad_usage("%s takes a time such as 500ms or 10s, not '%s'", flag, text);
    }
    return value;
}

void cli_no_operands(int argc, char **argv)
{
    if (optind < argc) {
        cli_bad_usage("unexpected argument '%s'", argv[optind]);
    }
}
