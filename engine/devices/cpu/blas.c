#include "engine/devices/cpu/blas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static Blas blas;
static bool is_usable;

static void load(void) {
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!library) return;
    int (*threading)(void) = dlsym(library, "openblas_get_parallel");
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    blas.sgemm = dlsym(library, "cblas_sgemm");
    blas.dgemm = dlsym(library, "cblas_dgemm");
    blas.ssymm = dlsym(library, "cblas_ssymm");
    blas.dsymm = dlsym(library, "cblas_dsymm");
    blas.dsyrk = dlsym(library, "cblas_dsyrk");
    blas.strmm = dlsym(library, "cblas_strmm");
    blas.dtrmm = dlsym(library, "cblas_dtrmm");
    blas.strsm = dlsym(library, "cblas_strsm");
    blas.dtrsm = dlsym(library, "cblas_dtrsm");
    blas.spotrf = dlsym(library, "spotrf_");
    blas.dpotrf = dlsym(library, "dpotrf_");
    is_usable = threading && set_threads && threading() != OPENBLAS_SEQUENTIAL && blas.sgemm && blas.dgemm;
    if (is_usable) set_threads(1);
}

const Blas *blas_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_usable ? &blas : NULL;
}
