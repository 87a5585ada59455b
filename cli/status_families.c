#include "cli/status_families.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/status_json.h"

enum {
    TABLE_ROWS = 10,
    SHORT_ID_DIGITS = 8,
};

/* The length of text without a last part that is the mark and at least `fewest` of the digits. */
static size_t without_tail(const char *text, size_t length, const char *mark, const char *digits,
                           size_t fewest)
{
    size_t start = length;
    while (start > 0 && strchr(digits, text[start - 1]) != NULL) {
        start--;
    }
    size_t mark_length = strlen(mark);
    bool found = length - start >= fewest && start >= mark_length &&
                 memcmp(text + start - mark_length, mark, mark_length) == 0;
    return found ? start - mark_length : length;
}

/* A family's members are NAME-eEXPONENT, and the status has the file of only the first. */
static size_t without_exponent(const char *text, size_t length)
{
    return without_tail(text, length, "-e", "0123456789", 1);
}

/* `batchrsa import` files a key as NAME-ID.key. */
static bool file_is_named(const char *file, const char *name)
{
    const char *dot = strrchr(file, '.');
    size_t length = dot != NULL ? (size_t)(dot - file) : strlen(file);
    length = without_tail(file, length, "-", "0123456789abcdef", ID_TEXT_BYTES - 1);
    size_t stem = without_exponent(file, length);
    size_t name_stem = stem < length ? without_exponent(name, strlen(name)) : strlen(name);
    return stem == name_stem && memcmp(file, name, stem) == 0;
}

/* Whether the name is one or more whole parts of the path. */
static bool path_has(const char *path, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = path; length > 0 && (at = strstr(at, name)) != NULL; at++) {
        if ((at == path || at[-1] == '/') && (at[length] == '\0' || at[length] == '/')) {
            return true;
        }
    }
    return false;
}

json_t *families_named(const json_t *families, const char *name)
{
    json_t *found = cli_need(json_array());
    size_t length = strlen(name);
    for (size_t i = 0; i < json_array_size(families); i++) {
        json_t *family = json_array_get(families, i);
        const char *path = status_text(family, "name");
        const char *slash = strrchr(path, '/');
        if (path_has(path, name) || file_is_named(slash != NULL ? slash + 1 : path, name) ||
            (length >= SHORT_ID_DIGITS && strncmp(status_text(family, "id"), name, length) == 0)) {
            json_array_append(found, family);
        }
    }
    return found;
}

void families_print_types(const json_t *families)
{
    json_t *counts = cli_need(json_object());
    for (size_t i = 0; i < json_array_size(families); i++) {
        const char *type = status_text(json_array_get(families, i), "type");
        json_object_set_new(counts, type, json_integer(status_count(counts, type) + 1));
    }
    printf("Families     %zu", json_array_size(families));
    const char *separator = ": ";
    const char *type = NULL;
    json_t *count = NULL;
    json_object_foreach(counts, type, count)
    {
        printf("%s%lld %s", separator, json_integer_value(count), type);
        separator = ", ";
    }
    putchar('\n');
    json_decref(counts);
}

void families_print_batches(const json_t *owner)
{
    printf("Batch sizes  mean %.1f", status_figure(owner, "mean_batch_size"));
    const json_t *sizes = json_object_get(owner, "batch_sizes");
    const char *separator = "; ";
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        long long batches = json_integer_value(json_array_get(sizes, i));
        if (batches > 0) {
            printf("%s%lld of %zu", separator, batches, i + 1);
            separator = ", ";
        }
    }
    putchar('\n');
}

static void print_row(const json_t *family)
{
    printf("%-7s %.*s %5lld ", status_text(family, "type"), SHORT_ID_DIGITS,
           status_text(family, "id"), status_count(family, "bits"));
    if (status_count(family, "primes") > 0) {
        printf("%6lld", status_count(family, "primes"));
    } else {
        printf("%6s", "-");
    }
    printf(" %4lld %8lld %-7s %6lld %10lld %5.1f %6lld %s\n", status_count(family, "keys"),
           status_count(family, "retiring_keys"), status_text(family, "kernel"),
           status_count(family, "queued"), status_count(family, "requests"),
           status_figure(family, "mean_batch_size"), status_count(family, "errors"),
           status_text(family, "name"));
}

static void print_rows(const json_t *families, const char *field, size_t limit)
{
    puts("TYPE    FAMILY    BITS PRIMES KEYS RETIRING KERNEL  QUEUED   REQUESTS BATCH ERRORS FILE");
    json_t *top = cli_need(status_rank(families, field, limit));
    for (size_t i = 0; i < json_array_size(top); i++) {
        print_row(json_array_get(top, i));
    }
    json_decref(top);
}

static void print_top(const json_t *families, const char *title, const char *field)
{
    size_t count = status_count_having(families, field);
    size_t shown = count < TABLE_ROWS ? count : TABLE_ROWS;
    if (count == 0) {
        printf("\n%s: no family has had %s\n", title, field);
        return;
    }
    printf("\n%s: %zu of %zu with %s\n", title, shown, count, field);
    print_rows(families, field, shown);
}

static void print_retiring_warning(const json_t *family)
{
    printf("Warning      removed keys still in use: %lld, in the family of %s; callers fail when "
           "the grace period ends\n",
           status_count(family, "retiring_keys_in_use"), status_text(family, "name"));
}

static void print_retiring_warnings(const json_t *families)
{
    size_t count = status_count_having(families, "retiring_keys_in_use");
    json_t *top = cli_need(status_rank(families, "retiring_keys_in_use", MIN(count, TABLE_ROWS)));
    for (size_t i = 0; i < json_array_size(top); i++) {
        print_retiring_warning(json_array_get(top, i));
    }
    if (count > TABLE_ROWS) {
        printf("Warning      and in %zu more families: see --json\n", count - TABLE_ROWS);
    }
    json_decref(top);
}

void families_print_table(const json_t *families)
{
    print_retiring_warnings(families);
    size_t count = json_array_size(families);
    if (count > 2 * TABLE_ROWS) {
        print_top(families, "Busiest", "requests");
        print_top(families, "Failing", "errors");
        puts("\n`batchrsa status NAME` shows one family, and --json all.");
    } else if (count > 0) {
        putchar('\n');
        print_rows(families, "requests", count);
    }
}

static void print_in_full(const json_t *family)
{
    printf("Family       %s\n", status_text(family, "id"));
    printf("File         %s\n", status_text(family, "name"));
    printf("Type         %s, %lld bits", status_text(family, "type"), status_count(family, "bits"));
    if (status_count(family, "primes") > 0) {
        printf(", %lld primes", status_count(family, "primes"));
    }
    printf("; kernel %s\n", status_text(family, "kernel"));
    printf("Keys         %lld in service, %lld retiring\n", status_count(family, "keys"),
           status_count(family, "retiring_keys"));
    if (status_count(family, "retiring_keys_in_use") > 0) {
        print_retiring_warning(family);
    }
    printf("Queue        %lld waiting\n", status_count(family, "queued"));
    printf("Done         %lld signatures, %lld decryptions, %lld premasters\n",
           status_count(family, "signs"), status_count(family, "decrypts"),
           status_count(family, "premasters"));
    families_print_batches(family);
    printf("Waits        mean %.0f us\n", status_figure(family, "mean_wait_us"));
    printf("Errors       %lld\n", status_count(family, "errors"));
}

void families_print_each(const json_t *families)
{
    size_t count = json_array_size(families);
    if (count > TABLE_ROWS) {
        families_print_types(families);
        families_print_table(families);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? "\n" : "", stdout);
        print_in_full(json_array_get(families, i));
    }
}
