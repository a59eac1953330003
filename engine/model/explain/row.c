/* The explanations of one row. */
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/model/explain/explainer.h"
#include "engine/model/explain/rescale.h"
#include "engine/model/explain/sampling.h"
#include "engine/model/explain/words.h"

/* A row with more labels than this has explanations of the likeliest. */
enum { MOST_EXPLAINED_LABELS = 10 };

typedef struct {
    const Source *feed; /* of a member that has attributors, and its outputs */
    double *outputs;
    double *effects; /* of one that is sampled: [column, score] */
} MemberOfRow;

typedef struct {
    const Explainer *explainer;
    Arena *arena;
    Error *error;
    Hybrids hybrids;
    Inference *inference;
    Outcomes outcomes;
    MemberOfRow *members;
    double *scores, *directions; /* [member, score] */
} Row;

/* The labels that are predicted or, if there are none, the one that came nearest. It spends the logits. */
static void choose_labels(const Target *target, double *logits, Outcomes *outcomes) {
    do {
        int64_t likeliest = likeliest_class(logits, target->width);
        if (outcomes->count > 0 && !target_gives_label(target, 1 / (1 + exp(-logits[likeliest])))) break;
        outcomes->items[outcomes->count++] = likeliest;
        logits[likeliest] = -INFINITY;
    } while (outcomes->count < size_min(target->width, MOST_EXPLAINED_LABELS));
}

static bool choose_outcomes(Row *row) {
    const Model *model = row->explainer->model;
    const Target *target = &model->target;
    const double *outputs = inference_run(row->inference, 0, 1, (RowSet){.count = 1}, row->error);
    if (!outputs) return false;
    size_t width = (size_t)row->explainer->width;
    double *scores = arena_alloc(row->arena, 2 * width, sizeof *scores), *numbers = scores + width;
    Outcomes *outcomes = &row->outcomes;
    outcomes->items = arena_alloc(row->arena, width, sizeof *outcomes->items);
    scores_from_outputs(&model->link, outputs, scores);
    if (target->label_names) choose_labels(target, memcpy(numbers, scores, width * sizeof *scores), outcomes);
    if (target->task == TASK_BINARY) outcomes->items[outcomes->count++] = target->positive;
    if (target->task == TASK_MULTICLASS) outcomes->items[outcomes->count++] = likeliest_class(scores, (int64_t)width);
    for (; !target_outcomes(target) && outcomes->count < target->width; outcomes->count++)
        outcomes->items[outcomes->count] = outcomes->count;
    for (int64_t i = 0; i < outcomes->count; i++)
        numbers[i] = scores_explained_number(target, scores, outcomes->items[i], outcomes->offset);
    outcomes->numbers = numbers;
    return true;
}

/* The first of the hybrids must be the row itself. */
static bool score_member(const Row *row, int index) {
    const Link *link = &row->explainer->model->members[index].design->link;
    const double *outputs = inference_run_member(row->inference, index, 1, row->error);
    if (!outputs) return false;
    size_t bytes = (size_t)link->width * sizeof *outputs;
    row->members[index].outputs = memcpy(arena_alloc(row->arena, bytes, 1), outputs, bytes);
    scores_from_outputs(link, outputs, row->scores + index * row->explainer->width);
    return true;
}

static bool prepare_members(Row *row) {
    const Explainer *explainer = row->explainer;
    int64_t effect_count = explainer->background.column_count * explainer->width;
    SampledMembers sampled = {0};
    for (int i = 0; i < explainer->model->member_count; i++) {
        if (!score_member(row, i)) return false;
        if (explainer->members[i].attributors) continue;
        row->members[i].effects = arena_try_alloc(row->arena, effect_count, sizeof(double), row->error);
        if (!row->members[i].effects) return false;
        *ARENA_PUSH(row->arena, sampled.items, sampled.count) = (SampledMember){
            i, explainer->members[i].background_scores, row->scores + i * explainer->width, row->members[i].effects};
    }
    if (!sample_effects(explainer->model, row->inference, &row->hybrids, sampled, row->error)) return false;
    hybrids_copy_row(&row->hybrids, 0, OWN_CELL);
    for (int i = 0; i < explainer->model->member_count; i++)
        if (explainer->members[i].attributors &&
            !(row->members[i].feed = inference_encode_member(row->inference, i, 1, row->error)))
            return false;
    return true;
}

static void add_attributed(const Row *row, int index, double *contributions) {
    const Member *member = &row->explainer->model->members[index];
    const ExplainedMember *explained = &row->explainer->members[index];
    int encoder_count = member->design->features.encoder_count;
    const double *direction =
        rescale_outputs(&member->design->link, explained->base_outputs, row->members[index].outputs,
                        row->directions + index * row->explainer->width);
    SCOPED double *by_encoder = memory_alloc((size_t)encoder_count, sizeof *by_encoder);
    for (int fold = 0; fold < member->fold_count; fold++)
        member->design->family->attribute(&explained->attributors[fold], row->members[index].feed, direction,
                                          by_encoder);
    for (int i = 0; i < encoder_count; i++)
        contributions[explained->column_by_encoder[i]] += by_encoder[i] / member->fold_count;
}

