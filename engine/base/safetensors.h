/* The safetensors format, which holds models and checkpoints: a JSON header, and then the tensors' bytes. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/element.h"
#include "engine/base/files.h"
#include "engine/base/shape.h"

#include <stdio.h>

enum { SAFETENSORS_MOST_HEADER_BYTES = 32 << 20 };

typedef struct {
    const char *code; /* "F32" */
    const char *name; /* "float32" */
    int64_t bytes;
    double (*read)(const char *element);
} TensorType;

extern const TensorType *const TENSOR_FLOAT32, *const TENSOR_FLOAT64, *const TENSOR_INT64, *const TENSOR_UINT8;
extern const TensorType *const TENSOR_INT32, *const TENSOR_INT16;

static inline const TensorType *tensor_type_of(ElementType type) {
    return type == ELEMENT_FLOAT32 ? TENSOR_FLOAT32 : TENSOR_FLOAT64;
}

typedef struct {
    const char *name;
    const TensorType *type;
    Shape shape;
    const char *bytes; /* not aligned */
} Tensor;

static inline double tensor_get(const Tensor *tensor, int64_t index) {
    return tensor->type->read(tensor->bytes + index * tensor->type->bytes);
}

int64_t tensor_bytes(const Tensor *tensor);

typedef struct {
    Mapping mapping;
    json_t *header;
    const json_t *metadata; /* an object of texts, or NULL */
    Tensor *tensors;        /* in the order of their bytes */
    int count;
    bool is_verified; /* it carries our checksum, and that holds */
} TensorFile;

/* Checks that the header and the bytes agree, and the checksum if there is one. Close it in any case. */
bool safetensors_open(TensorFile *file, const char *path, Error *error);
/* The same for bytes that outlive it. */
bool safetensors_view(TensorFile *file, const char *bytes, int64_t length, Error *error);
void safetensors_close(TensorFile *file);
/* The same, closed with the arena; NULL on error. */
const TensorFile *safetensors_open_in(Arena *arena, const char *path, Error *error);
/* NULL if there is none. */
const Tensor *safetensors_find(const TensorFile *file, const char *name);

/* Both add a checksum to the metadata, an object of texts. Saving is atomic. */
bool safetensors_save(const char *path, const json_t *metadata, const Tensor *tensors, int count, Error *error);
bool safetensors_write(FILE *stream, const json_t *metadata, const Tensor *tensors, int count, Error *error);
