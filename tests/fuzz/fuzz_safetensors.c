/* An uploaded model. Anyone can compute a checksum, so a file that parses is given a right one and loaded again. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/safetensors.h"
#include "engine/engine.h"
#include "engine/model.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MOST_PREDICTING_BYTES = 32 << 20 };

static FILE *create_file(Path *path) {
    int descriptor = memfd_create("model", MFD_CLOEXEC);
    *path = path_format("/proc/self/fd/%d", descriptor);
    return fdopen(descriptor, "w");
}

static void use_model(const char *path) {
    Error error = {0};
    Model *model = model_load(path, &error);
    if (!model && error.kind != ERROR_INVALID) abort();
    if (!model) return;
    FILE *nowhere = fopen("/dev/null", "we");
    json_decref(model_describe(model));
    static const char ROWS[] = "[{\"x\": 0.5, \"kind\": \"a\"}, {}]";
    model_write_variables(model, true, nowhere, &(Error){0});
    Dataset *dataset = dataset_from_input(&(PredictionInput){INPUT_ROWS, ROWS, strlen(ROWS)},
                                          model_decoded_schema(model), NULL, &error);
    if (dataset && model_memory_bytes(model) < MOST_PREDICTING_BYTES)
        model_predict(model, dataset, &(PredictOptions){.model_id = "m"}, nowhere, &error);
    if (dataset) dataset_close(dataset);
    fclose(nowhere);
    model_free(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static bool is_ready;
    if (!is_ready) engine_start();
    is_ready = true;

    Path given_path, signed_path;
    FILE *given = create_file(&given_path), *signed_file = create_file(&signed_path);
    fwrite(bytes, 1, length, given);
    fflush(given);
    use_model(given_path.text);

    Error error = {0};
    TensorFile file;
    if (safetensors_open(&file, given_path.text, &error) && file.metadata &&
        safetensors_write(signed_file, file.metadata, file.tensors, file.count, &error) && fflush(signed_file) == 0)
        use_model(signed_path.text);
    safetensors_close(&file);
    fclose(given);
    fclose(signed_file);
    return 0;
}
