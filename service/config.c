#include "service/config.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/model.h"
#include "service/federation/links.h"
#include "service/machine.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <unistd.h>

typedef enum { OPTION_FLAG, OPTION_TEXT, OPTION_LIST, OPTION_INTEGER, OPTION_BYTES, OPTION_NUMBER } OptionType;

typedef struct {
    const char *name, *placeholder;
    unsigned commands;
    OptionType type;
    size_t offset;
    const char *fallback; /* as it would be typed; NULL leaves a zero */
    double minimum, maximum;
    const char *help;
} Option;

enum { USUAL_SLURM_WORKERS = 64 };

#define FIELD(name) offsetof(Config, name)

// clang-format off
static const Option OPTIONS[] = {
    {"listen", "HOST:PORT", COMMAND_SERVE, OPTION_TEXT, FIELD(api.listen), "127.0.0.1:8080",
     .help = "where to listen; port 0 picks a free one"},
    {"data-dir", "DIR", COMMAND_SERVE | COMMAND_MAINTENANCE | COMMAND_RESTORE, OPTION_TEXT, FIELD(data_dir), "traind-data",
     .help = "where datasets, jobs and models are kept"},
    {"database-dir", "DIR", COMMAND_SERVE | COMMAND_RESTORE, OPTION_TEXT, FIELD(database_dir),
     .help = "a local disk for the database, if the data directory is a network's"},
    {"launcher", "local|slurm", COMMAND_SERVE, OPTION_TEXT, FIELD(launcher), "local",
     .help = "where workers run"},
    {"slurm-option", "OPTION", COMMAND_SERVE, OPTION_LIST, FIELD(slurm_options),
     .help = "an option for srun, as in --partition=gpu; may be repeated"},
    {"hostfile", "FILE", COMMAND_SERVE, OPTION_TEXT, FIELD(hostfile),
     .help = "the machines for a job's MPI ranks (default: this one)"},
    {"workers", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(workers), NULL, 1, 1024,
     "jobs that may run at once (default: the cores, or 64 under Slurm)"},
    {"cores", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.cores), NULL, 1, 1024,
     "cores to hand out (default: those that the process has)"},
    {"memory", "BYTES", COMMAND_SERVE, OPTION_BYTES, FIELD(memory_bytes), NULL, 1, 1e15,
     "memory to hand out (default: what the process may use)"},
    {"job-threads", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.job_threads), NULL, 1, 1024,
     "threads for a large job that names none (default: the cores)"},
    {"job-memory", "BYTES", COMMAND_SERVE | COMMAND_TRAIN, OPTION_BYTES, FIELD(api.job_memory_bytes), NULL, 1, 1e15,
     "refuse jobs that need more (default: all the memory)"},
    {"token-file", "FILE", COMMAND_SERVE | COMMAND_PULL, OPTION_TEXT, FIELD(token_file),
     .help = "holds the token that clients must send"},
    {"tls-cert", "FILE", COMMAND_SERVE, OPTION_TEXT, FIELD(tls_certificate_file),
     .help = "serve HTTPS with this PEM certificate chain"},
    {"tls-key", "FILE", COMMAND_SERVE, OPTION_TEXT, FIELD(tls_key_file),
     .help = "and this PEM key"},
    {"webhook-allow", "HOST[:PORT]", COMMAND_SERVE, OPTION_LIST, FIELD(webhook_hosts),
     .help = "where webhooks may go; may be repeated"},
    {"party-allow", "HOST[:PORT]", COMMAND_SERVE | COMMAND_TRAIN | COMMAND_PREDICT, OPTION_LIST, FIELD(party_hosts),
     .help = "where a federated job's parties may be; may be repeated"},
    {"party-ca", "FILE", COMMAND_SERVE | COMMAND_TRAIN | COMMAND_PREDICT, OPTION_TEXT, FIELD(party_ca_file),
     .help = "the PEM certificate of a private CA that signs the parties'"},
    {"max-message", "BYTES", COMMAND_SERVE | COMMAND_TRAIN | COMMAND_PREDICT, OPTION_BYTES, FIELD(api.max_message_bytes), "1G", 1024, 1e12,
     "the largest message from a coordinator or a party"},
    {"max-party-sessions", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.max_party_sessions), "8", 1, 1024,
     "other services' jobs and predictions that shares may serve at once"},
    {"retain-days", "N", COMMAND_SERVE, OPTION_NUMBER, FIELD(retain_days), NULL, 0, 36500,
     "delete jobs so long after their end (default: never)"},
    {"max-upload", "BYTES", COMMAND_SERVE, OPTION_BYTES, FIELD(api.max_upload_bytes), "8G", 1, 1e15,
     "the largest body that is a file"},
    {"max-queued-jobs", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.max_queued_jobs), "100000", 1, 1e7,
     "jobs that may wait"},
    {"max-connections", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.max_connections), "4096", 1, 1e6,
     "connections that may be open"},
    {"max-waiting", "N", COMMAND_SERVE, OPTION_INTEGER, FIELD(api.max_waiting), "2048", 1, 1e6,
     "long polls and streams that may be open"},
    {"idle-seconds", "N", COMMAND_SERVE, OPTION_NUMBER, FIELD(api.idle_seconds), "600", 0, 1e9,
     "how long an idle worker keeps its model loaded"},
    {"model-cache", "BYTES", COMMAND_SERVE, OPTION_BYTES, FIELD(api.model_cache_bytes), "512M", 0, 1e15,
     "memory for models that are kept loaded"},
    {"client-seconds", "N", COMMAND_SERVE, OPTION_NUMBER, FIELD(api.client_seconds), "30", 0.1, 86400,
     "how long a client may stall"},
    {"hang-seconds", "N", COMMAND_SERVE, OPTION_NUMBER, FIELD(hang_seconds), "600", 0.1, 1e7,
     "how long a worker may be silent"},
    {"task-seconds", "N", COMMAND_SERVE, OPTION_NUMBER, FIELD(api.task_seconds), "3600", 0.001, 1e6,
     "how long parsing an upload, checking a spec or a large prediction may take"},
    {"log-level", "LEVEL", COMMAND_SERVE, OPTION_TEXT, FIELD(log_level), "info",
     .help = "info, warning or error; info logs every request"},
    {"data", "[FIELD=]FILE", COMMAND_TRAIN, OPTION_LIST, FIELD(data_files),
     .help = "the data; several files are joined side by side"},
    {"target", "COLUMN", COMMAND_TRAIN, OPTION_TEXT, FIELD(target),
     .help = "the column to predict; with it, JOB.json may be left out"},
    {"out", "FILE", COMMAND_TRAIN, OPTION_TEXT, FIELD(out), "model.safetensors",
     .help = "where to write the model"},
    {"forecast", "FILE", COMMAND_TRAIN, OPTION_TEXT, FIELD(forecast),
     .help = "where to write the forecast from the end of the data, as CSV"},
    {"held-out", "FILE", COMMAND_TRAIN, OPTION_TEXT, FIELD(held_out),
     .help = "where to write the held-out predictions, as CSV"},
    {"curves", "FILE", COMMAND_TRAIN, OPTION_TEXT, FIELD(curves),
     .help = "where to write their ROC, precision-recall and calibration curves, as JSON"},
    {"misses", "FILE", COMMAND_TRAIN, OPTION_TEXT, FIELD(misses),
     .help = "where to write their worst confusions and rows, as JSON"},
    {"read", "OPTION=VALUE", COMMAND_TRAIN | COMMAND_PREDICT, OPTION_LIST, FIELD(read_options),
     .help = "how to read the data, as in delimiter=';'; may be repeated"},
    {"threads", "N", COMMAND_TRAIN | COMMAND_PREDICT, OPTION_INTEGER, FIELD(threads), NULL, 1, 1024,
     "threads, unless the job names them (default: the cores)"},
    {"keep", "A,B", COMMAND_PREDICT, OPTION_TEXT, FIELD(keep),
     .help = "columns to copy beside the predictions"},
    {"layer", "NAME", COMMAND_PREDICT, OPTION_TEXT, FIELD(layer),
     .help = "give this layer's output instead"},
    {"parties", "JOB.json", COMMAND_PREDICT, OPTION_TEXT, FIELD(parties_file),
     .help = "the spec that trained a vertical model, for its parties and their tokens"},
    {"top", "N", COMMAND_PREDICT, OPTION_INTEGER, FIELD(top), NULL, 0, 1e9,
     "give the probabilities of only the likeliest classes"},
    {"coverage", "SHARE", COMMAND_TRAIN | COMMAND_PREDICT, OPTION_NUMBER, FIELD(coverage), NULL, LEAST_COVERAGE, MOST_COVERAGE,
     "add an interval that holds the true value in this share of the rows"},
    {"explain", "", COMMAND_PREDICT, OPTION_FLAG, FIELD(explain),
     .help = "add what each column contributed"},
    {"long", "", COMMAND_PREDICT, OPTION_FLAG, FIELD(is_long),
     .help = "give a forecast a row for each series and time"},
    {"exact-text", "", COMMAND_PREDICT, OPTION_FLAG, FIELD(exact_text),
     .help = "write texts as they are, even those that a spreadsheet would run"},
    {"url", "URL", COMMAND_PULL, OPTION_TEXT, FIELD(service_url), "http://127.0.0.1:8080",
     .help = "the service that gets the model"},
    {"as", "NAME", COMMAND_PULL, OPTION_TEXT, FIELD(published_name),
     .help = "the name to publish; jobs try pretrained-text and pretrained-image (default: the hub's)"},
    {"out", "FILE", COMMAND_PULL, OPTION_TEXT, FIELD(pulled_file),
     .help = "write a model file, and need no service"},
};
// clang-format on

