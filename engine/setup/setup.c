#include "engine/setup/setup.h"

#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/graph/split.h"
#include "engine/optim/lbfgs.h"
#include "engine/optim/optimizer.h"
#include "engine/setup/forecast.h"
#include "engine/setup/parties.h"
#include "engine/setup/sharing.h"

#include <math.h>

/* A lane earns its keep only with this much of each step, and a second thread only in a job this long. */
static const double LEAST_LANE_FLOPS = 1e5, LEAST_SHARED_JOB_FLOPS = 5e8;
enum { LEAST_LANE_ROWS = 4, LEAST_SPLIT_STEPS = 8, WORKER_BASE_BYTES = 16 << 20 };

const Column *setup_find_column(Setup *setup, const char *name, const char *pointer) {
    const Dataset *dataset = setup->table.dataset;
    const Column *column = dataset_column(dataset, name);
    if (column || json_array_size(setup->mistakes) >= MOST_MISTAKES) return column;
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < dataset->column_count; i++)
        suggestion_offer(&suggestion, dataset->columns[i].name);
    mistake_add_unknown(setup->mistakes, pointer, "column", suggestion);
    return NULL;
}

bool setup_blame(Setup *setup, const char *pointer, const Error *error) {
    if (error->kind == ERROR_INVALID || error->kind == ERROR_TOO_LARGE)
        return mistake_add(setup->mistakes, pointer, "%s", error->detail);
    return error_set(setup->error, error->kind, error->code, "%s", error->detail);
}

bool setup_open_table(Setup *setup, Table *table, const char *id, const json_t *schema, const char *pointer) {
    const JobEnvironment *environment = setup->environment;
    Path folder;
    Error error = {0};
    if (!id) return false;
    if (setup->lender) {
        table->dataset = table_as_opened(table == &setup->table ? &setup->lender->table : &setup->lender->other_table);
        return true;
    }
    if (!environment->find_dataset(environment->context, id, &folder))
        return mistake_add(setup->mistakes, pointer, "there is no dataset \"%s\"", id);
    table->dataset = dataset_open_as(folder.text, schema, environment->scratch_folder, &error);
    return table->dataset || setup_blame(setup, pointer, &error);
}

/* It is read as the training dataset was, and must have what the model needs. */
static bool open_validation_table(Setup *setup) {
    static const char POINTER[] = "/validation/dataset";
    const char *id = json_text_at(setup_section(setup, "validation"), "dataset");
    Table *table = &setup->other_table;
    Error error = {0};
    setup->validation_table = id ? table : &setup->table;
    if (!id) return true;
    if (!setup_open_table(setup, table, id, json_object_get(setup->record, "schema"), POINTER)) return false;
    const json_t *features = setup_section(setup, "features");
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *name = json_string_value(json_array_get(features, i));
        if (!dataset_match_column(table->dataset, name))
            return mistake_add(setup->mistakes, POINTER, "lacks the feature \"%.200s\"", name);
    }
    const char *exposure = setup->target.exposure_column;
    if (exposure && !dataset_match_column(table->dataset, exposure))
        return mistake_add(setup->mistakes, POINTER, "lacks the exposure \"%.200s\"", exposure);
    if (!setup_read_labels(setup, table, &error)) return setup_blame(setup, POINTER, &error);
    labels_report_unusable(&table->labels, "validation ", setup->warnings);
    return true;
}

static bool prepare_data(Setup *setup) {
    bool has_origin = setup_open_origin(setup);
    const json_t *schema = setup->kept ? model_schema(setup->origin) : NULL;
    const char *id =
        setup_section(setup, "federated") ? parties_open(setup, schema) : json_text_at(setup->spec, "dataset");
    if (!setup_open_table(setup, &setup->table, id, schema, "/dataset")) return false;
    bool has_target = setup_choose_target(setup);
    return setup_choose_features(setup) && has_target && has_origin && parties_have_features(setup) &&
           open_validation_table(setup) && (setup->table.series ? forecast_split_rows : setup_split_rows)(setup) &&
           parties_split_rows(setup) && setup_fit_target(setup);
}

