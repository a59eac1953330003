/* What convolutions and pooling share: axes, padding, and the lengths that follow. */
#pragma once

#include "engine/families/network/layers/layer.h"

#define PER_AXIS_FIELD(name, fallback, description) \
    { EITHER(LayerSpec, name), fallback, description " One number, or one for each axis.", .fields = PER_AXIS_OPTIONS }
#define PADDING_FIELD \
    { EITHER(LayerSpec, padding), "\"valid\"", "A mode, or [before, after] for each axis.", .fields = PADDING_OPTIONS }

extern const Field PER_AXIS_OPTIONS[], PADDING_OPTIONS[];

/* The first input with its channel axis, which is added if it has none. NULL, with a mistake, for another rank. */
Value *window_input(const LayerCall *call);

/* Reads a PER_AXIS_FIELD, or takes `fallback` if it is left out. A list of another length is a mistake. */
bool window_integers(const LayerCall *call, const char *field, PerAxis given, const int64_t *fallback,
                     int64_t *numbers);

/* For each of the layer's own axes. */
typedef struct {
    int64_t sizes[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
} WindowSteps;

/* The window over `x` with the layer's padding. False, with a mistake, if it does not fit. */
bool window_over(const LayerCall *call, const Value *x, WindowSteps steps, Window *window);
/* The window whose output side is `x`, for a transposed convolution. */
bool window_under(const LayerCall *call, const Value *x, WindowSteps steps, Window *window);
