/* A model's variables as JSON, written as they are read, since there may be millions. */
#include "engine/base/memory.h"
#include "engine/model/model.h"

#include <math.h>

static void write_number(const Tensor *tensor, int64_t index, FILE *stream) {
    double value = tensor_get(tensor, index);
    bool is_narrow = tensor->type->bytes <= 4 && (float)value == value;
    NumberText digits = is_narrow ? text_from_float((float)value) : text_from_double(value);
    fputs(isfinite(value) ? digits.text : "null", stream);
}

static void write_values(const Tensor *tensor, int axis, int64_t *index, FILE *stream) {
    if (axis == tensor->shape.rank) {
        write_number(tensor, (*index)++, stream);
        return;
    }
    putc('[', stream);
    for (int64_t i = 0; tensor_bytes(tensor) > 0 && i < tensor->shape.sizes[axis]; i++) {
        if (i > 0) putc(',', stream);
        write_values(tensor, axis + 1, index, stream);
    }
    putc(']', stream);
}

static void write_variable(const Model *model, const Tensor *tensor, bool with_values, FILE *stream) {
    const Variable *variable = model->variables[tensor - model->file->tensors];
    json_auto_t *head = json_pack("{s:s, s:o, s:s, s:b}", "name", tensor->name, "shape", shape_to_json(tensor->shape),
                                  "dtype", tensor->type->name, "trainable", !variable || variable->is_trainable);
    json_write_unclosed(stream, head);
    if (with_values) {
        fputs(",\"values\":", stream);
        write_values(tensor, 0, &(int64_t){0}, stream);
    }
    putc('}', stream);
}

bool model_write_variables(const Model *model, bool with_values, FILE *stream, Error *error) {
    fputs("{\"data\":[", stream);
    for (int i = 0; i < model->file->count; i++) {
        if (i > 0) putc(',', stream);
        write_variable(model, &model->file->tensors[i], with_values, stream);
    }
    fputs("]}", stream);
    return stream_finish(stream, error);
}

static const Tensor *find_by_part(const TensorFile *file, const char *part, Error *error) {
    Buffer names = {.limit = 500};
    Suggestion suggestion = {.word = part};
    const Tensor *found = NULL;
    int matches = 0;
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        suggestion_offer(&suggestion, tensor->name);
        if (!strstr(tensor->name, part)) continue;
        found = tensor;
        buffer_format(&names, "%s%s", matches++ ? ", " : "", tensor->name);
    }
    if (matches == 0)
        error_set(error, ERROR_NOT_FOUND, "not_found", "no variable's name has \"%.200s\" in it; %s", part,
                  suggestion_advice(&suggestion).text);
    if (matches > 1)
        error_set(error, ERROR_INVALID, "ambiguous_name", "\"%.100s\" fits %d variables: %s%s", part, matches,
                  buffer_text(&names), names.overflowed ? " and more" : "");
    buffer_free(&names);
    return matches == 1 ? found : NULL;
}

bool model_write_variable(const Model *model, const char *name, bool with_values, FILE *stream, Error *error) {
    const Tensor *tensor = safetensors_find(model->file, name);
    if (!tensor && !(tensor = find_by_part(model->file, name, error))) return false;
    write_variable(model, tensor, with_values, stream);
    return stream_finish(stream, error);
}
