#include "engine/sweep.h"

#include "engine/base/memory.h"
#include "engine/models/scorer.h"
#include "engine/search/places.h"
#include "engine/search/space.h"
#include "engine/spec/limits.h"

#include <math.h>

enum { USUAL_RANDOM_TRIALS = 20 };

static const Field SWEEP_FIELD = {
    "sweep", FIELD_SECTION, NULL, "A search over some of a job's settings.",
    .fields = TABLE(
        {"name", FIELD_TEXT, NULL, "For people; by default the job's.", BETWEEN(0, MOST_NAME_BYTES)},
        {"job", FIELD_ANY, REQUIRED, "What the trials have in common."},
        {"parameters", FIELD_MAP, REQUIRED, "What is tried at each JSON pointer into the job.", .fields = RANGE_FIELD},
        {"method", FIELD_CHOICE, NULL, "By default a grid, if every parameter lists values and trials is left out.",
         CHOICES("grid", "random")},
        {"trials", FIELD_INTEGER, NULL, "How many points a random search draws; 20 by default.",
         BETWEEN(1, SWEEP_MOST_TRIALS)},
        {"seed", FIELD_INTEGER, "0", "Of those draws.", BETWEEN(-9e18, 9e18)},
        {"metric", FIELD_CHOICE, "\"loss\"", "What ranks the trials, on their validation rows.",
         .choices = METRIC_NAMES},
        {"halving", FIELD_SECTION, NULL, "Trains in rounds, and lets only the best trials go on to the next.",
         .fields =
             TABLE({"factor", FIELD_INTEGER, "3", "One trial in so many goes on, to so many times the epochs.",
                    BETWEEN(2, SWEEP_MOST_TRIALS)},
                   {"min_epochs", FIELD_INTEGER, "1", "The epochs of the first round.", BETWEEN(1, MOST_EPOCHS)})})};

typedef struct {
    json_t *settings;
    const json_t *parameters;
    json_t *job;
    JobEnvironment environment;
    json_t *trials, *mistakes;
    size_t bytes;
    Error *error;
} Search;

json_t *sweep_schema(void) {
    return field_schema(&SWEEP_FIELD);
}

static bool is_grid(const Search *search) {
    return text_equals(json_text_at(search->settings, "method"), "grid");
}

static int64_t count_trials(Search *search) {
    double size = space_grid_size(search->parameters);
    int64_t wanted = json_integer_at(search->settings, "trials");
    json_object_update_missing_new(search->settings,
                                   json_pack("{s:s}", "method", isfinite(size) && !wanted ? "grid" : "random"));
    if (!is_grid(search)) return wanted ? wanted : USUAL_RANDOM_TRIALS;
    if (!isfinite(size))
        return mistake_add(search->mistakes, "/method", "a grid needs values for every parameter: use \"random\"");
    if (size > SWEEP_MOST_TRIALS)
        return mistake_add(
            search->mistakes, "/parameters",
            "the grid has %.15g points, and the limit is %d trials: list fewer values, or use \"method\": "
            "\"random\"",
            size, SWEEP_MOST_TRIALS);
    if (wanted && (double)wanted < size)
        return mistake_add(search->mistakes, "/trials",
                           "a grid tries all its %.0f points: leave this out, or use \"method\": \"random\"", size);
    return (int64_t)size;
}

/* A job that leaves out its training may cross-validate, which halving cannot rank. It still runs to its end
 * and keeps its best epoch. */
static void prepare_job(Search *search) {
    json_t *job = search->job;
    if (!json_is_object(job) && !mistakes_under(search->mistakes, "/job"))
        mistake_add(search->mistakes, "/job", "must be an object: a job's spec");
    if (json_is_object(json_object_get(job, "publish")))
        mistake_add(search->mistakes, "/job/publish",
                    "would publish every trial: once the sweep has ended, PUT its best at /v1/models/NAME");
    const json_t *training = json_object_get(job, "training");
    if (json_object_get(search->settings, "halving") && (!training || json_is_null(training)))
        json_object_set_new(job, "training", json_pack("{s:{s:i}}", "early_stopping", "patience", MOST_EPOCHS));
}

