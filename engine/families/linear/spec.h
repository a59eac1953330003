/* The spec of a linear model, for those who write one. */
#pragma once

#include "engine/spec/spec.h"

/* With its defaults. */
const ModelSpec *linear_spec_new(Arena *arena);
