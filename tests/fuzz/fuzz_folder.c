/* A pretrained model's folder: its files of settings, each as a line with its name and then its content up to a NUL.
 * In place of model.safetensors, "shapes" has {tensor: shape}, and those are all zeros. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/memory.h"
#include "engine/engine.h"
#include "engine/model.h"
#include "engine/pretrained/blueprint.h"

#include <unistd.h>

enum { MOST_ELEMENTS = 4096, MOST_TENSORS = 100 };

static void add_weights(Folder *folder) {
    static const float ZEROS[MOST_ELEMENTS];
    Tensor tensors[MOST_TENSORS];
    int count = 0;
    const char *name;
    json_t *shapes = (json_t *)folder_json(folder, "shapes"), *sizes;
    json_object_foreach (shapes, name, sizes) {
        Shape shape;
        if (count < MOST_TENSORS && shape_from_json(sizes, &shape) && shape_count(shape) <= MOST_ELEMENTS)
            tensors[count++] = (Tensor){name, TENSOR_FLOAT32, shape, (const char *)ZEROS};
    }
    char *bytes = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&bytes, &length);
    json_auto_t *metadata = json_object();
    safetensors_write(stream, metadata, tensors, count, &(Error){0});
    fclose(stream);
    arena_defer(folder->arena, free, bytes);
    folder_add(folder, "model.safetensors", (Span){bytes, (int64_t)length});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static bool is_ready;
    if (!is_ready) engine_start();
    is_ready = true;

    SCOPED_ARENA arena = {0};
    Error error = {0};
    Folder folder = {&arena, &error};
    Span all = span_copy(FUZZ_INPUT, &arena);
    for (char *next = (char *)all.bytes, *content; next < span_end(all); next = content + strlen(content) + 1) {
        content = strchrnul(next, '\n');
        if (*content) *content++ = '\0';
        folder_add(&folder, next, span_of(content));
    }
    add_weights(&folder);
    Path path = path_format("/tmp/traind-fuzz-folder-%d", (int)getpid());
    Model *model = !error_is_set(&error) && folder_import(&folder, path.text) ? model_load(path.text, &error) : NULL;
    if (!model && error.kind != ERROR_INVALID) abort();
    model_free(model);
    path_discard(path.text);
    return 0;
}
