#include "service/slurm.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "service/program.h"
#include "service/slurm_options.h"

#include <ctype.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, OUTPUT_LIMIT_BYTES = 64 << 10 };
enum { LIBRARY_BYTES = 256 * MEBIBYTE }; /* for the shared libraries, which a job's memory plan leaves out */

/* Sets squeue's line apart from the warnings that may come before it. */
#define STATUS_MARK "traind|"

bool slurm_check(const json_t *options, Error *error) {
    static const char *const PROGRAMS[] = {"srun", "squeue", "scancel"};
    if (!slurm_options_check(options, error)) return false;
    for (size_t i = 0; i < COUNT_OF(PROGRAMS); i++)
        if (!program_is_on_path(PROGRAMS[i]))
            return error_set(error, ERROR_INVALID, "usage",
                             "--launcher slurm needs %s, which is not on the PATH: Debian has it in slurm-client",
                             PROGRAMS[i]);
    return true;
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (text_starts_with(text, *prefixes)) return true;
    return false;
}

/* srun reads some 80 variables as options, and sets many of the same in a job's environment, so only those are kept
 * that say how to reach the cluster, or that a site sets as the defaults of its users. `entry` is "NAME=VALUE". */
static bool is_unwanted(const char *entry) {
    static const char *const REMOVED[] = {"SLURM_",  "SLURMD_",  "_SLURM_", "SRUN_", "SBATCH_", "SALLOC_",
                                          "SQUEUE_", "SCANCEL_", "PMI_",    "PMIX_", NULL};
    static const char *const KEPT[] = {
        "SLURM_CONF=",      "SLURM_CONF_SERVER=", "SLURM_CLUSTERS=", "SLURM_JWT=",           "SLURM_SACK_",
        "SLURM_ACCOUNT=",   "SLURM_PARTITION=",   "SLURM_QOS=",      "SLURM_CONSTRAINT=",    "SLURM_RESERVATION=",
        "SLURM_TIMELIMIT=", "SLURM_WCKEY=",       "PMIX_MCA_",       "PMIX_INSTALL_PREFIX=", NULL};
    return starts_with_any(entry, REMOVED) && !starts_with_any(entry, KEPT);
}

void slurm_clean_environment(void) {
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!is_unwanted(*entry)) *kept++ = *entry;
    *kept = NULL;
}

/* Slurm counts the mapped pages of a dataset as the task's memory. A dataset may be larger than a node's memory, and is
 * then paged in as it is read. So it is asked for only as far as all the tasks would still fit on one node. */
static int64_t mebibytes_per_cpu(SlurmRequest request) {
    int64_t cpu_unit = request.threads * MEBIBYTE;
    int64_t least = size_divide_up(request.planned_bytes, request.tasks) + LIBRARY_BYTES;
    int64_t wanted = size_divide_up(least + request.input_bytes, cpu_unit);
    int64_t offered = request.node_bytes / request.tasks / cpu_unit;
    return size_max(size_divide_up(least, cpu_unit), size_min(wanted, offered));
}

json_t *slurm_wrapper(SlurmRequest request, const json_t *options) {
    SlurmOverrides overrides = slurm_options_overrides(options);
    json_t *words = json_pack("[s, s, s, s, o]", "srun", "--quiet", "--input=none", "--chdir=/",
                              json_sprintf("--ntasks=%lld", (long long)request.tasks));
    json_array_append_new(words, json_string(request.tasks > 1 ? "--mpi=pmix" : "--mpi=none"));
    if (!overrides.sets_cpus)
        json_array_append_new(words, json_sprintf("--cpus-per-task=%lld", (long long)request.threads));
    if (!overrides.sets_memory)
        json_array_append_new(words, json_sprintf("--mem-per-cpu=%lldM", (long long)mebibytes_per_cpu(request)));
    if (!overrides.sets_gpus && request.needs_gpu) json_array_append_new(words, json_string("--gpus-per-task=1"));
    json_array_extend(words, (json_t *)options);
    /* The server depends on these to end a job and to find it, so they come last, where nothing overrides them. */
    json_auto_t *fixed =
        json_pack("[s, s, s+]", "--quit-on-interrupt", "--kill-on-bad-exit", "--job-name=", request.name);
    json_array_extend(words, fixed);
    return words;
}

static json_t *text_or_null(const char *text) {
    return text && *text && !text_equals(text, "None") ? json_from_text(text) : json_null();
}

static json_t *make_status(const char *id, const char *state, const char *nodes, const char *reason) {
    return json_pack("{s:o, s:o, s:o, s:o}", "id", text_or_null(id), "state", json_from_text(state), "reason",
                     text_or_null(reason), "nodes", text_or_null(nodes));
}

/* Parses "id|STATE|nodes|reason". */
static json_t *parse_status(char *line) {
    line[strcspn(line, "\n")] = '\0';
    char *id = strsep(&line, "|"), *state = strsep(&line, "|"), *nodes = strsep(&line, "|");
    for (char *letter = state; letter && *letter; letter++)
        *letter = (char)tolower(*letter);
    return make_status(id, state ? state : "unknown", nodes, line);
}

json_t *slurm_query(const char *name, Error *error) {
    json_auto_t *command = json_pack("[s, s, s, s, s+, s]", "squeue", "--noheader", "--all", "--states=all",
                                     "--name=", name, "--format=" STATUS_MARK "%i|%T|%N|%r");
    Buffer output = {.limit = OUTPUT_LIMIT_BYTES};
    json_t *status = NULL;
    if (program_run(command, &output, error)) {
        char *line = strstr(buffer_text(&output), STATUS_MARK);
        status = line ? parse_status(line + strlen(STATUS_MARK)) : json_object();
    }
    buffer_free(&output);
    return status;
}

bool slurm_cancel(const char *name, Error *error) {
    json_auto_t *command = json_pack("[s, s, s+]", "scancel", "--quiet", "--name=", name);
    Buffer output = {.limit = OUTPUT_LIMIT_BYTES};
    bool is_cancelled = program_run(command, &output, error);
    buffer_free(&output);
    return is_cancelled;
}

json_t *slurm_current_status(void) {
    const char *id = getenv("SLURM_JOB_ID");
    return id ? make_status(id, "running", getenv("SLURM_JOB_NODELIST"), NULL) : NULL;
}
