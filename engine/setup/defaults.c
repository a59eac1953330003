/* What is chosen for a job that does not say: rules about the size and the kind of the data. */
#include "engine/base/memory.h"
#include "engine/setup/setup.h"

#include <math.h>

enum { USUAL_EPOCHS = 40, LEAST_EPOCHS = 3, LEAST_STEPS = 1500, MOST_LBFGS_ITERATIONS = 1000 };
enum { SMALLEST_BATCH = 32, LARGEST_BATCH = 256, ROWS_PER_BATCH_ROW = 32 };
/* About half a minute on two cores. */
static const double USUAL_JOB_FLOPS = 3e12;

static bool has_lone_tensor(const Setup *setup) {
    const json_t *features = setup_section(setup, "features");
    return json_array_size(features) == 1 &&
           dataset_column(setup->table.dataset, json_string_value(json_array_get(features, 0)))->type == COLUMN_TENSOR;
}

static bool names_lbfgs(const Setup *setup) {
    return text_equals(json_text_at(setup_section(setup, "optimizer"), "type"), "lbfgs");
}

/* A count cannot be standardised, so its output starts at the log of the mean rate. */
static double choose_output_bias(const Setup *setup) {
    double bias = 0;
    if (setup->target.task == TASK_COUNT)
        link_fit_constant(&(Link){&setup->target, LOSS_POISSON, 1}, &setup->table.labels, setup->training_rows, &bias);
    return isfinite(bias) ? bias : 0;
}

/* Two ReLU layers with a little dropout. The output starts small, so that the first predictions are modest. */
void setup_choose_model(Setup *setup) {
    if (!text_equals(json_text_at(setup_section(setup, "model"), "type"), "auto")) return;
    json_object_del(setup->spec, "model");
    if (setup->kept) {
        json_object_set_new(setup->spec, "model", json_deep_copy(json_object_get(setup->kept->record, "model")));
        return;
    }
    const char *hidden = arena_format(
        &setup->arena, "{\"type\": \"dense\", \"units\": %d, \"activation\": \"relu\"},%s",
        has_lone_tensor(setup) ? 256 : 128, names_lbfgs(setup) ? "" : "{\"type\": \"dropout\", \"rate\": 0.1},");
    spec_choose(
        setup->spec, "model",
        "{\"type\": \"network\", \"layers\": [%s%s%s{\"type\": \"dense\", \"units\": %lld,"
        " \"bias_initializer\": {\"type\": \"constant\", \"value\": %.6g}, \"kernel_initializer\":"
        " {\"type\": \"variance_scaling\", \"scale\": 0.01, \"mode\": \"fan_avg\", \"distribution\": \"uniform\"}}]}",
        has_lone_tensor(setup) ? "{\"type\": \"flatten\"}," : "", hidden, hidden,
        (long long)target_output_width(&setup->target), choose_output_bias(setup));
}

static int64_t choose_batch_size(const ModelFamily *family, int64_t rows) {
    if (family->batch_rows) return family->batch_rows;
    double nearest_power = exp2(round(log2((double)rows / ROWS_PER_BATCH_ROW)));
    return (int64_t)fmin(LARGEST_BATCH, fmax(SMALLEST_BATCH, nearest_power));
}

static int64_t choose_epochs(int64_t rows, int64_t steps_per_epoch, double flops_per_row) {
    double wanted = (double)size_max(USUAL_EPOCHS, size_divide_up(LEAST_STEPS, steps_per_epoch));
    return (int64_t)fmin(wanted, fmax(LEAST_EPOCHS, USUAL_JOB_FLOPS / flops_per_row / (double)rows));
}

/* Returns the job's steps. A job that says nothing of its training runs to its end, and keeps its best epoch. */
static int64_t choose_length(Setup *setup, double flops_per_row) {
    bool is_given = setup_section(setup, "training") != NULL;
    bool is_lbfgs = names_lbfgs(setup);
    json_t *training =
        spec_choose(setup->spec, "training",
                    is_given || is_lbfgs || setup->validation_rows.count == 0 ? "{}" : "{\"early_stopping\": {}}");
    int64_t rows = setup->training_rows.count;
    if (!json_object_get(training, "batch_size"))
        json_object_set_new(training, "batch_size",
                            is_lbfgs ? json_string("full")
                                     : json_integer(choose_batch_size(setup->design.family, rows)));
    int64_t batch_size = json_integer_at(training, "batch_size"),
            steps_per_epoch = batch_size ? size_divide_up(rows, batch_size) : 1;
    if (!json_object_get(training, "epochs"))
        json_object_set_new(
            training, "epochs",
            json_integer(is_lbfgs ? MOST_LBFGS_ITERATIONS : choose_epochs(rows, steps_per_epoch, flops_per_row)));
    if (!is_given)
        json_object_set(json_object_get(training, "early_stopping"), "patience", json_object_get(training, "epochs"));
    return size_min((int64_t)MOST_STEPS, json_integer_at(training, "epochs") * steps_per_epoch);
}

static bool has_trainable_weights(const VariableTable *variables) {
    for (int i = 0; i < variables->count; i++)
        if (variables->items[i].is_trainable && variables->items[i].kind == VARIABLE_WEIGHT) return true;
    return false;
}

static void choose_regularization(Setup *setup) {
    const Design *design = &setup->design;
    if (!has_trainable_weights(&design->variables)) return;
    if (design->family != &LINEAR_FAMILY) {
        spec_choose(setup->spec, "regularization", "{\"weight_decay\": {\"l2\": 0.05, \"scale\": \"learning_rate\"}}");
    } else if (design->target.classes || design->features.groups[0].sparse_width > 0) {
        /* Classes that can be separated, and levels seen once, have no finite optimum without a penalty. */
        spec_choose(setup->spec, "regularization", "{\"l2\": %s}",
                    text_from_double(1 / (double)setup->training_rows.count).text);
    }
}

void setup_choose_training(Setup *setup, double flops_per_row) {
    bool names_optimizer = setup_section(setup, "optimizer") != NULL,
         is_linear = setup->design.family == &LINEAR_FAMILY;
    bool is_lbfgs = is_linear && !recipe_obstacle_to_lbfgs(setup->spec);
    if (is_linear)
        spec_choose(setup->spec, "optimizer", is_lbfgs ? "\"lbfgs\"" : "{\"type\": \"adam\", \"learning_rate\": 0.03}");
    else if (setup->design.family->optimizer)
        spec_choose(setup->spec, "optimizer", "%s", setup->design.family->optimizer);
    else
        spec_choose(setup->spec, "optimizer", "{\"type\": \"adamw\", \"learning_rate\": %s, \"beta_2\": 0.99}",
                    has_lone_tensor(setup) ? "0.002" : "0.003");
    int64_t steps = choose_length(setup, flops_per_row);
    if (!names_optimizer) {
        if (!is_lbfgs)
            spec_choose(setup->spec, "schedule", "{\"warmup_steps\": %lld, \"cosine\": {}}",
                        (long long)(steps * 3 / 100));
        choose_regularization(setup);
    }
    spec_choose(setup->spec, "schedule", "{}");
    spec_choose(setup->spec, "regularization", "{}");
}
