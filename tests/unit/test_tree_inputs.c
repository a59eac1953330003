/* What trees are given: above all, that no row's inputs know its own target. */
#include "engine/families/trees/inputs/blocks.h"
#include "engine/families/trees/spec.h"
#include "tests/unit/draw.h"
#include "tests/unit/job_support.h"

enum { ROWS = 600, SHOPS = 20 };

static int setup(void **state) {
    if (job_setup(state) != 0) return -1;
    Buffer table = {.limit = SIZE_HUGE};
    Draws draws = {7};
    buffer_append_text(&table, "debt,income,age,shop,clerk,size,note,label,kind,amount\n");
    for (int row = 0; row < ROWS; row++) {
        double income = exp(draw_number(&draws, 2)), ratio = 1 + draw_number(&draws, 0.1);
        int shop = (int)draw_between(&draws, 0, SHOPS - 1), clerk = (int)draw_between(&draws, 0, 17);
        double age = draw_number(&draws, 1);
        buffer_format(&table, "%g,%g,%g,s%d,c%d,z%d,", income * ratio, income, age, shop, clerk, row % 3);
        for (int word = 0; word < 8; word++)
            buffer_format(&table, "w%d ", (int)draw_between(&draws, 0, 400));
        buffer_format(&table, "end,%s,k%d,%d\n", ratio > 1 ? "yes" : "no", (shop + row % 2) % SHOPS, shop + row % 2);
    }
    Error error = {0};
    Path file = data_save(buffer_span(&table)), folder = path_format("%s/loans", data_folder());
    if (folder_create(folder.text, &error))
        json_decref(dataset_create(folder.text, &(DataSource){file.text}, 1, NULL, &error));
    buffer_free(&table);
    return error_is_set(&error) ? -1 : 0;
}

/* A fit, with labels of its own that a test may change. */
typedef struct {
    Fit *fit;
    Examples examples;
    TreeInputSpec spec;
    Arena arena;
} Trial;

static void open_trial(Trial *trial, const char *members) {
    *trial = (Trial){0};
    json_auto_t *text = json_sprintf("{'dataset': 'loans', 'model': {'type': 'trees'}, 'features': ['debt', 'income', "
                                     "'age', 'shop', 'clerk', 'size', 'note'], %s}",
                                     members);
    json_auto_t *given = data_json(json_string_value(text)), *mistakes = json_array();
    Error error = {0};
    json_t *resolved = arena_keep_json(&trial->arena, job_resolve(given, &TEST_ENVIRONMENT, mistakes, &error));
    assert_no_error(&error);
    Fit *fit = trial->fit = job_open_fit(json_object_get(resolved, "spec"), &trial->arena);
    trial->examples = *fit->fold.examples;
    trial->examples.labels.values =
        memcpy(arena_alloc(&trial->arena, ROWS, sizeof(double)), trial->examples.labels.values, sizeof(double[ROWS]));
    fit->fold.examples = &trial->examples;
    trial->spec = *((const TreesSpec *)fit->choice->design.model)->inputs;
}

static TreeInputs *fit_inputs(Trial *trial, NameMap monotone) {
    Fit *fit = trial->fit;
    const Link *link = &fit->choice->design.link;
    Objective objective = {link->loss, link->width, &trial->examples.labels, 1};
    TreeInputs *inputs = tree_inputs_fit(
        fit, (InputRequest){&trial->spec, monotone, objective, team_create_in(fit->arena, 1, fit->error)});
    assert_no_error(fit->error);
    return inputs;
}

/* [input, rows.count] */
static float *read_rows(Trial *trial, const TreeInputs *inputs, RowSet rows, bool are_training) {
    float *values = arena_alloc(&trial->arena, (size_t)(inputs->count * rows.count), sizeof *values);
    tree_inputs_read(inputs, (InputRows){trial->fit->feed, rows, are_training}, values, rows.count);
    return values;
}

