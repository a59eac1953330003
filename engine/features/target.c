#include "engine/features/target.h"

#include "engine/base/memory.h"
#include "engine/spec/limits.h"

#include <math.h>

enum { SHORT_RANGE = 1 << 14 };

const char *const TASK_NAMES[] = {"binary", "multiclass", "regression", "count", NULL};

const Field SEQUENCE_FIELDS[] = {
    {"time", FIELD_TEXT, REQUIRED, "The column, of dates or numbers, that puts the rows in order.",
     BETWEEN(1, MOST_COLUMN_NAME_BYTES)},
    {"group", FIELD_TEXT, NULL, "The column that tells the series apart, if there are several.",
     BETWEEN(1, MOST_COLUMN_NAME_BYTES)},
    {"window", FIELD_INTEGER, "28", "The rows that the model reads.", BETWEEN(1, MOST_WINDOW)},
    {"horizon", FIELD_INTEGER, "1", "The rows after those whose targets it predicts.", BETWEEN(1, MOST_WINDOW)},
    {0},
};

static bool read_sequence(Windowing *sequence, const json_t *record) {
    const json_t *section = json_object_get(record, "sequence");
    *sequence = (Windowing){.horizon = 1};
    if (!section) return true;
    *sequence =
        (Windowing){json_text_at(section, "time"), json_text_at(section, "group"), json_integer_at(section, "window"),
                    json_integer_at(section, "horizon"), json_number_at(record, "time_step")};
    return sequence->time && size_min(sequence->window, sequence->horizon) >= 1 &&
           size_max(sequence->window, sequence->horizon) <= MOST_WINDOW;
}

static double *read_numbers(Arena *arena, const json_t *list, int64_t count, double fallback) {
    double *numbers = arena_alloc(arena, (size_t)count, sizeof *numbers);
    for (size_t i = 0; i < (size_t)count; i++)
        numbers[i] = json_is_number(json_array_get(list, i)) ? json_number_value(json_array_get(list, i)) : fallback;
    return numbers;
}

bool target_open(Target *target, Arena *arena, const json_t *record) {
    int task = choice_index(TASK_NAMES, json_text_at(record, "task"));
    *target = (Target){
        .record = record,
        .task = (Task)task,
        .columns = json_object_get(record, "columns"),
        .classes = task == TASK_BINARY || task == TASK_MULTICLASS ? json_object_get(record, "classes") : NULL,
        .positive = json_integer_at(record, "positive"),
        .weight_column = json_text_at(record, "sample_weight"),
        .exposure_column = task == TASK_COUNT ? json_text_at(record, "exposure") : NULL,
    };
    if (!read_sequence(&target->sequence, record)) return false;
    target->width = (int64_t)json_array_size(target->columns) * target->sequence.horizon;
    if (target->width > MOST_UNITS) return false;
    target->class_count = (int64_t)json_array_size(target->classes);
    target->centers = read_numbers(arena, json_object_get(record, "centers"), target->width, 0);
    target->spreads = read_numbers(arena, json_object_get(record, "spreads"), target->width, 1);
    for (int64_t i = 0; i < target->width; i++)
        if (!json_is_string(json_array_get(target->columns, (size_t)(i / target->sequence.horizon))) ||
            target->spreads[i] <= 0)
            return false;
    switch (task) {
    case TASK_BINARY:
        return target->width == 1 && target->class_count == 2 && (target->positive == 0 || target->positive == 1);
    case TASK_MULTICLASS: return target->width == 1 && target->class_count >= 2;
    case TASK_REGRESSION: return target->width >= 1;
    case TASK_COUNT: return target->width == 1;
    default: return false;
    }
}

Target target_of_one_row(const Target *target, Arena *arena) {
    Target own = *target;
    own.width /= target->sequence.horizon;
    own.sequence = (Windowing){.horizon = 1};
    own.centers = read_numbers(arena, NULL, own.width, 0);
    own.spreads = read_numbers(arena, NULL, own.width, 1);
    return own;
}

const char *class_text(const json_t *label, NumberText *room) {
    if (json_is_string(label)) return json_string_value(label);
    if (json_is_boolean(label)) return json_is_true(label) ? "true" : "false";
    *room = text_from_double(json_number_value(label));
    return room->text;
}

json_t *classes_index(const json_t *classes) {
    json_t *index_by_text = json_object();
    NumberText room;
    for (size_t i = 0; i < json_array_size(classes); i++)
        json_object_set_new(index_by_text, class_text(json_array_get(classes, i), &room), json_integer((json_int_t)i));
    return index_by_text;
}

/* Remembers a number for each distinct value of a column, so that a row costs no text. */
typedef struct {
    const Column *column;
    int64_t *by_code; /* plus 1; for a category, and for whole numbers in a short range */
    json_t *by_bits;  /* for other numbers */
} ValueMemo;

