#include "cli/certbot/certonly.h"

#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "cli/certbot/process.h"
#include "cli/cli.h"

/* The renewal parameters that affect a request, except those of the authenticator plugin. */
static const struct {
    const char *key;
    const char *flag;
} general_options[] = {
    {"server", "server"},
    {"account", "account"},
    {"authenticator", "authenticator"},
    {"work_dir", "work-dir"},
    {"logs_dir", "logs-dir"},
    {"user_agent", "user-agent"},
    {"http01_port", "http-01-port"},
    {"http01_address", "http-01-address"},
    {"pref_challs", "preferred-challenges"},
    {"preferred_chain", "preferred-chain"},
    {"preferred_profile", "preferred-profile"},
    {"required_profile", "required-profile"},
};

/* Returns a copy of `text` with each `old_character` replaced. */
static char *replace_character(const char *text, char old_character, char new_character)
{
    char *copy = cli_text("%s", text);
    for (char *cursor = copy; (cursor = strchr(cursor, old_character)) != nullptr; cursor++) {
        *cursor = new_character;
    }
    return copy;
}

/* Returns the flag for a renewal parameter, or NULL if the request does not depend on it. */
static char *get_flag(const char *key, const char *plugin_prefix)
{
    for (size_t i = 0; i < sizeof general_options / sizeof *general_options; i++) {
        if (strcmp(key, general_options[i].key) == 0) {
            return cli_text("%s", general_options[i].flag);
        }
    }
    size_t length = strlen(plugin_prefix);
    bool is_plugin_option = strncmp(key, plugin_prefix, length) == 0 && key[length] == '_';
    /* append_webroot_map() covers the first, and certbot has removed the second. */
    if (!is_plugin_option || strcmp(plugin_prefix, "webroot") == 0 ||
        strcmp(key, "manual_public_ip_logging_ok") == 0) {
        return nullptr;
    }
    return replace_character(key, '_', '-');
}

static void append_renewal_options(struct string_list *command, const struct renewal_config *config,
                                   const char *authenticator)
{
    char *plugin_prefix = replace_character(authenticator, '-', '_');
    for (size_t i = 0; i < config->entry_count; i++) {
        const struct renewal_entry *entry = &config->entries[i];
        if (strcmp(entry->section, PARAMETER_SECTION) != 0) {
            continue;
        }
        char *flag = get_flag(entry->key, plugin_prefix);
        char *value = string_list_join(&entry->values, ",");
        if (flag != nullptr && strcmp(value, "True") == 0) {
            string_list_append(command, cli_text("--%s", flag));
        } else if (flag != nullptr && value[0] != '\0' && strcmp(value, "False") != 0 &&
                   strcmp(value, "None") != 0) {
            string_list_append(command, cli_text("--%s=%s", flag, value));
        }
        free(value);
        free(flag);
    }
    free(plugin_prefix);
}

/* certbot adds each name in the map to the request, so the map must have no others. */
static void append_webroot_map(struct string_list *command, const struct renewal_config *config,
                               const struct string_list *names)
{
    const char *default_path = renewal_config_get(config, PARAMETER_SECTION, "webroot_path");
    json_t *map = cli_need(json_object());
    for (size_t i = 0; i < names->count; i++) {
        const char *path = renewal_config_get(config, WEBROOT_SECTION, names->items[i]);
        /* With no path for a name this adds nothing, and certbot reports the name. */
        json_object_set_new(map, names->items[i],
                            json_string(path != nullptr ? path : default_path));
    }
    char *text = cli_need(json_dumps(map, JSON_COMPACT | JSON_ENSURE_ASCII));
    string_list_append(command, cli_text("--webroot-map=%s", text));
    free(text);
    json_decref(map);
}

bool run_certonly(const struct lineage *lineage, const struct renewal_config *config,
                  const struct string_list *names)
{
    const char *authenticator = renewal_config_get(config, PARAMETER_SECTION, "authenticator");
    if (authenticator == nullptr) {
        cli_warn("%s has no authenticator", config->path);
        return false;
    }
    const char *directory = lineage->request_directory;
    struct string_list command = {};
    string_list_append(&command, cli_text("certbot"));
    string_list_append(&command, cli_text("certonly"));
    string_list_append(&command, cli_text("--non-interactive"));
    string_list_append(&command, cli_text("--quiet"));
    string_list_append(&command, cli_text("--config-dir=%s", lineage->config_directory));
    string_list_append(&command, cli_text("--csr=%s/" REQUEST_FILENAME, directory));
    string_list_append(&command, cli_text("--cert-path=%s/cert.pem", directory));
    string_list_append(&command, cli_text("--chain-path=%s/chain.pem", directory));
    string_list_append(&command, cli_text("--fullchain-path=%s/fullchain.pem", directory));
    append_renewal_options(&command, config, authenticator);
    if (strcmp(authenticator, "webroot") == 0) {
        append_webroot_map(&command, config, names);
    }
    bool ok = run_program((const char *const *)command.items, false);
    string_list_clear(&command);
    return ok;
}
