#include "engine/data/formats/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool find_functions(const Library *library) {
    void *handle = dlopen(library->file, RTLD_NOW);
    char *place = library->functions;
    for (const char *name = library->names; handle && *name; name += strlen(name) + 1, place += sizeof(void *)) {
        void *function = dlsym(handle, name);
        if (!function) return false;
        memcpy(place, &function, sizeof function);
    }
    return handle != NULL;
}

bool library_load(Library *library, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!library->is_loaded && find_functions(library)) {
        if (library->set_up) library->set_up();
        library->is_loaded = true;
    }
    bool is_loaded = library->is_loaded;
    pthread_mutex_unlock(&lock);
    return is_loaded || error_set(error, ERROR_INTERNAL, "no_library", "this file needs %s to be installed: %s",
                                  library->file, dlerror());
}
