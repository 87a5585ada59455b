/* batchrsa keys: lists the daemon's keys by name. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <jansson.h>

#include "cli/cli.h"
#include "cli/key_name.h"
#include "cli/keystore/keystore.h"
#include "cli/keystore/references.h"
#include "cli/remote.h"
#include "common/log.h"

static const char help[] =
    "Usage: batchrsa keys [OPTION]... [NAME]...\n"
    "List the daemon's keys by name, each with its last use, its rules and its references. It is\n"
    "for root and the daemon's own user. NAME may be a shell pattern, such as '*.example.com'.\n"
    "\n"
    "  --json            also with whole ids and the keys' files\n"
    "  --refs-dir DIR    where import's references are (default " DEFAULT_REFERENCE_DIRECTORY ")\n"
    "  --sites-dir DIR   and the certbot hook's (default " DEFAULT_SITE_DIRECTORY ")\n"
    "  --socket PATH     default: $BATCHRSA_SOCKET, or " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --timeout TIME    how long to wait (default 60s)\n";

enum {
    WORD_BYTES = 32,
    WIDEST_COLUMN = 48, /* so that one long entry does not pad all lines */
};

struct settings {
    struct remote remote;
    const char *reference_directory;
    const char *site_directory;
    bool json;
};

/* A key that was imported under two names has two. */
struct row {
    char *name;
    const struct batchrsa_key *key;
};

struct table {
    struct row *rows;
    size_t count;
    struct references references;
};

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    int order = strverscmp(a->name, b->name);
    return order != 0 ? order : memcmp(&a->key->id, &b->key->id, sizeof a->key->id);
}

static void fill(struct table *table, const batchrsa_keys *keys)
{
    size_t paths = 0;
    for (size_t i = 0; i < batchrsa_keys_count(keys); i++) {
        paths += batchrsa_keys_at(keys, i)->path_count;
    }
    table->rows = cli_need(calloc(paths + 1, sizeof *table->rows));
    for (size_t i = 0; i < batchrsa_keys_count(keys); i++) {
        const struct batchrsa_key *key = batchrsa_keys_at(keys, i);
        for (size_t j = 0; j < key->path_count; j++) {
            table->rows[table->count++] = (struct row){key_name_in_daemon(key->paths[j]), key};
        }
    }
    qsort(table->rows, table->count, sizeof *table->rows, compare_rows);
}

static bool is_asked_for(const char *name, char *const *patterns, bool *matched)
{
    bool asked = patterns[0] == NULL;
    for (size_t i = 0; patterns[i] != NULL; i++) {
        if (strcmp(patterns[i], name) == 0 || fnmatch(patterns[i], name, 0) == 0) {
            asked = matched[i] = true;
        }
    }
    return asked;
}

/* Drops repeats too. False: a pattern matches nothing. */
static bool narrow(struct table *table, char *const *patterns, size_t pattern_count)
{
    bool *matched = cli_need(calloc(pattern_count + 1, sizeof *matched));
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct row row = table->rows[i];
        if ((kept == 0 || compare_rows(&row, &table->rows[kept - 1]) != 0) &&
            is_asked_for(row.name, patterns, matched)) {
            table->rows[kept++] = row;
        } else {
            free(row.name);
        }
    }
    table->count = kept;
    bool ok = true;
    for (size_t i = 0; i < pattern_count; i++) {
        if (!matched[i]) {
            cli_warn("%s: the daemon has no key of that name", patterns[i]);
            ok = false;
        }
    }
    free(matched);
    return ok;
}

static const char *type_of(const struct batchrsa_key *key, char text[WORD_BYTES])
{
    switch (key->type) {
    case BATCHRSA_KEY_P256:
        return "P-256";
    case BATCHRSA_KEY_P384:
        return "P-384";
    case BATCHRSA_KEY_ED25519:
        return "Ed25519";
    default:
        snprintf(text, WORD_BYTES, "%s-%u", key->pss_only ? "RSA-PSS" : "RSA", key->bits);
        return text;
    }
}

static const char *last_use_of(const struct batchrsa_key *key, char text[WORD_BYTES])
{
    time_t when = (time_t)key->last_used;
    struct tm local;
    if (when == 0 || localtime_r(&when, &local) == NULL) {
        return "-";
    }
    strftime(text, WORD_BYTES, "%F %T", &local);
    return text;
}

/* Frees the text, which may be NULL. */
static char *append(char *text, const char *separator, const char *more)
{
    char *longer = text != NULL ? cli_text("%s%s%s", text, separator, more) : cli_text("%s", more);
    free(text);
    return longer;
}

static char *rules_of(const struct batchrsa_key *key)
{
    char *text = key->retiring ? cli_text("retiring") : NULL;
    if (key->uncovered) {
        text = append(text, "; ", "no section covers it");
    }
    for (size_t i = 0; i < key->rule_count; i++) {
        text = append(text, "; ", key->rules[i]);
    }
    return text != NULL ? text : cli_text("any caller");
}

static char *references_of(const struct table *table, const struct batchrsa_key *key)
{
    const struct reference *first = NULL;
    size_t count = references_find(&table->references, &key->id, &first);
    char *text = NULL;
    for (size_t i = 0; i < count; i++) {
        text = append(text, " ", first[i].path);
    }
    return text != NULL ? text : cli_text("-");
}

