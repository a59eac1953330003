/* What the forecasters share, from their designs to their predictions. Their checks are in check.c. */
#include "engine/families/forecast/forecaster.h"
#include "engine/base/row_search.h"

#include "engine/base/random.h"
#include "engine/base/state.h"

static const char EFFECTS[] = "effects";
enum { MOST_LOSS_ORIGINS = 16 };
/* A count's output is a log. */
static const double LEAST_COUNT = 1e-6;

static const ForecastMethod *method_of(const Design *design) {
    return design->family->traits;
}

/* A list with no items would stand for all the features. */
static void add_group(Design *design, Names columns, Arena *arena) {
    if (!columns.items) columns.items = ARENA_NEW(arena, const char *);
    features_add_group(&design->features, arena, columns, 0);
}

bool forecaster_declare(Design *design, Arena *arena, Findings findings) {
    const Target *target = design->target;
    if (!target_reads_history(target) || target->classes)
        return mistake_add(findings.mistakes, "/model", "a %s model forecasts numbers, and needs a \"sequence\"",
                           design->family->variant.name);
    if (design->dtype != ELEMENT_FLOAT64)
        return mistake_add(findings.mistakes, "/dtype", "a %s model has only float64", design->family->variant.name);
    Names past = {0}, known = {0};
    for (int i = 0; i < design->features.encoder_count; i++) {
        const char *column = design->features.encoders[i].column;
        names_add(names_have(target->sequence.known, column) ? &known : &past, arena, column);
    }
    add_group(design, past, arena);
    add_group(design, known, arena);
    Shape effects = SHAPE(target->columns.count, inputs_count(design, KNOWN_GROUP), EFFECT_NUMBERS);
    if (shape_count(effects) > 0)
        variables_add(&design->variables, arena,
                      (Variable){EFFECTS, VARIABLE_PARAMETER, effects, .is_trainable = true});
    if (method_of(design)->declare) method_of(design)->declare(design, arena);
    return true;
}

double *forecaster_variable(const Design *design, const ForecasterWeights *weights, const char *name) {
    const Variable *variable = variables_find(&design->variables, name);
    return variable ? variable_in(&design->variables, variable, weights->variables) : NULL;
}

static ForecasterWeights *wrap_variables(const Design *design, double *variables, Arena *arena) {
    const ForecastMethod *method = method_of(design);
    return ARENA_COPY(
        arena, (&(ForecasterWeights){variables, method->create_forest ? method->create_forest(design, arena) : NULL}));
}

TensorFile forecaster_save(const Design *design, const void *weights, Arena *arena) {
    const ForecasterWeights *own = weights;
    TensorFile variables = weights_to_tensors(design, own->variables, arena), all = {0};
    for (int i = 0; i < variables.count; i++)
        *ARENA_PUSH(arena, all.tensors, all.count) = variables.tensors[i];
    if (own->forest) forest_save(own->forest, &all, arena);
    return all;
}

void *forecaster_load(const Design *design, const TensorFile *tensors, Arena *arena, Error *error) {
    TensorFile plain = {0};
    for (const Tensor *tensor = tensors->tensors; tensor < tensors->tensors + tensors->count; tensor++)
        if (!method_of(design)->create_forest || !text_starts_with(tensor->name, FOREST_PREFIX))
            *ARENA_PUSH(arena, plain.tensors, plain.count) = *tensor;
    double *variables = weights_from_tensors(design, &plain, arena, error);
    ForecasterWeights *weights = variables ? wrap_variables(design, variables, arena) : NULL;
    return weights && (!weights->forest || forest_load(weights->forest, tensors, error)) ? weights : NULL;
}

/* Its whole fit is one epoch, so there is none to go back to. */
void forecaster_truncate(const Design *design, void *weights, int64_t epochs) {
    (void)design, (void)weights, (void)epochs;
}

static Panel panel_of(const Design *design, const ForecasterWeights *weights, const Series *series,
                      const Source *feed) {
    return (Panel){design, series, feed, forecaster_variable(design, weights, EFFECTS)};
}

static void forecast_from(const Panel *panel, const ForecasterWeights *weights, int64_t origin, double *outputs) {
    const Series *series = panel->series;
    const Target *target = panel->design->target;
    int64_t horizon = target->sequence.horizon;
    int64_t first =
        size_max(series->starts[series_group_of(series, origin)], origin + 1 - target_history_steps(target));
    for (int64_t column = 0; column < target->columns.count; column++) {
        double *values = outputs + column * horizon;
        SCOPED_HISTORY history = history_read(panel, column, first, origin + 1);
        memset(values, 0, (size_t)horizon * sizeof *values);
        if (history.count > 0 && history.size > 0) method_of(panel->design)->forecast(weights, &history, values);
        for (int64_t step = 0; step < horizon; step++)
            values[step] = effect_apply(effect_at(panel, column, origin + 1 + step), history.size, values[step]);
    }
    for (int64_t i = 0; i < target->width; i++)
        outputs[i] = target->task == TASK_COUNT ? log(fmax(outputs[i], LEAST_COUNT))
                                                : (outputs[i] - target->centers[i]) / target->spreads[i];
}

/* A fit is validated several times, and exponential smoothing is fitted anew at each origin. So it keeps what it gave
 * for its validation rows until its next step. */
typedef struct {
    const Fit *fit;
    double *outputs; /* [row, width] */
    int64_t *steps;  /* by row: one more than the fit had taken when that was kept */
} Memo;

typedef struct {
    const Predictor *predictor;
    const ForecasterWeights *weights;
    Panel panel;
    RowSet rows;
} Prediction;

