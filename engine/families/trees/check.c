/* Checking a job of trees, and working out what it takes. */
#include "engine/families/trees/leaves.h"
#include "engine/families/trees/trees.h"

/* A fit is validated about so many times, a few of them within its patience, and at least every so many rounds. */
enum { USUAL_VALIDATIONS = 100, VALIDATIONS_PER_PATIENCE = 5, LONGEST_INTERVAL = 20 };
/* Threads meet at each split, and need so many cycles of work each in between to gain by it. */
enum { LEAST_CYCLES_PER_SPLIT = 30000, CYCLES_PER_BIN = 3 };
enum { MOST_LIKELY_ROUNDS = 20000, BYTES_PER_SPLIT = sizeof(Split) + 2 * sizeof(float) };

static void refuse_unused(const Spec *spec, json_t *mistakes) {
    const RegularizationSpec *penalties = spec->regularization ? spec->regularization : &(RegularizationSpec){0};
    const TrainingSpec *training = spec->training ? spec->training : &(TrainingSpec){.shuffle = true};
    const InitSpec *init = spec->init ? spec->init : &(InitSpec){0};
    const struct {
        bool is_given;
        const char *pointer, *why;
    } unused[] = {
        {spec->optimizer, "/optimizer", "have no optimizer; their step is model.learning_rate"},
        {spec->schedule, "/schedule", "have one rate, model.learning_rate"},
        {penalties->weight_decay, "/regularization/weight_decay", "have only the penalties l1 and l2"},
        {penalties->decouple.is_set, "/regularization/decouple", "have only the penalties l1 and l2"},
        {penalties->proximal, "/regularization/proximal", "have only the penalties l1 and l2"},
        {training->batch_size.rows.is_set || training->batch_size.full.is_set, "/training/batch_size",
         "have no batches; each is grown on model.row_share of the rows"},
        {!training->shuffle, "/training/shuffle", "take their rows all at once"},
        {training->converge && training->converge->type == CONVERGE_WEIGHT_DIFF, "/training/converge/type",
         "never change once they are grown; use \"diff\" or \"abs\""},
        {spec->frozen.count > 0, "/frozen", "never change once they are grown"},
        {init->variables.keys.count > 0, "/init/variables", "have no variables"},
        {init->rename.keys.count > 0, "/init/rename", "have no layers or variables"},
        {init->skip.count > 0, "/init/skip", "have no layers or variables"},
        {spec->device == DEVICE_CUDA, "/device", "are grown on the CPU; use \"cpu\" or \"auto\""},
    };
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        if (unused[i].is_given && !mistakes_under(mistakes, unused[i].pointer))
            mistake_add(mistakes, unused[i].pointer, "does not apply: trees %s", unused[i].why);
}

static void check_monotone(const Choice *choice, json_t *mistakes) {
    const Design *design = &choice->design;
    NameMap columns = trees_spec_of(design)->monotone.keys;
    if (columns.count > 0 && design->link.loss == LOSS_SOFTMAX)
        mistake_add(mistakes, "/model/monotone",
                    "needs a prediction that can rise or fall, which a class among several cannot");
    else if (columns.count > 0 && design->link.width > 1)
        mistake_add(mistakes, "/model/monotone", "is for a model with one target");
    for (int64_t i = 0; i < columns.count; i++) {
        const char *name = key_at(columns, i);
        Pointer pointer = pointer_to_member("/model/monotone", name);
        const Encoder *encoder = features_find(&design->features, name);
        if (!encoder && prepared_find_column(choice->prepared, name, pointer.text, mistakes))
            mistake_add(mistakes, pointer.text, "would do nothing: \"%.200s\" is not a feature", name);
        if (encoder && encoder->encoding != &RAW_ENCODING && encoder->encoding != &NUMBER_ENCODING)
            mistake_add(mistakes, pointer.text,
                        "needs a column that is read as one number, and \"%.200s\" has the %s encoding", name,
                        encoder->encoding->variant.name);
    }
}

