#include "engine/setup/forecast.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/setup/sharing.h"

#include <math.h>

enum { MOST_WINDOWED_LEVELS = 100, LEAST_WINDOWS_TO_VALIDATE = 10, ENOUGH_VALIDATION_WINDOWS = 50000 };
static const double USUAL_FRACTION = 0.2;

static void check_column(Setup *setup, const json_t *sequence, const char *key) {
    const char *name = json_text_at(sequence, key);
    Pointer pointer = pointer_to_member("/sequence", key);
    if (name && setup_find_column(setup, name, pointer.text) && setup_names_target(setup, name))
        mistake_add(setup->mistakes, pointer.text, "\"%.200s\" is the target", name);
}

bool forecast_choose(Setup *setup, json_t *record, const Target *kept) {
    bool is_left_out = !setup_section(setup, "sequence") && !mistakes_under(setup->mistakes, "/sequence");
    if (is_left_out && kept && target_is_forecast(kept)) {
        json_object_set_new(setup->spec, "sequence", json_deep_copy(json_object_get(kept->record, "sequence")));
        sharing_check_model(setup);
    }
    json_t *sequence = setup_section(setup, "sequence");
    if (sequence) {
        check_column(setup, sequence, "time");
        check_column(setup, sequence, "group");
        if (text_equals(json_text_at(sequence, "time"), json_text_at(sequence, "group")))
            mistake_add(setup->mistakes, "/sequence/group", "is the time column too");
        if ((json_int_t)json_array_size(json_object_get(record, "columns")) * json_integer_at(sequence, "horizon") >
            MOST_UNITS)
            mistake_add(setup->mistakes, "/sequence/horizon", "would make more than %d outputs", MOST_UNITS);
        json_object_set(record, "sequence", sequence);
    }
    if (sequence && setup_section(setup, "exposure"))
        return mistake_add(setup->mistakes, "/exposure", "cannot go with a sequence, as the next rows' is not known");
    return !mistakes_under(setup->mistakes, "/sequence");
}

bool forecast_check_task(Setup *setup, Task task) {
    return task == TASK_REGRESSION || json_integer_at(setup_section(setup, "sequence"), "horizon") <= 1 ||
           mistake_add(setup->mistakes, "/sequence/horizon",
                       "only a regression predicts more than one step, and this is a %s task", TASK_NAMES[task]);
}

bool forecast_read_labels(Setup *setup, Table *table, Error *error) {
    const char *folder = setup->environment->scratch_folder;
    if (!table->series) {
        table->series = series_open(table->dataset, &setup->target, SERIES_WHOLE, folder, setup->warnings, error);
        if (!table->series) return false;
        table->unordered = table->dataset;
        table->dataset = &table->series->ordered;
    }
    if (table == &setup->table)
        json_object_set_new(json_object_get(setup->record, "target"), "time_step",
                            json_from_double(table->series->step));
    return series_read_labels(table->series, &table->labels, folder, error);
}

bool forecast_places_column(const Setup *setup, const char *name) {
    const json_t *sequence = setup_section(setup, "sequence");
    return sequence && (setup_names_target(setup, name) || text_equals(json_text_at(sequence, "time"), name) ||
                        text_equals(json_text_at(sequence, "group"), name));
}

const char *forecast_obstacle(const Setup *setup, const Column *column) {
    if (!setup_section(setup, "sequence")) return NULL;
    if (column->type == COLUMN_DATETIME) return "it is a date, and not the sequence's time";
    bool is_wide = column->type == COLUMN_TEXT || column->texts.count > MOST_WINDOWED_LEVELS ||
                   (column->type == COLUMN_TENSOR && !column->elements);
    return is_wide ? "it has too many inputs for each row of a window" : NULL;
}

static void add_calendar(Setup *setup, const json_t *ignored) {
    const Series *series = setup->table.series;
    json_t *features = setup_section(setup, "features");
    bool is_free = setup_model_is(setup, &AUTO_FAMILY) && !setup->kept;
    if (!series || series->times->type != COLUMN_DATETIME || !is_free) return;
    const char *name = series->times->name;
    if (!json_object_get(ignored, name) && !json_lists_text(features, name))
        json_array_append_new(features, json_string(name));
}

void forecast_complete_features(Setup *setup, const json_t *ignored) {
    const json_t *targets = json_object_get(json_object_get(setup->record, "target"), "columns");
    if (!setup_section(setup, "sequence")) return;
    json_t *features = setup_section(setup, "features");
    for (size_t i = json_array_size(targets); i-- > 0;) {
        const char *name = json_string_value(json_array_get(targets, i));
        if (dataset_column(setup->table.dataset, name) && !json_lists_text(features, name))
            json_array_insert_new(features, 0, json_string(name));
    }
    if (ignored) add_calendar(setup, ignored);
}

