#include "server/process.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <uv.h>

#include "common/secret.h"

static void raise_to_hard_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

bool process_protect(void)
{
    raise_to_hard_limit(RLIMIT_NOFILE);
    raise_to_hard_limit(RLIMIT_MEMLOCK);
    secret_lock_process();
    signal(SIGPIPE, SIG_IGN); /* the log's reader may go away */
    const struct rlimit none = {0, 0};
    return setrlimit(RLIMIT_CORE, &none) == 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0;
}

size_t process_descriptor_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

/* The number at this position, from 0, on a file's first line. "max" and a missing file give 0. */
static long long read_number(const char *folder, const char *name, int position)
{
    char text[PATH_MAX + NAME_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (file == NULL) {
        return 0;
    }
    char *next = fgets(text, sizeof text, file);
    fclose(file);
    long long number = 0;
    for (int i = 0; next != NULL && i <= position; i++) {
        number = strtoll(next, &next, 10);
    }
    return number;
}

static unsigned quota_of(const char *folder, bool unified)
{
    long long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota > 0 && period > 0 ? (unsigned)((quota + period - 1) / period) : UINT_MAX;
}

static unsigned tightest_quota(const char *root, char *group, bool unified)
{
    unsigned cores = UINT_MAX;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu", group);
        unsigned quota = quota_of(folder, unified);
        cores = quota < cores ? quota : cores;
        char *slash = strrchr(group, '/');
        if (slash == NULL) {
            return cores;
        }
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers)
{
    while (controllers != NULL) {
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) {
            return true;
        }
    }
    return false;
}

unsigned cgroup_cores(const char *membership, const char *root)
{
    unsigned cores = UINT_MAX;
    FILE *file = fopen(membership, "re");
    if (file == NULL) {
        return cores;
    }
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file) != NULL) {
        /* "0::/group" in version 2, and "4:cpu,cpuacct:/group" in version 1. */
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group == NULL) {
            continue;
        }
        bool unified = controllers[0] == '\0';
        if (unified || lists_cpu(controllers)) {
            unsigned quota = tightest_quota(root, group, unified);
            cores = quota < cores ? quota : cores;
        }
    }
    fclose(file);
    return cores;
}

unsigned process_cores(void)
{
    unsigned affinity = uv_available_parallelism();
    unsigned quota = cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    return quota < affinity ? quota : affinity;
}