static bool has_same_target(const Target *ours, const Target *theirs) {
    return ours->task == theirs->task && names_equal(ours->columns, theirs->columns) &&
           ours->positive == theirs->positive && (!ours->classes || json_equal(ours->classes, theirs->classes));
}

static bool has_same_columns(const Features *ours, const Features *theirs) {
    for (int i = 0; i < ours->encoder_count && i < theirs->encoder_count; i++) {
        json_auto_t *own = field_encode(ENCODING_FIELD, ours->encoders[i].settings);
        json_auto_t *other = field_encode(ENCODING_FIELD, theirs->encoders[i].settings);
        if (!text_equals(ours->encoders[i].column, theirs->encoders[i].column) || !json_equal(own, other)) return false;
    }
    return ours->encoder_count == theirs->encoder_count;
}

/* As a tree that was grown under these constraints is: its leaves need no moving, and no derived input escapes them. */
static bool is_monotone(Tree tree, const TreeInputs *inputs, const int8_t *directions) {
    double masses[MOST_LEAVES] = {0};
    float values[MOST_LEAVES];
    for (int leaf = 0; leaf <= tree.split_count; leaf++) {
        masses[leaf] = tree.covers[leaf];
        values[leaf] = tree.values[leaf];
    }
    leaves_make_monotone(tree, directions, masses, values);
    for (int leaf = 0; leaf <= tree.split_count; leaf++)
        if (values[leaf] != tree.values[leaf]) return false;
    for (int i = 0; i < tree.split_count; i++) {
        const InputBlock *block = tree_input_block(inputs, tree.splits[i].input);
        if (block_is_derived(block) && (directions[block->operands[0]] || directions[block->operands[1]])) return false;
    }
    return true;
}

static bool check_origin_fold(const Design *design, const TensorFile *tensors, json_t *mistakes) {
    SCOPED_ARENA arena = {0};
    Error error = {0};
    const TreeModel *origin = tree_model_load(design, tensors, &arena, &error);
    if (!origin) return mistake_add(mistakes, "/init/from", "%s", error.detail);
    if (mistakes_under(mistakes, "/model/monotone")) return false;
    const int8_t *directions = trees_find_directions(origin->inputs, &arena);
    for (int64_t i = 0; directions && i < origin->forest->tree_count; i++)
        if (!is_monotone(forest_tree(origin->forest, i), origin->inputs, directions))
            return mistake_add(mistakes, "/model/monotone",
                               "cannot be kept: the trees of init.from were grown without it, and cannot be changed");
    return true;
}

/* New trees are added to the origin's, so those must go on meaning what they did. */
static void check_origin(const Choice *choice, json_t *mistakes) {
    const Inherited *inherited = choice->prepared->inherited;
    if (!choice->origin->is_ours || !safetensors_find(choice->origin->folds, FOREST_PREFIX "base"))
        mistake_add(mistakes, "/init/from", "is not a model of trees, which is all that trees can go on from");
    else if (!inherited)
        mistake_add(mistakes, "/init/preprocessing", "must be \"keep\": the trees of init.from split its own columns");
    else if (!has_same_target(choice->design.target, inherited->target))
        mistake_add(mistakes, "/init/from", "has another target, task or classes, and its trees cannot be changed");
    else if (!has_same_columns(&choice->design.features, inherited->features))
        mistake_add(mistakes, "/init/from", "has other features or encodings, and its trees cannot be changed");
    else
        for (int fold = 0; fold < choice->origin->fold_count; fold++)
            if (!check_origin_fold(&choice->design, &choice->origin->folds[fold], mistakes)) return;
}

BoosterSettings trees_booster_settings(const Spec *spec, const TreesSpec *model) {
    return (BoosterSettings){model->shape.value,           model->gain.value,           model->learning_rate.value,
                             (int)model->max_leaves.value, (int)model->max_depth.value, model->min_leaf_rows.value,
                             model->row_share.value,       model->column_share.value,   spec->regularization->l1,
                             spec->regularization->l2,     model->noise.value};
}

