#include "common/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"

enum {
    LINE_SIZE = 2048,
    LINES_PER_WINDOW = 5,
};

static const uint64_t WINDOW = 10 * SECOND;

static atomic_int most_detailed = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    atomic_store(&most_detailed, level);
}

/* Spaces that pass for ordinary ones, and marks that are unseen, end a line or turn text round. */
static bool misleads(unsigned long code)
{
    return code == 0xa0 || code == 0x200b || (code >= 0x2028 && code <= 0x202f) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfeff;
}

/*
 * Returns the length of the first UTF-8 sequence of a string, or 0 if it is malformed or overlong.
 * mbrtowc() depends on the locale, and OpenSSL 4.1 deprecates UTF8_getc().
 */
static int decode_utf8(const unsigned char *text, unsigned long *code)
{
    static const unsigned long min_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0x80) {
        *code = text[0];
        return 1;
    }
    if (text[0] < 0xc0 || text[0] >= 0xf8) {
        return 0;
    }
    int length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    *code = text[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    return *code >= min_code[length] ? length : 0;
}

/* The length of the printable character that text starts with, or 0. */
static size_t printable_length(const char *text)
{
    unsigned long code = 0;
    int length = decode_utf8((const unsigned char *)text, &code);
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool no_character = (code >= 0xd800 && code < 0xe000) || code > 0x10ffff;
    return length <= 0 || control || no_character || misleads(code) ? 0 : (size_t)length;
}

void log_escape(char *out, size_t size, const char *text)
{
    size_t used = 0;
    while (*text != '\0' && used + sizeof "\\x00" <= size) {
        size_t length = printable_length(text);
        if (length == 0) {
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", (unsigned char)*text++);
        } else {
            memcpy(out + used, text, length);
            used += length;
            text += length;
        }
    }
    out[used] = '\0';
}

static void write_line(enum log_level level, const char *text)
{
    static const char *const for_people[] = {
        "batchrsad: error: ", "batchrsad: warning: ", "batchrsad: "};
    static const char *const for_journal[] = {"<3>", "<4>", "<6>"};

    if ((int)level > atomic_load(&most_detailed)) {
        return;
    }
    bool journal = getenv("JOURNAL_STREAM") != NULL && getenv("NOTIFY_SOCKET") != NULL;
    char escaped[LINE_SIZE];
    log_escape(escaped, sizeof escaped, text);
    fprintf(stderr, "%s%s\n", (journal ? for_journal : for_people)[level], escaped);
}

void log_line(enum log_level level, const char *format, ...)
{
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    write_line(level, text);
}

void log_limited(struct log_limit *limit, const char *format, ...)
{
    uint64_t now = clock_now();
    if (now - limit->window_start > WINDOW) {
        limit->window_start = now;
        limit->written = 0;
    }
    if (limit->written == LINES_PER_WINDOW) {
        limit->left_out++;
        return;
    }
    limit->written++;

    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (limit->left_out == 0) {
        write_line(LOG_LEVEL_WARNING, text);
    } else {
        log_line(LOG_LEVEL_WARNING, "%s (and %" PRIu64 " such lines left out)", text,
                 limit->left_out);
        limit->left_out = 0;
    }
}