static void warn_of_unread_features(Setup *setup) {
    const Features *features = &setup->design.features;
    bool *is_read = arena_alloc(&setup->arena, (size_t)features->encoder_count, sizeof *is_read);
    for (const FeatureGroup *group = features->groups; group < features->groups + features->group_count; group++)
        for (int i = 0; i < group->encoder_count; i++)
            is_read[group->encoders[i] - features->encoders] = true;
    const bool *unread = memchr(is_read, false, (size_t)features->encoder_count);
    if (unread)
        warning_add(setup->warnings, "unread_feature", "no input layer lists the feature \"%.200s\"",
                    features->encoders[unread - is_read].column);
}

static bool prepare_design(Setup *setup) {
    setup_choose_model(setup);
    if (!setup_fit_encoders(setup) || mistakes_under(setup->mistakes, "/model")) return false;
    const ModelFamily *family =
        (const ModelFamily *)variant_find(model_family_at, json_text_at(setup_section(setup, "model"), "type"));
    spec_choose(setup->spec, "dtype", "\"%s\"", element_name(family->default_type));
    static const char *const SHARED[] = {"name", "dtype", "model", "frozen", "loss"};
    for (size_t i = 0; i < COUNT_OF(SHARED); i++)
        json_object_set(setup->record, SHARED[i], setup_section(setup, SHARED[i]));
    if (!design_open(&setup->design, setup->record, setup->mistakes, setup->warnings)) return false;
    if (family->adapt && !family->adapt(setup)) return false;
    warn_of_unread_features(setup);
    setup_check_ids(setup);
    setup_check_start(setup);
    return true;
}

static void check_metric(Setup *setup, const char *metric, const char *pointer) {
    if (!metric) return;
    if (text_equals(metric, "nlpd") && !link_has_deviations(&setup->design.link))
        mistake_add(setup->mistakes, pointer, "only a gp regression has the metric \"nlpd\"");
    else if (!metric_suits(metric, setup->target.task))
        mistake_add(setup->mistakes, pointer, "a %s task has no metric \"%s\"", TASK_NAMES[setup->target.task], metric);
    if (setup->validation_rows.count == 0)
        mistake_add(setup->mistakes, pointer, "needs validation rows, and this job has none");
    else if (text_equals(metric, "auc") && parties_validate_one_class(setup))
        mistake_add(setup->mistakes, pointer, "auc needs both classes among the validation rows, which have one");
}

/* A loss depends on the model's link and on its target's scale, which the published model need not share. */
static void choose_shared_metric(Setup *setup) {
    json_t *publish = setup_section(setup, "publish");
    if (text_equals(json_text_at(publish, "if_better"), "loss"))
        json_object_set_new(publish, "if_better", json_string(setup_plain_metric(setup)));
}

static void check_metrics(Setup *setup) {
    const json_t *early_stopping = json_object_get(setup_section(setup, "training"), "early_stopping");
    check_metric(setup, json_text_at(early_stopping, "metric"), "/training/early_stopping/metric");
    check_metric(setup, json_text_at(setup_section(setup, "publish"), "if_better"), "/publish/if_better");
    check_metric(setup, setup->environment->ranking_metric, "/metric");
}