/* Each level sums its rows into histograms, or about half of them where those can be subtracted. */
double trees_round_cycles(const TreesSpec *model, int64_t rows, int64_t inputs) {
    double leaves = (double)size_min(model->max_leaves.value, rows), levels = log2(leaves) + 1;
    double summed = (double)rows * model->row_share.value * levels * fmin(model->column_share.value, 0.5);
    double scanned = 2 * leaves * model->column_share.value * (double)model->bins.value * CYCLES_PER_BIN;
    return (summed + scanned) * (double)inputs + 4 * levels * (double)rows;
}

static int64_t choose_validation_interval(const TrainingSpec *training) {
    int64_t interval = size_min(LONGEST_INTERVAL, training->epochs.value / USUAL_VALIDATIONS);
    if (training->early_stopping)
        interval = size_min(interval, training->early_stopping->patience / VALIDATIONS_PER_PATIENCE);
    return training->converge ? 1 : size_max(1, interval);
}

static int64_t choose_threads(const Choice *choice, int64_t rows, int64_t inputs) {
    const TreesSpec *model = trees_spec_of(&choice->design);
    double per_split = trees_round_cycles(model, rows, inputs) / (double)model->max_leaves.value;
    return (int64_t)fmax(1, fmin(choice->resources.threads, per_split / LEAST_CYCLES_PER_SPLIT));
}

/* A job that ends by itself may have been given far more epochs than it is likely to take. */
static int64_t count_likely_rounds(const Spec *spec) {
    const TrainingSpec *training = spec->training;
    bool stops_itself = training->early_stopping || training->converge || spec->max_runtime_seconds.is_set;
    return size_min(training->epochs.value, stops_itself ? MOST_LIKELY_ROUNDS : MOST_EPOCHS);
}

/* The forest is there up to three times, as it grows and as it is saved. */
static int64_t count_memory(const Choice *choice, const Fold *fold, int64_t inputs) {
    const TreesSpec *model = trees_spec_of(&choice->design);
    BoosterSettings settings = trees_booster_settings(&choice->spec, model);
    int64_t rows = fold->training.count, output_bytes = choice->design.link.width * (int64_t)sizeof(float);
    int64_t leaves = size_multiply(count_likely_rounds(&choice->spec), size_min(settings.max_leaves, rows));
    int64_t for_rows = size_add(binned_table_memory_bytes(rows, inputs), fold->validation.count * output_bytes);
    for_rows = size_add(for_rows, tree_inputs_memory_bytes(&choice->design, model->inputs, rows));
    return size_add(size_add(for_rows, booster_memory_bytes(rows, inputs, choice->design.link.width, &settings)),
                    size_multiply(leaves, 3 * (BYTES_PER_SPLIT + output_bytes)));
}

static json_t *first_summary(const Design *design) {
    return json_pack("{s:s?, s:s, s:b, s:[], s:i, s:i, s:i, s:[]}", "name", design->name, "model_type", "trees",
                     "is_chain", true, "layers", "total_params", 0, "trainable_params", 0, "non_trainable_params", 0,
                     "inputs");
}

void trees_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    Spec *spec = &choice->spec;
    refuse_unused(spec, findings.mistakes);
    trees_choose(choice, fold, arena);
    check_monotone(choice, findings.mistakes);
    if (choice->origin) check_origin(choice, findings.mistakes);
    int64_t rows = fold->training.count;
    int64_t inputs = tree_inputs_most(&choice->design, trees_spec_of(&choice->design)->inputs, rows);
    spec->device = DEVICE_CPU;
    if (!spec->threads.is_set) spec->threads = some_integer(choose_threads(choice, rows, inputs));
    choice->validation_interval = choose_validation_interval(spec->training);
    choice->memory_bytes = count_memory(choice, fold, inputs);
    choice->summary = arena_keep_json(arena, first_summary(&choice->design));
}

void trees_check_rest(const Choice *choice, Arena *arena, Findings findings) {
    (void)arena;
    refuse_unused(&choice->spec, findings.mistakes);
}
