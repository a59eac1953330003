/* Running a model: each member's encoders once, a predictor for each of its folds, and then the means. */
#include "engine/base/memory.h"
#include "engine/model/backbones.h"
#include "engine/model/mixture.h"

#include <pthread.h>

/* The two sizes of a pooled inference. */
enum { FEW_ROWS = 64, MANY_ROWS = 4096 };
/* Even one such row is worth several threads. */
#define LEAST_SHARED_ROW_FLOPS 5e7
#define MOST_PREDICTOR_BYTES (INT64_C(16) << 30)

typedef struct {
    const Member *member;
    Predictor **predictors; /* by fold */
    int predictor_count;
    Feed feed;
} MemberRun;

struct Inference {
    Arena arena;
    Error error; /* for the predictors, which keep it: in the pool they outlive the caller's */
    const Model *model;
    Team *team;
    MemberRun *runs;
    int run_count;
    Shape shape;
    int64_t block_rows, memory_bytes;
    double *mixture, *prediction; /* for several members: a block of rows, and one */
    Embeddings embeddings;
    int threads;         /* that the caller offers, which the backbones take */
    int64_t pooled_rows; /* that it was made for; 0 if it is not of the pool */
    Inference *next_idle;
};

typedef struct InferencePool {
    pthread_mutex_t mutex;
    Inference *first_idle;
    bool is_warm; /* it keeps inferences of every size, and their threads; else only the smallest */
    DeviceOpener *open_device;
} InferencePool;

static void free_inference(Inference *inference) {
    arena_free(&inference->arena);
    free(inference);
}

/* The folds' hidden units have nothing to do with each other, so those are the first fold's. */
static bool open_run(Inference *inference, MemberRun *run, PredictorRequest request) {
    const Member *member = run->member;
    if (!member->design->family->runs_on_gpu) request.device = NULL;
    /* A GPU is one lane. */
    if (request.device && !(request.team = team_create_in(&inference->arena, 1, &inference->error))) return false;
    run->predictors = arena_alloc(&inference->arena, (size_t)member->fold_count, sizeof *run->predictors);
    for (int fold = 0; fold < member->fold_count && !(fold > 0 && run->predictors[0]->is_hidden); fold++) {
        Predictor *predictor =
            predictor_open_loaded(member->design, member->weights[fold], request, &inference->arena, &inference->error);
        if (!predictor) return false;
        run->predictors[run->predictor_count++] = predictor;
        inference->shape = predictor->shape;
        inference->block_rows = size_min(inference->block_rows, predictor->block_rows);
        inference->memory_bytes += predictor->memory_bytes;
    }
    return true;
}

static Inference *create_inference(const Model *model, PredictorRequest request, int threads, Error *error) {
    Inference *inference = memory_alloc(1, sizeof *inference);
    Arena *arena = &inference->arena;
    *inference =
        (Inference){.model = model, .run_count = request.layer ? 1 : model->member_count, .block_rows = INT64_MAX};
    inference->runs = arena_alloc(arena, (size_t)inference->run_count, sizeof *inference->runs);
    request.team = inference->team = team_create_in(arena, threads, error);
    DeviceOpener *open_device = model->pool->open_device;
    bool is_open = request.team && (!open_device || (request.device = open_device(arena, &inference->error)));
    for (int i = 0; is_open && i < inference->run_count; i++) {
        inference->runs[i].member = request.layer ? model_layered_member(model) : &model->members[i];
        is_open = open_run(inference, &inference->runs[i], request);
    }
    if (error_is_set(&inference->error)) *error = inference->error;
    if (is_open && inference->run_count > 1) {
        inference->shape = SHAPE(model->link.width);
        inference->prediction = arena_alloc(arena, (size_t)model->link.width, sizeof(double));
        inference->mixture = arena_try_alloc(arena, inference->block_rows * model->link.width, sizeof(double), error);
        is_open = inference->mixture != NULL;
    }
    if (is_open) return inference;
    free_inference(inference);
    return NULL;
}

