/* Specs for the table of job_support.h, and jobs from them on either device. */
#pragma once

#include "engine/devices/cuda/gpu.h"
#include "tests/unit/job_support.h"

/* Nine steps to an epoch, the last of them short. */
#define BATCHES(epochs, more) "'training': {'epochs': " #epochs ", 'batch_size': 9" more "}"
#define NETWORK(hidden, outputs) \
    "'model': {'type': 'network', 'layers': [" hidden ", {'type': 'dense', 'units': " #outputs "}]}"
#define HIDDEN "{'type': 'dense', 'units': 16, 'activation': 'tanh'}"
#define NOISY HIDDEN ", {'type': 'batch_normalization'}, {'type': 'dropout', 'rate': 0.3}"
#define PICTURES                                                                         \
    HIDDEN ", {'type': 'reshape', 'target_shape': [2, 2, 4]}, {'type': 'random_flip'}, " \
           "{'type': 'conv2d', 'filters': 3, 'kernel_size': 3, 'padding': 'same', "      \
           "'activation': 'elu'}, {'type': 'batch_normalization'}, {'type': 'max_pooling2d'}, {'type': 'flatten'}"
#define PERCEPTRON \
    "{'type': 'dense', 'units': 16, 'activation': 'relu'}, {'type': 'dense', 'units': 8, 'activation': 'relu'}"
/* Wide enough for cuDNN, with a stride whose padding is uneven. */
#define WIDE_PICTURES                                                                                          \
    "{'type': 'dense', 'units': 128}, {'type': 'reshape', 'target_shape': [4, 4, 8]}, "                        \
    "{'type': 'conv2d', 'filters': 8, 'kernel_size': 3, 'strides': 2, 'padding': 'same', 'use_bias': false}, " \
    "{'type': 'batch_normalization'}, {'type': 'activation', 'activation': 'elu'}, {'type': 'flatten'}"
#define LINEAR "'model': {'type': 'linear'}"
#define NOISY_JOB "'target': 'size', 'optimizer': 'adam', " NETWORK(NOISY, 3) ", " BATCHES(2, "")
#define PICTURE_JOB "'target': 'size', 'optimizer': 'nesterov_momentum_sgd', " NETWORK(PICTURES, 3) ", " BATCHES(2, "")
#define PERCEPTRON_JOB "'target': 'size', 'optimizer': 'adam', " NETWORK(PERCEPTRON, 3) ", " BATCHES(2, "")
#define WIDE_PICTURE_JOB \
    "'target': 'size', 'optimizer': 'nesterov_momentum_sgd', " NETWORK(WIDE_PICTURES, 3) ", " BATCHES(2, "")
#define GP_JOB "'target': 'amount', 'model': {'type': 'gp', 'inducing_points': 6}, " BATCHES(2, "")

typedef struct {
    json_t *spec;
    Path folder;
    JobTrace trace;
} TestJob;

/* It is resolved, and has not run. It has no TF32 unless the members name that. */
TestJob job_on(const char *device, const char *dtype, const char *members);
/* To its end, which may be a failure. */
TestJob job_run_on(const char *device, const char *dtype, const char *members);
void job_free(TestJob *job);

/* Both have succeeded with the same history and result, their numbers within the tolerance. With 0, the models' files
 * are the same too. */
void assert_jobs_agree(const TestJob *job, const TestJob *expected, double tolerance);

/* Of the job on the GPU in float32, at the end of its last epoch. */
GpuTally job_tally(const char *members);
