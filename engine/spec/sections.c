/* The field tables of the spec's plain sections. Families, layers, optimizers and encodings keep theirs beside their
 * code. */
#include "engine/spec/spec.h"

const char *const TASK_NAMES[] = {"binary", "multiclass", "regression", "count", "multilabel", NULL};
const char *const LOSS_NAMES[] = {"squared_error", "absolute_error", "huber", "poisson",
                                  "cross_entropy", "quantile",       NULL};
const char *const LAYOUT_NAMES[] = {"keras", "torch", "theano", NULL};
const char *const METRIC_NAMES[] = {"loss",
                                    "accuracy",
                                    "log_loss",
                                    "f1",
                                    "auc",
                                    "rmse",
                                    "mae",
                                    "r2",
                                    "deviance",
                                    "nlpd",
                                    "precision",
                                    "recall",
                                    "average_precision",
                                    "balanced_accuracy",
                                    "quantile_loss",
                                    "mase",
                                    "macro_f1",
                                    NULL};
const char *const DTYPE_NAMES[] = {[ELEMENT_FLOAT32] = "float32", [ELEMENT_FLOAT64] = "float64", NULL};

const Field COLUMN_ITEM[] = {{ITEM(const char *), COLUMN_NAME}, {0}};
const Field NAME_ITEM[] = {{ITEM(const char *), BETWEEN(1, 2 * MOST_NAME_BYTES)}, {0}};

const Field VALIDATION_FIELDS[] = {
    {FIELD(ValidationSpec, fraction), NULL, "The share of the rows that is held out; 0.2 by default, and 0 for none.",
     FRACTION},
    {FIELD(ValidationSpec, folds), NULL,
     "In place of a fraction: trains so many models, each without one part of the rows, and averages their outputs.",
     BETWEEN(2, MOST_FOLDS)},
    {FIELD(ValidationSpec, shuffle), NULL,
     "By default the rows are drawn by the seed, class by class; false takes the last."},
    {FIELD(ValidationSpec, time_column), NULL, "The latest rows by this column are held out.", COLUMN_NAME},
    {FIELD(ValidationSpec, group_column), NULL, "Rows that agree in this column are never on both sides.", COLUMN_NAME},
    {FIELD(ValidationSpec, dataset), NULL, "Another dataset to validate on, in place of all the above.", SHORT_NAME},
    {FIELD(ValidationSpec, refit), NULL,
     "Once it is scored, the model is trained again on all the rows. By default only a forecast is."},
    {0},
};

static const Field COST_FIELDS[] = {
    {FIELD(CostSpec, false_positive), REQUIRED, "Of a negative row that is labelled positive.", BETWEEN(1e-12, 1e12)},
    {FIELD(CostSpec, false_negative), REQUIRED, "Of a positive row that is missed.", BETWEEN(1e-12, 1e12)},
    {0},
};

const Field DECISION_FIELDS[] = {
    {FIELD(DecisionSpec, threshold), NULL, "The least probability of the positive class that gets its label.",
     BETWEEN(0, 1)},
    {FIELD(DecisionSpec, maximize), NULL, "Takes the threshold at which this metric is best.",
     CHOICES("f1", "accuracy", "balanced_accuracy")},
    {FIELD(DecisionSpec, min_recall), NULL, "Takes the highest threshold that finds this share of the positive rows.",
     BETWEEN(0, 1), .above_minimum = true},
    {FIELD(DecisionSpec, min_precision), NULL, "Takes the threshold that finds the most rows with this precision.",
     BETWEEN(0, 1), .above_minimum = true},
    {SECTION(DecisionSpec, costs), NULL, "Takes the threshold at which the mistakes cost least.",
     .fields = COST_FIELDS},
    {0},
};

const Field SEQUENCE_FIELDS[] = {
    {FIELD(SequenceSpec, time), REQUIRED, "The column, of dates or numbers, that puts the rows in order.", COLUMN_NAME},
    {FIELD(SequenceSpec, group), NULL, "The column that tells the series apart, if there are several.", COLUMN_NAME},
    {FIELD(SequenceSpec, window), NULL, "The latest steps that the model reads one by one; by default some seasons.",
     BETWEEN(1, MOST_WINDOW)},
    {FIELD(SequenceSpec, horizon), "1", "The steps after those whose targets it predicts.", BETWEEN(1, MOST_WINDOW)},
    {FIELD(SequenceSpec, step), NULL,
     "Of the calendar, such as \"1 day\" or \"3 months\"; \"1 row\" counts rows. By default it is found from the data.",
     SHORT_NAME},
    {LIST(SequenceSpec, seasons), NULL, "Their lengths in steps, the shortest first. By default they are found too.",
     BETWEEN(0, MOST_SEASONS), .fields = TABLE({ITEM(int64_t), BETWEEN(2, MOST_SEASON_STEPS)})},
    {LIST(SequenceSpec, known), NULL,
     "Columns whose future is known. By default, those that have values in rows after the last target.",
     BETWEEN(0, MOST_KNOWN_COLUMNS), .fields = COLUMN_ITEM},
    {0},
};

/* clang-format off */
#define PENALTY_ROWS(Struct) \
    {FIELD(Struct, l1), "0", "On the sum of magnitudes.", NOT_NEGATIVE}, \
    {FIELD(Struct, l2), "0", "On the sum of squares.", NOT_NEGATIVE}