static void read_training(Setup *setup) {
    const json_t *training = setup_section(setup, "training"), *batch_size = json_object_get(training, "batch_size");
    int64_t rows = parties_most_training_rows(setup);
    setup->epochs = json_integer_at(training, "epochs");
    setup->batch_rows = json_is_integer(batch_size) ? size_min(rows, json_integer_value(batch_size)) : rows;
    setup->steps_per_epoch = size_divide_up(rows, setup->batch_rows);
    setup->epoch_rows = rows;
    choose_shared_metric(setup);
    check_metrics(setup);
    const json_t *converge = json_object_get(training, "converge");
    if (json_number_at(converge, "tol") < 0 && !text_equals(json_text_at(converge, "type"), "abs"))
        mistake_add(setup->mistakes, "/training/converge/tol", "would do nothing: no change is smaller than 0");
    if ((double)setup->epochs * (double)setup->steps_per_epoch > MOST_STEPS)
        mistake_add(setup->mistakes, "/training/epochs", "would make more than %g steps", MOST_STEPS);
    if (setup->epochs > 0 && variables_trainable_count(&setup->design.variables) == 0)
        mistake_add(setup->mistakes, json_array_size(setup_section(setup, "frozen")) ? "/frozen" : "/model",
                    "leaves nothing to train; for a model as it is, set training.epochs to 0");
}

/* The lanes follow from the spec alone, since the bits depend on them. */
static void choose_lanes(Setup *setup, double flops_per_row) {
    double step_flops = flops_per_row * (double)setup->batch_rows;
    double useful =
        fmax(1, fmin(step_flops / LEAST_LANE_FLOPS, (double)setup->batch_rows / LEAST_LANE_ROWS) / setup->ranks);
    bool is_long = step_flops * (double)setup->steps_per_epoch * (double)setup->epochs >= LEAST_SHARED_JOB_FLOPS;
    int64_t cores = setup->environment->default_threads / sharing_ranks_on_machine(setup);
    int offered = is_long ? (int)size_min(MOST_THREADS, size_max(1, cores)) : 1;
    json_t *threads = spec_choose(setup->spec, "threads", "%d", (int)fmin(useful, offered));
    setup->lanes = (int)fmin(useful, json_number_value(threads));
}

/* The quasi-Newton rules work on all the variables at once, outside the lanes. */
static bool lanes_update_variables(const Setup *setup) {
    return setup->lanes > 1 && setup->recipe.rule != LBFGS_RULE && setup->recipe.rule != SQN_RULE;
}

/* A split pair takes the whole batch at once, which a plan that needs chunks cannot afford; and rearranging its
 * variables for the end of an epoch costs about a step. */
static void split_dense_layers(Setup *setup, const Graph *unsplit, GraphRequest request) {
    const Plan *plan = setup->plan;
    if (!lanes_update_variables(setup) || plan->capacity * setup->lanes < setup->batch_rows) return;
    if (setup->steps_per_epoch < LEAST_SPLIT_STEPS || setup->ranks > 1 || setup->parties) return;
    if (!graph_has_pair_to_split(unsplit, setup->lanes, setup->batch_rows)) return;
    Graph graph;
    request.lanes = setup->lanes;
    request.batch_rows = setup->batch_rows;
    design_build(&setup->design, request, &setup->arena, &graph);
    setup->plan = plan_create(&graph, plan->device, NULL, plan->capacity);
}

