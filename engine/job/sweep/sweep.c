#include "engine/sweep.h"

#include "engine/base/memory.h"
#include "engine/job/resolver.h"
#include "engine/job/sweep/places.h"
#include "engine/job/sweep/space.h"

#include <math.h>

enum { USUAL_RANDOM_TRIALS = 20 };

typedef struct {
    int64_t factor, min_epochs;
} HalvingSpec;

enum { METHOD_GRID, METHOD_RANDOM };

typedef struct {
    const char *name;
    json_t *job;
    Space parameters;
    OptionalChoice method;
    OptionalInteger trials;
    int64_t seed;
    Metric metric;
    const HalvingSpec *halving;
} SweepSpec;

static const Field SWEEP_FIELD = {
    SECTION_ITEM(SweepSpec), NULL, "A search over some of a job's settings.",
    .fields =
        TABLE({FIELD(SweepSpec, name), NULL, "For people; by default the job's.", BETWEEN(0, MOST_NAME_BYTES)},
              {FIELD(SweepSpec, job), REQUIRED, "What the trials have in common."},
              {MAP(SweepSpec, parameters), REQUIRED, "What is tried at each JSON pointer into the job.",
               .fields = RANGE_FIELD},
              {FIELD(SweepSpec, method), NULL,
               "By default a grid, if every parameter lists values and trials is left out.", CHOICES("grid", "random")},
              {FIELD(SweepSpec, trials), NULL, "How many points a random search draws; 20 by default.",
               BETWEEN(1, SWEEP_MOST_TRIALS)},
              {FIELD(SweepSpec, seed), "0", "Of those draws.", BETWEEN(-9e18, 9e18)},
              {FIELD(SweepSpec, metric), "\"loss\"", "What ranks the trials, on their validation rows.",
               .choices = METRIC_NAMES},
              {SECTION(SweepSpec, halving), NULL, "Trains in rounds, and lets only the best trials go on to the next.",
               .fields = TABLE(
                   {FIELD(HalvingSpec, factor), "3", "One trial in so many goes on, to so many times the epochs.",
                    BETWEEN(2, SWEEP_MOST_TRIALS)},
                   {FIELD(HalvingSpec, min_epochs), "1", "The epochs of the first round.", BETWEEN(1, MOST_EPOCHS)})})};

typedef struct {
    SweepSpec *settings;
    json_t *job; /* what the trials have in common */
    JobEnvironment environment;
    json_t *trials, *mistakes;
    JobFacts first;
    bool losses_differ;
    size_t bytes;
    Error *error;
} Search;

json_t *sweep_schema(void) {
    return field_schema(&SWEEP_FIELD);
}

static bool is_grid(const Search *search) {
    return search->settings->method.value == METHOD_GRID;
}

