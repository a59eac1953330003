/* Turns a Hugging Face model's folder into a model of our own, made of ordinary layers. docs/pretrained.md says which
 * can be read. Nothing in a folder is ever run. */
#pragma once

#include "engine/model.h"

/* Whether the file is a zip or a tar, which may hold such a folder, and is not a model already. */
bool pretrained_is_archive(const char *path);
/* `model_path` may be `archive_path`. What is wrong with the folder is ERROR_INVALID. */
bool pretrained_import(const char *archive_path, const char *model_path, const char *scratch_folder, Error *error);

/* The files that are read beside the weights, from the top of the folder. The first is config.json, and NULL ends them.
 */
extern const char *const PRETRAINED_SETTINGS[];
/* Whether a file is model.safetensors, or one of the shards that stand for it. */
bool pretrained_names_weights(const char *name);
/* Refuses a config.json whose architecture cannot be imported. */
bool pretrained_check_config(const char *path, Error *error);

/* About the work that each byte of a text makes for a model that builds on a pretrained one; 0 for any other. */
double pretrained_flops_per_byte(const Model *model);
