/* Loaded with LD_PRELOAD, this makes writes, syncs and renames under a data directory fail.
 *
 * FAULT_FOLDER is that directory. FAULT_PLAN is a file with a Plan, which the server, its workers and the test all
 * map, so that the test can say which call fails, and see how many there were. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef struct {
    _Atomic int64_t calls;
    _Atomic int64_t first, last;  /* the calls that fail, counted from 1 */
    _Atomic int64_t cause;        /* their errno */
    _Atomic int64_t looks_full;   /* whether statvfs finds no room */
    _Atomic int64_t only_in_jobs; /* whether calls count and fail only under jobs/ */
    _Atomic int64_t free_bytes;   /* what statvfs finds, unless it is 0 */
} Plan;

static Plan *plan;
static const char *folder;

__attribute__((constructor)) static void map_plan(void) {
    const char *path = getenv("FAULT_PLAN");
    folder = getenv("FAULT_FOLDER");
    int descriptor = path && folder ? open(path, O_RDWR) : -1;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (plan == MAP_FAILED) abort();
    close(descriptor);
}

static bool path_fails(const char *path) {
    if (!plan || strncmp(path, folder, strlen(folder)) != 0) return false;
    if (plan->only_in_jobs && !strstr(path + strlen(folder), "/jobs/")) return false;
    int64_t call = ++plan->calls;
    if (call < plan->first || call > plan->last) return false;
    errno = (int)plan->cause;
    return true;
}

static bool descriptor_fails(int descriptor) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && path_fails(path);
}

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones
ssize_t write(int descriptor, const void *bytes, size_t length) {
    return descriptor_fails(descriptor) ? -1 : REAL(write)(descriptor, bytes, length);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t length, off_t offset) {
    return descriptor_fails(descriptor) ? -1 : REAL(pwrite)(descriptor, bytes, length, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t offset) {
    return descriptor_fails(descriptor) ? -1 : REAL(pwrite64)(descriptor, bytes, length, offset);
}

int fsync(int descriptor) {
    return descriptor_fails(descriptor) ? -1 : REAL(fsync)(descriptor);
}

int fdatasync(int descriptor) {
    return descriptor_fails(descriptor) ? -1 : REAL(fdatasync)(descriptor);
}

int rename(const char *from, const char *to) {
    return path_fails(to) ? -1 : REAL(rename)(from, to);
}

int statvfs(const char *path, struct statvfs *disk) {
    int result = REAL(statvfs)(path, disk);
    if (result == 0 && plan->free_bytes) disk->f_bavail = (fsblkcnt_t)plan->free_bytes / disk->f_frsize;
    if (result == 0 && plan->looks_full) disk->f_bavail = 0;
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
