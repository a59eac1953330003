#include "engine/base/memory.h"
#include "engine/job/resolved.h"

static void check_offer(int ranks, RankOffer offer, json_t *mistakes) {
    static const char POINTER[] = "/distributed/ranks";
    const char *obstacle = ranks_obstacle(offer);
    if (obstacle)
        mistake_add(mistakes, POINTER, "%s", obstacle);
    else if (offer.slots > 0 && ranks > offer.slots)
        mistake_add(mistakes, POINTER, "is more than the %lld slot(s) of --hostfile", (long long)offer.slots);
}

bool sharing_check_family(const Spec *spec, const Family *family, json_t *mistakes) {
    if (spec->federated && family->why_unsharded)
        return mistake_add(mistakes, "/model/type", "a %s cannot be federated: %s", family->variant.name,
                           family->why_unsharded);
    if (spec_ranks(spec) > 1 && !family->join_ranks)
        return mistake_add(mistakes, "/model/type", "a %s model cannot be shared among ranks", family->variant.name);
    return true;
}

static void check_federated(const Spec *spec, json_t *mistakes) {
    const ProximalSpec *proximal = spec->regularization ? spec->regularization->proximal : NULL;
    if (spec->dataset)
        mistake_add(mistakes, "/dataset", "would do nothing: a federated job trains on its parties' datasets");
    if (spec_ranks(spec) > 1)
        mistake_add(mistakes, "/distributed", "cannot go with \"federated\", whose parties train in one process");
    if (spec_names_lbfgs(spec))
        mistake_add(mistakes, "/optimizer/type",
                    "lbfgs searches on the loss of all the rows, which no party has; choose another, such as adam");
    if (proximal && proximal->every_epochs != 1)
        mistake_add(mistakes, "/regularization/proximal/every_epochs",
                    "would do nothing: a party's anchor is the shared model of each round");
    if (spec->publish && spec->publish->if_better.is_set && !(spec->validation && spec->validation->dataset))
        mistake_add(mistakes, "/publish/if_better", "in a federated job needs a validation.dataset to compare on");
}

static void check_one_model(Spec *spec, json_t *mistakes) {
    const char *kind = spec->federated ? "federated" : "distributed";
    if (spec->federated && spec->device == DEVICE_CUDA)
        mistake_add(mistakes, "/device", "a federated job trains on the CPU; use \"cpu\" or \"auto\"");
    if (spec->federated || spec->device == DEVICE_AUTO) spec->device = DEVICE_CPU;
    if (spec->validation && spec->validation->folds.is_set)
        mistake_add(mistakes, "/validation/folds", "a %s job trains one model; hold out a fraction", kind);
    if (spec->model->type == &AUTO_MODEL && ((const AutoSpec *)spec->model)->candidates.count > 1)
        mistake_add(mistakes, "/model/candidates", "a %s job trains one model; list one", kind);
}

bool sharing_check_spec(Spec *spec, const JobEnvironment *environment, json_t *mistakes) {
    if (spec_ranks(spec) > 1) check_offer(spec_ranks(spec), environment->rank_offer, mistakes);
    if (spec->federated || spec_ranks(spec) > 1) check_one_model(spec, mistakes);
    if (spec->federated) check_federated(spec, mistakes);
    if (spec->model->type != &AUTO_MODEL && !sharing_check_family(spec, family_of(spec->model), mistakes)) return false;
    if (spec->federated || spec->dataset) return true;
    bool is_told = mistakes_under(mistakes, "/dataset") || mistakes_under(mistakes, "/federated");
    return !is_told && mistake_add(mistakes, "/dataset", "is required");
}

Choice sharing_shard_choice(const Choice *choice, Arena *arena) {
    TrainingSpec *training = ARENA_COPY(arena, choice->spec.training);
    training->epochs.value *= spec_local_epochs(&choice->spec);
    training->early_stopping = NULL;
    training->converge = NULL;
    Choice own = *choice;
    own.spec.training = training;
    own.spec.federated = NULL;
    return own;
}

static double count_steps(const Choice *choice) {
    const TrainingSpec *training = choice->spec.training;
    double steps = 0;
    for (int i = 0; i < choice->prepared->shard_count; i++) {
        int64_t rows = choice->prepared->shard_folds[i].training.count;
        steps += training->batch_size.rows.is_set ? (double)size_divide_up(rows, training->batch_size.rows.value) : 1;
    }
    return steps * (double)spec_local_epochs(&choice->spec) * (double)training->epochs.value;
}

void sharing_check_shards(Choice *choice, Findings findings) {
    if (count_steps(choice) > MOST_STEPS) {
        mistake_add(findings.mistakes, "/federated/local_epochs", "would make more than %g steps", MOST_STEPS);
        return;
    }
    for (int i = 0; i < choice->prepared->shard_count; i++) {
        SCOPED_ARENA arena = {0};
        Findings own = {arena_keep_json(&arena, json_array()), arena_keep_json(&arena, json_array()), findings.error};
        Choice shard = sharing_shard_choice(choice, &arena);
        choice->design.family->check(&shard, &choice->prepared->shard_folds[i], &arena, own);
        findings_add_of_shard(findings, own, SHARDS_POINTER, i);
        choice->memory_bytes = size_add(choice->memory_bytes, shard.memory_bytes);
    }
}
