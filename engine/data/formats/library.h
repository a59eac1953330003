/* Loads a library when a file first needs it. Linked in, the decoders of the rarer formats and all that they need in
 * turn would slow the start of every worker. */
#pragma once

#include "engine/base/error.h"

typedef struct {
    const char *file;
    const char *names;    /* of the functions, each with its NUL */
    void *functions;      /* a struct of pointers to them, in that order */
    void (*set_up)(void); /* is called once they are there; may be NULL */
    bool is_loaded;
} Library;

#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_NAME(name) #name "\0"

/* Defines `struct_name`, with a pointer for each function that FUNCTIONS(X) lists, and `library` to fill it. */
#define LIBRARY_DEFINE(library, struct_name, file, FUNCTIONS, set_up) \
    static struct { FUNCTIONS(LIBRARY_POINTER) }(struct_name);        \
    static Library library = {file, FUNCTIONS(LIBRARY_NAME), &(struct_name), set_up}

bool library_load(Library *library, Error *error);
