/* Several requests as one batch. Their rows are joined into one dataset only to be run. Each is then answered from its
 * own dataset and its own part of the outputs, so no warning, error or kept cell can come from another's rows. */
#include "engine/base/memory.h"
#include "engine/model/runner.h"

/* The columns that the model reads, in one request; NULL where it lacks one. */
typedef struct {
    const Prediction *prediction;
    const Column **columns;
} Part;

typedef struct {
    Part *parts;
    int count;
    int64_t rows;
} Batch;

static Names list_features(const Model *model, Arena *arena) {
    NameMap seen = {0};
    Names names = {0};
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        const Features *features = &member->design->features;
        for (const Encoder *encoder = features->encoders; encoder < features->encoders + features->encoder_count;
             encoder++)
            if (name_map_add(&seen, arena, encoder->column, 0))
                *ARENA_PUSH(arena, names.items, names.count) = encoder->column;
    }
    return names;
}

static Part part_of(const Prediction *prediction, Names features, Arena *arena) {
    Part part = {prediction, arena_alloc(arena, (size_t)features.count, sizeof *part.columns)};
    for (int64_t i = 0; i < features.count; i++)
        part.columns[i] = dataset_match_column(prediction->dataset, features.items[i]);
    return part;
}

static bool can_be_joined(const Column *a, const Column *b) {
    if (!a || !b) return a == b;
    return a->type == b->type && a->element == b->element && shape_equals(a->shape, b->shape) &&
           !a->local_times == !b->local_times && !a->sparse.starts && !b->sparse.starts;
}

static bool suits_batch(const Batch *batch, const Part *part, Names features) {
    const PredictOptions *options = &part->prediction->options;
    const Part *first = batch->count > 0 ? batch->parts : part;
    for (int64_t i = 0; i < features.count; i++)
        if (!can_be_joined(first->columns[i], part->columns[i])) return false;
    return !options->layer && !options->detail.explain;
}

static int64_t rows_of(const Part *part) {
    return part->prediction->dataset->rows;
}

/* Puts one of the arrays that have so many bytes for each row end to end. */
static void *join_arrays(const Batch *batch, int64_t feature, const void *(*array_of)(const Column *),
                         int64_t row_bytes, Arena *arena, Error *error) {
    char *joined = arena_map(arena, batch->rows * row_bytes, error), *end = joined;
    for (const Part *part = batch->parts; joined && part < batch->parts + batch->count; part++)
        end = mempcpy(end, array_of(part->columns[feature]), (size_t)(rows_of(part) * row_bytes));
    return joined;
}

static const void *values_of(const Column *column) {
    return column->numbers ? column->numbers : column->elements;
}

static const void *local_times_of(const Column *column) {
    return column->local_times;
}

/* Each row gets a text of its own, which the encoders allow. */
static void join_texts(const Batch *batch, int64_t feature, Column *joined, Arena *arena) {
    SCOPED_BUFFER bytes = {.limit = SIZE_HUGE};
    int32_t *codes = arena_alloc(arena, (size_t)batch->rows, sizeof *codes), *code = codes, count = 0;
    int64_t *offsets = arena_alloc(arena, (size_t)batch->rows, sizeof *offsets);
    for (const Part *part = batch->parts; part < batch->parts + batch->count; part++) {
        const Column *column = part->columns[feature];
        for (int64_t row = 0; row < rows_of(part); row++, code++) {
            *code = column->codes[row] < 0 ? -1 : count;
            if (*code < 0) continue;
            const char *text = text_list_at(&column->texts, column->codes[row]);
            offsets[count++] = (int64_t)bytes.length;
            if (!buffer_append(&bytes, text, strlen(text) + 1)) abort();
        }
    }
    joined->codes = codes;
    joined->texts =
        (TextList){count, offsets, memcpy(arena_alloc(arena, bytes.length, 1), buffer_text(&bytes), bytes.length)};
}

