/* A model in the forms that other tools read. */
#include "engine/models/model_file.h"

bool model_write_safetensors(const Model *model, const char *layout, FILE *stream, Error *error) {
    if (!text_equals(layout, "keras"))
        return error_set(error, ERROR_INVALID, "invalid_parameter", "the layout must be \"keras\"");
    return safetensors_write(stream, model->file.metadata, model->file.tensors, model->file.count, error);
}

bool model_write_onnx(const Model *model, FILE *stream, Error *error) {
    (void)model, (void)stream;
    return error_set(error, ERROR_INVALID, "no_onnx", "this build cannot write ONNX");
}
