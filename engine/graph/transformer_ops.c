#include "engine/graph/transformer_ops.h"

Value *op_attention(Graph *graph, Value *queries, Value *keys, Value *values, Value *mask, Attention attention) {
    return graph_emit(graph, (Op){OP_ATTENTION, .inputs = {queries, keys, values, mask},
                                  .outputs = {graph_like(graph, queries)}, .attributes.attention = attention});
}

Value *op_repeat(Graph *graph, Value *x, Value *like, Shape shape) {
    return graph_emit(graph, (Op){OP_REPEAT, .inputs = {x, like}, .outputs = {graph_rows(graph, like, shape)}});
}

Value *op_unit_norm(Graph *graph, Value *x) {
    return graph_emit(graph, (Op){OP_UNIT_NORM, .inputs = {x}, .outputs = {graph_like(graph, x)}});
}
