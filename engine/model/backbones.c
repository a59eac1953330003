#include "engine/model/backbones.h"

#include "engine/base/memory.h"

#include <fnmatch.h>

Backbone *backbone_of(const Model *model, const char *id, Arena *arena) {
    if (!model->is_ours || !target_is_embedding(&model->target)) return NULL;
    const Design *design = model->members->design;
    const Encoder *input = design->features.encoders;
    double steps = input->encoding == &PICTURE_ENCODING ? 1 : (double)input->dense_width;
    Backbone backbone = {id, model, input, design->model, design->link.width, model->flops_per_row / steps};
    return ARENA_COPY(arena, &backbone);
}

static const char *name_backbone(int index, const char *ending, Arena *arena) {
    return arena_format(arena, "backbone_%d%s", index + 1, ending);
}

static void add_backbone(const Backbone *backbone, int index, TensorFile *file, json_t *metadata, Arena *arena) {
    const TensorFile *own = backbone->model->file;
    json_object_set(metadata, name_backbone(index, "", arena), json_object_get(own->metadata, MODEL_RECORD_KEY));
    json_object_set_new(metadata, name_backbone(index, "_id", arena), json_string(backbone->id));
    for (const Tensor *tensor = own->tensors; tensor < own->tensors + own->count; tensor++) {
        Tensor *added = ARENA_PUSH(arena, file->tensors, file->count);
        *added = *tensor;
        added->name = name_backbone(index, arena_format(arena, "/%s", tensor->name), arena);
    }
}

void backbones_add_to_file(Mixture mixture, TensorFile *file, json_t *metadata, Arena *arena) {
    NameMap added = {0};
    for (const Member *member = mixture.members; member < mixture.members + mixture.count; member++) {
        const Features *features = &member->design->features;
        for (int i = 0; i < features->encoder_count; i++) {
            const Backbone *backbone = features->encoders[i].backbone;
            if (backbone && name_map_add(&added, arena, backbone->id, 0))
                add_backbone(backbone, (int)added.count - 1, file, metadata, arena);
        }
    }
}

static void release_model(void *model) {
    model_free(model);
}

/* As a file of its own. */
static const TensorFile *part_of_file(Model *model, int index) {
    Arena *arena = &model->arena;
    const json_t *record = json_object_get(model->file->metadata, name_backbone(index, "", arena));
    const char *prefix = name_backbone(index, "/", arena);
    TensorFile part = {.metadata = arena_keep_json(arena, json_pack("{s:O*}", MODEL_RECORD_KEY, record)),
                       .is_verified = true};
    for (int i = 0; i < model->file->count; i++) {
        Tensor tensor = model->file->tensors[i];
        if (!text_starts_with(tensor.name, prefix) || !strchr(tensor.name + strlen(prefix), '/')) continue;
        tensor.name += strlen(prefix);
        *ARENA_PUSH(arena, part.tensors, part.count) = tensor;
    }
    return ARENA_COPY(arena, &part);
}

int backbones_open(Model *model, Error *error) {
    Arena *arena = &model->arena;
    int tensor_count = 0;
    for (int index = 0; index < MOST_BACKBONES; index++) {
        const char *id = json_text_at(model->file->metadata, name_backbone(index, "_id", arena));
        if (!id) break;
        Model *part = model_open(part_of_file(model, index), error);
        arena_defer(arena, release_model, part);
        Backbone *backbone = part ? backbone_of(part, id, arena) : NULL;
        if (!backbone)
            return error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: its backbone is none");
        *ARENA_PUSH(arena, model->backbones.items, model->backbones.count) = backbone;
        model->memory_bytes += part->memory_bytes;
        tensor_count += part->file->count;
    }
    model_lend_backbones(model, model->backbones);
    return tensor_count;
}

/* A variable of a layer that is called backbone_1 has one slash fewer. */
bool backbones_own_tensor(const Model *model, const char *name) {
    return model->backbones.count > 0 && fnmatch("backbone_+([0-9])/*/*", name, FNM_EXTMATCH) == 0;
}

void model_lend_backbones(Model *model, Backbones backbones) {
    for (const Member *member = model->members; member < model->members + model->member_count; member++)
        features_take_backbones(&member->design->features, backbones);
}

bool backbone_embed(const Backbone *backbone, const Column *column, int64_t first, int64_t count, int threads,
                    float *vectors, Error *error) {
    Column renamed = *column;
    renamed.name = backbone->input->column;
    Dataset alone = {first + count, 1, &renamed};
    Inference *inference = inference_open(backbone->model, &alone, (InferenceOptions){.rows = count, threads}, error);
    for (int64_t done = 0, rows; inference && done < count; done += rows) {
        rows = size_min(inference_block_rows(inference), count - done);
        const double *outputs = inference_run(inference, first + done, rows, (RowSet){.count = rows}, error);
        if (!outputs) break;
        for (int64_t i = 0; i < rows * backbone->width; i++)
            *vectors++ = (float)outputs[i];
    }
    inference_close(inference);
    return !error_is_set(error);
}

typedef struct EmbeddedBlock {
    const Backbone *backbone;
    Embedded rows;
    float *room;
} EmbeddedBlock;

static Embedded *find_block(Embeddings *embeddings, const Backbone *backbone, const Column *column, int64_t block_rows,
                            Error *error) {
    for (int i = 0; i < embeddings->count; i++)
        if (embeddings->blocks[i]->backbone == backbone && embeddings->blocks[i]->rows.column == column)
            return &embeddings->blocks[i]->rows;
    Arena *arena = &embeddings->arena;
    float *room = arena_try_alloc(arena, block_rows * backbone->width, sizeof *room, error);
    EmbeddedBlock *block = ARENA_COPY(arena, (&(EmbeddedBlock){backbone, {column, 0, room}, room}));
    *ARENA_PUSH(arena, embeddings->blocks, embeddings->count) = block;
    return &block->rows;
}

bool embeddings_serve(Embeddings *embeddings, const Feed *feed, int64_t block_rows, Error *error) {
    for (Binding *binding = feed->bindings; binding < feed->bindings + feed->features->encoder_count; binding++) {
        if (!binding->column || binding->encoder->encoding != &EMBEDDING_ENCODING || binding->scratch) continue;
        const Backbone *backbone = binding->encoder->backbone;
        if (!backbone)
            return error_set(error, ERROR_INVALID, "invalid_model",
                             "the model's file lacks the pretrained model for \"%.200s\"", binding->encoder->column);
        binding->scratch = find_block(embeddings, backbone, binding->column, block_rows, error);
    }
    return !error_is_set(error);
}

bool embeddings_compute(const Embeddings *embeddings, int64_t first, int64_t count, int threads, Error *error) {
    for (int i = 0; i < embeddings->count; i++) {
        EmbeddedBlock *block = embeddings->blocks[i];
        block->rows.first = first;
        if (!backbone_embed(block->backbone, block->rows.column, first, count, threads, block->room, error))
            return false;
    }
    return true;
}

void embeddings_close(Embeddings *embeddings) {
    arena_free(&embeddings->arena);
    *embeddings = (Embeddings){0};
}
