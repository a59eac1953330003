/* Keras's initializers. Their registry is initializer_at, in layer.h. */
#pragma once

#include "engine/graph/variables.h"

/* Gives the variable its starting values in the flat buffer. They depend only on the key and the variable. */
bool variable_initialize(const VariableTable *table, const Variable *variable, uint64_t key, void *buffer,
                         Error *error);
