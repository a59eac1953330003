#include "engine/families/one_pass.h"

/* A job that goes on from such a model may have been written for a network, and is not held to this. */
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

void one_pass_settle(Choice *choice, Arena *arena, json_t *mistakes) {
    refuse_training_settings(choice, mistakes);
    settle_training(choice, arena);
}

json_t *one_pass_input(const FeatureGroup *group, const char *name, json_t *shape) {
    json_t *columns = json_array();
    for (int i = 0; i < group->encoder_count; i++)
        json_array_append_new(columns, json_string(group->encoders[i]->column));
    return json_pack("{s:s, s:o, s:o}", "name", name, "shape", shape, "columns", columns);
}

json_t *one_pass_summary(const Design *design, json_t *inputs) {
    json_int_t total = variables_trainable_count(&design->variables);
    return json_pack("{s:s?, s:s, s:b, s:[], s:I, s:I, s:i, s:o}", "name", design->name, "model_type",
                     design->family->variant.name, "is_chain", true, "layers", "total_params", total,
                     "trainable_params", total, "non_trainable_params", 0, "inputs", inputs);
}
