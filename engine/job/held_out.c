#include "engine/job/held_out.h"

#include "engine/base/memory.h"
#include "engine/job/checkpoint.h"
#include "engine/model/mixture.h"

static const char OUTPUTS[] = "outputs";

static Path path_in(const char *folder) {
    return path_format("%s/" HELD_OUT_FILE, folder);
}

void *held_out_allocate(const Fit *fit) {
    const Design *design = &fit->choice->design;
    return arena_scratch(fit->arena, fit->choice->prepared->scratch_folder,
                         size_multiply(fit->fold.validation.count, design->link.width),
                         (size_t)element_bytes(design->dtype), fit->error);
}

bool held_out_save(const Fit *fit, const void *outputs, const char *folder) {
    const Design *design = &fit->choice->design;
    Tensor tensor = {OUTPUTS, tensor_type_of(design->dtype), SHAPE(fit->fold.validation.count, design->link.width),
                     outputs};
    return safetensors_save(path_in(folder).text, NULL, &tensor, 1, fit->error);
}

bool held_out_exists(const char *folder) {
    return path_exists(path_in(folder).text);
}

static bool load_weights(Fit *fit, const char *folder) {
    const Design *design = &fit->choice->design;
    const TensorFile *file =
        safetensors_open_in(fit->arena, path_format("%s/" JOB_MODEL_FILE, folder).text, fit->error);
    const void *weights = file ? weights_from_tensors(design, file, fit->arena, fit->error) : NULL;
    if (weights) memcpy(flat_write(fit->weights), weights, (size_t)variables_bytes(&design->variables));
    return weights != NULL;
}

bool held_out_make_up(const EncodedChoice *encoded, int fold, const char *folder, Error *error) {
    SCOPED_ARENA arena = {0};
    State state = {0};
    Fit fit = {encoded->choice, .state = &state, &arena, error};
    Trace trace;
    void *outputs;
    bool is_made = prepared_fold(fit.choice->prepared, fold, &fit.fold, &arena, error) && fit_open(&fit, encoded) &&
                   load_weights(&fit, folder) && trace_open(&trace, &fit) &&
                   trace_validate(&trace, &fit, KEPT_SLOT, &(Metrics){0}) && trace_save(&trace, folder, error) &&
                   (outputs = held_out_allocate(&fit)) && fit_score(&fit, 1, outputs, &arena) &&
                   held_out_save(&fit, outputs, folder);
    arena_free(&state.arena);
    return is_made;
}

/* [rows, width], from a file that stays mapped in the arena. */
static const Tensor *load_outputs(const Link *link, int64_t rows, const char *folder, Arena *arena, Error *error) {
    const TensorFile *file = safetensors_open_in(arena, path_in(folder).text, error);
    const Tensor *outputs = file && file->is_verified ? safetensors_find(file, OUTPUTS) : NULL;
    if (outputs && shape_equals(outputs->shape, SHAPE(rows, link->width))) return outputs;
    error_set(error, ERROR_INTERNAL, "damaged_fold", "a fold's held-out predictions do not fit this job");
    return NULL;
}

int held_out_fold(const HeldOut *held, int64_t index) {
    return ensemble_choice(held->ensemble)->prepared->fold_count ? held->examples->parts[row_set_at(held->rows, index)]
                                                                 : 0;
}

bool held_out_open(HeldOut *held, const Ensemble *ensemble, Arena *arena, Error *error) {
    const Choice *first = ensemble_choice(ensemble);
    Link link = ensemble->member_count > 1 ? mixture_link(&first->design) : first->design.link;
    *held = (HeldOut){ensemble, ARENA_COPY(arena, &link), first->prepared->first.validation_examples};
    if (!prepared_held_rows(first->prepared, ensemble->fold_count, &held->rows, arena, error) ||
        !(held->places = arena_try_alloc(arena, held->rows.count, sizeof *held->places, error)))
        return false;
    int32_t fold_rows[MOST_FOLDS] = {0};
    for (int64_t i = 0; i < held->rows.count; i++)
        held->places[i] = fold_rows[held_out_fold(held, i)]++;
    const Tensor **outputs = held->outputs =
        arena_alloc(arena, (size_t)ensemble->member_count * (size_t)ensemble->fold_count, sizeof(Tensor *));
    int64_t widest = 0;
    for (int i = 0; i < ensemble->member_count; i++) {
        const CrossValidation *member = ensemble->members[i];
        widest = size_max(widest, member->choice.design.link.width);
        for (int fold = 0; fold < ensemble->fold_count; fold++)
            *outputs++ = load_outputs(&member->choice.design.link, fold_rows[fold],
                                      fit_folder(ensemble->folder, member->fit_numbers[fold]).text, arena, error);
    }
    held->room = arena_alloc(arena, (size_t)(link.width + widest), sizeof *held->room);
    return !error_is_set(error);
}

static void read_outputs(const HeldOut *held, int member, int64_t index, double *outputs) {
    const Tensor *all = held->outputs[member * held->ensemble->fold_count + held_out_fold(held, index)];
    int64_t width = shape_last(all->shape);
    for (int64_t k = 0; k < width; k++)
        outputs[k] = tensor_get(all, held->places[index] * width + k);
}

static void mix_members(const HeldOut *held, int64_t index, double *outputs) {
    const Ensemble *ensemble = held->ensemble;
    if (ensemble->member_count == 1) {
        read_outputs(held, 0, index, outputs);
        return;
    }
    int64_t width = held->link->width;
    double *prediction = held->room, *own = held->room + width;
    memset(outputs, 0, (size_t)width * sizeof *outputs);
    for (int i = 0; i < ensemble->member_count; i++) {
        read_outputs(held, i, index, own);
        link_predict(&ensemble->members[i]->choice.design.link, own, 0, prediction);
        for (int64_t k = 0; k < width; k++)
            outputs[k] += ensemble->members[i]->weight * prediction[k];
    }
    mixture_to_outputs(held->link, ensemble->temperature, outputs);
}

void held_out_get(const HeldOut *held, int64_t index, double *outputs) {
    mix_members(held, index, outputs);
    for (int64_t k = 0; held->shifts && k < held->link->width; k++)
        outputs[k] += held->shifts[k];
}

void held_out_predict(const HeldOut *held, int64_t index, double *outputs, double *prediction) {
    held_out_get(held, index, outputs);
    link_predict(held->link, outputs, labels_offset(&held->examples->labels, row_set_at(held->rows, index)),
                 prediction);
}
