#include "service/libcurl.h"

#include <dlfcn.h>

struct Libcurl curl;

bool libcurl_load(Error *error) {
    static bool is_loaded;
    if (is_loaded) return true;
    void *library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!library) library = dlopen("libcurl.so.4", RTLD_NOW);
    bool is_whole = library != NULL;
#define LOAD(name) is_whole = is_whole && (curl.name = dlsym(library, "curl_" #name));
    LIBCURL_FUNCTIONS(LOAD)
    is_loaded = is_whole && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (is_loaded) return true;
    return error_set(error, ERROR_INTERNAL, "no_libcurl",
                     "webhooks, parties and `traind pull` need libcurl 7.68 or later: install libcurl3-gnutls");
}
