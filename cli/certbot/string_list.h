/* A growable array of owned strings. It is NULL-terminated, so it can serve as an argv. */
#ifndef CLI_CERTBOT_STRING_LIST_H
#define CLI_CERTBOT_STRING_LIST_H

#include <stddef.h>

/* Initialize with {}. */
struct string_list {
    char **items;
    size_t count;
};

/* Takes ownership of `item`, which must come from malloc() or cli_text(). */
void string_list_append(struct string_list *list, char *item);

bool string_list_contains(const struct string_list *list, const char *item);

/* The caller frees the result. */
char *string_list_join(const struct string_list *list, const char *separator);

/* Appends the sorted entry names of `directory`, except "." and "..". It may be missing. */
[[nodiscard]] bool string_list_read_directory(struct string_list *list, const char *directory);

void string_list_clear(struct string_list *list);

#endif
