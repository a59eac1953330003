/* What trees are given: float32 inputs that are worked out from the encoded columns. NaN is a missing value, and no
 * input is infinite.
 *
 * A job's encoders are shared by its folds, so they never see the target. All that does is here, is fitted on one
 * fold's training rows, and is saved with that fold's trees. Those rows are also dealt into inner folds, and a training
 * row's statistics and scores come from the other inner folds alone: else the trees would find its own target in them,
 * and trust them too much. */
#pragma once

#include "engine/families/family.h"
#include "engine/families/trees/booster.h"
#include "engine/families/trees/inputs/key_index.h"
#include "engine/families/trees/inputs/spec.h"

/* Model files hold these numbers. */
typedef enum {
    BLOCK_VALUES,     /* an encoder's dense inputs */
    BLOCK_ONE_HOT,    /* for each level of a category, and then for a missing one, whether the row has it */
    BLOCK_STATISTICS, /* of a level, or of a pair of levels: its count of training rows, and then its mean targets */
    BLOCK_TERMS,      /* some of an encoder's sparse inputs */
    BLOCK_SCORES,     /* the outputs of a ridge regression on all of them */
    BLOCK_DIFFERENCE, /* of two values: a − factor·b */
    BLOCK_RATIO,
    BLOCK_PRODUCT,
    BLOCK_KIND_COUNT
} BlockKind;

enum { NO_OPERAND = -1 };

/* A run of inputs that are worked out together. */
typedef struct {
    BlockKind kind;
    int32_t operands[2]; /* encoders; for a derived input, earlier inputs. Only that and a pair have a second. */
    int32_t first, count;
    KeyIndex keys; /* the levels that have statistics, or the chosen terms */
    /* [table_rows, count]. Statistics have a row for each key, and a last for all other levels. Scores have a row of
     * weights for each sparse input. A difference has just its factor. */
    const float *table;
    int64_t table_rows;
    const float *inner_tables; /* while training: such a table without each inner fold */
} InputBlock;

/* One fold's. It never changes, so any number of threads may read rows with it. */
typedef struct {
    const Design *design;
    InputBlock *blocks;
    int32_t block_count;
    int32_t count;
    const uint8_t *inner_folds; /* by row of the dataset; NULL unless a block has inner tables */
} TreeInputs;

static inline bool block_is_derived(const InputBlock *block) {
    return block->kind >= BLOCK_DIFFERENCE;
}

const InputBlock *tree_input_block(const TreeInputs *inputs, int32_t input);

/* For Family.find_needs and Family.declare. */
void tree_inputs_find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena);
void tree_inputs_declare(Design *design, Arena *arena);
/* With nothing left out; `given` may be NULL. Plain trees get no pairs, no scores and nothing derived. */
const TreeInputSpec *tree_inputs_settle(const TreeInputSpec *given, bool is_plain, const Design *design,
                                        const Fold *fold, Arena *arena);
/* For a settled spec and so many training rows: the most inputs that a fold can have, and the bytes that fitting them
 * takes. */
int64_t tree_inputs_most(const Design *design, const TreeInputSpec *spec, int64_t rows);
int64_t tree_inputs_memory_bytes(const Design *design, const TreeInputSpec *spec, int64_t rows);

typedef struct {
    const TreeInputSpec *spec; /* settled */
    NameMap monotone;          /* columns from which nothing is derived */
    Objective objective;       /* its rows are not read */
    Team *team;
} InputRequest;

/* From the fit's training rows, in its arena. The same fit gives the same bits, so no checkpoint need hold them. */
TreeInputs *tree_inputs_fit(const Fit *fit, InputRequest request);

/* Appends its tensors, whose names start with "inputs/". */
void tree_inputs_save(const TreeInputs *inputs, TensorFile *tensors, Arena *arena);
/* From those tensors, which may come from anyone. Others in the file are ignored. */
TreeInputs *tree_inputs_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error);

typedef struct {
    const Source *feed;
    RowSet rows;
    bool are_training;     /* the rows are among those that the inputs were fitted on */
    const bool *is_wanted; /* by input, or NULL for all; see tree_inputs_want_operands */
} InputRows;

/* Fills `values`, which is [inputs->count, stride]; those that are not wanted may be left. It allocates nothing. */
void tree_inputs_read(const TreeInputs *inputs, InputRows rows, float *values, int64_t stride);
/* Adds to such a mask the inputs from which the wanted ones are derived. */
void tree_inputs_want_operands(const TreeInputs *inputs, bool *is_wanted);

/* The wanted inputs, and perhaps others, as ONNX nodes that give a matrix. `places` gets each one's column in it. */
OnnxValue *tree_inputs_export(const TreeInputs *inputs, const OnnxEncoders *encoders, const bool *is_wanted,
                              int64_t *places);

/* The user's columns that an input comes from, as places among the design's encoders. */
typedef struct {
    int count; /* 1 or 2 */
    int32_t encoders[2];
} InputColumns;

InputColumns tree_input_columns(const TreeInputs *inputs, int32_t input);
/* For people: "debt / income", "city = Oslo". */
json_t *tree_input_name(const TreeInputs *inputs, int32_t input);
