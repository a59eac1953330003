/* The top of the spec, which joins the plain sections with the registries. */
#include "engine/auto/pretrained.h"
#include "engine/families/network/optim/rules.h"
#include "engine/job/resolved.h"

/* The families, and then the two that stand for models of those. */
static const Variant *model_type_at(int index) {
    if (family_at(index)) return family_at(index);
    if (family_at(index - 1)) return &AUTO_MODEL;
    return family_at(index - 2) ? &PRETRAINED_MODEL : NULL;
}

static const Field PREPROCESSING_FIELDS[] = {
    {FIELD(PreprocessingSpec, scale), "\"auto\"",
     "Standardises numbers and a regression's target, and divides byte tensors by 255.", CHOICES("auto", "none")},
    {MAP(PreprocessingSpec, columns), "{}", "How a feature is encoded, by its name.", .fields = ENCODING_FIELD},
    {FIELD(PreprocessingSpec, spellings), NULL,
     "By default, classes and levels that differ only in case or spaces are merged.", CHOICES("exact", "merge")},
    {FIELD(PreprocessingSpec, wild_targets), NULL,
     "By default, a lone target that is far beyond all others is dropped.", CHOICES("keep", "drop")},
    {0},
};

static const Field DISTRIBUTED_FIELDS[] = {
    {FIELD(DistributedSpec, ranks), REQUIRED, "The MPI processes that share each batch, each with the job's threads.",
     BETWEEN(1, MOST_RANKS)},
    {0},
};

const char *const MODE_NAMES[] = {"horizontal", "vertical", NULL};
const char *const AGGREGATION_NAMES[] = {"masked", "paillier", "plain", NULL};

static const Field LINK_FIELDS[] = {
    {FIELD(LinkSpec, url), REQUIRED, "Of the party's service. Its host must be named by --party-allow.",
     BETWEEN(1, 2048)},
    {FIELD(LinkSpec, token), NULL, "Of the party's share. It is required, and is never shown again.", SHORT_NAME},
    {0},
};

static const Field PARTY_ITEM[] = {
    {NULL, FIELD_EITHER, 0, sizeof(PartySpec),
     .fields = TABLE({FIELD(PartySpec, dataset), SHORT_NAME}, {SECTION(PartySpec, link), .fields = LINK_FIELDS})},
    {0},
};

static const Field FEDERATED_FIELDS[] = {
    {LIST(FederatedSpec, parties), REQUIRED,
     "The {url, token} of each party's share or, to simulate a federation, the id of each one's dataset.",
     BETWEEN(1, MOST_PARTIES), .fields = PARTY_ITEM},
    {FIELD(FederatedSpec, mode), NULL,
     "By default horizontal: the same columns, of other rows. Vertical is other columns, of the same rows.",
     .choices = MODE_NAMES},
    {FIELD(FederatedSpec, aggregation), NULL, "How a horizontal job sums what its parties send; by default masked.",
     .choices = AGGREGATION_NAMES},
    {FIELD(FederatedSpec, key), NULL, "The column by which a vertical job matches rows.", COLUMN_NAME},
    {FIELD(FederatedSpec, local_epochs), "1", "Passes of each party over its own rows in a round.",
     BETWEEN(1, MOST_LOCAL_EPOCHS)},
    {0},
};

static const Field PUBLISH_FIELDS[] = {
    {FIELD(PublishSpec, name), REQUIRED, "The model becomes this name's next version.", SHORT_NAME},
    {FIELD(PublishSpec, if_better), NULL,
     "Only if it beats the current version by this metric, on this job's validation rows.", .choices = METRIC_NAMES},
    {0},
};

static const Field WEBHOOK_FIELDS[] = {
    {FIELD(WebhookSpec, url), REQUIRED, "Gets the job when it ends. Its host must be named by --webhook-allow.",
     BETWEEN(1, 2048)},
    {FIELD(WebhookSpec, secret), NULL, "Signs the delivery, as in Standard Webhooks. It is never shown again.",
     BETWEEN(1, 1024)},
    {0},
};

