/* Boosted trees as a family: an epoch is one round, which adds one tree.
 *
 *     feed ─ inputs/ ─► float32 inputs ─┬─ binned_table ─► bins ─ booster ─► forest
 *                                       └─ forest ─► outputs */
#pragma once

#include "engine/families/trees/compact_forest.h"
#include "engine/families/trees/inputs/inputs.h"

/* One fold's weights. */
typedef struct {
    const TreeInputs *inputs;
    Forest *forest;
    int64_t inherited_trees;      /* from init.from, and so before the first epoch */
    int64_t revision;             /* counts the changes other than a new tree */
    const CompactForest *compact; /* NULL while it grows, or if it has no such form */
} TreeModel;

static inline const TreesSpec *trees_spec_of(const Design *design) {
    return (const TreesSpec *)design->model;
}

/* Speeds are worked out in cycles, and the engine asks for them as the arithmetic that a core does in that time. */
enum { FLOPS_PER_CYCLE = 12 };

/* family.c */
TreeModel *tree_model_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error);

/* defaults.c. Fills in what the spec leaves out of the model, the regularization and the training. */
void trees_choose(Choice *choice, const Fold *fold, Arena *arena);

/* check.c */
void trees_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings);
void trees_check_rest(const Choice *choice, Arena *arena, Findings findings);
/* Of a settled spec, with no constraints yet. */
BoosterSettings trees_booster_settings(const Spec *spec, const TreesSpec *model);
/* About, for one round on so many rows and inputs. */
double trees_round_cycles(const TreesSpec *model, int64_t rows, int64_t inputs);

/* fit.c */
bool trees_open(Fit *fit);
bool trees_advance(Fit *fit);
/* By input, the way that the output must go as it rises; NULL if the design has no constraints. */
const int8_t *trees_find_directions(const TreeInputs *inputs, Arena *arena);

/* predictor.c */
/* By input: whether a split reads it, or one that is derived from it. */
bool *trees_wanted_inputs(const TreeModel *model, Arena *arena);
bool trees_open_predictor(Predictor *predictor, PredictorRequest request, Arena *arena, Error *error);
void trees_predict(Predictor *predictor, const Source *feed, RowSet rows);
/* A fit's own, whose forest grows. It keeps the validation rows' outputs, and adds only the new trees to them. */
Predictor *trees_open_fit_predictor(const Fit *fit, Team *team);
/* Its outputs on the fit's training rows, [rows, width]. */
void trees_predict_training_rows(const Fit *fit, float *outputs);

/* attribution.c */
void trees_open_attributor(Attributor *attributor, const Source *background, int64_t rows, Arena *arena);
void trees_attribute(const Attributor *attributor, const Source *feed, const double *direction, double *by_encoder);

/* onnx.c and summary.c */
OnnxValue *trees_export_onnx(const Design *design, const void *weights, OnnxEncoders *encoders);
void trees_explain(const Design *design, const void *weights, json_t *summary);
