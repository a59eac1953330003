/* What a tensor column is, as its shape and a sample of its rows tell. */
#pragma once

#include "engine/prepare/labels.h"

typedef enum {
    TENSOR_PLAIN,    /* its elements are in no telling order, or it is no dense tensor at all */
    TENSOR_PICTURE,  /* [height, width], with or without channels */
    TENSOR_READINGS, /* [steps], likewise */
} TensorKind;

typedef struct {
    const Column *column;
    TensorKind kind;
    Shape extent;     /* its shape, less the channels */
    int64_t channels; /* 1 if it has no axis of them */
    bool has_channels_first;
} TensorTraits;

TensorTraits tensor_traits(const Dataset *dataset, const Column *column);
/* Fills in the mean and the variance of each channel. */
void tensor_measure_channels(const TensorTraits *tensor, RowSet rows, double *means, double *variances);
/* Whether the classes look alike from the left and from the right, as cats do and letters do not. */
bool pictures_may_be_mirrored(const TensorTraits *pictures, RowSet rows, const Target *target, const Labels *labels);