static int32_t find_input(const TreeInputs *inputs, const char *name) {
    for (int32_t input = 0; input < inputs->count; input++) {
        json_auto_t *own = tree_input_name(inputs, input);
        if (text_equals(json_string_value(own), name)) return input;
    }
    return -1;
}

static void change_target(Trial *trial, int64_t row) {
    double *label = &trial->examples.labels.values[row];
    *label = *label == 0 ? 1 : 0;
}

static void check_own_target_is_unseen(const char *members) {
    Trial trial;
    open_trial(&trial, members);
    trial.spec.derived = some_integer(0);
    RowSet row = row_set_part(trial.fit->fold.training, 17, 1);
    const TreeInputs *before = fit_inputs(&trial, (NameMap){0});
    change_target(&trial, row_set_at(row, 0));
    const TreeInputs *after = fit_inputs(&trial, (NameMap){0});
    const float *trained[] = {read_rows(&trial, before, row, true), read_rows(&trial, after, row, true)};
    const float *served[] = {read_rows(&trial, before, row, false), read_rows(&trial, after, row, false)};
    int learnt = 0;
    for (const InputBlock *block = before->blocks; block < before->blocks + before->block_count; block++) {
        if (!block->table) continue;
        size_t bytes = (size_t)block->count * sizeof(float);
        assert_memory_equal(trained[0] + block->first, trained[1] + block->first, bytes);
        assert_memory_not_equal(served[0] + block->first, served[1] + block->first, bytes);
        learnt++;
    }
    assert_in_range(learnt, 4, 5); /* the two large categories, their pair and the text; perhaps the small one */
    arena_free(&trial.arena);
}

static void test_a_training_row_does_not_see_its_own_target(void **state) {
    (void)state;
    check_own_target_is_unseen("'target': 'label'");
    check_own_target_is_unseen("'target': 'kind'");
    check_own_target_is_unseen("'target': 'amount', 'task': 'regression'");
    check_own_target_is_unseen("'target': 'amount', 'task': 'count'");
}

static TensorFile saved(Trial *trial, const TreeInputs *inputs) {
    TensorFile tensors = {0};
    tree_inputs_save(inputs, &tensors, &trial->arena);
    return tensors;
}

static void test_held_out_targets_change_nothing(void **state) {
    (void)state;
    Trial trial;
    open_trial(&trial, "'target': 'label', 'validation': {'folds': 3}");
    TensorFile before = saved(&trial, fit_inputs(&trial, (NameMap){0}));
    for (int64_t i = 0; i < trial.fit->fold.validation.count; i++)
        change_target(&trial, row_set_at(trial.fit->fold.validation, i));
    TensorFile after = saved(&trial, fit_inputs(&trial, (NameMap){0}));
    for (int i = 0; i < before.count; i++) {
        assert_true(shape_equals(before.tensors[i].shape, after.tensors[i].shape));
        assert_memory_equal(before.tensors[i].bytes, after.tensors[i].bytes, (size_t)tensor_bytes(&before.tensors[i]));
    }
    arena_free(&trial.arena);
}

static void test_a_group_does_not_see_its_own_targets(void **state) {
    (void)state;
    Trial trial;
    open_trial(&trial, "'target': 'amount', 'task': 'regression', 'validation': {'group_column': 'shop'}");
    const TreeInputs *inputs = fit_inputs(&trial, (NameMap){0});
    RowSet rows = trial.fit->fold.training;
    const float *means = read_rows(&trial, inputs, rows, true) + find_input(inputs, "mean target by shop") * rows.count;
    for (int64_t i = 0; i < rows.count; i++)
        assert_true(means[i] == 0);
    arena_free(&trial.arena);
}

