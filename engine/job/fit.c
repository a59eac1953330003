#include "engine/job/fit.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/prepare/fold_feed.h"

static const Source *encode(const Choice *choice, const Dataset *dataset, Arena *arena, Error *error) {
    return feed_encode_first(&choice->design.features, design_needs(&choice->design, arena), dataset, dataset->rows,
                             choice->spec.threads.value, arena, choice->prepared->scratch_folder, error);
}

json_t *choice_profiles(const Choice *choice) {
    const Prepared *prepared = choice->prepared;
    if (prepared->is_sharded) return NULL;
    return drift_make_profiles(&choice->design.features, &prepared->target, prepared_dataset(prepared),
                               prepared_fitting_rows(prepared, &prepared->first));
}

bool choice_encode(EncodedChoice *encoded, const Choice *choice, Arena *arena, Error *error) {
    const Prepared *prepared = choice->prepared;
    const Fold *first = &prepared->first;
    *encoded = (EncodedChoice){choice, arena_alloc(arena, (size_t)prepared->shard_count, sizeof(Source *))};
    for (int i = 0; i < prepared->shard_count; i++)
        if (!(encoded->shard_feeds[i] = encode(choice, prepared->shards[i].dataset, arena, error))) return false;
    encoded->profiles = arena_keep_json(arena, choice_profiles(choice));
    if (first->validation_examples == first->examples) return true;
    encoded->validation_feed = encode(choice, first->validation_examples->dataset, arena, error);
    return encoded->validation_feed != NULL;
}

static void join_state(Fit *fit) {
    Position *position = &fit->position;
    state_add_integer(fit->state, "position/step", &position->step);
    state_add_integer(fit->state, "position/epoch", &position->epoch);
    state_add_number(fit->state, "position/loss_sum", &position->loss_sum);
    state_add_number(fit->state, "position/rows", &position->rows);
    state_add_number(fit->state, "position/seconds", &position->seconds);
    state_add_number(fit->state, "position/train_loss", &position->train_loss);
    state_add_number(fit->state, "position/runtime", &position->runtime);
    if (!fit->choice->design.family->truncate) flat_join_state(fit->weights, fit->state, "variables");
}

static bool open_usual_predictor(Fit *fit) {
    PredictorRequest request = {
        .rows = fit->fold.validation.count, team_create_in(fit->arena, 1, fit->error), fit->device};
    fit->predictor =
        request.team ? predictor_open(&fit->choice->design, fit->weights, request, fit->arena, fit->error) : NULL;
    return fit->predictor != NULL;
}

static const Source *validation_feed_of(const Fit *fit, const EncodedChoice *encoded) {
    const Prepared *prepared = fit->choice->prepared;
    if (fit->fold.validation_examples != fit->fold.examples) return encoded->validation_feed;
    if (!prepared->fold_count && !prepared->keeps_copies_together) return fit->feed;
    return fold_feed(fit->feed, &fit->choice->design.features, &fit->fold, prepared->scratch_folder, fit->arena,
                     fit->error);
}

/* Each fit has a stream of its own on the GPU, so that several run there side by side. */
static const Device *open_device(const Fit *fit) {
    if (!fit->choice->gpu) return cpu_device();
    Gpu *gpu = gpu_create_like(fit->choice->gpu, fit->arena);
    return gpu_start(gpu, fit->choice->gpu_bytes, fit->error) ? gpu_device(gpu) : NULL;
}

bool fit_open(Fit *fit, const EncodedChoice *encoded) {
    const Choice *choice = fit->choice;
    const Family *family = choice->design.family;
    fit->feed = encoded->shard_feeds[fit->fold.examples - choice->prepared->shards];
    if (!(fit->validation_feed = validation_feed_of(fit, encoded))) return false;
    if (!(fit->device = open_device(fit))) return false;
    fit->weights = flat_create(fit->device, &choice->design.variables, fit->arena, fit->error);
    fit->position.train_loss = NAN;
    if (!fit->weights || !family->open(fit) || (!fit->predictor && !open_usual_predictor(fit))) return false;
    join_state(fit);
    return !error_is_set(fit->error);
}

Scorer *fit_score(Fit *fit, double scale, void *kept, Arena *arena) {
    const Design *design = &fit->choice->design;
    Predictor *predictor = fit->predictor;
    RowSet rows = fit->fold.validation;
    Scorer *scorer = scorer_create(&design->link, rows.count, arena, fit->error);
    if (!ranks_agree(fit->ranks, fit->error)) return NULL;
    for (int64_t first = 0, width = design->link.width; first < rows.count; first += predictor->block_rows) {
        RowSet block = row_set_part(rows, first, size_min(predictor->block_rows, rows.count - first));
        const double *outputs = predictor_run(predictor, fit->validation_feed, block);
        if (scale != 1) vector_scale(predictor->outputs, scale, block.count * width);
        scorer_add_rows(scorer, predictor->team,
                        (ScoredRows){outputs, &fit->fold.validation_examples->labels, 0, block});
        for (int64_t i = 0; kept && i < block.count * width; i++)
            element_set(design->dtype, kept, first * width + i, outputs[i]);
    }
    return error_is_set(fit->error) ? NULL : scorer;
}

bool fit_validate(Fit *fit, Metrics *metrics) {
    Arena arena = {0};
    Scorer *scorer = fit_score(fit, 1, NULL, &arena);
    if (scorer) *metrics = scorer_metrics(scorer);
    arena_free(&arena);
    return scorer != NULL;
}

FitSize fit_size(const Fit *fit) {
    return (FitSize){fit->fold.training.count, fit->fold.validation.count, fit->steps_per_epoch};
}

Position *fit_position(Fit *fit) {
    return &fit->position;
}

double fit_learning_rate(const Fit *fit) {
    return fit->learning_rate;
}

bool fit_advance(Fit *fit) {
    return fit->choice->design.family->advance(fit);
}

void fit_end_epoch(Fit *fit, int64_t finished_epochs) {
    const Family *family = fit->choice->design.family;
    if (family->end_epoch) family->end_epoch(fit, finished_epochs);
}

int fit_variable_count(const Fit *fit) {
    return fit->choice->design.variables.count;
}

WeightRange fit_variable_range(const Fit *fit, int index) {
    const Variable *variable = &fit->choice->design.variables.items[index];
    return (WeightRange){variable->offset, variable->offset + variable->count};
}

Weights fit_read_weights(Fit *fit) {
    const VariableTable *table = &fit->choice->design.variables;
    return (Weights){table->type, table->size, (void *)flat_read(fit->weights)};
}

Weights fit_write_weights(Fit *fit) {
    const VariableTable *table = &fit->choice->design.variables;
    return (Weights){table->type, table->size, flat_write(fit->weights)};
}

void fit_copy_weights(Fit *to, Fit *from) {
    flat_copy(to->weights, from->weights);
}