static void check_memory(Setup *setup) {
    const VariableTable *variables = &setup->design.variables;
    const json_t *training = setup_section(setup, "training");
    int64_t spare_copies =
        2 + (json_object_get(training, "early_stopping") != NULL) + (json_object_get(training, "converge") != NULL);
    if (setup->recipe.rule != LBFGS_RULE && cpu_replicates(variables)) spare_copies += setup->lanes - 1;
    if (setup->plan->lanes || setup->ranks > 1) spare_copies++;
    int64_t vectors = setup->recipe.rule == LBFGS_RULE ? lbfgs_vector_count(&setup->recipe)
                      : setup->recipe.rule == SQN_RULE ? 4
                                                       : 0;
    int64_t for_variables = (setup->lanes + spare_copies) * variables_bytes(variables) +
                            optimizer_memory_bytes(&setup->recipe, variables) +
                            vectors * variables_trainable_count(variables) * (int64_t)sizeof(double);
    int64_t for_rows = setup->gpu ? GPU_HOST_BYTES
                                  : size_add(size_multiply(setup->plan->workspace_bytes, setup->lanes),
                                             predictor_memory_bytes(setup->predictor, setup->lanes));
    setup->memory_bytes =
        size_add(size_multiply(size_add(for_variables, for_rows), 1 + setup->party_count),
                 WORKER_BASE_BYTES + setup->training_rows.count * (1 + setup->party_count) * (int64_t)sizeof(int32_t));
    /* At the end the members are loaded, and copied into one model. */
    int64_t for_joining = size_multiply(variables_bytes(variables), 2 * (int64_t)setup->fold_count);
    setup->memory_bytes = size_max(setup->memory_bytes, size_add(for_joining, WORKER_BASE_BYTES));
    int64_t limit = setup->environment->memory_limit ? setup->environment->memory_limit : SIZE_HUGE - 1;
    int64_t needed = size_multiply(setup->memory_bytes, sharing_ranks_on_machine(setup));
    if (needed <= limit) return;
    bool is_for_batch = !setup->gpu && for_rows > for_variables && setup->plan->spans_rows;
    mistake_add(setup->mistakes, is_for_batch ? "/training/batch_size" : "/model",
                "the job needs %.3g GB of memory, and there is %.3g GB; %s", (double)needed / 1e9, (double)limit / 1e9,
                is_for_batch ? "use a smaller batch" : "use a smaller model");
}

static Recipe read_recipe(Setup *setup) {
    int64_t total_steps = size_min((int64_t)MOST_STEPS, setup->epochs * setup->steps_per_epoch);
    return (setup->fold_count ? recipe_read_open_ended : recipe_read)(
        setup->spec, &setup->design.variables, total_steps, &setup->arena, setup->mistakes, setup->warnings);
}

static void prepare_training(Setup *setup) {
    Design *design = &setup->design;
    const Device *device = cpu_device();
    Graph graph;
    GraphRequest request = {BUILD_TRAINING, .has_weights = setup_has_weights(setup),
                            .training_rows = setup->training_rows.count};
    design_build(design, request, &setup->arena, &graph);
    double flops_per_row = plan_create(&graph, device, NULL, 1)->flops_per_row;
    bool knows_rule = !mistakes_under(setup->mistakes, "/optimizer/type");
    setup_choose_training(setup, flops_per_row);
    read_training(setup);
    choose_lanes(setup, flops_per_row);
    setup->plan =
        plan_create(&graph, device, NULL, size_divide_up(setup->batch_rows, (int64_t)setup->lanes * setup->ranks));
    setup->predictor = predictor_plan(design, NO_LAYER, size_max(1, setup->validation_rows.count), setup->lanes);
    if (!knows_rule) return;
    setup->recipe = setup->parties ? parties_prepare(setup) : read_recipe(setup);
    if (setup->recipe.rule == LBFGS_RULE && graph.streams > 0)
        mistake_add(setup->mistakes, "/optimizer/type",
                    "lbfgs needs the same loss every time, so it cannot go with dropout or random augmentation");
    if (!setup_move_to_gpu(setup, &graph)) split_dense_layers(setup, &graph, request);
    check_memory(setup);
}

/* Once a mistake has stopped the setup: all that can still be checked, so that the user hears of it at once. */
static void check_the_rest(Setup *setup) {
    const Design *design = &setup->design;
    json_auto_t *unheard = json_array();
    if (!design->nodes && !mistakes_under(setup->mistakes, "/model"))
        design_check_wiring(setup_section(setup, "model"), setup->mistakes);
    if (setup->training_rows.count > 0) check_metrics(setup);
    json_t *schedule = spec_choose(setup->spec, "schedule", "{}");
    if (!design_has_variables(design) || mistakes_under(setup->mistakes, "/optimizer/type")) {
        schedule_read(schedule, (int64_t)MOST_STEPS, setup->mistakes, unheard);
        return;
    }
    setup_check_start(setup);
    spec_choose(setup->spec, "optimizer", "{}");
    spec_choose(setup->spec, "regularization", "{}");
    recipe_read(setup->spec, &design->variables, (int64_t)MOST_STEPS, &setup->arena, setup->mistakes, unheard);
}

