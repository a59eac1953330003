/* What a forecaster settles of a spec, and its summary. */
#include "engine/families/forecast/forecaster.h"
#include "engine/families/forecast/spec.h"

ModelSpec *forecaster_spec_new(const char *type, Arena *arena) {
    return field_defaults(&(Field){VARIANT_ITEM(ModelSpec)}, variant_find(family_at, type), arena);
}

void forecaster_find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    (void)model, (void)arena;
    needs->reading = READS_HISTORY;
    needs->most_inputs = MOST_GROUP_INPUTS / 2;
}

/* A job that goes on from a forecaster may have been written for a network, and is not held to this. */
static void refuse_training_settings(const Choice *choice, json_t *mistakes) {
    const Spec *spec = &choice->spec;
    const TrainingSpec *training = spec->training;
    const struct {
        const char *pointer;
        bool is_given;
    } settings[] = {
        {"/optimizer", spec->optimizer},
        {"/schedule", spec->schedule},
        {"/regularization", spec->regularization},
        {"/training/epochs", training && training->epochs.value > 1},
        {"/training/batch_size", training && (training->batch_size.rows.is_set || training->batch_size.full.is_set)},
        {"/training/converge", training && training->converge},
        {"/training/early_stopping", training && training->early_stopping},
        {"/init", spec->init && !choice->origin},
        {"/frozen", spec->frozen.count > 0},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].is_given && !choice->inherits_model)
            mistake_add(mistakes, settings[i].pointer, "would do nothing: a %s model is fitted in one pass",
                        choice->design.family->variant.name);
    if (spec->distributed || spec->device == DEVICE_CUDA)
        mistake_add(mistakes, spec->distributed ? "/distributed" : "/device",
                    "a %s model is fitted on one machine's CPU", choice->design.family->variant.name);
}

static void settle_training(Choice *choice, Arena *arena) {
    Spec *spec = &choice->spec;
    TrainingSpec *training = SECTION_DEFAULTS(TrainingSpec, TRAINING_FIELDS, arena);
    bool trains = !spec->training || !spec->training->epochs.is_set || spec->training->epochs.value > 0;
    training->epochs = some_integer(trains);
    if (spec->training) training->checkpoint_seconds = spec->training->checkpoint_seconds;
    spec->training = training;
    spec->optimizer = NULL;
    spec->schedule = NULL;
    spec->regularization = NULL;
    spec->device = DEVICE_CPU;
    if (!spec->threads.is_set) spec->threads = some_integer(choice->resources.threads);
}

static json_t *describe_group(const Design *design, int index, const char *name, int64_t steps) {
    const FeatureGroup *group = &design->features.groups[index];
    json_t *columns = json_array();
    for (int i = 0; i < group->encoder_count; i++)
        json_array_append_new(columns, json_string(group->encoders[i]->column));
    return json_pack("{s:s, s:[n, I, I], s:o}", "name", name, "shape", (json_int_t)steps,
                     (json_int_t)inputs_count(design, index), "columns", columns);
}

static json_t *summarise(const Design *design) {
    const SequenceSpec *sequence = &design->target->sequence;
    json_int_t total = variables_trainable_count(&design->variables);
    json_t *inputs = json_pack("[o]", describe_group(design, PAST_GROUP, "past", sequence->window));
    if (inputs_count(design, KNOWN_GROUP))
        json_array_append_new(inputs, describe_group(design, KNOWN_GROUP, "known", sequence->horizon));
    return json_pack("{s:s?, s:s, s:b, s:[], s:I, s:I, s:i, s:o}", "name", design->name, "model_type",
                     design->family->variant.name, "is_chain", true, "layers", "total_params", total,
                     "trainable_params", total, "non_trainable_params", 0, "inputs", inputs);
}

static void warn_of_unread_inputs(const Design *design, json_t *warnings) {
    for (const FeatureGroup *group = design->features.groups; group <= design->features.groups + KNOWN_GROUP; group++)
        if (group->dense_width + group->sparse_width > MOST_GROUP_INPUTS)
            warning_add(warnings, "inputs_left_out", "the %s columns make %lld inputs, of which only %d are read",
                        group == design->features.groups ? "other" : "known",
                        (long long)group->dense_width + group->sparse_width, MOST_GROUP_INPUTS);
}

void forecaster_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    const ForecastMethod *method = choice->design.family->traits;
    refuse_training_settings(choice, findings.mistakes);
    settle_training(choice, arena);
    if (choice->origin && choice->spec.training->epochs.value == 0 &&
        !forecaster_load(&choice->design, choice->origin->folds, arena, &(Error){0}))
        mistake_add(findings.mistakes, "/init/from",
                    "is another model than this, so with no epochs it gives no weights");
    warn_of_unread_inputs(&choice->design, findings.warnings);
    choice->memory_bytes = (method->check ? method->check(choice, arena) : 0) +
                           fold->validation.count * choice->design.link.width * (int64_t)sizeof(double);
    choice->summary = arena_keep_json(arena, summarise(&choice->design));
}
