/* The auto model for a table: a few candidates, each a network that bets on another kind of data. */
#include "engine/auto/draft.h"
#include "engine/base/memory.h"

enum { LEAST_WIDE_ROWS = 10000, LEAST_WIDE_OUTPUTS = 8, LONG_TABLE_ROWS = 1000000 };
enum { MOST_HIDDEN_LAYERS = 3, USUAL_ROWS = 30000, MOST_TABLE_EPOCHS = 150, LEAST_TOPICS = 8 };
enum { MOST_DETAILED_NUMBERS = 64, LEAST_GATED_NUMBERS = 25, MOST_GATED_LEVELS = 256 };
enum { SMALLEST_BATCH = 32, BATCHES = 16, LARGEST_BATCH = 1024, LEAST_BATCHES = 400 };

/* The work of one model on a table of up to the usual rows: a few seconds of a core. */
static const double USUAL_MODEL_FLOPS = 3.5e11;
/* Quick effort has this share of the epochs, and thorough effort so many times the work where that limits them. */
static const double QUICK_LENGTH = 0.6, THOROUGH_WORK = 3;
/* An operation on a sparse input, which waits for memory, in those of a dense product. */
static const double SPARSE_FLOPS = 4;

typedef struct {
    EncodingStyle style;
    Activation activation;
    int units[MOST_HIDDEN_LAYERS];
    bool grows;                         /* its layers are twice as wide for many rows or many classes */
    double dropout, regression_dropout; /* the second is less, as its noise goes straight into a number */
    double learning_rate, decay;
    double first_variance; /* of the first kernel at the start, as a share of Glorot's; 0 for the layer's default */
    double l1;             /* on the first kernel, times the root of the rows */
    int64_t epochs, least_steps;
    double gate_decay; /* the L1 decay of a scale for each input; 0 for no gate */
} TableNetwork;

/* clang-format off */
static const TableNetwork NETWORKS[] = {
    /* For a job that trains one model, so it lies between `sparse` and `detailed`. */
    [CANDIDATE_SELECTIVE] = {
        {.most_bins = 128, .bin_weight = 2, .has_normal_scores = true}, ACTIVATION_GELU, {64, 256, 128},
        .dropout = 0.1, .regression_dropout = 0.02, .learning_rate = 0.012, .decay = 0.2, .first_variance = 0.1,
        .l1 = 0.02, .epochs = 30, .least_steps = 700},
    /* For measurements that count together, as pixels and sensors do. */
    [CANDIDATE_SMOOTH] = {
        {.most_bins = 0}, ACTIVATION_RELU, {128, 256, 128},
        .dropout = 0.1, .regression_dropout = 0.1, .learning_rate = 0.01, .decay = 0.1,
        .epochs = 60, .least_steps = 1200},
    /* For targets with little noise, and tables in which exact values recur and matter. */
    [CANDIDATE_DETAILED] = {
        {.most_bins = 128, .bin_weight = 4, .has_normal_scores = true}, ACTIVATION_RELU, {64, 128, 64}, .grows = true,
        .dropout = 0.15, .learning_rate = 0.01, .decay = 0.3, .first_variance = 0.3,
        .l1 = 0.001, .epochs = 40, .least_steps = 1000},
    /* For noisy targets and useless columns. The penalty keeps only the inputs that earn their place, and light bins
     * make a bend dearer than a slope. GELU is curved at 0, so even small weights can learn a product. */
    [CANDIDATE_SPARSE] = {
        {.most_bins = 32, .bin_weight = 1, .has_normal_scores = true}, ACTIVATION_GELU, {32, 128}, .grows = true,
        .dropout = 0.1, .learning_rate = 0.018, .decay = 0.1, .first_variance = 0.1,
        .l1 = 0.03, .epochs = 50, .least_steps = 1100},
    /* For many columns of which a few matter, and only together. A penalty on single weights then lets every column keep some,
     * while one on a column's gate shuts it out of all the units at once. */
    [CANDIDATE_GATED] = {
        {.most_bins = 0}, ACTIVATION_RELU, {64, 128},
        .dropout = 0.1, .regression_dropout = 0.1, .learning_rate = 0.015, .decay = 0.1,
        .l1 = 0.05, .epochs = 40, .least_steps = 1500, .gate_decay = 0.3},
    /* Narrow and brief, since there is an input for each term, and those are soon learnt by heart. */
    [CANDIDATE_TEXT] = {
        {.is_for_text = true}, ACTIVATION_RELU, {32},
        .dropout = 0.1, .regression_dropout = 0.1, .learning_rate = 0.003, .decay = 0.05,
        .epochs = 8, .least_steps = 400},
    /* For texts of many classes, which take more units to tell apart and longer steps to reach. */
    [CANDIDATE_TOPICS] = {
        {.is_for_text = true}, ACTIVATION_RELU, {96},
        .dropout = 0.6, .regression_dropout = 0.6, .learning_rate = 0.01, .decay = 0.05,
        .epochs = 8, .least_steps = 400},
};
/* In place of both for several labels. A label has few rows to learn from, and no softmax sets it against the others,
 * so it takes more units and more steps. */
