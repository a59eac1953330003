/* The files of a model's folder that are of use, out of a zip or a tar. */
#pragma once

#include "engine/base/name_map.h"
#include "engine/base/safetensors.h"
#include "engine/data/span.h"

typedef struct {
    Arena *arena;
    Error *error;
    NameMap index_by_name; /* from the top of the folder */
    Span *contents;
    const char *other_weights; /* the name of a file of weights that is not safetensors; may be NULL */
} Folder;

/* The top of the folder is where the outermost config.json lies. All of it lives in the arena. */
bool folder_unpack(Folder *folder, const char *archive_path, const char *scratch_folder, Arena *arena, Error *error);
/* The content must last as long as the folder. */
void folder_add(Folder *folder, const char *name, Span content);

/* It has no bytes if there is no such file. */
Span folder_file(const Folder *folder, const char *name);
/* NULL if there is no such file, and after an error. */
const json_t *folder_json(const Folder *folder, const char *name);

/* Sets the error, and returns false. */
#define folder_refuse(folder, ...) error_set((folder)->error, ERROR_INVALID, "invalid_model_folder", __VA_ARGS__)
