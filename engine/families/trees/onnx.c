/* A forest as one TreeEnsembleRegressor, of the domain ai.onnx.ml. A tree's splits are its first nodes, and its leaves
 * the rest. */
#include "engine/base/memory.h"
#include "engine/families/trees/trees.h"

enum { LEAST_NODE_BYTES = 25, LEAST_VALUE_BYTES = 11 };

/* The operator's attributes, which are parallel lists. */
typedef struct {
    int64_t count;
    int64_t *trees, *numbers, *inputs, *left, *right, *missing_goes_left;
    float *thresholds;
    const char **modes;
} Nodes;

typedef struct {
    int64_t count;
    int64_t *trees, *nodes, *outputs;
    float *values;
} LeafValues;

static bool make_room(OnnxGraph *graph, int64_t node_count, int64_t value_count, Nodes *nodes, LeafValues *leaves) {
    if (node_count * LEAST_NODE_BYTES + value_count * LEAST_VALUE_BYTES > ONNX_MOST_BYTES) {
        error_set(graph->error, ERROR_INVALID, "not_in_onnx", "the trees are more than an ONNX file's 2 GiB");
        return false;
    }
    int64_t **node_lists[] = {&nodes->trees, &nodes->numbers, &nodes->inputs,
                              &nodes->left,  &nodes->right,   &nodes->missing_goes_left};
    int64_t **leaf_lists[] = {&leaves->trees, &leaves->nodes, &leaves->outputs};
    for (size_t i = 0; i < COUNT_OF(node_lists); i++)
        *node_lists[i] = arena_try_alloc(graph->arena, node_count, sizeof(int64_t), graph->error);
    for (size_t i = 0; i < COUNT_OF(leaf_lists); i++)
        *leaf_lists[i] = arena_try_alloc(graph->arena, value_count, sizeof(int64_t), graph->error);
    nodes->thresholds = arena_try_alloc(graph->arena, node_count, sizeof *nodes->thresholds, graph->error);
    nodes->modes = arena_try_alloc(graph->arena, node_count, sizeof *nodes->modes, graph->error);
    leaves->values = arena_try_alloc(graph->arena, value_count, sizeof *leaves->values, graph->error);
    return !error_is_set(graph->error);
}

static int64_t node_of(Tree tree, int child) {
    return child >= 0 ? child : tree.split_count + ~child;
}

static void list_nodes(Nodes *nodes, Tree tree, int64_t index, const int64_t *places) {
    for (int number = 0; number <= 2 * tree.split_count; number++) {
        int64_t at = nodes->count++;
        nodes->trees[at] = index;
        nodes->numbers[at] = number;
        nodes->modes[at] = number < tree.split_count ? "BRANCH_LEQ" : "LEAF";
        if (number >= tree.split_count) continue;
        const Split *split = &tree.splits[number];
        nodes->inputs[at] = places[split->input];
        nodes->thresholds[at] = split->threshold;
        nodes->left[at] = node_of(tree, split->children[0]);
        nodes->right[at] = node_of(tree, split->children[1]);
        nodes->missing_goes_left[at] = !split->missing_goes_right;
    }
}

static void list_leaf_values(LeafValues *leaves, Tree tree, int64_t index, int64_t width) {
    for (int64_t i = 0; i < (tree.split_count + 1) * width; i++) {
        int64_t at = leaves->count++;
        leaves->trees[at] = index;
        leaves->nodes[at] = tree.split_count + i / width;
        leaves->outputs[at] = i % width;
        leaves->values[at] = tree.values[i];
    }
}

static OnnxValue *add_ensemble(OnnxValue *x, const Nodes *nodes, const LeafValues *leaves, int64_t width) {
    OnnxValue *sum = ONNX("TreeEnsembleRegressor", x);
    sum->is_classical = true;
    onnx_with_list(sum, "nodes_treeids", ONNX_INT64, nodes->trees, nodes->count);
    onnx_with_list(sum, "nodes_nodeids", ONNX_INT64, nodes->numbers, nodes->count);
    onnx_with_list(sum, "nodes_modes", ONNX_STRING, nodes->modes, nodes->count);
    onnx_with_list(sum, "nodes_featureids", ONNX_INT64, nodes->inputs, nodes->count);
    onnx_with_list(sum, "nodes_values", ONNX_FLOAT, nodes->thresholds, nodes->count);
    onnx_with_list(sum, "nodes_truenodeids", ONNX_INT64, nodes->left, nodes->count);
    onnx_with_list(sum, "nodes_falsenodeids", ONNX_INT64, nodes->right, nodes->count);
    onnx_with_list(sum, "nodes_missing_value_tracks_true", ONNX_INT64, nodes->missing_goes_left, nodes->count);
    onnx_with_list(sum, "target_treeids", ONNX_INT64, leaves->trees, leaves->count);
    onnx_with_list(sum, "target_nodeids", ONNX_INT64, leaves->nodes, leaves->count);
    onnx_with_list(sum, "target_ids", ONNX_INT64, leaves->outputs, leaves->count);
    onnx_with_list(sum, "target_weights", ONNX_FLOAT, leaves->values, leaves->count);
    return onnx_with_integer(sum, "n_targets", width);
}

/* The base is a first tree with one leaf, so there is always a tree, and the sum has the same order as ours. */
OnnxValue *trees_export_onnx(const Design *design, const void *weights, OnnxEncoders *encoders) {
    (void)design;
    const TreeModel *model = weights;
    const Forest *forest = model->forest;
    OnnxGraph *graph = encoders->graph;
    graph->scope = "trees";
    int64_t split_count = forest->starts[forest->tree_count], leaf_count = split_count + forest->tree_count + 1;
    bool *is_wanted = trees_wanted_inputs(model, graph->arena);
    int64_t *places = arena_alloc(graph->arena, (size_t)model->inputs->count, sizeof *places);
    OnnxValue *x = tree_inputs_export(model->inputs, encoders, is_wanted, places);
    Nodes nodes = {0};
    LeafValues leaves = {0};
    if (!x || !make_room(graph, split_count + leaf_count, leaf_count * forest->width, &nodes, &leaves)) return NULL;
    for (int64_t index = 0; index <= forest->tree_count; index++) {
        Tree tree = index == 0 ? (Tree){.values = forest->base} : forest_tree(forest, index - 1);
        list_nodes(&nodes, tree, index, places);
        list_leaf_values(&leaves, tree, index, forest->width);
    }
    return add_ensemble(x, &nodes, &leaves, forest->width);
}
