#include "store/reclaim.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

/* Beyond these, the caller waits for the disk, so that no run of deletions uses up the threads or descriptors. */
enum { MOST_REMOVALS = 4, MOST_HELD = 8 };

typedef struct {
    int descriptors[MOST_HELD];
    int count;
} HeldFiles;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_ended = PTHREAD_COND_INITIALIZER;
static int removals; /* under way */

static void hold(HeldFiles *held, const char *path) {
    int descriptor = held->count < MOST_HELD ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (descriptor >= 0) held->descriptors[held->count++] = descriptor;
}

/* A file, or a folder and the first files in it. */
static HeldFiles *hold_all(const char *path) {
    HeldFiles *held = memory_alloc(1, sizeof *held);
    hold(held, path);
    FolderListing listing = folder_list(path, &(Error){0});
    for (int i = 0; i < listing.count; i++)
        hold(held, path_format("%s/%s", path, listing.entries[i]->d_name).text);
    folder_listing_free(&listing);
    return held;
}

static void *release(void *argument) {
    HeldFiles *held = argument;
    for (int i = 0; i < held->count; i++)
        close(held->descriptors[i]);
    free(held);
    pthread_mutex_lock(&lock);
    removals--;
    pthread_cond_broadcast(&has_ended);
    pthread_mutex_unlock(&lock);
    return NULL;
}

bool reclaim_remove(const char *path, Error *error) {
    pthread_mutex_lock(&lock);
    bool has_room = removals++ < MOST_REMOVALS;
    pthread_mutex_unlock(&lock);
    HeldFiles *held = hold_all(path);
    bool is_removed = path_remove(path, error);
    pthread_t thread;
    if (has_room && held->count > 0 && pthread_create(&thread, NULL, release, held) == 0)
        pthread_detach(thread);
    else
        release(held);
    return is_removed;
}

void reclaim_wait(void) {
    pthread_mutex_lock(&lock);
    while (removals > 0)
        pthread_cond_wait(&has_ended, &lock);
    pthread_mutex_unlock(&lock);
}
