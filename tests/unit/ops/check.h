/* Holds back ends against the reference. It asks of them only what the Backend table promises, so it suits any device.
 */
#pragma once

#include "engine/graph/backend.h"
#include "tests/unit/ops/trial.h"

extern const OpCase OP_CASES[];
extern const size_t OP_CASE_COUNT;

/* Runs each trial of the case on each back end: on one lane, on three, and in chunks. It fails the test unless the
 * result, the loss and the moved statistics are the reference's, and the gradients its finite differences. */
void check_op_case(const OpCase *op_case, const Backend *const *backends, int backend_count);
