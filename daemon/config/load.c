#include "config/load.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/log.h"
#include "common/units.h"
#include "config/file.h"
#include "proto/frame.h"

static struct config defaults(void)
{
    struct sched_config scheduler = sched_config_default();
    return (struct config){
        .grace = 10 * (60 * SECOND),
        .socket_owner = CONFIG_NO_ID,
        .socket_group = CONFIG_NO_ID,
        .socket_mode = CONFIG_DEFAULT_MODE,
        .proxy_user = CONFIG_NO_ID,
        .monitor_user = CONFIG_NO_ID,
        .log_level = LOG_LEVEL_INFO,
        .max_connections = 16384,
        .max_in_flight = 4096,
        .max_queued = scheduler.max_queued,
        .max_unsent = 256 << 10,
        .max_buffered = 16 << 20,
        .stall_timeout = 30 * SECOND,
        .rebalance_after = 10 * SECOND,
        .max_keys = 16384,
        .policy = scheduler.policy,
        .batch = scheduler.batch,
        .timeout = scheduler.timeout,
        .batch_delay = SCHEDULER_DEFAULT_BATCH_DELAY,
        .max_wait = scheduler.max_wait,
        .overload_wait = scheduler.overload_wait,
    };
}

/* Those of [family] sections stay: a flag must not lift a restriction. */
static void drop_plain_sources(struct config *config)
{
    size_t kept = 0;
    for (size_t i = 0; i < config->source_count; i++) {
        if (config->sources[i].rule == NULL) {
            free(config->sources[i].path);
        } else {
            config->sources[kept++] = config->sources[i];
        }
    }
    config->source_count = kept;
}

static bool apply_flags(struct config *config, const struct command_line *command_line, char *error)
{
    bool keys_given = false;
    for (size_t i = 0; i < command_line->flag_count; i++) {
        const struct flag *flag = &command_line->flags[i];
        if (flag->setting->type == SETTING_KEYS && !keys_given) {
            drop_plain_sources(config);
            keys_given = true;
        }
        if (!config_set(config, flag->setting, flag->value, NULL, error)) {
            return false;
        }
    }
    return true;
}

static void default_to_user(uint64_t *setting, const char *name)
{
    id_t user = 0;
    if (*setting == CONFIG_NO_ID && find_user(name, &user)) {
        *setting = user;
    }
}

static bool fits_an_address(const char *setting, const char *path, char *error)
{
    struct sockaddr_un address;
    if (strlen(path) >= sizeof address.sun_path) {
        snprintf(error, CONFIG_ERROR_SIZE, "%s %.300s: the path is longer than %zu bytes", setting,
                 path, sizeof address.sun_path - 1);
        return false;
    }
    return true;
}

static bool check_proxy_socket(const struct config *config, char *error)
{
    if (config->proxy_user == CONFIG_NO_ID) {
        snprintf(error, CONFIG_ERROR_SIZE,
                 "proxy-socket needs proxy-user, since there is no user " CONFIG_DEFAULT_PROXY);
        return false;
    }
    if (strcmp(config->proxy_socket, config->socket) == 0) {
        snprintf(error, CONFIG_ERROR_SIZE, "proxy-socket needs another path than socket");
        return false;
    }
    return fits_an_address("proxy-socket", config->proxy_socket, error);
}

static bool complete(struct config *config, char *error)
{
    if (config->socket == NULL) {
        config->socket = strdup(PROTOCOL_DEFAULT_SOCKET);
    }
    if ((config->source_count == 0 &&
         !config_add_source(config, CONFIG_DEFAULT_KEYS, NULL, NULL)) ||
        config->socket == NULL) {
        snprintf(error, CONFIG_ERROR_SIZE, "out of memory");
        return false;
    }
    default_to_user(&config->monitor_user, CONFIG_DEFAULT_MONITOR);
    default_to_user(&config->proxy_user, CONFIG_DEFAULT_PROXY);
    return fits_an_address("socket", config->socket, error) &&
           (config->proxy_socket == NULL || check_proxy_socket(config, error));
}

/*
 * A daemon that is started by hand on some keys has nothing to do with the system's config. Once
 * that has been read, it must stay: a file that goes missing must not take its rules with it.
 */
static void choose_default_file(struct command_line *command_line)
{
    for (size_t i = 0; i < command_line->flag_count; i++) {
        if (command_line->flags[i].setting->type == SETTING_KEYS) {
            return;
        }
    }
    struct stat file;
    if (command_line->file == NULL && (lstat(CONFIG_DEFAULT_FILE, &file) == 0 || errno != ENOENT)) {
        command_line->file = CONFIG_DEFAULT_FILE;
    }
}

struct config *config_load(struct command_line *command_line, char error[CONFIG_ERROR_SIZE])
{
    struct config *config = malloc(sizeof *config);
    struct access_policy *access = policy_new();
    if (config == NULL || access == NULL) {
        snprintf(error, CONFIG_ERROR_SIZE, "out of memory");
        free(config);
        policy_release(access);
        return NULL;
    }
    *config = defaults();
    config->access = access;
    choose_default_file(command_line);
    if ((command_line->file != NULL && !config_read_file(config, command_line->file, error)) ||
        !apply_flags(config, command_line, error) || !complete(config, error)) {
        config_free(config);
        return NULL;
    }
    return config;
}