static void add_sampled(const Row *row, int index, double *contributions) {
    int64_t width = row->explainer->width;
    for (int column = 0; column < row->explainer->background.column_count; column++)
        contributions[column] +=
            vector_dot(row->members[index].effects + column * width, row->directions + index * width, width);
}

/* The exposure shifts every member's log rate alike. */
static double contribution_of_exposure(const Row *row) {
    double slope = 0;
    for (int i = 0; i < row->explainer->model->member_count; i++)
        slope += row->directions[i];
    return slope * row->outcomes.offset;
}

/* A value may need a double's digits for its base, but its contributions are on the scale of its spread. */
static json_t *contribution_json(const Model *model, double value) {
    return model->members->design->dtype == ELEMENT_FLOAT32 ? json_from_float((float)value) : json_from_double(value);
}

static json_t *explain_outcome(const Row *row, int64_t outcome) {
    const Explainer *explainer = row->explainer;
    const Model *model = explainer->model;
    const Background *background = &explainer->background;
    double base = rescale_members(model, (Secant){explainer->base_scores, row->scores, outcome, row->outcomes.offset},
                                  row->directions);
    SCOPED double *contributions = memory_alloc((size_t)background->column_count, sizeof *contributions);
    for (int i = 0; i < model->member_count; i++) {
        if (explainer->members[i].attributors)
            add_attributed(row, i, contributions);
        else
            add_sampled(row, i, contributions);
    }
    json_t *by_column = json_object();
    for (int i = 0; i < background->column_count; i++)
        json_object_set_new(by_column, background->columns[i].name, contribution_json(model, contributions[i]));
    const char *exposure = model->target.exposure_column;
    if (exposure) {
        double as_feature = json_number_value(json_object_get(by_column, exposure));
        json_object_set_new(by_column, exposure, contribution_json(model, as_feature + contribution_of_exposure(row)));
    }
    return json_pack("{s:o*, s:o, s:o}", "label",
                     json_deep_copy(json_array_get(target_outcomes(&model->target), (size_t)outcome)), "base",
                     json_from_double(base), "contributions", by_column);
}

static bool add_words(Row *row, int column, json_t *explanations) {
    json_auto_t *lists = words_rank(row->explainer->model, &row->hybrids, column, row->outcomes, row->error);
    for (size_t i = 0; i < json_array_size(lists); i++) {
        json_t *explanation = json_array_get(explanations, i);
        if (!json_object_get(explanation, "words")) json_object_set_new(explanation, "words", json_object());
        json_object_set(json_object_get(explanation, "words"), row->hybrids.columns[column].name,
                        json_array_get(lists, i));
    }
    return lists != NULL;
}

static bool explain_outcomes(Row *row, json_t *explanations) {
    hybrids_copy_row(&row->hybrids, 0, OWN_CELL);
    row->inference =
        inference_open(row->explainer->model, row->hybrids.dataset, (InferenceOptions){.rows = 1}, row->error);
    bool is_ready = row->inference && choose_outcomes(row) && prepare_members(row);
    for (int64_t i = 0; is_ready && i < row->outcomes.count; i++)
        json_array_append_new(explanations, explain_outcome(row, row->outcomes.items[i]));
    inference_close(row->inference);
    return is_ready;
}

json_t *explain_row(const Explainer *explainer, int64_t index, Error *error) {
    const Model *model = explainer->model;
    const Background *background = &explainer->background;
    SCOPED_ARENA arena = {0};
    Row row = {explainer, &arena, error};
    size_t score_count = (size_t)(model->member_count * explainer->width);
    row.members = arena_alloc(&arena, (size_t)model->member_count, sizeof *row.members);
    row.scores = arena_alloc(&arena, 2 * score_count, sizeof *row.scores);
    row.directions = row.scores + score_count;
    double exposure = explainer->options.exposures ? explainer->options.exposures->numbers[index] : NAN;
    row.outcomes.offset = isnan(exposure) ? 0 : log(exposure);
    json_auto_t *explanations = json_array();
    if (!hybrids_open(&row.hybrids, background, explainer->given, index, explainer->block_rows, &arena, error) ||
        !explain_outcomes(&row, explanations))
        return NULL;
    for (int i = 0; i < background->column_count; i++)
        if (background->columns[i].has_words && row.hybrids.columns[i].codes && !add_words(&row, i, explanations))
            return NULL;
    if (model->target.label_names || model->target.width > 1) return json_pack("{s:O}", "explanations", explanations);
    return json_pack("{s:O}", "explanation", json_array_get(explanations, 0));
}