static const Field FIELDS[] = {
    {FIELD(Spec, name), NULL, "For people.", BETWEEN(0, MOST_NAME_BYTES)},
    {LIST(Spec, tags), "[]", "For finding the job again.", BETWEEN(0, 100),
     .fields = TABLE({ITEM(const char *), SHORT_NAME})},
    {FIELD(Spec, priority), "0", "Higher runs first.", BETWEEN(-1e9, 1e9)},
    {FIELD(Spec, dataset), NULL, "The id of the dataset to train on. Required, unless the job is federated.",
     SHORT_NAME},
    {EITHER(Spec, target), REQUIRED, "The column to predict or, for a regression, several.",
     .fields = TABLE({FIELD(TargetSpec, one), COLUMN_NAME},
                     {LIST(TargetSpec, several), BETWEEN(1, MOST_LISTED_NAMES), .fields = COLUMN_ITEM})},
    {FIELD(Spec, task), NULL, "By default it follows from the target.", .choices = TASK_NAMES},
    {EITHER(Spec, positive_class), NULL, "Of a binary task; by default the names or the rarer class tell.",
     .fields = TABLE({FIELD(ClassLabel, text), COLUMN_NAME}, {FIELD(ClassLabel, number), ANY_NUMBER},
                     {FIELD(ClassLabel, flag)})},
    {EITHER(Spec, class_weight), NULL, "Weighs the training rows by their class.",
     .fields = TABLE({FIELD(ClassWeightSpec, balanced), CHOICES("balanced")},
                     {MAP(ClassWeightSpec, by_class), .fields = TABLE({ITEM(double), NOT_NEGATIVE})})},
    {SECTION(Spec, decision), NULL,
     "How a binary task's threshold is chosen, by just one field. By default the label is the likelier class, but for "
     "a "
     "rare class the auto model maximizes f1.",
     .fields = DECISION_FIELDS},
    {LIST(Spec, features), NULL, "By default all other columns, less ids and constants.",
     BETWEEN(1, MOST_LISTED_COLUMNS), .fields = COLUMN_ITEM},
    {LIST(Spec, ignore), NULL, "Columns that are not features.", BETWEEN(0, MOST_LISTED_COLUMNS),
     .fields = COLUMN_ITEM},
    {FIELD(Spec, sample_weight), NULL, "The column that weighs each row.", COLUMN_NAME},
    {FIELD(Spec, exposure), NULL, "The column that a count is proportional to.", COLUMN_NAME},
    {SECTION(Spec, validation), NULL, "The rows that judge the model.", .fields = VALIDATION_FIELDS},
    {SECTION(Spec, sequence), NULL, "Makes a forecast: the last rows of a group predict its next targets.",
     .fields = SEQUENCE_FIELDS},
    {SECTION(Spec, preprocessing), "{}", "Fitted on the training rows; it travels with the model.",
     .fields = PREPROCESSING_FIELDS},
    {VARIANT(Spec, model), "\"auto\"", "What is trained.", .variants = model_type_at, .tag = "type"},
    {FIELD(Spec, loss), NULL, "By default it follows from the task.", .choices = LOSS_NAMES},
    {FIELD(Spec, quantile), NULL, "For the quantile loss: the share of the targets that lie below the prediction.",
     FRACTION, .above_minimum = true},
    {VARIANT(Spec, optimizer), NULL, "The rule that moves the variables.", .variants = rule_at, .tag = "type",
     .default_variant = "adam"},
    {SECTION(Spec, schedule), NULL, "How the rate changes; {} is constant.", .fields = SCHEDULE_FIELDS},
    {SECTION(Spec, regularization), NULL, "{} is none.", .fields = REGULARIZATION_FIELDS},
    {SECTION(Spec, training), NULL, "How long, and in what batches.", .fields = TRAINING_FIELDS},
    {SECTION(Spec, init), NULL, "Where the variables start.", .fields = INIT_FIELDS},
    {LIST(Spec, frozen), "[]", "Layers or variables that do not train.", BETWEEN(0, MOST_LISTED_NAMES),
     .fields = NAME_ITEM},
    {FIELD(Spec, device), "\"auto\"", "Where it trains; auto takes a GPU if the job is large enough to gain.",
     CHOICES("auto", "cpu", "cuda")},
    {FIELD(Spec, tf32), NULL,
     "Lets a GPU round the factors of float32 products to 10 bits, for speed. By default a network does."},
    {FIELD(Spec, bf16), NULL,
     "Trains a float32 network with its products' factors in bfloat16, for speed. Its weights stay float32."},
    {FIELD(Spec, dtype), NULL, "By default float32 for a network, and else float64.", .choices = DTYPE_NAMES},
    {FIELD(Spec, seed), "0", "Of all that is random.", BETWEEN(-9e18, 9e18)},
    {FIELD(Spec, threads), NULL, "The most that it uses; by default a share of the cores.", BETWEEN(1, MOST_THREADS)},
    {FIELD(Spec, threads_per_fit), NULL, "For each fold or candidate; as many train side by side as the threads allow.",
     BETWEEN(1, MOST_THREADS)},
    {SECTION(Spec, distributed), NULL, "Shares each batch among MPI processes, and trains the same model.",
     .fields = DISTRIBUTED_FIELDS},
    {SECTION(Spec, federated), NULL,
     "Trains across parties that keep their rows. In a horizontal job, an epoch is a round.",
     .fields = FEDERATED_FIELDS},
    {FIELD(Spec, max_runtime_seconds), NULL, "After so long the job succeeds with what it has.", POSITIVE},
    {SECTION(Spec, publish), NULL, "Serves the model under a name.", .fields = PUBLISH_FIELDS},
    {SECTION(Spec, webhook), NULL, "Tells another service when the job ends.", .fields = WEBHOOK_FIELDS},
    {0},
};

const Field JOB_FIELD = {SECTION_ITEM(Spec), NULL, "A job. A section that is left out is chosen to suit the data.",
                         .fields = FIELDS};

/* "preprocessing": "refit" may stand at the top too. */
Spec *spec_decode(const json_t *given, Arena *arena, json_t *mistakes) {
    json_auto_t *plain = json_copy((json_t *)given);
    bool refits =
        json_is_object(json_object_get(given, "init")) && text_equals(json_text_at(given, "preprocessing"), "refit");
    if (refits) json_object_del(plain, "preprocessing");
    Spec *spec = field_decode(&JOB_FIELD, plain, "", arena, mistakes);
    if (spec && refits) ((InitSpec *)spec->init)->preprocessing = PREPROCESSING_REFIT;
    if (spec) spec->webhook = NULL; /* the service keeps it apart, with its secret */
    return spec;
}

json_t *spec_encode(const Spec *spec) {
    return field_encode(&JOB_FIELD, spec);
}

bool spec_has_links(const json_t *spec) {
    const json_t *parties = json_object_get(json_object_get(spec, "federated"), "parties");
    for (size_t i = 0; i < json_array_size(parties); i++)
        if (json_is_object(json_array_get(parties, i))) return true;
    return false;
}
