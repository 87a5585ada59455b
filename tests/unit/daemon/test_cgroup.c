/* The default number of workers, from folders laid out like the kernel's. */
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "server/process.h"

static char folder[] = "/tmp/batchrsa-cgroup-XXXXXX";

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void version_2_takes_the_tightest_quota_above(void **state)
{
    (void)state;
    mkdir("slice", 0700);
    mkdir("slice/unit", 0700);
    put("membership", "0::/slice/unit\n");
    put("slice/unit/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_cores("membership", "."), UINT_MAX);
    put("slice/unit/cpu.max", "800000 100000\n");
    assert_int_equal(cgroup_cores("membership", "."), 8);
    put("slice/cpu.max", "250000 100000\n");
    assert_int_equal(cgroup_cores("membership", "."), 3);
    put("membership", "0::/\n");
    assert_int_equal(cgroup_cores("membership", "slice"), 3);
}

static void version_1_in_a_container_that_sees_only_its_own_group(void **state)
{
    (void)state;
    mkdir("cpu", 0700);
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("membership", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n");
    assert_int_equal(cgroup_cores("membership", "."), UINT_MAX);
    put("cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(cgroup_cores("membership", "."), 1);
    put("membership", "5:cpuset:/x\nnonsense\n");
    assert_int_equal(cgroup_cores("membership", "."), UINT_MAX);
    assert_int_equal(cgroup_cores("missing", "."), UINT_MAX);
}

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) != NULL ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_quota_above),
        cmocka_unit_test(version_1_in_a_container_that_sees_only_its_own_group),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
