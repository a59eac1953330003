/* The cases of a Gaussian process's ops, for the table in cases.c. */
#pragma once

#include "tests/unit/ops/trial.h"

Value *covariance_case(Trial *trial);
Value *cholesky_case(Trial *trial);
Value *marginals_case(Trial *trial);
Value *expected_loss_case(Trial *trial);
Value *gaussian_process_case(Trial *trial);
