#include "engine/setup/auto_table.h"

#include "engine/base/memory.h"
#include "engine/setup/candidates.h"
#include "engine/setup/layer_list.h"

#include <math.h>

enum { FOLDS = 5, LEAST_FOLDED_ROWS = 25, MOST_FOLDED_ROWS = 100000, MOST_COMPARED_ROWS = 1000000 };
enum { MOST_HIDDEN_LAYERS = 3, USUAL_ROWS = 30000, MOST_TABLE_EPOCHS = 150, LEAST_TOPICS = 8 };
enum { MOST_DETAILED_NUMBERS = 64, LEAST_SPARSE_NUMBERS = 25, MOST_GATED_LEVELS = 256 };
enum { LARGEST_BATCH = 1024, LEAST_BATCHES = 400 };

/* The work of one model on a table of up to the usual rows: a few seconds of a core. */
static const double USUAL_MODEL_FLOPS = 3.5e11;
/* In a dense product's operations: one on a sparse input, which waits for memory, and the update of one variable. */
static const double SPARSE_FLOPS = 4, UPDATE_FLOPS = 50;

typedef struct {
    Reading reading;
    int units[MOST_HIDDEN_LAYERS];
    double dropout, learning_rate, decay;
    double l1; /* on the first kernel, times the root of the rows */
    int64_t epochs, least_steps;
    double gate_decay; /* the L1 decay of a scale for each input; 0 for no gate */
} Candidate;

static const Candidate CANDIDATES[] = {
    /* For noisy targets and useless columns: the penalty keeps only the inputs and the bends that earn their place. */
    [CANDIDATE_SELECTIVE] = {{.has_bins = true}, {64, 256, 128}, 0.1, 0.005, 0.02, 0.025, 40, 1200},
    /* For measurements that count together, as pixels and sensors do. */
    [CANDIDATE_SMOOTH] = {{.has_bins = false}, {128, 256, 128}, 0.1, 0.01, 0.1, 0, 60, 1200},
    /* For tables in which exact values recur and matter. */
    [CANDIDATE_DETAILED] = {{.has_bins = true}, {256, 128}, 0.25, 0.005, 0.05, 0, 50, 2000},
    /* For many columns of which few matter. */
    [CANDIDATE_SPARSE] = {{.has_bins = false}, {32, 256}, 0.1, 0.005, 0.02, 0.2, 40, 2500},
    /* For those too, where the few matter only together. A penalty on single weights then lets every column keep some,
     * while one on a column's gate shuts it out of all the units at once. */
    [CANDIDATE_GATED] = {{.has_bins = false}, {64, 128}, 0.1, 0.015, 0.1, 0.05, 40, 2500, .gate_decay = 0.3},
    /* Narrow and brief, since there is an input for each term, and those are soon learnt by heart. */
    [CANDIDATE_TEXT] = {{.is_for_text = true}, {32}, 0.1, 0.003, 0.05, 0, 8, 400},
    /* For texts of many classes, which take more units to tell apart and longer steps to reach. */
    [CANDIDATE_TOPICS] = {{.is_for_text = true}, {96}, 0.6, 0.01, 0.05, 0, 8, 400},
};

static int choose_folds(const Setup *setup) {
    return setup->usable_rows.count >= LEAST_FOLDED_ROWS && setup->usable_rows.count <= MOST_FOLDED_ROWS ? FOLDS : 0;
}

/* A gate makes every input dense, and does nothing without the decay that the service would choose. */
static bool suits_gate(const Setup *setup, Census census) {
    return census.numbers >= LEAST_SPARSE_NUMBERS && census.levels <= MOST_GATED_LEVELS && census.texts == 0 &&
           !setup_section(setup, "regularization");
}

static void choose_candidates(Setup *setup, Census census) {
    bool is_all_text = census.texts == census.features;
    CandidateId for_text = setup->target.class_count >= LEAST_TOPICS ? CANDIDATE_TOPICS : CANDIDATE_TEXT;
    candidates_add(setup, is_all_text ? for_text : CANDIDATE_SELECTIVE);
    if (is_all_text || !setup_may_train_many(setup) || setup->validation_rows.count == 0 ||
        census.rows < LEAST_FOLDED_ROWS || census.rows > MOST_COMPARED_ROWS)
        return;
    candidates_add(setup, CANDIDATE_SMOOTH);
    if (census_bins(census) > 0 && census.numbers <= MOST_DETAILED_NUMBERS) candidates_add(setup, CANDIDATE_DETAILED);
    if (census.numbers >= LEAST_SPARSE_NUMBERS) candidates_add(setup, CANDIDATE_SPARSE);
    if (suits_gate(setup, census)) candidates_add(setup, CANDIDATE_GATED);
    if (census.texts > 0) candidates_add(setup, for_text);
}