static const TableNetwork LABELS_NETWORK = {
    {.is_for_text = true}, ACTIVATION_RELU, {192},
    .dropout = 0.5, .learning_rate = 0.02, .decay = 0.05, .epochs = 16, .least_steps = 800};
/* clang-format on */

static const TableNetwork *network_for(const Prepared *prepared, Candidate candidate) {
    return prepared->target.label_names && NETWORKS[candidate].style.is_for_text ? &LABELS_NETWORK
                                                                                 : &NETWORKS[candidate];
}

/* A gate makes every input dense, and does nothing without the decay that the service would choose. */
static bool suits_gate(const Spec *spec, TableStats stats) {
    return stats.numbers >= LEAST_GATED_NUMBERS && stats.levels <= MOST_GATED_LEVELS && stats.texts == 0 &&
           !spec->regularization;
}

static Candidate candidate_for_text(const Prepared *prepared) {
    return prepared->target.class_count >= LEAST_TOPICS ? CANDIDATE_TOPICS : CANDIDATE_TEXT;
}

static void suggest_for_blend(const Prepared *prepared, TableStats stats, Candidates *suited, Arena *arena) {
    Effort effort = auto_effort(prepared);
    bool is_thorough = effort == EFFORT_THOROUGH;
    candidates_add(suited, arena, CANDIDATE_SPARSE);
    if (stats.texts > 0) candidates_add(suited, arena, candidate_for_text(prepared));
    if (effort == EFFORT_QUICK || (stats.rows > LONG_TABLE_ROWS && !is_thorough)) return;
    if (stats.numbers <= MOST_DETAILED_NUMBERS) candidates_add(suited, arena, CANDIDATE_DETAILED);
    if (is_thorough || 2 * stats.numbers >= stats.features) candidates_add(suited, arena, CANDIDATE_SMOOTH);
    if (suits_gate(&prepared->spec, stats)) candidates_add(suited, arena, CANDIDATE_GATED);
    if (is_thorough) candidates_add(suited, arena, CANDIDATE_SELECTIVE);
}

static void suggest(const Prepared *prepared, Candidates *suited, Arena *arena) {
    TableStats stats = table_stats(prepared);
    if (stats.texts == stats.features)
        candidates_add(suited, arena, candidate_for_text(prepared));
    else if (table_has_blend(prepared))
        suggest_for_blend(prepared, stats, suited, arena);
    else
        candidates_add(suited, arena, CANDIDATE_SELECTIVE);
}

/* A job that names its optimizer or its regularization gets no penalty that it did not ask for. */
static const PenaltySpec *first_penalty(Draft *draft, const TableNetwork *network) {
    if (network->l1 == 0 || draft->spec->optimizer || draft->spec->regularization) return NULL;
    double l1 = network->l1 / sqrt((double)draft->prepared->first.training.count);
    PenaltySpec penalty = {draft_round(draft, l1 / sqrt((double)target_label_count(&draft->prepared->target)))};
    return ARENA_COPY(draft->arena, &penalty);
}

static int choose_widening(const Prepared *prepared, const TableNetwork *network) {
    int64_t rows = prepared->first.examples->rows.count;
    bool is_large = rows >= LEAST_WIDE_ROWS || target_output_width(&prepared->target) >= LEAST_WIDE_OUTPUTS;
    return (network->grows && is_large ? 2 : 1) * (rows > LONG_TABLE_ROWS ? 2 : 1);
}

