/* Reads cgroup CPU quotas from mock file systems. */
#define _XOPEN_SOURCE 700

#include "base/platform.h"
#include "harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void write_file(const char *root, const char *name, const char *text)
{
    char path[1024];
    snprintf(path, sizeof path, "%s%s%s", root, *name == '/' ? "" : "/sys/fs/cgroup/", name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* `files` holds pairs of a name below /sys/fs/cgroup and its text, and ends with NULL. */
static int quota_of(const char *groups, const char *const *files)
{
    char root[512];
    const char *parent = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/conv-test-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    REQUIRE(mkdtemp(root));
    if (groups)
        write_file(root, "/proc/self/cgroup", groups);
    for (; *files; files += 2)
        write_file(root, files[0], files[1]);
    const int cpus = convi_system_cpu_quota(root);
    REQUIRE(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return cpus;
}

#define QUOTA(groups, ...) quota_of(groups, (const char *const[]){__VA_ARGS__, NULL})

TEST(quota_of_a_container)
{
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "200000 100000\n"), 2);
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "150000 100000\n"), 2);
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "1000 100000\n"), 1);
    CHECK_EQUAL(QUOTA(NULL, "cpu.max", "200000 100000\n"), 2);
    CHECK_EQUAL(QUOTA("4:cpu,cpuacct:/docker/1f\n", "cpu/cpu.cfs_quota_us", "200000\n",
                      "cpu/cpu.cfs_period_us", "100000\n"),
                2);
}

TEST(quota_of_a_service_is_the_least_of_its_ancestors)
{
    CHECK_EQUAL(QUOTA("0::/a.slice/b.service\n", "a.slice/cpu.max", "300000 100000\n",
                      "a.slice/b.service/cpu.max", "max 100000\n"),
                3);
    CHECK_EQUAL(QUOTA("0::/a.slice/b:c\n", "a.slice/cpu.max", "300000 100000\n",
                      "a.slice/b:c/cpu.max", "100000 50000\n"),
                2);
    CHECK_EQUAL(QUOTA("5:cpuset:/other\n4:cpuacct,cpu:/a/b\n0::/a/b\n", "cpu/cpu.cfs_quota_us",
                      "-1\n", "cpu/cpu.cfs_period_us", "100000\n", "cpu/a/b/cpu.cfs_quota_us",
                      "200000\n", "cpu/a/b/cpu.cfs_period_us", "100000\n",
                      "cpu/other/cpu.cfs_quota_us", "100000\n", "cpu/other/cpu.cfs_period_us",
                      "100000\n"),
                2);
}

TEST(quota_is_none_where_the_files_say_nothing)
{
    CHECK_EQUAL(QUOTA(NULL, NULL), INT_MAX);
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "max 100000\n"), INT_MAX);
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "200000 0\n"), INT_MAX);
    CHECK_EQUAL(QUOTA("0::/\n", "cpu.max", "9223372036854775807 2\n"), INT_MAX);
    CHECK_EQUAL(QUOTA("nonsense\n:/\n", "cpu.max", ""), INT_MAX);
}
