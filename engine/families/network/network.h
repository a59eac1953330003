/* Networks: graphs of layers that are trained by gradient. A linear model and a Gaussian process are networks of one
 * layer, and so share these functions. */
#pragma once

#include "engine/families/family.h"
#include "engine/families/network/layers/layer.h"
#include "engine/families/network/optim/basis.h"
#include "engine/graph/executor.h"

/* Such a family's `traits`: what it has of its own. All of it is optional. */
typedef struct {
    const LayerType *layer;  /* its only one, which reads the model's settings */
    const LinkMethods *link; /* for outputs that are a distribution */
    bool (*is_one_vs_rest)(const ModelSpec *model);
    /* Checks a choice against its data, and may open its design again to suit them. */
    bool (*adapt)(Choice *choice, Arena *arena, Findings findings);
    TrainingDefaults (*training_defaults)(const Choice *choice, Arena *arena);
    /* Gives all the variables their starting values, in place of initializers. */
    bool (*start)(const Fit *fit, void *values);
    /* The coordinates in which L-BFGS searches, given the spec's l2. */
    Basis (*precondition)(const Fit *fit, double l2);
    double weight_limit;      /* a weight beyond it has diverged */
    bool has_exact_curvature; /* its layer can build BUILD_CURVATURE */
    bool needs_full_precision;
} NetworkTraits;

/* One call of a layer. */
typedef struct {
    const LayerType *type;
    const LayerSpec *config;
    const char *name, *pointer;
    int *inputs;
    int input_count;
    int layer;        /* the node whose variables it uses: its own index, unless it reuses another */
    int call_number;  /* among the calls of that layer */
    int group;        /* of features, for an input */
    bool is_implicit; /* the input of a network that names none */
    bool is_frozen;
    Shape output_shape;
} Node;

/* A design's own part. */
typedef struct {
    const NetworkTraits *traits;
    Node *nodes; /* in the spec's order; the last is the output */
    int *order;  /* in which they can run */
    int node_count;
} Network;

static inline const Network *network_of(const Design *design) {
    return design->own;
}

/* wiring.c. It gives the design a model in which every layer has its name. */
bool network_wire(Network *network, Design *design, Arena *arena, json_t *mistakes);
/* The node with this name; −1 if there is none. */
int network_find_node(const Network *network, const char *name);
/* For a name that is no layer's. */
Suggestion network_suggest_node(const Network *network, const char *name);

/* build.c */
typedef struct {
    BuildPurpose purpose;
    int node;              /* for inference: the node whose output is wanted, or NO_LAYER for the link's input */
    bool has_weights;      /* for the others: the feed has SLOT_WEIGHT */
    int64_t training_rows; /* for the others: a prior counts once among them */
    int lanes;             /* for training: if set, dense layers are split for so many, and for batches of these rows */
    int64_t batch_rows;
    bool may_round; /* for training: what its ops get as that attribute */
} GraphRequest;

/* Builds a graph in the arena. For inference it returns the result; the others end in gradients, and return NULL. */
const Value *network_build(const Design *design, GraphRequest request, Arena *arena, Graph *graph);

/* ids.c */
void network_find_ids(LayerList layers, ModelNeeds *needs, Arena *arena);
void network_check_ids(const Design *design, const Dataset *dataset, const RemoteShards *remote, json_t *mistakes);

/* predictor.c. The plan of a predictor, which tells its memory before any is taken. */
const Plan *network_plan_inference(const Design *design, int node, const Device *device, int64_t rows, int lanes,
                                   int64_t *block_rows, Arena *arena);

/* The family's table. */
bool network_declare(Design *design, Arena *arena, Findings findings);
void network_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings);
void network_check_rest(const Choice *choice, Arena *arena, Findings findings);
bool network_open(Fit *fit);
bool network_advance(Fit *fit);
void network_end_epoch(Fit *fit, int64_t finished_epochs);
void network_join_ranks(Fit *fit, Ranks *ranks);
bool network_open_predictor(Predictor *predictor, PredictorRequest request, Arena *arena, Error *error);
void network_predict(Predictor *predictor, const Source *feed, RowSet rows);
json_t *network_summarise(const Fit *fit, json_t *warnings);
OnnxValue *network_export_onnx(const Design *design, const void *weights, OnnxEncoders *encoders);
bool network_export_layout(const Design *design, LayoutKind layout, const TensorFile *ours, TensorFile *theirs,
                           Arena *arena, Error *error);

#define NETWORK_FUNCTIONS                                                                                       \
    .declare = network_declare, .check = network_check, .check_rest = network_check_rest, .open = network_open, \
    .advance = network_advance, .end_epoch = network_end_epoch, .join_ranks = network_join_ranks,               \
    .open_predictor = network_open_predictor, .predict = network_predict, .summarise = network_summarise,       \
    .save = weights_to_tensors, .load = weights_from_tensors, .export_onnx = network_export_onnx,               \
    .export_layout = network_export_layout, .runs_on_gpu = true
