/* `traind train` and `traind predict`: the engine with no server. Where a spec would name a dataset or a model by its
 * id, here it names a file. */
#include "api/routes.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "engine/model.h"
#include "engine/review.h"
#include "service/commands.h"
#include "service/console.h"
#include "service/document.h"
#include "service/federation/modes.h"
#include "service/federation/rounds.h"
#include "service/federation/vertical/predict.h"
#include "service/worker.h"

#include <sys/stat.h>
#include <unistd.h>

#define MAIN_DATASET "data"

enum { MOST_FILES = 32, CURVE_POINTS = 200, LISTED_MISSES = 20 };

typedef struct {
    Path folder;   /* beside the output, so that the model is renamed into place */
    json_t *paths; /* by the ids that have been given out */
    json_t *options;
    json_t *reading_warnings;
    Error fault; /* why a file that the spec names could not be read */
    Console console;
    json_t *reported; /* the latest of each kind of event */
    Ranks *ranks;     /* under mpirun, where each reads the files for itself */
} LocalJob;

static void check_read_option(const char *name, Error *error) {
    Suggestion suggestion = {.word = name};
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++) {
        if (text_equals(parameter->name, name)) return;
        suggestion_offer(&suggestion, parameter->name);
    }
    error_set(error, ERROR_INVALID, "usage", "--read has no option %s; %s", name, suggestion_advice(&suggestion).text);
}

static json_t *read_options(const Config *config, Error *error) {
    json_t *options = json_object();
    for (size_t i = 0; i < json_array_size(config->read_options); i++) {
        const char *text = json_string_value(json_array_get(config->read_options, i)), *equals = strchr(text, '=');
        if (!equals || json_object_setn_new(options, text, (size_t)(equals - text), json_string(equals + 1)) != 0)
            error_set(error, ERROR_INVALID, "usage", "--read takes OPTION=VALUE, not \"%s\"", text);
    }
    const char *name;
    json_t *value;
    json_object_foreach (options, name, value)
        check_read_option(name, error);
    return options;
}

/* `given` is FILE or FIELD=FILE. */
static const char *file_of(const char *given) {
    const char *equals = access(given, F_OK) == 0 ? NULL : strchr(given, '=');
    return equals ? equals + 1 : given;
}

/* dataset_create moves its sources, so it is given links to the user's files. */
static DataSource link_source(const char *given, const char *link, Error *error) {
    const char *file = file_of(given);
    char *absolute = realpath(file, NULL);
    if (!absolute || symlink(absolute, link) != 0) error_from_errno(error, "cannot read %s", file);
    free(absolute);
    return (DataSource){memory_copy_text(link), file > given ? strndup(given, (size_t)(file - given) - 1) : NULL};
}

static bool parse_files(LocalJob *job, const char *id, const json_t *files, Error *error) {
    size_t count = json_array_size(files);
    if (count > MOST_FILES)
        return error_set(error, ERROR_INVALID, "usage", "a dataset has at most %d files", MOST_FILES);
    Path folder = path_format("%s/dataset-%zu", job->folder.text, json_object_size(job->paths));
    DataSource sources[MOST_FILES];
    for (size_t i = 0; i < count; i++)
        sources[i] =
            link_source(json_string_value(json_array_get(files, i)), path_format("%s-%zu", folder.text, i).text, error);
    folder_create(folder.text, error);
    json_auto_t *description =
        error_is_set(error) ? NULL : dataset_create(folder.text, sources, (int)count, job->options, error);
    for (size_t i = 0; i < count; i++) {
        free((char *)sources[i].path);
        free((char *)sources[i].field);
    }
    if (description) json_object_set_new(job->paths, id, json_string_nocheck(folder.text));
    json_array_extend(job->reading_warnings, json_object_get(description, "warnings"));
    return description != NULL;
}

