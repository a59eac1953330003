/* The columns that an embedding reads: they hold ids, which are never scaled and must fit its table. */
#include "engine/base/memory.h"
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/network.h"
#include "engine/prepare/backbone.h"

/* The input_dim of an embedding, which may be inside a wrapper; 0 for any other layer. */
static int64_t id_count_of(const LayerSpec *layer) {
    return layer->layer ? layer->layer->input_dim : layer->input_dim;
}

/* The encoders come before the graph, so the layers are followed in the spec. A layer that has ids reads one other.
 * NULL for the implicit input. */
static const LayerSpec *input_behind(LayerList layers, const NameMap *index_by_name, int64_t index) {
    for (int64_t hops = layers.count; hops > 0 && index >= 0; hops--) {
        const LayerSpec *layer = layers.items[index];
        if (layer->type == &INPUT_LAYER) return layer;
        index = layer->inputs.items ? name_map_find(index_by_name, layer->inputs.items[0]) : index - 1;
    }
    return NULL;
}

static void keep_least(int64_t *least, int64_t count) {
    if (*least == 0 || count < *least) *least = count;
}

void network_find_ids(LayerList layers, ModelNeeds *needs, Arena *arena) {
    NameMap index_by_name = {0};
    for (int64_t i = 0; i < layers.count; i++)
        if (layers.items[i]->name) *name_map_slot(&index_by_name, arena, layers.items[i]->name) = i;
    for (int64_t i = 0; i < layers.count; i++) {
        int64_t reused = name_map_find(&index_by_name, layers.items[i]->reuse);
        int64_t id_count = id_count_of(layers.items[reused >= 0 ? reused : i]);
        if (id_count == 0) continue;
        const LayerSpec *input = input_behind(layers, &index_by_name, i);
        Names columns = input ? input->columns : (Names){0};
        if (!columns.items) keep_least(&needs->id_count, id_count);
        for (int64_t k = 0; columns.items && k < columns.count; k++)
            keep_least(name_map_slot(&needs->id_counts, arena, columns.items[k]), id_count);
    }
}

/* 0 for an encoder that gives no tokens. */
static int64_t token_count_of(const Encoder *encoder) {
    if (encoder->encoding == &SUBWORDS_ENCODING) return subwords_id_count(encoder);
    return encoder->encoding == &TOKENS_ENCODING ? tokens_id_count(encoder) : 0;
}

/* Shards on other machines all refuse together, or a few jobs with other limits would find each one's maximum. */
static void check_ids_of(const Node *node, const Encoder *encoder, const Column *column, const RemoteShards *remote,
                         json_t *mistakes) {
    double limit = (double)id_count_of(node->config);
    if ((double)token_count_of(encoder) > limit)
        mistake_add(mistakes, node->pointer,
                    "embedding \"%s\" needs an input_dim of %lld or more for the tokens of \"%.200s\"", node->name,
                    (long long)token_count_of(encoder), column->name);
    if (encoder->encoding != &NUMBER_ENCODING && encoder->encoding != &TENSOR_ENCODING) return;
    if (encoder->center != 0 || encoder->spread != 1)
        mistake_add(mistakes, node->pointer,
                    "embedding \"%s\" takes ids, but \"%.200s\" is scaled, by its divisor or as init.from had it",
                    node->name, column->name);
    else if (!remote_any(remote, column->minimum < 0 || column->maximum >= limit || !column->is_whole))
        return;
    else if (remote)
        mistake_add(mistakes, node->pointer,
                    "embedding \"%s\" takes whole numbers from 0 to %.0f (input_dim less 1), and \"%.200s\" has others "
                    "at this party or another",
                    node->name, limit - 1, column->name);
    else
        mistake_add(mistakes, node->pointer,
                    "embedding \"%s\" takes whole numbers from 0 to %.0f (input_dim less 1), but \"%.200s\" runs from "
                    "%g to %g%s",
                    node->name, limit - 1, column->name, column->minimum, column->maximum,
                    column->is_whole ? "" : ", with fractions");
}

void network_check_ids(const Design *design, const Dataset *dataset, const RemoteShards *remote, json_t *mistakes) {
    const Network *network = network_of(design);
    const Features *features = &design->features;
    SCOPED bool *is_embedded = memory_alloc((size_t)features->encoder_count, sizeof *is_embedded);
    for (const Node *node = network->nodes; node < network->nodes + network->node_count; node++) {
        if (id_count_of(node->config) == 0) continue;
        const Node *input = node;
        while (input->input_count > 0)
            input = &network->nodes[input->inputs[0]];
        const FeatureGroup *group = &features->groups[input->group];
        for (const Encoder **encoder = group->encoders; encoder < group->encoders + group->encoder_count; encoder++) {
            is_embedded[*encoder - features->encoders] = true;
            check_ids_of(node, *encoder, dataset_column(dataset, (*encoder)->column), remote, mistakes);
        }
    }
    for (int i = 0; i < features->encoder_count; i++)
        if (token_count_of(&features->encoders[i]) > 0 && !is_embedded[i])
            mistake_add(mistakes, pointer_to_member("/preprocessing/columns", features->encoders[i].column).text,
                        "tokens are ids, and no embedding reads \"%.200s\"; add one, or use the hashed encoding",
                        features->encoders[i].column);
}