static void test_a_statistic_is_the_shrunk_mean_of_its_level(void **state) {
    (void)state;
    Trial trial;
    open_trial(&trial, "'target': 'amount', 'task': 'regression'");
    const TreeInputs *inputs = fit_inputs(&trial, (NameMap){0});
    RowSet rows = trial.fit->fold.training, held = row_set_part(trial.fit->fold.validation, 0, 1);
    const int32_t *shops = dataset_column(trial.examples.dataset, "shop")->codes;
    double mean = 0, sum = 0, count = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        mean += trial.examples.labels.values[row] / (double)rows.count;
        if (shops[row] != shops[row_set_at(held, 0)]) continue;
        sum += trial.examples.labels.values[row];
        count++;
    }
    const float *values = read_rows(&trial, inputs, held, false);
    assert_near(values[find_input(inputs, "count by shop")], count, 0);
    assert_near(values[find_input(inputs, "mean target by shop")], (sum - count * mean) / (count + 2), 1e-6);
    arena_free(&trial.arena);
}

static void test_screening_finds_a_ratio_but_not_of_a_monotone_column(void **state) {
    (void)state;
    Trial trial;
    open_trial(&trial, "'target': 'label'");
    trial.spec.derived = some_integer(1);
    const TreeInputs *inputs = fit_inputs(&trial, (NameMap){0});
    InputColumns columns = tree_input_columns(inputs, inputs->count - 1);
    assert_true(block_is_derived(tree_input_block(inputs, inputs->count - 1)));
    assert_int_equal(columns.count, 2);
    assert_int_equal(columns.encoders[0] + columns.encoders[1], 1); /* debt and income */
    NameMap monotone = {0};
    name_map_add(&monotone, &trial.arena, "debt", 0);
    inputs = fit_inputs(&trial, monotone);
    columns = tree_input_columns(inputs, inputs->count - 1);
    assert_true(columns.encoders[0] != 0 && columns.encoders[1] != 0);
    arena_free(&trial.arena);
}

/* Each number of the blocks is given other values in turn. The sanitizer sees whether what loads can be read. */
static void test_saved_inputs_load_as_they_were_and_damaged_ones_are_refused_or_harmless(void **state) {
    (void)state;
    static const int64_t OTHERS[] = {-2, -1, 0, 1, 2, 3, 4, 6, 100000, INT64_MAX};
    Trial trial;
    open_trial(&trial, "'target': 'label'");
    const Design *design = &trial.fit->choice->design;
    const TreeInputs *inputs = fit_inputs(&trial, (NameMap){0});
    TensorFile tensors = saved(&trial, inputs);
    RowSet rows = row_set_part(trial.fit->fold.validation, 0, 20);
    const TreeInputs *loaded = tree_inputs_load(design, &tensors, &trial.arena, &(Error){0});
    assert_memory_equal(read_rows(&trial, loaded, rows, false), read_rows(&trial, inputs, rows, false),
                        (size_t)(inputs->count * rows.count) * sizeof(float));
    int64_t *numbers = (int64_t *)tensors.tensors[0].bytes, refused = 0, count = shape_count(tensors.tensors[0].shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t right = numbers[i];
        for (size_t k = 0; k < COUNT_OF(OTHERS); k++) {
            SCOPED_ARENA arena = {0};
            numbers[i] = OTHERS[k];
            loaded = tree_inputs_load(design, &tensors, &arena, &(Error){0});
            if (loaded) read_rows(&trial, loaded, row_set_part(rows, 0, 2), false);
            refused += !loaded;
        }
        numbers[i] = right;
    }
    assert_true(refused > count * (int64_t)COUNT_OF(OTHERS) / 2);
    arena_free(&trial.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_training_row_does_not_see_its_own_target),
        cmocka_unit_test(test_held_out_targets_change_nothing),
        cmocka_unit_test(test_a_group_does_not_see_its_own_targets),
        cmocka_unit_test(test_a_statistic_is_the_shrunk_mean_of_its_level),
        cmocka_unit_test(test_screening_finds_a_ratio_but_not_of_a_monotone_column),
        cmocka_unit_test(test_saved_inputs_load_as_they_were_and_damaged_ones_are_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, setup, data_teardown);
}
