/* Before the first row: the background, each member's base, and the limit on work. */
#include "engine/model/explain/explainer.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/model/explain/rescale.h"
#include "engine/model/explain/words.h"
#include "engine/prepare/encoders/words.h"

enum { LEAST_BACKGROUND_ROWS = 2, MOST_BACKGROUND_ROWS = 64, ROWS_AHEAD_PER_THREAD = 16 };
enum { BYTES_PER_WORD = 5, USUAL_TEXT_BYTES = 100, USUAL_LABELS = 3 };
/* Work is counted in the operations of a dense product that would take as long. */
static const double OPERATIONS_PER_CELL = 2000, OPERATIONS_PER_TEXT_BYTE = 3000, OPERATIONS_PER_SCORE = 20;
/* What sampling spends on a row, if the model is small enough: about 20 ms. */
static const double SAMPLING_OPERATIONS = 8e8;

static bool is_sampled(const Member *member) {
    return !member->design->family->attribute;
}

/* Of all the sampled members, on one row. */
static double sampled_operations(const Explainer *explainer, int64_t text_bytes) {
    double operations = 0;
    for (int i = 0; i < explainer->model->member_count; i++)
        if (is_sampled(&explainer->model->members[i]))
            operations += explainer->members[i].operations + OPERATIONS_PER_TEXT_BYTE * (double)text_bytes;
    return operations;
}

/* It follows from the model alone, so every request has the same base. */
static int64_t choose_background_rows(const Explainer *explainer) {
    const Background *background = &explainer->background;
    int64_t texts = 0;
    for (int i = 0; i < background->column_count; i++)
        texts += background->columns[i].has_words;
    double per_row = background->column_count * sampled_operations(explainer, texts * USUAL_TEXT_BYTES);
    int64_t pairs = (int64_t)fmin(MOST_BACKGROUND_ROWS, SAMPLING_OPERATIONS / (per_row + 1)) / 2;
    return size_min(explainer->block_rows, size_max(LEAST_BACKGROUND_ROWS, 2 * pairs));
}

static bool measure_members(Explainer *explainer, Arena *arena, Error *error) {
    const Model *model = explainer->model;
    Inference *inference = inference_open(model, explainer->dataset, (InferenceOptions){.rows = 1}, error);
    if (!inference) return false;
    explainer->block_rows = size_min(inference_block_rows(inference), hybrids_most_rows(&explainer->background));
    for (int i = 0; i < model->member_count; i++) {
        const Features *features = &model->members[i].design->features;
        ExplainedMember *member = &explainer->members[i];
        member->operations = inference_member_flops(inference, i) + OPERATIONS_PER_CELL * features->encoder_count +
                             OPERATIONS_PER_SCORE * (double)explainer->width;
        member->column_by_encoder = arena_alloc(arena, (size_t)features->encoder_count, sizeof(int));
        for (int k = 0; k < features->encoder_count; k++)
            member->column_by_encoder[k] =
                (int)name_map_find(&explainer->background.index_by_name, features->encoders[k].column);
    }
    inference_close(inference);
    return true;
}

static void open_attributors(Explainer *explainer, int index, const Source *background, Arena *arena) {
    const Member *member = &explainer->model->members[index];
    const Link *link = &member->design->link;
    ExplainedMember *own = &explainer->members[index];
    own->attributors = arena_alloc(arena, (size_t)member->fold_count, sizeof *own->attributors);
    own->base_outputs = arena_alloc(arena, (size_t)link->width, sizeof *own->base_outputs);
    for (int fold = 0; fold < member->fold_count; fold++) {
        Attributor *attributor = &own->attributors[fold];
        *attributor = (Attributor){member->design, member->weights[fold],
                                   arena_alloc(arena, (size_t)link->width, sizeof(double))};
        member->design->family->open_attributor(attributor, background, explainer->background.rows, arena);
        vector_add_scaled(own->base_outputs, attributor->base, 1.0 / member->fold_count, link->width);
    }
    scores_from_outputs(link, own->base_outputs, explainer->base_scores + index * explainer->width);
}

static bool score_background(Explainer *explainer, Inference *inference, int index, Arena *arena, Error *error) {
    const Link *link = &explainer->model->members[index].design->link;
    int64_t rows = explainer->background.rows, width = explainer->width;
    const double *outputs = inference_run_member(inference, index, rows, error);
    double *scores = explainer->members[index].background_scores =
        outputs ? arena_try_alloc(arena, rows * width, sizeof *scores, error) : NULL;
    for (int64_t row = 0; scores && row < rows; row++) {
        scores_from_outputs(link, outputs + row * link->width, scores + row * width);
        vector_add_scaled(explainer->base_scores + index * width, scores + row * width, 1 / (double)rows, width);
    }
    return scores != NULL;
}

static bool find_bases(Explainer *explainer, Arena *arena, Error *error) {
    const Model *model = explainer->model;
    int64_t rows = explainer->background.rows;
    SCOPED_ARENA own = {0};
    Hybrids hybrids;
    const Column **none = arena_alloc(&own, (size_t)explainer->background.column_count, sizeof *none);
    if (!hybrids_open(&hybrids, &explainer->background, none, 0, rows, &own, error)) return false;
    for (int32_t row = 0; row < rows; row++)
        hybrids_copy_row(&hybrids, row, row);
    Inference *inference = inference_open(model, hybrids.dataset, (InferenceOptions){.rows = 1}, error);
    for (int i = 0; i < model->member_count && !error_is_set(error); i++) {
        if (is_sampled(&model->members[i])) {
            score_background(explainer, inference, i, arena, error);
            continue;
        }
        const Source *background = inference_encode_member(inference, i, rows, error);
        if (background) open_attributors(explainer, i, background, arena);
    }
    inference_close(inference);
    return !error_is_set(error);
}

