/* What is chosen for a job that does not say: rules about the size and the kind of the data. */
#include "engine/setup/defaults.h"

#include "engine/base/memory.h"
#include "engine/setup/parties.h"
#include "engine/setup/sharing.h"

#include <math.h>

enum { LEAST_EPOCHS = 3, MOST_LBFGS_ITERATIONS = 1000, SMALLEST_BATCH = 32, ROWS_PER_BATCH_ROW = 32 };
enum { WARMUP_PERCENT = 3 };
enum { MOST_GP_INPUTS = 32 }; /* for one column */

static const Regimen USUAL_REGIMEN = {
    .optimizer = "{\"type\": \"adamw\", \"learning_rate\": 0.003, \"beta_2\": 0.99}",
    .regularization = "{\"weight_decay\": {\"l2\": 0.05, \"scale\": \"learning_rate\"}}",
    .largest_batch = 256,
    .epochs = 40,
    .least_steps = 1500,
    .most_epochs = MOST_EPOCHS,
    .most_flops = 3e12, /* about half a minute on two cores */
    .patience = 1,
};

/* The first that suits the data, which is a table if nothing else. */
static const DataKind *kind_of(const Setup *setup) {
    static const DataKind *const KINDS[] = {&FORECAST_KIND, &BRANCHED_KIND};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (KINDS[i]->suits(setup)) return KINDS[i];
    return &TABLE_KIND;
}

const Column *setup_lone_tensor(const Setup *setup) {
    const Column *first = setup_feature_at(setup, 0);
    return json_array_size(setup_section(setup, "features")) == 1 && first->type == COLUMN_TENSOR ? first : NULL;
}

bool setup_names_lbfgs(const Setup *setup) {
    return text_equals(json_text_at(setup_section(setup, "optimizer"), "type"), "lbfgs");
}

void setup_choose_encoding(Setup *setup, const Column *column, json_t *settings) {
    json_t *given = setup_encodings(setup);
    if (!json_object_get(given, column->name))
        json_object_set_new(given, column->name, field_decode(ENCODING_FIELD, settings, "", setup->mistakes));
    json_decref(settings);
}

/* Each input of a Gaussian process is a dense coordinate of every inducing point, and a rare one earns nothing. */
static void narrow_encodings(Setup *setup) {
    for (size_t i = 0; i < json_array_size(setup_section(setup, "features")); i++) {
        const Column *column = setup_feature_at(setup, i);
        if (column->type == COLUMN_CATEGORY && column->texts.count > MOST_GP_INPUTS)
            setup_choose_encoding(setup, column,
                                  json_pack("{s:s, s:i}", "encoding", "one_hot", "max_levels", MOST_GP_INPUTS));
        if (column->type == COLUMN_TEXT)
            setup_choose_encoding(
                setup, column,
                json_pack("{s:s, s:i, s:i}", "encoding", "hashed", "max_terms", MOST_GP_INPUTS, "characters", 0));
    }
}

bool setup_may_train_many(const Setup *setup) {
    static const char *const STEERING[] = {"training", "optimizer", "init", "distributed", "federated"};
    for (size_t i = 0; i < COUNT_OF(STEERING); i++)
        if (setup_section(setup, STEERING[i])) return false;
    return json_array_size(setup_section(setup, "frozen")) == 0;
}

/* A job that goes on from an ensemble keeps all its members, unless it is shared out. */
int setup_choose_folds(const Setup *setup) {
    if (setup->ranks > 1 || setup_section(setup, "federated")) return 0;
    int members = setup->kept ? setup->kept->member_count : 1;
    if (members > 1 && members <= setup->usable_rows.count) return members;
    const DataKind *kind = kind_of(setup);
    return setup_model_is(setup, &AUTO_FAMILY) && setup_may_train_many(setup) && kind->choose_folds
               ? kind->choose_folds(setup)
               : 0;
}

/* The worker will find it in the spec, so it must pass the checks that a given one has passed by now. */
static void take_origins_model(Setup *setup) {
    json_t *model = json_deep_copy(json_object_get(setup->kept->record, "model"));
    if (setup->target.task != TASK_MULTICLASS && json_object_get(model, "multiclass"))
        json_object_set_new(model, "multiclass", json_string("softmax"));
    json_object_set_new(setup->spec, "model", model);
    sharing_check_model(setup);
}

void setup_choose_model(Setup *setup) {
    if (!setup->kept && setup_model_is(setup, &GP_FAMILY)) narrow_encodings(setup);
    if (!setup_model_is(setup, &AUTO_FAMILY)) return;
    if (json_object_get(setup_section(setup, "model"), "candidates") &&
        (setup->kept || kind_of(setup) == &BRANCHED_KIND))
        mistake_add(setup->mistakes, "/model/candidates", "would do nothing: %s",
                    setup->kept ? "the model is that of init.from" : "they are for a table or a forecast");
    if (setup->kept)
        take_origins_model(setup);
    else
        kind_of(setup)->choose_model(setup);
}