static int64_t count_trials(Search *search) {
    double size = space_grid_size(search->settings->parameters);
    int64_t wanted = search->settings->trials.value;
    if (!search->settings->method.is_set)
        search->settings->method = some_choice(isfinite(size) && !wanted ? METHOD_GRID : METHOD_RANDOM);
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

static bool is_given(const json_t *object, const char *key) {
    return json_object_get(object, key) && !json_is_null(json_object_get(object, key));
}

/* Whether the job would choose how it stops, and might then cross-validate. */
static bool leaves_stopping_open(const json_t *job) {
    const json_t *training = json_object_get(job, "training"), *model = json_object_get(job, "model");
    if (!is_given(job, "training")) return true;
    bool is_auto = !is_given(job, "model") || text_equals(json_string_value(model), "auto") ||
                   text_equals(json_text_at(model, "type"), "auto");
    return is_auto && !is_given(job, "init") && !is_given(training, "early_stopping") &&
           !is_given(training, "converge");
}

/* Halving cannot rank a job that cross-validates. Each trial still runs to its end, and keeps its best epoch. */
static void prepare_job(Search *search) {
    json_t *job = search->job;
    if (!json_is_object(job) && !mistakes_under(search->mistakes, "/job"))
        mistake_add(search->mistakes, "/job", "must be an object: a job's spec");
    if (json_is_object(json_object_get(job, "publish")))
        mistake_add(search->mistakes, "/job/publish",
                    "would publish every trial: once the sweep has ended, PUT its best at /v1/models/NAME");
    if (!search->settings->halving || !leaves_stopping_open(job)) return;
    if (!is_given(job, "training")) json_object_set_new(job, "training", json_object());
    json_object_set_new(json_object_get(job, "training"), "early_stopping",
                        json_pack("{s:i}", "patience", MOST_EPOCHS));
}

/* The innermost parameter that holds the place, or else one that the place holds but the job itself lacks. */
static const char *parameter_at_fault(const Search *search, const char *place) {
    NameMap parameters = search->settings->parameters.keys;
    const char *found = NULL;
    for (int64_t i = 0; i < parameters.count; i++) {
        const char *parameter = key_at(parameters, i);
        if (text_is_under(place, parameter) && (!found || strlen(parameter) > strlen(found))) found = parameter;
    }
    if (found || place_get(search->job, place)) return found;
    for (int64_t i = 0; i < parameters.count; i++)
        if (text_is_under(key_at(parameters, i), place)) return key_at(parameters, i);
    return NULL;
}

static void report_mistakes(Search *search, const json_t *point, const json_t *mistakes) {
    SCOPED char *values = json_to_text(point);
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
}

static bool suits_halving(Search *search, JobFacts facts) {
    return !search->settings->halving || (!facts.has_folds && !facts.has_candidates) ||
           mistake_add(
               search->mistakes, "/halving",
               "ranks trials epoch by epoch, and this job trains several models in turn: leave out halving, or %s",
               facts.has_folds ? "validate on a fraction in place of folds" : "name a model");
}

/* It judges the whole by the trials so far, so that a sweep far past the limit is refused at its first. */
static bool fits(Search *search, const json_t *trial, int64_t count) {
    SCOPED char *text = json_to_text(trial);
    search->bytes += strlen(text);
    double expected = (double)search->bytes / (double)(json_array_size(search->trials) + 1) * (double)count;
    return expected <= SWEEP_MOST_BYTES ||
           mistake_add(search->mistakes, "/job",
                       "the resolved specs of %lld such trials would take %.0f MiB, and the limit is %d: try fewer",
                       (long long)count, ceil(expected / (1 << 20)), SWEEP_MOST_BYTES >> 20);
}

static bool are_same_unit(struct LossUnit a, struct LossUnit b) {
    return a.link == b.link && a.loss == b.loss && a.is_scaled == b.is_scaled && a.is_one_vs_rest == b.is_one_vs_rest;
}

static bool add_trial(Search *search, Resolver *resolver, int64_t index, int64_t count) {
    uint64_t seed = (uint64_t)search->settings->seed;
    json_auto_t *point = is_grid(search) ? space_grid_point(search->settings->parameters, index)
                                         : space_random_point(search->settings->parameters, search->job, seed, index);
    json_auto_t *spec = space_apply(search->job, point, search->mistakes), *mistakes = json_array();
    if (!spec) return false;
    Error fault = {0};
    JobFacts facts;
    json_auto_t *trial = resolver_resolve(resolver, spec, &facts, mistakes, &fault);
    report_mistakes(search, point, mistakes);
    if (!trial && json_array_size(mistakes) == 0) *search->error = fault;
    if (!trial) return false;
    json_object_set(trial, "parameters", point);
    if (index == 0) search->first = facts;
    search->losses_differ |= !are_same_unit(facts.loss, search->first.loss);
    return suits_halving(search, facts) && fits(search, trial, count) && json_array_append(search->trials, trial) == 0;
}

static bool trials_differ_at(const Search *search, const char *place) {
    const json_t *first = place_get(json_array_get(search->trials, 0), place);
    for (size_t i = 1; i < json_array_size(search->trials); i++) {
        const json_t *other = place_get(json_array_get(search->trials, i), place);
        if (other != first && !json_equal(other, first)) return true;
    }
    return false;
}

static json_t *find_warnings(const Search *search) {
    json_t *warnings = json_array();
    bool draws_other_rows = trials_differ_at(search, "/spec/seed") && search->first.shuffles;
    bool reads_other_rows = trials_differ_at(search, "/spec/dataset") && !search->first.has_validation_dataset;
    if (draws_other_rows || reads_other_rows || trials_differ_at(search, "/spec/validation"))
        warning_add(warnings, "validation_differs",
                    "the trials validate on different rows, so the best may only have had the easiest: give the job "
                    "a validation.dataset");
    if (search->settings->metric == METRIC_LOSS && search->losses_differ)
        warning_add(warnings, "loss_differs",
                    "the trials have different losses, which do not compare: name another metric");
    return warnings;
}

/* The trials share the cores among them, which is faster than each in turn taking all. */
static void add_trials(Search *search, SweepPatience patience) {
    int64_t count = count_trials(search);
    JobEnvironment *environment = &search->environment;
    environment->default_threads = (int)size_max(1, environment->default_threads / size_max(1, count));
    environment->ranking_metric = METRIC_NAMES[search->settings->metric];
    Resolver resolver = {environment};
    for (int64_t index = 0; index < count; index++)
        if (!patience.may_go_on(patience.context, index, count, search->error) ||
            !add_trial(search, &resolver, index, count))
            break;
    resolver_close(&resolver);
}

static json_t *describe_settings(const Search *search) {
    SweepSpec shown = *search->settings;
    shown.job = NULL; /* it may hold a webhook's secret */
    shown.trials = (OptionalInteger){0};
    json_t *settings = field_encode(&SWEEP_FIELD, &shown);
    json_object_update_missing_new(settings,
                                   json_pack("{s:s?, s:n}", "name", json_text_at(search->job, "name"), "halving"));
    return settings;
}

json_t *sweep_resolve(const json_t *request, const JobEnvironment *environment, SweepPatience patience,
                      json_t *mistakes, Error *error) {
    SCOPED_ARENA arena = {0};
    SweepSpec *settings = field_decode(&SWEEP_FIELD, request, "", &arena, mistakes);
    json_auto_t *job = settings ? json_copy(settings->job) : NULL, *trials = json_array();
    Search search = {settings, job, *environment, trials, mistakes, .error = error};
    if (settings) prepare_job(&search);
    if (settings) space_check(settings->parameters, mistakes);
    if (settings && json_array_size(mistakes) == 0) add_trials(&search, patience);
    if (json_array_size(mistakes) > 0) error_set(error, ERROR_INVALID, "invalid_spec", "the sweep has mistakes");
    if (!settings || error_is_set(error)) return NULL;
    return json_pack("{s:o, s:o, s:O}", "settings", describe_settings(&search), "warnings", find_warnings(&search),
                     "trials", trials);
}
