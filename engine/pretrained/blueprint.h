/* What an architecture makes of a folder: layers as a spec lists them, and where each variable's numbers come from.
 *
 * A layer is named after its module in PyTorch, which is all that most need to find their tensors. Errors are sticky,
 * so an architecture is written straight through, and is checked once at its end. */
#pragma once

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/pretrained/folder.h"

enum { MOST_BLOCKS = 200 };

typedef struct {
    const Folder *folder;
    Arena *arena;
    const json_t *config;
    NameMap tensor_by_name; /* without the prefix, such as "bert.", that a model with a head gives them */
    Tensor *tensors;
    int tensor_count;

    json_t *layers;
    json_t *modules; /* their name for a layer, or for a part of one, where ours differs */
    json_t *encoder; /* the record of its one column's */
    json_t *schema;  /* how that column is read */
    Shape picture;   /* if it takes one */
    int64_t id_count;
} Blueprint;

/* The error is the folder's. */
#define blueprint_refuse(blueprint, ...) folder_refuse((blueprint)->folder, __VA_ARGS__)
#define blueprint_has_failed(blueprint) error_is_set((blueprint)->folder->error)

/* Settings of config.json. A size with a fallback of 0 is required. After an error it is 1. */
int64_t config_size(const Blueprint *blueprint, const char *key, int64_t fallback, int64_t most);
double config_number(const Blueprint *blueprint, const char *key, double fallback);
/* By our name for it. */
const char *config_activation(const Blueprint *blueprint, const char *key, const char *fallback);
/* Refuses a setting that is there, and is not this JSON. */
void config_require(const Blueprint *blueprint, const char *key, const char *json);

/* NULL if there is none. */
const Tensor *blueprint_find(const Blueprint *blueprint, const char *name);
/* The same, with an error unless it has `rank` axes, of which the last is `width` if that is not 0. */
const Tensor *blueprint_require(const Blueprint *blueprint, const char *name, int rank, int64_t width);
/* Puts a tensor of zeros under this name, in place of any that had it, for the caller to fill. NULL on error. */
float *blueprint_provide(Blueprint *blueprint, const char *name, Shape shape);

/* Adds a layer, whose further fields are as for json_pack, and returns its name. */
const char *blueprint_add(Blueprint *blueprint, const char *type, const char *name, const char *format, ...);
/* Has the last layer read these, of which the second may be NULL. */
void blueprint_connect(Blueprint *blueprint, const char *first, const char *second);
const char *blueprint_last_layer(const Blueprint *blueprint);
/* "module.part" */
const char *blueprint_name(const Blueprint *blueprint, const char *module, const char *part);

/* inputs.c. Each sets the encoder and the schema, and the second adds the layer that standardises the colours. */
void blueprint_read_texts(Blueprint *blueprint, int64_t most_tokens);
void blueprint_read_pictures(Blueprint *blueprint);

/* transformers.c and resnet.c */
typedef void Architecture(Blueprint *blueprint);
Architecture bert_describe, xlm_roberta_describe, distilbert_describe, vit_describe, dinov2_describe;
Architecture resnet_describe, timm_resnet_describe;

/* import.c. Writes the model that a folder holds. */
bool folder_import(const Folder *folder, const char *model_path);
