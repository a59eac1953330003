#include "service/machine.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Reads one of the numbers in a control group's file, counted from 0. The result is infinite if the file is missing or
 * sets no limit, which version 2 writes as "max" and version 1 as -1. */
static double read_limit(const char *folder, const char *name, int index) {
    char line[128] = "", *at = line;
    FILE *file = fopen(path_format("%s/%s", folder, name).text, "re");
    if (!file) return INFINITY;
    if (!fgets(line, sizeof line, file)) *line = '\0';
    fclose(file);
    double value = 0;
    for (int i = 0; i <= index; i++)
        value = strtod(at, &at);
    return value > 0 ? value : INFINITY;
}

/* One group's CPU quota in cores, from the files of version 2 or 1. Missing files give NaN, which fmin ignores. */
static double core_limit(const char *folder) {
    double unified = read_limit(folder, "cpu.max", 0) / read_limit(folder, "cpu.max", 1);
    return fmin(unified, read_limit(folder, "cpu.cfs_quota_us", 0) / read_limit(folder, "cpu.cfs_period_us", 0));
}

/* Above memory.max the kernel kills a process. Above memory.high it slows the whole group to a crawl, the server too.
 */
static double memory_limit(const char *folder) {
    double unified = fmin(read_limit(folder, "memory.max", 0), read_limit(folder, "memory.high", 0));
    return fmin(unified, read_limit(folder, "memory.limit_in_bytes", 0));
}

/* The lowest limit among the process's control groups and all their ancestors. */
static double tightest_limit(const char *root, double (*limit_of)(const char *folder)) {
    double tightest = INFINITY;
    FILE *groups = fopen(path_format("%s/proc/self/cgroup", root).text, "re");
    if (!groups) return tightest;
    for (char line[1024]; fgets(line, sizeof line, groups);) { /* number:controllers:path */
        char *controllers = strchr(line, ':'), *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        for (char *end = path + strcspn(path, "\n"); end; end = strrchr(path, '/')) {
            *end = '\0';
            tightest = fmin(tightest, limit_of(path_format("%s/sys/fs/cgroup/%s%s", root, controllers, path).text));
        }
    }
    fclose(groups);
    return tightest;
}

/* A quota is rounded down, since one thread too many would spend the others' time while it waits for work. */
int64_t machine_cores(const char *root) {
    cpu_set_t allowed;
    long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return size_max(1, (int64_t)fmin((double)cores, tightest_limit(root, core_limit)));
}

int64_t machine_memory_bytes(const char *root) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (int64_t)fmin(installed, tightest_limit(root, memory_limit));
}
