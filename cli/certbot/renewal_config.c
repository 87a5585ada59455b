#include "cli/certbot/renewal_config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include <openssl/bio.h>

#include "cli/certbot/filesystem.h"
#include "cli/cli.h"
#include "cli/files.h"

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *skip_blanks(const char *cursor)
{
    return cursor + strspn(cursor, BLANKS);
}

static const char *skip_line(const char *cursor)
{
    cursor = strchrnul(cursor, '\n');
    return *cursor != '\0' ? cursor + 1 : cursor;
}

static bool is_line_end(const char *cursor)
{
    return *cursor == '\0' || *cursor == '\n' || *cursor == '#';
}

/*
 * Parses a quoted string, or an unquoted one that ends before a character of `delimiters`, and
 * advances *cursor past it and any blanks. Returns NULL if the closing quote is missing.
 */
static char *parse_string(const char **cursor, const char *delimiters)
{
    const char *start = skip_blanks(*cursor);
    if (*start != '"' && *start != '\'') {
        size_t length = strcspn(start, delimiters);
        *cursor = start + length;
        while (length > 0 && strchr(BLANKS, start[length - 1]) != nullptr) {
            length--;
        }
        return cli_need(strndup(start, length));
    }
    size_t quote_length = start[1] == *start && start[2] == *start ? 3 : 1;
    const char *body = start + quote_length;
    const char *end = memmem(body, strlen(body), start, quote_length);
    if (end == nullptr) {
        return nullptr;
    }
    /* In '''echo "a" 'b'''', the first of the four quotes belongs to the value. */
    while (quote_length == 3 && end[quote_length] == *start) {
        end++;
    }
    *cursor = skip_blanks(end + quote_length);
    return cli_need(strndup(body, end - body));
}

static bool parse_entry(struct renewal_entry *entry, const char **cursor)
{
    entry->key = parse_string(cursor, "=\n");
    if (entry->key == nullptr || **cursor != '=') {
        return false;
    }
    do {
        *cursor = skip_blanks(*cursor + 1);
        if (!is_line_end(*cursor) && **cursor != ',') {
            char *value = parse_string(cursor, ",#\n");
            if (value == nullptr) {
                return false;
            }
            string_list_append(&entry->values, value);
        }
    } while (**cursor == ',');
    return is_line_end(*cursor);
}

static bool parse_text(struct renewal_config *config)
{
    const char *line = config->text;
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        line += strlen(BYTE_ORDER_MARK);
    }
    char *section = cli_text("%s", TOP_SECTION);
    while (*line != '\0') {
        const char *cursor = skip_blanks(line);
        bool ok = true;
        if (*cursor == '[') {
            cursor += strspn(cursor, "[" BLANKS);
            free(section);
            section = parse_string(&cursor, "]\n");
            ok = section != nullptr && *cursor == ']';
        } else if (!is_line_end(cursor)) {
            config->entries = cli_need(
                reallocarray(config->entries, config->entry_count + 1, sizeof *config->entries));
            struct renewal_entry *entry = &config->entries[config->entry_count++];
            *entry = (struct renewal_entry){.section = cli_text("%s", section),
                                            .start_offset = line - config->text};
            ok = parse_entry(entry, &cursor);
            entry->end_offset = skip_line(cursor) - config->text;
        }
        if (!ok) {
            break;
        }
        line = skip_line(cursor);
    }
    free(section);
    if (*line != '\0') {
        size_t line_number = 1;
        for (const char *cursor = config->text; cursor < line; cursor++) {
            line_number += *cursor == '\n';
        }
        cli_warn("%s:%zu: syntax error: expected [section] or key = value", config->path,
                 line_number);
    }
    return *line == '\0';
}

bool renewal_config_read(struct renewal_config *config, const char *path)
{
    *config = (struct renewal_config){.path = path};
    BIO *file = read_file(path);
    if (file == nullptr) {
        return false;
    }
    char *bytes = nullptr;
    long size = BIO_get_mem_data(file, &bytes);
    config->text = cli_text("%.*s", (int)size, size > 0 ? bytes : "");
    BIO_free(file);
    return parse_text(config);
}

void renewal_config_clear(struct renewal_config *config)
{
    for (size_t i = 0; i < config->entry_count; i++) {
        free(config->entries[i].section);
        free(config->entries[i].key);
        string_list_clear(&config->entries[i].values);
    }
    free(config->entries);
    free(config->text);
    *config = (struct renewal_config){};
}

static const struct renewal_entry *find_entry(const struct renewal_config *config,
                                              const char *section, const char *key)
{
    for (size_t i = 0; i < config->entry_count; i++) {
        const struct renewal_entry *entry = &config->entries[i];
        if (strcmp(entry->section, section) == 0 && strcmp(entry->key, key) == 0) {
            return entry;
        }
    }
    return nullptr;
}

const char *renewal_config_get(const struct renewal_config *config, const char *section,
                               const char *key)
{
    const struct renewal_entry *entry = find_entry(config, section, key);
    if (entry == nullptr || entry->values.count == 0) {
        return nullptr;
    }
    const char *value = entry->values.items[entry->values.count - 1];
    return value[0] != '\0' && strcmp(value, "None") != 0 ? value : nullptr;
}

bool renewal_config_has(const struct renewal_config *config, const char *key, const char *value)
{
    const char *actual = renewal_config_get(config, PARAMETER_SECTION, key);
    return actual != nullptr && strcasecmp(actual, value) == 0;
}

bool renewal_config_replace(struct renewal_config *config, const char *section, const char *key,
                            const char *value)
{
    const struct renewal_entry *entry = find_entry(config, section, key);
    if (entry == nullptr) {
        return true;
    }
    const char *path = config->path;
    const char *quote = value != nullptr && strpbrk(value, ",#") != nullptr ? "'''" : "";
    char *line = value != nullptr ? cli_text("%s = %s%s%s\n", key, quote, value, quote) : nullptr;
    char *text = cli_text("%.*s%s%s", (int)entry->start_offset, config->text,
                          line != nullptr ? line : "", config->text + entry->end_offset);
    struct stat status;
    bool ok = stat(path, &status) == 0 &&
              file_write_bytes(path, text, strlen(text),
                               &(struct file_options){.replace = true,
                                                      .hand_over = true,
                                                      .mode = status.st_mode & ACCESSPERMS,
                                                      .owner = status.st_uid,
                                                      .group = status.st_gid});
    if (!ok) {
        cli_warn("cannot write %s: %s", path, strerror(errno));
    }
    free(text);
    free(line);
    renewal_config_clear(config);
    return renewal_config_read(config, path) && ok;
}