static ValueMemo memo_for(const Column *column) {
    if (!column->numbers) return (ValueMemo){column, memory_alloc((size_t)column->texts.count, sizeof(int64_t))};
    double range = column->maximum - column->minimum;
    if (column->is_whole && range < SHORT_RANGE)
        return (ValueMemo){column, memory_alloc((size_t)range + 1, sizeof(int64_t))};
    return (ValueMemo){column, NULL, json_object()};
}

static bool is_missing(const Column *column, int64_t row) {
    return column->numbers ? isnan(column->numbers[row]) : column->codes[row] < 0;
}

static int64_t *memo_slot(const ValueMemo *memo, int64_t row) {
    const Column *column = memo->column;
    if (!column->numbers) return &memo->by_code[column->codes[row]];
    double value = column->numbers[row];
    bool is_in_range = (value >= column->minimum) & (value <= column->maximum); /* a damaged file may lie */
    return &memo->by_code[is_in_range ? (int64_t)(value - column->minimum) : 0];
}

/* −1 if the row's value is new. */
static int64_t memo_get(const ValueMemo *memo, int64_t row) {
    if (memo->by_code) return *memo_slot(memo, row) - 1;
    const json_t *known = json_object_getn(memo->by_bits, (const char *)&memo->column->numbers[row], sizeof(double));
    return known ? json_integer_value(known) : -1;
}

static void memo_set(ValueMemo *memo, int64_t row, int64_t number) {
    if (memo->by_code)
        *memo_slot(memo, row) = number + 1;
    else
        json_object_setn_new_nocheck(memo->by_bits, (const char *)&memo->column->numbers[row], sizeof(double),
                                     json_integer(number));
}

static void memo_free(ValueMemo *memo) {
    json_decref(memo->by_bits);
    free(memo->by_code);
}

typedef struct {
    json_t *label;
    const char *text;
    double number;
} SortedClass;

static int compare_classes(const void *left, const void *right) {
    const SortedClass *a = left, *b = right;
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number) : strcmp(a->text, b->text);
}

json_t *classes_sort(json_t *label_by_text) {
    SortedClass *classes = memory_alloc(json_object_size(label_by_text), sizeof *classes);
    size_t count = 0;
    bool are_numbers = true;
    const char *text;
    json_t *label, *sorted = json_array();
    json_object_foreach (label_by_text, text, label) {
        char *end;
        double number = strtod(text, &end);
        are_numbers &= *end == '\0' && isfinite(number);
        classes[count++] = (SortedClass){label, text, number};
    }
    for (size_t i = 0; !are_numbers && i < count; i++)
        classes[i].number = 0;
    qsort(classes, count, sizeof *classes, compare_classes);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, classes[i].label);
    free(classes);
    return sorted;
}

json_t *classes_of_column(const Dataset *dataset, const Column *column, int64_t most) {
    json_auto_t *label_by_text = json_object();
    ValueMemo seen = memo_for(column);
    for (int64_t row = 0; row < dataset->rows && (int64_t)json_object_size(label_by_text) <= most; row++) {
        if (is_missing(column, row) || memo_get(&seen, row) >= 0) continue;
        memo_set(&seen, row, 0);
        NumberText room;
        json_t *label = dataset_cell_json(dataset, column, row);
        json_object_set_new(label_by_text, class_text(label, &room), label);
    }
    memo_free(&seen);
    return (int64_t)json_object_size(label_by_text) <= most ? classes_sort(label_by_text) : NULL;
}

static void read_classes(Labels *labels, const Target *target, const Dataset *dataset, const Column *column) {
    json_auto_t *index_by_text = classes_index(target->classes);
    NumberText room;
    ValueMemo indices = memo_for(column);
    for (int64_t row = 0; row < dataset->rows; row++) {
        labels->values[row] = NAN;
        labels->missing += is_missing(column, row);
        if (is_missing(column, row)) continue;
        int64_t index = memo_get(&indices, row);
        if (index < 0) {
            json_auto_t *label = dataset_cell_json(dataset, column, row);
            const json_t *known = json_object_get(index_by_text, class_text(label, &room));
            index = known ? json_integer_value(known) : target->class_count;
            memo_set(&indices, row, index);
        }
        labels->unknown += index == target->class_count;
        if (index < target->class_count) labels->values[row] = (double)index;
    }
    memo_free(&indices);
}

/* A row that lacks one of several targets lacks them all. */
static void read_values(Labels *labels, const Target *target, int64_t rows, const Column *column, int64_t index) {
    for (int64_t row = 0; row < rows; row++) {
        double *label = &labels->values[row * target->width];
        bool was_missing = index > 0 && isnan(label[0]);
        label[index] = (column->numbers[row] - target->centers[index]) / target->spreads[index];
        if (was_missing || !isnan(label[index])) continue;
        label[0] = NAN;
        labels->missing++;
    }
}

