#include "engine/model/explain/sampling.h"

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/model/explain/rescale.h"

/* A row on the way: the column that has just got its own cell, and the one that is next to. */
typedef struct {
    int32_t last, next;
} Step;

typedef struct {
    const Model *model;
    Inference *inference;
    Hybrids *hybrids;
    SampledMembers members;
    int64_t width;
    Step *steps; /* by row of the block */
    int64_t step_count;
    int32_t *order, *sources; /* by column */
    double *scores;
    Error *error;
} Sampling;

static void credit(const Sampling *sampling, const SampledMember *member, int32_t column, const double *scores,
                   double sign) {
    vector_add_scaled(member->effects + column * sampling->width, scores,
                      sign / (double)sampling->hybrids->background->rows, sampling->width);
}

static bool run_steps(Sampling *sampling) {
    int64_t count = sampling->step_count;
    sampling->step_count = 0;
    for (int64_t index = 0; count > 0 && index < sampling->members.count; index++) {
        const SampledMember *member = &sampling->members.items[index];
        const Link *link = &sampling->model->members[member->member].design->link;
        const double *outputs = inference_run_member(sampling->inference, member->member, count, sampling->error);
        if (!outputs) return false;
        for (int64_t i = 0; i < count; i++) {
            scores_from_outputs(link, outputs + i * link->width, sampling->scores);
            credit(sampling, member, sampling->steps[i].last, sampling->scores, 1);
            credit(sampling, member, sampling->steps[i].next, sampling->scores, -1);
        }
    }
    return true;
}

/* Leaves out the columns in which the two rows agree. Returns how many are left. */
static int32_t draw_order(const Sampling *sampling, int32_t background_row) {
    int32_t *order = sampling->order, columns = sampling->hybrids->background->column_count, count = 0;
    int32_t *shuffled = sampling->sources;
    for (int32_t i = 0; i < columns; i++)
        shuffled[i] = i;
    random_shuffle(random_key(0, RANDOM_SHUFFLE, (uint64_t)background_row / 2), shuffled, columns);
    for (int32_t i = 0; i < columns; i++) {
        int32_t column = shuffled[background_row % 2 ? columns - 1 - i : i];
        if (hybrids_differ(sampling->hybrids, column, background_row)) order[count++] = column;
    }
    return count;
}

/* The scores at both ends of the way are known. */
static bool walk_from(Sampling *sampling, int32_t background_row) {
    int32_t count = draw_order(sampling, background_row), *order = sampling->order;
    for (int64_t index = 0; count > 0 && index < sampling->members.count; index++) {
        const SampledMember *member = &sampling->members.items[index];
        credit(sampling, member, order[0], member->background_scores + background_row * sampling->width, -1);
        credit(sampling, member, order[count - 1], member->row_scores, 1);
    }
    for (int i = 0; i < sampling->hybrids->background->column_count; i++)
        sampling->sources[i] = background_row;
    for (int32_t i = 0; i + 1 < count; i++) {
        sampling->sources[order[i]] = OWN_CELL;
        hybrids_set_row(sampling->hybrids, sampling->step_count, sampling->sources);
        sampling->steps[sampling->step_count++] = (Step){order[i], order[i + 1]};
        if (sampling->step_count == sampling->hybrids->capacity && !run_steps(sampling)) return false;
    }
    return true;
}

bool sample_effects(const Model *model, Inference *inference, Hybrids *hybrids, SampledMembers members, Error *error) {
    if (members.count == 0) return true;
    SCOPED_ARENA arena = {0};
    size_t columns = (size_t)hybrids->background->column_count;
    Sampling sampling = {model, inference, hybrids, members, target_prediction_width(&model->target), .error = error};
    sampling.steps = arena_alloc(&arena, (size_t)hybrids->capacity, sizeof *sampling.steps);
    sampling.order = arena_alloc(&arena, columns, sizeof *sampling.order);
    sampling.sources = arena_alloc(&arena, columns, sizeof *sampling.sources);
    sampling.scores = arena_alloc(&arena, (size_t)sampling.width, sizeof *sampling.scores);
    for (int64_t index = 0; index < members.count; index++)
        memset(members.items[index].effects, 0, columns * (size_t)sampling.width * sizeof(double));
    for (int32_t row = 0; row < hybrids->background->rows; row++)
        if (!walk_from(&sampling, row)) return false;
    return run_steps(&sampling);
}