static bool find_dataset(void *context, const char *id, Path *folder) {
    LocalJob *job = context;
    json_auto_t *files = json_pack("[s]", id);
    if (!json_text_at(job->paths, id) && !parse_files(job, id, files, &job->fault)) return false;
    *folder = path_format("%s", json_text_at(job->paths, id));
    return true;
}

static bool find_model(void *context, const char *reference, char id[JOB_ID_SIZE], Path *file) {
    LocalJob *job = context;
    const char *known = json_text_at(job->paths, reference);
    *file = path_format("%s", known ? known : reference);
    if (strlen(reference) < JOB_ID_SIZE) {
        snprintf(id, JOB_ID_SIZE, "%s", reference);
    } else {
        snprintf(id, JOB_ID_SIZE, "model_%zu", json_object_size(job->paths));
        json_object_set_new(job->paths, id, json_string(reference));
    }
    return access(file->text, R_OK) == 0;
}

static void draw(LocalJob *job, BarState state) {
    console_draw(&job->console, json_object_get(job->reported, "progress"), state);
}

static void report(void *context, const json_t *event) {
    LocalJob *job = context;
    json_object_update_new(job->reported, json_deep_copy(event));
    if (json_object_get(event, "progress")) draw(job, BAR_RUNNING);
}

static json_t *resolve(LocalJob *job, json_t *spec, const Config *config, const JobEnvironment *environment,
                       Error *error) {
    json_auto_t *mistakes = json_array();
    if (json_object_get(spec, "publish") || json_object_get(spec, "webhook"))
        fputs("warning: publish and webhook do nothing without a server\n", stderr);
    if (config->data_files && !parse_files(job, MAIN_DATASET, config->data_files, error)) return NULL;
    if (config->data_files) json_object_set_new(spec, "dataset", json_string(MAIN_DATASET));
    if (config->target) json_object_set_new(spec, "target", json_from_text(config->target));
    json_t *resolved = spec_has_links(spec) ? federation_resolve(spec, environment, mistakes, error)
                                            : job_resolve(spec, environment, mistakes, error);
    if (error_is_set(&job->fault)) fprintf(stderr, "%s\n", job->fault.detail);
    size_t already_told = text_equals(error->code, "invalid_spec") ? 1 : 0; /* that error quotes the first */
    for (size_t i = already_told; i < json_array_size(mistakes); i++) {
        const json_t *mistake = json_array_get(mistakes, i);
        fprintf(stderr, "%s: %s\n", json_text_at(mistake, "pointer"), json_text_at(mistake, "detail"));
    }
    return resolved;
}

static JobCommand next_command(void *context, int64_t finished_epochs) {
    (void)context, (void)finished_epochs;
    return worker_command();
}

/* This process is the worker, so it may load CUDA itself. */
static json_t *list_gpus(void *context) {
    (void)context;
    return engine_list_gpus();
}

static bool interrupted(Error *error) {
    return error_set(error, ERROR_CONFLICT, "interrupted", "interrupted: no model was written");
}

/* Joining with no launcher would start one, which listens on every address. */
static void join_ranks(LocalJob *job, const json_t *spec, Error *error) {
    int count = job_rank_count(spec);
    if (count == 1 || !ranks_are_built()) return;
    worker_keep_to_gpu(NULL, count);
    bool is_launched = getenv("PMIX_RANK") || getenv("PMI_RANK");
    if (is_launched && (!(job->ranks = ranks_join(error)) || ranks_count(job->ranks) == count)) return;
    error_set(error, ERROR_INVALID, "usage", "the job has %d ranks, so start it with: mpirun -n %d traind train", count,
              count);
}

/* With two files on the command line, "not valid" must say which. */
static void blame_file(const char *path, Error *error) {
    if (!error_is_set(error) || strstr(error->detail, path)) return;
    Error cause = *error;
    *error = (Error){0};
    error_set(error, cause.kind, cause.code, "%s: %s", path, cause.detail);
}