static double count_operations(const Explainer *explainer) {
    const Model *model = explainer->model;
    const Background *background = &explainer->background;
    double outcomes = model->target.label_names ? USUAL_LABELS : (double)model->target.width;
    double steps = (double)(background->rows * (background->column_count - 1)), whole_model = 0, attribution = 0;
    for (int i = 0; i < model->member_count; i++) {
        const ExplainedMember *member = &explainer->members[i];
        whole_model += member->operations;
        for (int fold = 0; member->attributors && fold < model->members[i].fold_count; fold++)
            attribution += member->attributors[fold].flops_per_row;
    }
    double per_step = sampled_operations(explainer, 0), per_step_byte = sampled_operations(explainer, 1) - per_step;
    double total = (double)explainer->dataset->rows * (2 * whole_model + outcomes * attribution + steps * per_step);
    for (int i = 0; i < background->column_count; i++) {
        const Column *column = explainer->given[i];
        for (int64_t row = 0; background->columns[i].has_words && row < explainer->dataset->rows; row++) {
            int64_t bytes = column && column->codes ? (int64_t)strlen(column_text_at(column, row)) : 0;
            double words = (double)size_min(words_most_tried(bytes), bytes / BYTES_PER_WORD);
            total += words * whole_model +
                     (double)bytes * (steps * per_step_byte + words * model->member_count * OPERATIONS_PER_TEXT_BYTE);
        }
    }
    return total;
}

static bool check_work(const Explainer *explainer, Error *error) {
    double operations = count_operations(explainer), most = explainer->options.most_operations;
    return operations <= most ||
           error_set(error, ERROR_TOO_LARGE, "too_much_to_explain",
                     "explaining these rows would take %.2g operations, and the limit is %.2g; this model can explain "
                     "about %.0f such rows at a time",
                     operations, most, floor((double)explainer->dataset->rows * most / operations));
}

static void release_explanations(void *resource) {
    Explainer *explainer = resource;
    for (int64_t i = 0; i < explainer->ready.count; i++)
        json_decrefp(&explainer->explanations[i]);
}

Explainer *explainer_open(const Model *model, const Dataset *dataset, ExplainerOptions options, Arena *arena,
                          Error *error) {
    if (target_is_forecast(&model->target)) {
        error_set(error, ERROR_INVALID, "not_explainable",
                  "a forecast is made from a window of rows, and has no explanation by columns");
        return NULL;
    }
    Explainer *explainer = ARENA_NEW(arena, Explainer);
    *explainer = (Explainer){model, dataset, options, background_open(model, arena),
                             .width = target_prediction_width(&model->target)};
    Background *background = &explainer->background;
    explainer->given = arena_alloc(arena, (size_t)background->column_count, sizeof *explainer->given);
    for (int i = 0; i < background->column_count; i++)
        explainer->given[i] = dataset_match_column(dataset, background->columns[i].name);
    explainer->members = arena_alloc(arena, (size_t)model->member_count, sizeof *explainer->members);
    explainer->base_scores = arena_alloc(arena, (size_t)(model->member_count * explainer->width), sizeof(double));
    if (!measure_members(explainer, arena, error)) return NULL;
    background_draw(background, model, choose_background_rows(explainer), arena);
    if (!find_bases(explainer, arena, error) || !check_work(explainer, error)) return NULL;

    int threads = (int)size_max(1, size_min(options.threads, dataset->rows));
    explainer->errors = arena_alloc(arena, (size_t)threads, sizeof *explainer->errors);
    explainer->explanations = arena_alloc(arena, (size_t)threads * ROWS_AHEAD_PER_THREAD, sizeof(json_t *));
    arena_defer(arena, release_explanations, explainer);
    explainer->team = team_create_in(arena, threads, error);
    return explainer->team ? explainer : NULL;
}

static void explain_share(void *context, int member) {
    Explainer *explainer = context;
    Error *error = &explainer->errors[member];
    for (int64_t i = member; i < explainer->ready.count && !error_is_set(error); i += team_size(explainer->team))
        explainer->explanations[i] = explain_row(explainer, row_set_at(explainer->ready, i), error);
}

bool explainer_add_to(Explainer *explainer, int64_t row, json_t *prediction, Error *error) {
    int64_t threads = team_size(explainer->team);
    if (row >= explainer->ready.first + explainer->ready.count) {
        release_explanations(explainer);
        explainer->ready =
            (RowSet){NULL, row, size_min(threads * ROWS_AHEAD_PER_THREAD, explainer->dataset->rows - row)};
        team_run(explainer->team, explain_share, explainer);
    }
    int64_t place = row - explainer->ready.first;
    if (explainer->explanations[place])
        json_object_update(prediction, explainer->explanations[place]);
    else
        *error = explainer->errors[place % threads];
    return explainer->explanations[place] != NULL;
}
