#include "config/file.h"

#include <ctype.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/settings.h"

enum {
    MAX_FILE_SIZE = 4 << 20,
};

static const char FAMILY_SECTION[] = "family ";
static const char BLANKS[] = " \t\v\f";

struct reading {
    struct config *config;
    const char *folder;
    char *rest;          /* of the file's text */
    const char *section; /* the text between the last header's brackets, or "" */
    int line;
    int section_line;
    int commented_header_line; /* the latest */
    int last_keys_line;        /* in a section */
    int headless_keys_line;    /* a top-level `keys` after one */
    struct rule *rule;         /* of that section, once it has a setting */
    int set_on_line[SETTING_COUNT];
    int error_line;
    char error[CONFIG_ERROR_SIZE];
};

__attribute__((format(printf, 2, 3))) static bool reject(struct reading *reading,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reading->error, sizeof reading->error, format, arguments);
    va_end(arguments);
    return false;
}

/* Case does not matter, and _ may stand for -. */
static bool is_named(const char *typed, const char *name)
{
    for (; *name != '\0'; typed++, name++) {
        if (tolower((unsigned char)*typed) != *name && !(*typed == '_' && *name == '-')) {
            return false;
        }
    }
    return *typed == '\0';
}

static const struct setting *find_setting(const char *name)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (is_named(name, settings[i].name)) {
            return &settings[i];
        }
    }
    return NULL;
}

static bool read_setting(struct reading *reading, const char *name, const char *value)
{
    const struct setting *setting = find_setting(name);
    if (is_named(name, "clients")) {
        return reject(reading, "clients belongs in a [family] section");
    }
    if (setting == NULL) {
        return reject(reading, "unknown setting '%.200s'", name);
    }
    int *earlier = &reading->set_on_line[setting - settings];
    if (*earlier != 0 && setting->type != SETTING_KEYS) {
        return reject(reading, "%s is already set, on line %d", setting->name, *earlier);
    }
    *earlier = reading->line;
    if (setting->type == SETTING_KEYS && reading->commented_header_line != 0) {
        reading->headless_keys_line = reading->line;
    }
    /* It was meant for that section's keys, and would now grant all that no section covers. */
    if (setting->type == SETTING_RULE && reading->headless_keys_line != 0) {
        return reject(reading,
                      "%s seems to belong to the section that is commented out on line %d: "
                      "restore that line, or move this one above it",
                      setting->name, reading->commented_header_line);
    }
    return config_set(reading->config, setting, value, reading->folder, reading->error);
}

/* ---- [family NAME] ---- */

/* Two sections of one name would merge, and grant each one's callers the other's keys. */
static bool begin_rule(struct reading *reading, const char *family)
{
    if (policy_find_section(reading->config->access, family) != NULL) {
        reading->line = reading->section_line;
        return reject(reading, "there is already a [family %s]: choose another name", family);
    }
    reading->rule = policy_add_section(reading->config->access, family);
    return reading->rule != NULL || reject(reading, "out of memory");
}

static bool read_family_setting(struct reading *reading, const char *family, const char *name,
                                const char *value)
{
    if (reading->rule == NULL && !begin_rule(reading, family)) {
        return false;
    }
    /* It may be repeated, since a fleet's names outgrow a line. */
    if (is_named(name, "clients")) {
        return rule_read(reading->rule, "clients", value, reading->error, sizeof reading->error);
    }
    const struct setting *setting = find_setting(name);
    if (setting == NULL) {
        return reject(reading,
                      "unknown setting '%.200s': a family has keys, operations, users, groups, "
                      "clients",
                      name);
    }
    if (setting->type == SETTING_KEYS) {
        if (value[0] == '\0') {
            return reject(reading, "keys needs a value");
        }
        /* The two sections would merge, and grant each one's callers the other's keys. */
        if (reading->rule->has_keys && reading->commented_header_line > reading->last_keys_line) {
            return reject(reading,
                          "keys seems to belong to the section that is commented out on line %d: "
                          "restore or delete that line",
                          reading->commented_header_line);
        }
        reading->last_keys_line = reading->line;
        reading->rule->has_keys = true;
        return config_add_source(reading->config, value, reading->folder, reading->rule) ||
               reject(reading, "out of memory");
    }
    if (setting->type != SETTING_RULE) {
        return reject(reading, "%s belongs above the first [family] section", name);
    }
    int *earlier = &reading->set_on_line[setting - settings];
    if (*earlier > reading->section_line) {
        return reject(reading, "%s is already set in this section", name);
    }
    *earlier = reading->line;
    return rule_read(reading->rule, setting->name, value, reading->error, sizeof reading->error);
}

static bool finish_rules(struct reading *reading)
{
    const struct rule_set *sections = &reading->config->access->sections;
    for (size_t i = 0; i < sections->count; i++) {
        if (!sections->rules[i]->has_keys) {
            return reject(reading, "[family %s] needs a keys line", sections->rules[i]->name);
        }
    }
    return true;
}

/* ---- Lines ---- */