static json_t *read_spec(const Config *config, Error *error) {
    json_t *spec = config->operand_count > 0 ? document_read(config->operands[0], error) : json_object();
    if (!spec) blame_file(config->operands[0], error);
    if (json_is_object(spec) && !config->data_files && !json_object_get(spec, "dataset") &&
        !json_object_get(spec, "federated"))
        error_set(error, ERROR_INVALID, "usage", "name the data with --data FILE");
    if (spec && config->forecast && !json_is_object(json_object_get(spec, "sequence")))
        error_set(error, ERROR_INVALID, "usage", "--forecast needs a job with a \"sequence\"");
    return spec;
}

static bool write_forecast(const Model *model, const Dataset *dataset, const Config *config, json_t *warnings,
                           Error *error) {
    FILE *stream = fopen(config->forecast, "we");
    if (!stream) return error_from_errno(error, "cannot write %s", config->forecast);
    PredictOptions options = {"",
                              .as_csv = true,
                              warnings,
                              (int)config->threads,
                              .detail.coverage = config->coverage,
                              .series.is_long = true};
    model_predict(model, dataset, &options, stream, error);
    if (fclose(stream) != 0) error_from_errno(error, "cannot write %s", config->forecast);
    return !error_is_set(error);
}

static bool forecast_own_data(LocalJob *job, const Config *config, const json_t *spec, json_t *printed, Error *error) {
    const char *folder = json_text_at(job->paths, json_text_at(spec, "dataset"));
    json_auto_t *warnings = json_array();
    Model *model = model_load(config->out, error);
    if (!model) return false;
    Dataset *dataset = dataset_open_as(folder, model_schema(model), job->folder.text, error);
    if (dataset) {
        write_forecast(model, dataset, config, warnings, error);
        dataset_close(dataset);
    }
    model_free(model);
    console_warn(warnings, printed);
    return !error_is_set(error);
}

static bool wants_review(const Config *config) {
    return config->held_out || config->curves || config->misses;
}

/* Now, or it would show only after the training. */
static void check_review(const Config *config, const json_t *spec, Error *error) {
    const char *task = json_text_at(spec, "task");
    const json_t *validation = json_object_get(spec, "validation");
    bool holds_none = json_number_at(validation, "fraction") == 0 && json_integer_at(validation, "folds") < 2 &&
                      !json_text_at(validation, "dataset");
    if (config->curves && (text_equals(task, "regression") || text_equals(task, "count")))
        error_set(error, ERROR_INVALID, "usage", "--curves are of classes, and this is a %s task", task);
    if (wants_review(config) && holds_none)
        error_set(error, ERROR_INVALID, "usage",
                  "--held-out, --curves and --misses need validation rows, and this job has none");
}

static bool write_held_out(const Review *review, const char *path, Error *error) {
    FILE *stream = fopen(path, "we");
    if (stream) review_write_predictions(review, (ReviewPage){.options.as_csv = true}, stream, error);
    if (!stream || fclose(stream) != 0) error_from_errno(error, "cannot write %s", path);
    return !error_is_set(error);
}

/* It takes the report, which is NULL after an error. */
static bool write_report(json_t *report, const char *path, Error *error) {
    if (!report) return false;
    FILE *stream = fopen(path, "we");
    bool is_written = stream && json_write(stream, report) && putc('\n', stream) != EOF;
    if ((stream && fclose(stream) != 0) || !is_written) error_from_errno(error, "cannot write %s", path);
    json_decref(report);
    return !error_is_set(error);
}

/* The model has left the job's folder by now, and its provenance has not. */
static bool write_review(const LocalJob *job, const Config *config, Error *error) {
    Review *review = review_open(path_format("%s/" JOB_MODEL_FILE, job->folder.text).text, error);
    bool is_written =
        review && (!config->held_out || write_held_out(review, config->held_out, error)) &&
        (!config->curves || write_report(review_curves(review, NULL, CURVE_POINTS, error), config->curves, error)) &&
        (!config->misses || write_report(review_misses(review, LISTED_MISSES, error), config->misses, error));
    review_close(review);
    return is_written;
}

