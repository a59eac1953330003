/* A review as the tensors of a provenance file. */
#include "engine/base/memory.h"
#include "engine/job/review/review.h"
#include "engine/model/answer.h"

static const char KEY[] = "traind_held_out", ROWS[] = "held_out/rows", ACTUAL[] = "held_out/actual",
                  WEIGHTS[] = "held_out/weights", PREDICTIONS[] = "held_out/predictions",
                  CLASSES[] = "held_out/classes";

enum { LEAST_KEPT_CLASSES = 5 };

typedef struct {
    const HeldOut *held;
    const Target *target;
    TensorFile *file;
    Arena *arena;
    Error *error;
} Packing;

static void *add_tensor(const Packing *packing, const char *name, const TensorType *type, int64_t width) {
    Shape shape = SHAPE(packing->held->rows.count, width);
    void *elements = arena_scratch(packing->arena, ensemble_choice(packing->held->ensemble)->prepared->scratch_folder,
                                   shape_count(shape), (size_t)type->bytes, packing->error);
    *ARENA_PUSH(packing->arena, packing->file->tensors, packing->file->count) = (Tensor){name, type, shape, elements};
    return elements;
}

static ElementType kept_type(const Target *target) {
    return target_outcomes(target) ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64;
}

/* A label was standardised, which has cost it its last digits. */
static double in_own_units(const Target *target, int64_t index, double label) {
    double center = target->centers[index], spread = target->spreads[index], value = label * spread + center;
    if (center == 0 && spread == 1) return value;
    double scale = pow(10, 13 - ceil(log10(fabs(center) + fabs(value) + spread)));
    return scale >= 1 && scale < 1e22 ? round(value * scale) / scale + 0.0 : value;
}

static void pack_actual(const Packing *packing, ElementType type, void *actual) {
    const Target *target = packing->target;
    const Examples *examples = packing->held->examples;
    RowSet rows = packing->held->rows;
    for (int64_t k = 0; k < target->width; k++) {
        bool is_in_column = target->task == TASK_REGRESSION && !examples->series;
        const Column *column = is_in_column ? dataset_match_column(examples->dataset, target->columns.items[k]) : NULL;
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t row = row_set_at(rows, i);
            double label = examples->labels.values[row * target->width + k];
            element_set(type, actual, i * target->width + k,
                        column ? column->numbers[row] : in_own_units(target, k, label));
        }
    }
}

static bool pack_labels(const Packing *packing) {
    const Examples *examples = packing->held->examples;
    int64_t *rows = add_tensor(packing, ROWS, TENSOR_INT64, 1);
    ElementType type = kept_type(packing->target);
    void *actual = add_tensor(packing, ACTUAL, tensor_type_of(type), packing->target->width);
    double *weights = examples->labels.weights ? add_tensor(packing, WEIGHTS, TENSOR_FLOAT64, 1) : NULL;
    if (error_is_set(packing->error)) return false;
    for (int64_t i = 0; i < packing->held->rows.count; i++) {
        int64_t row = row_set_at(packing->held->rows, i);
        rows[i] = examples->series ? series_source_of(examples->series, row) : row;
        if (weights) weights[i] = labels_weight(&examples->labels, row);
    }
    pack_actual(packing, type, actual);
    return true;
}

static bool pack_predictions(const Packing *packing) {
    const HeldOut *held = packing->held;
    int64_t width = target_prediction_width(packing->target), kept = width;
    if (packing->target->classes)
        kept = size_min(width, size_max(LEAST_KEPT_CLASSES, MOST_HELD_OUT_PROBABILITIES / held->rows.count));
    ElementType type = kept_type(packing->target);
    void *predictions = add_tensor(packing, PREDICTIONS, tensor_type_of(type), kept);
    float *classes = kept < width ? add_tensor(packing, CLASSES, TENSOR_FLOAT32, kept) : NULL;
    double *prediction = arena_alloc(packing->arena, (size_t)(width + held->link->width), sizeof *prediction);
    for (int64_t i = 0; i < held->rows.count && !error_is_set(packing->error); i++) {
        held_out_predict(held, i, prediction + width, prediction);
        SCOPED int64_t *order = classes ? answer_rank(prediction, width, kept) : NULL;
        for (int64_t k = 0; k < kept; k++) {
            element_set(type, predictions, i * kept + k, prediction[order ? order[k] : k]);
            if (order) classes[i * kept + k] = (float)order[k];
        }
    }
    return !error_is_set(packing->error);
}

