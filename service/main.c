#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "service/commands.h"
#include "service/worker.h"
#include "store/upkeep.h"

#include <sys/stat.h>

enum { EXIT_USAGE = 2 };

static bool command_backup(const Config *config, Error *error) {
    umask(S_IRWXG | S_IRWXO);
    Store *store = store_open_to_read(config->data_dir, error);
    if (store && upkeep_backup(store, config->operands[0], error))
        printf("copied %s to %s\n", config->data_dir, config->operands[0]);
    store_close(store);
    return !error_is_set(error);
}

static bool command_check(const Config *config, Error *error) {
    Store *store = store_open_to_read(config->data_dir, error);
    if (!store) return false;
    json_auto_t *report = upkeep_check(store, error);
    store_close(store);
    const json_t *faults = json_object_get(report, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        puts(json_string_value(json_array_get(faults, i)));
    if (json_array_size(faults) > 0) error_set(error, ERROR_INVALID, "damaged", "%s is damaged", config->data_dir);
    if (error_is_set(error)) return false;
    printf("%s is sound (datasets: %lld, models: %lld, unfinished jobs: %lld)\n", config->data_dir,
           json_integer_at(report, "datasets"), json_integer_at(report, "models"), json_integer_at(report, "jobs"));
    return true;
}

static bool command_worker(const Config *config, Error *error) {
    return worker_run(config->operands[0], error);
}

static bool command_launch(const Config *config, Error *error) {
    return worker_launch(config->operands[0], error);
}

typedef struct {
    const char *name, *operands;
    CommandKind kind;
    int operand_count;
    bool (*run)(const Config *config, Error *error);
    const char *help; /* NULL hides it */
} Command;

static const Command COMMANDS[] = {
    {"serve", "", COMMAND_SERVE, 0, command_serve, "Run the HTTP service and its page."},
    {"train", " [JOB.json]", COMMAND_TRAIN, 1, command_train,
     "Train one job with no server. Ctrl-C keeps the model so far."},
    {"predict", " MODEL.safetensors FILE", COMMAND_PREDICT, 2, command_predict, "Write predictions as CSV."},
    {"backup", " NEW_FOLDER", COMMAND_BACKUP, 1, command_backup, "Copy a data directory, even while it is served."},
    {"check", "", COMMAND_CHECK, 0, command_check, "Verify a data directory, even while it is served."},
    {"worker", " TASK.json", COMMAND_WORKER, 1, command_worker, NULL},
    {"launch", " TASK.json", COMMAND_WORKER, 1, command_launch, NULL},
};

/* Of one command, or for NULL of all. */
static void write_help(const Command *only, FILE *stream) {
    if (!only) fputs("traind trains models: a data file in, a prediction out.\n\n", stream);
    for (const Command *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++) {
        if (!command->help || (only && command != only)) continue;
        fprintf(stream, "traind %s%s [OPTION]...\n  %s\n", command->name, command->operands, command->help);
        config_write_help(command->kind, stream);
        fputc('\n', stream);
    }
    fputs("Every option is also an environment variable: --data-dir is TRAIND_DATA_DIR.\n"
          "traind --version shows the version.\n",
          stream);
}

static const Command *find_command(const char *name, Error *error) {
    Suggestion suggestion = {.word = name};
    for (const Command *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++) {
        if (text_equals(command->name, name)) return command;
        if (command->help) suggestion_offer(&suggestion, command->name);
    }
    if (suggestion_is_likely(&suggestion))
        error_set(error, ERROR_INVALID, "usage", "there is no command \"%s\"; did you mean %s?", name,
                  suggestion.nearest);
    else
        error_set(error, ERROR_INVALID, "usage", "there is no command \"%s\": see traind --help", name);
    return NULL;
}

static bool has_argument(int count, char **arguments, const char *wanted) {
    for (int i = 1; i < count; i++)
        if (text_equals(arguments[i], wanted)) return true;
    return false;
}

static void run(const Command *command, int count, char **arguments, Error *error) {
    Config config;
    bool is_read = config_read(&config, command->kind, count, arguments, error);
    bool needs_no_spec = is_read && config.target && config.operand_count == 0;
    if (is_read && config.operand_count != command->operand_count && !needs_no_spec)
        error_set(error, ERROR_INVALID, "usage", "usage: traind %s%s [OPTION]...\nSee traind %s --help", command->name,
                  command->operands, command->name);
    engine_start();
    if (!error_is_set(error)) command->run(&config, error);
    if (fflush(stdout) != 0 || ferror(stdout)) error_from_errno(error, "cannot write to standard output");
    config_free(&config);
}

int main(int count, char **arguments) {
    if (count < 2) {
        write_help(NULL, stderr);
        return EXIT_USAGE;
    }
    if (has_argument(count, arguments, "--version")) {
        puts("traind " TRAIND_VERSION);
        return EXIT_SUCCESS;
    }
    Error error = {0};
    const Command *command = find_command(arguments[1], &error);
    if (has_argument(count, arguments, "--help") || has_argument(count, arguments, "-h")) {
        write_help(command, stdout);
        return EXIT_SUCCESS;
    }
    if (command) run(command, count - 2, arguments + 2, &error);
    if (!error_is_set(&error)) return EXIT_SUCCESS;
    fprintf(stderr, "traind: %s\n", error.detail);
    return text_equals(error.code, "usage") ? EXIT_USAGE : EXIT_FAILURE;
}
