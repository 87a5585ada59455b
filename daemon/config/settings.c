#include "config/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/log.h"
#include "common/units.h"

static const char *const level_names[] = {
    [LOG_LEVEL_ERROR] = "error", [LOG_LEVEL_WARNING] = "warning", [LOG_LEVEL_INFO] = "info", NULL};

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    MOST = 1000000,
};

#define AT(field) offsetof(struct config, field)

const struct setting settings[SETTING_COUNT] = {
    {"keys", SETTING_KEYS, 0, .help = "a private key, or a folder of them; may be repeated"},
    {"users", SETTING_RULE, 0, .help = "who may use the keys that no section covers"},
    {"groups", SETTING_RULE, 0, .help = "whose members may use them"},
    {"operations", SETTING_RULE, 0, .help = "what may be done with them: sign, decrypt, premaster"},
    {"passphrase-file", SETTING_PATH, AT(passphrase_file),
     .help = "its first line opens encrypted keys"},
    {"allow-small-keys", SETTING_SWITCH, AT(allow_small_keys), .help = "load keys under 2048 bits"},
    {"allow-small-exponent-pkcs1", SETTING_SWITCH, AT(allow_small_exponent_pkcs1),
     .help = "do PKCS #1 v1.5 decryption with exponents below 65537"},
    {"cooperative", SETTING_SWITCH, AT(cooperative),
     .help = "experimental: take sibling powers and client-aided requests"},
    {"grace", SETTING_DURATION, AT(grace), .help = "how long a removed key still answers"},
    {"socket", SETTING_PATH, AT(socket), .help = "where to listen"},
    {"socket-owner", SETTING_USER, AT(socket_owner), .help = "the socket's owner"},
    {"socket-group", SETTING_GROUP, AT(socket_group), .help = "the socket's group"},
    {"socket-mode", SETTING_MODE, AT(socket_mode), .help = "the socket's permissions"},
    {"proxy-socket", SETTING_PATH, AT(proxy_socket),
     .help = "where to listen for the remote callers that HAProxy brings"},
    {"proxy-user", SETTING_USER, AT(proxy_user), .help = "the one user who may connect there"},
    {"rebalance-after", SETTING_DURATION, AT(rebalance_after),
     .help = "the age at which a busy remote caller must connect again; 0 is never"},
    {"monitor-user", SETTING_USER, AT(monitor_user),
     .help = "a user who may only ask for the status"},
    {"workers", SETTING_NUMBER, AT(workers), .help = "threads that compute; 0 is one for each core",
     .max = CONFIG_MAX_WORKERS},
    {"log-level", SETTING_CHOICE, AT(log_level), .help = "the least that is logged",
     .choices = level_names},
    {"max-connections", SETTING_NUMBER, AT(max_connections), .help = "open connections", .min = 1,
     .max = MOST},
    {"max-in-flight", SETTING_NUMBER, AT(max_in_flight),
     .help = "unanswered requests on one connection", .min = 1, .max = MOST},
    {"max-queued", SETTING_NUMBER, AT(max_queued), .help = "waiting requests in all", .min = 1,
     .max = MOST},
    {"max-unsent", SETTING_SIZE, AT(max_unsent),
     .help = "unsent answers at which a connection is no longer read", .min = KIB},
    {"max-buffered", SETTING_SIZE, AT(max_buffered),
     .help = "unsent answers and half-sent frames in all", .min = MIB},
    {"stall-timeout", SETTING_DURATION, AT(stall_timeout), .help = "how long those may stand still",
     .min = MILLISECOND},
    {"max-keys", SETTING_NUMBER, AT(max_keys), .help = "keys in service", .min = 1, .max = MOST},
    {"loops", SETTING_NUMBER, AT(loops),
     .help = "expert: threads that serve connections; 0 is one for six workers",
     .max = CONFIG_MAX_LOOPS},
    {"kernel", SETTING_CHOICE, AT(kernel), .help = "expert: the arithmetic",
     .choices = kernel_names},
    {"tree", SETTING_CHOICE, AT(tree), .help = "expert: the batch tree's method",
     .choices = tree_names},
    {"policy", SETTING_CHOICE, AT(policy), .help = "expert: when a batch runs",
     .choices = policy_names},
    {"batch", SETTING_NUMBER, AT(batch),
     .help = "expert: the batch size of policy fixed, a cap for the others", .min = 1,
     .max = BATCH_MAX_SIZE},
    {"timeout", SETTING_DURATION, AT(timeout),
     .help = "expert: how long policy fixed waits for a batch"},
    {"batch-delay", SETTING_DURATION, AT(batch_delay),
     .help = "the maximum time that a request is deferred to fill a pass; 0 never defers"},
    {"max-wait", SETTING_DURATION, AT(max_wait),
     .help = "expert: the cap on every batch delay, and the wait of policy deadline"},
    {"overload-wait", SETTING_DURATION, AT(overload_wait),
     .help = "expert: the backlog at which policy adaptive sheds work; 0 is never"},
};