static void prepare(Setup *setup) {
    bool has_data = sharing_check_spec(setup);
    setup_check_device(setup);
    if (has_data && prepare_data(setup) && prepare_design(setup))
        prepare_training(setup);
    else
        check_the_rest(setup);
}

/* Whether there were none, nor any other error. */
static bool report_mistakes(const json_t *mistakes, Error *error) {
    size_t count = json_array_size(mistakes);
    const json_t *first = json_array_get(mistakes, 0);
    if (count == 1)
        error_set(error, ERROR_INVALID, "invalid_spec", "%s: %s", json_text_at(first, "pointer"),
                  json_text_at(first, "detail"));
    if (count > 1)
        error_set(error, ERROR_INVALID, "invalid_spec", "the spec has %zu mistakes; the first is at %s: %s", count,
                  json_text_at(first, "pointer"), json_text_at(first, "detail"));
    return !error_is_set(error);
}

static bool open_spec(Setup *setup, const json_t *spec) {
    setup->warnings = json_array();
    setup->record = json_pack("{s:i}", "format", DESIGN_FORMAT);
    setup->spec = spec_decode(spec, setup->mistakes);
    if (setup->spec) prepare(setup);
    return report_mistakes(setup->mistakes, setup->error);
}

bool setup_open(Setup *setup, const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    *setup = (Setup){environment, .mistakes = mistakes, .error = error, .fitted_records = json_object()};
    return open_spec(setup, spec);
}

bool setup_open_candidate(Setup *setup, const json_t *spec, const Setup *first, size_t index) {
    json_auto_t *narrowed = json_copy((json_t *)spec);
    json_object_set_new(
        narrowed, "model",
        json_pack("{s:s, s:[O]}", "type", "auto", "candidates", json_array_get(first->candidates, index)));
    *setup = (Setup){first->environment, .mistakes = first->mistakes, .error = first->error, .lender = first,
                     .fitted_records = json_incref(first->fitted_records)};
    return open_spec(setup, narrowed);
}

bool setup_enter_fold(Setup *setup, int fold) {
    if (fold == setup->fold) return true;
    setup->fold = fold;
    setup_hold_out_part(setup, fold);
    setup_check_start(setup);
    predictor_free(setup->predictor);
    prepare_training(setup);
    return report_mistakes(setup->mistakes, setup->error);
}

static void close_table(const Setup *setup, Table *table) {
    labels_close(&table->labels);
    series_close(table->series);
    if (!setup->lender) dataset_close(table_as_opened(table));
}

void setup_close(Setup *setup) {
    parties_close(setup);
    predictor_free(setup->predictor);
    gpu_free(setup->gpu);
    design_close(&setup->design);
    mapping_close(&setup->row_lists);
    close_table(setup, &setup->table);
    close_table(setup, &setup->other_table);
    model_free(setup->origin);
    json_decref(setup->candidates);
    json_decref(setup->fitted_records);
    json_decref(setup->record);
    json_decref(setup->spec);
    json_decref(setup->warnings);
    arena_free(&setup->arena);
}

Summary setup_summary(const Setup *setup) {
    Summary summary = summary_create(&setup->design);
    const json_t *given = json_object_get(setup_section(setup, "init"), "variables");
    for (int i = 0; i < setup->design.variables.count; i++) {
        bool is_given = json_object_get(given, setup->design.variables.items[i].name) != NULL;
        json_object_set_new(summary.variables[i], "source",
                            json_string(is_given           ? "given"
                                        : setup->loaded[i] ? "loaded"
                                                           : "initialised"));
        recipe_describe(&setup->recipe, i, summary.variables[i]);
    }
    return summary;
}
