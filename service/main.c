#include "engine/base/memory.h"
#include "engine/base/team.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "service/commands.h"
#include "service/machine.h"
#include "service/worker.h"

enum { EXIT_USAGE = 2 };

static bool command_worker(const Config *config, Error *error) {
    return worker_run(config->operands[0], error);
}

static bool command_launch(const Config *config, Error *error) {
    return worker_launch(config->operands[0], error);
}

typedef struct {
    const char *name, *operands;
    CommandKind kind;
    int fewest_operands, most_operands;
    bool (*run)(const Config *config, Error *error);
    const char *help; /* NULL hides it */
} Command;

static const Command COMMANDS[] = {
    {"serve", "", COMMAND_SERVE, 0, 0, command_serve, "Run the HTTP service and its page."},
    {"train", " [JOB.json]", COMMAND_TRAIN, 0, 1, command_train,
     "Train one job with no server. Ctrl-C keeps the model so far."},
    {"predict", " MODEL.safetensors FILE", COMMAND_PREDICT, 2, 2, command_predict, "Write predictions as CSV."},
    {"pull", " NAME", COMMAND_PULL, 1, 1, command_pull,
     "Download a pretrained model from Hugging Face, and publish it."},
    {"backup", " NEW_FOLDER", COMMAND_MAINTENANCE, 1, 1, command_backup,
     "Copy a data directory, even while it is served."},
    {"check", "", COMMAND_MAINTENANCE, 0, 0, command_check, "Verify a data directory, even while it is served."},
    {"restore", " BACKUP", COMMAND_RESTORE, 1, 1, command_restore,
     "Put a data directory back to a backup's state. What is newer is set aside."},
    {"recover", " [ID]", COMMAND_MAINTENANCE, 0, 1, command_recover,
     "Take in the datasets and models that the database does not know, or one of them."},
    {"move-database", " FOLDER", COMMAND_MAINTENANCE, 1, 1, command_move_database,
     "Move a data directory's database to that folder, and leave a link to it."},
    {"worker", " TASK.json", COMMAND_WORKER, 1, 1, command_worker, NULL},
    {"launch", " TASK.json", COMMAND_WORKER, 1, 1, command_launch, NULL},
};

/* The help of the command `only`, or of all commands if that is NULL. */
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
    error_set(error, ERROR_INVALID, "usage", "there is no command \"%s\"; %s (see traind --help)", name,
              suggestion_advice(&suggestion).text);
    return NULL;
}

static void check_operands(const Command *command, const Config *config, Error *error) {
    int count = config->operand_count;
    bool lacks_job = command->kind == COMMAND_TRAIN && count == 0 && !config->target;
    if (count < command->fewest_operands || count > command->most_operands || lacks_job)
        error_set(error, ERROR_INVALID, "usage", "usage: traind %s%s [OPTION]...\nSee traind %s --help", command->name,
                  command->operands, command->name);
}

static void run(int count, char **arguments, Error *error) {
    const Command *command = find_command(arguments[1], error);
    int skipped = command ? 1 : 0; /* with no command, --help and --version still work */
    Config config;
    config_read(&config, command ? command->kind : COMMAND_NONE, count - skipped, arguments + skipped, error);
    if (config.wants_help || config.wants_version) *error = (Error){0};
    if (config.wants_version) {
        puts("traind " TRAIND_VERSION);
    } else if (config.wants_help) {
        write_help(command, stdout);
    } else if (command) {
        check_operands(command, &config, error);
        engine_start();
        team_limit_threads((int)machine_cores(""));
        if (!error_is_set(error)) command->run(&config, error);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) error_from_errno(error, "cannot write to standard output");
    config_free(&config);
}

int main(int count, char **arguments) {
    if (count < 2) {
        write_help(NULL, stderr);
        return EXIT_USAGE;
    }
    Error error = {0};
    run(count, arguments, &error);
    if (!error_is_set(&error)) return EXIT_SUCCESS;
    fprintf(stderr, "traind: %s\n", error.detail);
    return text_equals(error.code, "usage") ? EXIT_USAGE : EXIT_FAILURE;
}
