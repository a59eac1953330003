/* A layer is a short graph builder: it checks its inputs' shapes, asks for its variables and emits ops.
 * It has no backward code and no device code, as both belong to the ops. */
#pragma once

#include "engine/families/network/spec.h"
#include "engine/graph/ops.h"
#include "engine/prepare/target.h"

/* What passes from one layer to the next. */
typedef struct {
    Value *value;     /* NULL if there is only a sparse part, or if the layer refused */
    Value *sparse;    /* more features, after the dense ones; only an input layer has them */
    Value *mask;      /* one for each step of a sequence, 0 where the step is padding; may be NULL */
    Value *direction; /* in a curvature graph, the value's derivative along the variables' direction */
} Signal;

typedef enum {
    BUILD_INFERENCE,
    BUILD_TRAINING,
    BUILD_CURVATURE, /* the exact Hessian product, for a model that is one linear layer */
} BuildPurpose;

typedef struct LayerType LayerType;

typedef struct {
    Graph *graph;
    BuildPurpose purpose;
    const Target *target;
    int64_t training_rows; /* unless it is for inference */
    const LayerType *type;
    const LayerSpec *config;
    const ModelSpec *model; /* for a family that is one layer */
    const char *name;       /* its variables' names start with this */
    bool is_frozen;
    const Signal *inputs;
    int input_count;
    /* A network is built once to declare its variables and to find mistakes. Later builds have neither of these. */
    VariableTable *declared;
    json_t *mistakes;
    const char *pointer;
} LayerCall;

struct LayerType {
    Variant variant;
    const char *class_name; /* Keras's, for the summary */
    Signal (*build)(const LayerCall *call);
    int axes, form;    /* for a builder that serves several types */
    bool reads_sparse; /* else a sparse part is made dense for it */
    bool merges;       /* it takes two or more inputs, not one */
    int most_inputs;   /* if it takes one or more */
    bool is_recurrent, is_wrapper;
};

/* Registries, for FIELD_VARIANT. */
VariantAt recurrent_layer_type_at, plain_layer_type_at;

/* Rows for a layer's own table. */
extern const Field LAYER_FIELDS[], KERNEL_FIELDS[];
extern const char *const ACTIVATION_NAMES[];
VariantAt initializer_at;
/* clang-format off */
#define INITIALIZER_FIELD(variable, fallback) \
    {VARIANT(LayerSpec, variable##_initializer), "\"" fallback "\"", "How the variable starts.", \
     .variants = initializer_at, .tag = "type"}
#define REGULARIZER_FIELD(variable) \
    {SECTION(LayerSpec, variable##_regularizer), NULL, "A penalty on the variable.", .fields = PENALTY_FIELDS}
#define ACTIVATION_FIELD(fallback) \
    {FIELD(LayerSpec, activation), fallback, "Applied to the output.", .choices = ACTIVATION_NAMES}
/* The options of a NumberOrList. The rest are the bounds of each number. */
#define NUMBER_OR_LIST(least_count, most_count, ...) \
    TABLE({FIELD(NumberOrList, one), __VA_ARGS__}, \
          {LIST(NumberOrList, each), BETWEEN(least_count, most_count), .fields = TABLE({ITEM(double), __VA_ARGS__})})
/* clang-format on */

/* Reports a mistake at the layer, and returns the signal of a layer that refused. */
Signal layer_refuse(const LayerCall *call, const char *format, ...) PRINTF_LIKE(2);
/* Whether the first input has this many axes; if not, it refuses, naming the shape `expected`. */
bool layer_expects_rank(const LayerCall *call, int rank, const char *expected);

/* The variable LAYER/name. With no initializer it starts as zeros, and the regularizer may be NULL too.
 * NULL, with a mistake, if an earlier call of the layer gave it another shape. */
Value *layer_variable(const LayerCall *call, const char *name, VariableKind kind, Shape shape,
                      const InitializerSpec *initializer, const PenaltySpec *regularizer);
/* Gets the kernel and, if `use_bias`, the bias of a layer that has KERNEL_FIELDS. */
bool layer_kernel_and_bias(const LayerCall *call, Shape kernel_shape, Shape bias_shape, Value **kernel, Value **bias);
/* Applies the layer's `activation` field. */
Value *layer_activate(const LayerCall *call, Value *value);