static bool read_target_column(Labels *labels, const Target *target, const Dataset *dataset, int64_t index,
                               Error *error) {
    const char *name = json_string_value(json_array_get(target->columns, (size_t)index));
    const Column *column = dataset_match_column(dataset, name);
    if (!column)
        return error_set(error, ERROR_INVALID, "no_target", "the rows lack the target column \"%.100s\"", name);
    if (target->classes ? column->type == COLUMN_TENSOR : column->type != COLUMN_NUMBER)
        return error_set(error, ERROR_INVALID, "wrong_column_type",
                         "the target \"%.100s\" is a %s, which a %s task cannot learn", name,
                         column_type_name(column->type), TASK_NAMES[target->task]);
    if (target->task == TASK_COUNT && column->minimum < 0)
        return error_set(error, ERROR_INVALID, "negative_count",
                         "the count \"%.100s\" has the value %s, which is below 0", name,
                         text_from_double(column->minimum).text);
    if (target->classes)
        read_classes(labels, target, dataset, column);
    else
        read_values(labels, target, dataset->rows, column, index);
    return true;
}

/* Weights may be 0, and exposures may not. Rows with no target need neither. */
static bool read_factors(const Labels *labels, const Target *target, const Dataset *dataset, const Column *column,
                         bool is_exposure, Error *error) {
    const char *role = is_exposure ? "exposure" : "sample weight";
    const char *code = is_exposure ? "invalid_exposure" : "invalid_weight";
    if (column->type != COLUMN_NUMBER)
        return error_set(error, ERROR_INVALID, code, "the %s \"%.100s\" is a %s, not a number", role, column->name,
                         column_type_name(column->type));
    for (int64_t row = 0; row < dataset->rows; row++) {
        if (!labels_has_row(labels, target, row)) continue;
        double factor = column->numbers[row];
        if (!(is_exposure ? factor > 0 : factor >= 0))
            return error_set(error, ERROR_INVALID, code, "the %s \"%.100s\" must be %s, but in row %lld it is %s", role,
                             column->name, is_exposure ? "more than 0" : "0 or more", (long long)row + 1,
                             isnan(factor) ? "missing" : text_from_double(factor).text);
        (is_exposure ? labels->offsets : labels->weights)[row] = is_exposure ? log(factor) : factor;
    }
    return true;
}

void weights_rescale(double *weights, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = weights[i] > largest ? weights[i] : largest;
    int exponent;
    frexp(largest, &exponent);
    for (int64_t i = 0; i < count; i++)
        weights[i] = ldexp(weights[i], -exponent);
}

bool labels_read(Labels *labels, const Target *target, const Dataset *dataset, const char *scratch_folder,
                 Error *error) {
    *labels = (Labels){0};
    const Column *weights = target->weight_column ? dataset_match_column(dataset, target->weight_column) : NULL;
    const Column *exposures = target->exposure_column ? dataset_match_column(dataset, target->exposure_column) : NULL;
    int64_t count = size_multiply(dataset->rows, target->width + (weights != NULL) + (exposures != NULL));
    if (!mapping_create_scratch(&labels->room, scratch_folder, size_multiply(count, sizeof(double)), error))
        return false;
    labels->values = (double *)labels->room.bytes;
    if (weights) labels->weights = labels->values + dataset->rows * target->width;
    if (exposures) labels->offsets = labels->values + count - dataset->rows;
    for (int64_t index = 0; index < target->width; index++)
        if (!read_target_column(labels, target, dataset, index, error)) return false;
    if (weights && !read_factors(labels, target, dataset, weights, false, error)) return false;
    if (weights) weights_rescale(labels->weights, dataset->rows);
    return !exposures || read_factors(labels, target, dataset, exposures, true, error);
}

void labels_close(Labels *labels) {
    mapping_close(&labels->room);
    *labels = (Labels){0};
}

bool labels_has_row(const Labels *labels, const Target *target, int64_t row) {
    return !isnan(labels->values[row * target->width]);
}

void labels_report_unusable(const Labels *labels, const char *whose, json_t *warnings) {
    if (labels->missing)
        warning_add(warnings, "rows_without_target", "%lld %s%s no target, and %s left out", (long long)labels->missing,
                    whose, labels->missing == 1 ? "row has" : "rows have", labels->missing == 1 ? "is" : "are");
    if (labels->unknown)
        warning_add(warnings, "unknown_class", "%lld %srow(s) have a class that training did not, and are left out",
                    (long long)labels->unknown, whose);
}