/* clang-format on */

const Field PENALTY_FIELDS[] = {PENALTY_ROWS(PenaltySpec), {0}};

const Field WEIGHT_DECAY_FIELDS[] = {
    PENALTY_ROWS(WeightDecaySpec),
    {MAP(WeightDecaySpec, variables), NULL, "By a variable's exact name, in place of any other decay.",
     .fields = TABLE({SECTION_ITEM(PenaltySpec), .fields = PENALTY_FIELDS})},
    {FIELD(WeightDecaySpec, iterations), NULL,
     "T in the decay's 1/√T; by default the cosine's first period, or else all the job's steps.",
     BETWEEN(1, MOST_STEPS)},
    {FIELD(WeightDecaySpec, scale), "\"normalized\"", "By 1/√T, or by the variable's rate as in PyTorch.",
     CHOICES("normalized", "learning_rate"), .stays_unset = true},
    {0},
};

static const Field PROXIMAL_FIELDS[] = {
    {FIELD(ProximalSpec, mu), REQUIRED, "The share of the way that each step goes back.", BETWEEN(0, 1)},
    {FIELD(ProximalSpec, every_epochs), "1", "How often the anchor is taken again; 0 is never.",
     BETWEEN(0, MOST_EPOCHS)},
    {0},
};

const Field REGULARIZATION_FIELDS[] = {
    {FIELD(RegularizationSpec, l1), "0", "Shrinks weights after each step, to exact zeros.", NOT_NEGATIVE},
    {FIELD(RegularizationSpec, l2), "0", "Adds l2·w to the weights' gradient.", NOT_NEGATIVE},
    {SECTION(RegularizationSpec, weight_decay), NULL, "Decay that bypasses the rule.", .fields = WEIGHT_DECAY_FIELDS},
    {FIELD(RegularizationSpec, decouple), NULL,
     "Moves layers' regularizers out of the loss, to be decay. By default true for adamw, nadamw and sgdw."},
    {SECTION(RegularizationSpec, proximal), NULL, "FedProx's pull towards earlier weights.", .fields = PROXIMAL_FIELDS},
    {0},
};

static const Field CONVERGE_FIELDS[] = {
    {FIELD(ConvergeSpec, type), "\"diff\"", "The change in the loss, the loss itself, or the change in the variables.",
     CHOICES("diff", "abs", "weight_diff")},
    {FIELD(ConvergeSpec, tol), "1e-4", "What counts as settled.", ANY_NUMBER},
    {0},
};

const Field EARLY_STOPPING_FIELDS[] = {
    {FIELD(EarlyStoppingSpec, metric), "\"loss\"", "What is watched.", .choices = METRIC_NAMES},
    {FIELD(EarlyStoppingSpec, patience), "10", "Epochs in a row that may fail to improve.", BETWEEN(0, MOST_EPOCHS)},
    {FIELD(EarlyStoppingSpec, min_delta), "0", "A smaller gain does not count.", NOT_NEGATIVE},
    {FIELD(EarlyStoppingSpec, restore_best), "true", "The model is that of the best epoch."},
    {FIELD(EarlyStoppingSpec, calibrate), NULL,
     "Judges a classifier's epochs after fitting a temperature, and keeps that in its last layer. By default only the "
     "auto model does."},
    {0},
};

const Field TRAINING_FIELDS[] = {
    {FIELD(TrainingSpec, epochs), NULL, "Passes over the rows; 0 only initialises. By default it suits the data.",
     BETWEEN(0, MOST_EPOCHS)},
    {EITHER(TrainingSpec, batch_size), NULL, "Rows in a step. By default it suits the data.",
     .fields = TABLE({FIELD(BatchSize, rows), BETWEEN(1, MOST_BATCH_ROWS)}, {FIELD(BatchSize, full), CHOICES("full")})},
    {FIELD(TrainingSpec, shuffle), "true", "Takes the rows in a new order each epoch."},
    {SECTION(TrainingSpec, converge), NULL, "Ends the job once it has settled.", .fields = CONVERGE_FIELDS},
    {SECTION(TrainingSpec, early_stopping), NULL, "Ends the job once validation no longer improves.",
     .fields = EARLY_STOPPING_FIELDS},
    {FIELD(TrainingSpec, checkpoint_seconds), "30", "The most work that a crash can cost.", NOT_NEGATIVE},
    {0},
};

const Field INIT_FIELDS[] = {
    {FIELD(InitSpec, from), NULL,
     "A model or an uploaded safetensors file. What it has is loaded; the rest is initialised.", SHORT_NAME},
    {FIELD(InitSpec, layout), "\"keras\"", "How that file names and arranges its tensors.", .choices = LAYOUT_NAMES},
    {MAP(InitSpec, rename), NULL, "From its names of layers or variables to ours.", .fields = NAME_ITEM},
    {LIST(InitSpec, skip), NULL, "Our layers or variables that are not loaded.", BETWEEN(0, MOST_LISTED_NAMES),
     .fields = NAME_ITEM},
    {FIELD(InitSpec, preprocessing), "\"keep\"", "Whether one of our models also gives its encoders and class order.",
     CHOICES("keep", "refit")},
    {MAP(InitSpec, variables), NULL, "Starting values as nested lists, by a variable's exact name.",
     .fields = TABLE({ITEM(json_t *)})},
    {0},
};