static bool train(LocalJob *job, const Config *config, Error *error) {
    json_auto_t *spec = read_spec(config, error);
    join_ranks(job, spec, error);
    Path prepared = path_format("%s/" JOB_PREPARED_FILE, job->folder.text);
    JobEnvironment environment = {.context = job,
                                  .find_dataset = find_dataset,
                                  .find_model = find_model,
                                  .scratch_folder = job->folder.text,
                                  .default_threads = (int)config->threads,
                                  .memory_limit = config->api.job_memory_bytes,
                                  .rank_offer = {.per_machine = ranks_count(job->ranks)},
                                  .ranks = job->ranks,
                                  .gpus.survey = list_gpus,
                                  .coordinator = &FEDERATION,
                                  .prepared_file = prepared.text};
    json_auto_t *resolved = error_is_set(error) ? NULL : resolve(job, spec, config, &environment, error);
    if (resolved) check_review(config, json_object_get(resolved, "spec"), error);
    if (worker_command() != JOB_GO_ON) interrupted(error); /* there is no model so far */
    json_auto_t *printed = json_array();
    if (ranks_lead(job->ranks)) console_warn(job->reading_warnings, printed); /* they may explain a mistake */
    if (!ranks_agree(job->ranks, error)) return false;
    if (ranks_lead(job->ranks)) console_warn(json_object_get(resolved, "warnings"), printed);

    JobObserver observer = {job, report, next_command};
    json_auto_t *finished = json_object();
    Id id = id_create("job_");
    FederationTask task = {id.text, json_object_get(resolved, "spec"),
                           json_object_get(json_object_get(spec, "federated"), "parties"), job->folder.text};
    JobOutcome outcome = spec_has_links(spec)
                             ? federation_run(task, &environment, &observer, finished, error)
                             : job_run(task.spec, &environment, task.folder, &observer, finished, error);
    if (!ranks_lead(job->ranks)) return true;
    draw(job, outcome == JOB_SUCCEEDED ? BAR_DONE : BAR_HALTED);
    if (outcome != JOB_SUCCEEDED) return interrupted(error);
    if (rename(path_format("%s/" JOB_MODEL_FILE, job->folder.text).text, config->out) != 0)
        return error_from_errno(error, "cannot write %s", config->out);

    console_warn(json_object_get(job->reported, "warnings"), printed);
    console_conclude(finished, config->out);
    if (wants_review(config) && !write_review(job, config, error)) return false;
    return !config->forecast || forecast_own_data(job, config, json_object_get(resolved, "spec"), printed, error);
}

static bool is_file(const char *path, const struct stat *wanted) {
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_dev == wanted->st_dev && status.st_ino == wanted->st_ino;
}

static bool check_output(const Config *config, const char *option, const char *path, Error *error) {
    struct stat out;
    if (stat(path, &out) != 0) return true;
    if (S_ISDIR(out.st_mode))
        return error_set(error, ERROR_INVALID, "usage", "%s names a file, and %s is a folder", option, path);
    bool is_input = config->operand_count > 0 && is_file(config->operands[0], &out);
    for (size_t i = 0; i < json_array_size(config->data_files); i++)
        is_input |= is_file(file_of(json_string_value(json_array_get(config->data_files, i))), &out);
    return !is_input || error_set(error, ERROR_INVALID, "usage", "%s would overwrite the input %s", option, path);
}