static void write_network(Draft *draft, Candidate candidate) {
    const TableNetwork *network = network_for(draft->prepared, candidate);
    const Prepared *prepared = draft->prepared;
    draft_encode_all(draft, network->style);
    if (draft->features.count == 1 && prepared_feature(prepared, 0)->type == COLUMN_TENSOR) draft_add(draft, "flatten");
    if (network->gate_decay > 0) {
        LayerSpec *gate = draft_add(draft, "batch_normalization");
        gate->name = "gate";
        gate->momentum = 0.9;
    }
    int widening = choose_widening(prepared, network);
    double dropout = prepared->target.task == TASK_REGRESSION ? network->regression_dropout : network->dropout;
    for (int i = 0; i < MOST_HIDDEN_LAYERS && network->units[i]; i++) {
        LayerSpec *dense = draft_add_dense(draft, network->units[i] * widening);
        dense->activation = network->activation;
        if (i == 0) dense->kernel_regularizer = first_penalty(draft, network);
        if (i == 0 && network->first_variance > 0)
            dense->kernel_initializer = draft_small_kernel(draft, network->first_variance);
        if (dropout > 0) draft_add_dropout(draft, dropout);
    }
    draft_add_output(draft);
}

/* A guess at how many of an encoder's sparse inputs a row sets. */
static double usual_entries(const Encoder *encoder) {
    enum { OF_NUMBER = 8, OF_TEXT = 150 };
    if (encoder->encoding == &ONE_HOT_ENCODING) return 1;
    bool is_number = encoder->encoding == &ROBUST_ENCODING || encoder->encoding == &DATE_ENCODING;
    return fmin((double)encoder->sparse_width / 2, is_number ? OF_NUMBER : OF_TEXT);
}

/* A weight of a dense product takes six operations a row. One that a sparse input reaches takes four, and others none.
 */
static double sparse_flops(const Features *features, const TableNetwork *network, int widening) {
    double flops = 0;
    for (const Encoder *encoder = features->encoders; encoder < features->encoders + features->encoder_count; encoder++)
        flops += network->units[0] * widening *
                 (4 * SPARSE_FLOPS * usual_entries(encoder) - 6 * (double)encoder->sparse_width);
    return network->gate_decay > 0 ? 0 : flops;
}

static const RegularizationSpec *choose_decay(const TableNetwork *network, Arena *arena) {
    WeightDecaySpec *decay = weight_decay_by_rate(network->decay, arena);
    decay->variables.items = arena_alloc(arena, 1, sizeof *decay->variables.items);
    if (network->gate_decay > 0) {
        name_map_add(&decay->variables.keys, arena, "gate/gamma", 0);
        decay->variables.items[0] = ARENA_COPY(arena, (&(PenaltySpec){.l1 = network->gate_decay}));
    }
    return ARENA_COPY(arena, (&(RegularizationSpec){.weight_decay = decay, .decouple = some_flag(false)}));
}

/* Twice the usual batch, since on a short table the update is much of a step's work. */
static int64_t choose_batch_rows(const Prepared *prepared, int64_t largest) {
    double nearest_power = exp2(round(log2((double)prepared->first.training.count / BATCHES)));
    return (int64_t)fmin((double)largest, fmax(SMALLEST_BATCH, nearest_power));
}

/* A longer table gets more work, though not in proportion; and one too long for folds, that of several. */
static void adapt_training(const Prepared *prepared, Candidate candidate, const Features *features,
                           TrainingDefaults *defaults, Arena *arena) {
    if (candidate == NO_CANDIDATE) return;
    const TableNetwork *network = network_for(prepared, candidate);
    int64_t rows = prepared->first.examples->rows.count;
    defaults->learning_rate = network->learning_rate;
    defaults->regularization = choose_decay(network, arena);
    Effort effort = auto_effort(prepared);
    double length = effort == EFFORT_QUICK && !network->style.is_for_text ? QUICK_LENGTH : 1;
    defaults->epochs = llround(length * (double)network->epochs);
    defaults->least_steps = llround(length * (double)network->least_steps);
    defaults->most_epochs = MOST_TABLE_EPOCHS;
    defaults->patience = 0.5;
    while (defaults->largest_batch < LARGEST_BATCH && rows >= 2 * defaults->largest_batch * LEAST_BATCHES)
        defaults->largest_batch *= 2;
    if (!network->style.is_for_text) defaults->batch_rows = choose_batch_rows(prepared, defaults->largest_batch);
    defaults->most_flops =
        USUAL_MODEL_FLOPS * sqrt(fmax(1, (double)rows / USUAL_ROWS)) * (rows > MOST_FOLDED_ROWS ? 3 : 1);
    defaults->most_flops *= effort == EFFORT_THOROUGH ? THOROUGH_WORK : length;
    defaults->counts_weights = true;
    defaults->sparse_flops = sparse_flops(features, network, choose_widening(prepared, network));
}

const AutoRules TABLE_RULES = {CANDIDATE_SELECTIVE, CANDIDATE_TOPICS, suggest, write_network, adapt_training};
