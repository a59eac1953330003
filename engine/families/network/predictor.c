/* A network's inference graph, ready to run on blocks of rows. */
#include "engine/base/memory.h"
#include "engine/families/network/network.h"
#include "engine/graph/epilogues.h"

const Plan *network_plan_inference(const Design *design, int node, const Device *device, int64_t rows, int lanes,
                                   int64_t *block_rows, Arena *arena) {
    Graph graph;
    const Value *result = network_build(design, (GraphRequest){BUILD_INFERENCE, node}, arena, &graph);
    if (device->has_epilogues) graph_fuse_epilogues(&graph, result);
    *block_rows = predictor_block_rows(design, value_count(result, 1), rows, lanes);
    return plan_create(&graph, device, result, size_divide_up(*block_rows, lanes));
}

bool network_open_predictor(Predictor *predictor, PredictorRequest request, Arena *arena, Error *error) {
    const Network *network = network_of(predictor->design);
    int node = request.layer ? network_find_node(network, request.layer) : NO_LAYER, lanes = team_size(request.team);
    if (request.layer && node < 0) {
        Suggestion suggestion = network_suggest_node(network, request.layer);
        return error_set(error, ERROR_INVALID, "unknown_layer", "there is no layer \"%.200s\"; %s", request.layer,
                         suggestion_advice(&suggestion).text);
    }
    const Plan *plan = network_plan_inference(predictor->design, node, request.device, request.rows, lanes,
                                              &predictor->block_rows, arena);
    if (request.layer) predictor->shape = network->nodes[node].output_shape;
    predictor->is_hidden = request.layer && node < network->node_count - 1;
    predictor->needs = plan->needs;
    predictor->flops_per_row = plan->flops_per_row;
    predictor->memory_bytes = size_multiply(plan->workspace_bytes, lanes);
    if (request.most_bytes && predictor->memory_bytes > request.most_bytes)
        return error_set(error, ERROR_INVALID, "invalid_model",
                         "the model file is damaged: its layers: would need more than %d GiB for a prediction",
                         (int)(request.most_bytes >> 30));
    predictor->own = executor_create(plan, request.team, predictor->weights, arena, error);
    return predictor->own != NULL;
}

void network_predict(Predictor *predictor, const Source *feed, RowSet rows) {
    executor_run(predictor->own, &(Pass){.feed = feed, .rows = rows, .results = predictor->outputs});
}
