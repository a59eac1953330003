/* The top of the spec. Layers, rules, schedules and encodings keep their tables beside their code. */
#include "engine/setup/job_fields.h"

#include "engine/features/target.h"
#include "engine/job.h"
#include "engine/models/design.h"
#include "engine/models/layout.h"
#include "engine/models/scorer.h"
#include "engine/optim/recipe.h"
#include "engine/setup/parties.h"
#include "engine/setup/sharing.h"

#include <stdarg.h>

#define ID BETWEEN(1, MOST_NAME_BYTES)
#define COLUMN BETWEEN(1, MOST_COLUMN_NAME_BYTES)

static const Field COLUMN_ITEM[] = {{.type = FIELD_TEXT, COLUMN}, {0}};
static const Field NAME_ITEM[] = {{.type = FIELD_TEXT, BETWEEN(1, 2 * MOST_NAME_BYTES)}, {0}};

const Field ENCODING_FIELD[] = {{.type = FIELD_VARIANT, .variants = encoding_at, .tag = "encoding"}, {0}};

static const Field PREPROCESSING_FIELDS[] = {
    {"scale", FIELD_CHOICE, "\"auto\"",
     "Standardises numbers and a regression's target, and divides byte tensors by 255.", CHOICES("auto", "none")},
    {"columns", FIELD_MAP, "{}", "How a feature is encoded, by its name.", .fields = ENCODING_FIELD},
    {0},
};

static const Field TRAINING_FIELDS[] = {
    {"epochs", FIELD_INTEGER, NULL, "Passes over the rows; 0 only initialises. By default it suits the data.",
     BETWEEN(0, MOST_EPOCHS)},
    {"batch_size", FIELD_EITHER, NULL, "Rows in a step. By default it suits the data.",
     .fields = TABLE({.type = FIELD_INTEGER, BETWEEN(1, MOST_BATCH_ROWS)}, {.type = FIELD_CHOICE, CHOICES("full")})},
    {"shuffle", FIELD_FLAG, "true", "Takes the rows in a new order each epoch."},
    {"converge", FIELD_SECTION, NULL, "Ends the job once it has settled.",
     .fields = TABLE({"type", FIELD_CHOICE, "\"diff\"",
                      "The change in the loss, the loss itself, or the change in the variables.",
                      CHOICES("diff", "abs", "weight_diff")},
                     {"tol", FIELD_NUMBER, "1e-4", "What counts as settled.", ANY_NUMBER})},
    {"early_stopping", FIELD_SECTION, NULL, "Ends the job once validation no longer improves.",
     .fields =
         TABLE({"metric", FIELD_CHOICE, "\"loss\"", "What is watched.", .choices = METRIC_NAMES},
               {"patience", FIELD_INTEGER, "10", "Epochs in a row that may fail to improve.", BETWEEN(0, MOST_EPOCHS)},
               {"min_delta", FIELD_NUMBER, "0", "A smaller gain does not count.", NOT_NEGATIVE},
               {"restore_best", FIELD_FLAG, "true", "The model is that of the best epoch."})},
    {"checkpoint_seconds", FIELD_NUMBER, "30", "The most work that a crash can cost.", NOT_NEGATIVE},
    {0},
};

static const Field INIT_FIELDS[] = {
    {"from", FIELD_TEXT, NULL,
     "A model or an uploaded safetensors file. What it has is loaded; the rest is initialised.", ID},
    {"layout", FIELD_CHOICE, "\"keras\"", "How that file names and arranges its tensors.", .choices = LAYOUT_NAMES},
    {"rename", FIELD_MAP, NULL, "From its names of layers or variables to ours.", .fields = NAME_ITEM},
    {"skip", FIELD_LIST, NULL, "Our layers or variables that are not loaded.", BETWEEN(0, MOST_LISTED_NAMES),
     .fields = NAME_ITEM},
    {"preprocessing", FIELD_CHOICE, "\"keep\"", "Whether one of our models also gives its encoders and class order.",
     CHOICES("keep", "refit")},
    {"variables", FIELD_MAP, NULL, "Starting values as nested lists, by a variable's exact name.",
     .fields = TABLE({.type = FIELD_ANY})},
    {0},
};

static const Field PUBLISH_FIELDS[] = {
    {"name", FIELD_TEXT, REQUIRED, "The model becomes this name's next version.", ID},
    {"if_better", FIELD_CHOICE, NULL,
     "Only if it beats the current version by this metric, on this job's validation rows.", .choices = METRIC_NAMES},
    {0},
};

static const Field WEBHOOK_FIELDS[] = {
    {"url", FIELD_TEXT, REQUIRED, "Gets the job when it ends. Its host must be named by --webhook-allow.",
     BETWEEN(1, 2048)},
    {"secret", FIELD_TEXT, NULL, "Signs the delivery, as in Standard Webhooks. It is never shown again.",
     BETWEEN(1, 1024)},
    {0},
};

