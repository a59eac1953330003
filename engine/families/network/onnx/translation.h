/* A network's inference graph on its way to ONNX, each op as a few nodes.
 *
 * A value keeps its shape, channels last, with one more axis in front if it has rows. */
#pragma once

#include "engine/families/network/network.h"

typedef struct {
    const Design *design;
    const void *weights;
    const OnnxEncoders *encoders;
    OnnxGraph *graph;
    OnnxValue **values;    /* by value of the op graph */
    OnnxValue **variables; /* by variable */
} Translation;

/* Gives the op's first output, before any fused activation. */
typedef OnnxValue *OpTranslator(Translation *translation, const Op *op);

/* NULL for NULL. Not for a sparse input. */
OnnxValue *onnx_value_of(Translation *translation, const Value *value);
/* 1 where the mask lets a step through, and else 0. */
OnnxValue *onnx_mask_of(Translation *translation, const Value *mask);

/* windows.c and recurrent.c */
OpTranslator onnx_convolve, onnx_convolve_transpose, onnx_max_pool, onnx_average_pool, onnx_recurrent;
/* transformer.c */
OpTranslator onnx_attention, onnx_repeat, onnx_unit_norm;