/* A job that names its optimizer or its regularization gets no penalty that it did not ask for. */
static json_t *first_penalty(Setup *setup, const Candidate *candidate) {
    if (candidate->l1 == 0 || setup_section(setup, "optimizer") || setup_section(setup, "regularization")) return NULL;
    const char *rounded = arena_format(&setup->arena, "%.2g", candidate->l1 / sqrt((double)setup->training_rows.count));
    return json_pack("{s:f}", "l1", strtod(rounded, NULL));
}

static void choose_model(Setup *setup) {
    Census census = census_take(setup);
    if (!candidates_take_listed(setup, CANDIDATE_SELECTIVE, CANDIDATE_TOPICS)) choose_candidates(setup, census);
    const Candidate *candidate = &CANDIDATES[candidates_first(setup)];
    setup_choose_encodings(setup, census, candidate->reading);
    json_t *layers = json_array();
    if (setup_lone_tensor(setup)) layers_add(layers, "flatten", "{}");
    if (candidate->gate_decay > 0)
        layers_add(layers, "batch_normalization", "{s:s, s:f}", "name", "gate", "momentum", 0.9);
    for (int i = 0; i < MOST_HIDDEN_LAYERS && candidate->units[i]; i++) {
        int units = candidate->units[i] * (census.rows > MOST_COMPARED_ROWS ? 2 : 1);
        layers_add(layers, "dense", "{s:i, s:s, s:o*}", "units", units, "activation", "relu", "kernel_regularizer",
                   i == 0 ? first_penalty(setup, candidate) : NULL);
        layers_add_dropout(layers, setup, candidate->dropout);
    }
    layers_add_output(layers, setup);
    layers_choose(layers, setup);
}

/* A guess at how many of an encoder's sparse inputs a row sets. */
static double usual_entries(const Encoder *encoder) {
    enum { OF_NUMBER = 8, OF_TEXT = 150 };
    if (encoder->encoding == &ONE_HOT_ENCODING) return 1;
    bool is_number = encoder->encoding == &ROBUST_ENCODING || encoder->encoding == &DATE_ENCODING;
    return fmin((double)encoder->sparse_width / 2, is_number ? OF_NUMBER : OF_TEXT);
}

/* A variable of a dense product takes six operations a row, and one that a sparse input reaches takes four. */
static void count_work(const Design *design, const Candidate *candidate, Regimen *regimen) {
    double variables = (double)design->variables.size, units = candidate->units[0];
    regimen->step_flops = UPDATE_FLOPS * variables;
    regimen->row_flops = 6 * variables;
    if (candidate->gate_decay > 0) return;
    const Encoder *encoders = design->features.encoders;
    for (const Encoder *encoder = encoders; encoder < encoders + design->features.encoder_count; encoder++)
        regimen->row_flops += units * (4 * SPARSE_FLOPS * usual_entries(encoder) - 6 * (double)encoder->sparse_width);
}

static const char *describe_decay(Arena *arena, const Candidate *candidate) {
    const char *of_gate =
        candidate->gate_decay > 0 ? arena_format(arena, "\"gate/gamma\": {\"l1\": %g}", candidate->gate_decay) : "";
    return arena_format(
        arena,
        "{\"weight_decay\": {\"l2\": %g, \"scale\": \"learning_rate\", \"variables\": {%s}}, \"decouple\": false}",
        candidate->decay, of_gate);
}

/* A longer table gets more work, though not in proportion; and one too long for folds, that of several. */
static void adapt_regimen(Setup *setup, Regimen *regimen) {
    if (!setup->candidates) return;
    const Candidate *candidate = &CANDIDATES[candidates_first(setup)];
    int64_t rows = setup->usable_rows.count;
    regimen->optimizer = arena_format(&setup->arena, "{\"type\": \"adamw\", \"learning_rate\": %g, \"beta_2\": 0.99}",
                                      candidate->learning_rate);
    regimen->regularization = describe_decay(&setup->arena, candidate);
    regimen->epochs = candidate->epochs;
    regimen->least_steps = candidate->least_steps;
    regimen->most_epochs = MOST_TABLE_EPOCHS;
    regimen->patience = 0.5;
    while (regimen->largest_batch < LARGEST_BATCH && rows >= 2 * regimen->largest_batch * LEAST_BATCHES)
        regimen->largest_batch *= 2;
    regimen->most_flops =
        USUAL_MODEL_FLOPS * sqrt(fmax(1, (double)rows / USUAL_ROWS)) * (rows > MOST_FOLDED_ROWS ? 3 : 1);
    count_work(&setup->design, candidate, regimen);
}

const DataKind TABLE_KIND = {NULL, choose_model, adapt_regimen, choose_folds};
