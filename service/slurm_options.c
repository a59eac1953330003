#include "service/slurm_options.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

typedef struct {
    const char *name;
    char letter;         /* of its short form, or 0 */
    const char *refusal; /* why it cannot be given, where that is so */
} SrunOption;

static const char CHANGES_OUTPUT[] =
    "the server reads a worker's progress from srun's output, which must stay as it is";
static const char RUNS_NO_WORKER[] = "srun would not run the worker";
static const char SHARES_ALLOCATION[] = "each worker needs a Slurm job of its own";

static const SrunOption REFUSED[] = {
    {"output", 'o', CHANGES_OUTPUT},
    {"label", 'l', CHANGES_OUTPUT},
    {"pty", 0, CHANGES_OUTPUT},
    {"ntasks", 'n', "a job has one task for each of its distributed.ranks"},
    {"clusters", 'M', "squeue and scancel must ask the same cluster, so set SLURM_CLUSTERS instead"},
    {"jobid", 0, SHARES_ALLOCATION},
    {"no-allocate", 'Z', SHARES_ALLOCATION},
    {"het-group", 0, SHARES_ALLOCATION},
    {"multi-prog", 0, RUNS_NO_WORKER},
    {"test-only", 0, RUNS_NO_WORKER},
    {"help", 'h', RUNS_NO_WORKER},
    {"usage", 0, RUNS_NO_WORKER},
    {"version", 'V', RUNS_NO_WORKER},
};

/* Short options that take no value, so that another may follow in the same word, as in -vl. */
static const char FLAG_LETTERS[] = "EHOQVXZhlsuv";

/* srun takes a long option by any prefix of its name, as getopt_long does. */
static bool names_option(const char *word, SrunOption option) {
    if (text_starts_with(word, "--")) return strncmp(word + 2, option.name, strcspn(word + 2, "=")) == 0;
    if (word[0] != '-' || !option.letter) return false;
    size_t letters = strspn(word + 1, FLAG_LETTERS) + 1; /* the rest is the last option's value */
    return memchr(word + 1, option.letter, letters) != NULL;
}

static const char *word_at(const json_t *options, size_t index) {
    return json_string_value(json_array_get(options, index));
}

/* srun would take any other word that is not an option for the command to run. */
static bool may_be_value(const json_t *options, size_t index) {
    const char *previous = index > 0 ? word_at(options, index - 1) : "";
    return previous[0] == '-' && !strchr(previous, '=') && !text_equals(word_at(options, index), ":");
}

bool slurm_options_check(const json_t *options, Error *error) {
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *word = word_at(options, i);
        bool is_option = word[0] == '-' && word[strspn(word, "-")] != '\0';
        if (!is_option && (word[0] == '-' || !may_be_value(options, i)))
            return error_set(error, ERROR_INVALID, "usage",
                             "--slurm-option takes one option of srun, as in --partition=gpu, and not \"%s\"", word);
        for (const SrunOption *refused = REFUSED; refused < REFUSED + COUNT_OF(REFUSED); refused++)
            if (names_option(word, *refused))
                return error_set(error, ERROR_INVALID, "usage", "--slurm-option cannot be %s: %s", word,
                                 refused->refusal);
    }
    return true;
}

static bool has_option(const json_t *options, const char *name, char letter) {
    for (size_t i = 0; i < json_array_size(options); i++)
        if (names_option(word_at(options, i), (SrunOption){name, letter})) return true;
    return false;
}

/* --gres asks for other resources too, as in --gres=scratch:10G,gpu:a100:1. */
static bool has_gpu_in_gres(const json_t *options) {
    for (size_t i = 0; i < json_array_size(options); i++) {
        const char *word = word_at(options, i);
        const char *list = strchr(word, '=') ? word : word_at(options, i + 1);
        if (names_option(word, (SrunOption){"gres"}) && list && strstr(list, "gpu")) return true;
    }
    return false;
}

SlurmOverrides slurm_options_overrides(const json_t *options) {
    return (SlurmOverrides){
        .sets_cpus = has_option(options, "cpus-per-gpu", 0),
        .sets_memory = has_option(options, "mem", 0) || has_option(options, "mem-per-gpu", 0),
        .sets_gpus = has_option(options, "gpus", 'G') || has_option(options, "gpus-per-node", 0) ||
                     has_option(options, "gpus-per-socket", 0) || has_option(options, "ntasks-per-gpu", 0) ||
                     has_gpu_in_gres(options),
    };
}
