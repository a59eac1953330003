#include "engine/job/trace.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/job/fit.h"

enum { MOST_SLOT_OUTPUTS = 20000, LEAST_ROWS = 50, MOST_OUTPUTS = 4000000, SLOTS_PER_DOUBLING = 32 };
enum { SNAPSHOT_NUMBERS = sizeof(Snapshot) / sizeof(double) };

static const char SNAPSHOTS[] = "trace/snapshots", OUTPUTS[] = "trace/outputs";

static Path path_in(const char *folder) {
    return path_format("%s/trace", folder);
}

/* A list of its own, which depends on nothing that candidates differ in. */
static RowSet sample_rows(RowSet all, int64_t width, Arena *arena) {
    int64_t count = size_min(all.count, size_max(LEAST_ROWS, MOST_SLOT_OUTPUTS / width));
    int32_t *list = arena_alloc(arena, (size_t)count, sizeof *list);
    for (int64_t i = 0; i < count; i++)
        list[i] = (int32_t)row_set_at(all, random_of_stretch(random_key(0, RANDOM_SAMPLE, 0), i, count, all.count));
    return (RowSet){list, 0, count};
}

static int last_slot_up_to(int64_t epoch) {
    int slot = 0;
    for (; epoch > 2 * SLOTS_PER_DOUBLING; epoch /= 2)
        slot += SLOTS_PER_DOUBLING;
    return slot + (int)epoch;
}

int trace_slot_of_epoch(const Trace *trace, int64_t epoch) {
    if (trace->slot_count == 0) return NO_SLOT;
    int64_t validation = size_divide_up(epoch, trace->interval);
    int slot = last_slot_up_to(validation);
    return slot < trace->slot_count && slot > last_slot_up_to(validation - 1) ? slot : NO_SLOT;
}

int64_t trace_epoch_of_slot(const Choice *choice, int slot) {
    int64_t validation = 1;
    while (last_slot_up_to(validation) < slot)
        validation++;
    return size_min(validation * choice_validation_interval(choice), choice->spec.training->epochs.value);
}

static int64_t count_outputs(const Trace *trace) {
    return trace->slot_count * trace->rows.count * trace->width;
}

static bool allocate(Trace *trace, Arena *arena, Error *error) {
    trace->snapshots = arena_alloc(arena, (size_t)trace->slot_count, sizeof *trace->snapshots);
    trace->outputs = arena_try_alloc(arena, count_outputs(trace), sizeof *trace->outputs, error);
    return trace->outputs != NULL;
}

bool trace_open(Trace *trace, Fit *fit) {
    const TrainingSpec *training = fit->choice->spec.training;
    int64_t width = fit->choice->design.link.width;
    *trace = (Trace){1, sample_rows(fit->fold.validation, width, fit->arena), width,
                     .interval = choice_validation_interval(fit->choice)};
    if (training->early_stopping && training->early_stopping->restore_best)
        trace->slot_count += (int)size_min(last_slot_up_to(size_divide_up(training->epochs.value, trace->interval)),
                                           MOST_OUTPUTS / count_outputs(trace));
    if (!allocate(trace, fit->arena, fit->error)) return false;
    if (trace->slot_count == 1) return true;
    state_add(fit->state, SNAPSHOTS, STATE_FLOAT64, trace->snapshots, (int64_t)trace->slot_count * SNAPSHOT_NUMBERS);
    state_make_last_optional(fit->state);
    state_add(fit->state, OUTPUTS, STATE_FLOAT32, trace->outputs, count_outputs(trace));
    state_make_last_optional(fit->state);
    return true;
}

static double *predict(Fit *fit, RowSet rows, Arena *arena) {
    Predictor *predictor = fit->predictor;
    int64_t width = fit->choice->design.link.width;
    double *outputs = arena_try_alloc(arena, rows.count * width, sizeof *outputs, fit->error);
    if (!ranks_agree(fit->ranks, fit->error)) return NULL;
    for (int64_t first = 0; first < rows.count; first += predictor->block_rows) {
        RowSet block = row_set_part(rows, first, size_min(predictor->block_rows, rows.count - first));
        memcpy(outputs + first * width, predictor_run(predictor, fit->validation_feed, block),
               (size_t)(block.count * width) * sizeof *outputs);
    }
    return outputs;
}

