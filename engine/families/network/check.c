/* Checking a network against its data, and working out what its training takes. */
#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/families/network/optim/lbfgs.h"
#include "engine/families/network/optim/optimizer.h"
#include "engine/families/network/training.h"

/* What an op takes in a fit's graphs, plans and executors, and a variable in a summary. */
enum { BYTES_PER_OP = 2500, SUMMARY_BYTES_PER_VARIABLE = 5000 };

static void warn_of_unread_features(const Features *features, Arena *arena, json_t *warnings) {
    bool *is_read = arena_alloc(arena, (size_t)features->encoder_count, sizeof *is_read);
    for (const FeatureGroup *group = features->groups; group < features->groups + features->group_count; group++)
        for (int i = 0; i < group->encoder_count; i++)
            is_read[group->encoders[i] - features->encoders] = true;
    const bool *unread = memchr(is_read, false, (size_t)features->encoder_count);
    if (unread)
        warning_add(warnings, "unread_feature", "no input layer lists the feature \"%.200s\"",
                    features->encoders[unread - is_read].column);
}

static void check_length(const Choice *choice, const Fold *fold, json_t *mistakes) {
    const Spec *spec = &choice->spec;
    if ((double)training_total_steps(spec, fold) > MOST_STEPS)
        mistake_add(mistakes, "/training/epochs", "would make more than %g steps", MOST_STEPS);
    if (spec->training->epochs.value > 0 && variables_trainable_count(&choice->design.variables) == 0)
        mistake_add(mistakes, spec->frozen.count ? "/frozen" : "/model",
                    "leaves nothing to train; for a model as it is, set training.epochs to 0");
}

/* Folds and shards differ in their steps, so for those what follows from the steps stays open in the spec. */
static Recipe settle_recipe(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    Spec *spec = &choice->spec;
    int64_t steps = size_multiply(training_total_steps(spec, fold), spec_local_epochs(spec));
    Recipe recipe =
        recipe_create(spec, &choice->design.variables, size_min((int64_t)MOST_STEPS, steps), arena, findings);
    RegularizationSpec *regularization = ARENA_COPY(arena, recipe.regularization);
    if (choice->prepared->fold_count || choice->prepared->is_sharded)
        regularization->weight_decay = spec->regularization->weight_decay;
    else
        spec->schedule = recipe.schedule;
    spec->regularization = regularization;
    spec->optimizer = recipe.settings;
    return recipe;
}

/* Each lane has a gradient. Beside the weights themselves, the statistics keep those of the step before. */
static int64_t bytes_for_weights(const Choice *choice, StepPlan steps, const Recipe *recipe) {
    const VariableTable *variables = &choice->design.variables;
    const TrainingSpec *training = choice->spec.training;
    int64_t copies = steps.lanes + 2 + (training->early_stopping != NULL) + (training->converge != NULL);
    if (recipe->rule != LBFGS_RULE && cpu_replicates(variables)) copies += steps.lanes - 1;
    if (steps.plan->lanes || spec_ranks(&choice->spec) > 1) copies++;
    int64_t vectors = recipe->rule == SQN_RULE ? 4 : 0;
    if (recipe->rule == LBFGS_RULE) vectors = lbfgs_vector_count(recipe);
    return copies * variables_bytes(variables) + optimizer_memory_bytes(recipe, variables) +
           vectors * variables_trainable_count(variables) * (int64_t)sizeof(double);
}

static int64_t bytes_for_rows(const Choice *choice, const Fold *fold, StepPlan steps, Arena *arena) {
    if (choice->gpu) return GPU_HOST_BYTES;
    int64_t block_rows;
    const Plan *inference = network_plan_inference(
        &choice->design, NO_LAYER, cpu_device(), size_max(1, fold->validation.count), steps.lanes, &block_rows, arena);
    return size_add(size_multiply(size_add(steps.plan->workspace_bytes, inference->workspace_bytes), steps.lanes),
                    block_rows * choice->design.link.width * (int64_t)sizeof(double));
}