static void predict_row(const Prediction *prediction, int64_t origin, double *outputs) {
    const Target *target = prediction->panel.design->target;
    const Memo *memo = prediction->predictor->own;
    size_t bytes = (size_t)target->width * sizeof *outputs;
    int64_t place = memo ? row_set_find(memo->fit->fold.validation, origin) : -1;
    if (place >= 0 && memo->steps[place] == memo->fit->position.step + 1) {
        memcpy(outputs, memo->outputs + place * target->width, bytes);
        return;
    }
    forecast_from(&prediction->panel, prediction->weights, origin, outputs);
    if (place < 0) return;
    memcpy(memo->outputs + place * target->width, outputs, bytes);
    memo->steps[place] = memo->fit->position.step + 1;
}

static void predict_share(void *context, int member) {
    const Prediction *prediction = context;
    const Predictor *predictor = prediction->predictor;
    for (int64_t i = member; i < prediction->rows.count; i += team_size(predictor->team))
        predict_row(prediction, row_set_at(prediction->rows, i),
                    predictor->outputs + i * predictor->design->link.width);
}

void forecaster_predict(Predictor *predictor, const Source *feed, RowSet rows) {
    const ForecasterWeights *weights = flat_read(predictor->weights);
    Prediction prediction = {predictor, weights, panel_of(predictor->design, weights, predictor->series, feed), rows};
    team_run(predictor->team, predict_share, &prediction);
}

static bool open_validation(Fit *fit, Team *team) {
    const Design *design = &fit->choice->design;
    int64_t rows = fit->fold.validation.count;
    Memo memo = {fit, arena_try_alloc(fit->arena, (rows + 1) * design->link.width, sizeof(double), fit->error),
                 arena_try_alloc(fit->arena, rows + 1, sizeof(int64_t), fit->error)};
    fit->predictor = predictor_open(design, fit->weights, (PredictorRequest){.rows = rows, team, fit->device},
                                    fit->arena, fit->error);
    if (!fit->predictor) return false;
    fit->predictor->series = fit->fold.validation_examples->series;
    fit->predictor->own = ARENA_COPY(fit->arena, &memo);
    return !error_is_set(fit->error);
}

/* A forecaster is fitted afresh in about the time that it would take to go on from another. So it takes init.from's
 * weights only if it is not to train at all. */
bool forecaster_open(Fit *fit) {
    const Choice *choice = fit->choice;
    const Design *design = &choice->design;
    bool trains = choice->spec.training->epochs.value > 0;
    ForecasterFit *own = fit->own = ARENA_NEW(fit->arena, ForecasterFit);
    *own = (ForecasterFit){fit, .team = team_create_in(fit->arena, (int)choice->spec.threads.value, fit->error)};
    own->weights = choice->origin && !trains ? forecaster_load(design, choice->origin->folds, fit->arena, fit->error)
                                             : wrap_variables(design, flat_write(fit->weights), fit->arena);
    if (!own->team || !own->weights) return false;
    own->panel = panel_of(design, own->weights, fit->fold.examples->series, fit->feed);
    fit->weights = flat_wrap(fit->device, &design->variables, own->weights, fit->arena, fit->error);
    fit->steps_per_epoch = 1;
    state_add_reals(fit->state, "variables", ELEMENT_FLOAT64, own->weights->variables, design->variables.size);
    if (trains && own->panel.effects)
        effects_fit(&own->panel, fit->fold.examples, forecaster_variable(design, own->weights, EFFECTS));
    return (!trains || !method_of(design)->open || method_of(design)->open(own)) && open_validation(fit, own->team);
}

/* On a few of the training origins. */
static double measure_loss(const ForecasterFit *own) {
    const Design *design = own->panel.design;
    SCOPED_ARENA arena = {0};
    RowSet origins = series_sample_origins(own->fit->fold.training, MOST_LOSS_ORIGINS, &arena);
    double *values = arena_alloc(&arena, (size_t)design->target->width, sizeof *values), sum = 0;
    for (int64_t i = 0; i < origins.count; i++) {
        forecast_from(&own->panel, own->weights, row_set_at(origins, i), values);
        sum += link_scaled_loss(&design->link, values, own->panel.series, row_set_at(origins, i));
    }
    return sum / (double)origins.count;
}

bool forecaster_advance(Fit *fit) {
    const ForecastMethod *method = method_of(&fit->choice->design);
    double loss = method->advance ? method->advance(fit->own) : NAN;
    if (error_is_set(fit->error)) return false;
    fit_count_step(fit, 1, isnan(loss) ? measure_loss(fit->own) : loss, 0, false);
    return true;
}

void forecaster_sample(const ForecasterFit *fit, Sampling sampling) {
    const Examples *examples = fit->fit->fold.examples;
    const Series *series = examples->series;
    int64_t columns = series->target->columns.count, total = 0;
    for (int64_t g = 0; g < series->group_count; g++)
        total += columns * (history_training_end(examples, g) - series->starts[g]) * sampling.turns;
    int64_t count = size_min(total, sampling.most), taken = 0, passed = 0;
    uint64_t key = random_key(fit_seed(fit->fit), RANDOM_SAMPLE, 0);
    for (int64_t i = 0; i < series->group_count * columns && taken < count; i++) {
        int64_t start = series->starts[i / columns], end = history_training_end(examples, i / columns), first = passed;
        passed += (end - start) * sampling.turns;
        if (random_of_stretch(key, taken, count, total) >= passed) continue;
        SCOPED_HISTORY history = history_read(&fit->panel, i % columns, start, end);
        for (int64_t place; taken < count && (place = random_of_stretch(key, taken, count, total)) < passed; taken++) {
            int64_t step = start + (place - first) / sampling.turns - history.first_row;
            if (step >= 0) sampling.visit(sampling.context, &history, step, (place - first) % sampling.turns);
        }
    }
}