static bool parse_number(const Option *option, const char *text, double *value, Error *error) {
    static const char UNITS[] = "KMGT";
    char *end;
    *value = strtod(text, &end);
    const char *unit = option->type == OPTION_BYTES && *end ? strchr(UNITS, toupper(*end)) : NULL;
    if (unit) *value = ldexp(*value, 10 * (int)(unit - UNITS + 1));
    bool is_whole = option->type != OPTION_INTEGER || *value == floor(*value);
    if (end != text && !end[unit != NULL] && is_whole && *value >= option->minimum && *value <= option->maximum)
        return true;
    static const char *const KINDS[] = {[OPTION_INTEGER] = "a whole number",
                                        [OPTION_BYTES] = "a size, as in 500M or 4G,",
                                        [OPTION_NUMBER] = "a number"};
    return error_set(error, ERROR_INVALID, "usage", "--%s takes %s from %.15g to %.15g, not \"%s\"", option->name,
                     KINDS[option->type], option->minimum, option->maximum, text);
}

/* A flag's variable has a text, and the flag itself has none. */
static bool parse_flag(const Option *option, const char *text, Error *error) {
    if (!text || text_equals(text, "1") || text_equals(text, "true")) return true;
    if (text_equals(text, "0") || text_equals(text, "false")) return false;
    return error_set(error, ERROR_INVALID, "usage", "the variable of --%s is true or false, not \"%s\"", option->name,
                     text);
}

