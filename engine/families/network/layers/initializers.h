/* Keras's initializers. Their registry is initializer_at, in layer.h. */
#pragma once

#include "engine/families/network/spec.h"
#include "engine/graph/variables.h"

/* As in Keras, identity needs a matrix, and orthogonal two axes or more. */
bool initializer_suits(const InitializerSpec *config, Shape shape);
/* Gives the variable its starting values in the flat buffer. They depend only on the key and the variable. */
bool variable_initialize(const VariableTable *table, const Variable *variable, uint64_t key, void *buffer,
                         Error *error);
