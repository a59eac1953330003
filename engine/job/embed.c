/* Each row goes through a backbone once, for all the job's candidates and folds. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/sha256.h"
#include "engine/job/backbones.h"
#include "engine/job/gpu.h"

/* The most that one part takes, were each text as long as it can be: some seconds of a core. */
static const double PART_FLOPS = 1e12;
enum { MOST_PART_ROWS = 4096, LEAST_PART_ROWS = 8 };

static const char VECTORS[] = "vectors";

typedef struct {
    int threads;
    const char *folder;
    const Reporter *reporter;
    Error *error;
    bool is_on_gpu;
    Backbone *backbone;
    const Column *column;
    int64_t rows;
    char name[SHA256_TEXT_SIZE]; /* that its files have */
} Embedding;

static bool read_part(const char *path, float *vectors, int64_t bytes) {
    SCOPED_ARENA arena = {0};
    const TensorFile *file = safetensors_open_in(&arena, path, &(Error){0});
    const Tensor *tensor = file && file->is_verified ? safetensors_find(file, VECTORS) : NULL;
    if (!tensor || tensor_bytes(tensor) != bytes) return false;
    memcpy(vectors, tensor->bytes, (size_t)bytes);
    return true;
}

static bool embed_part(const Embedding *work, int64_t first, int64_t count, float *vectors) {
    Path path = path_format("%s/embedding-%.16s-%lld", work->folder, work->name, (long long)first);
    Tensor tensor = {VECTORS, TENSOR_FLOAT32, SHAPE(count, work->backbone->width), (const char *)vectors};
    if (read_part(path.text, vectors, tensor_bytes(&tensor))) return true;
    json_auto_t *metadata = json_object();
    return backbone_embed(work->backbone, work->column, first, count, work->threads, vectors, work->error) &&
           safetensors_save(path.text, metadata, &tensor, 1, work->error);
}

/* A job that is told to stop goes on, since it has no model until its rows are embedded. */
static JobOutcome embed_parts(const Embedding *work, float *vectors) {
    const JobObserver *observer = work->reporter->observer;
    double row_flops = work->backbone->model->flops_per_row, began = clock_seconds();
    int64_t part_rows = work->threads * (int64_t)fmax(LEAST_PART_ROWS, fmin(MOST_PART_ROWS, PART_FLOPS / row_flops));
    if (work->is_on_gpu) part_rows = MOST_PART_ROWS;
    for (int64_t done = 0, count; done < work->rows; done += count) {
        if (observer->command(observer->context, 0) == JOB_SUSPEND) return JOB_SUSPENDED;
        double rate = done ? (double)done / (clock_seconds() - began) : NAN;
        json_t *progress =
            progress_to_json((Progress){.samples_per_second = rate, (double)(work->rows - done) / rate, NAN});
        json_object_set_new(progress, "embedded", json_real((double)done / (double)work->rows));
        report_event(work->reporter, "progress", progress);
        count = size_min(part_rows, work->rows - done);
        if (!embed_part(work, done, count, vectors + done * work->backbone->width)) return JOB_FAILED;
    }
    return JOB_SUCCEEDED;
}

static JobOutcome embed_column(Embedding work, const Prepared *prepared, const Encoder *encoder,
                               const Examples *examples) {
    Backbone *backbone = work.backbone = backbones_find(prepared->backbones->all, encoder->backbone->id);
    if (!backbone) return JOB_SUCCEEDED; /* the encoder then embeds the rows as it meets them */
    work.column = dataset_match_column(examples->dataset, encoder->column);
    work.rows = examples->dataset->rows;
    for (int i = 0; i < backbone->column_count; i++)
        if (backbone->columns[i].column == work.column) return JOB_SUCCEEDED;
    Sha256 *hash = sha256_create();
    const char *parts[] = {backbone->id, encoder->column,
                           examples->dataset == prepared_dataset(prepared) ? "training" : "validation"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sha256_add(hash, parts[i], strlen(parts[i]) + 1);
    sha256_finish(hash, work.name);
    sha256_free(hash);
    Arena *arena = prepared->backbones->arena;
    float *vectors =
        arena_scratch(arena, prepared->scratch_folder, work.rows * backbone->width, sizeof *vectors, work.error);
    if (work.is_on_gpu) model_use_device(backbone->model, gpu_open_for_inference);
    JobOutcome outcome = vectors ? embed_parts(&work, vectors) : JOB_FAILED;
    model_use_device(backbone->model, NULL);
    if (outcome == JOB_SUCCEEDED)
        *ARENA_PUSH(arena, backbone->columns, backbone->column_count) = (Embedded){work.column, 0, vectors};
    return outcome;
}

static bool embed_class_names(const Prepared *prepared, const Encoder *encoder, Error *error) {
    Backbone *backbone = backbones_find(prepared->backbones->all, encoder->backbone->id);
    if (!backbone || backbone_reads_pictures(backbone) || !prepared->target.classes || backbone->class_names.column)
        return true;
    Arena *arena = prepared->backbones->arena;
    int64_t count = prepared->target.class_count;
    float *vectors = arena_try_alloc(arena, count * backbone->width, sizeof *vectors, error);
    backbone->class_names = (Embedded){class_names_column(&prepared->target, arena), 0, vectors};
    return vectors && backbone_embed(backbone, backbone->class_names.column, 0, count, 1, vectors, error);
}

JobOutcome ensemble_embed(const Ensemble *ensemble, int threads, const Reporter *reporter, Error *error) {
    Embedding work = {threads, ensemble->folder, reporter, error};
    JobOutcome outcome = JOB_SUCCEEDED;
    for (int member = 0; member < ensemble->member_count; member++) {
        const Prepared *prepared = ensemble->members[member]->choice.prepared;
        const Features *features = &ensemble->members[member]->choice.design.features;
        work.is_on_gpu = ensemble->members[member]->choice.spec.device == DEVICE_CUDA;
        for (int i = 0; i < features->encoder_count && outcome == JOB_SUCCEEDED; i++) {
            const Encoder *encoder = &features->encoders[i];
            if (!encoder->backbone) continue;
            if (!embed_class_names(prepared, encoder, error)) return JOB_FAILED;
            outcome = embed_column(work, prepared, encoder, prepared->first.examples);
            if (outcome == JOB_SUCCEEDED)
                outcome = embed_column(work, prepared, encoder, prepared->first.validation_examples);
        }
    }
    return outcome;
}

int64_t choice_backbone_bytes(const Choice *choice) {
    const Features *features = &choice->design.features;
    int64_t bytes = 0, threads = size_max(choice->resources.threads, choice->spec.threads.value);
    for (int i = 0; i < features->encoder_count; i++) {
        const Model *model = features->encoders[i].backbone ? features->encoders[i].backbone->model : NULL;
        if (model) bytes = size_max(bytes, model->memory_bytes + threads * model->workspace_bytes);
    }
    return bytes;
}
