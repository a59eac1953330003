/* What a forecaster settles of a spec, and its summary. */
#include "engine/families/forecast/forecaster.h"
#include "engine/families/forecast/spec.h"
#include "engine/families/one_pass.h"

ModelSpec *forecaster_spec_new(const char *type, Arena *arena) {
    return field_defaults(&(Field){VARIANT_ITEM(ModelSpec)}, variant_find(family_at, type), arena);
}

void forecaster_find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    (void)model, (void)arena;
    needs->reading = READS_HISTORY;
    needs->most_inputs = MOST_GROUP_INPUTS / 2;
}

static json_t *describe_group(const Design *design, int index, const char *name, int64_t steps) {
    return one_pass_input(&design->features.groups[index], name,
                          json_pack("[n, I, I]", (json_int_t)steps, (json_int_t)inputs_count(design, index)));
}

static json_t *summarise(const Design *design) {
    const SequenceSpec *sequence = &design->target->sequence;
    json_t *inputs = json_pack("[o]", describe_group(design, PAST_GROUP, "past", sequence->window));
    if (inputs_count(design, KNOWN_GROUP))
        json_array_append_new(inputs, describe_group(design, KNOWN_GROUP, "known", sequence->horizon));
    return one_pass_summary(design, inputs);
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
    one_pass_settle(choice, arena, findings.mistakes);
    if (choice->origin && choice->spec.training->epochs.value == 0 &&
        !forecaster_load(&choice->design, choice->origin->folds, arena, &(Error){0}))
        mistake_add(findings.mistakes, "/init/from",
                    "is another model than this, so with no epochs it gives no weights");
    warn_of_unread_inputs(&choice->design, findings.warnings);
    choice->memory_bytes = (method->check ? method->check(choice, arena) : 0) +
                           fold->validation.count * choice->design.link.width * (int64_t)sizeof(double);
    choice->summary = arena_keep_json(arena, summarise(&choice->design));
}