static Inference *take_from_pool(const Model *model, int64_t rows, int threads, Error *error) {
    InferencePool *pool = model->pool;
    pthread_mutex_lock(&pool->mutex);
    Inference **link = &pool->first_idle;
    while (*link && ((*link)->pooled_rows != rows || team_size((*link)->team) != threads))
        link = &(*link)->next_idle;
    Inference *inference = *link;
    if (inference) *link = inference->next_idle;
    pthread_mutex_unlock(&pool->mutex);
    if (!inference)
        inference = create_inference(
            model, (PredictorRequest){.rows = rows, .most_bytes = rows == FEW_ROWS ? MOST_PREDICTOR_BYTES : 0}, threads,
            error);
    if (inference) inference->pooled_rows = rows;
    return inference;
}

static Inference *take_inference(const Model *model, InferenceOptions options, Error *error) {
    bool is_heavy = model->flops_per_row > HEAVY_ROW_FLOPS, are_few = options.rows <= FEW_ROWS;
    int threads = are_few && model->flops_per_row < LEAST_SHARED_ROW_FLOPS ? 1 : (int)size_max(1, options.threads);
    if (options.layer || model->pool->open_device || !(model->pool->is_warm || (are_few && threads == 1)))
        return create_inference(model, (PredictorRequest){options.layer, options.rows}, threads, error);
    return take_from_pool(model, are_few || is_heavy ? FEW_ROWS : MANY_ROWS, threads, error);
}

void inference_close(Inference *inference) {
    if (!inference) return;
    for (int i = 0; i < inference->run_count; i++)
        feed_close(&inference->runs[i].feed);
    embeddings_close(&inference->embeddings);
    if (inference->pooled_rows == 0) {
        free_inference(inference);
        return;
    }
    InferencePool *pool = inference->model->pool;
    pthread_mutex_lock(&pool->mutex);
    inference->next_idle = pool->first_idle;
    pool->first_idle = inference;
    pthread_mutex_unlock(&pool->mutex);
}

static void release_pool(void *resource) {
    InferencePool *pool = resource;
    for (Inference *next; pool->first_idle; pool->first_idle = next) {
        next = pool->first_idle->next_idle;
        free_inference(pool->first_idle);
    }
    pthread_mutex_destroy(&pool->mutex);
}

int64_t inference_pool_create(Model *model, Error *error) {
    model->pool = ARENA_NEW(&model->arena, InferencePool);
    pthread_mutex_init(&model->pool->mutex, NULL);
    arena_defer(&model->arena, release_pool, model->pool);
    Inference *first = take_from_pool(model, FEW_ROWS, 1, error);
    int64_t bytes = first ? first->memory_bytes : 0;
    model->flops_per_row = first ? first->runs->predictors[0]->flops_per_row : 0;
    for (int member = 0; first && member < first->run_count; member++) {
        const Design *design = model->members[member].design;
        double flops = inference_member_flops(first, member);
        model->all_flops_per_row += flops;
        if (design->family->runs_on_gpu) model->gpu_flops_per_row += flops - embedding_flops(&design->features);
    }
    inference_close(first);
    return bytes;
}

void model_keep_warm(const Model *model) {
    if (model->pool) model->pool->is_warm = true;
    for (int64_t i = 0; i < model->backbones.count; i++)
        model_keep_warm(model->backbones.items[i]->model);
}

void model_use_device(const Model *model, DeviceOpener *open_device) {
    if (model->pool) model->pool->open_device = open_device;
    for (int64_t i = 0; i < model->backbones.count; i++)
        model_use_device(model->backbones.items[i]->model, open_device);
}

static bool open_feed(MemberRun *run, const Dataset *dataset, InferenceOptions options, Error *error) {
    for (int fold = 0; fold < run->predictor_count; fold++)
        run->predictors[fold]->series = options.series;
    return feed_open(&run->feed, &run->member->design->features, run->predictors[0]->needs, dataset, options.warnings,
                     error) &&
           (!options.series || feed_encode(&run->feed, 0, dataset->rows, NULL, error));
}

/* Without them it would answer as if they were missing values, and be quietly worse. */
static bool has_looked_up_columns(const Model *model, const Dataset *dataset, Error *error) {
    const char *name = json_string_value(json_array_get(json_object_get(model->lookup, "columns"), 0));
    return !name || dataset_match_column(dataset, name) ||
           error_set(error, ERROR_INVALID, "needs_parties", "this model needs scores that only its parties have");
}