static void count_memory(Choice *choice, const Fold *fold, StepPlan steps, const Recipe *recipe, Arena *arena) {
    int64_t for_weights = bytes_for_weights(choice, steps, recipe),
            for_rows = bytes_for_rows(choice, fold, steps, arena);
    int64_t for_graph = (int64_t)BYTES_PER_OP * steps.plan->op_count +
                        (int64_t)SUMMARY_BYTES_PER_VARIABLE * choice->design.variables.count;
    if (choice->gpu) for_weights = size_multiply(for_weights, 2); /* a checkpoint is written from a copy */
    choice->memory_bytes = size_add(size_add(for_weights, for_rows), for_graph);
    choice->is_batch_bound = !choice->gpu && for_rows > for_weights && steps.plan->spans_rows;
}

/* The graph and its plans are made again by each fit, so they go in `scratch`. */
static void check_training(Choice *choice, const Fold *fold, Arena *arena, Arena *scratch, Findings findings) {
    warn_of_unread_features(&choice->design.features, scratch, findings.warnings);
    network_check_ids(&choice->design, fold->examples->dataset, choice->prepared->remote, findings.mistakes);
    Start start = start_find(choice, fold->index, scratch, findings);
    Graph graph;
    training_build(choice, fold, scratch, &graph);
    training_choose(choice, fold, plan_create(&graph, cpu_device(), NULL, 1)->flops_per_row, arena);
    check_length(choice, fold, findings.mistakes);
    if (mistakes_under(findings.mistakes, "/optimizer/type")) return;
    Recipe recipe = settle_recipe(choice, fold, arena, findings);
    if (recipe.rule == LBFGS_RULE && graph.streams > 0)
        mistake_add(findings.mistakes, "/optimizer/type",
                    "lbfgs needs the same loss every time, so it cannot go with dropout or random augmentation");
    StepPlan steps = training_plan(choice, fold, &graph, cpu_device());
    steps = training_choose_device(choice, fold, &graph, steps, &recipe, arena);
    if (choice->spec.bf16.value && !choice->gpu && !cpu_has_bfloat16())
        warning_add(findings.warnings, "no_bf16", "this processor has no AVX-512 BF16, so the job trains in float32");
    count_memory(choice, fold, steps, &recipe, scratch);
    choice->summary = arena_keep_json(arena, summary_create(&start, &recipe, scratch).json);
}

void network_check(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    const NetworkTraits *traits = network_of(&choice->design)->traits;
    if (traits->adapt && !traits->adapt(choice, arena, findings)) return;
    SCOPED_ARENA scratch = {0};
    check_training(choice, fold, arena, &scratch, findings);
}

/* How its layers are connected can be checked with no data. They may also all have been built though its design is
 * wrong, as for an output of the wrong width. */
void network_check_rest(const Choice *choice, Arena *arena, Findings findings) {
    const Network *network = network_of(&choice->design);
    const NetworkTraits *traits = family_of(choice->spec.model)->traits;
    if (!network && !traits->layer && !mistakes_under(findings.mistakes, "/model"))
        network_wire(&(Network){traits}, &(Design){.model = choice->spec.model}, arena, findings.mistakes);
    bool has_variables = network && network->nodes && network->nodes[network->node_count - 1].output_shape.rank > 0;
    if (!has_variables || mistakes_under(findings.mistakes, "/optimizer/type")) return;
    start_find(choice, 0, arena, findings);
    Spec spec = choice->spec;
    spec.schedule = ARENA_NEW(arena, ScheduleSpec); /* the job checks that by itself */
    if (!spec.optimizer) spec.optimizer = optimizer_spec_new("adam", arena);
    if (!spec.regularization) spec.regularization = ARENA_NEW(arena, RegularizationSpec);
    recipe_create(&spec, &choice->design.variables, (int64_t)MOST_STEPS, arena, (Findings){findings.mistakes});
}
