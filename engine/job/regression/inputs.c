/* From a dataset's columns to inputs, which are kept by input and not by row. */
#include "engine/job/regression/regression.h"
#include "engine/prepare/preparer.h"

/* One encoder at work on all the parts. */
typedef struct {
    const Encoder *encoder;
    const DatasetRows *parts;
    int part_count;
    Binding *bindings; /* by part */
    Inputs *inputs;
    Arena *arena;
    Error *error;
} EncoderRun;

static bool bind_parts(EncoderRun *work, Arena *scratch) {
    const Encoder *encoder = work->encoder;
    work->bindings = arena_alloc(scratch, (size_t)work->part_count, sizeof *work->bindings);
    for (int i = 0; i < work->part_count; i++) {
        const Column *column = dataset_match_column(work->parts[i].dataset, encoder->column);
        work->bindings[i] = (Binding){encoder, column};
        if (!column || !encoder->encoding->suits(column))
            return error_set(work->error, ERROR_INVALID, "wrong_column_type",
                             "\"%.100s\" is not of one type in all the job's datasets", encoder->column);
        if (encoder->encoding->bind && !encoder->encoding->bind(&work->bindings[i], scratch, NULL, work->error))
            return false;
    }
    return true;
}

/* Returns the first of them. */
static Input *add_inputs(const EncoderRun *work, int64_t first, int64_t count) {
    const Encoder *encoder = work->encoder;
    Inputs *inputs = work->inputs;
    for (int64_t index = first; index < first + count; index++) {
        json_t *name = encoder->encoding->name_input ? encoder->encoding->name_input(encoder, index) : NULL;
        *ARENA_PUSH(work->arena, inputs->items, inputs->count) =
            (Input){encoder->column, arena_keep_json(work->arena, name), encoder->encoding->has_levels, encoder->center,
                    encoder->spread};
    }
    return inputs->items + inputs->count - count;
}

static bool encode_dense(const EncoderRun *work) {
    int64_t width = work->encoder->dense_width, rows = work->inputs->rows, place = 0;
    double *values = arena_try_alloc(work->arena, size_multiply(width, rows), sizeof *values, work->error);
    if (!values) return false;
    Input *own = add_inputs(work, 0, width);
    for (int64_t k = 0; k < width; k++) {
        own[k].count = rows;
        own[k].values = values + k * rows;
    }
    SCOPED double *row = memory_alloc((size_t)width, sizeof *row);
    for (int part = 0; part < work->part_count; part++) {
        for (int64_t i = 0; i < work->parts[part].rows.count; i++, place++) {
            memset(row, 0, (size_t)width * sizeof *row);
            work->encoder->encoding->write_dense(&work->bindings[part], row_set_at(work->parts[part].rows, i), 1, row);
            for (int64_t k = 0; k < width; k++)
                own[k].values[place] = row[k];
        }
    }
    return true;
}

/* It only counts an input's entries until that has room for them. */
static void scatter_entries(const EncoderRun *work, Input *own) {
    size_t width = (size_t)work->encoder->sparse_width;
    SCOPED int32_t *indices = memory_alloc(width, sizeof *indices);
    SCOPED double *values = memory_alloc(width, sizeof *values);
    int32_t place = 0;
    for (int part = 0; part < work->part_count; part++) {
        for (int64_t i = 0; i < work->parts[part].rows.count; i++, place++) {
            SparseWriter writer = {ELEMENT_FLOAT64, indices, values};
            work->encoder->encoding->write_sparse(&work->bindings[part], row_set_at(work->parts[part].rows, i),
                                                  &writer);
            for (int64_t at = 0; at < writer.count; at++) {
                Input *input = &own[indices[at]];
                if (input->rows) {
                    input->rows[input->count] = place;
                    input->values[input->count] = values[at];
                }
                input->count++;
            }
        }
    }
}

static bool encode_sparse(const EncoderRun *work) {
    int64_t width = work->encoder->sparse_width, entries = 1;
    Input *own = add_inputs(work, work->encoder->dense_width, width);
    scatter_entries(work, own);
    for (int64_t k = 0; k < width; k++)
        entries += own[k].count;
    int32_t *rows = arena_try_alloc(work->arena, entries, sizeof *rows, work->error);
    double *values = arena_try_alloc(work->arena, entries, sizeof *values, work->error);
    if (!rows || !values) return false;
    for (int64_t k = 0, first = 0; k < width; k++) {
        own[k].rows = rows + first;
        own[k].values = values + first;
        first += own[k].count;
        own[k].count = 0;
    }
    scatter_entries(work, own);
    return true;
}

