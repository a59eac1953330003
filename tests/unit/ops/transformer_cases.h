/* The cases of a transformer's ops, for the table in cases.c. */
#pragma once

#include "tests/unit/ops/trial.h"

Value *attention_case(Trial *trial);
Value *repeat_case(Trial *trial);
Value *unit_norm_case(Trial *trial);
Value *padded_transformer_case(Trial *trial);
