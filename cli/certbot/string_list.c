#include "cli/certbot/string_list.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

void string_list_append(struct string_list *list, char *item)
{
    list->items = cli_need(reallocarray(list->items, list->count + 2, sizeof *list->items));
    list->items[list->count++] = item;
    list->items[list->count] = nullptr;
}

bool string_list_contains(const struct string_list *list, const char *item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], item) == 0) {
            return true;
        }
    }
    return false;
}

char *string_list_join(const struct string_list *list, const char *separator)
{
    char *result = cli_text("%s", list->count > 0 ? list->items[0] : "");
    for (size_t i = 1; i < list->count; i++) {
        char *prefix = result;
        result = cli_text("%s%s%s", prefix, separator, list->items[i]);
        free(prefix);
    }
    return result;
}

bool string_list_read_directory(struct string_list *list, const char *directory)
{
    struct dirent **entries = nullptr;
    int entry_count = scandir(directory, &entries, nullptr, alphasort);
    if (entry_count < 0 && errno != ENOENT) {
        cli_warn("cannot read %s: %s", directory, strerror(errno));
        return false;
    }
    for (int i = 0; i < entry_count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            string_list_append(list, cli_text("%s", name));
        }
        free(entries[i]);
    }
    free(entries);
    return true;
}

void string_list_clear(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i]);
    }
    free(list->items);
    *list = (struct string_list){};
}