static int widen(int width, const char *text)
{
    size_t length = strlen(text);
    return length > (size_t)width && length <= WIDEST_COLUMN ? (int)length : width;
}

static void print_table(const struct table *table)
{
    int name_width = widen(0, "NAME");
    int type_width = widen(0, "TYPE");
    int rules_width = widen(0, "RULES");
    char type[WORD_BYTES];
    for (size_t i = 0; i < table->count; i++) {
        char *rules = rules_of(table->rows[i].key);
        name_width = widen(name_width, table->rows[i].name);
        type_width = widen(type_width, type_of(table->rows[i].key, type));
        rules_width = widen(rules_width, rules);
        free(rules);
    }
#define LINE "%-*s  %-*s  %-12s  %-19s  %-*s  %s"
    cli_print(LINE, name_width, "NAME", type_width, "TYPE", "ID", "LAST USE", rules_width, "RULES",
              "REFERENCES");
    for (size_t i = 0; i < table->count; i++) {
        const struct batchrsa_key *key = table->rows[i].key;
        char id[ID_TEXT_BYTES];
        key_id_text(&key->id, id);
        id[LISTED_ID_DIGITS] = '\0';
        char last_use[WORD_BYTES];
        char *rules = rules_of(key);
        char *references = references_of(table, key);
        cli_print(LINE, name_width, table->rows[i].name, type_width, type_of(key, type), id,
                  last_use_of(key, last_use), rules_width, rules, references);
        free(rules);
        free(references);
    }
}

/* A path need not be UTF-8, but JSON must. */
static json_t *text_to_json(const char *text)
{
    char escaped[4 * PATH_MAX];
    log_escape(escaped, sizeof escaped, text);
    return json_string(escaped);
}

static json_t *texts_to_json(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(array, text_to_json(texts[i]));
    }
    return array;
}

static json_t *row_to_json(const struct table *table, const struct row *row)
{
    const struct batchrsa_key *key = row->key;
    const struct reference *first = NULL;
    size_t count = references_find(&table->references, &key->id, &first);
    json_t *references = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(references, text_to_json(first[i].path));
    }
    char id[ID_TEXT_BYTES];
    key_id_text(&key->id, id);
    char type[WORD_BYTES];
    json_t *last_used = key->last_used != 0 ? json_integer((json_int_t)key->last_used) : NULL;
    return cli_need(
        json_pack("{so ss ss so? sb sb so so so}", "name", text_to_json(row->name), "type",
                  type_of(key, type), "id", id, "last_used", last_used, "retiring", key->retiring,
                  "uncovered", key->uncovered, "rules", texts_to_json(key->rules, key->rule_count),
                  "files", texts_to_json(key->paths, key->path_count), "references", references));
}

static void print_json(const struct table *table)
{
    putchar('[');
    for (size_t i = 0; i < table->count; i++) {
        json_t *row = row_to_json(table, &table->rows[i]);
        fputs(i > 0 ? ",\n" : "\n", stdout);
        json_dumpf(row, stdout, 0);
        json_decref(row);
    }
    puts("\n]");
}

static void parse(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"refs-dir", required_argument, NULL, 'r'},
        {"sites-dir", required_argument, NULL, 'S'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'j') {
            settings->json = true;
        } else if (option == 'r') {
            settings->reference_directory = optarg;
        } else if (option == 'S') {
            settings->site_directory = optarg;
        } else if (option == 's') {
            settings->remote.socket = optarg;
        } else {
            settings->remote.timeout_ms = parse_timeout(optarg);
        }
    }
}

static batchrsa_keys *fetch(const struct remote *remote)
{
    batchrsa_client *client = remote_open(remote, "no list", remote->socket);
    if (client == NULL) {
        return NULL;
    }
    batchrsa_keys *keys = NULL;
    enum batchrsa_error error = batchrsa_select_keys(
        client, NULL, BATCHRSA_SELECT_RETIRING | BATCHRSA_SELECT_DETAILS, &keys);
    if (error != BATCHRSA_OK) {
        remote_explain_operator("no list", client, error);
    }
    batchrsa_close(client);
    return keys;
}

int cli_keys(int argc, char **argv)
{
    struct settings settings = {.remote = {.timeout_ms = 60 * 1000},
                                .reference_directory = DEFAULT_REFERENCE_DIRECTORY,
                                .site_directory = DEFAULT_SITE_DIRECTORY};
    parse(argc, argv, &settings);
    batchrsa_keys *keys = fetch(&settings.remote);
    if (keys == NULL) {
        return EXIT_FAILURE;
    }
    struct table table = {0};
    fill(&table, keys);
    bool ok = narrow(&table, argv + optind, (size_t)(argc - optind));
    ok &= references_read(&table.references, settings.reference_directory, settings.site_directory);
    if (settings.json) {
        print_json(&table);
    } else if (ok || table.count > 0) {
        print_table(&table);
    }
    for (size_t i = 0; i < table.count; i++) {
        free(table.rows[i].name);
    }
    free(table.rows);
    references_clear(&table.references);
    batchrsa_keys_free(keys);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