static int64_t choose_batch_size(const ModelFamily *family, const Regimen *regimen, int64_t rows) {
    if (family->batch_rows) return family->batch_rows;
    double nearest_power = exp2(round(log2((double)rows / ROWS_PER_BATCH_ROW)));
    return (int64_t)fmin((double)regimen->largest_batch, fmax(SMALLEST_BATCH, nearest_power));
}

static int64_t choose_epochs(const Regimen *regimen, int64_t rows, int64_t steps_per_epoch) {
    double wanted = (double)size_max(regimen->epochs, size_divide_up(regimen->least_steps, steps_per_epoch));
    double epoch_flops = regimen->row_flops * (double)rows + regimen->step_flops * (double)steps_per_epoch;
    return size_min(regimen->most_epochs, (int64_t)fmin(wanted, fmax(LEAST_EPOCHS, regimen->most_flops / epoch_flops)));
}

/* A job that says nothing of its training keeps its best epoch. */
static void choose_length(Setup *setup, const Regimen *regimen) {
    bool is_given = setup_section(setup, "training") != NULL;
    bool is_lbfgs = setup_names_lbfgs(setup);
    json_t *training =
        spec_choose(setup->spec, "training",
                    is_given || is_lbfgs || setup->validation_rows.count == 0 ? "{}" : "{\"early_stopping\": {}}");
    int64_t rows = setup->training_rows.count;
    if (!json_object_get(training, "batch_size"))
        json_object_set_new(training, "batch_size",
                            is_lbfgs ? json_string("full")
                                     : json_integer(choose_batch_size(setup->design.family, regimen, rows)));
    int64_t batch_size = json_integer_at(training, "batch_size"),
            steps_per_epoch = batch_size ? size_divide_up(rows, batch_size) : 1;
    if (!json_object_get(training, "epochs"))
        json_object_set_new(
            training, "epochs",
            json_integer(is_lbfgs ? MOST_LBFGS_ITERATIONS : choose_epochs(regimen, rows, steps_per_epoch)));
    if (!is_given)
        json_object_set_new(json_object_get(training, "early_stopping"), "patience",
                            json_integer((json_int_t)ceil(regimen->patience * json_number_at(training, "epochs"))));
}

/* Parties count their own steps, and each must get past the warm-up. */
static int64_t choose_warmup_steps(const Setup *setup) {
    const json_t *training = setup_section(setup, "training");
    int64_t rows = setup->training_rows.count, batch_size = json_integer_at(training, "batch_size");
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party))
        rows = size_min(rows, party->training_rows.count);
    int64_t epochs = json_integer_at(training, "epochs") *
                     size_max(1, json_integer_at(setup_section(setup, "federated"), "local_epochs"));
    int64_t steps = size_multiply(epochs, batch_size ? size_divide_up(rows, batch_size) : 1);
    return size_min((int64_t)MOST_STEPS, steps) * WARMUP_PERCENT / 100;
}

static bool has_trainable_weights(const VariableTable *variables) {
    for (int i = 0; i < variables->count; i++)
        if (variables->items[i].is_trainable && variables->items[i].kind == VARIABLE_WEIGHT) return true;
    return false;
}

static void choose_regularization(Setup *setup, const Regimen *regimen) {
    const Design *design = &setup->design;
    if (!has_trainable_weights(&design->variables)) return;
    if (design->family != &LINEAR_FAMILY) {
        spec_choose(setup->spec, "regularization", "%s", regimen->regularization);
    } else if (design->target.classes || design->features.groups[0].sparse_width > 0) {
        /* Classes that can be separated, and levels seen once, have no finite optimum without a penalty. */
        spec_choose(setup->spec, "regularization", "{\"l2\": %s}",
                    text_from_double(1 / (double)parties_training_rows(setup)).text);
    }
}

void setup_choose_training(Setup *setup, double flops_per_row) {
    bool names_optimizer = setup_section(setup, "optimizer") != NULL,
         is_linear = setup->design.family == &LINEAR_FAMILY;
    bool is_lbfgs = is_linear && !recipe_obstacle_to_lbfgs(setup->spec);
    Regimen regimen = USUAL_REGIMEN;
    regimen.row_flops = flops_per_row;
    const DataKind *kind = kind_of(setup);
    if (setup->design.family == &NETWORK_FAMILY && kind->adapt_regimen) kind->adapt_regimen(setup, &regimen);
    if (is_linear)
        spec_choose(setup->spec, "optimizer", is_lbfgs ? "\"lbfgs\"" : "{\"type\": \"adam\", \"learning_rate\": 0.03}");
    else if (setup->design.family->optimizer)
        spec_choose(setup->spec, "optimizer", "%s", setup->design.family->optimizer);
    else
        spec_choose(setup->spec, "optimizer", "%s", regimen.optimizer);
    choose_length(setup, &regimen);
    if (!names_optimizer) {
        if (!is_lbfgs)
            spec_choose(setup->spec, "schedule", "{\"warmup_steps\": %lld, \"cosine\": {}}",
                        (long long)choose_warmup_steps(setup));
        choose_regularization(setup, &regimen);
    }
    spec_choose(setup->spec, "schedule", "{}");
    spec_choose(setup->spec, "regularization", "{}");
}