static Column join_column(const Batch *batch, int64_t feature, const char *name, Arena *arena, Error *error) {
    Column joined = *batch->parts->columns[feature];
    joined.name = name;
    for (const Part *part = batch->parts + 1; part < batch->parts + batch->count; part++) {
        const Column *column = part->columns[feature];
        joined.missing += column->missing;
        joined.minimum = fmin(joined.minimum, column->minimum);
        joined.maximum = fmax(joined.maximum, column->maximum);
        joined.is_whole &= column->is_whole;
        joined.has_time_of_day |= column->has_time_of_day;
    }
    int64_t tensor_bytes = shape_count(joined.shape) * element_bytes(joined.element);
    if (joined.codes) join_texts(batch, feature, &joined, arena);
    if (joined.numbers) joined.numbers = join_arrays(batch, feature, values_of, sizeof(double), arena, error);
    if (joined.elements) joined.elements = join_arrays(batch, feature, values_of, tensor_bytes, arena, error);
    if (joined.local_times)
        joined.local_times = join_arrays(batch, feature, local_times_of, sizeof(double), arena, error);
    return joined;
}

static const Dataset *join(const Batch *batch, Names features, Arena *arena, Error *error) {
    Column *columns = arena_alloc(arena, (size_t)features.count, sizeof *columns);
    int count = 0;
    for (int64_t i = 0; i < features.count; i++)
        if (batch->parts->columns[i]) columns[count++] = join_column(batch, i, features.items[i], arena, error);
    return error_is_set(error) ? NULL : dataset_of_columns(columns, count, batch->rows, arena);
}

typedef struct {
    double *rows;
    int64_t width;
} Outputs;

static bool keep_outputs(void *context, int thread, RowOutputs row, Buffer *text, Error *error) {
    (void)thread, (void)text, (void)error;
    const Outputs *outputs = context;
    memcpy(outputs->rows + row.place * outputs->width, row.outputs, (size_t)outputs->width * sizeof(double));
    return true;
}

/* How a convolution is computed, and so how it rounds, depends on how many pictures it gets. One fills its products. */
static bool has_pictures(const Dataset *dataset) {
    for (int i = 0; i < dataset->column_count; i++)
        if (dataset->columns[i].shape.rank > 1) return true;
    return false;
}

/* It gives no rows after an error, which each request then meets alone if it is its own. */
static Outputs run_batch(const Model *model, const Batch *batch, Names features, Arena *arena) {
    SCOPED_ARENA own = {0};
    Error error = {0};
    const Dataset *joined = join(batch, features, &own, &error);
    InferenceOptions how = {.threads = batch->parts->prediction->options.threads};
    Runner *runner = joined ? runner_open(model, joined, how, &own, &error) : NULL;
    if (!runner) return (Outputs){0};
    if (has_pictures(joined)) runner_take_rows_singly(runner);
    Outputs outputs = {.width = shape_count(inference_shape(runner_inference(runner)))};
    outputs.rows = arena_try_alloc(arena, batch->rows * outputs.width, sizeof(double), &error);
    return outputs.rows && runner_run(runner, NULL, keep_outputs, &outputs, NULL, &error) ? outputs : (Outputs){0};
}

static void predict(const Model *model, const Prediction *prediction, const double *outputs) {
    model_predict_from(model, prediction->dataset, &prediction->options, outputs, prediction->stream,
                       prediction->error);
}

void model_predict_together(const Model *model, const Prediction *predictions, int count) {
    SCOPED_ARENA arena = {0};
    bool may_join = count > 1 && model->is_ours && !target_is_forecast(&model->target);
    Names features = may_join ? list_features(model, &arena) : (Names){0};
    Batch batch = {arena_alloc(&arena, (size_t)count, sizeof(Part))};
    for (const Prediction *prediction = predictions; prediction < predictions + count; prediction++) {
        Part part = part_of(prediction, features, &arena);
        if (may_join && suits_batch(&batch, &part, features)) {
            batch.parts[batch.count++] = part;
            batch.rows += rows_of(&part);
        } else {
            predict(model, prediction, NULL);
        }
    }
    Outputs outputs = batch.count > 1 ? run_batch(model, &batch, features, &arena) : (Outputs){0};
    for (const Part *part = batch.parts; part < batch.parts + batch.count; part++) {
        predict(model, part->prediction, outputs.rows);
        if (outputs.rows) outputs.rows += rows_of(part) * outputs.width;
    }
}