static void *field_of(Config *config, const Option *option) {
    return (char *)config + option->offset;
}

static void append_item(json_t **list, const char *text, size_t length) {
    if (!*list) *list = json_array();
    json_array_append_new(*list, json_stringn_nocheck(text, length));
}

static void set_option(Config *config, const Option *option, const char *text, Error *error) {
    void *field = field_of(config, option);
    double number;
    if (option->type == OPTION_FLAG)
        *(bool *)field = parse_flag(option, text, error);
    else if (option->type == OPTION_TEXT)
        *(const char **)field = text;
    else if (option->type == OPTION_LIST)
        append_item(field, text, strlen(text));
    else if (!parse_number(option, text, &number, error))
        return;
    else if (option->type == OPTION_NUMBER)
        *(double *)field = number;
    else
        *(int64_t *)field = (int64_t)number;
}

/* `word` is as it was typed: "--worker=2". */
static void refuse_option(CommandKind command, const char *word, Error *error) {
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    Suggestion suggestion = {.word = typed + strspn(typed, "-")};
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++)
        if (option->commands & command) suggestion_offer(&suggestion, option->name);
    error_set(error, ERROR_INVALID, "usage", "there is no option %s; %s", typed, suggestion_advice(&suggestion).text);
}

/* What getopt_long returns. That of OPTIONS[i] is CODE_FIRST_OPTION + i. */
enum { CODE_OPERAND = 1, CODE_NO_VALUE = ':', CODE_HELP = 'h', CODE_VERSION = 256, CODE_FIRST_OPTION };

static void add_operand(Config *config, const char *operand) {
    if (config->operand_count < MOST_OPERANDS) config->operands[config->operand_count] = operand;
    config->operand_count++;
}

/* getopt_long would take --work for --workers, and a later option could break a script that relied on that. */
static bool is_spelt_out(const char *word, const Option *option) {
    return strcspn(word, "=") == strlen("--") + strlen(option->name);
}