bool inputs_add_features(Inputs *inputs, const Features *features, const DatasetRows *parts, int part_count,
                         Arena *arena, Error *error) {
    const Encoder *encoders = features->encoders, *end = encoders + features->encoder_count;
    for (const Encoder *encoder = encoders; encoder < end; encoder++) {
        SCOPED_ARENA scratch = {0};
        EncoderRun work = {encoder, parts, part_count, NULL, inputs, arena, error};
        if (encoder->dense_width > 0 && !(bind_parts(&work, &scratch) && encode_dense(&work))) return false;
    }
    for (const Encoder *encoder = encoders; encoder < end; encoder++) {
        SCOPED_ARENA scratch = {0};
        EncoderRun work = {encoder, parts, part_count, NULL, inputs, arena, error};
        if (encoder->sparse_width > 0 && !(bind_parts(&work, &scratch) && encode_sparse(&work))) return false;
    }
    return true;
}

static json_t *fit_record(const Column *column, InputRequest request) {
    SCOPED_ARENA arena = {0};
    const Encoding *encoding = encoding_for(column);
    EncodingSpec *settings = encoding_defaults(encoding, &arena);
    settings->min_count = request.least_rows;
    settings->max_levels = some_integer(request.most_levels);
    settings->max_terms = request.most_levels;
    settings->characters = some_integer(0);
    ColumnRows rows = {column, request.fitted};
    if (encoding->settle) encoding->settle(settings, rows, true, &arena);
    json_t *record = field_encode(ENCODING_FIELD, settings);
    json_object_set_new(record, "column", json_string(column->name));
    Fitting fitting = {settings, .scales = true, .arena = &arena, .merges_spellings = true};
    encoding->finish(fitting, encoding->summarise(fitting, rows), record);
    return record;
}

/* A row's words are taken to be so many. */
static int64_t estimate_bytes(const Encoder *encoder, int64_t rows) {
    enum { USUAL_ENTRIES = 32 };
    int64_t entries = size_min(encoder->sparse_width, encoder->encoding->has_levels ? 1 : USUAL_ENTRIES);
    return size_multiply(rows, encoder->dense_width * (int64_t)sizeof(double) +
                                   entries * (int64_t)(sizeof(double) + sizeof(int32_t)));
}

bool inputs_encode(Inputs *inputs, const Dataset *dataset, InputRequest request, Arena *arena, Error *error) {
    *inputs = (Inputs){dataset->rows};
    int64_t bytes = 0;
    for (int64_t i = 0; i < request.columns.count; i++) {
        const Column *column = dataset_column(dataset, request.columns.items[i]);
        if (column_is_id(column, dataset->rows)) continue;
        Features features;
        if (!features_open(&features, arena, arena_keep_json(arena, json_pack("[o]", fit_record(column, request)))))
            continue; /* it is empty */
        const Encoder *encoder = features.encoders;
        bytes = size_add(bytes, estimate_bytes(encoder, dataset->rows));
        if (inputs->count + encoder->dense_width + encoder->sparse_width > request.most_inputs)
            return error_set(error, ERROR_TOO_LARGE, "too_many_inputs", "the columns make more than %lld inputs",
                             (long long)request.most_inputs);
        if (bytes > request.most_bytes)
            return error_set(error, ERROR_TOO_LARGE, "too_many_inputs", "the columns' inputs take more than %.3g GB",
                             (double)request.most_bytes / 1e9);
        if (!inputs_add_features(inputs, &features, &(DatasetRows){dataset, {.count = dataset->rows}}, 1, arena, error))
            return false;
    }
    return true;
}

bool inputs_add_intercept(Inputs *inputs, Arena *arena, Error *error) {
    double *ones = arena_try_alloc(arena, inputs->rows, sizeof *ones, error);
    for (int64_t row = 0; ones && row < inputs->rows; row++)
        ones[row] = 1;
    *ARENA_PUSH(arena, inputs->items, inputs->count) = (Input){.spread = 1, .count = inputs->rows, .values = ones};
    return ones != NULL;
}
