#include "engine/job/gpu.h"

#include "engine/base/memory.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/engine.h"
#include "engine/job/backbones.h"

/* Measured on an H100. The estimates are rough, so a GPU must be clearly ahead. */
static const double START_SECONDS = 0.5, LEAST_GAIN = 1.25;
/* Estimates: large products in full float32, on a core and on a GPU; and sending a row there and back. */
static const double CORE_INFERENCE_FLOPS = 5e10, GPU_INFERENCE_FLOPS = 2e13, ROW_TRANSFER_SECONDS = 1e-7;
/* A model's chunk of rows, and the scores of its attention. */
#define INFERENCE_WORKSPACE_BYTES (INT64_C(3) << 30)
/* What fits may count on together where the GPU is not known, as under Slurm. */
#define UNKNOWN_GPU_BYTES (INT64_C(8) << 30)

/* The CPU leaves out the padding of texts, and a GPU does not. */
static void add_embedding(GpuDemands *demands, const Choice *choice) {
    const Features *features = &choice->design.features;
    double rows = (double)prepared_dataset(choice->prepared)->rows, padded_flops = 0;
    for (int i = 0; i < features->encoder_count; i++)
        if (features->encoders[i].backbone) padded_flops += features->encoders[i].backbone->model->flops_per_row;
    if (embedding_flops(features) == 0) return;
    double on_cpu = rows * embedding_flops(features) / (CORE_INFERENCE_FLOPS * choice->resources.threads);
    demands->embedding.on_cpu = fmax(demands->embedding.on_cpu, on_cpu);
    demands->embedding.on_gpu = fmax(demands->embedding.on_gpu, rows * padded_flops / GPU_INFERENCE_FLOPS);
    if (choice->spec.device == DEVICE_CUDA)
        demands->embedding_bytes =
            size_max(demands->embedding_bytes, choice_backbone_bytes(choice) + INFERENCE_WORKSPACE_BYTES);
}

void gpu_demands_add(GpuDemands *demands, const Choice *choice) {
    double folds = (double)size_max(1, choice->prepared->fold_count);
    demands->training.on_cpu += folds * choice->fit_seconds.on_cpu;
    demands->training.on_gpu += folds * choice->fit_seconds.on_gpu;
    add_embedding(demands, choice);
    if (!choice->gpu) return;
    if (choice->gpu_bytes > demands->fit_bytes) demands->is_batch_bound = choice->is_gpu_batch_bound;
    demands->fit_bytes = size_max(demands->fit_bytes, choice->gpu_bytes);
    demands->row_bytes = size_add(demands->row_bytes, choice->gpu_row_bytes);
    demands->allows_tf32 |= choice->spec.tf32.value;
    demands->uses_bf16 |= choice->spec.bf16.value;
}

json_t *job_survey_gpus(const Job *job, const Spec *spec) {
    bool runs_elsewhere = spec_ranks(spec) > 1 && job->environment->rank_offer.slots > 0;
    return runs_elsewhere ? NULL : gpu_surveyor_ask(job->environment->gpus);
}

/* A rank that has started already sees only its own GPU. */
void job_check_gpus(const Job *job, const Spec *spec) {
    json_auto_t *survey = spec->device == DEVICE_CUDA ? job_survey_gpus(job, spec) : NULL;
    json_t *mistakes = job->findings.mistakes;
    int count = (int)json_array_size(json_object_get(survey, "gpus"));
    bool needs_several = survey && spec_ranks(spec) > 1 && !job->environment->ranks;
    if (json_text_at(survey, "reason"))
        mistake_add(mistakes, "/device", "no GPU can be used, as %s; use \"cpu\" or \"auto\"",
                    json_text_at(survey, "reason"));
    else if (needs_several && spec_ranks(spec) > count)
        mistake_add(mistakes, "/distributed/ranks", "is more than the %d GPU(s), of which each rank needs its own",
                    count);
    else if (needs_several && json_text_at(survey, "nccl_fault"))
        mistake_add(mistakes, "/distributed/ranks", "on GPUs needs libnccl.so.2, and %s",
                    json_text_at(survey, "nccl_fault"));
}