/* Marks in `is_given` each option that it meets. It reads on after a mistake, since --help may follow. */
static void read_arguments(Config *config, CommandKind command, int count, char **arguments, bool *is_given,
                           Error *error) {
    struct option known[COUNT_OF(OPTIONS) + 3] = {{"help", no_argument, NULL, CODE_HELP},
                                                  {"version", no_argument, NULL, CODE_VERSION}};
    for (int i = 0, next = 2; i < (int)COUNT_OF(OPTIONS); i++)
        if (OPTIONS[i].commands & command)
            known[next++] =
                (struct option){OPTIONS[i].name, OPTIONS[i].type == OPTION_FLAG ? no_argument : required_argument, NULL,
                                CODE_FIRST_OPTION + i};
    for (int code, place = optind; (code = getopt_long(count, arguments, "-:h", known, NULL)) != -1; place = optind) {
        int found = code < CODE_FIRST_OPTION && code != CODE_OPERAND ? optopt : code; /* optopt names a misused one */
        const Option *option = found >= CODE_FIRST_OPTION ? &OPTIONS[found - CODE_FIRST_OPTION] : NULL;
        if (code == CODE_OPERAND) {
            add_operand(config, optarg);
        } else if (code == CODE_HELP || code == CODE_VERSION) {
            config->wants_help |= code == CODE_HELP;
            config->wants_version |= code == CODE_VERSION;
        } else if (!option || !is_spelt_out(arguments[place], option)) {
            refuse_option(command, arguments[place], error);
        } else if (code == CODE_NO_VALUE) {
            error_set(error, ERROR_INVALID, "usage", "--%s needs a value: %s", option->name, option->placeholder);
        } else if (code != found) {
            error_set(error, ERROR_INVALID, "usage", "--%s takes no value", option->name);
        } else {
            set_option(config, option, optarg, error);
            is_given[option - OPTIONS] = true;
        }
    }
    while (optind < count) /* after "--" */
        add_operand(config, arguments[optind++]);
}

/* In a variable, a list has its items between spaces. */
static void read_environment(Config *config, const Option *option, Error *error) {
    char variable[64];
    snprintf(variable, sizeof variable, "TRAIND_%s", option->name);
    for (char *letter = variable; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper(*letter));
    const char *text = getenv(variable);
    if (!text || !*text) text = option->fallback;
    if (text && option->type != OPTION_LIST) set_option(config, option, text, error);
    while (text && option->type == OPTION_LIST && *(text += strspn(text, " "))) {
        append_item(field_of(config, option), text, strcspn(text, " "));
        text += strcspn(text, " ");
    }
}

/* Whoever sets TRAIND_TOKEN, or a misspelling of TRAIND_TOKEN_FILE, believes that the service is closed. A token is not
 * taken from the environment, since workers and a cluster's scheduler would inherit it. */
static void refuse_unused_token(Error *error) {
    for (char **variable = environ; *variable; variable++) {
        int length = (int)strcspn(*variable, "=");
        if (!text_starts_with(*variable, "TRAIND_") || !memmem(*variable, (size_t)length, "TOKEN", strlen("TOKEN")))
            continue;
        error_set(error, ERROR_INVALID, "usage",
                  "%.*s is set but names no token file, so the service would be open: put the token in a file and "
                  "name that with --token-file or TRAIND_TOKEN_FILE, or unset the variable",
                  length, *variable);
    }
}

static void fit_to_machine(Config *config) {
    ApiSettings *api = &config->api;
    if (!api->cores) api->cores = machine_cores("");
    if (!config->memory_bytes) config->memory_bytes = machine_memory_bytes("");
    if (!api->job_memory_bytes) api->job_memory_bytes = config->memory_bytes;
    if (!api->job_threads) api->job_threads = api->cores;
    if (!config->workers) config->workers = text_equals(config->launcher, "slurm") ? USUAL_SLURM_WORKERS : api->cores;
    if (!config->threads) config->threads = api->cores;
}

bool config_read(Config *config, CommandKind command, int count, char **arguments, Error *error) {
    *config = (Config){.top = -1};
    bool is_given[COUNT_OF(OPTIONS)] = {0};
    read_arguments(config, command, count, arguments, is_given, error);
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        if (OPTIONS[i].commands & command && !is_given[i]) read_environment(config, &OPTIONS[i], error);
    if (command == COMMAND_SERVE && !config->token_file) refuse_unused_token(error);
    if (command & (COMMAND_SERVE | COMMAND_TRAIN | COMMAND_PREDICT)) fit_to_machine(config);
    return !error_is_set(error);
}

bool config_set_link_policy(const Config *config, Error *error) {
    SCOPED char *ca_file = config->party_ca_file ? realpath(config->party_ca_file, NULL) : NULL;
    if (config->party_ca_file && (!ca_file || access(ca_file, R_OK) != 0))
        return error_from_errno(error, "cannot read --party-ca %s", config->party_ca_file);
    json_auto_t *policy = json_pack("{s:O*, s:o, s:I}", "hosts", config->party_hosts, "ca_file",
                                    json_from_text(ca_file), "most_bytes", (json_int_t)config->api.max_message_bytes);
    links_set_policy(policy);
    return links_check_policy(error);
}

void config_free(Config *config) {
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++)
        if (option->type == OPTION_LIST) json_decref(*(json_t **)field_of(config, option));
}

void config_write_help(CommandKind command, FILE *stream) {
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        if (!(option->commands & command)) continue;
        fprintf(stream, "  --%s %-*s %s", option->name, 25 - (int)strlen(option->name), option->placeholder,
                option->help);
        if (option->fallback) fprintf(stream, " (default: %s)", option->fallback);
        fputc('\n', stream);
    }
}
