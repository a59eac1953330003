/* What a forest tells people: its size, and how much of its gain each input and each of the user's columns brought. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/families/trees/trees.h"

enum { MOST_LISTED = 100 };

/* Of an input, or of a column. */
typedef struct {
    double gain;
    int64_t splits;
    int32_t index;
} Use;

static int most_gain_first(const void *left, const void *right) {
    const Use *a = left, *b = right;
    return a->gain != b->gain ? compare_doubles(b, a) : a->index - b->index;
}

/* Sorts them, and returns how many to list. */
static int32_t rank_uses(Use *uses, int32_t count) {
    int32_t used = 0;
    for (int32_t i = 0; i < count; i++) {
        uses[i].index = i;
        if (uses[i].splits > 0) uses[used++] = uses[i];
    }
    qsort(uses, (size_t)used, sizeof *uses, most_gain_first);
    return (int32_t)size_min(used, MOST_LISTED);
}

static json_t *describe_use(const Use *use, double total) {
    return json_pack("{s:o, s:I}", "gain", json_from_float(total > 0 ? (float)(use->gain / total) : 0), "splits",
                     (json_int_t)use->splits);
}

static json_t *list_columns(const Design *design, Use *uses, double total) {
    json_t *list = json_array();
    for (int32_t i = 0, count = rank_uses(uses, design->features.encoder_count); i < count; i++) {
        json_t *entry = json_pack("{s:s}", "column", design->features.encoders[uses[i].index].column);
        json_object_update_new(entry, describe_use(&uses[i], total));
        json_array_append_new(list, entry);
    }
    return list;
}

static json_t *list_inputs(const TreeInputs *inputs, Use *uses, double total) {
    json_t *list = json_array();
    for (int32_t i = 0, count = rank_uses(uses, inputs->count); i < count; i++) {
        InputColumns columns = tree_input_columns(inputs, uses[i].index);
        json_t *names = json_array();
        for (int k = 0; k < columns.count; k++)
            json_array_append_new(names, json_string(inputs->design->features.encoders[columns.encoders[k]].column));
        json_t *entry = json_pack("{s:o, s:o}", "name", tree_input_name(inputs, uses[i].index), "columns", names);
        json_object_update_new(entry, describe_use(&uses[i], total));
        json_array_append_new(list, entry);
    }
    return list;
}

/* The two columns of a pair or a ratio share its gain. */
void trees_explain(const Design *design, const void *weights, json_t *summary) {
    const TreeModel *model = weights;
    const Forest *forest = model->forest;
    SCOPED Use *by_input = memory_alloc((size_t)model->inputs->count + 1, sizeof *by_input);
    SCOPED Use *by_column = memory_alloc((size_t)design->features.encoder_count, sizeof *by_column);
    int64_t split_count = forest->starts[forest->tree_count];
    double total = 0;
    for (int64_t i = 0; i < split_count; i++) {
        int32_t input = forest->splits[i].input;
        double gain = isfinite(forest->gains[i]) ? fmax(0, forest->gains[i]) : 0;
        InputColumns columns = tree_input_columns(model->inputs, input);
        total += gain;
        by_input[input].gain += gain;
        by_input[input].splits++;
        for (int k = 0; k < columns.count; k++) {
            by_column[columns.encoders[k]].gain += gain / columns.count;
            by_column[columns.encoders[k]].splits++;
        }
    }
    json_object_set_new(summary, "trees",
                        json_pack("{s:I, s:I, s:i, s:o, s:o}", "count", (json_int_t)forest->tree_count, "leaves",
                                  (json_int_t)forest_leaf_count(forest), "input_count", model->inputs->count, "columns",
                                  list_columns(design, by_column, total), "inputs",
                                  list_inputs(model->inputs, by_input, total)));
}
