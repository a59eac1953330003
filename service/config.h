/* The command line. One table gives each option's flag, environment variable, bounds, default and help. */
#pragma once

#include "api/api.h"

#include <stdio.h>

typedef enum {
    COMMAND_SERVE = 1 << 0,
    COMMAND_TRAIN = 1 << 1,
    COMMAND_PREDICT = 1 << 2,
    COMMAND_BACKUP = 1 << 3,
    COMMAND_CHECK = 1 << 4,
    COMMAND_WORKER = 1 << 5,
} CommandKind;

enum { MOST_OPERANDS = 2 };

/* Its texts are borrowed from the arguments and the environment. A list is a JSON array of texts, or NULL. */
typedef struct {
    const char *operands[MOST_OPERANDS];
    int operand_count;

    ApiSettings api;
    const char *data_dir, *token_file, *tls_certificate_file, *tls_key_file, *log_level;
    const char *database_dir, *launcher, *hostfile;
    json_t *webhook_hosts, *slurm_options;
    int64_t workers, memory_bytes;
    double retain_days, hang_seconds;

    json_t *data_files, *read_options;
    const char *target, *out, *keep, *layer;
    int64_t threads;
} Config;

/* An option comes from the arguments after the command, or else the environment, or else its default or the
 * machine. Call config_free whatever happens. */
bool config_read(Config *config, CommandKind command, int count, char **arguments, Error *error);
void config_free(Config *config);
void config_write_help(CommandKind command, FILE *stream);
