#include "engine/families/trees/trees.h"

static const char INHERITED_TREES[] = "inherited_trees";

static bool declare(Design *design, Arena *arena, Findings findings) {
    if (target_is_forecast(design->target))
        return mistake_add(findings.mistakes, "/model/type",
                           "trees read one row at a time, and a forecast a window of them; leave the model out");
    if (design->dtype != ELEMENT_FLOAT32)
        return mistake_add(findings.mistakes, "/dtype", "trees have their thresholds and values in float32");
    tree_inputs_declare(design, arena);
    return true;
}

static TensorFile save(const Design *design, const void *weights, Arena *arena) {
    (void)design;
    const TreeModel *model = weights;
    TensorFile tensors = {0};
    *ARENA_PUSH(arena, tensors.tensors, tensors.count) =
        (Tensor){INHERITED_TREES, TENSOR_INT64, SHAPE(1), (const char *)&model->inherited_trees};
    tree_inputs_save(model->inputs, &tensors, arena);
    forest_save(model->forest, &tensors, arena);
    return tensors;
}

TreeModel *tree_model_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error) {
    TreeModel model = {tree_inputs_load(design, tensors, arena, error)};
    if (!model.inputs) return NULL;
    model.forest = forest_create(design->link.width, model.inputs->count, arena);
    if (!forest_load(model.forest, tensors, error)) return NULL;
    const Tensor *inherited = safetensors_find(tensors, INHERITED_TREES);
    double count = inherited && shape_equals(inherited->shape, SHAPE(1)) ? tensor_get(inherited, 0) : -1;
    if (!(count >= 0 && count <= (double)model.forest->tree_count)) {
        error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: %s: is not a number of its trees",
                  INHERITED_TREES);
        return NULL;
    }
    model.inherited_trees = (int64_t)count;
    return ARENA_COPY(arena, &model);
}

static void *load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error) {
    TreeModel *model = tree_model_load(design, tensors, arena, error);
    if (model) model->compact = compact_forest_of(model->forest, arena);
    return model;
}

static bool scale_outputs(const Design *design, void *weights, double factor) {
    (void)design;
    TreeModel *model = weights;
    if (!model) return true;
    forest_scale(model->forest, factor);
    model->revision++;
    return true;
}

static void keep_epochs(const Design *design, void *weights, int64_t epochs) {
    (void)design;
    TreeModel *model = weights;
    model->forest->tree_count = size_min(model->forest->tree_count, model->inherited_trees + epochs);
    model->revision++;
}

#define SHARE BETWEEN(0, 1), .above_minimum = true

static const Field FIELDS[] = {
    {FIELD(TreesSpec, shape), NULL,
     "How a tree grows: by its best leaf; by levels whose leaves share one split; or by its best leaf, with one random "
     "threshold for each column.",
     CHOICES("leaf_wise", "symmetric", "randomized")},
    {FIELD(TreesSpec, learning_rate), NULL, "The share of its Newton step that a leaf takes.", SHARE},
    {FIELD(TreesSpec, max_leaves), NULL,
     "In one tree. A spec that names it gets plain trees by default: on its own columns, with no sampling or noise.",
     BETWEEN(2, MOST_LEAVES)},
    {FIELD(TreesSpec, max_depth), NULL, "The most splits on the way to a leaf.", BETWEEN(1, MOST_LEAVES)},
    {FIELD(TreesSpec, min_leaf_rows), NULL, "The fewest rows in a leaf, of those that its tree is grown on.",
     BETWEEN(1, 1e9)},
    {FIELD(TreesSpec, bins), NULL, "A column is split only between so many of its quantiles.", BETWEEN(2, MOST_BINS)},
    {FIELD(TreesSpec, row_share), NULL, "Of the rows, drawn for each tree.", SHARE},
    {FIELD(TreesSpec, column_share), NULL, "Of the columns, drawn for each leaf or level; at least three are.", SHARE},
    {FIELD(TreesSpec, gain), NULL,
     "What a side's squared gradient is divided by to judge a split: the loss's curvature there, or its rows' weight.",
     CHOICES("hessian", "rows")},
    {FIELD(TreesSpec, noise), NULL,
     "Added at random to the root of each split's gain. At 1 it is about what a split gains by chance.",
     BETWEEN(0, 1000)},
    {MAP(TreesSpec, monotone), NULL,
     "By a column of numbers: 1 if the prediction must never fall as it rises, or -1 if it must never rise.",
     .fields = TABLE({ITEM(int64_t), BETWEEN(-1, 1)})},
    {SECTION(TreesSpec, inputs), NULL, "What the trees are given beside the table's numbers.",
     .fields = TREE_INPUT_FIELDS},
    {0},
};

const Family TREES_FAMILY = {
    {"trees", FIELDS, "Gradient-boosted trees. An epoch adds one tree. What is left out is chosen to suit the data.",
     sizeof(TreesSpec)},
    ELEMENT_FLOAT32,
    .declare = declare,
    .check = trees_check,
    .open = trees_open,
    .advance = trees_advance,
    .predict = trees_predict,
    .save = save,
    .load = load,
    .why_unsharded = "each party would grow other trees, which cannot be averaged",
    .has_no_optimizer = true,
    .find_needs = tree_inputs_find_needs,
    .check_rest = trees_check_rest,
    .scale_outputs = scale_outputs,
    .truncate = keep_epochs,
    .open_predictor = trees_open_predictor,
    .explain = trees_explain,
    .open_attributor = trees_open_attributor,
    .attribute = trees_attribute,
    .export_onnx = trees_export_onnx,
};

TreesSpec *trees_spec_new(TreeShape shape, Arena *arena) {
    return ARENA_COPY(arena, (&(TreesSpec){{&TREES_FAMILY.variant}, some_choice(shape)}));
}
