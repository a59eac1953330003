#include "engine/prepare/labels.h"

#include "engine/base/memory.h"
#include "engine/prepare/label_sets.h"

#include <assert.h>

enum { SHORT_RANGE = 1 << 14 };

/* Keeps a number for each distinct value of a column, so that a row is seldom written out as a text. */
typedef struct {
    const Column *column;
    Arena arena;
    int64_t *by_code; /* for a category, and for whole numbers in a short range */
    NameMap by_text;  /* for other numbers */
} ValueMemo;

static ValueMemo memo_for(const Column *column) {
    ValueMemo memo = {column};
    double range = column->maximum - column->minimum;
    if (!column->numbers || (column->is_whole && range < SHORT_RANGE))
        memo.by_code = arena_alloc(&memo.arena, column->numbers ? (size_t)range + 1 : (size_t)column->texts.count,
                                   sizeof(int64_t));
    return memo;
}

static bool is_missing(const Column *column, int64_t row) {
    return column->numbers ? isnan(column->numbers[row]) : column->codes[row] < 0;
}

/* It holds 0 while the row's value is new. */
static int64_t *memo_slot(ValueMemo *memo, int64_t row) {
    const Column *column = memo->column;
    if (!column->numbers) return &memo->by_code[column->codes[row]];
    double value = column->numbers[row];
    if (!memo->by_code) return name_map_slot(&memo->by_text, &memo->arena, text_from_double(value).text);
    bool is_in_range = (value >= column->minimum) & (value <= column->maximum); /* a damaged file may lie */
    return &memo->by_code[is_in_range ? (int64_t)(value - column->minimum) : 0];
}

void labels_collect(const Dataset *dataset, const Column *column, int64_t most, NameMap *seen, Arena *arena,
                    json_t *labels) {
    ValueMemo places = memo_for(column); /* among the tallies, from 1 */
    int64_t **tallies = NULL, tally_count = 0;
    for (int64_t row = 0; row < dataset->rows && seen->count <= most; row++) {
        if (is_missing(column, row)) continue;
        int64_t *place = memo_slot(&places, row);
        if (*place == 0) {
            NumberText room;
            json_auto_t *label = dataset_label_json(dataset, column, row);
            const char *text = class_text(label, &room);
            if (name_map_add(seen, arena, text, 0)) json_array_append(labels, label);
            *ARENA_PUSH(&places.arena, tallies, tally_count) = name_map_slot(seen, arena, text);
            *place = tally_count;
        }
        assert(tallies);
        ++*tallies[*place - 1];
    }
    arena_free(&places.arena);
}

static void read_classes(Labels *labels, const Target *target, const Dataset *dataset, const Column *column) {
    ValueMemo numbers = memo_for(column); /* of classes, from 1; −1 for an unknown one */
    LabelIndex classes = target_index_classes(target, &numbers.arena);
    for (int64_t row = 0; row < dataset->rows; row++) {
        labels->values[row] = NAN;
        labels->missing += is_missing(column, row);
        if (is_missing(column, row)) continue;
        int64_t *number = memo_slot(&numbers, row);
        if (*number == 0) {
            NumberText room;
            json_auto_t *label = dataset_label_json(dataset, column, row);
            int64_t index = label_index_find(&classes, class_text(label, &room));
            *number = index < 0 ? -1 : index + 1;
        }
        labels->unknown += *number < 0;
        if (*number > 0) labels->values[row] = (double)(*number - 1);
    }
    arena_free(&numbers.arena);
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

const Column *labels_find_column(const Target *target, const Dataset *dataset, int64_t index, Error *error) {
    const char *name = target->columns.items[index];
    const Column *column = dataset_match_column(dataset, name);
    if (!column) error_set(error, ERROR_INVALID, "no_target", "the rows lack the target column \"%.100s\"", name);
    return column;
}

static bool read_target_column(Labels *labels, const Target *target, const Dataset *dataset, int64_t index,
                               Error *error) {
    const char *name = target->columns.items[index];
    const Column *column = labels_find_column(target, dataset, index, error);
    if (!column) return false;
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
        if (is_exposure)
            labels->offsets[row] = log(factor);
        else
            labels->weights[row] = factor;
    }
    return true;
}

int weights_rescale(double *weights, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = weights[i] > largest ? weights[i] : largest;
    int exponent;
    frexp(largest, &exponent);
    for (int64_t i = 0; i < count; i++)
        weights[i] = ldexp(weights[i], -exponent);
    return exponent;
}

bool labels_read(Labels *labels, const Target *target, const Dataset *dataset, Arena *arena, const char *scratch_folder,
                 Error *error) {
    *labels = (Labels){0};
    const Column *weights = target->weight_column ? dataset_match_column(dataset, target->weight_column) : NULL;
    const Column *exposures = target->exposure_column ? dataset_match_column(dataset, target->exposure_column) : NULL;
    int64_t count = size_multiply(dataset->rows, target->width + (weights != NULL) + (exposures != NULL));
    if (!(labels->values = arena_scratch(arena, scratch_folder, count, sizeof(double), error))) return false;
    if (weights) labels->weights = labels->values + dataset->rows * target->width;
    if (exposures) labels->offsets = labels->values + count - dataset->rows;
    if (target->label_names && !label_sets_read(labels, target, dataset, error)) return false;
    for (int64_t index = 0; !target->label_names && index < target->width; index++)
        if (!read_target_column(labels, target, dataset, index, error)) return false;
    if (weights && !read_factors(labels, target, dataset, weights, false, error)) return false;
    if (weights) labels->weight_exponent = weights_rescale(labels->weights, dataset->rows);
    return !exposures || read_factors(labels, target, dataset, exposures, true, error);
}

void labels_average(const Labels *labels, const Target *target, RowSet rows, bool by_class, double *means) {
    int64_t width = by_class ? target->class_count : target->width;
    double total = 0;
    memset(means, 0, (size_t)width * sizeof *means);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        const double *label = labels->values + row * target->width;
        double weight = labels_weight(labels, row);
        total += labels->offsets ? weight * exp(labels->offsets[row]) : weight;
        if (by_class) means[(int64_t)label[0]] += weight;
        for (int64_t k = 0; !by_class && k < width; k++)
            means[k] += weight * label[k];
    }
    for (int64_t k = 0; k < width; k++)
        means[k] /= total;
}

void labels_report_unusable(const Labels *labels, const char *whose, json_t *warnings) {
    if (labels->missing)
        warning_add(warnings, "rows_without_target", "%lld %s%s no target, and %s left out", (long long)labels->missing,
                    whose, labels->missing == 1 ? "row has" : "rows have", labels->missing == 1 ? "is" : "are");
    if (labels->unknown)
        warning_add(warnings, "unknown_class", "%lld %srow(s) have a class that training did not, and are left out",
                    (long long)labels->unknown, whose);
}
