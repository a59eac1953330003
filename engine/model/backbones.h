/* The backbones of a model whose members read embeddings: in its file, and at work. */
#pragma once

#include "engine/model/model.h"

enum { MOST_BACKBONES = 16 };

/* NULL unless the model is a backbone. It borrows the model and the id. */
Backbone *backbone_of(const Model *model, const char *id, Arena *arena);

/* A file holds each backbone once, however many members and folds read it: its tensors under "backbone_1/", and its
 * record and its id in the metadata. */
void backbones_add_to_file(Mixture mixture, TensorFile *file, json_t *metadata, Arena *arena);
/* Opens those of the model's file, and returns how many tensors are theirs. */
int backbones_open(Model *model, Error *error);
bool backbones_own_tensor(const Model *model, const char *name);
/* Gives the encoders of a fit's model, whose file has none, the backbones that they name. */
void model_lend_backbones(Model *model, Backbones backbones);

/* Writes the embeddings of `count` rows of the column, from `first` on. */
bool backbone_embed(const Backbone *backbone, const Column *column, int64_t first, int64_t count, int threads,
                    float *vectors, Error *error);

/* The embeddings that some feeds read, for a block of rows at a time. It starts zeroed. */
typedef struct {
    Arena arena;
    struct EmbeddedBlock **blocks;
    int count;
} Embeddings;

/* Has an open feed take its embeddings from here. Feeds that read the same ones share them. */
bool embeddings_serve(Embeddings *embeddings, const Feed *feed, int64_t block_rows, Error *error);
bool embeddings_compute(const Embeddings *embeddings, int64_t first, int64_t count, int threads, Error *error);
void embeddings_close(Embeddings *embeddings);