/* The innermost parameter that holds the place, or else one that the place holds but the job itself lacks. */
static const char *parameter_at_fault(const Search *search, const char *place) {
    const char *parameter, *found = NULL;
    json_t *range;
    json_object_foreach ((json_t *)search->parameters, parameter, range)
        if (text_is_under(place, parameter) && (!found || strlen(parameter) > strlen(found))) found = parameter;
    if (found || place_get(search->job, place)) return found;
    json_object_foreach ((json_t *)search->parameters, parameter, range)
        if (text_is_under(parameter, place)) return parameter;
    return NULL;
}

static void report_mistakes(Search *search, const json_t *point, const json_t *mistakes) {
    char *values = json_to_text(point);
    for (size_t i = 0; i < json_array_size(mistakes); i++) {
        const char *place = json_text_at(json_array_get(mistakes, i), "pointer");
        const char *detail = json_text_at(json_array_get(mistakes, i), "detail");
        const char *parameter = parameter_at_fault(search, place);
        Pointer in_job;
        snprintf(in_job.text, sizeof in_job.text, "/job%s", place);
        if (text_equals(place, "/metric"))
            mistake_add(search->mistakes, place, "%s", detail);
        else if (parameter)
            mistake_add(search->mistakes, space_blame(parameter).text, "%s: %s", place, detail);
        else if (json_array_size(search->trials) > 0) /* the job is sound with other values */
            mistake_add(search->mistakes, in_job.text, "%s (in the trial with %.300s)", detail, values);
        else
            mistake_add(search->mistakes, in_job.text, "%s", detail);
    }
    free(values);
}

static bool suits_halving(Search *search, const json_t *spec) {
    bool has_folds = json_integer_at(json_object_get(spec, "validation"), "folds") > 1;
    bool has_candidates = text_equals(json_text_at(json_object_get(spec, "model"), "type"), "auto");
    return !json_object_get(search->settings, "halving") || (!has_folds && !has_candidates) ||
           mistake_add(
               search->mistakes, "/halving",
               "ranks trials epoch by epoch, and this job trains several models in turn: leave out halving, or %s",
               has_folds ? "validate on a fraction in place of folds" : "name a model");
}

/* It judges the whole by the trials so far, so that a sweep far past the limit is refused at its first. */
static bool fits(Search *search, const json_t *trial, int64_t count) {
    char *text = json_to_text(trial);
    search->bytes += strlen(text);
    free(text);
    double expected = (double)search->bytes / (double)(json_array_size(search->trials) + 1) * (double)count;
    return expected <= SWEEP_MOST_BYTES ||
           mistake_add(search->mistakes, "/job",
                       "the resolved specs of %lld such trials would take %.0f MiB, and the limit is %d: try fewer",
                       (long long)count, ceil(expected / (1 << 20)), SWEEP_MOST_BYTES >> 20);
}

static bool add_trial(Search *search, int64_t index, int64_t count) {
    uint64_t seed = (uint64_t)json_integer_at(search->settings, "seed");
    json_auto_t *point = is_grid(search) ? space_grid_point(search->parameters, index)
                                         : space_random_point(search->parameters, search->job, seed, index);
    json_auto_t *spec = space_apply(search->job, point, search->mistakes), *mistakes = json_array();
    if (!spec) return false;
    Error fault = {0};
    json_auto_t *trial = job_resolve(spec, &search->environment, mistakes, &fault);
    report_mistakes(search, point, mistakes);
    if (!trial && json_array_size(mistakes) == 0) *search->error = fault;
    if (!trial) return false;
    json_object_set(trial, "parameters", point);
    return suits_halving(search, json_object_get(trial, "spec")) && fits(search, trial, count) &&
           json_array_append(search->trials, trial) == 0;
}