/* Now, or it would show only after the training. */
static bool check_outputs(const Config *config, Error *error) {
    if (text_equals(strrchr(config->out, '.'), ".onnx"))
        return error_set(error, ERROR_INVALID, "usage",
                         "--out writes safetensors; for ONNX, upload that to a service and GET its model.onnx");
    if (config->coverage > 0 && !config->forecast)
        return error_set(error, ERROR_INVALID, "usage", "--coverage is for the intervals of --forecast FILE");
    const struct {
        const char *option, *path;
    } outputs[] = {{"--out", config->out},
                   {"--forecast", config->forecast},
                   {"--held-out", config->held_out},
                   {"--curves", config->curves},
                   {"--misses", config->misses}};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (!outputs[i].path) continue;
        for (size_t k = 0; k < i; k++)
            if (text_equals(outputs[i].path, outputs[k].path))
                return error_set(error, ERROR_INVALID, "usage", "%s and %s name the same file", outputs[i].option,
                                 outputs[k].option);
        if (!check_output(config, outputs[i].option, outputs[i].path, error)) return false;
    }
    return true;
}

bool command_train(const Config *config, Error *error) {
    if (!check_outputs(config, error) || !config_set_link_policy(config, error)) return false;
    LocalJob job = {.folder = path_format("%s.training-XXXXXX", config->out)};
    worker_obey(SIGINT, JOB_STOP); /* Ctrl-C keeps the model so far */
    worker_obey(SIGTERM, JOB_SUSPEND);
    if (!mkdtemp(job.folder.text)) return error_from_errno(error, "cannot write beside %s", config->out);
    json_auto_t *paths = json_object(), *reported = json_object(), *options = read_options(config, error);
    json_auto_t *reading_warnings = json_array();
    job.reading_warnings = reading_warnings;
    job.paths = paths;
    job.reported = reported;
    job.options = options;
    if (!error_is_set(error)) train(&job, config, error);
    if (!ranks_lead(job.ranks)) *error = (Error){0}; /* the leader tells it */
    ranks_leave(job.ranks);
    return path_remove(job.folder.text, error) && !error_is_set(error);
}

/* The rows as they are, unless the model is a vertical one. */
static const Dataset *add_party_scores(const Model *model, const Dataset *dataset, const Config *config, Arena *arena,
                                       Error *error) {
    if (!model_lookup(model) && !config->parties_file) return dataset;
    if (!model_lookup(model)) error_set(error, ERROR_INVALID, "usage", "--parties is for a vertical model");
    if (!config->parties_file) {
        error_set(error, ERROR_INVALID, "usage",
                  "this model asks its parties: name the spec that has them with --parties");
        return NULL;
    }
    if (error_is_set(error) || !config_set_link_policy(config, error)) return NULL;
    const json_t *spec = arena_keep_json(arena, document_read(config->parties_file, error));
    blame_file(config->parties_file, error);
    ScoreRequest request = {json_object_get(json_object_get(spec, "federated"), "parties"), false,
                            (int)config->threads};
    return spec ? vertical_add_scores(model, dataset, request, arena, error) : NULL;
}

bool command_predict(const Config *config, Error *error) {
    json_auto_t *options = read_options(config, error), *warnings = json_array();
    if (error_is_set(error)) return false;
    Model *model = model_load(config->operands[0], error);
    blame_file(config->operands[0], error);
    if (!model) return false;
    const char *scratch = getenv("TMPDIR");
    DataSource source = {.path = config->operands[1]};
    Dataset *dataset =
        dataset_read(&source, 1, options, model_schema(model), scratch && *scratch ? scratch : "/tmp", error);
    SCOPED_ARENA arena = {0};
    const Dataset *rows = dataset ? add_party_scores(model, dataset, config, &arena, error) : NULL;
    if (rows) {
        PredictOptions predicting = {"",       config->layer,        config->keep,      .as_csv = true,
                                     warnings, (int)config->threads, config->exact_text};
        predicting.detail = (PredictionDetail){config->top >= 0, config->top, config->coverage, config->explain};
        predicting.series.is_long = config->is_long;
        model_predict(model, rows, &predicting, stdout, error);
        console_warn(warnings, NULL);
    }
    dataset_close(dataset);
    model_free(model);
    return !error_is_set(error);
}
