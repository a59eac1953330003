/* Metrics against values worked out from their definitions, and the best constant that they are compared with. */
#include "engine/model/scorer.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/draw.h"

#define NUMBERS(...) ((double[]){__VA_ARGS__})
#define assert_metric(metrics, name, expected) assert_near(json_number_at(metrics, name), expected, 1e-12)

/* The metrics, with the details among them. */
static json_t *score(Link link, const double *outputs, Labels labels, int64_t rows) {
    Arena arena = {0};
    Scorer *scorer = scorer_create(&link, rows, &arena, &(Error){0});
    for (int64_t row = 0; row < rows; row++)
        scorer_add(scorer, outputs + row * link.width, &labels, row);
    Metrics scores = scorer_metrics(scorer);
    json_t *metrics = metrics_to_json(&scores);
    json_object_update_new(metrics, scorer_details(scorer, 10));
    arena_free(&arena);
    return metrics;
}

static Target classes_target(json_t *classes) {
    int64_t count = (int64_t)json_array_size(classes);
    return (Target){.task = count == 2 ? TASK_BINARY : TASK_MULTICLASS,
                    .width = 1,
                    .classes = classes,
                    .class_count = count,
                    .positive = 1};
}

/* The second class gets 0.2, 0.4, 0.4, 0.8 and 0.9. */
static void test_binary(void **state) {
    (void)state;
    json_auto_t *classes = data_json("['no', 'yes']");
    Target target = classes_target(classes);
    const double logits[] = {log(1.0 / 4), log(2.0 / 3), log(2.0 / 3), log(4), log(9)};
    Labels labels = {.values = NUMBERS(0, 0, 1, 0, 1), .weights = NUMBERS(1, 1, 2, 1, 3)};
    json_auto_t *metrics = score((Link){&target, LOSS_LOGISTIC, 1}, logits, labels, 5);
    double loss = -(log(0.8) + log(0.6) + 2 * log(0.4) + log(0.2) + 3 * log(0.9)) / 8;
    assert_metric(metrics, "loss", loss);
    assert_metric(metrics, "log_loss", loss);
    assert_metric(metrics, "accuracy", 5.0 / 8);
    assert_metric(metrics, "f1", 2.0 * 3 / (5 + 4));
    assert_metric(metrics, "auc", (2 * 1.5 + 3 * 3) / (5 * 3));
    assert_json(json_object_get(metrics, "confusion_matrix"), "[[2, 1], [1, 1]]");

    target.positive = 0;
    json_auto_t *turned = score((Link){&target, LOSS_LOGISTIC, 1}, logits, labels, 5);
    assert_metric(turned, "f1", 2.0 * 2 / (3 + 4));
    assert_metric(turned, "auc", json_number_at(metrics, "auc"));

    json_auto_t *one_class = score((Link){&target, LOSS_LOGISTIC, 1}, logits, labels, 2);
    assert_json(json_object_get(one_class, "auc"), "null");
}

static void test_the_auc_counts_every_pair(void **state) {
    (void)state;
    enum { ROWS = 300 };
    json_auto_t *classes = data_json("[0, 1]");
    Target target = classes_target(classes);
    Draws draws = {3};
    double logits[ROWS], values[ROWS], won = 0, pairs = 0;
    for (int row = 0; row < ROWS; row++) {
        values[row] = draw_chance(&draws, 0.3);
        logits[row] = (double)draw_between(&draws, -200, 200) / 4 + 10 * values[row];
    }
    for (int yes = 0; yes < ROWS; yes++) {
        for (int no = 0; no < ROWS; no++) {
            double is_pair = values[yes] > values[no];
            won += is_pair * (logits[yes] == logits[no] ? 0.5 : logits[yes] > logits[no]);
            pairs += is_pair;
        }
    }
    json_auto_t *metrics = score((Link){&target, LOSS_LOGISTIC, 1}, logits, (Labels){values}, ROWS);
    assert_metric(metrics, "auc", won / pairs);
}

/* The last class neither occurs nor is predicted, so it has no part in F1. */
static void test_multiclass(void **state) {
    (void)state;
    json_auto_t *classes = data_json("['a', 'b', 'c', 'd']");
    Target target = classes_target(classes);
    const double high = log(5), logits[] = {high, 0, 0, 0, high, 0, 0, 0, 0, high, 0, 0, 0, high, 0, 0};
    Labels labels = {.values = NUMBERS(0, 0, 1, 2)};
    json_auto_t *metrics = score((Link){&target, LOSS_SOFTMAX, 4}, logits, labels, 4);
    assert_metric(metrics, "loss", -(3 * log(5.0 / 8) + log(1.0 / 8)) / 4);
    assert_metric(metrics, "accuracy", 0.75);
    assert_metric(metrics, "f1", (1 + 2.0 / 3 + 0) / 3);
    assert_null(json_object_get(metrics, "auc"));

    /* The sigmoids are 5/6 and three times 1/2, which sum to 7/3. */
    json_auto_t *rest = score((Link){&target, LOSS_ONE_VS_REST, 4}, logits, labels, 1);
    assert_metric(rest, "loss", -log(5.0 / 6) - 3 * log(0.5));
    assert_metric(rest, "log_loss", -log(5.0 / 14));
}