static RowSet list_windows(const Table *table, const Target *target, int32_t *list) {
    RowSet rows = {list, 0, 0};
    for (int32_t row = 0; row < table->dataset->rows; row++)
        if (labels_has_row(&table->labels, target, row)) list[rows.count++] = row;
    return rows;
}

/* The share that is held out. */
static double read_validation(Setup *setup) {
    static const char *const UNFIT[] = {"folds", "time_column", "group_column"};
    double windows = (double)setup->usable_rows.count;
    /* So many windows for each group are on neither side, as their targets lie across the cut. */
    double lost = (double)((setup->target.sequence.horizon - 1) * setup->table.series->group_count);
    double usual = windows < LEAST_WINDOWS_TO_VALIDATE + 2 * lost
                       ? 0
                       : fmin(USUAL_FRACTION, ceil(1000 * ENOUGH_VALIDATION_WINDOWS / windows) / 1000);
    if (usual == 0 && !setup_section(setup, "validation"))
        warning_add(setup->warnings, "no_validation",
                    "there are only %.0f window(s), too few to hold any out for validation; a shorter window or "
                    "horizon gives more",
                    windows);
    json_t *section = spec_choose(setup->spec, "validation", "{\"fraction\": %s}", text_from_double(usual).text);
    for (size_t i = 0; i < COUNT_OF(UNFIT); i++)
        if (json_object_get(section, UNFIT[i]))
            mistake_add(setup->mistakes, pointer_to_member("/validation", UNFIT[i]).text,
                        "cannot go with a sequence, which validates on its latest rows");
    if (json_flag_at(section, "shuffle"))
        mistake_add(setup->mistakes, "/validation/shuffle",
                    "cannot go with a sequence, which validates on its latest rows");
    if (!setup->other_table.dataset)
        json_object_update_missing_new(section, json_pack("{s:f, s:b}", "fraction", USUAL_FRACTION, "shuffle", false));
    else if (json_object_get(section, "fraction"))
        mistake_add(setup->mistakes, "/validation", "takes a dataset or a part of the rows, not both");
    return setup->other_table.dataset ? 0 : json_number_at(section, "fraction");
}

static int by_time(const void *left, const void *right, void *times) {
    const double *by_row = times;
    return compare_doubles(&by_row[*(const int32_t *)left], &by_row[*(const int32_t *)right]);
}

/* The time from which on targets are held out. It is one for all groups, since one group's future tells another's.
 * `spare` has room for a list of the windows. */
static double choose_cut(const Setup *setup, double fraction, int32_t *spare) {
    const double *times = setup->table.series->times->numbers;
    int64_t count = setup->usable_rows.count;
    if (fraction == 0) return INFINITY;
    for (int64_t i = 0; i < count; i++)
        spare[i] = (int32_t)row_set_at(setup->usable_rows, i) + 1;
    qsort_r(spare, (size_t)count, sizeof *spare, by_time, (void *)times);
    return times[spare[count - size_max(1, llround(fraction * (double)count))]];
}

static void hold_out_latest(Setup *setup, double cut, int32_t *list) {
    const double *times = setup->table.series->times->numbers;
    RowSet all = setup->usable_rows, *training = &setup->training_rows, *validation = &setup->validation_rows;
    *training = (RowSet){list};
    for (int64_t i = 0; i < all.count; i++)
        if (times[row_set_at(all, i) + setup->target.sequence.horizon] < cut)
            list[training->count++] = (int32_t)row_set_at(all, i);
    *validation = (RowSet){list += training->count};
    for (int64_t i = 0; i < all.count; i++)
        if (times[row_set_at(all, i) + 1] >= cut) list[validation->count++] = (int32_t)row_set_at(all, i);
}

bool forecast_split_rows(Setup *setup) {
    const Table *other = setup->other_table.dataset ? &setup->other_table : NULL;
    int64_t rows = setup->table.dataset->rows, other_rows = other ? other->dataset->rows : 0;
    if (!mapping_create_scratch(&setup->row_lists, setup->environment->scratch_folder,
                                (2 * rows + other_rows) * (int64_t)sizeof(int32_t), setup->error))
        return false;
    int32_t *lists = (int32_t *)setup->row_lists.bytes;
    setup->usable_rows = list_windows(&setup->table, &setup->target, lists + rows);
    if (setup->usable_rows.count == 0)
        return mistake_add(setup->mistakes, "/sequence", "no window is followed by a whole horizon of known targets");
    hold_out_latest(setup, choose_cut(setup, read_validation(setup), lists), lists);
    if (other) setup->validation_rows = list_windows(other, &setup->target, lists + 2 * rows);
    if (other && setup->validation_rows.count == 0)
        return mistake_add(setup->mistakes, "/validation/dataset", "has no window that known targets follow");
    return setup->training_rows.count > 0 ||
           mistake_add(setup->mistakes, "/validation/fraction",
                       "leaves no earlier window to train on; use a smaller one, or a shorter window or horizon");
}