bool review_pack(TensorFile *packed, const HeldOut *held, const Target *target, Arena *arena, Error *error) {
    json_auto_t *record = target_to_record(target);
    SCOPED char *text = json_to_text(record);
    *packed = (TensorFile){.metadata = arena_keep_json(arena, json_pack("{s:s}", KEY, text))};
    Packing packing = {held, target, packed, arena, error};
    return pack_labels(&packing) && pack_predictions(&packing);
}

static bool has_width(const Review *review, const Tensor *tensor, int64_t width) {
    return tensor && shape_equals(tensor->shape, SHAPE(review->count, width));
}

static bool are_classes(const Review *review, const Tensor *tensor) {
    for (int64_t i = 0, count = shape_count(tensor->shape); i < count; i++)
        if (!(tensor_get(tensor, i) >= 0 && tensor_get(tensor, i) < (double)review->target.class_count)) return false;
    return true;
}

static bool find_tensors(Review *review, const TensorFile *file) {
    const Target *target = &review->target;
    review->rows = safetensors_find(file, ROWS);
    review->actual = safetensors_find(file, ACTUAL);
    review->weights = safetensors_find(file, WEIGHTS);
    review->predictions = safetensors_find(file, PREDICTIONS);
    review->classes = safetensors_find(file, CLASSES);
    if (!review->rows) return false;
    review->count = shape_count(review->rows->shape);
    review->kept = review->classes ? shape_last(review->classes->shape) : target_prediction_width(target);
    review->room = arena_alloc(&review->arena, (size_t)target_prediction_width(target), sizeof *review->room);
    return has_width(review, review->actual, target->width) && has_width(review, review->predictions, review->kept) &&
           (!target->classes || are_classes(review, review->actual)) &&
           (!review->weights || has_width(review, review->weights, 1)) &&
           (!review->classes ||
            (has_width(review, review->classes, review->kept) && are_classes(review, review->classes)));
}

static bool load(Review *review, const char *model_file, Error *error) {
    Error fault = {0};
    const TensorFile *file = safetensors_open_in(&review->arena, provenance_path(model_file).text, &fault);
    const char *text = file ? json_text_at(file->metadata, KEY) : NULL;
    if (file ? file->is_verified && !text : fault.kind == ERROR_NOT_FOUND)
        return error_set(error, ERROR_CONFLICT, "no_held_out_predictions",
                         "this job kept no held-out predictions: it had no validation rows, its parties kept theirs, "
                         "or an earlier release ran it");
    if (!file && fault.kind != ERROR_INVALID) return error_set(error, fault.kind, fault.code, "%s", fault.detail);
    const json_t *record =
        text && file->is_verified ? arena_keep_json(&review->arena, json_loads(text, 0, NULL)) : NULL;
    return (record && target_from_record(&review->target, record, &review->arena) && find_tensors(review, file)) ||
           error_set(error, ERROR_INTERNAL, "damaged_model",
                     "the model's provenance file is damaged; restore it from a backup");
}

Review *review_open(const char *model_file, Error *error) {
    Review *review = memory_alloc(1, sizeof *review);
    if (load(review, model_file, error)) return review;
    review_close(review);
    return NULL;
}

void review_close(Review *review) {
    if (review) arena_free(&review->arena);
    free(review);
}

const double *review_prediction(const Review *review, int64_t index) {
    if (review->classes) memset(review->room, 0, (size_t)review->target.class_count * sizeof *review->room);
    for (int64_t k = 0, at = index * review->kept; k < review->kept; k++, at++)
        review->room[review->classes ? (int64_t)tensor_get(review->classes, at) : k] =
            tensor_get(review->predictions, at);
    return review->room;
}