/* In the target's own units the values are 10, 12 and 20, and the predictions 11, 12 and 14. */
static void test_regression(void **state) {
    (void)state;
    Target target = {.task = TASK_REGRESSION, .width = 1, .centers = NUMBERS(10), .spreads = NUMBERS(2)};
    Labels labels = {.values = NUMBERS(0, 1, 5), .weights = NUMBERS(2, 1, 1)};
    const double outputs[] = {0.5, 1, 2};
    json_auto_t *metrics = score((Link){&target, LOSS_HUBER, 1}, outputs, labels, 3);
    assert_metric(metrics, "loss", (2 * 0.125 + 2.5) / 4);
    assert_metric(metrics, "rmse", sqrt(38.0 / 4));
    assert_metric(metrics, "mae", 2);
    assert_metric(metrics, "r2", 1 - 38.0 / (2 * 9 + 1 + 49));
    assert_json(json_object_get(metrics, "sample"), "[[10, 11], [12, 12], [20, 14]]");

    json_auto_t *one_row = score((Link){&target, LOSS_SQUARED, 1}, outputs, labels, 1);
    assert_json(json_object_get(one_row, "r2"), "null");
}

static void test_several_targets_are_averaged(void **state) {
    (void)state;
    Target target = {.task = TASK_REGRESSION, .width = 2, .centers = NUMBERS(0, 1e9), .spreads = NUMBERS(1, 1)};
    json_auto_t *metrics =
        score((Link){&target, LOSS_SQUARED, 2}, NUMBERS(0, 1, 2, 3), (Labels){NUMBERS(0, 0, 2, 4)}, 2);
    assert_metric(metrics, "loss", 0.25);
    assert_metric(metrics, "rmse", sqrt(0.5));
    assert_metric(metrics, "r2", (1 + 0.75) / 2);
}

/* The rate is 1 and the exposures are 2 and 1. */
static void test_counts(void **state) {
    (void)state;
    Target target = {.task = TASK_COUNT, .width = 1, .centers = NUMBERS(0), .spreads = NUMBERS(1)};
    Labels labels = {.values = NUMBERS(4, 0), .offsets = NUMBERS(log(2), 0)};
    json_auto_t *metrics = score((Link){&target, LOSS_POISSON, 1}, NUMBERS(0, 0), labels, 2);
    assert_metric(metrics, "loss", (2 - 4 * log(2) + 1) / 2);
    assert_metric(metrics, "deviance", (2 * (4 * log(2) - 2) + 2) / 2);
    assert_metric(metrics, "mae", 1.5);
}

static void test_the_sample_spans_many_rows(void **state) {
    (void)state;
    static double values[1999];
    Target target = {.task = TASK_REGRESSION, .width = 1, .centers = NUMBERS(0), .spreads = NUMBERS(1)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = (double)i;
    json_auto_t *metrics = score((Link){&target, LOSS_SQUARED, 1}, values, (Labels){values}, COUNT_OF(values));
    assert_int_equal(json_array_size(json_object_get(metrics, "sample")), 500);
    assert_json(json_array_get(json_object_get(metrics, "sample"), 499), "[1996, 1996]");
}

static double constant_loss(const Link *link, const Labels *labels, const double *outputs) {
    double loss = 0;
    for (int row = 0; row < 5; row++)
        loss += labels->weights[row] *
                link_loss(link, outputs, labels->offsets ? labels->offsets[row] : 0, labels->values + row);
    return loss;
}

static void test_no_constant_near_the_fitted_one_is_better(void **state) {
    (void)state;
    const Link links[] = {
        {&(Target){.task = TASK_REGRESSION, .width = 1}, LOSS_SQUARED, 1},
        {&(Target){.task = TASK_COUNT, .width = 1}, LOSS_POISSON, 1},
        {&(Target){.task = TASK_BINARY, .width = 1}, LOSS_LOGISTIC, 1},
        {&(Target){.task = TASK_MULTICLASS, .width = 1, .class_count = 3}, LOSS_SOFTMAX, 3},
        {&(Target){.task = TASK_MULTICLASS, .width = 1, .class_count = 3}, LOSS_ONE_VS_REST, 3},
    };
    for (const Link *link = links; link < links + COUNT_OF(links); link++) {
        Labels labels = {NUMBERS(0, 1, 1, 0, link->loss == LOSS_LOGISTIC ? 1 : 2), NUMBERS(1, 2, 3, 0.5, 1),
                         link->loss == LOSS_POISSON ? NUMBERS(0, 1, -1, 2, 0) : NULL};
        double outputs[3];
        link_fit_constant(link, &labels, (RowSet){.count = 5}, outputs);
        for (int64_t i = 0; i < 2 * link->width; i++) {
            double moved[3];
            memcpy(moved, outputs, sizeof moved);
            moved[i / 2] += i % 2 ? 1e-4 : -1e-4;
            assert_true(constant_loss(link, &labels, moved) > constant_loss(link, &labels, outputs));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binary),
        cmocka_unit_test(test_the_auc_counts_every_pair),
        cmocka_unit_test(test_multiclass),
        cmocka_unit_test(test_regression),
        cmocka_unit_test(test_several_targets_are_averaged),
        cmocka_unit_test(test_counts),
        cmocka_unit_test(test_the_sample_spans_many_rows),
        cmocka_unit_test(test_no_constant_near_the_fitted_one_is_better),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