Inference *inference_open(const Model *model, const Dataset *dataset, InferenceOptions options, Error *error) {
    if (!has_looked_up_columns(model, dataset, error)) return NULL;
    Inference *inference = take_inference(model, options, error);
    if (inference) inference->threads = options.threads;
    for (int i = 0; inference && i < inference->run_count; i++) {
        MemberRun *run = &inference->runs[i];
        if (open_feed(run, dataset, options, error) &&
            embeddings_serve(&inference->embeddings, &run->feed, size_min(inference->block_rows, dataset->rows), error))
            continue;
        inference_close(inference);
        return NULL;
    }
    return inference;
}

int64_t inference_block_rows(const Inference *inference) {
    return inference->block_rows;
}

Shape inference_shape(const Inference *inference) {
    return inference->shape;
}

Team *inference_team(const Inference *inference) {
    return inference->team;
}

const Feed *inference_feed(const Inference *inference) {
    return &inference->runs->feed;
}

static double rounded_to(ElementType type, double value) {
    return type == ELEMENT_FLOAT32 ? (float)value : value;
}

/* The mean of the folds' outputs, in the member's own precision, as its ONNX file has it too. */
static const double *run_member(const MemberRun *run, RowSet rows) {
    ElementType type = run->member->design->dtype;
    int64_t count = rows.count * shape_count(run->predictors[0]->shape);
    double *sums = run->predictors[0]->outputs, share = rounded_to(type, 1.0 / run->predictor_count);
    predictor_run(run->predictors[0], run->feed.sources, rows);
    for (int fold = 1; fold < run->predictor_count; fold++) {
        const double *outputs = predictor_run(run->predictors[fold], run->feed.sources, rows);
        for (int64_t i = 0; i < count; i++)
            sums[i] = rounded_to(type, sums[i] + outputs[i]);
    }
    for (int64_t i = 0; run->predictor_count > 1 && i < count; i++)
        sums[i] = rounded_to(type, sums[i] * share);
    return sums;
}

static const double *mix_members(const Inference *inference, RowSet rows) {
    int64_t width = inference->model->link.width;
    double *mixture = memset(inference->mixture, 0, (size_t)(rows.count * width) * sizeof *mixture), total = 0;
    for (const MemberRun *run = inference->runs; run < inference->runs + inference->run_count; run++) {
        const Link *link = &run->member->design->link;
        const double *outputs = run_member(run, rows);
        total += run->member->weight;
        for (int64_t row = 0; row < rows.count; row++) {
            link_predict(link, outputs + row * link->width, 0, inference->prediction);
            for (int64_t k = 0; k < width; k++)
                mixture[row * width + k] += run->member->weight * inference->prediction[k];
        }
    }
    for (int64_t i = 0; i < rows.count * width; i++)
        mixture[i] /= total;
    for (int64_t row = 0; row < rows.count; row++)
        mixture_to_outputs(&inference->model->link, inference->model->temperature, mixture + row * width);
    return mixture;
}

const double *inference_run(Inference *inference, int64_t first, int64_t count, RowSet rows, Error *error) {
    if (!embeddings_compute(&inference->embeddings, first, count, inference->threads, error)) return NULL;
    for (int i = 0; count > 0 && i < inference->run_count; i++)
        if (!feed_encode(&inference->runs[i].feed, first, count, NULL, error)) return NULL;
    const double *outputs = inference->run_count > 1 ? mix_members(inference, rows) : run_member(inference->runs, rows);
    const Error *fault = &inference->error; /* of a GPU */
    if (error_is_set(fault)) error_set(error, fault->kind, fault->code, "%s", fault->detail);
    return error_is_set(fault) ? NULL : outputs;
}

const Source *inference_encode_member(Inference *inference, int member, int64_t count, Error *error) {
    Feed *feed = &inference->runs[member].feed;
    if (embedding_flops(feed->features) > 0 &&
        !embeddings_compute(&inference->embeddings, 0, count, inference->threads, error))
        return NULL;
    return feed_encode(feed, 0, count, NULL, error) ? feed->sources : NULL;
}

const double *inference_run_member(Inference *inference, int member, int64_t count, Error *error) {
    if (!inference_encode_member(inference, member, count, error)) return NULL;
    return run_member(&inference->runs[member], (RowSet){.count = count});
}

double inference_member_flops(const Inference *inference, int member) {
    const MemberRun *run = &inference->runs[member];
    double flops = embedding_flops(&run->member->design->features);
    for (int fold = 0; fold < run->predictor_count; fold++)
        flops += run->predictors[fold]->flops_per_row;
    return flops;
}
