/* What the daemon asks of the operating system for itself. */
#ifndef SERVER_PROCESS_H
#define SERVER_PROCESS_H

#include <stddef.h>

/* No core dumps and no tracing; as many descriptors and locked pages as the hard limits allow. */
[[nodiscard]] bool process_protect(void);

/* How many descriptors it may have open. */
size_t process_descriptor_limit(void);

/* The cores that its affinity and its cgroup allow: at least 1. */
unsigned process_cores(void);

/*
 * The tightest CPU quota, in whole cores, of a cgroup and those above it; UINT_MAX if none.
 * `membership` is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup.
 */
unsigned cgroup_cores(const char *membership, const char *root);

#endif
