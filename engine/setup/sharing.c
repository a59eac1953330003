#include "engine/setup/sharing.h"

#include "engine/base/memory.h"

const Field DISTRIBUTED_FIELDS[] = {
    {"ranks", FIELD_INTEGER, REQUIRED, "The MPI processes that share each batch, each with the job's threads.",
     BETWEEN(1, MOST_RANKS)},
    {0},
};

static void check_offer(Setup *setup) {
    static const char POINTER[] = "/distributed/ranks";
    RankOffer offer = setup->environment->rank_offer;
    const char *obstacle = ranks_obstacle(offer);
    if (obstacle)
        mistake_add(setup->mistakes, POINTER, "%s", obstacle);
    else if (offer.slots > 0 && setup->ranks > offer.slots)
        mistake_add(setup->mistakes, POINTER, "is more than the %lld slot(s) of --hostfile", (long long)offer.slots);
}

void sharing_check_model(Setup *setup) {
    if (!setup_section(setup, "federated")) return;
    if (setup_section(setup, "sequence"))
        mistake_add(setup->mistakes, "/sequence", "cannot go with \"federated\": parties do not train forecasts");
    if (setup_model_is(setup, &GP_FAMILY))
        mistake_add(setup->mistakes, "/model/type",
                    "a gp cannot be federated: its inducing points start as rows, which must stay with their party");
}

static void check_federation(Setup *setup) {
    json_t *mistakes = setup->mistakes;
    const json_t *proximal = json_object_get(setup_section(setup, "regularization"), "proximal");
    if (setup_section(setup, "dataset"))
        mistake_add(mistakes, "/dataset", "would do nothing: a federated job trains on its parties' datasets");
    if (setup->ranks > 1)
        mistake_add(mistakes, "/distributed", "cannot go with \"federated\", whose parties train in one process");
    sharing_check_model(setup);
    if (text_equals(json_text_at(setup_section(setup, "optimizer"), "type"), "lbfgs"))
        mistake_add(mistakes, "/optimizer/type",
                    "lbfgs searches on the loss of all the rows, which no party has; choose another, such as adam");
    if (proximal && json_integer_at(proximal, "every_epochs") != 1)
        mistake_add(mistakes, "/regularization/proximal/every_epochs",
                    "would do nothing: a party's anchor is the shared model of each round");
    if (json_text_at(setup_section(setup, "publish"), "if_better") &&
        !json_text_at(setup_section(setup, "validation"), "dataset"))
        mistake_add(mistakes, "/publish/if_better", "in a federated job needs a validation.dataset to compare on");
}

static void check_one_model_on_cpu(Setup *setup, const char *kind) {
    if (text_equals(json_text_at(setup->spec, "device"), "cuda"))
        mistake_add(setup->mistakes, "/device", "a %s job trains on the CPU; use \"cpu\" or \"auto\"", kind);
    json_object_set_new(setup->spec, "device", json_string("cpu"));
    if (json_object_get(setup_section(setup, "validation"), "folds"))
        mistake_add(setup->mistakes, "/validation/folds", "a %s job trains one model; hold out a fraction", kind);
    if (json_array_size(json_object_get(setup_section(setup, "model"), "candidates")) > 1)
        mistake_add(setup->mistakes, "/model/candidates", "a %s job trains one model; list one", kind);
}

bool sharing_check_spec(Setup *setup) {
    setup->ranks = job_rank_count(setup->spec);
    if (setup->ranks > 1) check_offer(setup);
    bool is_federated = setup_section(setup, "federated") != NULL;
    if (is_federated || setup->ranks > 1) check_one_model_on_cpu(setup, is_federated ? "federated" : "distributed");
    if (is_federated) {
        check_federation(setup);
        return !setup_section(setup, "sequence") && !mistakes_under(setup->mistakes, "/model/type");
    }
    if (setup_section(setup, "dataset")) return true;
    bool is_told = mistakes_under(setup->mistakes, "/dataset") || mistakes_under(setup->mistakes, "/federated");
    return !is_told && mistake_add(setup->mistakes, "/dataset", "is required");
}

int64_t sharing_ranks_on_machine(const Setup *setup) {
    return size_max(1, size_min(setup->ranks, setup->environment->rank_offer.per_machine));
}