static bool read_pair(struct reading *reading, const char *name, char *value)
{
    const char *section = reading->section;
    reading->config->file_sets_something = true;
    size_t length = strlen(value);
    if (value[0] == '"' || value[0] == '\'') {
        if (length < 2 || value[length - 1] != value[0]) {
            return reject(reading,
                          "the quote in the value of %.200s is not closed; # or ; after a space "
                          "starts a comment, even in quotes",
                          name);
        }
        value[length - 1] = '\0';
        value++;
    }
    if (section[0] == '\0') {
        return read_setting(reading, name, value);
    }
    size_t prefix = strlen(FAMILY_SECTION);
    bool named = strncasecmp(section, FAMILY_SECTION, prefix) == 0 && section[prefix] != '\0';
    if (named && strlen(section + prefix) < RULE_NAME_SIZE) {
        return read_family_setting(reading, section + prefix, name, value);
    }
    reading->line = reading->section_line;
    if (named) {
        return reject(reading, "a family's name takes at most %d bytes", RULE_NAME_SIZE - 1);
    }
    return reject(reading, "unknown section [%s]: the only kind is [family NAME]", section);
}

static size_t without_end_blanks(const char *text, size_t length)
{
    while (length > 0 && strchr(BLANKS, text[length - 1]) != NULL) {
        length--;
    }
    return length;
}

/* Ends the next line in place, without its comment. A line ends with LF, CR LF or CR. */
static char *take_line(struct reading *reading)
{
    char *line = reading->rest + strspn(reading->rest, BLANKS);
    char *end = line + strcspn(line, "\r\n");
    reading->rest = end + (end[0] == '\r');
    reading->rest += reading->rest[0] == '\n';
    reading->line++;

    const char *uncommented = line + strspn(line, "#; \t");
    if (uncommented != line && uncommented[0] == '[' &&
        strncasecmp(uncommented + 1, FAMILY_SECTION, strlen(FAMILY_SECTION)) == 0) {
        reading->commented_header_line = reading->line;
    }
    char *comment = line;
    while (comment < end && !(strchr("#;", *comment) != NULL &&
                              (comment == line || strchr(BLANKS, comment[-1]) != NULL))) {
        comment++;
    }
    line[without_end_blanks(line, (size_t)(comment - line))] = '\0';
    return line;
}

static bool read_line(struct reading *reading, char *line)
{
    if (line[0] == '\0') {
        return true;
    }
    char *delimiter = strpbrk(line, line[0] == '[' ? "]" : "=:");
    if (delimiter == nullptr) {
        return reject(reading, "expected 'name = value', '[family NAME]' or a # comment");
    }
    char *rest = delimiter + 1;
    if (line[0] != '[') {
        line[without_end_blanks(line, (size_t)(delimiter - line))] = '\0';
        return read_pair(reading, line, rest + strspn(rest, BLANKS));
    }
    *delimiter = '\0';
    reading->section = line + 1;
    reading->section_line = reading->line;
    reading->rule = nullptr;
    return strchr("#;", rest[0]) != nullptr ||
           reject(reading, "a section's settings go on lines of their own");
}

static bool parse(struct reading *reading)
{
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    if (strncmp(reading->rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        reading->rest += strlen(BYTE_ORDER_MARK);
    }
    while (reading->rest[0] != '\0') {
        if (!read_line(reading, take_line(reading))) {
            reading->error_line = reading->line;
            return false;
        }
    }
    return finish_rules(reading);
}

/* text has room for MAX_FILE_SIZE bytes and one more. */
static bool read_text(struct reading *reading, const char *path, char *text)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return reject(reading, "%m");
    }
    size_t size = fread(text, 1, MAX_FILE_SIZE + 1, file);
    bool read = !ferror(file) || reject(reading, "%m");
    fclose(file);
    if (!read) {
        return false;
    }
    if (size > MAX_FILE_SIZE) {
        return reject(reading, "the file is larger than %d MiB", MAX_FILE_SIZE >> 20);
    }
    if (memchr(text, '\0', size) != NULL) {
        return reject(reading, "the file is UTF-16, or is not text: save it as UTF-8");
    }
    text[size] = '\0';
    reading->rest = text;
    return true;
}

bool config_read_file(struct config *config, const char *path, char error[CONFIG_ERROR_SIZE])
{
    struct reading reading = {.config = config, .section = "", .error = "out of memory"};
    char *text = malloc(MAX_FILE_SIZE + 1);
    char *path_copy = strdup(path);
    bool read = false;
    if (text != NULL && path_copy != NULL) {
        reading.folder = dirname(path_copy);
        read = read_text(&reading, path, text) && parse(&reading);
    }
    free(text);
    free(path_copy);
    if (!read && reading.error_line > 0) {
        snprintf(error, CONFIG_ERROR_SIZE, "%.400s:%d: %.600s", path, reading.error_line,
                 reading.error);
    } else if (!read) {
        snprintf(error, CONFIG_ERROR_SIZE, "%.400s: %.600s", path, reading.error);
    }
    return read;
}