void setting_placeholder(const struct setting *setting, char *out, size_t size)
{
    static const char *const placeholders[] = {
        [SETTING_KEYS] = "FILE_OR_DIR", [SETTING_PATH] = "PATH", [SETTING_NUMBER] = "N",
        [SETTING_DURATION] = "TIME",    [SETTING_SIZE] = "SIZE", [SETTING_SWITCH] = "",
        [SETTING_CHOICE] = "",          [SETTING_MODE] = "MODE", [SETTING_USER] = "USER",
        [SETTING_GROUP] = "GROUP",      [SETTING_RULE] = "LIST",
    };
    snprintf(out, size, "%s", placeholders[setting->type]);
    for (size_t i = 0; setting->choices != NULL && setting->choices[i] != NULL; i++) {
        size_t used = strlen(out);
        snprintf(out + used, size - used, "%s%s", i > 0 ? "|" : "", setting->choices[i]);
    }
}

static bool parse_choice(const char *const *choices, const char *text, uint64_t *value)
{
    for (*value = 0; choices[*value] != NULL; ++*value) {
        if (strcasecmp(choices[*value], text) == 0) {
            return true;
        }
    }
    return false;
}

static bool parse_switch(const char *text, uint64_t *value)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1", NULL};
    bool known = parse_choice(words, text, value);
    *value %= 2;
    return known;
}

static bool parse_size(const char *text, uint64_t *value)
{
    static const char *const units[] = {"", "K", "M", "G", "B", "KiB", "MiB", "GiB", NULL};
    size_t digits = strspn(text, "0123456789");
    uint64_t unit = 0;
    if (digits == 0 || digits > 10 ||
        !parse_choice(units, text + digits + strspn(text + digits, " "), &unit)) {
        return false;
    }
    *value = strtoull(text, NULL, 10) << 10 * (unit % 4);
    return true;
}

static bool parse_mode(const char *text, uint64_t *value)
{
    size_t digits = strspn(text, "01234567");
    *value = strtoull(text, NULL, 8);
    return digits >= 3 && text[digits] == '\0' && *value <= 0777;
}

static bool parse_value(const struct setting *setting, const char *text, uint64_t *value)
{
    id_t id = 0;
    switch (setting->type) {
    case SETTING_NUMBER:
        return parse_number(text, setting->min, setting->max, value);
    case SETTING_DURATION:
        return parse_duration(text, value) && *value >= setting->min;
    case SETTING_SIZE:
        return parse_size(text, value) && *value >= setting->min;
    case SETTING_SWITCH:
        return parse_switch(text, value);
    case SETTING_CHOICE:
        return parse_choice(setting->choices, text, value);
    case SETTING_MODE:
        return parse_mode(text, value);
    default:
        if (!(setting->type == SETTING_USER ? find_user : find_group)(text, &id)) {
            return false;
        }
        *value = id;
        return true;
    }
}

static void describe_values(const struct setting *setting, char *out, size_t size)
{
    switch (setting->type) {
    case SETTING_NUMBER:
        snprintf(out, size, "a number from %" PRIu64 " to %" PRIu64, setting->min, setting->max);
        break;
    case SETTING_DURATION:
        snprintf(out, size, "a time such as 2ms, 10s or 5m%s",
                 setting->min > 0 ? ", of at least 1ms" : "");
        break;
    case SETTING_SIZE:
        snprintf(out, size, "a size such as 256K or 16M, of at least %" PRIu64 "K",
                 setting->min / KIB);
        break;
    case SETTING_SWITCH:
        snprintf(out, size, "yes or no");
        break;
    case SETTING_CHOICE:
        setting_placeholder(setting, out, size);
        break;
    case SETTING_MODE:
        snprintf(out, size, "an octal mode such as 0660");
        break;
    default:
        snprintf(out, size, "a number or the name of a %s that exists",
                 setting->type == SETTING_USER ? "user" : "group");
    }
}

bool setting_parse(const struct setting *setting, const char *text, uint64_t *value,
                   char error[CONFIG_ERROR_SIZE])
{
    if (parse_value(setting, text, value)) {
        return true;
    }
    char values[128];
    describe_values(setting, values, sizeof values);
    snprintf(error, CONFIG_ERROR_SIZE, "%s takes %s, not '%.200s'", setting->name, values, text);
    return false;
}

static bool set_default_rule(struct access_policy *policy, const char *name, const char *value,
                             char *error)
{
    if (policy->default_rule == NULL) {
        policy->default_rule = rule_new(DEFAULT_RULE_NAME);
    }
    if (policy->default_rule == NULL) {
        snprintf(error, CONFIG_ERROR_SIZE, "out of memory");
        return false;
    }
    return rule_read(policy->default_rule, name, value, error, CONFIG_ERROR_SIZE);
}

static bool set_path(char **field, const char *value, const char *folder)
{
    free(*field);
    *field = config_resolve(value, folder);
    return *field != NULL;
}

bool config_set(struct config *config, const struct setting *setting, const char *value,
                const char *folder, char error[CONFIG_ERROR_SIZE])
{
    void *field = (char *)config + setting->offset;
    if (value[0] == '\0') {
        snprintf(error, CONFIG_ERROR_SIZE, "%s needs a value", setting->name);
        return false;
    }
    if (setting->type == SETTING_RULE) {
        return set_default_rule(config->access, setting->name, value, error);
    }
    if (setting->type != SETTING_KEYS && setting->type != SETTING_PATH) {
        return setting_parse(setting, value, field, error);
    }
    bool stored = setting->type == SETTING_KEYS ? config_add_source(config, value, folder, NULL)
                                                : set_path(field, value, folder);
    if (!stored) {
        snprintf(error, CONFIG_ERROR_SIZE, "out of memory");
    }
    return stored;
}
