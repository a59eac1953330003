/* The command line. One table gives each option's flag, environment variable, bounds, default and help. */
#pragma once

#include "api/api.h"

#include <stdio.h>

typedef enum {
    COMMAND_NONE = 0,
    COMMAND_SERVE = 1 << 0,
    COMMAND_TRAIN = 1 << 1,
    COMMAND_PREDICT = 1 << 2,
    COMMAND_MAINTENANCE = 1 << 3, /* those that take only --data-dir */
    COMMAND_RESTORE = 1 << 4,
    COMMAND_WORKER = 1 << 5,
    COMMAND_PULL = 1 << 6,
} CommandKind;

enum { MOST_OPERANDS = 2 };

/* Its texts are borrowed from the arguments and the environment. A list is a JSON array of texts, or NULL. */
typedef struct {
    const char *operands[MOST_OPERANDS];
    int operand_count;
    bool wants_help, wants_version;

    ApiSettings api;
    const char *data_dir, *token_file, *tls_certificate_file, *tls_key_file, *log_level;
    const char *database_dir, *launcher, *hostfile, *party_ca_file;
    json_t *webhook_hosts, *party_hosts, *slurm_options;
    int64_t workers, memory_bytes;
    double retain_days, hang_seconds;

    json_t *data_files, *read_options;
    const char *target, *out, *forecast, *held_out, *curves, *misses, *keep, *layer, *parties_file;
    int64_t threads;
    bool exact_text, explain, is_long;
    int64_t top; /* −1 if it is not given */
    double coverage;

    const char *service_url, *published_name, *pulled_file;
} Config;

/* An option comes from the arguments, of which the first is the command's name, or else from the environment, or else
 * from its default or the machine. Call config_free whatever happens. */
bool config_read(Config *config, CommandKind command, int count, char **arguments, Error *error);
/* From --party-allow, --party-ca and --max-message, for this process and its children. */
bool config_set_link_policy(const Config *config, Error *error);
void config_free(Config *config);
void config_write_help(CommandKind command, FILE *stream);
