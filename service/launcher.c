#include "service/launcher.h"

#include "api/integrity.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/mpirun.h"
#include "service/slurm.h"

bool launcher_prepare(Launcher *launcher, const char *name, Error *error) {
    slurm_clean_environment();
    if (text_equals(name, "slurm")) {
        launcher->kind = LAUNCHER_SLURM;
        if (launcher->hosts)
            return error_set(error, ERROR_INVALID, "usage",
                             "--hostfile does nothing with --launcher slurm, which picks the machines");
        return slurm_check(launcher->slurm_options, error);
    }
    if (!text_equals(name, "local"))
        return error_set(error, ERROR_INVALID, "usage", "--launcher takes local or slurm, not \"%s\"", name);
    launcher->kind = LAUNCHER_LOCAL;
    return !launcher->slurm_options ||
           error_set(error, ERROR_INVALID, "usage", "--slurm-option does nothing without --launcher slurm");
}

/* Under Slurm no limit is set here, since Slurm rejects what it cannot run. */
RankOffer launcher_offer_ranks(const Launcher *launcher) {
    return launcher->kind == LAUNCHER_SLURM ? (RankOffer){0} : mpirun_offer(launcher->hosts);
}

/* The size on disk of the job's datasets, and of the model that it starts from. */
static int64_t input_bytes(const Store *store, const json_t *claim) {
    const json_t *needs = json_object_get(claim, "needs");
    int64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(needs); i++)
        bytes += file_stats(store_path_of(store, json_string_value(json_array_get(needs, i))).text).bytes;
    return bytes;
}

json_t *launcher_wrapper(const Launcher *launcher, const Store *store, const json_t *claim, const char *allocation) {
    const json_t *spec = json_object_get(claim, "spec");
    int ranks = job_rank_count(spec);
    if (launcher->kind == LAUNCHER_LOCAL) return ranks > 1 ? mpirun_wrapper(ranks, launcher->hosts) : NULL;
    SlurmRequest request = {.name = allocation,
                            .tasks = ranks,
                            .threads = size_max(1, json_integer_at(spec, "threads")),
                            .planned_bytes = json_integer_at(claim, "memory_bytes"),
                            .input_bytes = input_bytes(store, claim),
                            .node_bytes = launcher->node_bytes,
                            .needs_gpu = text_equals(json_text_at(spec, "device"), "cuda")};
    return slurm_wrapper(request, launcher->slurm_options);
}