bool gpu_would_gain(const GpuDemands *demands) {
    return demands->training.on_cpu + demands->embedding.on_cpu >
           LEAST_GAIN * (START_SECONDS + demands->training.on_gpu + demands->embedding.on_gpu);
}

static int64_t most_of(const json_t *survey, const char *key) {
    const json_t *gpus = json_object_get(survey, "gpus");
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        most = size_max(most, json_integer_at(json_array_get(gpus, i), key));
    return most;
}

static int64_t needed_bytes(const GpuDemands *demands, int64_t fits_at_once) {
    int64_t for_fits = size_multiply(fits_at_once, demands->fit_bytes);
    return size_add(GPU_PROCESS_BYTES, size_max(for_fits, demands->embedding_bytes));
}

bool gpu_has_room(const GpuDemands *demands, const json_t *survey) {
    return needed_bytes(demands, 1) <= most_of(survey, "free_bytes");
}

void gpu_check_size(const GpuDemands *demands, const json_t *survey, json_t *mistakes) {
    int64_t bytes = needed_bytes(demands, 1), limit = most_of(survey, "memory_bytes");
    if (limit > 0 && bytes > limit)
        mistake_add(mistakes, demands->is_batch_bound ? "/training/batch_size" : "/model",
                    "the job needs %.3g GB of a GPU's memory, and the largest has %.3g GB; use a smaller %s",
                    (double)bytes / 1e9, (double)limit / 1e9, demands->is_batch_bound ? "batch" : "model");
}

/* Rows that stay on the GPU are worth more than a further fit. */
int64_t gpu_most_fits(const GpuDemands *demands, const json_t *survey) {
    if (demands->fit_bytes == 0) return INT64_MAX;
    int64_t free_bytes = survey ? most_of(survey, "free_bytes") : UNKNOWN_GPU_BYTES;
    return size_max(1, (free_bytes - GPU_PROCESS_BYTES - demands->row_bytes) / demands->fit_bytes);
}

/* A job whose rows may not fit reserves the whole GPU, and keeps there as many of them as do. */
int64_t gpu_reserved_bytes(const GpuDemands *demands, int64_t fits_at_once, const json_t *survey) {
    if (!gpu_is_demanded(demands)) return 0;
    int64_t needed = needed_bytes(demands, fits_at_once);
    return size_max(needed, size_min(size_add(needed, demands->row_bytes), most_of(survey, "free_bytes")));
}

const Device *gpu_open_for_inference(Arena *arena, Error *error) {
    Gpu *gpu = gpu_create((GpuPrecision){0}, arena);
    return gpu_start(gpu, 0, error) ? gpu_device(gpu) : NULL;
}

/* Only the networks and the backbones would move. A GPU's process must also load the model and read the rows again. */
int64_t engine_gpu_bytes_to_predict(const Model *model, int64_t rows, int threads) {
    if (target_is_forecast(&model->target)) return 0;
    double flops = model->gpu_flops_per_row, padded_flops = flops, transfers = 0;
    for (int64_t i = 0; i < model->backbones.count; i++)
        padded_flops += model->backbones.items[i]->model->flops_per_row;
    double embedding = 0;
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        embedding = fmax(embedding, embedding_flops(&member->design->features));
        if (member->design->family->runs_on_gpu) transfers += member->fold_count;
    }
    double on_cpu = (flops + embedding) / (CORE_INFERENCE_FLOPS * threads);
    double on_gpu = padded_flops / GPU_INFERENCE_FLOPS + transfers * ROW_TRANSFER_SECONDS;
    if ((double)rows * on_cpu <= LEAST_GAIN * (2 * START_SECONDS + (double)rows * on_gpu)) return 0;
    return GPU_PROCESS_BYTES +
           size_min(threads, MOST_GPU_INFERENCES) * (model->memory_bytes + INFERENCE_WORKSPACE_BYTES);
}

void engine_predict_on_gpu(const Model *model) {
    model_use_device(model, gpu_open_for_inference);
}