static const Field FIELDS[] = {
    {"name", FIELD_TEXT, NULL, "For people.", BETWEEN(0, MOST_NAME_BYTES)},
    {"tags", FIELD_LIST, "[]", "For finding the job again.", BETWEEN(0, 100),
     .fields = TABLE({.type = FIELD_TEXT, ID})},
    {"priority", FIELD_INTEGER, "0", "Higher runs first.", BETWEEN(-1e9, 1e9)},
    {"dataset", FIELD_TEXT, NULL, "The id of the dataset to train on. Required, unless the job is federated.", ID},
    {"target", FIELD_EITHER, REQUIRED, "The column to predict or, for a regression, several.",
     .fields = TABLE({.type = FIELD_TEXT, COLUMN},
                     {.type = FIELD_LIST, BETWEEN(1, MOST_LISTED_NAMES), .fields = COLUMN_ITEM})},
    {"task", FIELD_CHOICE, NULL, "By default it follows from the target.", .choices = TASK_NAMES},
    {"positive_class", FIELD_EITHER, NULL, "Of a binary task; by default the last class.",
     .fields = TABLE({.type = FIELD_TEXT, COLUMN}, {.type = FIELD_NUMBER, ANY_NUMBER}, {.type = FIELD_FLAG})},
    {"class_weight", FIELD_EITHER, NULL, "Weighs the training rows by their class.",
     .fields = TABLE({.type = FIELD_CHOICE, CHOICES("balanced")},
                     {.type = FIELD_MAP, .fields = TABLE({.type = FIELD_NUMBER, NOT_NEGATIVE})})},
    {"features", FIELD_LIST, NULL, "By default all other columns, less ids and constants.",
     BETWEEN(1, MOST_LISTED_COLUMNS), .fields = COLUMN_ITEM},
    {"ignore", FIELD_LIST, NULL, "Columns that are not features.", BETWEEN(0, MOST_LISTED_COLUMNS),
     .fields = COLUMN_ITEM},
    {"sample_weight", FIELD_TEXT, NULL, "The column that weighs each row.", COLUMN},
    {"exposure", FIELD_TEXT, NULL, "The column that a count is proportional to.", COLUMN},
    {"validation", FIELD_SECTION, NULL, "The rows that judge the model.", .fields = VALIDATION_FIELDS},
    {"sequence", FIELD_SECTION, NULL, "Makes a forecast: the last rows of a group predict its next targets.",
     .fields = SEQUENCE_FIELDS},
    {"preprocessing", FIELD_SECTION, "{}", "Fitted on the training rows; it travels with the model.",
     .fields = PREPROCESSING_FIELDS},
    INCLUDE(MODEL_FIELD),
    {"loss", FIELD_CHOICE, NULL, "By default it follows from the task.", .choices = LOSS_NAMES},
    {"optimizer", FIELD_VARIANT, NULL, "The rule that moves the variables.", .variants = rule_at, .tag = "type",
     .default_variant = "adam"},
    {"schedule", FIELD_SECTION, NULL, "How the rate changes; {} is constant.", .fields = SCHEDULE_FIELDS},
    {"regularization", FIELD_SECTION, NULL, "{} is none.", .fields = REGULARIZATION_FIELDS},
    {"training", FIELD_SECTION, NULL, "How long, and in what batches.", .fields = TRAINING_FIELDS},
    {"init", FIELD_SECTION, NULL, "Where the variables start.", .fields = INIT_FIELDS},
    {"frozen", FIELD_LIST, "[]", "Layers or variables that do not train.", BETWEEN(0, MOST_LISTED_NAMES),
     .fields = NAME_ITEM},
    {"device", FIELD_CHOICE, "\"auto\"", "Where it trains; auto takes a GPU if the job is large enough to gain.",
     CHOICES("auto", "cpu", "cuda")},
    {"tf32", FIELD_FLAG, NULL,
     "Lets a GPU round the factors of float32 products to 10 bits, for speed. By default it does not."},
    {"dtype", FIELD_CHOICE, NULL, "By default float32 for a network, and else float64.", CHOICES("float32", "float64")},
    {"seed", FIELD_INTEGER, "0", "Of all that is random.", BETWEEN(-9e18, 9e18)},
    {"threads", FIELD_INTEGER, NULL, "The most that it uses; by default a share of the cores.",
     BETWEEN(1, MOST_THREADS)},
    {"distributed", FIELD_SECTION, NULL, "Shares each batch among MPI processes, and trains the same model.",
     .fields = DISTRIBUTED_FIELDS},
    {"federated", FIELD_SECTION, NULL,
     "Simulates a federation: an epoch is a round, in which each party trains on its own dataset.",
     .fields = FEDERATED_FIELDS},
    {"max_runtime_seconds", FIELD_NUMBER, NULL, "After so long the job succeeds with what it has.", POSITIVE},
    {"publish", FIELD_SECTION, NULL, "Serves the model under a name.", .fields = PUBLISH_FIELDS},
    {"webhook", FIELD_SECTION, NULL, "Tells another service when the job ends.", .fields = WEBHOOK_FIELDS},
    {0},
};

const Field JOB_FIELD = {"job", FIELD_SECTION, NULL, "A job. A section that is left out is chosen to suit the data.",
                         .fields = FIELDS};

/* "preprocessing": "refit" may stand at the top too. */
json_t *spec_decode(const json_t *spec, json_t *mistakes) {
    json_auto_t *given = json_copy((json_t *)spec);
    bool refits =
        json_is_object(json_object_get(spec, "init")) && text_equals(json_text_at(spec, "preprocessing"), "refit");
    if (refits) json_object_del(given, "preprocessing");
    json_t *decoded = field_decode(&JOB_FIELD, given, "", mistakes);
    if (refits) json_object_set_new(json_object_get(decoded, "init"), "preprocessing", json_string("refit"));
    json_object_del(decoded, "webhook");
    return decoded;
}

json_t *spec_choose(json_t *spec, const char *key, const char *format, ...) {
    if (json_object_get(spec, key)) return json_object_get(spec, key);
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_object_set_new(spec, key, field_decode_own(field_find(FIELDS, key), "%s", text));
    return json_object_get(spec, key);
}

json_t *spec_in_order(const json_t *spec) {
    json_t *ordered = json_object();
    for_each_field (field, FIELDS)
        json_object_set_new(ordered, field->name, json_deep_copy(json_object_get(spec, field->name)));
    return ordered;
}
