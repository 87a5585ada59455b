#include "config/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/kinds.h"

const char *const kernel_names[] = {"auto", PRODUCT_KERNELS(KERNEL_NAME_ELEMENT) NULL};
const char *const tree_names[] = {"inversion-free", "delayed-division", NULL};

struct sched_config config_for_scheduler(const struct config *config, unsigned workers)
{
    struct sched_config scheduler = sched_config_default();
    scheduler.policy = (enum policy)config->policy;
    scheduler.workers = workers;
    scheduler.batch = (unsigned)config->batch;
    scheduler.timeout = config->timeout;
    scheduler.max_wait = config->max_wait;
    scheduler.overload_wait = config->overload_wait;
    scheduler.max_queued = config->max_queued;
    return scheduler;
}

struct key_settings config_for_keys(const struct config *config)
{
    return (struct key_settings){
        .kernel = kernel_names[config->kernel],
        .tree = tree_names[config->tree],
        .allow_small_keys = config->allow_small_keys,
        .allow_small_exponent_pkcs1 = config->allow_small_exponent_pkcs1,
        .cooperative = config->cooperative,
        .measure_baseline = true,
    };
}

char *config_resolve(const char *path, const char *folder)
{
    if (folder == NULL || path[0] == '/') {
        return strdup(path);
    }
    char *joined = NULL;
    return asprintf(&joined, "%s/%s", folder, path) < 0 ? NULL : joined;
}

bool config_add_source(struct config *config, const char *path, const char *folder,
                       struct rule *rule)
{
    struct key_source *sources =
        reallocarray(config->sources, config->source_count + 1, sizeof *sources);
    if (sources == NULL) {
        return false;
    }
    config->sources = sources;
    char *resolved = config_resolve(path, folder);
    if (resolved == NULL) {
        return false;
    }
    sources[config->source_count++] = (struct key_source){resolved, rule};
    return true;
}

void config_free(struct config *config)
{
    if (config == NULL) {
        return;
    }
    for (size_t i = 0; i < config->source_count; i++) {
        free(config->sources[i].path);
    }
    policy_release(config->access);
    free(config->sources);
    free(config->passphrase_file);
    free(config->socket);
    free(config->proxy_socket);
    free(config);
}