static bool trials_differ_at(const Search *search, const char *place) {
    const json_t *first = place_get(json_array_get(search->trials, 0), place);
    for (size_t i = 1; i < json_array_size(search->trials); i++) {
        const json_t *other = place_get(json_array_get(search->trials, i), place);
        if (other != first && !json_equal(other, first)) return true;
    }
    return false;
}

/* All that decides what a trial's loss is measured in. */
static json_t *loss_scale(const json_t *trial) {
    const json_t *spec = json_object_get(trial, "spec"), *model = json_object_get(spec, "model");
    bool is_regression = text_equals(json_text_at(spec, "task"), "regression");
    return json_pack(
        "[O, O?, b, b]", json_object_get(spec, "loss"), is_regression ? place_get(spec, "/preprocessing/scale") : NULL,
        text_equals(json_text_at(model, "type"), "gp"), text_equals(json_text_at(model, "multiclass"), "ovr"));
}

static bool losses_differ(const Search *search) {
    json_auto_t *first = loss_scale(json_array_get(search->trials, 0));
    for (size_t i = 1; i < json_array_size(search->trials); i++) {
        json_auto_t *other = loss_scale(json_array_get(search->trials, i));
        if (!json_equal(other, first)) return true;
    }
    return false;
}

static json_t *find_warnings(const Search *search) {
    json_t *warnings = json_array();
    const json_t *validation = place_get(json_array_get(search->trials, 0), "/spec/validation");
    bool draws_other_rows = trials_differ_at(search, "/spec/seed") && json_flag_at(validation, "shuffle");
    bool reads_other_rows = trials_differ_at(search, "/spec/dataset") && !json_text_at(validation, "dataset");
    if (draws_other_rows || reads_other_rows || trials_differ_at(search, "/spec/validation"))
        warning_add(warnings, "validation_differs",
                    "the trials validate on different rows, so the best may only have had the easiest: give the job "
                    "a validation.dataset");
    if (text_equals(json_text_at(search->settings, "metric"), "loss") && losses_differ(search))
        warning_add(warnings, "loss_differs",
                    "the trials have different losses, which do not compare: name another metric");
    return warnings;
}

/* The trials share the cores among them, which is faster than each in turn taking all. */
static void add_trials(Search *search, SweepPatience patience) {
    int64_t count = count_trials(search);
    JobEnvironment *environment = &search->environment;
    environment->default_threads = (int)size_max(1, environment->default_threads / size_max(1, count));
    environment->ranking_metric = json_text_at(search->settings, "metric");
    for (int64_t index = 0; index < count; index++)
        if (!patience.may_go_on(patience.context, index, count, search->error) || !add_trial(search, index, count))
            return;
}

json_t *sweep_resolve(const json_t *request, const JobEnvironment *environment, SweepPatience patience,
                      json_t *mistakes, Error *error) {
    json_auto_t *settings = field_decode(&SWEEP_FIELD, request, "", mistakes), *trials = json_array();
    Search search = {settings,
                     json_object_get(settings, "parameters"),
                     json_object_get(settings, "job"),
                     *environment,
                     trials,
                     mistakes,
                     .error = error};
    if (settings) prepare_job(&search);
    if (settings) space_check(search.parameters, mistakes);
    if (json_array_size(mistakes) == 0) add_trials(&search, patience);
    if (json_array_size(mistakes) > 0) error_set(error, ERROR_INVALID, "invalid_spec", "the sweep has mistakes");
    if (error_is_set(error)) return NULL;
    json_object_update_missing_new(settings,
                                   json_pack("{s:s?, s:n}", "name", json_text_at(search.job, "name"), "halving"));
    json_object_del(settings, "job"); /* it may hold a webhook's secret */
    json_object_del(settings, "trials");
    return json_pack("{s:O, s:o, s:O}", "settings", settings, "warnings", find_warnings(&search), "trials", trials);
}