/* Where the trace has all the rows, they need not be predicted again. */
static Scorer *score(const Trace *trace, Fit *fit, double *outputs, double scale, Arena *arena) {
    if (trace->rows.count < fit->fold.validation.count) return fit_score(fit, scale, NULL, arena);
    Scorer *scorer = scorer_create(&fit->choice->design.link, trace->rows.count, arena, fit->error);
    if (!ranks_agree(fit->ranks, fit->error)) return NULL;
    vector_scale(outputs, scale, trace->rows.count * trace->width);
    scorer_add_rows(scorer, fit->predictor->team,
                    (ScoredRows){outputs, &fit->fold.validation_examples->labels, 0, trace->rows});
    return scorer;
}

static bool take_snapshot(Trace *trace, Fit *fit, int slot, Metrics *metrics, Arena *arena) {
    const Choice *choice = fit->choice;
    double *outputs = predict(fit, trace->rows, arena);
    if (!outputs) return false;
    for (int64_t i = 0; slot != NO_SLOT && i < trace->rows.count * trace->width; i++)
        trace_outputs(trace, slot)[i] = (float)outputs[i];
    Temperature temperature =
        spec_calibrates(&choice->spec)
            ? temperature_fit(&choice->design.link, outputs, &fit->fold.validation_examples->labels, trace->rows)
            : NO_TEMPERATURE;
    Scorer *scorer = score(trace, fit, outputs, temperature.scale, arena);
    if (!scorer) return false;
    *metrics = scorer_metrics(scorer);
    if (slot != NO_SLOT)
        trace->snapshots[slot] = (Snapshot){temperature, metrics_get(metrics, METRIC_LOSS),
                                            metrics_get(metrics, spec_watched_metric(&choice->spec))};
    return true;
}

bool trace_validate(Trace *trace, Fit *fit, int slot, Metrics *metrics) {
    if (slot == NO_SLOT && !spec_calibrates(&fit->choice->spec)) return fit_validate(fit, metrics);
    Arena arena = {0};
    bool is_taken = take_snapshot(trace, fit, slot, metrics, &arena);
    arena_free(&arena);
    return is_taken;
}

static Tensor snapshots_of(const Trace *trace) {
    return (Tensor){SNAPSHOTS, TENSOR_FLOAT64, SHAPE(trace->slot_count, SNAPSHOT_NUMBERS),
                    (const char *)trace->snapshots};
}

static Tensor outputs_of(const Trace *trace) {
    return (Tensor){OUTPUTS, TENSOR_FLOAT32, SHAPE(trace->slot_count, trace->rows.count, trace->width),
                    (const char *)trace->outputs};
}

bool trace_save(const Trace *trace, const char *folder, Error *error) {
    Tensor tensors[] = {snapshots_of(trace), outputs_of(trace)};
    return safetensors_save(path_in(folder).text, NULL, tensors, COUNT_OF(tensors), error);
}

bool trace_is_sound(const char *folder) {
    TensorFile file;
    Error fault = {0};
    bool is_sound = safetensors_open(&file, path_in(folder).text, &fault) && file.is_verified;
    safetensors_close(&file);
    return is_sound || fault.kind == ERROR_NOT_FOUND;
}

static bool read_tensor(const TensorFile *file, Tensor wanted) {
    const Tensor *found = safetensors_find(file, wanted.name);
    if (!found || found->type != wanted.type || !shape_equals(found->shape, wanted.shape)) return false;
    memcpy((char *)wanted.bytes, found->bytes, (size_t)tensor_bytes(found));
    return true;
}

bool trace_load(Trace *trace, const Link *link, const Fold *fold, const char *folder, Arena *arena, Error *error) {
    *trace = (Trace){0, sample_rows(fold->validation, link->width, arena), link->width};
    TensorFile file;
    Error fault = {0};
    const Tensor *snapshots =
        safetensors_open(&file, path_in(folder).text, &fault) ? safetensors_find(&file, SNAPSHOTS) : NULL;
    if (snapshots) trace->slot_count = (int)snapshots->shape.sizes[0];
    if (snapshots && allocate(trace, arena, error) &&
        !(read_tensor(&file, snapshots_of(trace)) && read_tensor(&file, outputs_of(trace))))
        trace->slot_count = 0;
    safetensors_close(&file);
    if (error_is_set(&fault) && fault.kind != ERROR_NOT_FOUND)
        error_set(error, fault.kind, fault.code, "%s", fault.detail);
    return !error_is_set(error);
}
